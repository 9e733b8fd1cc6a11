"""The committed results: one small JSON file for each run, found by its settings, without any data set."""

import json
import math
from dataclasses import dataclass
from functools import cache, cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any

import pandas as pd

from fedqv._internal.files import write_text
from fedqv.config.grid import Cell, Config
from fedqv.config.settings import Settings
from fedqv.experiments.plan.naming import readable_name
from fedqv.experiments.plan.published import expand_with_figures
from fedqv.experiments.plan.recipe import digest, recipe
from fedqv.experiments.store import Run

HERE = Path(__file__).parent
RESULTS = HERE / "results"
CONFIGS: dict[str, list[Config]] = {
    file.relative_to(HERE).with_suffix("").as_posix(): [file]
    for file in sorted([*HERE.glob("*.yaml"), *HERE.glob("other_papers/*.yaml")])
}
# Only the clean rounds that this example starts from.
CONFIGS["cifar10_modern"] = [
    HERE.parent / "configs" / "cifar10_modern.yaml",
    {"attack": "NoAttack", "pretrain_rounds": 0, "rounds": 200, "attacker_lr": None},
]
# The row of ByzFL's map that swings most, with as many seeds as ByzFL averages.
CONFIGS["other_papers/byzfl_seeds"] = [
    *CONFIGS["other_papers/byzfl"],
    {"published": None, "grid": {"data.similarity": [0], "attack": ["OptimisedIPM"], "seed": [0, 1, 2]}},
]
# Each of these, given after a config, takes the place of its `protocol` axis.
PROTOCOLS: dict[str, list[Config]] = {
    "text": [HERE / "protocols" / "paper_description.yaml"],
    "released": [HERE / "protocols" / "as_released.yaml"],
    "first_vote": [HERE / "protocols" / "first_vote.yaml", {"grid": {"seed": range(5)}}],
}
STUDIES = RESULTS / "studies.json"
BYZFL_RUNS = HERE / "other_papers" / "in_byzfl.jsonl"

CURVES = ("acc", "asr", "asr_untriggered", "loss", "train_loss", "attackers", "attacker_weight", "empty", "collapsed")
RARE_CURVES = ("asr_unpoisoned",)
VOTE_COLUMNS = ("round", "party", "malicious", "weight", "budget")
# Every vote of a full run would take more room than all its curves.
MOST_VOTES_KEPT = 100


@dataclass(frozen=True)
class Result:
    """One cell of a config in this folder, measured or not."""

    cell: Cell

    @cached_property
    def file(self) -> Path:
        return result_file(self.cell.settings)

    @property
    def measured(self) -> bool:
        return self.file.exists()

    @cached_property
    def content(self) -> dict[str, Any]:
        return json.loads(self.file.read_text(encoding="utf-8"))

    @cached_property
    def metrics(self) -> pd.DataFrame:
        curves = pd.DataFrame(self.content["metrics"], dtype=float)
        return curves.assign(round=range(1, len(curves) + 1))

    @property
    def votes(self) -> pd.DataFrame:
        return pd.DataFrame(self.content["votes"], dtype=float)


def protocols_of(name: str) -> list[str]:
    """The paper's own experiments have a meaning under the authors' code too. Their first vote had no defences."""
    if name == "table1_first_code" or not name.startswith(("table", "figure", "claim6")):
        return ["text"]
    return ["text", "released", *["first_vote"] * name.startswith("table1_")]


def results_of(name: str, protocol: str = "text") -> list[Result]:
    """Every cell of reproduce/NAME.yaml."""
    return [Result(cell) for cell in _cells(name, protocol)]


@cache
def _cells(name: str, protocol: str) -> list[Cell]:
    is_fedqvs = not name.startswith("other_papers/")
    return expand_with_figures([*CONFIGS[name], *PROTOCOLS[protocol] * is_fedqvs])


def result_file(settings: Settings) -> Path:
    """A recipe leaves the engine out, so a run that asks for the reference engine has it added to its name."""
    engine = "-lightning" * (settings.engine == "lightning")
    return RESULTS / f"{readable_name(settings, settings.data.name)}-{digest(recipe(settings))}{engine}.json"


def keep(settings: Settings, run: Run) -> None:
    """Write a finished run into results/, at four significant digits."""
    last_seen = run.votes.groupby("party").last()
    spent = last_seen[last_seen["budget"] == 0]
    content = {
        "seed": settings.seed,
        "recipe": recipe(settings),
        "manifest": run.manifest,
        "out_of_budget": {"honest": int((spent["malicious"] == 0).sum()), "attackers": int(spent["malicious"].sum())},
        "metrics": _columns(run.metrics, CURVES + tuple(name for name in RARE_CURVES if name in run.metrics)),
    }
    if len(run.votes) <= MOST_VOTES_KEPT:
        content["votes"] = _columns(run.votes, VOTE_COLUMNS)
    lines = [f'"{key}":{json.dumps(value, separators=(",", ":"))}' for key, value in content.items()]
    write_text(result_file(settings), "{\n" + ",\n".join(lines) + "\n}\n")


def byzfl_runs() -> list[dict[str, Any]]:
    """What `reproduce.in_byzfl` measured."""
    return [json.loads(line) for line in BYZFL_RUNS.read_text(encoding="utf-8").splitlines()]


def keep_byzfl_run(run: dict[str, Any]) -> None:
    """It takes the place of an earlier one with the same settings."""
    cell = itemgetter("similarity", "f", "attack", "seed")
    runs = {cell(each): each for each in [*byzfl_runs(), run]}
    write_text(BYZFL_RUNS, "".join(json.dumps(runs[key]) + "\n" for key in sorted(runs)))


def _columns(table: pd.DataFrame, names: tuple[str, ...]) -> dict[str, list[float | None]]:
    return {name: [_short(value) for value in table[name]] for name in names}


def _short(value: float) -> float | None:
    if not math.isfinite(value):
        return None
    rounded = float(f"{value:.4g}")
    return int(rounded) if rounded.is_integer() and abs(rounded) < 1e6 else rounded
