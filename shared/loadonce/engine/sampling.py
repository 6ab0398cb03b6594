"""Reads the beginnings of a few files as a run would, and writes nothing."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import TypeVar

import pyarrow as pa

from loadonce import clock, formats
from loadonce.batch import Batch, Failed
from loadonce.columns import NOTE, settle
from loadonce.config.pipeline import PipelineConfig
from loadonce.engine.agreement import NEVER_AGREED, PASSES_MAX, agree
from loadonce.engine.pipeline import Pipeline
from loadonce.engine.reading import NO_COLUMNS, RowReader, Schemas, Typed
from loadonce.errors import BadFileError, FileChangedError, FileUnavailableError, LoadonceError
from loadonce.formats.base import Input
from loadonce.model import FileInfo

FILES_MAX = 12
_BATCHES_A_FILE = 2
Item = TypeVar("Item")


@dataclass(frozen=True)
class Sample:
    schema: pa.Schema
    batches: list[Batch]
    failures: dict[str, str]
    """The reason for each file that cannot be read."""
    has_unclear_header: bool
    """Whether `skip_header_lines` would mend one of the failures."""

    def notes(self) -> list[str]:
        return [note.decode() for field in self.schema if (note := (field.metadata or {}).get(NOTE))]

    def table(self) -> pa.Table:
        """All its rows, with null for the columns that a file lacks."""
        schema = pa.schema(field.with_nullable(True) for field in settle(self.schema))
        tables = [schema.empty_table(), *(batch.table for batch in self.batches)]
        return pa.concat_tables(tables, promote_options="default").cast(schema)


class Sampler:
    def __init__(self, pipeline: Pipeline, is_input: Callable[[FileInfo], bool] = lambda file: True) -> None:
        self._source = pipeline.source
        files = sorted(filter(is_input, pipeline.selection.files()))
        files = files[: pipeline.config.source.total_file_count_limit]
        if not files:
            raise LoadonceError("No file matches the source, so there is nothing to read. Check its path.")
        filled = [file for file in files if file.size] or files
        # Files change over time, so these span the names from first to last.
        places = {round(n * (len(filled) - 1) / (FILES_MAX - 1)) for n in range(FILES_MAX)}
        self.files = [filled[place] for place in sorted(places)]
        self.paths = [file.path for file in self.files]
        self.is_partial = len(self.files) < len(filled)
        """Whether some files or rows were left unread."""

    def each(self, read: Callable[[Input], Iterable[Item | Failed]]) -> Iterator[Item | Failed]:
        """What `read` gives for each file, or only `Failed` for a bad one."""
        for number, file in enumerate(self.files):
            try:
                with self._source.open(file) as stream:
                    items = list(read(Input(number, file.path, stream)))
            except (BadFileError, FileChangedError, FileUnavailableError) as error:
                items = [Failed(number, str(error))]
            yield from [item for item in items if isinstance(item, Failed)][:1] or items

    def parsed(self, config: PipelineConfig) -> list[Batch]:
        """The batches of `read`, before they are typed."""
        source = config.source
        items = self.each(lambda file: self._head(formats.read([file], source.parser, source.decoders, 1)))
        return [item for item in items if isinstance(item, Batch)]

    def read(self, config: PipelineConfig, settled: Schemas = NO_COLUMNS) -> Sample:
        provisional = NO_COLUMNS
        for again in range(PASSES_MAX):
            items = self._read_once(RowReader(config, settled, provisional, datetime.fromtimestamp(clock.now(), UTC)))
            typed = [item for item in items if isinstance(item, Typed)]
            missing = next((item.missing for item in typed if item.missing), None)
            if missing and again:
                raise missing
            used = [Schemas(item.parsed, item.batch.table.schema) for item in typed]
            provisional, stale = agree(Schemas(provisional.parsed, settled.output), [used], [0] if missing else [])
            if not stale:
                failed = [item for item in items if isinstance(item, Failed)]
                failures = {self.paths[item.file]: item.reason for item in failed}
                is_unclear = any(item.is_header_unclear for item in failed)
                return Sample(provisional.output, [item.batch for item in typed], failures, is_unclear)
        raise LoadonceError(NEVER_AGREED)

    def _read_once(self, reader: RowReader) -> list[Typed | Failed]:
        return list(self.each(lambda file: self._head(reader.read([file], self.paths))))

    def _head(self, items: Iterator[Item]) -> Iterator[Item]:
        """Counts batches, not bytes, so that a file's sample ends at the same row before and after typing."""
        yield from islice(items, _BATCHES_A_FILE)
        self.is_partial |= next(items, None) is not None
