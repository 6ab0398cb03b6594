"""Parquet, read a few pages at a time. Its types go on to `loadonce.columns` as they are."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from loadonce import bytewise
from loadonce.batch import Batch, Failed
from loadonce.columns import LITERAL
from loadonce.config.columns import TypingOptions
from loadonce.errors import BadFileError
from loadonce.formats import limits, whole_tables
from loadonce.formats.base import Input

_HELD_BYTES_MAX = 128 << 20
_READ_AHEAD_BYTES = 32 << 20
_BATCH_BYTES = 2 * limits.BLOCK_BYTES
_PROBE_ROWS = 256


class ParquetReader:
    def __init__(self, config: TypingOptions) -> None:
        self._columns = config.columns

    def describe(self, sample: Input) -> dict[str, Any]:
        return {"type": "parquet"}

    def parse(self, inputs: Iterable[Input], threads: int) -> Iterator[Batch | Failed]:
        return whole_tables.batches(inputs, self._parts)

    def _parts(self, source: Input) -> Iterator[whole_tables.Part]:
        first = 1
        try:
            for table in _tables(whole_tables.seekable(source, _HELD_BYTES_MAX)):
                _validate(table)
                marked = pa.schema(field.with_metadata(LITERAL) for field in table.schema)
                table = pa.Table.from_arrays(table.columns, schema=marked)
                yield whole_tables.declared(table, self._columns), partial(_locate, table, first)
                first += len(table)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if getattr(error, "errno", None) or isinstance(error, ConnectionError | TimeoutError | MemoryError):
                raise
            raise BadFileError(f"It is damaged, cut off or not Parquet ({str(error).strip()}).") from error


def _validate(table: pa.Table) -> None:
    """The reader does not check that text is UTF-8, or that a decimal is within its precision."""
    for column in table.columns:
        for values in column.chunks:
            values.validate(full=values.type != pa.string() or not bytewise.is_ascii(bytewise.contents(values)))


def _tables(stream: BinaryIO) -> Iterator[pa.Table]:
    # INT96 timestamps as nanoseconds wrap around outside the years 1677 to 2262.
    options = {"pre_buffer": False, "page_checksum_verification": True, "coerce_int96_timestamp_unit": "us"}
    metadata = pq.read_metadata(stream)
    whole_tables.check_width(metadata.num_columns)
    buffer_bytes = min(limits.BLOCK_BYTES, _READ_AHEAD_BYTES // max(metadata.num_columns, 1))
    file = pq.ParquetFile(stream, metadata=metadata, buffer_size=buffer_bytes, **options)
    if not metadata.num_rows:
        yield file.schema_arrow.empty_table()
        return
    size = _batch_rows(file)
    leaves = (metadata.schema.column(number) for number in range(metadata.num_columns))
    legacy = [leaf.name for leaf in leaves if leaf.physical_type == "INT96" and leaf.path == leaf.name]
    if legacy:
        exact = pq.ParquetFile(stream, metadata=metadata, buffer_size=buffer_bytes, pre_buffer=False)
        nanoseconds = exact.iter_batches(size, columns=legacy, use_threads=False)
    for rows in file.iter_batches(size, use_threads=False):
        table = pa.Table.from_batches([rows])
        yield _with_nanoseconds(table, next(nanoseconds)) if legacy else table


def _batch_rows(file: pq.ParquetFile) -> int:
    """The footer's sizes are those of encoded values, which a dictionary can shrink without limit."""
    metadata = file.metadata
    groups = (metadata.row_group(number) for number in range(metadata.num_row_groups))
    row_bytes = max(group.total_byte_size // max(group.num_rows, 1) for group in groups)
    if metadata.num_rows > 4 * _PROBE_ROWS:
        probe = next(file.iter_batches(_PROBE_ROWS, use_threads=False))
        row_bytes = max(row_bytes, probe.nbytes // len(probe))
    return int(max(1, min(1 << 16, _BATCH_BYTES // max(row_bytes, 1))))


def _with_nanoseconds(table: pa.Table, exact: pa.RecordBatch) -> pa.Table:
    for name, values in zip(exact.column_names, exact.columns, strict=True):
        wrapped = pc.multiply(table[name].cast(pa.int64()), 1000)
        if pc.any(pc.not_equal(wrapped, values.cast(pa.int64()))).as_py():
            table[name].cast(values.type)  # Raises if one of these values has wrapped around.
            table = table.set_column(table.schema.get_field_index(name), name, values)
    return table


def _locate(table: pa.Table, first: int, position: int) -> tuple[int, str]:
    row = dict(zip(table.column_names, (_shown(values[position]) for values in table.columns), strict=True))
    return first + position, json.dumps(row, ensure_ascii=False, default=str)


def _shown(value: pa.Scalar) -> Any:
    try:
        return value.as_py()
    except (ValueError, OverflowError, KeyError):
        # Python's own dates and times hold neither nanoseconds nor every year.
        return str(value.value) if hasattr(value, "value") else f"({value.type})"
