"""Runs a user's SELECT over rows that Arrow can scan."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa

from loadonce.errors import ConfigError

_BATCH_ROWS = 8192


class LocalFiles(NamedTuple):
    """Parquet files for DuckDB's own reader, which is quicker than Arrow's and reads no further ahead than it must."""

    paths: list[str]
    """DuckDB takes each for a glob."""
    schema: pa.Schema
    otherwise: Callable[[], Any]
    """The same rows, if the files store a column in another type or spelling. DuckDB's casts would round."""


def select_from(rows: Any, sql: str, *, threads: int | None = None) -> pa.RecordBatchReader:
    """`rows` is `LocalFiles`, a dataset, a table, or anything else that gives an Arrow stream each time it is asked."""
    import duckdb

    def failure(error: Exception) -> ConfigError:
        return ConfigError(f"The query failed. The table is called t. {error}")

    settings: Any = {"autoinstall_known_extensions": False, "python_enable_replacements": False}
    connection = duckdb.connect(config=settings | ({"threads": threads} if threads else {}))
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    try:
        connection.register("t", _relation(connection, rows) if isinstance(rows, LocalFiles) else rows)
        if [statement.type for statement in connection.extract_statements(sql)] != [duckdb.StatementType.SELECT]:
            raise ConfigError("A query is one SELECT statement, in which the table is called t.")
        result = connection.sql(sql).to_arrow_reader(_BATCH_ROWS)
    except duckdb.Error as error:
        raise failure(error) from None

    def batches() -> Any:
        with connection:
            try:
                yield from result
            except (duckdb.Error, OSError) as error:
                raise failure(error) from None

    return pa.RecordBatchReader.from_batches(result.schema, batches())


def _relation(connection: Any, files: LocalFiles) -> Any:
    import duckdb

    wanted = connection.from_arrow(files.schema.empty_table())
    stored = connection.read_parquet(files.paths, union_by_name=True, hive_partitioning=False)
    found = dict(zip(stored.columns, stored.types, strict=True))
    columns = []
    for name, kind in zip(wanted.columns, wanted.types, strict=True):
        if found.get(name, kind) != kind:
            return files.otherwise()
        # Older files lack the newer columns.
        column = duckdb.SQLExpression('"' + name.replace('"', '""') + '"' if name in found else "NULL")
        columns.append(column.cast(kind).alias(name))
    return stored.select(*columns) if found.keys() <= set(wanted.columns) else files.otherwise()
