"""Import paths of earlier releases, which lead to where the code is now. Nothing is imported until it is asked for."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def _moved(former: str, now: str, names: str) -> dict[str, tuple[str, ...]]:
    return {f"{former}.{name}": (f"{now}.{name}",) for name in names.split()}


_RULES, _ATTACKS, _EXECUTORS = "fedqv.aggregators", "fedqv.attacks", "fedqv.experiments.executors"

# A package's entry covers the modules inside it. A module that was split has several homes.
MOVED: dict[str, tuple[str, ...]] = {
    **_moved("fedqv", "fedqv.core", "errors geometry metrics randomness reports samples screening"),
    **_moved("fedqv", "fedqv._internal", "arguments files trainers user_code"),
    **_moved(_RULES, f"{_RULES}._math", "matrix residuals sorting"),
    **_moved(_RULES, f"{_RULES}._guards", "arguments plugins"),
    **_moved(_RULES, f"{_RULES}.quadratic", "audit audited reputation"),
    **_moved(_RULES, f"{_RULES}.robust", "bulyan dnc flame fltrust foolsgold geometric_median krum"),
    f"{_RULES}.clipping": (f"{_RULES}.robust.centered_clipping", f"{_RULES}.robust.norm_clipping"),
    f"{_RULES}.trimmed_mean": (f"{_RULES}.robust.trimmed_mean", f"{_RULES}.robust.median"),
    **_moved(_ATTACKS, f"{_ATTACKS}.backdoors", "triggers"),
    **_moved(_ATTACKS, f"{_ATTACKS}.untargeted", "absent agnostic fang negated statistical"),
    **_moved(_ATTACKS, f"{_ATTACKS}.adaptive", "carrier disguises false_reports"),
    f"{_ATTACKS}.crafting": (f"{_ATTACKS}._crafting",),
    **_moved("fedqv.local", "fedqv.local.engines", "choice fused"),
    "fedqv.local.fused.compiler": ("fedqv.local.engines.compiler",),
    "fedqv.local.lightning_engine": ("fedqv.local.engines.lightning", "fedqv.local.engines.shared"),
    **_moved("fedqv.federation", "fedqv.federation.callbacks", "checkpoints recorder"),
    "fedqv.federation.tracking": ("fedqv.federation.callbacks.tracking", "fedqv.federation.wandb.account"),
    "fedqv.experiments.retest": ("fedqv.experiments.restoring",),
    "fedqv.experiments.workers": (f"{_EXECUTORS}.local",),
    "fedqv.experiments.ray_executor": (f"{_EXECUTORS}.ray.driver",),
    **{f"fedqv.experiments.ray_{name}": (f"{_EXECUTORS}.ray.{name}",) for name in ("plugins", "session", "task")},
    "fedqv.plots": ("fedqv.reporting",),
    "fedqv.plots.report": ("fedqv.reporting.page",),
    "fedqv.plots.report.figures": ("fedqv.reporting.page.figures", "fedqv.reporting.vote_map"),
    "fedqv.plots.report.page": ("fedqv.reporting.page.html",),
}


class FormerPaths:
    """A finder and loader for `sys.meta_path`."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("fedqv."):
            return None
        former = max((key for key in MOVED if f"{name}.".startswith(f"{key}.")), key=len, default=None)
        homes = [] if former is None else [home + name.removeprefix(former) for home in MOVED[former]]
        loader: Any = cls
        return ModuleSpec(name, loader, loader_state=homes) if homes and find_spec(homes[0]) else None

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        """The default module will do."""

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        assert module.__spec__ is not None
        homes = [import_module(home) for home in module.__spec__.loader_state]
        if len(homes) == 1 and not hasattr(homes[0], "__path__"):
            sys.modules[module.__name__] = homes[0]
            return
        # A package keeps its former name, so that the modules inside it are looked up here too.
        for home in homes:
            public = {name: value for name, value in vars(home).items() if not name.startswith("_")}
            vars(module).update({name: value for name, value in public.items() if not isinstance(value, ModuleType)})
        module.__path__ = []
