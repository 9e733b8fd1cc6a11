"""One run, with all that was settled before it starts."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fedqv._internal.plugins.travelling import ModuleValues
from fedqv.config.grid import Cell
from fedqv.config.parse import to_config
from fedqv.config.settings import Settings
from fedqv.data import DATASETS
from fedqv.experiments.plan.naming import run_name, stem_of
from fedqv.experiments.plan.recipe import recipe
from fedqv.federation.warm_start import Weights
from fedqv.local.engines.choice import EngineChoice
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
        return run_name(stem_of(self.name), ingredients, self.choice, self.data_checksum)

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
