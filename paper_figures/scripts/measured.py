"""The committed results, by experiment and by place in its grid."""

import json
import math
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import pandas as pd

from fedqv.config.published.figures import Figure
from fedqv.core.evaluations import as_measured
from fedqv.reporting.compare.published import Finding, Measurement, compare
from fedqv.reporting.compare.statistics import Summary, summarize
from fedqv.reporting.render.published_table import seeds_text
from reproduce.results import STUDIES, Result, protocols_of, results_of

DATA_NAMES = {"mnist": "MNIST", "fashion-mnist": "Fashion-MNIST", "femnist": "FEMNIST", "cifar10": "CIFAR-10"}
NOT_RUN = "not run"
MOST_ASR = 10
PROTOCOL_NAMES = {"first_vote": "Authors' code, 2022", "released": "Authors' code, 2024", "text": "Paper's description"}
TABLE_1 = ("table1_mnist", "table1_fashion_mnist", "table1_femnist", "table1_cifar10")


def _place(result: Result) -> dict[str, Any]:
    """A cell is named as its config names it, whatever a protocol substitutes."""
    settings, labels, given = result.cell.settings, result.cell.labels, result.cell.given
    arguments = settings.aggregator.to_config()["init_args"]
    return {
        "data": DATA_NAMES.get(settings.data.name, settings.data.name),
        "method": labels.get("aggregator") or labels.get("rule", given.get("aggregator", "FedQV")),
        "case": labels.get("case"),
        "attack": labels.get("attack", given.get("attack", "NoAttack")),
        "malicious": settings.malicious,
        "alpha": settings.data.alpha,
        "budget": arguments.get("budget"),
        "theta": arguments.get("theta"),
        "weights": tuple(arguments.get("weights") or ()),
    }


@dataclass(frozen=True)
class Runs:
    """Cells of a grid, measured or not. Once only the seed varies, they can be summarised."""

    entries: list[tuple[dict[str, Any], Result]]

    def where(self, **wanted: Any) -> Self:
        return type(self)([entry for entry in self.entries if all(entry[0][k] == v for k, v in wanted.items())])

    def values(self, key: str) -> list[Any]:
        """The distinct values of one coordinate, in the config's order."""
        return list(dict.fromkeys(place[key] for place, _ in self.entries))

    def split(self, *keys: str) -> dict[tuple[Any, ...], Self]:
        places = dict.fromkeys(tuple(place[key] for key in keys) for place, _ in self.entries)
        return {place: self.where(**dict(zip(keys, place, strict=True))) for place in places}

    def on_shared_seeds(self) -> Self:
        """Only the seeds that every measured cell has. A cell that another table shares may have more than the rest."""
        cells = self._seeds_by_cell()
        shared = [entry for entry in self.entries if all(entry[1].cell.settings.seed in seeds for seeds in cells)]
        return type(self)(shared or self.entries)

    @property
    def measured(self) -> list[Result]:
        return [result for _, result in self.entries if result.measured]

    @property
    def has_trigger(self) -> bool:
        attack = self.entries[0][1].cell.settings.attack.build()
        attack.check((1, 28, 28), 10)  # Some build their trigger here.
        return attack.trigger is not None

    @property
    def judged_rounds(self) -> int:
        """How many of the last rounds show the attack's effect. `Scaling` acts in the last alone."""
        return 1 if self.values("attack") == ["Scaling"] else 10

    @property
    def curves(self) -> list[pd.DataFrame]:
        return [result.metrics for result in self.measured]

    def by_seed(self, metric: str, last: int = 1) -> dict[int, float]:
        """The mean of each seed's last rounds."""
        found = {each.cell.settings.seed: as_measured(each.metrics, metric).tail(last).mean() for each in self.measured}
        if len(found) < len(self.measured):
            raise ValueError("these runs differ in more than the seed")
        return found

    def summary(self, metric: str, last: int = 1) -> Summary:
        return summarize(self.by_seed(metric, last).values())

    def mean(self, metric: str, last: int = 1) -> float:
        return self.summary(metric, last).mean if self.measured else math.nan

    def planted(self, last: int = 10) -> int:
        """In how many seeds the backdoor is in. A mean would hide one failure behind two successes."""
        return sum(rate >= MOST_ASR for rate in self.by_seed("asr", last).values())

    def text(self, metric: str, last: int = 1) -> str:
        return self.summary(metric, last).text() if self.measured else NOT_RUN

    @property
    def seeds(self) -> str:
        """How many seeds the measured cells have, such as `1` or `1–3`."""
        counts = [len(seeds) for seeds in self._seeds_by_cell()] or [0]
        return "–".join(map(str, sorted({min(counts), max(counts)})))

    @property
    def seed_list(self) -> str:
        """The seeds that the measured cells have, such as `0 to 2 (CIFAR-10: 1)`."""
        texts = {data: runs._seeds_in_words() for (data,), runs in self.split("data").items() if runs.measured}
        usual = next(iter(texts.values()), "none")
        others = "; ".join(f"{data}: {text}" for data, text in texts.items() if text != usual)
        return f"{usual} ({others})" if others else usual

    @property
    def findings(self) -> list[Finding]:
        """The published figures of these cells, each with its verdict."""
        measurements = (
            Measurement(
                each.cell.published, each.cell.settings.seed, each.metrics if each.measured else pd.DataFrame(), {}
            )
            for _, each in self.entries
        )
        return [finding for table in compare(measurements).values() for finding in table]

    def published(self, metric: str) -> Figure | None:
        """The paper's figure for one cell."""
        return next((each.figure for each in self.entries[0][1].cell.published if each.figure.metric == metric), None)

    def _seeds_in_words(self) -> str:
        cells = self._seeds_by_cell()
        most = seeds_text(set.union(*cells)).partition(" ")[2]
        return most if all(seeds == cells[0] for seeds in cells) else f"{most}, fewer in some cells"

    def _seeds_by_cell(self) -> list[set[int]]:
        """The seeds of each cell that has any."""
        seeds: dict[str, set[int]] = {}
        for place, result in self.entries:
            if result.measured:
                seeds.setdefault(str(place), set()).add(result.cell.settings.seed)
        return list(seeds.values())


@cache
def experiment(*names: str, protocol: str = "text") -> Runs:
    """The cells of these configs, if the protocol applies to them."""
    if len(names) > 1:
        return Runs([entry for name in names for entry in experiment(name, protocol=protocol).entries])
    results = results_of(names[0], protocol) if protocol in protocols_of(names[0]) else []
    return Runs([(_place(result), result) for result in results])


@cache
def studies() -> dict[str, Any]:
    return json.loads(STUDIES.read_text(encoding="utf-8"))
