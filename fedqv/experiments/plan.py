"""Turning cells into runs that are known to be able to start, each with its folder's name."""

import hashlib
import json
import re
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product, starmap
from pathlib import Path
from typing import Any

from fedqv._internal.memory import require_memory
from fedqv._internal.user_code.fingerprint import FINGERPRINT, Fingerprint
from fedqv._internal.user_code.former_fingerprint import FormerFingerprint
from fedqv.attacks import PoisonedStatistics
from fedqv.config.parse import PARTS, changed_settings, to_config
from fedqv.config.parts import Part
from fedqv.config.settings import Settings
from fedqv.core.errors import require
from fedqv.data import DATASETS, Dataset, DataSettings, FederatedData, load_dataset
from fedqv.experiments.grid import Cell
from fedqv.experiments.idle_settings import idle_settings, warn_of_idle
from fedqv.experiments.store import CONFIG, OF_AN_ATTACK
from fedqv.experiments.survey import ModelSurvey, engine_for  # noqa: F401  (a released name)
from fedqv.federation.assembly import build_aggregator, check_parts
from fedqv.federation.wandb.account import is_logged_in
from fedqv.federation.wandb.labels import Labels
from fedqv.federation.warm_start import Weights
from fedqv.local.engines.choice import EngineChoice

# Raised when a change alters the numbers of every run. One method's change raises its own `results_version`.
RESULTS_VERSION = 1

_WITHOUT_EFFECT = ("out", "workers", "wandb.", "trainer.logger", "data.root")
_RESOLVED_ON_THE_MACHINE = ("engine", "accelerator")


@dataclass(frozen=True)
class Plan:
    """A run that is known to be able to start."""

    cell: Cell
    choice: EngineChoice
    name: str
    data_checksum: str
    code: dict[str, str]
    """By setting, a digest of the plug-ins and the results versions that it holds."""
    parameters: int = 0
    """How many the model has."""
    former_digests: dict[str, str] = field(default_factory=dict)
    """The first release's digests of the same plug-ins, each with today's."""
    memory: int = 0
    """Roughly the most bytes that its worker will take."""
    ingredients: dict[str, Any] = field(default_factory=dict, repr=False)
    """The recipe behind its name."""
    weights: Weights | None = field(default=None, repr=False, compare=False)
    """Those of `init_from`, or of a pretraining once it has run. They travel with the plan, for distant workers."""

    @property
    def settings(self) -> Settings:
        return self.cell.settings

    @property
    def folder(self) -> Path:
        return Path(self.settings.out).expanduser() / self.name

    @property
    def title(self) -> str:
        """What the run has in common with its other seeds."""
        return self.labels.cell

    @property
    def labels(self) -> Labels:
        """Its line and its panel in a dashboard."""
        places, rule, attack = self._places(), " + ".join(self.settings.aggregator.names), self.settings.attack.names[0]
        varied = {axis: self.cell.parts.get(axis, set()) for axis in places}
        line = [text for axis, text in places.items() if "aggregator" in varied[axis]]
        panel = [text for axis, text in places.items() if "aggregator" not in varied[axis]]
        panel += [attack] * all("attack" not in each or "aggregator" in each for each in varied.values())
        return Labels(", ".join(places.values()) or f"{rule}, {attack}", ", ".join(line) or rule, ", ".join(panel))

    def name_with(self, rounds: int) -> str:
        """The name of the same run with another number of rounds."""
        ingredients = {key: value for key, value in self.ingredients.items() if key != "rounds"}
        ingredients |= {} if rounds == Settings.rounds else {"rounds": rounds}
        return f"{self.name.rpartition('-')[0]}-{_hash(ingredients, self.choice, self.data_checksum)}"

    def _places(self) -> dict[str, str]:
        return {
            axis: value if axis in (*self.cell.labels, "aggregator", "attack", "data.name") else f"{axis}={value}"
            for axis, value in self.cell.coordinates.items()
            if axis != "seed"
        }

    def config(self) -> dict[str, Any]:
        """The settings as this machine resolved them."""
        config = to_config(self.settings) | {"engine": self.choice.engine, "accelerator": self.choice.accelerator}
        name = self.settings.data.name
        if name not in DATASETS and Path(name).expanduser().exists():
            config["data"]["name"] = str(Path(name).expanduser().resolve())
        if self.settings.init_from is not None:
            config["init_from"] = str(Path(self.settings.init_from).expanduser().resolve())
        return config


def recipe(settings: Settings, fingerprint: Fingerprint = FINGERPRINT) -> dict[str, Any]:
    """The settings that decide a run's numbers on any machine. Those at their defaults are left out."""
    ignored = (*_WITHOUT_EFFECT, *_RESOLVED_ON_THE_MACHINE, *(() if settings.attacked else OF_AN_ATTACK))
    chosen = {key: value for key, value in changed_settings(settings).items() if not key.startswith(ignored)}
    chosen.pop("init_from", None)  # The plan adds a digest of the weights.
    if settings.data.name not in DATASETS:
        del chosen["data.name"]  # The data's checksum stands for it, wherever the files are.
    return {"results_version": RESULTS_VERSION} | {key: _identity(value, fingerprint) for key, value in chosen.items()}


def digest(content: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:10]


def make_plans(cells: Sequence[Cell], remote_gpu: bool = False) -> list[Plan]:
    """One plan for each distinct run. Raises on the first cell that could not run, and gives each warning once."""
    plans: dict[Path, Plan] = {}
    datasets: dict[DataSettings, Dataset] = {}
    partitions: dict[str, str] = {}
    idle = []
    models = ModelSurvey()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        for cell in cells:
            data = cell.settings.data
            if data not in datasets:
                datasets[data] = load_dataset(data, refresh=True)
            dataset = datasets[data]
            plan = _plan(cell, dataset, remote_gpu, models)
            if (key := digest([to_config(data), cell.settings.seed])) not in partitions:
                partitions[key] = FederatedData(data, cell.settings.seed, dataset).partition
            own_optimiser = models.facts(cell.settings, dataset).has_own_optimiser
            idle.append(idle_settings(cell.settings, dataset, partitions[key], own_optimiser))
            if plan.folder not in plans:
                _check(cell.settings, dataset)
                plans[plan.folder] = plan
        warn_of_idle(idle)
    for line in {f"{data.name}: {each.summary()}": 0 for data, each in datasets.items() if data.name not in DATASETS}:
        print(line, file=sys.stderr)
    for warning in {str(warning.message): warning for warning in caught}.values():
        warnings.warn(warning.message, stacklevel=2)
    return list(plans.values())


def readable_name(settings: Settings, data_name: str) -> str:
    """A run's folder name, up to its hash."""
    words = [data_name, *settings.aggregator.names, *settings.attack.names]
    return re.sub(r"[^a-z0-9]+", "-", "-".join(words).lower()).strip("-")[:100] + f"-seed{settings.seed}"


def _plan(cell: Cell, dataset: Dataset, remote_gpu: bool, models: ModelSurvey) -> Plan:
    """A run that an earlier release began keeps its folder and its engine."""
    settings, former, facts = cell.settings, FormerFingerprint(), models.facts(cell.settings, dataset)
    updates = 4 * facts.trained * settings.per_round
    what = f"a round of {settings.per_round:,} updates of {facts.trained:,} parameters"
    require_memory(updates + 4 * facts.parameters, what, "lower per_round or choose a smaller model")
    code, choices = _code(settings, FINGERPRINT), [models.engine(settings, dataset, remote_gpu)]
    if settings.engine == "auto" and choices[0].engine == "traced":
        choices.append(EngineChoice("lightning", "cpu", "the run began on it"))
    renamed = {was: code[key] for key, was in _code(settings, former).items() if was != code[key]}
    renamed |= {former.state(each): FINGERPRINT.state(each) for each in _prototypes(settings)}
    recipes = [recipe(settings), recipe(settings, former)] if renamed else [recipe(settings)]

    if not facts.has_statistics and any(part.cls is PoisonedStatistics for part in settings.attack.parts):
        warnings.warn(f"PoisonedStatistics has no effect, as {settings.model.class_path} has no buffers", stacklevel=1)
    if facts.has_statistics and not build_aggregator(settings).averages_buffers:
        # The first release averaged them. A results version would rename the runs of models without buffers too.
        code, recipes = code | {"buffers": "median"}, [recipes[0] | {"buffers": "median"}]
    weights, origin = models.weights(settings, dataset) if settings.init_from else (None, "")
    if origin:
        code, recipes = code | {"init_from": origin}, [recipes[0] | {"init_from": origin}]
    # The libraries and the data; the engine's models; the updates, and the copies that attacks and rules make.
    memory = 2**30 + 5 * dataset.train.x.nbytes + 4 * 16 * facts.parameters + 3 * updates

    def plan_with(choice: EngineChoice, ingredients: dict[str, Any]) -> Plan:
        name = f"{readable_name(settings, dataset.name)}-{_hash(ingredients, choice, dataset.checksum)}"
        return Plan(cell, choice, name, dataset.checksum, code, facts.parameters, renamed, memory, ingredients, weights)

    plans = list(starmap(plan_with, product(choices, recipes)))
    return next((plan for plan in plans if (plan.folder / CONFIG).exists()), plans[0])


def _hash(ingredients: dict[str, Any], choice: EngineChoice, data_checksum: str) -> str:
    return digest([ingredients, choice.engine, choice.accelerator, data_checksum])


def parts_of(settings: Settings) -> dict[str, tuple[Part, ...]]:
    """By setting, the parts that have a say in the run's numbers."""
    lists = {"trainer.callbacks": settings.trainer.callbacks, "metrics": settings.metrics}
    return {key: (getattr(settings, key),) for key in PARTS} | lists


def _code(settings: Settings, fingerprint: Fingerprint) -> dict[str, str]:
    versions = {
        key: [v for part in parts for v in part.versions(fingerprint)] for key, parts in parts_of(settings).items()
    }
    return {key: digest(found) for key, found in versions.items() if found}


def _prototypes(settings: Settings) -> list[Any]:
    outermost = [part for parts in parts_of(settings).values() for part in parts]
    return [part.prototype for outer in outermost for part in outer.parts if part.prototype is not None]


def _check(settings: Settings, dataset: Dataset) -> None:
    check_parts(settings, dataset)
    online = settings.wandb.mode == "online"
    require(not online or is_logged_in(), "wandb.mode is online but you are not logged in; run `wandb login`")
    if settings.attacked and settings.attackers is None and settings.malicious > 0 and settings.attacker_count == 0:
        warnings.warn(f"malicious: {settings.malicious:g} of {settings.data.parties} parties is nobody", stacklevel=1)
    if settings.attacked and settings.attack_rounds and settings.attack_rounds[0] > settings.rounds:
        warnings.warn(f"attack_rounds starts after the last round, {settings.rounds}: nobody attacks", stacklevel=1)


def _identity(value: Any, fingerprint: Fingerprint) -> Any:
    if isinstance(value, list | tuple):
        return [_identity(item, fingerprint) for item in value]
    return value.identity(fingerprint) if isinstance(value, Part) else value
