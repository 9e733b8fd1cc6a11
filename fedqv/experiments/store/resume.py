"""Starting a run where a shorter one of the same settings ended."""

import inspect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import Timeout
from lightning import Callback

from fedqv._internal.plugins.fingerprint import is_built_in
from fedqv.config.settings import Settings
from fedqv.core.errors import StoreError
from fedqv.experiments.plan.naming import stem_of
from fedqv.experiments.plan.plan import Plan
from fedqv.experiments.store.filenames import CHECKPOINT
from fedqv.experiments.store.lock import claim
from fedqv.experiments.store.older.checkpoints import may_have_read_last_round
from fedqv.experiments.store.run import Run
from fedqv.federation.callbacks.checkpoints import SafeCheckpointIO, read_checkpoint
from fedqv.federation.callbacks.foresight import read_last_round

_HOOKS = inspect.getmembers(Callback, inspect.isfunction)
_HOOKS_WITH_THE_TRAINER = {name for name, hook in _HOOKS if "trainer" in inspect.signature(hook).parameters}


def borrow_checkpoints(plans: Sequence[Plan]) -> Iterator[tuple[Plan, Run]]:
    """Give each run that has not begun the checkpoint of its longest finished forerunner, and yield the two."""
    folders_in = cache(_folders_by_stem)

    @cache
    def lengths(out: Path, stem: str) -> list[int]:
        return sorted(set(map(_finished_rounds, folders_in(out)[stem])) - {0}, reverse=True)

    for plan in plans:
        if (plan.folder / CHECKPOINT).exists() or _sees_the_trainer(plan.settings):
            continue
        for rounds in (each for each in lengths(plan.folder.parent, stem_of(plan.name)) if each < plan.settings.rounds):
            shorter = plan.folder.with_name(plan.name_with(rounds))
            if _finished_rounds(shorter) == rounds and _borrow(shorter, plan):
                yield plan, Run(shorter)
                break


def _folders_by_stem(out: Path) -> dict[str, list[Path]]:
    folders = defaultdict(list)
    for folder in out.glob("*-*"):
        folders[stem_of(folder.name)].append(folder)
    return folders


def _finished_rounds(folder: Path) -> int:
    run = Run(folder)
    with suppress(StoreError, KeyError):
        return run.manifest["rounds"] if run.status == "finished" else 0
    return 0


def _borrow(shorter: Path, plan: Plan) -> bool:
    target = plan.folder / CHECKPOINT
    with suppress(StoreError, Timeout), claim(plan.folder):
        checkpoint = read_checkpoint(shorter / CHECKPOINT)
        checkpoint["callbacks"]["WandbTracker"].pop("id")
        if not target.exists() and not _knew_its_end(checkpoint, plan.settings):
            SafeCheckpointIO().save_checkpoint(checkpoint, target)
            return True
    return False


def _sees_the_trainer(settings: Settings) -> bool:
    """Code that is handed the Trainer can learn the number of rounds in more ways than can be recorded."""
    own = [cls for cls in settings.aggregator.cls.__mro__ if cls is not Callback and not is_built_in(cls)]
    hooked = any(_HOOKS_WITH_THE_TRAINER & vars(cls).keys() for cls in own)
    return hooked or bool(settings.trainer.callbacks or settings.trainer.logger)


def _knew_its_end(checkpoint: dict[str, Any], settings: Settings) -> bool:
    """Whether the shorter run's attack read a `last_round` that the longer run would not have given it."""
    if settings.attack_rounds is not None and settings.attack_rounds[1] <= checkpoint["epoch"] + 1:
        return False
    if (recorded := read_last_round(checkpoint)) is not None:
        return recorded
    return may_have_read_last_round(settings.attack)
