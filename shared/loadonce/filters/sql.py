"""`sql`: a DuckDB SELECT over each batch."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from loadonce.batch import Batch
from loadonce.columns import JSON_TEXT
from loadonce.config.filters import SqlFilter
from loadonce.errors import ConfigError
from loadonce.filters import row_wise
from loadonce.filters.row_wise import FILE_COLUMNS, PLACES, POSITION
from loadonce.filters.tables import assemble, columns_of, reject, unknown_column

_SPLIT = 4
_RESULT_ROWS_MIN = 2048
"""DuckDB sets memory aside for a whole batch of results, by default a million rows."""
_UNSTORABLE = re.compile(r"\b(INTERVAL|UNION|BIT|BIGNUM|VARIANT|UHUGEINT|TIME WITH TIME ZONE)(?=$|[\[(),])")
_MISSING = re.compile(r'Referenced column "(.*?)" (?:was )?not found|column named "(.*?)"|Column "(.*?)" in \w+ list')


@cache
def _database() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": "",
            "memory_limit": "256MB",
            "threads": 1,
        }
    )
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_external_access = false; SET lock_configuration = true")
    return connection


@lru_cache(maxsize=64)
def _rewritten(query: str) -> str:
    with _database().cursor() as cursor:
        return row_wise.rewrite(cursor, query)


class Sql:
    def __init__(self, config: SqlFilter) -> None:
        self._query = _rewritten(config.query)
        self._offered = [*row_wise.file_columns(config.query), POSITION]
        self._outlines: dict[bytes, tuple[list[str], pa.Table]] = {}

    def __call__(self, batch: Batch, paths: Sequence[str]) -> Batch:
        table, places = batch.table, _places(batch, paths).select(self._offered)
        failures: dict[int, str] = {}
        with _database().cursor() as cursor:
            kinds, empty = self._outline(cursor, table, places)
            parts, todo = [empty], [range(len(table))] if len(table) else []
            while todo:
                rows = todo.pop()
                try:
                    parts.append(
                        self._run(cursor, table, places, rows).to_arrow_table(max(len(rows), _RESULT_ROWS_MIN))
                    )
                except duckdb.Error as error:
                    if len(rows) == 1:
                        failures[rows[0]] = f"the sql filter failed: {_message(error)}"
                        continue
                    # DuckDB does not say which row failed, so ever smaller parts are tried.
                    step = -(-len(rows) // _SPLIT)
                    todo += [rows[at : at + step] for at in reversed(range(0, len(rows), step))]
        output = pa.concat_tables(parts)
        positions = output.column(output.num_columns - 1).combine_chunks()
        columns = [
            (_marked(field, kind, table.schema), values)
            for (field, values), kind in zip(columns_of(output), kinds, strict=True)
            if POSITION not in field.name
        ]
        return replace(
            batch,
            table=assemble(columns),
            file=batch.file.take(positions),
            row=batch.row.take(positions),
            rejects=reject(batch, failures).rejects,
        )

    def _run(
        self, cursor: duckdb.DuckDBPyConnection, table: pa.Table, places: pa.Table, rows: range
    ) -> duckdb.DuckDBPyRelation:
        cursor.register("t", table.slice(rows.start, len(rows)))
        cursor.register(PLACES, places.slice(rows.start, len(rows)))
        return cursor.sql(self._query)

    def _outline(
        self, cursor: duckdb.DuckDBPyConnection, table: pa.Table, places: pa.Table
    ) -> tuple[list[str], pa.Table]:
        """The types that the query gives, and a table of them with no rows."""
        if (key := table.schema.serialize().to_pybytes()) not in self._outlines:
            try:
                relation = self._run(cursor, table, places, range(0))
                kinds = [str(kind) for kind in relation.types]
                _check_types(relation.columns, kinds)
                self._outlines[key] = kinds, relation.to_arrow_table(1)
            except duckdb.Error as error:
                raise _config_error(error, table) from None
        return self._outlines[key]


def _places(batch: Batch, paths: Sequence[str]) -> pa.Table:
    files = pc.dictionary_encode(batch.file)
    used = [paths[number] for number in files.dictionary.to_pylist()]
    names = [re.split(r"[/\\]", path)[-1] for path in used]
    columns = [pa.DictionaryArray.from_arrays(files.indices, pa.array(texts, pa.string())) for texts in (names, used)]
    return pa.table([*columns, pa.arange(0, len(batch.row))], [*FILE_COLUMNS, POSITION])


def _check_types(names: list[str], kinds: list[str]) -> None:
    for name, kind in zip(names, kinds, strict=True):
        if _UNSTORABLE.search(kind):
            raise ConfigError(
                f"The sql filter gives {name} the type {kind}, which a table cannot store. Cast it to another."
            )


def _marked(field: pa.Field, kind: str, before: pa.Schema) -> pa.Field:
    """DuckDB drops a column's marks, and with them the knowledge that its text is JSON."""
    if kind == "JSON":
        return field.with_metadata(JSON_TEXT)
    place = before.get_field_index(field.name)
    return before.field(place).with_nullable(True) if place >= 0 and before.types[place] == field.type else field


def _message(error: duckdb.Error) -> str:
    return " ".join(str(error).partition("\n\nLINE")[0].split())


def _config_error(error: duckdb.Error, table: pa.Table) -> ConfigError:
    message = _message(error)
    if POSITION in message and "GROUP BY" in message:
        row_wise.refuse("an aggregate")
    if missing := _MISSING.search(message):
        return unknown_column(missing[missing.lastindex or 0], [*table.column_names, *FILE_COLUMNS], "sql")
    return ConfigError(f"The sql filter cannot run: {message}")
