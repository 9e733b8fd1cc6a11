"""What manifest.json records about a finished run."""

import platform
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from fedqv import __version__
from fedqv.experiments.plan.plan import Plan
from fedqv.experiments.plan.recipe import RESULTS_VERSION
from fedqv.experiments.store.folder import FORMAT_VERSION
from fedqv.federation.rows import Row

_PACKAGES = ("torch", "lightning", "torchmetrics", "numpy", "numba")


def describe_run(plan: Plan, rows: list[Row], train_seconds: float, seconds: float) -> dict[str, Any]:
    """The content of manifest.json."""
    return {
        "format_version": FORMAT_VERSION,
        "results_version": RESULTS_VERSION,
        "engine": plan.choice.engine,
        "engine_reason": plan.choice.reason,
        "accelerator": plan.choice.accelerator,
        "repeatable": plan.choice.accelerator == "cpu" or plan.settings.local.repeatable,
        "rounds": len(rows),
        "collapsed": bool(rows[-1]["collapsed"]),
        "train_seconds": round(train_seconds, 3),
        "total_seconds": round(seconds, 3),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "data_checksum": plan.data_checksum,
        "code": plan.code,
        "former_digests": plan.former_digests,
        "versions": _versions(),
        "hardware": hardware(plan.choice.accelerator),
    }


@cache
def _versions() -> dict[str, str]:
    ours = {"python": platform.python_version(), "fedqv": __version__}  # A checkout runs without an install.
    return ours | {package: version(package) for package in _PACKAGES}


def hardware(accelerator: str = "cpu") -> dict[str, str]:
    """The system and the processor, and the GPU if it is used."""
    described = {"system": f"{platform.system()} {platform.machine()}", "cpu": platform.processor()}
    if (listing := Path("/proc/cpuinfo")).exists():
        names = [line for line in listing.read_text().splitlines() if line.startswith("model name")]
        described["cpu"] = names[0].partition(":")[2].strip() if names else described["cpu"]
    return described | ({"gpu": torch.cuda.get_device_name()} if accelerator == "cuda" else {})
