"""Stamping a trigger, and checking that a model could see it."""

import warnings

import torch
from torch import Tensor

from fedqv._internal.plugins.blame import blame
from fedqv.attacks import Backdoor, TrainingAttack
from fedqv.attacks.base import Trigger
from fedqv.core.errors import PluginError, require
from fedqv.core.randomness import stream
from fedqv.core.samples import Samples
from fedqv.data import Dataset

BASELINE = Backdoor()
"""Its trigger is tried on runs without an attack."""
MOST_UNCHANGED = 0.9
"""From this share of the samples on, the success rate would be that of clean inputs."""
FAINT = 0.5
"""The length of a change, in standard deviations of the data. One white pixel on MNIST has about 3."""
_JUDGED = 300
_MEND = "choose a trigger that stands out from the data, or move it"


def stamped(trigger: Trigger, x: Tensor) -> Tensor:
    """A stamped copy of the inputs, checked."""
    with blame(name := f"{type(trigger).__name__}.stamp"):
        result = trigger.stamp(x.clone())
    if not isinstance(result, Tensor) or result.shape != x.shape:
        raise PluginError(f"{name} must return a tensor of its input's shape, {tuple(x.shape)}")
    return result.detach()


def refuse_unseen(trigger: Trigger, dataset: Dataset) -> None:
    """Raise ConfigError if a fixed trigger leaves nearly all samples as they are, as white does on white."""
    x = torch.from_numpy(dataset.train.x[_judged_rows(trigger, torch.tensor(dataset.train.y)).numpy()])
    x = x / 255 if x.dtype == torch.uint8 else x
    reason = _why_unseen(x, stamped(trigger, x)) if len(x) else None
    require(reason is None, f"{reason}, so it can plant no backdoor; {_MEND}")


def is_measurable(trigger: Trigger, samples: Samples, with_trigger: Tensor) -> bool:
    """Whether a success rate means anything. It warns if not, and if a low one may be due to a faint trigger."""
    rows = _judged_rows(trigger, samples.y)
    if trigger is BASELINE.trigger or not len(rows):
        return True
    x, with_trigger = samples.x[rows], with_trigger[rows]
    if reason := _why_unseen(x, with_trigger):
        warnings.warn(f"{reason}, so no success rate is measured; {_MEND}", stacklevel=1)
    elif len(x) > 1 and _typical_change(x.float(), with_trigger) < FAINT:
        reason_to_doubt = "the attack's trigger barely changes most inputs"
        warnings.warn(f"{reason_to_doubt}, so a low success rate need not be due to the rule; {_MEND}", stacklevel=1)
    return reason is None


def _judged_rows(trigger: Trigger, labels: Tensor) -> Tensor:
    """A fixed draw of samples outside the target class; none for a learnt trigger, which may start as nothing."""
    rows = (labels != trigger.target).nonzero()[:, 0]
    drawn = stream(0, "trigger check").choice(len(rows), min(len(rows), _JUDGED), replace=False)
    is_learnt = isinstance(trigger, TrainingAttack) and trigger.learns_trigger
    return rows[:0] if is_learnt else rows[drawn]


def _why_unseen(x: Tensor, with_trigger: Tensor) -> str | None:
    share = (with_trigger == x).reshape(len(x), -1).all(dim=1).double().mean().item()
    return f"the attack's trigger leaves {share:.0%} of the inputs unchanged" if share >= MOST_UNCHANGED else None


def _typical_change(x: Tensor, with_trigger: Tensor) -> float:
    # Pixels share one scale, and each column of a table has its own.
    spread = x.std(dim=0) if x.ndim == 2 else x.std()
    change = torch.where(with_trigger == x, 0.0, (with_trigger - x) / spread)
    return change.reshape(len(x), -1).norm(dim=1).median().item()
