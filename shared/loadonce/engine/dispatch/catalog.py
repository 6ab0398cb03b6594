"""The pipelines that a worker serves: `pipelines/*.yml`, the saved ones, and one for each landing folder."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from loadonce.engine import log
from loadonce.engine.dispatch.events import BlobEvent
from loadonce.engine.dispatch.landing import LANDING, NAME_START, Landing
from loadonce.engine.operations.definitions import (
    Definition,
    NotFoundError,
    config_paths,
    named,
    pipelines_folder,
    saved,
)
from loadonce.engine.pipeline import Pipeline
from loadonce.errors import LoadonceError
from loadonce.sources.ignored import hidden_part, is_temporary


class Catalog:
    """Keeps pipelines open between messages, so that connections are reused."""

    def __init__(self, folder: Path = Path("pipelines")) -> None:
        self.folder = pipelines_folder(folder)
        self._open: dict[str, Pipeline] = {}

    def find(self, name: str) -> Definition | None:
        """A landing folder goes by `landing/NAME`, and by `NAME` if that folder exists."""
        if definition := named(name, self.folder):
            return definition
        folder = name.removeprefix(NAME_START)
        landing = None if "/" in folder else self._landing(self._configured())
        return landing.definition(folder) if landing and (folder != name or folder in landing.folders()) else None

    def definition(self, name: str) -> Definition:
        if definition := self.find(name):
            return definition
        raise NotFoundError(f"There is no pipeline {name}, saved or in {self.folder}.")

    def definitions(self) -> list[Definition]:
        """Those that cannot be listed are logged, and stop no other."""
        found = self._configured()
        with suppress(LoadonceError), log.failures(NAME_START):
            if landing := self._landing(found):
                if landing.broken:
                    raise LoadonceError(f"No landing folder loads by default until {landing.broken[0]} is mended.")
                found += filter(None, map(landing.definition, landing.folders()))
        return found

    def pipeline(self, name: str) -> Pipeline:
        return self.open(self.definition(name))

    def open(self, definition: Definition) -> Pipeline:
        # Read each time: a template's date moves on.
        name, config = definition.name, definition.config()
        if name not in self._open or self._open[name].config != config:
            self._open[name] = Pipeline(config)
        return self._open[name]

    def watching(self, events: list[BlobEvent]) -> Iterator[tuple[str, Pipeline, list[BlobEvent]]]:
        """Each watched pipeline that some of the events are for. Logs the landed files that no pipeline takes."""
        definitions = self._configured()
        landing = self._landing(definitions)
        landed = {event: path for event in events if landing and (path := landing.path_of(event))}
        if landing:
            folders = sorted({path.partition("/")[0] for path in landed.values() if "/" in path})
            definitions += filter(None, map(landing.definition, folders))
        for definition in definitions:
            own = []
            with suppress(LoadonceError), log.failures(definition.name):
                pipeline = self.open(definition)
                own = [event for event in events if _is_for(pipeline, event)]
            for event in own:
                landed.pop(event, None)
            if own and pipeline.config.is_watched:
                yield definition.name, pipeline, own
        for path in landed.values():
            if not (path.endswith("/") or is_temporary(path) or hidden_part("/" + path)):
                log.warning(log.FILE_NOT_TAKEN, file=NAME_START + path)

    def _configured(self) -> list[Definition]:
        found = dict(saved().items())
        for name in config_paths(self.folder):
            with suppress(LoadonceError), log.failures(name):
                found[name] = self.definition(name)
        return list(found.values())

    def _landing(self, configured: list[Definition]) -> Landing | None:
        unreadable = config_paths(self.folder).keys() - {each.name for each in configured}
        return Landing(place, configured, unreadable) if (place := os.environ.get(LANDING)) else None


def _is_for(pipeline: Pipeline, event: BlobEvent) -> bool:
    source = pipeline.config.source
    if source.type != "azure_blob_storage" or source.container != event.container:
        return False
    if event.account and not source.source_id and not pipeline.source.address.startswith(f"azure://{event.account}/"):
        return False
    if pipeline.is_own(pipeline.source.store + event.path):
        return False
    if event.path.endswith("/"):
        return any(event.path.startswith(p) or p.startswith(event.path) for p in pipeline.selection.prefixes)
    return pipeline.selection.wants_path(event.path)
