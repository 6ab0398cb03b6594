"""One version of a Delta table, and the single commit that may follow it."""

import glob
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, PostCommitHookProperties, Schema, Transaction, write_deltalake
from deltalake.exceptions import CommitFailedError, DeltaError, DeltaProtocolError
from deltalake.transaction import AddAction, RemoveAction

from loadonce import clock
from loadonce.errors import CommitConflictError, LoadonceError
from loadonce.model import LINEAGE_COLUMNS, DataFile
from loadonce.storage.locations import Location
from loadonce.storage.vault import StorageError, storage_error
from loadonce.targets.base import LINEAGE_SCHEMA, Change
from loadonce.targets.delta import rewriting

APPLICATION_ID = "loadonce"
_EVERYTHING = re.compile(r"\s*select\s+\*\s+from\s+t(\s+limit\s+\d+)?[\s;]*", re.IGNORECASE)
# By default the whole log is listed after a commit; `maintain` cleans it instead.
_NO_LOG_CLEANUP = PostCommitHookProperties(cleanup_expired_logs=False)
_PLAIN_FILES_MAX = 500
_UNENFORCED_FIELD_RULES = ("delta.generationExpression", "delta.invariants", "delta.identity.start")


@contextmanager
def translated(location: str) -> Iterator[None]:
    try:
        yield
    except CommitFailedError as error:
        raise CommitConflictError(f"The commit to {location} was refused: {error}") from error
    except StorageError as error:
        if isinstance(error.__cause__, FileNotFoundError):
            raise StorageError(
                f"A Parquet file of the table {location} is not found: {error.__cause__} "
                "`loadonce verify --repair` reloads its rows."
            ) from error
        raise
    except (DeltaError, OSError) as error:
        raise storage_error(location, error) from error


class DeltaSnapshot:
    primary_key: Sequence[str] = ()

    def __init__(self, table: DeltaTable, location: Location) -> None:
        self._table = table
        self._location = location
        self._metadata = table.metadata()
        self._fields = table.schema().fields
        self._whole_schema = pa.schema(table.schema().to_arrow())
        self.table_id = str(self._metadata.id)
        self.version = table.version()
        self.receipt_id = table.transaction_version(APPLICATION_ID) or 0
        self.schema = pa.schema([field for field in self._whole_schema if field.name not in LINEAGE_COLUMNS])
        self.partition_by = list(self._metadata.partition_columns)
        self._prepared: tuple[pa.Table, rewriting.Rewritten] | None = None

    def restored_after(self, version: int) -> bool:
        foreign_commits = self.version - version - 1
        if foreign_commits <= 0:
            return False
        with translated(self._location.key):
            return any(commit.get("operation") == "RESTORE" for commit in self._table.history(foreign_commits))

    def commit(self, receipt_id: int, change: Change, next_name: Callable[[], str]) -> None:
        self._refuse_unenforced_rules()
        retyped = self._retyped(change.schema)
        overwrite = self._overwrites(change)
        with translated(self._location.key):
            self._prepare_columns(change)
            removed: list[DataFile] = []
            kept: list[DataFile] = []
            if not (self._is_first(change) or change.truncate) and (retyped or change.drops or change.keys):
                self._refuse_deletion_vectors()
                removed, kept = self._rewrite(rewriting.Edit.of(change, self._location.vault, retyped), next_name)
            now = int(clock.now() * 1000)
            actions: list[AddAction | RemoveAction] = [
                AddAction(file.name, file.size, file.partition, now, True, file.statistics)
                for file in (*kept, *change.files)
            ]
            if not overwrite:
                actions += [RemoveAction(file.name, True, now, file.size, file.partition) for file in removed]
            self._check_identity()
            self._table.create_write_transaction(
                actions,
                "overwrite" if overwrite else "append",
                self._delta_schema([*change.schema, *LINEAGE_SCHEMA], retyped) if overwrite else self._table.schema(),
                self.partition_by,
                commit_properties=fenced(receipt_id),
                post_commithook_properties=_NO_LOG_CLEANUP,
            )

    def make_room(self, change: Change) -> None:
        # A NOT NULL column may yet refuse the rows, and those must leave no column behind.
        if all(field.nullable for field in self.schema):
            self._refuse_unenforced_rules()
            with translated(self._location.key):
                self._prepare_columns(change)

    @contextmanager
    def preparing(self, keys: pa.Table, schema: pa.Schema, next_name: Callable[[], str]) -> Iterator[None]:
        # A change of columns comes in a commit of its own, or has every file written again.
        if schema.names != self.schema.names or self._retyped(schema):
            yield
            return
        self._refuse_unenforced_rules()
        self._refuse_deletion_vectors()
        with ThreadPoolExecutor(1) as pool:
            rewritten = pool.submit(self._rewrite, rewriting.Edit(keys), next_name)
            yield
        with translated(self._location.key):
            self._prepared = keys, rewritten.result()

    def scan(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        schema = pa.schema([self._whole_schema.field(name) for name in columns or self._whole_schema.names])
        with translated(self._location.key):
            if self._table.protocol().min_reader_version == 1:
                yield from rewriting.all_rows(self._table, self._location.vault, schema)
                return
            # Deletion vectors and mapped columns need delta-rs's own reader, which keeps no order.
            for batch in pa.RecordBatchReader.from_stream(self._table.scan(columns)):
                yield pa.Table.from_batches([batch]).cast(schema)

    def find(self, keys: pa.Table) -> pa.Table:
        vault, schema = self._location.vault, pa.schema([(field.name, field.type) for field in self.schema])
        self._refuse_deletion_vectors()
        with translated(self._location.key):
            return pa.concat_tables([schema.empty_table(), *rewriting.rows_with(self._table, vault, keys, schema)])

    def query(self, sql: str) -> pa.RecordBatchReader:
        from loadonce.targets.sql import LocalFiles, select_from

        if _EVERYTHING.fullmatch(sql):
            # There is nothing to skip, and a dataset would read the whole table ahead of its consumer.
            return select_from(_Rescannable(self._stream), sql, threads=1)
        with translated(self._location.key):
            paths = self._plain_files()
            return select_from(LocalFiles(paths, self._whole_schema, self._dataset) if paths else self._dataset(), sql)

    def newest(self, count: int) -> pa.Table | None:
        """Some rows of the latest loads, or None if only a query can find them."""
        from loadonce.targets.delta.newest import newest_rows

        with translated(self._location.key):
            return newest_rows(self._table, self._location.vault, self._whole_schema, count)

    def data_files(self) -> Collection[str]:
        with translated(self._location.key):
            removed = self._table.vacuum(0, dry_run=True, enforce_retention_duration=False)
            return {*removed, *(file.name for file in rewriting.live_files(self._table))}

    def _is_first(self, change: Change) -> bool:
        return not self.schema and bool(change.schema)

    def _overwrites(self, change: Change) -> bool:
        return self._is_first(change) or change.truncate or bool(self._retyped(change.schema))

    def _retyped(self, schema: pa.Schema) -> list[pa.Field]:
        return [new for old in self.schema if (new := schema.field(old.name)).type != old.type]

    def _rewrite(self, edit: rewriting.Edit, next_name: Callable[[], str]) -> rewriting.Rewritten:
        prepared, self._prepared = self._prepared, None
        if prepared and edit.removes_just(prepared[0]):
            return prepared[1]
        if prepared:
            self._location.vault.delete(file.name for file in prepared[1].added)
        return rewriting.rewrite(self._table, self._location.vault, edit, next_name)

    def _plain_files(self) -> list[str] | None:
        """The files' paths, unless the log is needed to read them, or to skip most of many."""
        if "://" in self._location.key or self.partition_by or self._table.protocol().min_reader_version > 1:
            return None
        paths = [f"{self._location.key}/{file.name}" for file in rewriting.live_files(self._table)]
        is_plain = len(paths) <= _PLAIN_FILES_MAX and all(Path(p).is_file() and not glob.has_magic(p) for p in paths)
        return paths if is_plain else None

    def _dataset(self) -> Any:
        """Through it, DuckDB reads only the files and columns that it needs."""
        from pyarrow import fs

        is_local = "://" not in self._location.key
        folder = fs.SubTreeFileSystem(self._location.key, fs.LocalFileSystem()) if is_local else None
        try:
            return self._table.to_pyarrow_dataset(filesystem=folder)
        except DeltaProtocolError:
            return _Rescannable(self._table.scan)

    def _stream(self) -> pa.RecordBatchReader:
        batches = (batch for rows in self.scan() for batch in rows.to_batches())
        return pa.RecordBatchReader.from_batches(self._whole_schema, batches)

    def _prepare_columns(self, change: Change) -> None:
        """A commit of our own Parquet files can neither set partitions nor, as an append, add columns."""
        wanted = [*change.schema, *LINEAGE_SCHEMA]
        added = [field for field in wanted if field.name not in self._whole_schema.names]
        properties: Any = {
            "commit_properties": CommitProperties(max_commit_retries=0),
            "post_commithook_properties": _NO_LOG_CLEANUP,
        }
        if self._is_first(change) and change.partition_by:
            self._check_identity()
            empty, columns = pa.schema(wanted).empty_table(), list(change.partition_by)
            write_deltalake(
                self._table, empty, mode="overwrite", schema_mode="overwrite", partition_by=columns, **properties
            )
        elif added and not self._overwrites(change):
            self._check_identity()
            self._table.alter.add_columns(Schema.from_arrow(pa.schema(added)).fields, **properties)
        else:
            return
        # That refreshed the handle, so it can no longer vouch for the snapshot.
        raise CommitConflictError("Columns were added; the rows follow in the next commit.")

    def _delta_schema(self, wanted: list[pa.Field], retyped: list[pa.Field]) -> Schema:
        """The table's own fields stay as they are, with what Arrow cannot carry of their metadata."""
        fresh = {field.name: field for field in Schema.from_arrow(pa.schema(wanted)).fields}
        changed = {field.name for field in retyped}
        own = {field.name: field for field in self._fields if self.schema and field.name not in changed}
        names = dict.fromkeys([*(self._whole_schema.names if self.schema else ()), *fresh])
        return Schema([own.get(name) or fresh[name] for name in names])

    def _check_identity(self) -> None:
        # delta-rs would write the next version into a table that was deleted and made again.
        now = DeltaTable(self._location.delta_uri, storage_options=self._location.delta_options())
        if str(now.metadata().id) != self.table_id or now.version() != self.version:
            raise CommitConflictError(f"{self._location.key} changed during the load.")

    def _refuse_unenforced_rules(self) -> None:
        settings = self._metadata.configuration
        rules = [name for name in settings if name.startswith("delta.constraints.")]
        rules += [rule for field in self._fields for rule in _UNENFORCED_FIELD_RULES if rule in field.metadata]
        if settings.get("delta.columnMapping.mode", "none") != "none":
            rules.append("delta.columnMapping.mode")
        if rules:
            raise LoadonceError(
                f"The table {self._location.key} uses {rules[0]}, which loadonce cannot honour. "
                "Load into a table without it."
            )

    def _refuse_deletion_vectors(self) -> None:
        if "deletionVectors" in (self._table.protocol().reader_features or ()):
            raise LoadonceError(
                f"The table {self._location.key} has deletion vectors, so rewriting its files would bring "
                "deleted rows back. Drop that table feature, then run again."
            )


def fenced(receipt_id: int) -> CommitProperties:
    """Any newer version fails the commit. `last_updated` stays unset, so retention cannot expire the id."""
    return CommitProperties(max_commit_retries=0, app_transactions=[Transaction(APPLICATION_ID, receipt_id)])


class _Rescannable:
    def __init__(self, start: Callable[[], Any]) -> None:
        self._start = start

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._start().__arrow_c_stream__()
