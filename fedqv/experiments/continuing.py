"""Starting a run where a shorter one of the same settings ended."""

import inspect
import re
import sys
from contextlib import suppress

from filelock import Timeout

from fedqv._internal.user_code.sources import user_modules
from fedqv.config.settings import Settings
from fedqv.core.errors import StoreError
from fedqv.experiments import store
from fedqv.experiments.plan import Plan
from fedqv.experiments.runner import claim
from fedqv.federation.callbacks.checkpoints import SafeCheckpointIO, read_checkpoint

_NOT_OURS = ("lightning.", "builtins")
# The ways in which an attack or a rule can learn when the run ends.
_LAST_ATTACK = re.compile(r"\blast_round\b")
_LAST_ROUND = re.compile(r"\b(max_epochs|estimated_stepping_batches|on_train_end|on_fit_end)\b|\.rounds\b")


def borrow_checkpoint(plan: Plan) -> store.Run | None:
    """Give a run that has not begun the checkpoint of its longest finished forerunner, and return that run."""
    target = plan.folder / store.CHECKPOINT
    folders = [] if target.exists() else plan.folder.parent.glob(f"{plan.name.rpartition('-')[0]}-*")
    shorter = {rounds: run for run in map(store.Run, folders) if (rounds := _rounds_in_common(run, plan))}
    for _, run in sorted(shorter.items(), reverse=True):
        with suppress(StoreError, Timeout), claim(plan.folder):
            checkpoint = read_checkpoint(run.path / store.CHECKPOINT)
            checkpoint["callbacks"]["WandbTracker"].pop("id")
            if not target.exists():
                SafeCheckpointIO().save_checkpoint(checkpoint, target)
                return run
    return None


def _rounds_in_common(run: store.Run, plan: Plan) -> int:
    with suppress(StoreError, KeyError):
        rounds = run.manifest["rounds"] if run.status == "finished" else 0
        if 0 < rounds < plan.settings.rounds and run.path.name == plan.name_with(rounds):
            return rounds if _is_blind_to_the_end(plan.settings, rounds) else 0
    return 0


def _is_blind_to_the_end(settings: Settings, rounds: int) -> bool:
    """Whether nothing in the first rounds can depend on how many follow. Where that is unclear, it is not."""
    if settings.trainer.callbacks or settings.trainer.logger:
        return False
    window_is_over = settings.attack_rounds is not None and settings.attack_rounds[1] <= rounds
    parts = [*settings.attack.parts, *settings.aggregator.parts]
    classes = {cls for part in parts for cls in part.cls.__mro__ if not cls.__module__.startswith(_NOT_OURS)}
    files = {file for cls in classes for file in user_modules(sys.modules.get(cls.__module__)).values()}
    try:
        source = "".join([*map(inspect.getsource, classes), *(file.read_bytes().decode("latin-1") for file in files)])
    except (OSError, TypeError):
        return False
    is_known = all(part.prototype is None for part in parts)
    return is_known and not _LAST_ROUND.search(source) and (window_is_over or not _LAST_ATTACK.search(source))
