"""Table Storage as a journal's writer."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

import pyarrow as pa

from loadonce.batch import Batch
from loadonce.config.azure_table import AzureTableTarget
from loadonce.config.base import reveal
from loadonce.config.outputs import in_warehouse
from loadonce.errors import ConfigError
from loadonce.model import LINEAGE_COLUMNS, SOURCE_FILE, SOURCE_ROW
from loadonce.parallel import chunked, ordered_map
from loadonce.storage.azure import AzureAccount, find_account, shared_account
from loadonce.storage.locations import locate
from loadonce.storage.parquet import read_parquet
from loadonce.storage.vault import ObjectVault, StorageError, Vault
from loadonce.targets.azure_table import limits
from loadonce.targets.azure_table.applying import Application, another_journal, by_partition
from loadonce.targets.azure_table.client import TRANSACTION_ENTITIES, Client, delete
from loadonce.targets.azure_table.entities import POSITION, SEQUENCE, TOMBSTONE, number_in, property_name, to_rows
from loadonce.targets.azure_table.keys import Layout, key_texts
from loadonce.targets.base import LINEAGE_SCHEMA, RefusedError
from loadonce.targets.intents import Intent, Outcome, TableState
from loadonce.targets.journal import Journal
from loadonce.targets.lineage import retype
from loadonce.targets.writer import Attempt, Found

_CONTAINER = "loadonce"
_SCAN_ROWS = 1000


def open_table(config: AzureTableTarget) -> Journal:
    account = _account(config)
    client, name = Client(account, config.table), config.table.lower()
    in_azure = in_warehouse("_loadonce", "tables", account.name, name)
    if config.state_path or (in_azure.startswith(("az", "abfs", "wasb", "https")) and "://" in in_azure):
        place = locate(config.state_path or in_azure)
        key, vault = place.key, place.vault
    else:
        key = f"azure://{account.name}/{_CONTAINER}/tables/{name}"
        vault = _OwnContainer(account, f"tables/{name}", key)
    return Journal(client.location, vault, TableWriter(config, client, vault), key)


def _account(config: AzureTableTarget) -> AzureAccount:
    key, sas, text = map(reveal, (config.account_key, config.sas_token, config.connection_string))
    # On Azure, AZURE_STORAGE_ACCOUNT_NAME is the watched account, in which the app may only read.
    shared = None if config.account_name or key or sas or text else shared_account()
    return shared or find_account(config.account_name, key=key, sas=sas, connection_string=text)


class _OwnContainer(ObjectVault):
    """Makes its container with the journal's first entry."""

    def __init__(self, account: AzureAccount, prefix: str, url: str) -> None:
        super().__init__(account.object_store(_CONTAINER, prefix), url)
        self._account = account

    def put_new(self, name: str, content: bytes) -> bool:
        try:
            return super().put_new(name, content)
        except StorageError:
            from azure.core.exceptions import AzureError
            from azure.storage.blob import ContainerClient

            # If it cannot be made, the second try says why.
            with suppress(AzureError):
                endpoint, credential = self._account.endpoint("blob"), self._account.sdk_credential()
                ContainerClient(endpoint, _CONTAINER, credential, retry_total=0).create_container()
            return super().put_new(name, content)


class TableWriter:
    def __init__(self, config: AzureTableTarget, client: Client, vault: Vault) -> None:
        self._config = config
        self._client = client
        self._vault = vault
        self._layout = Layout(*config.key_columns())
        self.settings: dict[str, Any] = self._layout._asdict()

    def screen(self, batch: Batch) -> Batch:
        return limits.screen(batch, self._layout, needs_keys=self._config.mode != "merge")

    def inspect(self, known: pa.Schema) -> Found | None:
        is_empty = self._client.is_empty()
        return None if is_empty is None else Found(known, is_empty=is_empty)

    def vet(self, intent: Intent) -> None:
        if intent.change.keys:
            self._check_sizes(intent)
        before, after = Layout.of(intent.before.settings), Layout.of(intent.after.settings)
        if not intent.before.settings:
            if self._client.is_empty() is False and any(self._client.query(f"{SEQUENCE} gt 0L", page=1)):
                raise another_journal(self._client.location)
        elif intent.change.truncate:
            return
        elif not before.is_like(after):
            was, now = (f"partition_key {each.partition_key} and row_key {each.row_key}" for each in (before, after))
            raise ConfigError(
                f"{self._client.location} was loaded with {was}, but this config has {now}. "
                "Use the table's keys, or load into a new table."
            )
        for rows in self.scan(intent.before, None) if intent.retyped else ():
            wider = retype(rows, intent.retyped)
            if before.columns and key_texts(wider, before.columns) != key_texts(rows, before.columns):
                raise ConfigError(
                    f"Retyping {intent.retyped[0].name} would change the keys in {self._client.location}. "
                    "Declare its type, and load into a new table."
                )

    def apply(self, intent: Intent, attempt: Attempt) -> Outcome:
        if not intent.before.schema:
            self._client.create()
        change = intent.change
        try:
            Application(self._client, self._vault, intent, attempt, self._config.parallel_writes).run()
        except RefusedError as error:
            if change.keys or change.truncate or change.drops:
                raise RefusedError(f"{error} Part of the change may be in: run `loadonce verify --repair`.") from error
            raise
        # Only the entities that hold a loaded row have a position.
        loaded = self._client.query(f"{POSITION} ge -1L", select=["RowKey"], page=1)
        return Outcome(has_rows=any(file.rows for file in change.files) or any(loaded))

    def scan(self, state: TableState, columns: list[str] | None) -> Iterator[pa.Table]:
        schema = pa.schema([*state.schema, *LINEAGE_SCHEMA])
        schema = pa.schema(map(schema.field, columns)) if columns else schema
        select = [TOMBSTONE, *map(property_name, columns)] if columns else None
        entities = (entity for entity in self._client.query(select=select) if not entity.get(TOMBSTONE))
        return (to_rows(page, schema) for page in chunked(entities, _SCAN_ROWS))

    def find(self, state: TableState, keys: pa.Table) -> pa.Table:
        places = {key: index for index, key in enumerate(self._layout.keys(keys))}
        pages = ordered_map(
            lambda part: self._client.read(part[0], set(part[1])),
            by_partition(places),
            self._config.parallel_writes,
        )
        entities = [entity for page in pages for entity in page.values() if not entity.get(TOMBSTONE)]
        rows = to_rows(entities, state.schema)
        # Another program's entity may hold its key in PartitionKey and RowKey alone.
        asked = keys.take(pa.array([places[each["PartitionKey"], each["RowKey"]] for each in entities], "int64"))
        for index, field in enumerate(state.schema):
            if field.name in asked.column_names:
                rows = rows.set_column(index, field, asked[field.name].cast(field.type))
        return rows

    def query(self, state: TableState, sql: str) -> pa.RecordBatchReader:
        from loadonce.targets.sql import select_from

        return select_from(_Rescannable(self, state), sql)

    def maintain(self, state: TableState, settled_before: int) -> dict[str, int]:
        # A tombstone guards against the intents before its own.
        tombstones = self._client.query(f"{TOMBSTONE} eq true")
        spent = (each for each in tombstones if number_in(each, SEQUENCE) <= settled_before)
        removed = 0
        for _, own in groupby(spent, lambda entity: entity["PartitionKey"]):
            for part in chunked(own, TRANSACTION_ENTITIES):
                removed += len(part) * self._client.submit([delete(entity) for entity in part])
        return {"tombstones_removed": removed}

    def _check_sizes(self, intent: Intent) -> None:
        """Partial rows that each fit may add up to one that does not."""
        for file in intent.change.files:
            for rows in read_parquet(self._vault, file.name):
                for position, reason in limits.oversized(rows.drop_columns(list(LINEAGE_COLUMNS))):
                    row, source = (rows[name][position] for name in (SOURCE_ROW, SOURCE_FILE))
                    raise RefusedError(f"With its earlier values, after row {row} of {source}, {reason}.")


class _Rescannable:
    def __init__(self, writer: TableWriter, state: TableState) -> None:
        self._writer = writer
        self._state = state

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        schema = pa.schema([*self._state.schema, *LINEAGE_SCHEMA])
        batches = (batch for rows in self._writer.scan(self._state, None) for batch in rows.to_batches())
        return pa.RecordBatchReader.from_batches(schema, batches).__arrow_c_stream__()
