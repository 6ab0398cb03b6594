"""Finds the landed files that no pipeline takes, whether or not their events came."""

import os
from contextlib import suppress
from itertools import islice

from loadonce import clock
from loadonce.config.loading import build_config
from loadonce.config.urls import source_options
from loadonce.engine import log
from loadonce.engine.dispatch.landing import LANDING, NAME_START
from loadonce.engine.operations.definitions import Definition
from loadonce.engine.pipeline import Pipeline
from loadonce.registry.shelves import Shelf
from loadonce.sources.base import MissingSourceError

_CHECKED = Shelf("strays", float)
_CHECK_SECONDS = 24 * 3600
_REPORTED_MAX = 100
_GRACE_SECONDS = 600
"""A newer file may lie in a folder that `definitions` does not know yet."""


def report_strays(definitions: list[Definition]) -> None:
    """Once a day, for the files that came since the last time."""
    if not (place := os.environ.get(LANDING)):
        return
    now, since = clock.now() - _GRACE_SECONDS, _CHECKED.get("landing") or 0
    if now - since < _CHECK_SECONDS or not _CHECKED.change("landing", lambda at: now if (at or 0) == since else None):
        return
    with Pipeline(build_config({"in": source_options(place)}, LANDING)) as landing, suppress(MissingSourceError):
        root = landing.selection.prefixes[0].rstrip("/")
        root += "/" * bool(root)
        taken: tuple[str, ...] = ()
        for definition in definitions:
            if definition.outline.source.type == landing.config.source.type:
                taken += _places(definition, landing.source.store + root)
        recent = (file for file in landing.selection.files() if since <= file.modified < now)
        strays = (file for file in recent if not landing.key(file).startswith(taken))
        for file in islice(strays, _REPORTED_MAX):
            log.warning(log.FILE_NOT_TAKEN, file=NAME_START + file.path.removeprefix(root))


def _places(definition: Definition, root: str) -> tuple[str, ...]:
    with Pipeline(definition.config()) as pipeline:
        places = pipeline.places
    if definition.is_dated:
        # Its other dates lie beside today's.
        return tuple(root + each.removeprefix(root).partition("/")[0].rstrip("0123456789-") for each in places)
    return tuple(places)
