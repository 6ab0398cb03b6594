"""Opens, creates and tidies a Delta table."""

import json
from contextlib import suppress
from uuid import uuid4

from deltalake import DeltaTable, Schema, WriterProperties
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError

from loadonce import clock
from loadonce.batch import Batch
from loadonce.storage.locations import Location
from loadonce.storage.parquet import FILE_BYTES, MERGED_FILE_BYTES
from loadonce.storage.vault import CHANGES, StorageError
from loadonce.targets.base import LINEAGE_SCHEMA
from loadonce.targets.delta.snapshot import DeltaSnapshot, translated

_FIRST_COMMIT = f"_delta_log/{0:020}.json"
_SETTINGS = {
    # Lineage comes last, and needs statistics however many columns come before it.
    "delta.dataSkippingNumIndexedCols": "-1",
    # Each opening reads every commit since the last checkpoint.
    "delta.checkpointInterval": "10",
}


class DeltaLake:
    def __init__(self, location: Location) -> None:
        self.location = self.state_location = location.key
        self.vault = location.vault
        self._location = location

    def open(self) -> DeltaSnapshot | None:
        table = self._handle()
        with translated(self.location):
            return DeltaSnapshot(table, self._location) if table else None

    def create(self) -> None:
        """Writes the first commit itself, since that of delta-rs names the location, which may hold a secret."""
        now = int(clock.now() * 1000)
        metadata = {
            "id": str(uuid4()),
            "format": {"provider": "parquet", "options": {}},
            "schemaString": Schema.from_arrow(LINEAGE_SCHEMA).to_json(),
            "partitionColumns": [],
            "createdTime": now,
            "configuration": _SETTINGS,
        }
        actions = {
            "commitInfo": {"timestamp": now, "operation": "CREATE TABLE", "operationParameters": {}},
            "protocol": {"minReaderVersion": 1, "minWriterVersion": 2},
            "metaData": metadata,
        }
        commit = "".join(json.dumps({name: action}) + "\n" for name, action in actions.items())
        try:
            self.vault.put_new(_FIRST_COMMIT, commit.encode())
        except StorageError:
            if not self._handle():
                raise

    def screen(self, batch: Batch) -> Batch:
        return batch

    def maintain(self, retention_hours: int) -> dict[str, int]:
        table = self._handle()
        if not table:
            return {}
        compacted, is_merged = 0, any(self.vault.list(CHANGES))
        with translated(self.location):
            # A load that rewrites the same files wins; the next upkeep compacts them.
            with suppress(CommitFailedError):
                compacted = table.optimize.compact(
                    target_size=MERGED_FILE_BYTES if is_merged else FILE_BYTES,
                    max_concurrent_tasks=1,
                    writer_properties=WriterProperties(
                        compression="ZSTD", compression_level=1, max_row_group_size=128 << 10
                    ),
                )["numFilesRemoved"]
            table.update_incremental()
            # Never `full`: that judges by age alone, and would delete a slow worker's parcel.
            vacuumed = table.vacuum(retention_hours, dry_run=False, enforce_retention_duration=False)
            table.create_checkpoint()
            table.cleanup_metadata()
        return {"files_compacted": compacted, "files_vacuumed": len(vacuumed)}

    def missing_files(self, *, forget: bool) -> list[str]:
        table = self._handle()
        with translated(self.location):
            return sorted(table.repair(dry_run=not forget)["files_removed"]) if table else []

    def _handle(self) -> DeltaTable | None:
        with translated(self.location):
            try:
                return DeltaTable(self._location.delta_uri, storage_options=self._location.delta_options())
            except TableNotFoundError:
                return None
            except DeltaError as error:
                if "Path does not exist" in str(error):
                    return None
                raise
