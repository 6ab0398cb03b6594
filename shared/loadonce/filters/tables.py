"""Finding a filter's input columns, and assembling its output."""

import difflib
from collections.abc import Mapping, Sequence

import pyarrow as pa

from loadonce.batch import Batch
from loadonce.columns import clean_names, find_column
from loadonce.errors import MissingColumnError

Columns = list[tuple[pa.Field, pa.Array | pa.ChunkedArray]]


def columns_of(table: pa.Table) -> Columns:
    return list(zip(table.schema, table.columns, strict=True))


def assemble(columns: Columns) -> pa.Table:
    """A table of these columns, under valid and unique names."""
    names = clean_names(field.name for field, _ in columns)
    schema = pa.schema(field.with_name(name) for (field, _), name in zip(columns, names, strict=True))
    return pa.Table.from_arrays([values for _, values in columns], schema=schema)


def find(name: str, names: Sequence[str]) -> int | None:
    return names.index(found) if (found := find_column(names, name)) else None


def require(name: str, names: Sequence[str], filter_type: str) -> int:
    if (place := find(name, names)) is None:
        raise unknown_column(name, names, filter_type)
    return place


def unknown_column(name: str, names: Sequence[str], filter_type: str) -> MissingColumnError:
    nearest = difflib.get_close_matches(name, names, 1, 0)
    return MissingColumnError(
        f"The {filter_type} filter uses the column {name!r}, which no file has had so far. "
        + "".join(f"The nearest is {other!r}. " for other in nearest)
        + "If later files will have it, declare it in the parser's `columns`."
    )


def reject(batch: Batch, misfits: Mapping[int, str]) -> Batch:
    positions = sorted(misfits)
    return batch.reject(positions, [misfits[position] for position in positions])
