"""The shared registry, in Azure Table Storage: a partition for each shelf."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from azure.core import MatchConditions
from azure.core.exceptions import (
    AzureError,
    ResourceExistsError,
    ResourceModifiedError,
    ResourceNotFoundError,
)
from azure.data.tables import TableEntity, UpdateMode

from loadonce.errors import FormatVersionError, LoadonceError
from loadonce.registry.base import FORMAT_VERSION, Document
from loadonce.storage.azure import AzureAccount, entity_key, error_cause

TABLE_NAME = "loadonceregistry"
_PROPERTY_BYTES = 64_000
_KEY_BYTES = 200
_PAGE_ENTITIES = 1000


class AzureTableRegistry:
    is_shared = True

    def __init__(self, account: AzureAccount) -> None:
        self._place = f"the saved pipelines in the storage account {account.name}"
        self._client = account.table_client(TABLE_NAME)

    def get(self, shelf: str, key: str) -> Document | None:
        with self._translated(), suppress(ResourceNotFoundError):
            return self._document(self._client.get_entity(_as_key(shelf), _as_key(key)))
        return None

    def scan(self, shelf: str, limit: int | None = None) -> Iterator[Document]:
        with self._translated(), suppress(ResourceNotFoundError):
            page = min(limit or _PAGE_ENTITIES, _PAGE_ENTITIES)
            entities = self._client.query_entities(f"PartitionKey eq '{_as_key(shelf)}'", results_per_page=page)
            yield from map(self._document, islice(entities, limit))

    def put(self, shelf: str, key: str, body: bytes, tag: str | None) -> bool:
        entity: dict[str, Any] = {"PartitionKey": _as_key(shelf), "RowKey": _as_key(key)}
        entity |= {"Key": key, "Format": FORMAT_VERSION}
        for number, start in enumerate(range(0, len(body), _PROPERTY_BYTES)):
            entity[f"Body{number:02}"] = body[start : start + _PROPERTY_BYTES]
        with self._translated():
            return self._create(entity) if tag is None else self._replace(entity, tag)

    def delete(self, shelf: str, key: str) -> None:
        with self._translated():
            self._client.delete_entity(_as_key(shelf), _as_key(key))

    def _create(self, entity: dict[str, Any]) -> bool:
        with suppress(ResourceExistsError):
            try:
                self._client.create_entity(entity)
            except ResourceNotFoundError:
                with suppress(ResourceExistsError):
                    self._client.create_table()
                self._client.create_entity(entity)
            return True
        return False

    def _replace(self, entity: dict[str, Any], tag: str) -> bool:
        with suppress(ResourceModifiedError, ResourceNotFoundError):
            unchanged = MatchConditions.IfNotModified
            self._client.update_entity(entity, UpdateMode.REPLACE, etag=tag, match_condition=unchanged)
            return True
        return False

    def _document(self, entity: TableEntity) -> Document:
        if entity["Format"] > FORMAT_VERSION:
            raise FormatVersionError(f"One of {self._place}", entity["Format"])
        body = b"".join(entity[name] for name in sorted(entity) if name.startswith("Body"))
        return Document(entity["Key"], body, str(entity.metadata["etag"]))

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except AzureError as error:
            raise LoadonceError(
                f"Cannot use {self._place}: {error_cause(error)} "
                "Check LOADONCE_STORAGE, and that it may use Table Storage."
            ) from error


def _as_key(text: str) -> str:
    return entity_key(text, _KEY_BYTES)
