"""Turning cells into runs that are known to be able to start, each with its folder's name."""

import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import product, starmap
from pathlib import Path
from typing import Any

from fedqv._internal.memory import require_memory
from fedqv._internal.plugins.fingerprint import FINGERPRINT
from fedqv._internal.plugins.former_fingerprint import FORMER_FINGERPRINT
from fedqv._internal.plugins.rewinding import undoable
from fedqv._internal.plugins.travelling import ModuleValues
from fedqv.aggregators.wrappers.base import rules_in
from fedqv.attacks import PoisonedStatistics
from fedqv.config.grid import Cell
from fedqv.config.parse import to_config
from fedqv.config.settings import Settings
from fedqv.core.errors import require
from fedqv.data import DATASETS, Dataset, DataSettings, FederatedData, load_dataset
from fedqv.experiments.plan.model_checks import ModelSurvey, engine_for  # noqa: F401  (a released name)
from fedqv.experiments.plan.recipe import all_parts, code_digests, digest, plugins_of, recipe
from fedqv.experiments.plan.unused_settings import idle_settings, warn_of_idle
from fedqv.experiments.store.inputs import refuse_other_meanings
from fedqv.experiments.store.run import CONFIG
from fedqv.federation.build import build_aggregator, check_parts
from fedqv.federation.warm_start import Weights
from fedqv.local.engines.choice import EngineChoice
from fedqv.tracking.account import is_logged_in
from fedqv.tracking.labels import Labels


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
    additions: dict[str, str] = field(default_factory=dict, repr=False)
    """What its name covers beside the recipe, the engine and the data."""
    weights: Weights | None = field(default=None, repr=False, compare=False)
    """Those of `init_from`, or of a pretraining once it has run. They travel with the plan, for distant workers."""
    module_values: ModuleValues = field(default_factory=ModuleValues, repr=False, compare=False)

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
        ingredients = recipe(replace(self.settings, rounds=rounds)) | self.additions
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


def make_plans(cells: Sequence[Cell], remote_gpu: bool = False) -> list[Plan]:
    """One plan for each distinct run. Raises on the first cell that could not run, and gives each warning once."""
    plans: dict[Path, Plan] = {}
    datasets: dict[DataSettings, Dataset] = {}
    partitions: dict[str, str] = {}
    idle = []
    models = ModelSurvey()
    plugins = list({id(each): each for cell in cells for each in plugins_of(cell.settings)}.values())
    with _steady_digests(plugins), warnings.catch_warnings(record=True) as caught:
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
            if first := plans.get(plan.folder):
                published = tuple(dict.fromkeys(first.cell.published + cell.published))
                plans[plan.folder] = replace(first, cell=replace(first.cell, published=published))
            else:
                _check(cell.settings, dataset)
                if cell.settings.init_from and not (plan.folder / CONFIG).exists():
                    refuse_other_meanings(cell.settings.init_from, dataset)
                plans[plan.folder] = plan
        warn_of_idle(idle)
    for line in {f"{data.name}: {each.summary()}": 0 for data, each in datasets.items() if data.name not in DATASETS}:
        print(line, file=sys.stderr)
    for warning in {str(warning.message): warning for warning in caught}.values():
        warnings.warn(warning.message, stacklevel=2)
    module_values = ModuleValues(plugins)  # One for all, so that a grid pickles it once.
    return [replace(plan, module_values=module_values) for plan in plans.values()]


def readable_name(settings: Settings, data_name: str) -> str:
    """A run's folder name, up to its hash."""
    words = [data_name, *settings.aggregator.names, *settings.attack.names]
    return re.sub(r"[^a-z0-9]+", "-", "-".join(words).lower()).strip("-")[:100] + f"-seed{settings.seed}"


@contextmanager
def _steady_digests(plugins: Sequence[Any]) -> Iterator[None]:
    """The checks run the plug-ins, which may change their module-level values. The digests are taken before that."""
    with undoable(plugins), FINGERPRINT.remembering(), FORMER_FINGERPRINT.remembering():
        for fingerprint, plugin in product((FINGERPRINT, FORMER_FINGERPRINT), plugins):
            fingerprint.code(plugin) if isinstance(plugin, type) else fingerprint.state(plugin)
        yield


def _plan(cell: Cell, dataset: Dataset, remote_gpu: bool, models: ModelSurvey) -> Plan:
    """A run that an earlier release began keeps its folder and its engine."""
    settings, former, facts = cell.settings, FORMER_FINGERPRINT, models.facts(cell.settings, dataset)
    updates = 4 * facts.trained * settings.per_round
    what = f"a round of {settings.per_round:,} updates of {facts.trained:,} parameters"
    require_memory(updates + 4 * facts.parameters, what, "lower per_round or choose a smaller model")
    code, choices = code_digests(settings, FINGERPRINT), [models.engine(settings, dataset, remote_gpu)]
    if settings.engine == "auto" and choices[0].engine in ("traced", "graphed"):
        choices.append(EngineChoice("lightning", choices[0].accelerator, "the run began on it"))
    renamed = {was: code[key] for key, was in code_digests(settings, former).items() if was != code[key]}
    prototypes = [part.prototype for part in all_parts(settings) if part.prototype is not None]
    renamed |= {former.state(each): FINGERPRINT.state(each) for each in prototypes}

    if not facts.has_statistics and any(part.cls is PoisonedStatistics for part in settings.attack.parts):
        warnings.warn(f"PoisonedStatistics has no effect, as {settings.model.class_path} has no buffers", stacklevel=1)
    weights, origin = models.weights(settings, dataset) if settings.init_from else (None, "")
    additions = (_buffer_rule(settings) if facts.has_statistics else {}) | ({"init_from": origin} if origin else {})
    additions |= {"model_handling": str(facts.handling)} if facts.handling else {}
    code |= additions
    recipes = [recipe(settings) | additions] + ([recipe(settings, former)] if renamed and not additions else [])
    # The libraries and the data; the engine's models; the updates, and the copies that attacks and rules make.
    memory = 2**30 + 5 * dataset.train.x.nbytes + 4 * 16 * facts.parameters + 3 * updates

    def plan_with(choice: EngineChoice, ingredients: dict[str, Any]) -> Plan:
        name = f"{readable_name(settings, dataset.name)}-{_hash(ingredients, choice, dataset.checksum)}"
        return Plan(cell, choice, name, dataset.checksum, code, facts.parameters, renamed, memory, additions, weights)

    plans = list(starmap(plan_with, product(choices, recipes)))
    return next((plan for plan in plans if (plan.folder / CONFIG).exists()), plans[0])


def _buffer_rule(settings: Settings) -> dict[str, str]:
    """Earlier releases averaged buffers here. A results version would rename the runs of models without any too."""
    rules = rules_in(build_aggregator(settings))
    if any(rule.averages_buffers is None for rule in rules):
        return {"buffers": "median, weights or not"}
    return {} if rules[0].averages_buffers else {"buffers": "median"}


def _hash(ingredients: dict[str, Any], choice: EngineChoice, data_checksum: str) -> str:
    return digest([ingredients, choice.engine, choice.accelerator, data_checksum])


def _check(settings: Settings, dataset: Dataset) -> None:
    check_parts(settings, dataset)
    online = settings.wandb.mode == "online"
    require(not online or is_logged_in(), "wandb.mode is online but you are not logged in; run `wandb login`")
    if settings.attacked and settings.attackers is None and settings.malicious > 0 and settings.attacker_count == 0:
        warnings.warn(f"malicious: {settings.malicious:g} of {settings.data.parties} parties is nobody", stacklevel=1)
    if settings.attacked and settings.attack_rounds and settings.attack_rounds[0] > settings.rounds:
        warnings.warn(f"attack_rounds starts after the last round, {settings.rounds}: nobody attacks", stacklevel=1)
