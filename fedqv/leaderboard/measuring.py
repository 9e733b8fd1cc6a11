"""Running a rule's cells on the tracks, and reading the runs into an entry."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fedqv import __version__
from fedqv.aggregators import AGGREGATORS
from fedqv.config.needs import needs_of_rule
from fedqv.config.parts import Part
from fedqv.core.errors import require
from fedqv.core.evaluations import as_measured
from fedqv.experiments.launch import execute, finished_runs, plan_runs
from fedqv.experiments.plan.plan import Plan
from fedqv.experiments.plan.recipe import digest
from fedqv.experiments.store.run import Run
from fedqv.leaderboard.entry import Entry, Result, recorded
from fedqv.leaderboard.track import LAST_EVALUATIONS, TRACKS, Track
from fedqv.reporting.collect.derived_figures import TIME, of_the_run

Key = tuple[str, str, int]
"""A run's track, case and seed."""


class Entrant:
    """A rule's runs on every track. Making one checks them all, and trains nothing.

    Args:
        settings: `aggregator` with its arguments, and where and how the runs are carried out.
    """

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.plans = {key: plan for track in TRACKS.values() for key, plan in plans_on(track, settings).items()}
        self.rule = next(iter(self.plans.values())).settings.aggregator
        self.digest = digest(self.rule.identity())

    def run(self, keys: set[Key], force: bool = False) -> None:
        """Carry out these of its runs."""
        carry_out([plan for key, plan in self.plans.items() if key in keys], force)

    def entry(self, name: str, source: str = "") -> Entry:
        """With the results of all its runs that are finished, whichever command made them."""
        finished = {key: plan for key, plan in self.plans.items() if Run(plan.folder).status == "finished"}
        manifest = Run(next(iter(finished.values())).folder).manifest
        measured_with = {"fedqv": __version__, "torch": manifest["versions"]["torch"]}
        measured_with |= {"cpu": manifest["hardware"]["cpu"], "data": manifest["data_checksum"]}
        results = tuple(result_of(key, plan) for key, plan in finished.items())
        return Entry(name, self.rule.to_config(), self.digest, needs_of_rule(self.rule), source, measured_with, results)


def keys_of(track: Track, finalist: bool) -> set[Key]:
    """The runs that an entry needs on this track."""
    return {(track.id, case, seed) for case, seed in track.runs(finalist)}


def plans_on(track: Track, settings: Mapping[str, Any]) -> dict[Key, Plan]:
    """The track's runs with these settings, on the data that the board was measured on."""
    plans = plan_runs([track.file], settings)
    require(
        all(entry.measured_with["data"] == plans[0].data_checksum for entry in recorded()),
        f"this copy of {plans[0].settings.data.name} is not the one that the board was measured on; "
        "give an empty folder as --data.root to download it",
    )
    return {(track.id, plan.cell.labels["case"], plan.settings.seed): plan for plan in plans}


def carry_out(plans: Sequence[Plan], force: bool = False) -> None:
    """Raises if any run fails, as a rule cannot be ranked on the others."""
    finished_runs(plans, execute(plans, force))


def result_of(key: Key, plan: Plan) -> Result:
    """A finished run's figures."""
    run = Run(plan.folder)
    acc, asr = (as_measured(run.metrics, column).tail(LAST_EVALUATIONS).mean() for column in ("acc", "asr"))
    figures = of_the_run(run.metrics, run.manifest, plan.settings.per_round)
    return Result(*key, round(float(acc), 2), *_rounded([asr, figures["fpr"], figures[TIME]]))


def is_built_in(rule: Mapping[str, Any]) -> bool:
    """Whether a recorded rule can be built without importing anyone's code."""
    inside = [value for value in rule["init_args"].values() if isinstance(value, Mapping) and "class_path" in value]
    return rule["class_path"] in AGGREGATORS and all(map(is_built_in, inside))


def name_of(part: Part) -> str:
    """Its class, and the arguments that are not at their defaults.

    >>> from fedqv.aggregators import NNM, Median
    >>> name_of(Part(NNM, {"f": 2, "rule": Part(Median)}))
    'NNM(f=2, rule=Median)'
    """
    given = [f"{name}={name_of(each) if isinstance(each, Part) else each}" for name, each in part.arguments.items()]
    return part.class_path + f"({', '.join(given)})" * bool(given)


def _rounded(values: Iterable[float]) -> list[float | None]:
    return [None if math.isnan(value) else round(float(value), 2) for value in values]
