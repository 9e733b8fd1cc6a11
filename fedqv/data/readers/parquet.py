"""Parquet tables."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from fedqv.core.errors import DataError
from fedqv.data.dataset import Dataset
from fedqv.data.limits import check_size
from fedqv.data.readers import table
from fedqv.data.settings import DataSettings
from fedqv.data.source import reading

_NUMERIC = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
_TEXT = (pa.types.is_string, pa.types.is_large_string)


def read(path: Path, settings: DataSettings) -> Dataset:
    """The data set in a Parquet file."""
    with reading(path, "a Parquet file"), ParquetFile(path, page_checksum_verification=True) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
        columns = table.choose_columns(path, schema.names, settings)
        if not rows:
            raise DataError(f"{path} has no rows; save it again")
        check_size(4 * rows * len(columns.features), f"{path}, decoded,")

        def values(column: int) -> pa.ChunkedArray:
            return file.read([schema.names[column]]).column(0)

        declared = columns.categories | {c for c in columns.features if pa.types.is_dictionary(schema.types[c])}
        columns = columns._replace(categories=declared)
        texts = {
            c: values(c).to_pylist()
            for c in columns.features
            if c in declared or any(is_kind(schema.types[c]) for is_kind in _TEXT)
        }
        numbers = [column for column in columns.features if column not in texts]
        x = np.empty((rows, len(numbers)), dtype=np.float32)
        for feature, column in enumerate(numbers):
            name, kind = columns.names[column], schema.types[column]
            if not any(is_kind(kind) for is_kind in _NUMERIC):
                raise DataError(
                    f"{path}: column {name!r} holds {kind}, not numbers; encode it, or add it to data.ignore_columns"
                )
            with np.errstate(over="ignore"):
                x[:, feature] = values(column).cast(pa.float64(), safe=False).to_numpy()
            if not (finite := np.isfinite(x[:, feature])).all():
                raise DataError(
                    f"{path}, row {finite.argmin() + 1}, column {name!r}: the value is missing or too large; "
                    "mend it, remove the row, or add the column to data.ignore_columns"
                )
        parties = [] if columns.party is None else values(columns.party).to_pylist()
        labels = values(columns.label).to_pylist()
        return table.to_dataset(path, columns, x, labels, parties, lambda row: f"row {row + 1}", texts)
