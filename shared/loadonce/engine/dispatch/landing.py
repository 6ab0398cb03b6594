"""The default pipelines: one for each folder in the landing place that no config takes."""

import os
from collections.abc import Iterable

from loadonce.config.azure_table import table_name_for
from loadonce.config.outputs import WAREHOUSE
from loadonce.config.urls import source_options
from loadonce.config.writing import escaped, to_yaml
from loadonce.engine import log
from loadonce.engine.dispatch.events import BlobEvent
from loadonce.engine.operations.definitions import Definition
from loadonce.engine.pipeline import Pipeline
from loadonce.errors import ConfigError, LoadonceError
from loadonce.storage.locations import locate

LANDING = "LOADONCE_LANDING"
DEFAULT_TARGET = "LOADONCE_DEFAULT_TARGET"
NAME_START = "landing/"


class Landing:
    def __init__(self, place: str, configured: Iterable[Definition], unreadable: Iterable[str]) -> None:
        self._place = place
        self._location = locate(place)
        self._root = self._location.key.rstrip("/") + "/"
        self._names: set[str] = set()
        self._tables = [locate(os.environ.get(WAREHOUSE, "warehouse")).key.rstrip("/") + "/"]
        self._prefixes: list[str] = []
        self.broken = list(unreadable)
        """Such a config may be meant for any folder, with filters that a default would skip. So none runs."""
        for definition in configured:
            self._names.add(definition.name)
            try:
                self._note_claims(definition)
            except LoadonceError:
                self.broken.append(definition.name)

    def folders(self) -> list[str]:
        return sorted(self._location.vault.folders())

    def path_of(self, event: BlobEvent) -> str | None:
        """Below the landing place. None if it lies elsewhere, or is hidden, or in a table."""
        account = self._root.split("/")[2] if self._root.startswith("azure://") else ""
        key = f"azure://{event.account or account}/{event.container}/{event.path}"
        path = key.removeprefix(self._root)
        return None if path == key or path.startswith((".", "_")) or key.startswith(tuple(self._tables)) else path

    def definition(self, folder: str) -> Definition | None:
        """None for a folder that is hidden, holds our own tables, or may have a config of its own."""
        key = f"{self._root}{folder}/"
        is_taken = any(key.startswith(each) or each.startswith(key) for each in (*self._tables, *self._prefixes))
        if self.broken or is_taken or folder in self._names or "/" in folder or folder[:1] in ("", ".", "_"):
            return None
        source = source_options(self._place)
        root = source.pop("path", None) or source.get("path_prefix", "")
        source["path_prefix"] = f"{root.rstrip('/')}/{folder}/" if root else f"{folder}/"
        target, name = os.environ.get(DEFAULT_TARGET) or "delta", NAME_START + folder
        try:
            out = {"type": target, "table": table_name_for(folder) if target == "azure_table" else folder}
            definition = Definition(name, "landing", f"{name}/", to_yaml(escaped({"in": source, "out": out})))
            _ = definition.outline
        except ConfigError as error:
            log.warning(log.RUN_FAILED, pipeline=name, reason=str(error))
            return None
        return definition

    def _note_claims(self, definition: Definition) -> None:
        outline = definition.outline
        # Other kinds of source cannot hold the landing place, and some would have to connect to say so.
        if outline.source.type == source_options(self._place)["type"]:
            with Pipeline(definition.config()) as pipeline:
                self._prefixes += pipeline.places
        if outline.out.type in ("delta", "td", "file"):
            with Pipeline(definition.table_config()) as pipeline:
                self._tables.append(pipeline.ledger.target.location.rstrip("/") + "/")
