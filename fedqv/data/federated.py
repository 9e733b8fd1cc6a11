"""A data set as one seed shares it among the parties, the server and the test set."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader

from fedqv.core.errors import ConfigError, require
from fedqv.core.randomness import stream
from fedqv.core.samples import Samples
from fedqv.data import partition
from fedqv.data.dataset import Dataset, Split, moments
from fedqv.data.loading import load_dataset
from fedqv.data.partition import MIN_SAMPLES
from fedqv.data.settings import DataSettings

_EVALUATION_BATCH = 500


class FederatedData(LightningDataModule):
    """Who holds which samples. Constructing it draws row numbers only, and raises every error of data or partition.

    Samples come as float32 copies, not normalised, with pixels on the [0, 1] scale.

    Args:
        settings: The `data.*` settings.
        seed: The run's seed.
        dataset: The data set that the settings name, if it is already loaded.
        integers: Whether the model takes the samples as int64.
        codes: The columns that the model casts to integers. They are not standardised.

    Examples:
        >>> FederatedData(DataSettings(parties=3, sizes=[1, 1, 2]), seed=0).sizes
        tensor([1500, 1500, 3000])
    """

    def __init__(
        self,
        settings: DataSettings,
        seed: int,
        dataset: Dataset | None = None,
        integers: bool = False,
        codes: Sequence[int] = (),
    ) -> None:
        super().__init__()
        self.integers = integers
        self.codes = codes
        self.settings = settings
        self.seed = seed
        self.dataset = load_dataset(settings) if dataset is None else dataset
        self.partition = self._choose_partition()
        self._train_rows, self._test_rows = self._split_off_test()
        self._party_rows, self._validation_rows, self._server_rows = self._cut(self._share_out())
        self.sizes = torch.tensor([len(rows) for rows in self._party_rows], dtype=torch.int64)

    def party(self, party: int) -> Samples:
        """One party's training samples."""
        return _samples(self.dataset.train, self._party_rows[party])

    @property
    def training(self) -> Samples:
        """All that is shared out among the parties, the server and the validation split."""
        return _samples(self.dataset.train, self._train_rows)

    def withhold(self, mask: Tensor) -> None:
        """Take these of the `training` samples from the parties and from the server."""
        gone = self._train_rows[mask.numpy()]
        *self._party_rows, self._server_rows = (np.setdiff1d(r, gone) for r in (*self._party_rows, self._server_rows))
        self.sizes = torch.tensor([len(rows) for rows in self._party_rows], dtype=torch.int64)
        require(
            bool(self.sizes.min() >= MIN_SAMPLES),
            f"the attack withholds so much that party {self.sizes.argmin()} keeps under {MIN_SAMPLES} samples; "
            "lower data.parties, or raise data.alpha",
        )
        vars(self).pop("server", None)

    @property
    def test(self) -> Samples:
        return _samples(self.dataset.test or self.dataset.train, self._test_rows)

    @cached_property
    def validation(self) -> Samples | None:
        if (own := self.dataset.validation) is not None:
            return _samples(own, np.arange(len(own.y)))
        return _samples(self.dataset.train, self._validation_rows) if len(self._validation_rows) else None

    @cached_property
    def server(self) -> Samples | None:
        return _samples(self.dataset.train, self._server_rows) if len(self._server_rows) else None

    def normalise(self, x: Tensor) -> Tensor:
        """A copy of a batch as the model gets it: by default standardised per channel or feature."""
        if self.integers:
            return x.round().long()
        mean, std = self.moments
        return (x - mean.to(x.device)).div_(std.to(x.device))

    def train_dataloader(self) -> range:
        """An epoch of the federation is one step, the round, which draws its parties itself."""
        return range(1)

    def test_dataloader(self) -> DataLoader:
        """The test set as batches of `Samples`, not normalised. Callbacks have it through `trainer.datamodule`."""
        batches = list(map(Samples, *(tensor.split(_EVALUATION_BATCH) for tensor in self.test)))
        # Without a generator of its own, a DataLoader draws from torch's global one.
        return DataLoader(batches, batch_size=None, generator=torch.Generator())  # type: ignore[arg-type]

    @cached_property
    def moments(self) -> tuple[Tensor, Tensor]:
        """The mean and the deviation that `normalise` uses, shaped to broadcast over a sample."""
        data = self.dataset
        whole = len(self._train_rows) == len(data.train.y)
        mean, std = (data.mean, data.std) if whole else moments(data.train.x, self._train_rows)
        if self.integers or not self.settings.normalise:
            mean, std = np.zeros_like(mean), np.ones_like(std)
        is_code = np.isin(np.arange(len(mean)), self.codes)
        mean, std = np.where(is_code, np.float32(0), mean), np.where(is_code, np.float32(1), std)
        shape = (-1,) + (1,) * (len(data.shape) - 1)
        return torch.tensor(mean).view(shape), torch.tensor(std).view(shape)

    def _choose_partition(self) -> str:
        settings, name, writers = self.settings, self.dataset.name, len(self.dataset.writers)
        chosen = settings.partition
        if chosen == "auto":
            chosen = "sizes" if settings.sizes else "writer" if writers else "dirichlet"
        if chosen == "writer":
            require(
                writers > 0,
                f"data.partition is writer, but {name} has no writers or party column; use dirichlet or iid",
            )
            require(
                settings.parties <= writers,
                f"data.parties is {settings.parties}, but {name} holds the data of {writers}; "
                f"set data.parties to at most {writers}, or data.partition to dirichlet or iid",
            )
        return chosen

    def _split_off_test(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows to train on, and the rows to test on: those of the data's own test set if it has one."""
        train, test, name = self.dataset.train, self.dataset.test, self.dataset.name
        rows = self._rows_in_use(train)
        if test is not None:
            test_rows = self._rows_in_use(test)
            require(
                len(test_rows) > 0,
                f"the test set of {name} has no sample of the {self.settings.parties} parties in use; "
                "raise data.parties, or set data.partition to dirichlet or iid",
            )
            return rows, test_rows
        keys = train.y if train.writer is None else train.writer
        held = partition.hold_out(keys[rows], self.settings.test_share, stream(self.seed, "test-split"))
        require(
            bool(held.any()),
            f"data.test_share {self.settings.test_share} of each {'class' if train.writer is None else 'party'} "
            f"in {name} rounds to no test sample; raise it, or add data",
        )
        return rows[~held], rows[held]

    def _rows_in_use(self, split: Split) -> np.ndarray:
        if self.partition == "writer" and split.writer is not None:
            return np.arange(np.searchsorted(split.writer, self.settings.parties))
        return np.arange(len(split.y))

    def _share_out(self) -> list[np.ndarray]:
        settings, data, rows = self.settings, self.dataset, self._train_rows
        rng = stream(self.seed, "partition")
        if self.partition == "writer" and data.train.writer is not None:
            parts = partition.group(data.train.writer[rows], settings.parties)
        elif MIN_SAMPLES * settings.parties > len(rows):
            raise ConfigError(
                f"data.parties is {settings.parties}, but each party needs {MIN_SAMPLES} samples and {data.name} has "
                f"{len(rows)} to train on; set it to at most {len(rows) // MIN_SAMPLES}"
            )
        elif self.partition == "dirichlet":
            # Beyond these bounds the draws overflow or underflow, and are already at their limits.
            alpha = min(max(settings.alpha, 1e-100), 1e100)
            parts = partition.dirichlet(data.train.y[rows], settings.parties, alpha, rng)
        else:
            parts = partition.proportional(len(rows), settings.sizes or [1] * settings.parties, rng)
        for party, part in enumerate(parts):
            if len(part) < MIN_SAMPLES:
                raise ConfigError(
                    f"party {data.writers[party]!r} of {data.name} has {len(part)} of the {MIN_SAMPLES} training "
                    "samples that a party needs; remove it from the data, or set data.partition to dirichlet or iid"
                    if self.partition == "writer"
                    else f"data.sizes gives party {party} only {len(part)} of {len(rows)} samples, and a party needs "
                    f"{MIN_SAMPLES}; raise its share"
                )
        return [np.sort(rows[part]) for part in parts]

    def _cut(self, parts: list[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """Take validation and server rows from the finished partition, so that the parties keep the rest unchanged."""
        settings, total = self.settings, len(self._train_rows)
        share = settings.validation if self.dataset.validation is None else 0
        validation = round(share * total)
        require(
            validation > 0 or not share,
            f"data.validation {settings.validation} of {total} training samples rounds to none; raise it",
        )
        wanted = validation + settings.server_samples
        if not wanted:
            return parts, np.arange(0), np.arange(0)
        spare = partition.spare_rows(parts, stream(self.seed, "server-split"))
        require(
            wanted <= len(spare),
            f"data.validation and data.server_samples take {wanted} of {total} training samples, but "
            f"{settings.parties} parties can spare only {len(spare)}; lower them, or data.parties",
        )
        kept = np.ones(len(self.dataset.train.y), dtype=bool)
        kept[spare[:wanted]] = False
        return [part[kept[part]] for part in parts], np.sort(spare[:validation]), np.sort(spare[validation:wanted])


def _samples(split: Split, rows: np.ndarray) -> Samples:
    x = torch.from_numpy(split.x[rows])
    return Samples(x.float().div_(255) if x.dtype == torch.uint8 else x, torch.from_numpy(split.y[rows]))
