"""One trial of `wandb agent`."""

from collections.abc import Sequence

import pandas as pd

from fedqv.experiments.plan.planning import Plan
from fedqv.experiments.store.run import Run
from fedqv.tracking.account import import_wandb, resolve_mode, start_run
from fedqv.tracking.labels import final_figures


def log_trial(plans: Sequence[Plan], failed: bool) -> None:
    """The agent expects one W&B run, whose id it has set. That gets the mean of the trial's runs, new or not."""
    users_own = import_wandb().run
    run = users_own or start_run(
        resolve_mode(plans[0].settings.wandb.mode), resume=None, dir=plans[0].folder.parent.absolute()
    )
    if not failed:
        mean = pd.concat(Run(plan.folder).metrics for plan in plans).groupby("round", as_index=False).mean()
        for _, row in mean.iterrows():
            run.log(row.dropna().to_dict())
        run.summary.update(final_figures(mean) | {"folders": [plan.name for plan in plans]})
    if not users_own:
        run.finish(exit_code=int(failed))
