"""The check that an output holds exactly the generated rows, in any order."""

from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

Columns = dict[str, str]
"""DuckDB's type for each column name."""


class BenchmarkError(Exception):
    """A case has no figures, because a contender failed or wrote other rows."""


@dataclass(frozen=True)
class Digest:
    rows: int = 0
    checksum: int = 0
    """The sum of the rows' hashes, so the digests of parts add up."""

    def __add__(self, other: "Digest") -> "Digest":
        return Digest(self.rows + other.rows, (self.checksum + other.checksum) % 2**64)

    def __sub__(self, other: "Digest") -> "Digest":
        return self + Digest(-other.rows, -other.checksum)


def connect() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return database


def row_hash(columns: Columns) -> str:
    return f"hash({', '.join(_comparable(name, kind) for name, kind in columns.items())})"


def _comparable(name: str, kind: str) -> str:
    # A cast from TIMESTAMPTZ goes through a calendar, at many times the cost.
    if kind == "TIMESTAMP":
        return f'epoch_us("{name}")'
    return f'"{name}"::{"JSON" if _is_nested(kind) else kind}'


def _is_nested(kind: str) -> bool:
    """Such a column may be stored as it is, or as JSON text."""
    return kind.startswith("STRUCT")


def digest_of(rows: duckdb.DuckDBPyRelation, columns: Columns) -> Digest:
    [(count, total)] = rows.aggregate(f"count(*), coalesce(sum({row_hash(columns)}), 0)").fetchall()
    return Digest(count, total % 2**64)


def check(table: Path, columns: Columns, expected: Digest) -> None:
    """`table` is a Delta table or a folder of Parquet, CSV or JSON Lines files. Its other columns are ignored."""
    with connect() as database:
        rows = _read(database, table, columns)
        found = {name: _kind(str(kind)) for name, kind in zip(rows.columns, rows.types, strict=True)}
        for name, kind in columns.items():
            if name not in found or (found[name] != kind and not _is_nested(kind)):
                raise BenchmarkError(f"column {name} is {found.get(name, 'missing')}, not {kind}")
        digest = digest_of(rows, columns)
    if digest.rows != expected.rows:
        raise BenchmarkError(f"it holds {digest.rows:,} rows, not {expected.rows:,}")
    if digest != expected:
        raise BenchmarkError("its values differ from the generated ones")


def _read(database: duckdb.DuckDBPyConnection, table: Path, columns: Columns) -> duckdb.DuckDBPyRelation:
    if not (table / "_delta_log").exists():
        for suffix, reader in (("parquet", "read_parquet"), ("csv", "read_csv"), ("jsonl", "read_ndjson")):
            if any(table.rglob(f"*.{suffix}")):
                return database.sql(f"FROM {reader}('{table}/**/*.{suffix}')")
        raise BenchmarkError("it wrote no table")
    delta = DeltaTable(table)
    names = ", ".join(f'"{field.name}"' for field in delta.schema().fields if field.name in columns)
    batches = QueryBuilder().register("t", delta).execute(f"SELECT {names or '*'} FROM t")
    return database.from_arrow(pa.RecordBatchReader.from_stream(batches))


def _kind(duckdb_type: str) -> str:
    return "TIMESTAMP" if duckdb_type.startswith("TIMESTAMP") else duckdb_type.replace("INTEGER", "BIGINT")
