"""A run as users get it, and finding the runs below a folder."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedqv.core.errors import StoreError
from fedqv.experiments.store.filenames import CONFIG, LABELS, MANIFEST, METRICS, PRETRAINED
from fedqv.experiments.store.folder import RunFolder

if TYPE_CHECKING:
    from torch import nn

    from fedqv.config.parts import Part


@dataclass(frozen=True)
class Run(RunFolder):
    """One run: the files of its folder, each read when first asked for, and its model."""

    given_model: "Part | None" = field(default=None, compare=False, repr=False)
    """The model that this process passed to `fit` for it."""

    def __reduce__(self) -> tuple[type["Run"], tuple[Path]]:
        return Run, (self.path,)  # A function or a local class cannot be pickled.

    def model(self, trust: bool = False) -> "nn.Module":
        """The global model, in evaluation mode. `trust` allows a model factory, and code from inside the folder."""
        from fedqv.experiments.store.load import saved_model  # A report must not wait for torch.

        return saved_model(self.path, trust=trust, given=self.given_model)[0]

    def inputs(self, trust: bool = False) -> dict[str, Any]:
        """A sample's `shape`, the `classes`, and the `mean` and `std` by which the model's inputs are standardised."""
        from fedqv.experiments.store.load import saved_model

        return saved_model(self.path, trust=trust, given=self.given_model)[1]


def find_runs(folder: Path) -> list[Run]:
    """The runs in or below a folder, finished or not, in order of their paths."""
    if not folder.is_dir():
        raise StoreError(f"{folder} is not a folder; give the `out` folder of a `fedqv-cli fit` command")
    folders = sorted(config.parent for config in files_below(folder, CONFIG))
    return [Run(path) for path in folders if any((path / name).exists() for name in (LABELS, METRICS, MANIFEST))]


def files_below(folder: Path, name: str) -> list[Path]:
    """The files of this name, except those of pretrainings, which are no cells of an experiment."""
    return [file for file in folder.rglob(name) if PRETRAINED not in file.relative_to(folder).parts]
