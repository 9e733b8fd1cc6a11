"""fedqv-cli fit"""

import sys
from collections.abc import Sequence

import yaml
from jsonargparse import ArgumentParser

from fedqv.cli.flags import split_flags
from fedqv.cli.parsing import command_parser, parse
from fedqv.cli.summary_table import print_summary
from fedqv.config.grid import expand
from fedqv.config.parse import DEFAULT_PARTS, PART_LISTS, PARTS, to_config
from fedqv.config.settings import Settings
from fedqv.experiments.launch import execute, finished_runs, plan_runs
from fedqv.experiments.plan.cost import describe_cost
from fedqv.experiments.store.run import Run

_SWITCHES = ("print_config", "dry_run", "force")
_OPTIONS = ("config", "shard", "executor", "ray_address", "gpus_per_run")


def run(arguments: Sequence[str]) -> None:
    """Train the runs that the arguments describe, or only list them."""
    if {"-h", "--help"} & set(arguments):
        _parser_for_help().print_help()
        return
    own, overrides = split_flags(arguments, _SWITCHES, _OPTIONS)
    options = parse(_parser(), own)
    configs = options.config or []
    if options.print_config:
        cells = expand(configs, overrides)
        yaml.safe_dump_all([to_config(cell.settings) for cell in cells], sys.stdout, sort_keys=False)
        return
    plans = plan_runs(configs, overrides, options.shard, options.gpus_per_run)
    if options.dry_run:
        for plan in plans:
            status = Run(plan.folder).status if plan.folder.exists() else "new"
            print(f"{plan.folder}\t{status}\t{plan.choice.engine}\t{plan.title}")
        if pending := [plan for plan in plans if options.force or Run(plan.folder).status != "finished"]:
            print(describe_cost(pending), file=sys.stderr)
        return
    failures = execute(plans, options.force, options.executor, options.ray_address, options.gpus_per_run)
    print_summary(plans, failures)
    finished_runs(plans, failures)


def _parser() -> ArgumentParser:
    parser = command_parser(
        "fit",
        "Train one run, or every cell of a config's grid. A flag that names a grid axis pins it.",
        usage="%(prog)s [--config FILE]... [--SETTING VALUE]... [--print_config | --dry_run] [--force]",
    )
    parser.add_argument("--config", action="append", metavar="FILE", help="A YAML file of settings; later ones win.")
    parser.add_argument("--print_config", action="store_true", help="Print each run's settings as YAML, and stop.")
    parser.add_argument("--dry_run", action="store_true", help="Check the runs, print a line for each, and stop.")
    parser.add_argument("--force", action="store_true", help="Redo runs that are finished.")
    parser.add_argument("--shard", metavar="K/N", help="Run only the K-th of N parts of the grid, counted from 1.")
    parser.add_argument("--executor", default="local", help="local, or ray for a cluster.")
    parser.add_argument("--ray_address", help="HOST:PORT or auto; by default a private Ray on this machine.")
    parser.add_argument("--gpus_per_run", type=float, default=0.0, help="The share of a GPU that Ray gives each run.")
    return parser


def _parser_for_help() -> ArgumentParser:
    parser = _parser()
    parser.add_class_arguments(Settings, skip={*PARTS, "trainer", "metrics"})
    for part in PARTS:
        text = f"A name from `fedqv-cli list`, or your own file.Class; its arguments are --{part}.NAME VALUE."
        parser.add_argument(f"--{part}", default=DEFAULT_PARTS.get(part, "cnn"), help=text)
    for key in PART_LISTS:
        parser.add_argument(
            f"--{key}", metavar="LIST", help=f"Each a name or {{class_path, init_args}}; --{key}+=X appends."
        )
    parser.add_argument("--published", metavar="FILE", help="A CSV file of published figures to compare with, or none.")
    parser.add_argument("--AXIS", metavar="LABEL", help="Run one variant of a config's named axis, such as protocol.")
    parser.add_argument("--grid.SETTING", metavar="LIST", help="One run for each value, as in --grid.seed '[0, 1, 2]'.")
    return parser
