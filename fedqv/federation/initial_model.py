"""Building the initial model, and trying it out before any training."""

import warnings
from dataclasses import replace

import numpy as np
import torch
from lightning import LightningModule
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from torch import Tensor, nn

from fedqv._internal.memory import require_memory
from fedqv._internal.user_code.blame import blame
from fedqv._internal.user_code.fingerprint import is_built_in
from fedqv.config.parts import Part
from fedqv.config.settings import Settings
from fedqv.core.errors import ConfigError, PluginError, require
from fedqv.core.randomness import seeded_globals, stream_key
from fedqv.core.samples import Samples
from fedqv.data import Dataset
from fedqv.local.engine import Job
from fedqv.local.engines.lightning import LightningEngine
from fedqv.models.flat import flatten, trainable
from fedqv.models.handling import duplicate, main_logits, takes_only_integers, training_switch

# Samples are stored in float32, which holds no larger whole number exactly.
_LARGEST_TOKEN = 2**24 - 1


def build_model(part: Part, dataset: Dataset, seed: int) -> nn.Module:
    """The initial model. It is tried on two samples, which also gives lazy layers their shape."""
    name = f"the model {part.class_path}"
    from_data = {"shape": dataset.shape, "classes": dataset.classes, "num_classes": dataset.classes}
    with seeded_globals(stream_key(seed, "model")):
        if is_built_in(part.cls) and part.prototype is None:
            with torch.device("meta"):
                require_memory(4 * sum(each.numel() for each in part.build(**from_data).parameters()), name)
        model = part.build(**from_data)
        to_training, x = training_switch(model), _trial_batch(model, dataset, name)
        _check_logits(model.eval(), x, dataset.classes, name)
        to_training()
        if not isinstance(model, LightningModule) and not is_built_in(type(model)):
            _check_logits(duplicate(model), x, dataset.classes, f"{name}, in training mode,")
    require(bool(trainable(model)), f"{name} has no trainable parameters")
    require(
        not any(parameter.is_complex() for parameter in trainable(model)),
        f"{name} has complex parameters; keep them as real pairs, and use torch.view_as_complex in forward",
    )
    return model


def _trial_batch(model: nn.Module, dataset: Dataset, name: str) -> Tensor:
    if not takes_only_integers(model, dataset.shape):
        return torch.zeros(2, *dataset.shape)
    splits = [split.x for split in (dataset.train, dataset.test) if split is not None]
    whole = all((np.abs(x) <= _LARGEST_TOKEN).all() and (x == np.rint(x)).all() for x in splits)
    require(
        whole, f"{name} takes only integers, but {dataset.name} holds fractions or numbers above {_LARGEST_TOKEN:,}"
    )
    extremes = torch.tensor([min(x.min() for x in splits), max(x.max() for x in splits)]).long()
    return extremes[:, None].repeat(1, *dataset.shape)


def _check_logits(model: nn.Module, x: Tensor, classes: int, name: str) -> None:
    with blame(f"{name.rstrip(',')}, on a batch of shape {tuple(x.shape)},"), torch.no_grad():
        logits = main_logits(model(x.clone()))
    if not isinstance(logits, Tensor) or logits.shape != (2, classes):
        found = f"shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else type(logits).__name__
        raise PluginError(f"{name} must return logits of shape {(2, classes)} for 2 samples, not {found}")


def check_model(model: nn.Module, settings: Settings, dataset: Dataset) -> None:
    """Before any training: warn of token ids that would be standardised, and rehearse a LightningModule's own setup."""
    name = f"the model {settings.model.class_path}"
    x = _trial_batch(model, dataset, name)
    embeds = any(isinstance(module, nn.Embedding | nn.EmbeddingBag) for module in model.modules())
    if embeds and x.is_floating_point() and x.ndim == 2 and settings.data.normalise:
        warnings.warn(
            f"{name} has an embedding but gets standardised floats; for ids, set data.normalise to false", stacklevel=1
        )
    if not isinstance(model, LightningModule):
        return
    local = replace(settings.local, epochs=min(settings.local.epochs, 5), batch_size=2, precision="32-true")
    try:
        with seeded_globals(0), warnings.catch_warnings(action="ignore"):
            LightningEngine(model, local).train(flatten(model), [Job(Samples(x, torch.tensor([0, 1])), key=0)])
    except MisconfigurationException as error:
        hint = "; a party has no validation set, so monitor what training_step logs" if "Plateau" in str(error) else ""
        raise ConfigError(f"{name}: {' '.join(str(error).split())}{hint}") from error
    except Exception:  # It may be due to the made-up batch. If not, the run will name it.
        return
