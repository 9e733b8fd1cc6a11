"""The published figures that the runs keep, as tables of the report."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from fedqv.config.published.figures import PUBLISHED, read_counterparts
from fedqv.core.errors import StoreError
from fedqv.reporting.collect.records import Record, explain
from fedqv.reporting.compare.published import Measurement, compare
from fedqv.reporting.render.published_table import conclusion, published_table
from fedqv.reporting.render.tables import Table


def published_tables(records: Sequence[Record]) -> tuple[list[Table], list[str]]:
    """A table for each file of published figures, and a note on each run whose figures cannot be read."""
    measurements, notes = [], []
    for record in records:
        metrics = record.metrics if record.finished else pd.DataFrame()
        try:
            measurements.append(Measurement(read_counterparts(record.run.path), record.seed, metrics, record.settings))
        except StoreError as error:
            notes.append(f"{record.name} is not compared with the paper: {explain(error, record.run, PUBLISHED)}")
    tables = []
    for findings in compare(measurements).values():
        table = published_table(findings)
        tables.append(replace(table, notes=[*table.notes, *conclusion(findings)]))
    return tables, notes
