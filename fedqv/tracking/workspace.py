"""A grid's W&B workspace."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fedqv.config.settings import WandbSettings
from fedqv.core.errors import ConfigError, FedQVError, require
from fedqv.tracking.account import import_wandb, is_logged_in
from fedqv.tracking.labels import IN_PANELS, LAST_ROUNDS, Labels, panel_key

MOST_PANELS = 100
FINAL = ("acc", "asr")


class Dashboard(NamedTuple):
    """What a workspace shows."""

    wandb: WandbSettings
    runs: Sequence[Labels]
    titles: Mapping[str, str]
    """Of the metrics in `IN_PANELS`."""
    final_table: str
    """As Markdown."""


def build_workspace(dashboard: Dashboard, entity: str) -> Any:
    """A section for each measure, with a panel for each attack, a line for each aggregator and a band over seeds."""
    import_wandb()
    try:
        import wandb_workspaces.reports.v2 as panels
        import wandb_workspaces.workspaces as spaces
    except ImportError as error:
        raise ConfigError("dashboard needs wandb-workspaces; run `pip install 'fedqv[dashboard]'`") from error
    wandb, titles = dashboard.wandb, dashboard.titles
    names = list(dict.fromkeys(run.panel for run in dashboard.runs))
    require(len(names) <= MOST_PANELS, f"{len(names)} panels are above the limit of {MOST_PANELS}; pin an axis")
    by_line: dict[str, Any] = {
        "groupby": panels.Config("line"),
        "groupby_aggfunc": "mean",
        "groupby_rangefunc": "stderr",
    }

    def curves(metric: str) -> list[Any]:
        axes: dict[str, Any] = {"x": "round", "title_x": "Round", "title_y": titles[metric]}
        return [panels.LinePlot(title=name, y=[panel_key(metric, name)], **axes, **by_line) for name in names]

    bars = [
        panels.BarPlot(title=f"{name}: {titles[metric]}", metrics=[panel_key(metric, name)], **by_line)
        for name in names
        for metric in FINAL
    ]
    sections: dict[str, list[Any]] = {titles[metric]: curves(metric) for metric in IN_PANELS}
    sections |= {
        "Final table": [panels.MarkdownPanel(markdown=dashboard.final_table)],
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
        settings=spaces.WorkspaceSettings(x_axis="round", max_runs=len(dashboard.runs)),
        runset_settings=spaces.RunsetSettings(
            filters=[spaces.Metric("Group") == wandb.group],
            pinned_columns=[
                "config:cell.value",
                *(f"summary:{m}{s}" for m in FINAL for s in ("", f"_last{LAST_ROUNDS}")),
            ],
        ),
    )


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


def save_workspace(dashboard: Dashboard) -> str:
    """Save it as a new view of the project, and return its address."""
    require(is_logged_in(), "dashboard needs a W&B account; run `wandb login`, or add --dry_run")
    wandb = import_wandb()
    try:
        return build_workspace(dashboard, dashboard.wandb.entity or wandb.Api().default_entity).save().url
    except FedQVError:
        raise
    except Exception as error:  # The client's errors have no common base.
        raise FedQVError(f"W&B did not save the workspace: {error}; does the project exist yet?") from error


def _grid(content: Sequence[Any]) -> tuple[int, int]:
    columns = min(len(content), 4)
    return columns, -(-len(content) // columns)
