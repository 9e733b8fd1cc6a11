"""Remembering how far a `--force` got, so that the same command carries on after an interruption."""

from collections.abc import Sequence
from contextlib import suppress

from fedqv.experiments.plan.plan import Plan
from fedqv.experiments.plan.recipe import digest


class Redoing:
    """A file beside the runs, named after all of them, lists those whose old results are gone."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self.file = plans[0].folder.with_name(f".force-{digest(sorted(str(plan.folder) for plan in plans))}")
        self.begun = set(self.file.read_text(encoding="utf-8").splitlines()) if self.file.exists() else set()

    def has_begun(self, plan: Plan) -> bool:
        return str(plan.folder) in self.begun

    def note_begun(self, plan: Plan) -> None:
        if not self.has_begun(plan):
            self.begun.add(str(plan.folder))
            with suppress(OSError), self.file.open("a", encoding="utf-8") as file:  # At worst it is redone twice.
                print(plan.folder, file=file)

    def end(self) -> None:
        self.file.unlink(missing_ok=True)
