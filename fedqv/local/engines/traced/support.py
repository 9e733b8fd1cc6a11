"""Whether the traced engine computes what the lightning engine would."""

from torch import nn

from fedqv.local.engines.replay import obstacle_to_replay
from fedqv.local.engines.replay.obstacles import trial_traces
from fedqv.local.engines.replay.tracing import obstacle_from
from fedqv.local.engines.traced.lowering import lower
from fedqv.local.settings import LocalSettings


def obstacle_to_tracing(model: nn.Module, shape: tuple[int, ...], local: LocalSettings) -> str | None:
    """The reason why not, to follow "as"."""
    return obstacle_to_replay(model, shape, local) or obstacle_from(
        lambda: list(map(lower, trial_traces(model, shape)))
    )
