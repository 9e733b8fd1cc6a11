"""fedqv-cli dashboard"""

from collections.abc import Sequence

from fedqv.cli.flags import split_flags
from fedqv.cli.parsing import command_parser, parse
from fedqv.core.errors import require
from fedqv.experiments.launch import plan_runs
from fedqv.experiments.plan.plan import Plan
from fedqv.experiments.store.run import Run
from fedqv.reporting.collect.measures import metric_of
from fedqv.reporting.compare.statistics import summarize
from fedqv.reporting.render.tables import Table
from fedqv.tracking.labels import IN_PANELS
from fedqv.tracking.workspace import FINAL, Dashboard, build_workspace, outline, save_workspace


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
    dashboard = _dashboard(plan_runs(options.config or [], overrides))
    print(outline(build_workspace(dashboard, entity="you")) if options.dry_run else save_workspace(dashboard))


def _dashboard(plans: Sequence[Plan]) -> Dashboard:
    wandb = plans[0].settings.wandb
    require(wandb.group is not None, "dashboard finds the runs by their group; give --config FILE or --wandb.group")
    require(all(plan.settings.wandb == wandb for plan in plans), "a dashboard's runs must share their wandb settings")
    titles = {metric: metric_of(metric).title for metric in IN_PANELS}
    return Dashboard(wandb, [plan.labels for plan in plans], titles, _final_table(plans).markdown())


def _final_table(plans: Sequence[Plan]) -> Table:
    """Accuracy and success rate in the last round, from the folders of the runs that have finished."""
    cells: dict[tuple[str, str], list[Run]] = {}
    for plan in plans:
        runs = cells.setdefault((plan.labels.panel, plan.labels.line), [])
        runs += [stored] if (stored := Run(plan.folder)).status == "finished" else []

    def figures(runs: list[Run]) -> list[str]:
        return [summarize(run.metrics[metric].iloc[-1] for run in runs).text() for metric in FINAL]

    header = ["Attack", "Aggregator", *(metric_of(metric).title for metric in FINAL), "Seeds"]
    rows = [[*place, *figures(runs), str(len(runs))] for place, runs in cells.items()]
    note = "Last round; mean ± standard error over the seeds that had finished when this workspace was made."
    return Table(header, rows, notes=[note], name_columns=2)
