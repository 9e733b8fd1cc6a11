"""Run the cells that results/ lacks, and add them to it: python -m reproduce.run [NAME ...] [--seeds 0]"""

import argparse
import sys
from dataclasses import replace

import torch

from fedqv.config.grid import Cell
from fedqv.core.errors import FedQVError, require, suggest
from fedqv.experiments.launch import execute, finished_runs
from fedqv.experiments.planning import make_plans
from fedqv.experiments.store import Run
from reproduce.results import CONFIGS, PROTOCOLS, keep, protocols_of, results_of

NAMES = list(CONFIGS)


def missing_cells(name: str, options: argparse.Namespace) -> list[Cell]:
    results = [result for result in results_of(name, options.protocol) if _is_asked_for(result.cell, options)]
    missing = [result.cell for result in results if options.again or not result.measured]
    cells = [cell for cell in missing if not _is_long(cell) or options.cifar10 or torch.cuda.is_available()]
    left_out = (
        f", {len(missing) - len(cells)} left out (an hour or more each on a core; add --cifar10)"
        if len(cells) < len(missing)
        else ""
    )
    print(
        f"{name}: {len(results) - len(missing)} of {len(results)} measured, {len(cells)} to run{left_out}", flush=True
    )
    return [_placed(cell, name, options) for cell in cells]


def _is_asked_for(cell: Cell, options: argparse.Namespace) -> bool:
    has_seed = options.seeds is None or cell.settings.seed in options.seeds
    words = {word for axis, value in cell.coordinates.items() for word in (value, f"{axis}={value}")}
    return has_seed and set(options.only) <= words


def _is_long(cell: Cell) -> bool:
    return cell.settings.data.name == "cifar10"


def _placed(cell: Cell, name: str, options: argparse.Namespace) -> Cell:
    wandb = replace(cell.settings.wandb, group=name)
    return replace(cell, settings=replace(cell.settings, out=options.out, workers=options.workers, wandb=wandb))


def run(name: str, options: argparse.Namespace) -> None:
    require(name in NAMES, f"there is no experiment {name}; {suggest(name, NAMES)}")
    cells = missing_cells(name, options)
    if options.dry_run or not cells:
        return
    plans = make_plans(cells)
    try:
        finished_runs(plans, execute(plans))
    finally:
        for plan in plans:
            if Run(plan.folder).status == "finished":
                keep(plan.settings, Run(plan.folder))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="experiments, such as table1_mnist; all by default")
    parser.add_argument("--seeds", type=int, nargs="+", help="only these seeds")
    parser.add_argument("--only", nargs="+", default=[], help="only cells with these axis values: FedQV, or f=4")
    parser.add_argument(
        "--protocol", choices=PROTOCOLS, default="text", help="the paper's text, or its code of 2024 or 2022"
    )
    parser.add_argument("--again", action="store_true", help="also the cells that results/ has, and replace them")
    parser.add_argument("--cifar10", action="store_true", help="also the full CIFAR-10 cells, even without a GPU")
    parser.add_argument("--dry_run", action="store_true", help="only count what is missing")
    parser.add_argument("--out", default="runs", help="where the whole run folders go")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    status = 0
    for name in options.names or [name for name in NAMES if options.protocol in protocols_of(name)]:
        try:
            run(name, options)
        except FedQVError as error:
            print(f"error: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
