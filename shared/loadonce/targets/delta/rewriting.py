"""Finds rows in a table's Parquet files, and writes those files again without them or with a column retyped."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable

from loadonce.changes.keys import has_key
from loadonce.model import SOURCE_FILE, SOURCE_VERSION, DataFile
from loadonce.parallel import core_count, ordered_map
from loadonce.storage.parquet import ParquetFiles, aligned, read_parquet
from loadonce.storage.vault import Vault
from loadonce.targets.base import Change
from loadonce.targets.lineage import among, retype

_THREADS_MAX = 4
_SHARE_BYTES_MIN = 4 << 20
_LABELS = [SOURCE_FILE, SOURCE_VERSION]


def live_files(table: DeltaTable, holding: pa.Table | None = None) -> list[DataFile]:
    """The snapshot's files. With `holding`, only those whose statistics admit a value of its first column."""
    actions = pa.table(table.get_add_actions(flatten=True))

    def column(name: str) -> pa.ChunkedArray:
        return actions[name] if name in actions.column_names else pa.nulls(len(actions))

    if holding is not None and _has_trusted_bounds(values := holding.column(0)):
        wanted, name = values.combine_chunks().sort(), holding.column_names[0]
        bounds = zip(column(f"min.{name}").to_pylist(), column(f"max.{name}").to_pylist(), strict=True)
        actions = actions.filter(pa.array([_may_hold(wanted, low, high) for low, high in bounds], pa.bool_()))
    partitions = {
        name: column(f"partition.{name}").cast(pa.string()).to_pylist() for name in table.metadata().partition_columns
    }
    places = zip(actions["path"].to_pylist(), actions["size_bytes"].to_pylist(), strict=True)
    return [
        DataFile(unquote(path), size, 0, "", {name: values[number] for name, values in partitions.items()})
        for number, (path, size) in enumerate(places)
    ]


class Edit(NamedTuple):
    """What a commit does to the rows that are there."""

    keys: pa.Table
    """Their rows go. It has no column unless the commit is a merge."""
    drops: Collection[tuple[str, str]] = ()
    retyped: Sequence[pa.Field] = ()

    @classmethod
    def of(cls, change: Change, vault: Vault, retyped: Sequence[pa.Field]) -> Self:
        schema = pa.schema([(name, change.schema.field(name).type) for name in change.keys])
        merged = (_columns(vault, file, schema) for file in (*change.files, *change.deletes) if change.keys)
        return cls(pa.concat_tables([schema.empty_table(), *merged]), change.drops, retyped)

    def removes_just(self, keys: pa.Table) -> bool:
        is_alike = not (self.drops or self.retyped) and self.keys.schema == keys.schema and len(self.keys) == len(keys)
        return is_alike and pc.all(has_key(keys, self.keys), min_count=0).as_py()


class Rewritten(NamedTuple):
    removed: list[DataFile]
    added: list[DataFile]


def rewrite(table: DeltaTable, vault: Vault, edit: Edit, next_name: Callable[[], str]) -> Rewritten:
    """Rows are found wherever they are now."""
    keys, drops, retyped = edit
    is_dropped = among(drops)

    def doomed_rows(file: DataFile) -> pa.BooleanArray | None:
        doomed = _holds(vault, file, keys) if len(keys) else None
        if drops:
            pieces = read_parquet(vault, file.name, _LABELS, as_dictionary=_LABELS)
            dropped = pa.concat_arrays([_flat(is_dropped, rows) for rows in pieces] or [pa.array([], pa.bool_())])
            doomed = dropped if doomed is None else pc.or_(doomed, dropped)
        return doomed

    def copy(job: tuple[DataFile, pa.BooleanArray | None]) -> list[DataFile]:
        file, kept = job
        with ParquetFiles(vault, next_name, file.partition) as output:
            for rows in read_parquet(vault, file.name, as_dictionary=None, keep=kept):
                output.write(retype(rows, retyped))
        return output.written

    sources = pa.table({SOURCE_FILE: pa.array([source for source, _ in drops], pa.string())})
    holding = None if retyped or (drops and keys.num_columns) else keys if keys.num_columns else sources
    candidates, threads = live_files(table, holding), min(core_count(), _THREADS_MAX)
    removed = [
        (file, doomed if doomed is None else pc.invert(doomed))
        for file, doomed in zip(candidates, ordered_map(doomed_rows, candidates, threads), strict=True)
        if retyped or (doomed is not None and doomed.true_count)
    ]
    # A file that is most of the work is divided among the threads.
    sizes = [file.size * (1 if kept is None else kept.true_count / max(len(kept), 1)) for file, kept in removed]
    per_thread = max(sum(sizes) / threads, _SHARE_BYTES_MIN)
    jobs = [
        (file, share)
        for (file, kept), size in zip(removed, sizes, strict=True)
        for share in ([None] if kept is None else _shares(kept, round(size / per_thread)))
    ]
    added = [file for written in ordered_map(copy, jobs, threads) for file in written]
    return Rewritten([file for file, _ in removed], added)


def _shares(kept: pa.BooleanArray, count: int) -> list[pa.BooleanArray]:
    """Masks that each keep one stretch of the rows, with as many in each."""
    if count <= 1:
        return [kept]
    places = pc.indices_nonzero(kept)
    cuts = [0, *(places[len(places) * number // count].as_py() for number in range(1, count)), len(kept)]
    return [
        pa.concat_arrays([pa.repeat(False, start), kept[start:end], pa.repeat(False, len(kept) - end)])
        for start, end in pairwise(cuts)
    ]


def rows_with(table: DeltaTable, vault: Vault, keys: pa.Table, schema: pa.Schema) -> Iterator[pa.Table]:
    def found(file: DataFile) -> list[pa.Table]:
        pieces = read_parquet(vault, file.name, as_dictionary=None, keep=_holds(vault, file, keys))
        return [completed(rows, file, schema) for rows in pieces]

    for pieces in ordered_map(found, live_files(table, keys), min(core_count(), _THREADS_MAX)):
        yield from pieces


def all_rows(table: DeltaTable, vault: Vault, schema: pa.Schema) -> Iterator[pa.Table]:
    for file in sorted(live_files(table), key=lambda file: file.name):
        yield from (completed(rows, file, schema) for rows in read_parquet(vault, file.name, schema.names))


def _holds(vault: Vault, file: DataFile, keys: pa.Table) -> pa.BooleanArray:
    """Which of the file's rows have one of these keys."""
    own = _columns(vault, file, keys.schema)
    if _has_trusted_bounds(own.column(0)):
        # Hashing is the cost, so only the keys within the file's range are hashed.
        low, high = pc.min_max(own.column(0)).values()
        keys = keys.filter(pc.and_(pc.greater_equal(keys.column(0), low), pc.less_equal(keys.column(0), high)))
    if len(keys) > len(own):
        keys = keys.filter(has_key(keys, own))
    return has_key(own, keys).combine_chunks()


def _columns(vault: Vault, file: DataFile, schema: pa.Schema) -> pa.Table:
    pieces = read_parquet(vault, file.name, schema.names)
    return pa.concat_tables([schema.empty_table(), *(completed(rows, file, schema) for rows in pieces)])


def completed(rows: pa.Table, file: DataFile, schema: pa.Schema) -> pa.Table:
    """With the partition columns, which are in the log and not in the file."""
    rows = aligned(rows, schema)
    for name in file.partition.keys() & set(schema.names):
        value = pa.scalar(file.partition[name], pa.string()).cast(schema.field(name).type)
        rows = rows.set_column(schema.names.index(name), schema.field(name), pa.repeat(value, len(rows)))
    return rows


def _flat(is_dropped: Callable[[pa.Table], pa.ChunkedArray], rows: pa.Table) -> pa.BooleanArray:
    """A file that another tool wrote has no lineage."""
    return is_dropped(rows).combine_chunks() if rows.num_columns == len(_LABELS) else pa.repeat(False, len(rows))


def _has_trusted_bounds(values: pa.ChunkedArray) -> bool:
    return not values.null_count and (pa.types.is_integer(values.type) or pa.types.is_string(values.type))


def _may_hold(wanted: pa.Array, low: Any, high: Any) -> bool:
    if low is None or high is None:
        return bool(len(wanted))
    first = bisect_left(wanted, low, key=lambda value: value.as_py())
    if first == len(wanted):
        return False
    # Other writers cut long text bounds short.
    return bool((wanted[first].as_py()[: len(high)] if isinstance(high, str) else wanted[first].as_py()) <= high)
