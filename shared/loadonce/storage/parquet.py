"""Streams tables into Parquet files in a vault."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from itertools import accumulate, pairwise
from types import TracebackType
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from loadonce.model import LOADED_AT, SOURCE_FILE, SOURCE_ROW, DataFile
from loadonce.storage.statistics import columns_with_statistics, delta_statistics
from loadonce.storage.vault import Vault

_ROW_GROUP_BYTES = 16 << 20
_FIRST_ROW_GROUP_BYTES = 4 << 20
"""Row groups start small, so that a short job writes while it still reads."""
FILE_BYTES = 128 << 20
MERGED_FILE_BYTES = 8 << 20
"""A merge writes again each file that holds one of its keys, so a merged table's are small."""
_SAMPLE_ROWS = 2048
_READ_ROWS = 32_768
_DELTA_TEXT = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}


class ParquetFiles:
    """Writes to one file until it is large or a new column comes. A column that a table lacks is null."""

    def __init__(
        self,
        vault: Vault,
        next_name: Callable[[], str],
        partition: dict[str, str | None] | None = None,
        file_bytes: int = FILE_BYTES,
    ) -> None:
        self.written: list[DataFile] = []
        self._vault = vault
        self._next_name = next_name
        self._file_bytes = min(file_bytes, getattr(vault, "file_bytes_max", file_bytes))
        self._partition = partition or {}
        self._buffer: list[pa.Table] = []
        self._buffered_bytes = 0
        self._flushed_bytes = 0
        self._with_nan = frozenset[str]()
        self._file: _OpenFile | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None:
            self.finish()
        elif self._file:
            self._file.resources.__exit__(type(error), error, traceback)

    def write(self, table: pa.Table) -> None:
        if table.num_rows:
            self._buffer.append(table)
            self._buffered_bytes += table.nbytes
        if self._buffered_bytes >= min(max(self._flushed_bytes // 4, _FIRST_ROW_GROUP_BYTES), _ROW_GROUP_BYTES):
            self._flush()

    def finish(self) -> None:
        self._flush()
        self._close()

    def _flush(self) -> None:
        if not self._buffer:
            return
        # At a second dictionary in a row group, Parquet would go on in plain values.
        table = pa.concat_tables(self._buffer, promote_options="default").unify_dictionaries()
        self._flushed_bytes += self._buffered_bytes
        self._buffer, self._buffered_bytes = [], 0
        table = table.drop_columns([field.name for field in table.schema if pa.types.is_null(field.type)])
        floats = (field.name for field in table.schema if pa.types.is_floating(field.type))
        # Bounds leave NaN out, so a reader would skip rows by them. Such a column gets none.
        self._with_nan |= {name for name in floats if pc.any(pc.is_nan(table[name])).as_py()}
        file = self._file
        if file and (self._with_nan != file.with_nan or not set(table.column_names) <= set(file.schema.names)):
            table = pa.concat_tables([file.schema.empty_table(), table], promote_options="default")
            self._close()
        self._file = self._file or _OpenFile(self._vault, self._next_name(), table, self._with_nan)
        self._file.write(table)
        if self._file.stream.tell() >= self._file_bytes:
            self._close()

    def _close(self) -> None:
        file, self._file = self._file, None
        if file:
            self.written.append(file.finish(self._partition))


class _OpenFile:
    def __init__(self, vault: Vault, name: str, sample: pa.Table, with_nan: frozenset[str]) -> None:
        self.schema = pa.schema([(field.name, field.type) for field in sample.schema])
        self.resources = ExitStack()
        self.stream = self.resources.enter_context(vault.create(name))
        self._name = name
        self._footers: list[pq.FileMetaData] = []
        self.with_nan = with_nan
        flags = [field.name for field in self.schema if field.type == pa.bool_()]
        never = {SOURCE_ROW, LOADED_AT, *flags}
        repeating = [name for name in self.schema.names if name not in never and repeats(sample[name])]
        # Smaller than plain values, and quicker, since there is less left to compress.
        counting = [field.name for field in self.schema if field.name not in repeating and _is_whole(field.type)]
        bounded = [
            name for name in columns_with_statistics(self.schema) if name not in with_nan and _bounds_pay(sample, name)
        ]
        self._writer = pq.ParquetWriter(
            self.stream,
            self.schema,
            compression="snappy",
            use_dictionary=repeating,
            column_encoding=dict.fromkeys(counting, "DELTA_BINARY_PACKED") | dict.fromkeys(flags, "PLAIN"),
            write_statistics=bounded,
            write_batch_size=8192,
            store_schema=False,
            metadata_collector=self._footers,
        )
        self.resources.enter_context(self._writer)

    def write(self, table: pa.Table) -> None:
        self._writer.write_table(aligned(table, self.schema))

    def finish(self, partition: dict[str, str | None]) -> DataFile:
        with self.resources:
            self._writer.close()
            size = self.stream.tell()
        footer = self._footers[0]
        statistics = delta_statistics(footer, self.schema)
        return DataFile(self._name, size, footer.num_rows, statistics, partition)


def repeats(column: pa.ChunkedArray) -> bool:
    """Whether a dictionary pays. On unique values it only costs time."""
    if pa.types.is_dictionary(column.type):
        return True
    sample = column.slice(0, _SAMPLE_ROWS)
    try:
        return bool(pc.count_distinct(sample).as_py() * 4 <= len(sample))
    except pa.ArrowNotImplementedError:
        return False


def _bounds_pay(table: pa.Table, name: str) -> bool:
    """Bounds of text are costly, and skip nothing unless the text is clustered. Those of numbers cost little."""
    if table[name].type != pa.string() or len(table) <= 2 * _SAMPLE_ROWS or name == SOURCE_FILE:
        return True
    start, end = (pc.min_max(part).as_py() for part in (table[name][:_SAMPLE_ROWS], table[name][-_SAMPLE_ROWS:]))
    return None in (start["min"], end["min"]) or start["max"] <= end["min"] or end["max"] <= start["min"]


def _is_whole(kind: pa.DataType) -> bool:
    return bool(kind in (pa.int64(), pa.int32(), pa.date32()) or pa.types.is_timestamp(kind))


def aligned(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The schema's columns in its order and types, null where the table lacks one."""
    present, count = set(table.column_names), table.num_rows
    columns = [table[field.name] if field.name in present else pa.nulls(count, field.type) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def filtered(rows: pa.Table, mask: pa.Array) -> pa.Table:
    """Arrow copies the rows even if it keeps them all."""
    return rows.filter(mask) if mask.true_count < len(rows) else rows


def read_parquet(
    vault: Vault,
    name: str,
    columns: list[str] | None = None,
    *,
    as_dictionary: Collection[str] | None = (),
    keep: pa.BooleanArray | None = None,
) -> Iterator[pa.Table]:
    """A file's rows, or those to `keep`, a piece at a time. Columns that it lacks are left out.

    None for `as_dictionary` takes the text columns that have few values, which is quickest for copying rows.
    """
    if keep is not None and not keep.true_count:
        return
    with vault.open(name) as stream:
        footer = pq.read_metadata(stream)
        stored = footer.schema.to_arrow_schema().names
        asked = _few_valued(footer) if as_dictionary is None else as_dictionary
        labels = list(set(asked).intersection(stored) - _delta_encoded(footer)) if asked else []
        file = pq.ParquetFile(
            stream, metadata=footer, read_dictionary=labels, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        wanted = None if columns is None else [column for column in columns if column in stored]
        edges = [0, *accumulate(footer.row_group(number).num_rows for number in range(footer.num_row_groups))]
        for group, (start, end) in enumerate(pairwise(edges)):
            batches = file.iter_batches(_READ_ROWS, [group], wanted, use_threads=False)
            while start < end and (keep is None or keep[start:end].true_count):
                batch = next(batches)
                plain = pa.schema(map(_without_views, batch.schema))
                rows = pa.Table.from_batches([batch if plain == batch.schema else batch.cast(plain)])
                mask = None if keep is None else keep[start : start + len(rows)]
                start += len(rows)
                yield rows if mask is None else filtered(rows, mask)


def _few_valued(footer: pq.FileMetaData) -> set[str]:
    """A plain text takes over 4 bytes, so those that take less are in a dictionary."""
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    return {
        column.path
        for place, column in enumerate(map(footer.schema.column, range(footer.num_columns)))
        if column.logical_type.type == "STRING"
        and sum(group.column(place).total_uncompressed_size for group in groups) < 2 * footer.num_rows
    }


def _delta_encoded(footer: pq.FileMetaData) -> set[str]:
    """Other tools store text in these ways, which Arrow cannot read as a dictionary."""
    groups = map(footer.row_group, range(footer.num_row_groups))
    chunks = (chunk for group in groups for chunk in map(group.column, range(footer.num_columns)))
    return {chunk.path_in_schema for chunk in chunks if not _DELTA_TEXT.isdisjoint(chunk.encodings)}


def _without_views(field: pa.Field) -> pa.Field:
    """A compaction by delta-rs stores text as views, which Arrow can neither filter nor take."""
    kind = field.type
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(map(_without_views, kind)))
    if pa.types.is_map(kind):
        return field.with_type(pa.map_(_without_views(kind.key_field), _without_views(kind.item_field)))
    if pa.types.is_list(kind):
        return field.with_type(pa.list_(_without_views(kind.value_field)))
    if pa.types.is_string_view(kind):
        return field.with_type(pa.string())
    return field.with_type(pa.binary()) if pa.types.is_binary_view(kind) else field
