"""fedqv-cli dashboard"""

from collections.abc import Sequence

from fedqv.cli.flags import split_flags
from fedqv.cli.parsing import command_parser, parse
from fedqv.experiments.launch import plan_runs
from fedqv.tracking.workspace import build_workspace, outline, save_workspace


def run(arguments: Sequence[str]) -> None:
    """Save a W&B workspace for a grid, and print its address."""
    parser = command_parser(
        "dashboard",
        "Save a W&B workspace for the runs of a config. Give it the files and settings that `fit` got.",
        usage="%(prog)s --config FILE [--SETTING VALUE]... [--dry_run]",
    )
    parser.add_argument("--config", action="append", metavar="FILE", help="A YAML file of settings; later ones win.")
    parser.add_argument("--dry_run", action="store_true", help="Print the workspace instead. It needs no account.")
    if {"-h", "--help"} & set(arguments):
        parser.print_help()
        return
    own, overrides = split_flags(arguments, switches=("dry_run",), options=("config",))
    options = parse(parser, own)
    plans = plan_runs(options.config or [], overrides)
    print(outline(build_workspace(plans, entity="you")) if options.dry_run else save_workspace(plans))
