"""A grid's W&B workspace."""

from collections.abc import Sequence
from typing import Any

from fedqv.core.errors import ConfigError, FedQVError, require
from fedqv.experiments.plan.planning import Plan
from fedqv.experiments.store.run import Run
from fedqv.reporting.collect.measures import metric_of
from fedqv.reporting.compare.statistics import summarize
from fedqv.reporting.render.tables import Table
from fedqv.tracking.account import import_wandb, is_logged_in
from fedqv.tracking.labels import IN_PANELS, LAST_ROUNDS, panel_key

MOST_PANELS = 100
_FINAL = ("acc", "asr")


def build_workspace(plans: Sequence[Plan], entity: str) -> Any:
    """A section for each measure, with a panel for each attack, a line for each aggregator and a band over seeds."""
    import_wandb()
    try:
        import wandb_workspaces.reports.v2 as panels
        import wandb_workspaces.workspaces as spaces
    except ImportError as error:
        raise ConfigError("dashboard needs wandb-workspaces; run `pip install 'fedqv[dashboard]'`") from error
    wandb = plans[0].settings.wandb
    require(wandb.group is not None, "dashboard finds the runs by their group; give --config FILE or --wandb.group")
    require(all(plan.settings.wandb == wandb for plan in plans), "a dashboard's runs must share their wandb settings")
    names = list(dict.fromkeys(plan.labels.panel for plan in plans))
    require(len(names) <= MOST_PANELS, f"{len(names)} panels are above the limit of {MOST_PANELS}; pin an axis")
    by_line: dict[str, Any] = {
        "groupby": panels.Config("line"),
        "groupby_aggfunc": "mean",
        "groupby_rangefunc": "stderr",
    }

    def curves(metric: str) -> list[Any]:
        axes: dict[str, Any] = {"x": "round", "title_x": "Round", "title_y": metric_of(metric).title}
        return [panels.LinePlot(title=name, y=[panel_key(metric, name)], **axes, **by_line) for name in names]

    bars = [
        panels.BarPlot(title=f"{name}: {metric_of(metric).title}", metrics=[panel_key(metric, name)], **by_line)
        for name in names
        for metric in _FINAL
    ]
    sections: dict[str, list[Any]] = {metric_of(metric).title: curves(metric) for metric in IN_PANELS}
    sections |= {
        "Final table": [panels.MarkdownPanel(markdown=final_table(plans).markdown())],
        "Latest round": bars,
        "Votes": [panels.MediaBrowser(media_keys=["vote_map"])],
    }
    return spaces.Workspace(
        entity=entity,
        project=wandb.project,
        name="".join(sign for sign in str(wandb.group) if sign.isascii() or sign.isalnum()) or "fedqv",  # No emoji.
        sections=[
            spaces.Section(name, content, is_open=True, layout_settings=spaces.SectionLayoutSettings(*_grid(content)))
            for name, content in sections.items()
        ],
        settings=spaces.WorkspaceSettings(x_axis="round", max_runs=len(plans)),
        runset_settings=spaces.RunsetSettings(
            filters=[spaces.Metric("Group") == wandb.group],
            pinned_columns=[
                "config:cell.value",
                *(f"summary:{m}{s}" for m in _FINAL for s in ("", f"_last{LAST_ROUNDS}")),
            ],
        ),
    )


def final_table(plans: Sequence[Plan]) -> Table:
    """Accuracy and success rate in the last round, from the folders of the runs that have finished."""
    cells: dict[tuple[str, str], list[Run]] = {}
    for plan in plans:
        runs = cells.setdefault((plan.labels.panel, plan.labels.line), [])
        runs += [run] if (run := Run(plan.folder)).status == "finished" else []

    def figures(runs: list[Run]) -> list[str]:
        return [summarize(run.metrics[metric].iloc[-1] for run in runs).text() for metric in _FINAL]

    header = ["Attack", "Aggregator", *(metric_of(metric).title for metric in _FINAL), "Seeds"]
    rows = [[*place, *figures(runs), str(len(runs))] for place, runs in cells.items()]
    note = "Last round; mean ± standard error over the seeds that had finished when this workspace was made."
    return Table(header, rows, notes=[note], name_columns=2)


def outline(workspace: Any) -> str:
    """The workspace as text."""
    lines = [
        f"Workspace {workspace.name} in project {workspace.project}, of runs with {workspace.runset_settings.filters}"
    ]
    for section in workspace.sections:
        lines.append(f"\n{section.name}")
        for panel in section.panels:
            keys = next((getattr(panel, name) for name in ("y", "metrics", "media_keys") if hasattr(panel, name)), None)
            lines.append(f"  {type(panel).__name__} {panel.title or ''} {keys}" if keys else panel.markdown.rstrip())
    return "\n".join(lines)


def save_workspace(plans: Sequence[Plan]) -> str:
    """Save it as a new view of the project, and return its address."""
    require(is_logged_in(), "dashboard needs a W&B account; run `wandb login`, or add --dry_run")
    wandb = import_wandb()
    try:
        return build_workspace(plans, plans[0].settings.wandb.entity or wandb.Api().default_entity).save().url
    except FedQVError:
        raise
    except Exception as error:  # The client's errors have no common base.
        raise FedQVError(f"W&B did not save the workspace: {error}; does the project exist yet?") from error


def _grid(content: Sequence[Any]) -> tuple[int, int]:
    columns = min(len(content), 4)
    return columns, -(-len(content) // columns)
