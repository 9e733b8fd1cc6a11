"""What a command's runs will cost, told before they start."""

from collections.abc import Sequence

from fedqv.data import DataSettings, FederatedData
from fedqv.experiments.plan.plan import Plan

# Of a whole run on one recent core (docs/performance.md). The other engines' time depends on the model.
FUSED_SECONDS_PER_SAMPLE = 1e-5


def describe_cost(plans: Sequence[Plan]) -> str:
    """The rounds and the local steps of these runs, and their time where it can be known."""
    party_sizes: dict[DataSettings, float] = {}
    steps = samples = 0.0
    for settings in (plan.settings for plan in plans):
        if settings.data not in party_sizes:
            party_sizes[settings.data] = FederatedData(settings.data, settings.seed).sizes.double().mean().item()
        size, local, jobs = party_sizes[settings.data], settings.local, settings.rounds * settings.per_round
        steps += jobs * (local.steps or local.epochs * max(1, size / local.batch_size))
        samples += jobs * (local.steps * min(size, local.batch_size) if local.steps else local.epochs * size)
    rounds = sum(plan.settings.rounds for plan in plans)
    cost = f"Cost: {_count(rounds, 'round')} in {_count(len(plans), 'run')}, about {_rough(steps):,} local steps"
    if any(plan.choice.engine != "fused" for plan in plans):
        return f"{cost}; the time left is shown as they run"
    shared = ", divided among the workers" * (len(plans) > 1)
    time = _duration(samples * FUSED_SECONDS_PER_SAMPLE)
    return f"{cost}; they take roughly {time} of one recent core{shared}, and a slow rule or attack adds to that"


def _rough(number: float) -> int:
    return max(1, round(float(f"{number:.2g}")))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _duration(seconds: float) -> str:
    unit, length = ("second", 1) if seconds < 120 else ("minute", 60) if seconds < 7200 else ("hour", 3600)
    return _count(_rough(seconds / length), unit)
