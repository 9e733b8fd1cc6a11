"""A run's copy of its plug-ins, and whether a repeat has the same ones."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from fedqv._internal.files import replacing
from fedqv._internal.plugins.sources import user_modules
from fedqv.experiments.plan.plan import Plan
from fedqv.experiments.plan.recipe import all_parts
from fedqv.experiments.store.filenames import CONFIG, SOURCE
from fedqv.experiments.store.run import Run


def copy_sources(plan: Plan, folder: Path) -> None:
    """The user's files behind the run's classes, laid out as they were imported."""
    modules = {sys.modules.get(cls.__module__) for part in all_parts(plan.settings) for cls in part.cls.__mro__}
    for name, file in {name: file for module in modules for name, file in user_modules(module).items()}.items():
        packages = name.split(".") if file.name == "__init__.py" else name.split(".")[:-1]
        (target := folder.joinpath(SOURCE, *packages, file.name)).parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as draft:
            draft.write_bytes(file.read_bytes())


def warn_if_no_repeat(config: Path, plans: Sequence[Plan]) -> None:
    """If the config is a finished run's own, name the code and the data that have changed since."""
    run = Run(config.parent)
    if config.name != CONFIG or run.status != "finished":
        return
    plan, kept = plans[0], run.path / SOURCE
    then = {key: plan.former_digests.get(digest, digest) for key, digest in run.manifest.get("code", {}).items()}
    changed = [key for key in then if key in plan.code and then[key] != plan.code[key]]
    changed += ["data"] * (run.manifest.get("data_checksum") != plan.data_checksum)
    if changed:
        hint = f"; its code is in {kept}" if kept.is_dir() and changed != ["data"] else ""
        warnings.warn(f"this is no repeat of {run.path}: its {' and '.join(changed)} differed{hint}", stacklevel=1)
