"""The shared manifest, in Azure Table Storage.

A table's records share a partition, so that they can be written a hundred at a time. Row keys keep the
order of the file keys, so that neighbours can be read a thousand at a time.
"""

import json
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from azure.core import MatchConditions
from azure.core.exceptions import AzureError, HttpResponseError, ResourceExistsError, ResourceNotFoundError
from azure.data.tables import TableEntity, UpdateMode

from loadonce import clock
from loadonce.errors import FormatVersionError, ManifestError
from loadonce.manifest.base import FORMAT_VERSION, Cursor, Totals, Waiting
from loadonce.model import FileRecord, file_name
from loadonce.parallel import chunked
from loadonce.storage.azure import AzureAccount, entity_key, error_cause, error_code

TABLE_NAME = "loadoncemanifest"
_BATCH_ENTITIES = 100
_KEY_BYTES = 220
# The service allows 15 comparisons in a filter: one for the partition, and two for each range.
_RANGES_MAX = 7
_RACE_STATUSES = (404, 409, 412)
_RACES_MAX = 50


class AzureTableManifest:
    def __init__(self, account: AzureAccount, scope: str) -> None:
        self._account = account
        self._scope = scope
        self._waiting = f"{scope}-waiting"
        self._client = account.table_client(TABLE_NAME)

    def cursor(self) -> Cursor | None:
        entity = self._cursor_entity()
        return Cursor(*_body(entity)) if entity else None

    def reset(self, expected: Cursor | None, table_id: str) -> None:
        current = self._cursor_entity()
        if (_body(current)[0] if current else None) != (expected and expected.epoch):
            return
        fresh = Cursor(f"{clock.fresh_id():x}", table_id)
        if self._submit([_conditional(self._cursor_as_entity(fresh), current)]) and expected:
            partition = self._partition(expected.epoch)
            self._delete(self._query(partition))

    def write(self, epoch: str, records: Sequence[FileRecord]) -> None:
        partition = self._partition(epoch)
        for _ in range(_RACES_MAX):
            if not records:
                return
            stored = {entity["RowKey"]: entity for entity in self._find(partition, {r.key for r in records})}
            newer = [
                (record, entity, stored.get(entity["RowKey"]))
                for record in records
                for entity in [_record_as_entity(partition, record)]
            ]
            newer = [write for write in newer if not write[2] or _record(write[2]).sequence < write[0].sequence]
            records = [
                record
                for batch in chunked(newer, _BATCH_ENTITIES)
                if not self._submit([_conditional(entity, old) for _, entity, old in batch])
                for record, _, _ in batch
            ]
        raise ManifestError("Other workers keep changing the same manifest rows. Try again.")

    def advance(self, cursor: Cursor) -> None:
        for _ in range(_RACES_MAX):
            entity = self._cursor_entity()
            current = Cursor(*_body(entity)) if entity else None
            if not current or current.epoch != cursor.epoch or current.sequence >= cursor.sequence:
                return
            if self._submit([_conditional(self._cursor_as_entity(cursor), entity)]):
                return

    def lookup(self, epoch: str, keys: Collection[str]) -> list[FileRecord]:
        return [_record(entity) for entity in self._find(self._partition(epoch), keys)]

    def latest(self, epoch: str, keys: Collection[str]) -> dict[str, tuple[str, str]]:
        return {record.key: (record.seen, record.state) for record in self.lookup(epoch, keys)}

    def namesakes(self, epoch: str, files: Collection[tuple[str, int]]) -> list[FileRecord]:
        wanted = set(files)
        local = map(_record, self._query(self._partition(epoch), " and Local eq true"))
        return [record for record in local if (file_name(record.key), record.size) in wanted]

    def scan(
        self, epoch: str, *, state: str | None = None, with_rejects: bool = False, containing: str = ""
    ) -> Iterator[FileRecord]:
        condition = " and State eq @state" * bool(state) + " and HasRejects eq true" * with_rejects
        records = map(_record, self._query(self._partition(epoch), condition, state=state))
        return (record for record in records if containing.lower() in record.key.lower())

    def totals(self, epoch: str) -> dict[str, Totals]:
        totals: dict[str, Totals] = {}
        for record in self.scan(epoch):
            files, rows, rejected = totals.get(record.state, (0, 0, 0))
            totals[record.state] = Totals(files + 1, rows + record.rows, rejected + record.rejected)
        return totals

    def waiting(self, keys: Collection[str] | None = None) -> Iterator[Waiting]:
        entities = self._query(self._waiting) if keys is None else self._find(self._waiting, keys)
        return (Waiting(*_body(entity)) for entity in entities)

    def put_waiting(self, files: Sequence[Waiting]) -> None:
        for batch in chunked({file.key: file for file in files}.values(), _BATCH_ENTITIES):
            entities = [_entity(self._waiting, f"{_row_prefix(file.key)}-0", file) for file in batch]
            self._submit([("upsert", entity, {"mode": UpdateMode.REPLACE}) for entity in entities])

    def drop_waiting(self, keys: Collection[str]) -> None:
        self._delete(self._find(self._waiting, keys))

    def last_done(self, chore: str) -> float:
        return float(next((_body(entity)[0] for entity in self._find(self._scope, [chore])), 0))

    def mark_done(self, chore: str, time: float) -> None:
        self._submit([("upsert", _entity(self._scope, f"{_row_prefix(chore)}-0", (time,)), {})])

    def close(self) -> None:
        self._client.close()

    def _partition(self, epoch: str) -> str:
        return f"{self._scope}-{epoch}"

    def _cursor_entity(self) -> TableEntity | None:
        with self._translated(), suppress(ResourceNotFoundError):
            entity = self._client.get_entity(self._scope, "cursor")
            if entity["Format"] > FORMAT_VERSION:
                raise FormatVersionError(f"The manifest in {self._account.name}", entity["Format"])
            return entity
        return None

    def _cursor_as_entity(self, cursor: Cursor) -> dict[str, Any]:
        return {**_entity(self._scope, "cursor", cursor), "Format": FORMAT_VERSION}

    def _find(self, partition: str, keys: Collection[str]) -> Iterator[TableEntity]:
        """The entities of these keys. Each request reads a page from the first key not yet reached."""
        prefixes = sorted(set(map(_row_prefix, keys)))
        wanted, start = set(prefixes), ""
        while prefixes:
            few = len(prefixes) <= _RANGES_MAX
            ranges = [(prefix, prefix) for prefix in prefixes] if few else [(prefixes[0], prefixes[-1])]
            condition = " or ".join(f"(RowKey gt '{max(low, start)}' and RowKey lt '{high}.')" for low, high in ranges)
            reached = None
            with self._translated(), suppress(ResourceNotFoundError):
                pages: Any = self._entities(partition, f" and ({condition})").by_page()
                for page in pages:
                    entities = list(page)
                    yield from (each for each in entities if each["RowKey"].rpartition("-")[0] in wanted)
                    if entities and pages.continuation_token:
                        reached = entities[-1]["RowKey"]
                        break
            if reached is None:
                return
            start = reached
            prefixes = prefixes[bisect_left(prefixes, reached.rpartition("-")[0]) :]

    def _query(self, partition: str, condition: str = "", **values: Any) -> Iterator[TableEntity]:
        with self._translated(), suppress(ResourceNotFoundError):
            yield from self._entities(partition, condition, **values)

    def _entities(self, partition: str, condition: str, **values: Any) -> Any:
        return self._client.query_entities(
            f"PartitionKey eq @partition{condition}", parameters={"partition": partition, **values}
        )

    def _delete(self, entities: Iterator[TableEntity]) -> None:
        for batch in chunked(entities, _BATCH_ENTITIES):
            # A batch fails whole if another worker deleted one of its rows; a later sweep tidies the rest.
            self._submit([("delete", entity, {}) for entity in batch])

    def _submit(self, operations: list[tuple[str, Any, dict[str, Any]]], create: bool = True) -> bool:
        """False if another writer, or a repeat of this request, came first."""
        with self._translated():
            try:
                # A batch is a POST, which the SDK does not send again after a dropped connection unless told.
                self._client.submit_transaction(operations, retry_on_methods=["POST"])
            except HttpResponseError as error:
                if create and "TableNotFound" in f"{error_code(error)} {error}":
                    with suppress(ResourceExistsError):
                        self._client.create_table()
                    return self._submit(operations, create=False)
                if error.status_code in _RACE_STATUSES:
                    return False
                raise
        return True

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except AzureError as error:
            raise ManifestError(
                f"Cannot use the manifest in the storage account {self._account.name}: "
                f"{error_cause(error)} Check LOADONCE_STORAGE, and that it may use Table Storage."
            ) from error


def _row_prefix(key: str) -> str:
    return entity_key(key, _KEY_BYTES)


def _entity(partition: str, row_key: str, body: tuple[Any, ...]) -> dict[str, Any]:
    # As JSON, a size needs no Int64 wrapper and a path may hold any character.
    return {"PartitionKey": partition, "RowKey": row_key, "Body": json.dumps(body)}


def _record_as_entity(partition: str, record: FileRecord) -> dict[str, Any]:
    return {
        **_entity(partition, f"{_row_prefix(record.key)}-{record.slot:08x}", record),
        "State": str(record.state),
        "HasRejects": record.rejected > 0,
        "Local": "://" not in record.key,
    }


def _body(entity: TableEntity) -> Any:
    return json.loads(entity["Body"])


def _record(entity: TableEntity) -> FileRecord:
    return FileRecord(*_body(entity))


def _conditional(entity: dict[str, Any], read: TableEntity | None) -> tuple[str, Any, dict[str, Any]]:
    """A write that holds only if the row is still as it was read."""
    if read is None:
        return "create", entity, {}
    unchanged = {"etag": read.metadata["etag"], "match_condition": MatchConditions.IfNotModified}
    return "update", entity, {"mode": UpdateMode.REPLACE, **unchanged}
