"""Putting a finished run's tables right, from its checkpoint."""

from fedqv.core.errors import StoreError
from fedqv.experiments.store.filenames import CHECKPOINT, METRICS, VOTES
from fedqv.experiments.store.run import Run
from fedqv.experiments.store.tables import settle_table, write_table
from fedqv.federation.callbacks.checkpoints import read_checkpoint
from fedqv.federation.callbacks.recorder import as_csv


def repair_tables(run: Run, per_round: int) -> list[str]:
    """The names of the tables that were damaged, each of which is kept as NAME.damaged.

    Raises:
        StoreError: One is damaged, and the checkpoint cannot replace it.
    """
    rounds = run.manifest["rounds"]
    expected = {METRICS: rounds, VOTES: rounds * per_round}
    for name in expected:
        settle_table(run.path / name)
    damaged = [name for name, rows in expected.items() if not run.has_whole_table(name, rows)]
    if not damaged:
        return []
    try:
        saved = read_checkpoint(run.path / CHECKPOINT)["callbacks"]["Recorder"]
        if len(saved["metrics"]) != rounds:
            raise StoreError(f"{CHECKPOINT} is of an earlier round")
    except StoreError as error:
        raise StoreError(
            f"its {damaged[0]} is damaged and cannot be mended: {error}; delete the folder to redo it"
        ) from error
    for name in damaged:
        (run.path / name).with_suffix(".damaged").write_bytes((run.path / name).read_bytes())
        write_table(run.path / name, as_csv(saved[name.removesuffix(".csv")]))
    return damaged
