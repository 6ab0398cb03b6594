"""Turns records into columns, as the options ask."""

import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.columns import LITERAL, name_key
from loadonce.config.record_parsers import JsonParser
from loadonce.errors import BadFileError
from loadonce.formats import limits
from loadonce.formats.json import cleaning, debezium
from loadonce.formats.json.flat import FlatReader
from loadonce.formats.whole_tables import find_declared
from loadonce.jsontext import model
from loadonce.jsontext.scan import Members, compact
from loadonce.jsontext.values import (
    AS_DIGITS,
    Step,
    members_of,
    pointer_steps,
    repeated_key,
    select,
    shape_of,
    to_column,
)

if TYPE_CHECKING:
    from loadonce.jsontext.regular import Regular

ABSENT = "_loadonce_absent"
_CELLS_MAX = 4 << 20


class Rows(NamedTuple):
    records: pa.Table
    table: pa.Table
    """A row for each record, those with problems too."""
    problems: dict[int, str]


class MixedSpellingsError(Exception):
    """Joined files may spell one column in two ways, which only reading them apart can tell."""


class Tabulator:
    def __init__(self, config: JsonParser, mark_absent: bool) -> None:
        self._config, self._mark_absent = config, mark_absent
        self._declared = config.columns or []
        self._whole_records = not self._declared and not config.columns_from_keys
        self._may_be_flat = not self._whole_records and not any(
            column.element_at is not None or column.type == "json" for column in self._declared
        )
        asked = {path[0] if path else "payload" for path in self._paths([])}
        self._unwraps = not self._whole_records and asked.isdisjoint(["schema", "payload"])
        self._opens_envelopes = mark_absent and self._unwraps and asked.isdisjoint(["before", "after"])
        # Only speed hangs on what these remember from block to block.
        self._flat_reader = FlatReader()
        self._expect_damage = False
        self._last_line_model: model.Model | None = None
        self._last_record_model: model.Model | None = None

    def regular_lines(self, data: bytes, count: int) -> "Regular | None":
        """Set if all these lines are alike, and need nothing but their values read."""
        if self._config.root or self._whole_records or self._expect_damage or [] in self._paths([]):
            return None
        if count < model.ROWS_MIN:
            return None
        usual = self._last_line_model or model.of_lines(data)
        if not usual or self._may_be_event(usual.keys):
            return None
        from loadonce.jsontext import regular

        shaped = regular.of_lines(data, count, usual)
        self._last_line_model = usual if shaped else None
        return shaped

    def _may_be_event(self, keys: list[str]) -> bool:
        """Debezium's have their rows further in."""
        return keys[0] == "schema" or (self._opens_envelopes and "op" in keys)

    def rows(self, records: pa.Table, at_root: bool, shaped: "Regular | None" = None) -> Iterable[Rows]:
        if not len(records):
            return []
        descends = bool(self._config.root) and not at_root
        texts = cleaning.column(records, "text")
        framed = records.append_column("problem", pa.nulls(len(records), pa.string()))
        if not (shaped or descends or self._whole_records):
            shaped = shape_of(texts, self._last_record_model)
            self._last_record_model = shaped.model if shaped and not shaped.fits.false_count else None
        sound = shaped and shaped.fits
        events, shaped = (shaped, None) if shaped and self._may_be_event(shaped.keys) else (None, shaped)
        if shaped and not shaped.fits.false_count:
            self._expect_damage = False
            return self._all_exact(framed, shaped)
        tried = not (shaped or events) and not descends and not self._expect_damage
        if tried and (table := self._flat(records, texts)) is not None:
            return [Rows(records, table, {})]
        records = cleaning.check(framed, self._config, sound)
        self._expect_damage = records is not framed
        if descends:
            records = cleaning.descend(records, self._config)
        elif self._unwraps:
            records = debezium.without_schema(records)
        if not len(records):
            return []
        records = cleaning.require_objects(records)
        if self._opens_envelopes:
            records = debezium.open_envelopes(records, events if records is framed else None)
        texts = _objects(records)
        if "row" in records.column_names:
            return self._all_exact(records, members_of(texts))
        if shaped and len(records) == len(framed):
            shaped.add(texts)
            return self._all_exact(records, shaped)
        worth_trying = records is not framed or not tried
        if worth_trying and (table := self._flat(records, texts)) is not None:
            return [Rows(records, table, _problems(records))]
        if self._whole_records:
            return [Rows(records, _table([to_column("record", compact(texts), "json")]), _problems(records))]
        members = Members(texts)
        if self._may_be_flat:
            self._flat_reader.learn(members)
        return self._all_exact(records, members)

    def _all_exact(self, records: pa.Table, members: "Members | Regular") -> Iterable[Rows]:
        width = len(self._declared or members.keys)
        if width > limits.COLUMNS_MAX:
            raise BadFileError(
                f"Its records have more than {limits.COLUMNS_MAX:,} different keys. Declare the `columns` to "
                "load, or set `type: json` alone to keep each record in one column."
            )
        _check_spellings(records, members.keys)
        if width * len(records) <= _CELLS_MAX:
            return [self._exact(records, members)]
        return self._in_slices(records, _CELLS_MAX // width)

    def _paths(self, keys: list[str]) -> list[list[Step]]:
        """Where each declared column is, in records with these keys."""
        places = iter(find_declared(keys, [c.name for c in self._declared if c.element_at is None]))
        paths: list[list[Step]] = []
        for column in self._declared:
            if column.element_at is None:
                paths.append([column.name if (place := next(places)) is None else keys[place]])
            else:
                paths.append(pointer_steps(column.element_at))
        return paths

    def _in_slices(self, records: pa.Table, size: int) -> Iterator[Rows]:
        """Sparse records take far more room as columns than as text, so their slices are made on demand."""
        for start in range(0, len(records), size):
            some = records.slice(start, size)
            yield self._exact(some, Members(_objects(some)))

    def _flat(self, records: pa.Table, texts: pa.BinaryArray) -> pa.Table | None:
        if not self._may_be_flat:
            return None
        as_digits = {name_key(column.name) for column in self._declared if column.type in AS_DIGITS}
        table = self._flat_reader.read(texts, lambda key: name_key(key) in as_digits)
        # Debezium's tombstones look like this.
        if table is None or table.column_names[:2] == ["schema", "payload"]:
            return None
        _check_spellings(records, table.column_names)
        if self._declared:
            names = [column.name for column in self._declared]
            places = find_declared(table.column_names, names)
            table = table.append_column("", pa.nulls(len(table)))
            table = table.select([table.num_columns - 1 if at is None else at for at in places]).rename_columns(names)
        if not self._mark_absent:
            return table
        # Arrow does not tell a null from an absent key.
        has_nulls = any(values.null_count for values in table.columns)
        return None if has_nulls else table.append_column(*_absent([], [], len(table)))

    def _exact(self, records: pa.Table, members: "Members | Regular") -> Rows:
        names = [column.name for column in self._declared] or members.keys
        types: list[str | None] = [column.type for column in self._declared] or [None] * len(names)
        paths = self._paths(members.keys) or [[key] for key in names]
        ready: dict[int, tuple[pa.Field, pa.Array]] = {}
        changes = [name for name in debezium.CHANGE_COLUMNS if name in records.column_names]
        if not (isinstance(members, Members) or changes or (self._mark_absent and members.fits.false_count)):
            for place, path in enumerate(paths):
                if len(path) == 1 and (typed := members.typed(str(path[0]), types[place])):
                    ready[place] = typed[0].with_name(names[place]), typed[1]
        rest = [place for place in range(len(names)) if place not in ready]
        if self._declared:
            values, repeated = select(_objects(records), [paths[place] for place in rest], members)
        else:
            values, repeated = members.columns([names[place] for place in rest])
        if changes:
            values = [pc.if_else(pc.is_in(found, debezium.UNAVAILABLE), None, found) for found in values]
        for place, found in zip(rest, values, strict=True):
            ready[place] = to_column(names[place], found, types[place])
        columns = [ready[place] for place in range(len(names))]
        columns += [(pa.field(name, pa.string(), metadata=LITERAL), records[name]) for name in changes]
        if self._mark_absent:
            columns.append(_absent([names[place] for place in rest], values, len(records)))
        problems = {position: repeated_key(key) for position, key in repeated.items()} | _problems(records)
        # A table takes its length from its columns, and `{}` gives none.
        return Rows(records, _table(columns) if columns else records.select([]), problems)


def _check_spellings(records: pa.Table, keys: list[str]) -> None:
    files = records["file"]
    if files[0] != files[-1] and len(set(map(name_key, keys))) < len(keys):
        raise MixedSpellingsError


def _objects(records: pa.Table) -> pa.BinaryArray:
    return cleaning.column(records, "row") if "row" in records.column_names else cleaning.sound_texts(records)


def _table(columns: list[tuple[pa.Field, pa.Array]]) -> pa.Table:
    return pa.Table.from_arrays([values for _, values in columns], schema=pa.schema(f for f, _ in columns))


def _problems(records: pa.Table) -> dict[int, str]:
    problem = cleaning.column(records, "problem")
    return dict(zip(pc.indices_nonzero(problem.is_valid()).to_pylist(), problem.drop_null().to_pylist(), strict=True))


def _absent(names: list[str], values: list[pa.BinaryArray], size: int) -> tuple[pa.Field, pa.StringArray]:
    """For each record, a JSON array of the columns that it lacks, or null."""
    field = pa.field(ABSENT, pa.string(), metadata=LITERAL)
    lacking = [
        pc.if_else(found.is_null(), f",{json.dumps(name, ensure_ascii=False)}", "")
        for name, found in zip(names, values, strict=True)
        if found.null_count
    ]
    if not lacking:
        return field, pa.nulls(size, pa.string())
    listed = pc.binary_replace_slice(pc.binary_join_element_wise(*lacking, "]", ""), 0, 1, "[")
    return field, pc.if_else(pc.equal(listed, "["), pa.scalar(None, pa.string()), listed)
