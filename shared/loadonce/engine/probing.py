"""Looks at a source and a table while their config is still being written. Writes nothing."""

import heapq
import os
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from loadonce.columns import name_key, type_name
from loadonce.config.inputs import RemoteOptions
from loadonce.config.pipeline import PipelineConfig
from loadonce.engine.ledger.parcels import parsed_schema
from loadonce.engine.pipeline import Pipeline
from loadonce.errors import ConfigError
from loadonce.formats import decoders, text
from loadonce.model import FileInfo
from loadonce.sources import open_source
from loadonce.targets import open_target

LISTED_MAX = 10_000
_TIMEOUT_SECONDS = 20


class Matches(NamedTuple):
    newest: list[FileInfo]
    files: int
    size: int
    is_partial: bool
    """The listing stopped at `LISTED_MAX`."""
    unsettled: int


class Destination(NamedTuple):
    location: str
    is_in_use: bool


class Retyped(NamedTuple):
    column: str
    settled: str
    declared: str


def impatient(config: PipelineConfig) -> PipelineConfig:
    """For someone who is waiting: the first failure is the answer."""
    source = config.source
    if not isinstance(source, RemoteOptions):
        return config
    return config.with_source(max_connection_retry=0, timeout=min(source.timeout, _TIMEOUT_SECONDS))


def connect(config: PipelineConfig) -> None:
    """Sign in and begin a listing."""
    with Pipeline(config) as pipeline:
        next(pipeline.source.list(pipeline.selection.prefixes[0], lambda folder: False), None)


def matches(config: PipelineConfig, shown: int) -> Matches:
    with Pipeline(config) as pipeline:
        files = list(islice(pipeline.selection.files(), LISTED_MAX))
        newest = heapq.nlargest(shown, files, lambda file: (file.modified, file.path))
        size = sum(file.size for file in files)
        return Matches(newest, len(files), size, len(files) == LISTED_MAX, pipeline.selection.unsettled)


def first_lines(config: PipelineConfig, count: int) -> tuple[str, list[str]] | None:
    """A file's path and the start of its text, whether or not it parses. Raises `BadFileError` if it is binary."""
    with Pipeline(config) as pipeline:
        file = next((file for file in pipeline.selection.files() if file.size), None)
        if file is None:
            return None
        with pipeline.source.open(file) as stream:
            found = decoders.contents(file.path, stream)
            content = found if isinstance(found, decoders.Content) else next(found, None)
            if content is None:
                return None
            chunk = next(text.chunks(content.stream, getattr(config.source.parser, "charset", None)))
    lines = chunk.data.splitlines()[:count]
    return file.path, [text.readable(line.decode(chunk.encoding, "backslashreplace").encode()) for line in lines]


def destination(config: PipelineConfig) -> Destination:
    """Sign in and look for the table. Only a folder can say, untouched, whether it may be written."""
    target = open_target(config.out, open_source)
    if "://" not in target.location:
        folder = Path(target.location)
        nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))  # noqa: PTH110
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise ConfigError(f"{nearest} is not a folder that loadonce may write in. Choose another place.")
    snapshot = target.open()
    return Destination(target.location, bool(snapshot and snapshot.schema))


def retyped(config: PipelineConfig) -> list[Retyped]:
    """The declared columns that the table has with another type. The table's wins, until it is widened to text."""
    with Pipeline(config) as pipeline:
        view = pipeline.ledger.find()
        settled = (parsed_schema(view) if config.filters else view.schema) if view else []
    declared = {name_key(column.name): column.type for column in config.source.parser.columns or []}
    found = (Retyped(each.name, type_name(each.type), declared.get(name_key(each.name), "json")) for each in settled)
    return [each for each in found if each.declared != "json" and not each.settled.startswith(each.declared)]
