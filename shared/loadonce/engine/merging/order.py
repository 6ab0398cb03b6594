"""The order of changes: by `order_by`, then file time, path and row. A truncate or snapshot sets a floor."""

from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.engine.merging.rows import OP, SNAPSHOT, TIME, TRUNCATE
from loadonce.engine.naming import natural
from loadonce.model import SOURCE_FILE, SOURCE_ROW
from loadonce.redaction import aliased, reveal_aliases

_RUN_LENGTH = 40
_FRACTION_DIGITS = 9


class Position(NamedTuple):
    value: str | None
    """Of `order_by`, as text, so that it outlasts a change of that column's type."""
    time: float
    file: str
    row: int
    snapshot: str | None = None

    @property
    def place(self) -> tuple[float, str, int]:
        return self.time, reveal_aliases(self.file), self.row


class Order:
    def __init__(self, column: pa.Field | None) -> None:
        self._column = column

    def sort(self, changes: pa.Table) -> pa.Table:
        files = changes[SOURCE_FILE].combine_chunks()
        # A snapshot's rows come before the changes that it ties with.
        of_files = changes[SNAPSHOT].is_null(), changes[TIME], pc.rank(_real(files.dictionary)).take(files.indices)
        criteria = [
            *([_comparable(changes[self._column.name])] if self._column else []),
            *filter(_varies, of_files),
            changes[SOURCE_ROW],
        ]
        names = [str(number) for number in range(len(criteria))]
        keys = [(name, "ascending", "at_start") for name in names]
        order = pc.sort_indices(pa.table(criteria, names), keys).cast(pa.int64())
        return changes if order.equals(pa.arange(0, len(order))) else changes.take(order)

    def position(self, changes: pa.Table, index: int) -> Position:
        row = changes.slice(index, 1)
        value = row[self._column.name].cast(pa.string())[0].as_py() if self._column else None
        return Position(value, *(row[name][0].as_py() for name in (TIME, SOURCE_FILE, SOURCE_ROW, SNAPSHOT)))

    def is_after(self, position: Position, other: Position | None) -> bool:
        if other is None:
            return True
        if position.value is None or other.value is None:
            return position.place > other.place
        return (self._value(position).as_py(), *position.place) > (self._value(other).as_py(), *other.place)

    def landmarks(self, sorted_changes: pa.Table) -> pa.Table:
        """The few changes that `floor` goes by: the last truncate, and each snapshot's earliest and last rows."""
        found = [pc.indices_nonzero(pc.equal(sorted_changes[OP], TRUNCATE).combine_chunks())[-1:]]
        for name in pc.unique(sorted_changes[SNAPSHOT].combine_chunks().drop_null()).to_pylist():
            own = pc.indices_nonzero(_is_of(sorted_changes, name).combine_chunks())
            times = sorted_changes[TIME].take(own)
            found.append(own.take([pc.index(times, pc.min(times)).as_py(), len(own) - 1]))
        return sorted_changes.take(pa.concat_arrays(found))

    def floor(self, sorted_changes: pa.Table, floor: Position | None) -> Position | None:
        """The latest of `floor` and the truncates and snapshots among these changes."""
        truncates = sorted_changes.filter(pc.equal(sorted_changes[OP], TRUNCATE))
        candidates = [self.position(truncates, len(truncates) - 1)._replace(snapshot=None)] if len(truncates) else []
        for name in pc.unique(sorted_changes[SNAPSHOT].combine_chunks().drop_null()).to_pylist():
            if not floor or floor.snapshot is None or reveal_aliases(name) != reveal_aliases(floor.snapshot):
                rows = sorted_changes.filter(_is_of(sorted_changes, name))
                first = self.position(rows, pc.index(rows[TIME], pc.min(rows[TIME])).as_py())
                candidates.append(first._replace(value=self.position(rows, len(rows) - 1).value, row=0))
        for candidate in candidates:
            floor = self._later(candidate, floor)
        return floor

    def _later(self, new: Position, old: Position | None) -> Position:
        if old is None:
            return new
        later, earlier = (new, old) if self.is_after(new, old) else (old, new)
        if new.snapshot is None or old.snapshot is None:
            return later
        # A snapshot's highest value falls when its last-changed row is deleted, so name and time may overrule it.
        is_rewrite = earlier is new and reveal_aliases(new.file) == reveal_aliases(old.file)
        if is_rewrite or (earlier.time > later.time and natural(earlier.file) > natural(later.file)):
            return earlier._replace(value=earlier.value and later.value)
        return later

    def above(self, changes: pa.Table, floor: Position | None) -> pa.Array:
        """Which changes still count."""
        if floor is None:
            return pa.repeat(True, len(changes))
        files = changes[SOURCE_FILE].combine_chunks()
        paths, path = _real(files.dictionary), reveal_aliases(floor.file)
        steps = [
            (pc.greater(paths, path).take(files.indices), pc.equal(paths, path).take(files.indices)),
            (pc.greater(changes[TIME], floor.time), pc.equal(changes[TIME], floor.time)),
        ]
        if self._column and floor.value is not None:
            values, limit = _comparable(changes[self._column.name]), self._value(floor)
            steps.append((pc.greater(values, limit), pc.equal(values, limit)))
        is_later = pc.greater(changes[SOURCE_ROW], floor.row)
        for is_greater, is_equal in steps:
            is_later = pc.or_(is_greater, pc.and_(is_equal, is_later))
        is_later = pc.if_else(changes[SNAPSHOT].is_null(), is_later, _is_of(changes, floor.snapshot))
        return pc.and_(is_later, pc.not_equal(changes[OP], TRUNCATE)).fill_null(False).combine_chunks()

    def _value(self, position: Position) -> Any:
        assert self._column is not None
        return _comparable(pa.array([position.value]).cast(self._column.type))[0]


def _varies(values: pa.Array | pa.ChunkedArray) -> bool:
    low, high = pc.min_max(values).as_py().values()
    return bool(low != high)


def _real(paths: pa.Array) -> pa.Array:
    """An alias does not sort as the text that it stands for."""
    return pa.array(map(reveal_aliases, paths.to_pylist()), pa.string()) if aliased else paths


def _is_of(changes: pa.Table, snapshot: str | None) -> pa.ChunkedArray:
    """A snapshot that began before the table had aliases goes on under them."""
    names = pc.unique(changes[SNAPSHOT].combine_chunks().drop_null()).to_pylist()
    same = [name for name in names if snapshot is not None and reveal_aliases(name) == reveal_aliases(snapshot)]
    return pc.is_in(changes[SNAPSHOT], pa.array(same, pa.string()))


def _comparable(values: Any) -> Any:
    """In text, each run of digits and letters sorts as a number does, decimal or hexadecimal."""
    if not pa.types.is_string(values.type):
        return values
    # The exception is a fraction of a second.
    values = pc.replace_substring_regex(values, r"(:\d\d)(Z|[-+]\d\d:?\d\d)$", r"\1.0\2")
    values = pc.replace_substring_regex(values, r"(:\d\d\.\d+)", r"\1" + "0" * _FRACTION_DIGITS)
    values = pc.replace_substring_regex(values, rf"(:\d\d\.\d{{{_FRACTION_DIGITS}}})\d*", r"\1")
    padded = pc.replace_substring_regex(values, r"(\w+)", "0" * _RUN_LENGTH + r"\1")
    return pc.replace_substring_regex(padded, rf"\b0*(\w{{{_RUN_LENGTH}}})", r"\1")
