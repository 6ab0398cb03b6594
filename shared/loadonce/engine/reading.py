"""From files to the rows that a table would get: parse, type, filter. Runs, guesses and previews share it."""

from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from loadonce import formats
from loadonce.batch import Batch, Failed, Reject, rows_by_file
from loadonce.columns import JSON_TEXT, LITERAL, Typer, name_key, unify
from loadonce.config.columns import TypingOptions
from loadonce.config.pipeline import PipelineConfig
from loadonce.errors import MissingColumnError
from loadonce.filters import build_chain
from loadonce.formats.base import Input
from loadonce.parallel import ahead, ordered_map
from loadonce.redaction import aliased, reveal_aliases, with_aliases_of

if TYPE_CHECKING:
    from loadonce.engine.merging.rows import ChangeRows


class Schemas(NamedTuple):
    """The columns before the filters and after them. With no filters, the two are the same."""

    parsed: pa.Schema
    output: pa.Schema

    def equals(self, other: "Schemas") -> bool:
        return all(own.equals(theirs, check_metadata=True) for own, theirs in zip(self, other, strict=True))


NO_COLUMNS = Schemas(pa.schema([]), pa.schema([]))


class Typed(NamedTuple):
    batch: Batch
    parsed: pa.Schema
    rows_read: Counter[int]
    """By file: its rows in this batch, with those that were rejected or filtered out."""
    fatal: Sequence[Reject] = ()
    """The rejects that `stop_on_invalid_record` turns into failures of their files."""
    missing: MissingColumnError | None = None
    """If set, the batch is empty, and is to be read again once the columns of all files are known."""


class RowReader:
    """Reads one pack of files. Column types only widen as it goes."""

    def __init__(
        self,
        config: PipelineConfig,
        settled: Schemas,
        provisional: Schemas,
        started: datetime,
        changes: "ChangeRows | None" = None,
        partition_by: Sequence[str] = (),
    ) -> None:
        """`changes` is given in merge mode."""
        self._config = config
        self._changes = changes
        self._known = [*settled.parsed, *provisional.parsed]
        internal = {"known_names": frozenset(name_key(field.name) for field in self._known)}
        self._parser = config.source.parser.model_copy(update=internal | ({"mark_absent": True} if changes else {}))
        as_text = [pa.field(name, pa.string()) for name in (changes.control_columns if changes else ())]
        self._settled, self._provisional = settled.parsed, unify(provisional.parsed, pa.schema(as_text))
        self._typer = Typer(self._parser, self._settled, self._provisional)
        self._last_parsed = NO_COLUMNS.parsed
        self._labels = set(map(name_key, (*partition_by, *(changes.keys if changes else ()))))
        if config.filters:
            self._filter = build_chain(config.filters, started, config.source.parser)
            self._output_typer = Typer(TypingOptions(), settled.output, provisional.output)

    def read(
        self, inputs: Iterable[Input], paths: Sequence[str], threads: int = 1
    ) -> Generator[Typed | Failed, None, None]:
        """`paths` holds each input's path, by its number."""
        parsed = formats.read(inputs, self._parser, self._config.source.decoders, threads)

        def finish(item: Batch | Failed) -> Typed | Failed:
            return item if isinstance(item, Failed) else self._finish(item, paths)

        if threads <= 1:
            return ordered_map(finish, parsed, 1)
        # Inflating is one thread's whole job, and writing is the caller's.
        parsed = ahead(parsed, 2)
        if self._config.filters:
            return ordered_map(finish, parsed, threads)
        # Typing goes on while the caller writes a row group, which is some four blocks.
        return ahead(ordered_map(finish, parsed, threads // 2), 4)

    def _finish(self, batch: Batch, paths: Sequence[str]) -> Typed:
        rows_read = rows_by_file(batch.file) + Counter(reject.file for reject in batch.rejects)
        batch, marks = self._changes.set_marks_aside(batch) if self._changes else (batch, None)
        batch = self._typed(batch)
        parsed, before_filters = batch.table.schema, len(batch.rejects)
        self._learn(parsed)
        if self._config.filters and parsed:
            try:
                batch = self._filtered(self._with_known_columns(batch), paths)
            except MissingColumnError as error:
                nothing = Batch(pa.table({}), batch.file[:0], batch.row[:0], batch.locate)
                return Typed(nothing, parsed, rows_read, missing=error)
            batch = self._output_typer.apply(batch.with_table(_as_typed(batch.table)))
        if self._changes and marks:
            known = [field.name for field in self._known] if self._config.filters else []
            batch = self._changes.describe(batch, marks, parsed.names, known)
            parsed = parsed if self._config.filters else self._changes.without_controls(parsed)
        filters_stop = any(getattr(each, "stop_on_invalid_record", False) for each in self._config.filters)
        first_fatal = (
            0 if self._parser.stop_on_invalid_record else before_filters if filters_stop else len(batch.rejects)
        )
        return Typed(batch, parsed, rows_read, batch.rejects[first_fatal:])

    def _filtered(self, batch: Batch, paths: Sequence[str]) -> Batch:
        """The filters see real paths, which their errors may quote."""
        if not aliased:
            return self._filter(batch, paths)
        batch = self._filter(batch, list(map(reveal_aliases, paths)))
        rejects = [each._replace(reason=with_aliases_of(paths[each.file], each.reason)) for each in batch.rejects]
        return replace(batch, rejects=rejects)

    def _learn(self, parsed: pa.Schema) -> None:
        """Later batches start from these types. A lost update among threads costs only time."""
        if not parsed.equals(self._last_parsed, check_metadata=True):
            self._last_parsed, self._provisional = parsed, unify(self._provisional, parsed)
            self._typer = Typer(self._parser, self._settled, self._provisional)

    def _typed(self, batch: Batch) -> Batch:
        """As numbers, the labels 1.1 and 1.10 would be one, so labels with fractions stay text."""
        typed = self._typer.apply(batch)
        labels = [field for field in typed.table.schema if name_key(field.name) in self._labels] if self._labels else []
        if as_text := [pa.field(field.name, pa.string()) for field in labels if pa.types.is_floating(field.type)]:
            return Typer(self._parser, self._settled, unify(self._provisional, pa.schema(as_text))).apply(batch)
        return typed

    def _with_known_columns(self, batch: Batch) -> Batch:
        table = batch.table
        for field in self._known:
            if field.name not in table.schema.names:
                table = table.append_column(field, pa.nulls(len(batch.row), field.type))
        return batch.with_table(table)


def _as_typed(table: pa.Table) -> pa.Table:
    """Text that comes out of the filters is meant as text, and is not inferred a second time."""
    fields = [
        field.with_metadata({**(field.metadata or {}), **LITERAL})
        if pa.types.is_string(field.type) and not JSON_TEXT.items() <= (field.metadata or {}).items()
        else field
        for field in table.schema
    ]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))
