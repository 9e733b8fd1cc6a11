"""The memory that a run needs."""

from fedqv._internal.memory import require_memory
from fedqv.data import Dataset
from fedqv.experiments.plan.model_checks import Facts


def require_room_for_a_round(facts: Facts, per_round: int) -> None:
    """Raise if this machine could not hold the model and a round's updates."""
    what = f"a round of {per_round:,} updates of {facts.trained:,} parameters"
    needed = _update_bytes(facts, per_round) + 4 * facts.parameters
    require_memory(needed, what, "lower per_round or choose a smaller model")


def peak_memory(facts: Facts, per_round: int, dataset: Dataset) -> int:
    """Roughly the most bytes that the run's worker will take."""
    # The libraries and the data; the engine's models; the updates, and the copies that attacks and rules make.
    return 2**30 + 5 * dataset.train.x.nbytes + 4 * 16 * facts.parameters + 3 * _update_bytes(facts, per_round)


def _update_bytes(facts: Facts, per_round: int) -> int:
    return 4 * facts.trained * per_round
