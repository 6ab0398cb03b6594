"""The contract of a table that files load into."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from loadonce.batch import Batch
from loadonce.errors import LoadonceError
from loadonce.model import LOADED_AT, SOURCE_FILE, SOURCE_ROW, SOURCE_VERSION, DataFile
from loadonce.storage.vault import Vault

LINEAGE_SCHEMA = pa.schema(
    [
        (SOURCE_FILE, pa.string()),
        (SOURCE_VERSION, pa.string()),
        (SOURCE_ROW, pa.int64()),
        (LOADED_AT, pa.timestamp("us", "UTC")),
    ]
)


class InexactError(LoadonceError):
    """A column's values do not all fit the type that a change asks for."""


class RefusedError(LoadonceError):
    """The table will never take this change's rows, however often it is asked."""


@dataclass(frozen=True)
class Change:
    """What one commit does: first remove rows, then add."""

    schema: pa.Schema
    """The table's columns afterwards, without lineage. It may add columns, or retype some."""
    partition_by: Sequence[str] = ()
    truncate: bool = False
    drops: Collection[tuple[str, str]] = ()
    """The `_source_file` and `_source_version` of the rows to remove."""
    files: Sequence[DataFile] = ()
    """Parquet files in the vault. Each has the lineage columns and some of the schema's."""
    keys: Sequence[str] = ()
    """Set in a merge. `files` then hold whole rows, one for each key, which replace the rows of those keys.

    Keys match null-safely. Key changes and partial rows are already resolved, so a repeat changes nothing.
    """
    deletes: Sequence[DataFile] = ()
    """Parquet files of the `keys` to remove. None of them is in `files`."""
    is_snapshot: bool = False
    """Whether a merge's rows come from a snapshot file."""


class Snapshot(Protocol):
    """A table at one moment. It serves one commit at most."""

    table_id: str
    """New when the table is deleted and made again."""
    version: int
    """Grows with every change to the table, ours or not."""
    receipt_id: int
    """Of the last commit that loadonce made; 0 before the first."""
    schema: pa.Schema
    """Without lineage."""
    partition_by: list[str]
    primary_key: Sequence[str]
    """Empty unless the table itself declares one."""

    def restored_after(self, version: int) -> bool:
        """Whether someone rolled the table back since our commit on top of that version."""

    def commit(self, receipt_id: int, change: Change, next_name: Callable[[], str]) -> None:
        """Apply the change and record the receipt id as one step, only if the table is still this snapshot.

        `next_name` names any Parquet file that it has to write. After `CommitConflictError` or
        `StorageError` the outcome is unknown, and only a new snapshot tells.
        """

    def make_room(self, change: Change) -> None:
        """A hint that spares work: if the change's columns need a commit of their own, this may make it now.

        It then raises `CommitConflictError`, as `commit` would.
        """

    def preparing(
        self, keys: pa.Table, schema: pa.Schema, next_name: Callable[[], str]
    ) -> AbstractContextManager[None]:
        """A hint that a merge of these distinct keys comes next, so that work on it can go on beside the block."""

    def scan(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """All rows with their lineage, in bounded memory."""

    def find(self, keys: pa.Table) -> pa.Table:
        """The rows, without lineage, that have one of these distinct keys, matched null-safely."""

    def query(self, sql: str) -> pa.RecordBatchReader:
        """Run a SELECT in which the table is `t`."""

    def data_files(self) -> Collection[str]:
        """The vault objects that the table needs, now or to read an earlier version."""


class Target(Protocol):
    location: str
    """Names the table in messages and manifests. Free of secrets."""
    state_location: str
    """Where the vault is, which may be apart from the table."""
    vault: Vault

    def open(self) -> Snapshot | None:
        """The table as it is now, or None if there is none."""

    def create(self) -> None:
        """Make an empty table, unless there is one. Of several racing calls, one wins."""

    def screen(self, batch: Batch) -> Batch:
        """Reject the typed rows that this target cannot hold. Thread-safe."""

    def maintain(self, retention_hours: int) -> dict[str, int]:
        """Tidy the table's own storage, safely beside loads. Returns counts of what was done."""

    def missing_files(self, *, forget: bool) -> list[str]:
        """The Parquet files that the table names and its storage lacks. `forget` commits their removal."""
