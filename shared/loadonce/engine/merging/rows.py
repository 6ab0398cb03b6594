"""Turns a file's rows into changes, by adding the columns that say what each one does."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.batch import Batch
from loadonce.columns import clean_names, find_column, header_of, name_key
from loadonce.config.outputs import OutputOptions
from loadonce.config.patterns import search
from loadonce.engine.naming import without_part_number
from loadonce.engine.planning import Task
from loadonce.jsontext import text_at
from loadonce.redaction import reveal_aliases, with_aliases_of

PRIVATE = "_loadonce_"
OP, TIME, SNAPSHOT, PRESENT, OLD = (PRIVATE + name for name in ("op", "time", "snapshot", "present", "old_"))
UPSERT, DELETE, TRUNCATE = 0, 1, 2
NAME_SEPARATOR = "\x1f"
# The JSON reader adds these, along with its own text in OP for a Debezium envelope.
_ABSENT, _BEFORE, _ENVELOPE = (PRIVATE + name for name in ("absent", "before", "envelope"))
_OPS = {
    **dict.fromkeys(("i", "u", "c", "r", "insert", "update", "create", "read", "upsert"), UPSERT),
    **dict.fromkeys(("d", "delete"), DELETE),
    **dict.fromkeys(("t", "truncate"), TRUNCATE),
}
# Text in these forms does not sort as the times that it stands for.
_UNSORTABLE = (
    r"(?i)^\D*$|^\d\d?(/\d\d?/\d\d|[.-]\d\d?[.-]\d{4})|[AP]M$"
    r"|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
)


def snapshot_of(out: OutputOptions, root: str, key: str) -> str | None:
    """What the parts of one snapshot have in common, the key itself for a whole one, or None for changes.

    The pattern never sees `root`, the part of the key above the source's folder.
    """
    match = search(out.snapshot_pattern, reveal_aliases(key).removeprefix(root)) if out.snapshot_pattern else None
    if match is None:
        return None
    if "snapshot" in match.groupdict():
        return with_aliases_of(key, match["snapshot"] or "")
    return without_part_number(key)


@dataclass(frozen=True)
class Marks:
    """The reader's own columns, kept away from typing and filters."""

    places: pa.Array
    columns: pa.Table

    def of(self, batch: Batch, name: str) -> pa.Array:
        if name not in self.columns.column_names:
            return pa.nulls(len(batch.row), pa.string())
        values = self.columns[name].combine_chunks().cast(pa.string())
        return values if self.places.equals(batch.places()) else values.take(pc.index_in(batch.places(), self.places))


class ChangeRows:
    """For the files of one pack."""

    def __init__(self, out: OutputOptions, keys: Sequence[str], root: str, tasks: Sequence[Task]) -> None:
        self._out = out
        self.keys = keys
        self._times = pa.array([task.file.modified for task in tasks], pa.float64())
        groups = [snapshot_of(out, root, task.key) for task in tasks]
        # Each version of a whole snapshot is a new one.
        names = [f"{g} {task.file.version}" if g == task.key else g for g, task in zip(groups, tasks, strict=True)]
        self._is_snapshot = pa.array([name is not None for name in names], pa.bool_())
        # One that does not truncate is ordered like any other changes.
        self._snapshots = pa.array([name if out.truncate_on_snapshot else None for name in names], pa.string())
        self.control_columns = [name for name in (out.op_column, *out.old_keys) if name]
        """Read as text, and kept out of the table."""

    def set_marks_aside(self, batch: Batch) -> tuple[Batch, Marks]:
        table = batch.table
        private = [place for place, name in enumerate(table.column_names) if name.startswith(PRIVATE)]
        marks = Marks(batch.places(), table.select(private))
        table = table.select([place for place in range(table.num_columns) if place not in private])
        # Refuses an ambiguous name now, since typing gives the first of its columns the config's spelling.
        self._controls_among(clean_names(table.column_names))
        order_by = self._out.order_by
        if order_by and _ENVELOPE in marks.columns.column_names and not _find(table, order_by):
            values = text_at(marks.of(batch, _ENVELOPE), order_by.split("."))
            table = table.append_column(order_by, values) if table.num_columns else pa.table({order_by: values})
        return batch.with_table(table), marks

    def without_controls(self, schema: pa.Schema) -> pa.Schema:
        controls = self._controls_among(schema.names)
        return pa.schema([field for field in self.without_marks(schema) if field.name not in controls])

    def without_marks(self, schema: pa.Schema) -> pa.Schema:
        """The data columns of a described batch."""
        return pa.schema([field for field in schema if not field.name.startswith(PRIVATE)])

    def describe(self, batch: Batch, marks: Marks, read: Collection[str], known: Collection[str]) -> Batch:
        """`read` names the file's columns before the filters, and `known` those that other files had."""
        if not len(batch.row):
            return batch.with_table(self.without_controls(batch.table.schema).empty_table())
        table, out = batch.table, self._out
        words = self._text(batch, out.op_column)
        words = pc.coalesce(marks.of(batch, OP), words) if OP in marks.columns.column_names else words
        columns = {
            OP: self._ops(words, self._is_snapshot.take(batch.file)),
            TIME: self._times.take(batch.file),
            SNAPSHOT: self._snapshots.dictionary_encode().take(batch.file),
            PRESENT: self._present(batch, marks.of(batch, _ABSENT), read, known),
        }
        before = marks.of(batch, _BEFORE)
        for number, name in enumerate(self.keys):
            if out.old_keys:
                columns[f"{OLD}{number}"] = self._text(batch, out.old_keys[number])
            elif before.null_count < len(before):
                columns[f"{OLD}{number}"] = text_at(
                    before, [header_of(table.schema.field(found)) if (found := _find(table, name)) else name]
                )
        data = self.without_controls(table.schema)
        schema = pa.schema([*data, *((name, values.type) for name, values in columns.items())])
        table = pa.Table.from_arrays([*table.select(data.names).columns, *columns.values()], schema=schema)
        return self._without_misfits(batch.with_table(table), words)

    def screened(self, batch: Batch, required: Collection[str], screen: Callable[[Batch], Batch]) -> Batch:
        """The target sees neither our columns nor the truncates, which have no key."""
        if not len(batch.row):
            return batch
        for name in (name for name in required if name in batch.table.column_names):
            sets_null = pc.and_(_carries(batch, name), batch.table[name].is_null())
            reason = f"{name} is empty, but the table declares it NOT NULL"
            batch = batch.reject_where(pc.and_(sets_null, pc.equal(batch.table[OP], UPSERT)), reason)
        is_truncate = pc.equal(batch.table[OP], TRUNCATE).combine_chunks()
        rows = batch.keep(pc.invert(is_truncate)) if is_truncate.true_count else batch
        kept = screen(rows.with_table(rows.table.select(self.without_marks(rows.table.schema).names)))
        if len(kept.row) == len(rows.row):
            return batch
        return replace(batch.keep(pc.or_(is_truncate, pc.is_in(batch.places(), kept.places()))), rejects=kept.rejects)

    def _controls_among(self, names: Sequence[str]) -> set[str | None]:
        return {find_column(names, name) for name in self.control_columns}

    def _text(self, batch: Batch, name: str | None) -> pa.Array:
        found = name and _find(batch.table, name)
        return batch.table[found].combine_chunks().cast(pa.string()) if found else pa.nulls(len(batch.row), pa.string())

    def _ops(self, words: pa.Array, is_snapshot: pa.Array) -> pa.Array:
        """Null where the word is unknown or missing."""
        encoded = words.dictionary_encode()
        ops = pa.array([_OPS.get(word.strip().lower()) for word in encoded.dictionary.to_pylist()], pa.int8())
        needs_none = pc.and_(words.is_null(), is_snapshot) if self._out.op_column else words.is_null()
        return pc.if_else(needs_none, pa.scalar(UPSERT, pa.int8()), ops.take(encoded.indices))

    def _present(self, batch: Batch, absent: pa.Array, read: Collection[str], known: Collection[str]) -> pa.Array:
        """For each row, the names of the columns that it carries."""
        names = self.without_controls(batch.table.schema).names
        lacking = {name_key(name) for name in known if name not in read}
        derived = [name for name in names if name not in (*read, *known)]
        encoded = absent.dictionary_encode(null_encoding="encode")
        spelled = [
            NAME_SEPARATOR.join(n for n in names if n not in derived and name_key(n) not in gone)
            for keys in encoded.dictionary.to_pylist()
            for gone in [lacking | set(map(name_key, json.loads(keys or "[]")))]
        ]
        present = pa.array(spelled, pa.string()).dictionary_encode().take(encoded.indices)
        if not derived:
            return present
        # What a filter makes of an absent column is null, and is just as absent.
        is_partial = pa.repeat(True, len(absent)) if lacking else absent.is_valid()
        extra = [pc.if_else(pc.and_(is_partial, batch.table[n].combine_chunks().is_null()), "", n) for n in derived]
        return pc.binary_join_element_wise(present.cast(pa.string()), *extra, NAME_SEPARATOR).dictionary_encode()

    def _without_misfits(self, batch: Batch, words: pa.Array) -> Batch:
        unknown = pc.indices_nonzero(batch.table[OP].combine_chunks().is_null())
        reasons = [
            f"{self._out.op_column or 'op'} is {word!r}, not insert, update, delete or truncate (I, U, D, T)"
            if word
            else f"it has no {self._out.op_column}. If the file is a full copy, match it with snapshot_pattern"
            for word in words.take(unknown).to_pylist()
        ]
        batch = batch.reject(unknown.to_pylist(), reasons)
        for key in self.keys:
            misfits = pc.and_not(pc.not_equal(batch.table[OP], TRUNCATE), _carries(batch, _find(batch.table, key)))
            batch = batch.reject_where(misfits, f"it has no {key}, which out.keys names")
        if order_by := self._out.order_by:
            name = _find(batch.table, order_by)
            is_change = pc.invert(self._is_snapshot.take(batch.file))
            misfits = pc.and_(is_change, batch.table[name].is_null()) if name else is_change
            batch = batch.reject_where(misfits, f"it has no {order_by}, so its place among the changes is unknown")
            if name and batch.table[name].type == pa.string():
                reason = f"{name} is text that does not sort by time. Declare its type and format, or set date_order"
                batch = batch.reject_where(pc.match_substring_regex(batch.table[name], _UNSORTABLE), reason)
        return batch


def _find(table: pa.Table, wanted: str) -> str | None:
    return find_column(table.column_names, wanted)


def _carries(batch: Batch, name: str | None) -> pa.Array:
    present = batch.table[PRESENT].combine_chunks()
    patterns = present.dictionary.to_pylist()
    return pa.array([name in each.split(NAME_SEPARATOR) for each in patterns], pa.bool_()).take(present.indices)
