"""The change log: Parquet files of every change since the last truncate or snapshot."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from loadonce.changes.keys import has_key, key_values
from loadonce.columns import convert, type_name
from loadonce.config.columns import Column, TypingOptions
from loadonce.engine.ledger.views import MERGE, View
from loadonce.engine.merging.order import Position
from loadonce.engine.merging.rows import DELETE, OLD, OP, PRESENT, SNAPSHOT, TIME
from loadonce.model import SOURCE_FILE, SOURCE_ROW, SOURCE_VERSION
from loadonce.storage.parquet import ParquetFiles, aligned, filtered, read_parquet
from loadonce.storage.vault import Vault
from loadonce.targets.base import LINEAGE_SCHEMA
from loadonce.targets.lineage import among, retype

PLACE, MOVED = "_loadonce_place", "_loadonce_moved"
_FILE_SHIFT = 36
_SMALL_BYTES = 4 << 20
_SMALL_FILES_MAX = 32
_LABEL = pa.dictionary(pa.int32(), pa.string())
_LABELS = (SOURCE_FILE, SOURCE_VERSION, SNAPSHOT, PRESENT)


class LogFile(NamedTuple):
    name: str
    size: int
    rows: int


@dataclass(frozen=True)
class MergeState:
    keys: list[str]
    order_by: str | None
    log: list[LogFile]
    has_other_rows: bool
    """Whether the table may hold rows from before the log."""
    floor: Position | None = None
    highest: Position | None = None

    @classmethod
    def of(cls, view: View) -> Self | None:
        if not (stored := view.receipt.carried.get(MERGE)):
            return None
        positions: Any = {name: stored[name] and Position(*stored[name]) for name in ("floor", "highest")}
        return cls(**{**stored, **positions, "log": [LogFile(*file) for file in stored["log"]]})


Mask = Callable[[int], pa.Array]
"""Given a file's number: which of its rows."""


class Places:
    """A set of a log's rows, in one bit for each row of the files that it has any of."""

    def __init__(self, files: Sequence[LogFile]) -> None:
        self.masks: dict[int, pa.Array] = {}
        self._files = files

    def add(self, places: pa.Array) -> Self:
        numbers = pc.shift_right(places, _FILE_SHIFT)
        for number in pc.unique(numbers).to_pylist():
            own = pc.subtract(places.filter(pc.equal(numbers, number)), number << _FILE_SHIFT)
            mask = pc.inverse_permutation(
                own, max_index=self._files[number].rows - 1, output_type=pa.int32()
            ).is_valid()
            self.masks[number] = pc.or_(mask, self.masks[number]) if number in self.masks else mask
        return self


class History:
    """Reads log files as the table's columns are now. A row's place is its file's number, then its own."""

    def __init__(self, vault: Vault, files: Sequence[LogFile], schema: pa.Schema, state: MergeState) -> None:
        self._vault = vault
        self.files = files
        self._schema = schema
        self.keys = state.keys
        self.old_keys = [f"{OLD}{number}" for number in range(len(state.keys))]
        self._key_schema = pa.schema([(name, schema.field(name).type) for name in state.keys])
        order = [name for name in [state.order_by] if name in schema.names and name not in state.keys]
        self._outline_schema = pa.schema(
            [
                *self._key_schema,
                *((name, schema.field(name).type) for name in order),
                *((name, pa.string()) for name in self.old_keys),
                *((name, _LABEL) for name in _LABELS),
                *[(OP, pa.int8()), (TIME, pa.float64()), (SOURCE_ROW, pa.int64())],
            ]
        )

    def outline(self, numbers: Sequence[int], mask: Mask | None = None) -> pa.Table:
        """What a fold needs of these files' rows."""
        pieces = [self._with_places(self._outline_schema.empty_table(), pa.arange(0, 0))]
        for number in numbers:
            pieces += self.outlines(number, mask(number) if mask else None)
        return pa.concat_tables(pieces).unify_dictionaries().combine_chunks()

    def outlines(self, number: int, mask: pa.Array | None = None) -> Iterator[pa.Table]:
        """One file's, a piece at a time."""
        start = 0
        for rows in self._pieces(number, self._outline_schema) if mask is None or mask.true_count else ():
            part = pa.repeat(True, len(rows)) if mask is None else mask[start : start + len(rows)]
            if part.true_count:
                places = pc.add(pc.indices_nonzero(part).cast(pa.int64()), (number << _FILE_SHIFT) + start)
                yield self._with_places(_as(filtered(rows, part), self._outline_schema), places)
            start += len(rows)

    def keys_of(self, number: int) -> Iterator[pa.Table]:
        return self._read(number, self._key_schema)

    def touching(self, keys: pa.Table) -> Mask:
        """`keys` must have both ends of each key change, since only the new one is looked at."""
        return lambda number: has_key(pa.concat_tables(self.keys_of(number)), keys).combine_chunks()

    def keys_in(self, outline: pa.Table) -> pa.Table:
        """Each row's key, then each moved row's old one."""
        old = outline.filter(outline[MOVED]).select(self.old_keys).rename_columns(self.keys)
        return pa.concat_tables([outline.select(self.keys).cast(self._key_schema), old.cast(self._key_schema)])

    def dropped_keys(self, numbers: Sequence[int], drops: Collection[tuple[str, str]]) -> pa.Table:
        is_dropped, labels = among(drops), pa.schema([(SOURCE_FILE, _LABEL), (SOURCE_VERSION, _LABEL)])

        def mask(number: int) -> pa.Array:
            return pa.concat_arrays([is_dropped(rows).combine_chunks() for rows in self._read(number, labels)])

        return self.keys_in(self.outline(numbers if drops else (), mask))

    def moves(self, numbers: Sequence[int]) -> pa.Table:
        """The outline of the changes that give a row another key."""
        pieces = [self.outline([])]
        for rows in (rows for number in numbers if self._has_old_keys(number) for rows in self.outlines(number)):
            moved = rows.filter(rows[MOVED])
            ends = key_values(self.keys_in(moved), self.keys)
            pieces.append(moved.filter(pc.not_equal(ends[: len(moved)], ends[len(moved) :]).fill_null(True)))
        return pa.concat_tables(pieces)

    def connected(self, numbers: Sequence[int], keys: pa.Table) -> pa.Table:
        """These keys, and all that a chain of key changes ties to them."""
        moves = self.moves(numbers)
        while len(moves):
            both_ends = has_key(self.keys_in(moves), keys)
            is_tied = pc.or_(both_ends[: len(moves)], both_ends[len(moves) :])
            if not pc.any(is_tied).as_py():
                break
            keys = pa.concat_tables([keys, self.keys_in(moves.filter(is_tied))])
            moves = moves.filter(pc.invert(is_tied))
        return keys

    def rows(self, places: Places) -> Iterator[pa.Table]:
        """The whole rows, in the order of their places."""
        schema = pa.schema([(field.name, field.type) for field in (*self._schema, *LINEAGE_SCHEMA)])
        for number, mask in sorted(places.masks.items()):
            for rows in self._kept_rows(number, mask, schema.names):
                yield aligned(rows, schema)

    def without(self, places: Places, next_name: Callable[[], str]) -> list[LogFile]:
        """The log after these rows are taken out of it, and with many small files joined."""
        kept: list[LogFile] = []
        is_crowded = sum(file.size < _SMALL_BYTES for file in self.files) > _SMALL_FILES_MAX
        with ParquetFiles(self._vault, next_name) as rewritten:
            for number, file in enumerate(self.files):
                if number in places.masks or (is_crowded and file.size < _SMALL_BYTES):
                    mask = pc.invert(places.masks.get(number, pa.repeat(False, file.rows)))
                    for rows in self._kept_rows(number, mask):
                        rewritten.write(rows)
                else:
                    kept.append(file)
        return [*kept, *(LogFile(*file[:3]) for file in rewritten.written)]

    def _kept_rows(self, number: int, mask: pa.Array, columns: list[str] | None = None) -> Iterator[pa.Table]:
        for rows in read_parquet(self._vault, self.files[number].name, columns, keep=mask):
            yield retype(rows, list(self._schema))

    def _has_old_keys(self, number: int) -> bool:
        with self._vault.open(self.files[number].name) as stream:
            return self.old_keys[0] in pq.read_schema(stream).names

    def _read(self, number: int, schema: pa.Schema) -> Iterator[pa.Table]:
        return (_as(rows, schema) for rows in self._pieces(number, schema))

    def _pieces(self, number: int, schema: pa.Schema) -> Iterator[pa.Table]:
        return read_parquet(self._vault, self.files[number].name, schema.names, as_dictionary=_LABELS)

    def _with_places(self, rows: pa.Table, places: pa.Array) -> pa.Table:
        """Also gives the old keys their keys' types. One that cannot be a key is no move."""
        is_given, is_valid = pa.repeat(False, len(rows)), pc.not_equal(rows[OP], DELETE)
        for name, key in zip(self.old_keys, self._key_schema, strict=True):
            texts, typed = rows[name], _as_key(rows[name], key)
            is_given = pc.or_(is_given, texts.is_valid())
            is_valid = pc.and_(is_valid, pc.equal(texts.is_valid(), typed.is_valid()))
            rows = rows.set_column(rows.column_names.index(name), name, typed)
        return rows.append_column(MOVED, pc.and_(is_given, is_valid)).append_column(PLACE, places)


def is_in_files(outline: pa.Table, first_number: int) -> pa.Array:
    """Which rows come from the file of this number or a later one."""
    return pc.greater_equal(outline[PLACE], first_number << _FILE_SHIFT).combine_chunks()


def _as(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    return aligned(retype(rows, list(schema)), schema)


def _as_key(texts: pa.ChunkedArray, key: pa.Field) -> Any:
    if pa.types.is_string(key.type) or texts.null_count == len(texts):
        return texts if pa.types.is_string(key.type) else pa.nulls(len(texts), key.type)
    kind = "long" if pa.types.is_integer(key.type) else type_name(key.type)
    return convert(texts, Column.model_validate({"name": key.name, "type": kind}), TypingOptions()).values.cast(
        key.type
    )
