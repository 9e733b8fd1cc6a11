"""One trial of `wandb agent`."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from fedqv.tracking.account import import_wandb, resolve_mode, start_run
from fedqv.tracking.labels import final_figures


def log_trial(metrics: Mapping[str, pd.DataFrame], mode: str, out: Path) -> None:
    """The agent expects one W&B run, whose id it has set. That gets the mean of the trial's runs, new or not.

    Args:
        metrics: Those of each run, by its name. Empty if the trial failed.
        mode: The setting `wandb.mode`.
        out: The folder that holds the runs.
    """
    users_own = import_wandb().run
    run = users_own or start_run(resolve_mode(mode), resume=None, dir=out.absolute())
    if metrics:
        mean = pd.concat(metrics.values()).groupby("round", as_index=False).mean()
        for _, row in mean.iterrows():
            run.log(row.dropna().to_dict())
        run.summary.update(final_figures(mean) | {"folders": list(metrics)})
    if not users_own:
        run.finish(exit_code=0 if metrics else 1)
