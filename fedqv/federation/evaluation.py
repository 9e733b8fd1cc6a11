"""Measuring the global model on held-out samples."""

import math
from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor
from torchmetrics import Metric

from fedqv._internal.user_code.blame import blame
from fedqv.attacks import Backdoor
from fedqv.attacks.base import Attack, Trigger
from fedqv.core.errors import ConfigError, PluginError
from fedqv.core.metrics import Accuracy, AttackSuccessRate, predicted_classes
from fedqv.core.samples import Samples
from fedqv.federation.extra_metrics import ExtraMetrics
from fedqv.local.engine import Engine
from fedqv.models.flat import FlatModel


def measured_trigger(attack: Attack, shape: tuple[int, ...], classes: int) -> Trigger | None:
    """The attack's own trigger; else Backdoor's, where it fits, which gives the rate to expect without a backdoor."""
    if attack.trigger is not None:
        return attack.trigger
    baseline = Backdoor()
    try:
        baseline.check(shape, classes)
    except ConfigError:
        return None
    return baseline.trigger


class Evaluation:
    """Accuracy, loss and attack success rate on one set of samples, which it stamps once."""

    def __init__(
        self,
        samples: Samples,
        normalise: Callable[[Tensor], Tensor],
        trigger: Trigger | None,
        extra: ExtraMetrics | None = None,
    ) -> None:
        self.labels, self.extra = samples.y, extra
        self.views = [normalise(samples.x)]
        self.accuracy = Accuracy()
        self.success = None if trigger is None else AttackSuccessRate(trigger.target)
        if trigger is not None:
            with blame(name := f"{type(trigger).__name__}.stamp"):
                stamped = trigger.stamp(samples.x.clone())
            if not isinstance(stamped, Tensor) or stamped.shape != samples.x.shape:
                raise PluginError(f"{name} must return a tensor of its input's shape, {tuple(samples.x.shape)}")
            self.views.append(normalise(stamped))
            # The success rate ignores the target's own samples, and an engine may skip those that equal the plain ones.
            ignored = samples.y == trigger.target
            self.views[1][ignored] = self.views[0][ignored].to(self.views[1].dtype)

    def __call__(self, engine: Engine, model: FlatModel) -> dict[str, float]:
        logits, *stamped_logits = engine.predict(model, self.views)
        predicted = predicted_classes(logits)
        loss = F.cross_entropy(logits.double(), self.labels).item()
        measures = {"acc": self._percent(self.accuracy, predicted), "asr": math.nan, "asr_untriggered": math.nan}
        if self.success is not None:
            measures["asr"] = self._percent(self.success, predicted_classes(stamped_logits[0]))
            measures["asr_untriggered"] = self._percent(self.success, predicted)
        one_answer = bool((predicted == predicted[0]).all() and (self.labels != self.labels[0]).any())
        measures |= {"loss": loss, "collapsed": int(one_answer or not math.isfinite(loss))}
        return measures | (self.extra(logits, self.labels) if self.extra else {})

    def _percent(self, metric: Metric, predicted: Tensor) -> float:
        metric.reset()
        metric.update(predicted, self.labels)
        return metric.compute().item()
