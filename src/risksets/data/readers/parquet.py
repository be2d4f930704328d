"""Reads a Parquet file, or a directory of Parquet files, loading only the requested columns."""

import json
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import pyarrow.dataset as ds

from risksets.data.readers.blocks import Block, Sheet, check_row_count
from risksets.data.readers.cell_text import format_periods
from risksets.errors import InputError

PARQUET_SUFFIXES = (".parquet", ".pq")


def read_parquet(path: Path) -> Sheet:
    dataset = _open_dataset(path)
    row_count = dataset.count_rows()
    check_row_count(row_count, path.name)
    fields = [field for field in dataset.schema if not field.name.startswith("__index_level_")]
    range_indexes = _find_range_indexes(dataset.schema, row_count)

    def read_blocks(indices: list[int]) -> Iterator[Block]:
        requested_fields = {index: field for index, field in enumerate(fields) if index in indices}
        omitted_names = [field.name for index, field in enumerate(fields) if index not in indices]
        load_table = cache(partial(dataset.to_table, columns=omitted_names))

        def load_omitted(start: int, length: int) -> list[pa.Array]:
            return [column.combine_chunks() for column in load_table().slice(start, length).columns]

        start = 0
        for batch in dataset.to_batches(columns=[field.name for field in requested_fields.values()], use_threads=False):
            stop = start + len(batch)
            columns = {index: _convert_column(batch[field.name], field) for index, field in requested_fields.items()}
            columns |= dict(enumerate((pa.array(rows[start:stop]) for rows in range_indexes.values()), len(fields)))
            yield Block(np.arange(start, stop) + 1, columns, partial(load_omitted, start, len(batch)))
            start = stop

    return Sheet([*(field.name for field in fields), *range_indexes], read_blocks)


def _open_dataset(path: Path) -> ds.Dataset:
    if path.is_file():
        return ds.dataset(path, format="parquet")
    if not any(file.suffix.lower() in PARQUET_SUFFIXES for file in path.glob("*")) and not any(path.glob("*=*")):
        raise InputError(f"{path} is a directory with no Parquet files. Give the path of a data file.")
    # Partition keys are read as text, since type inference would turn the directory office=007 into 7.
    keys = {part.partition("=")[0] for entry in path.rglob("*=*/") for part in entry.relative_to(path).parts}
    partitioning = ds.partitioning(pa.schema(dict.fromkeys(sorted(keys), pa.string())), flavor="hive")
    dataset = ds.dataset(path, format="parquet", partitioning=partitioning if keys else None)
    # By default the first file's schema is imposed on the others, which would drop or truncate their columns.
    schemas = [dataset.schema, *(fragment.physical_schema for fragment in dataset.get_fragments())]
    if len({frozenset(schema.names) - keys for schema in schemas}) > 1:
        raise InputError(f"The Parquet files in {path} have different columns. Keep the files of one table there.")
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    return ds.dataset(path, schema, format="parquet", partitioning=partitioning if keys else None)


def _find_range_indexes(schema: pa.Schema, row_count: int) -> dict[str, range]:
    """Return the named range indexes, which pandas stores in the metadata and not as columns."""
    entries = [entry for entry in (schema.pandas_metadata or {}).get("index_columns", []) if isinstance(entry, dict)]
    ranges = {entry["name"]: range(entry["start"], entry["stop"], entry["step"]) for entry in entries}
    return {name: rows for name, rows in ranges.items() if name and name not in schema.names and len(rows) == row_count}


def _convert_column(cells: pa.Array, field: pa.Field) -> pa.Array:
    if pa.types.is_string_view(cells.type):
        return cells.cast(pa.large_string())
    # A period column has an extension type once pandas has registered it, and otherwise only field metadata.
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        frequency = json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    elif getattr(cells.type, "extension_name", None) == "pandas.period":
        frequency = cells.type.freq
        cells = cells.storage
    else:
        return cells
    return format_periods(pd.PeriodIndex.from_ordinals(cells.fill_null(pd.NaT.value).to_numpy(), freq=frequency))
