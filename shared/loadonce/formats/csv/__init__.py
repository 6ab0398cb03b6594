"""Delimited text.

`guess` or `recall` finds a file's layout, `quotes` cuts its text into well-formed pieces, `blocks` has Arrow parse
them on threads, and `rows` numbers the rows and accounts for every other record.
"""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from loadonce.batch import Batch, Failed
from loadonce.config.parsers import CsvParser
from loadonce.errors import BadFileError, UnclearHeaderError
from loadonce.formats import limits, text
from loadonce.formats.base import Input
from loadonce.formats.csv import blocks, japanese, preamble, quotes, rows, swallowed
from loadonce.formats.csv.blocks import Block, File, Piece
from loadonce.formats.csv.dialect import LINE_ENDS, Dialect
from loadonce.formats.csv.layout import Layout
from loadonce.formats.csv.recall import Layouts
from loadonce.formats.text import Chunk
from loadonce.parallel import in_turns, ordered_map

_log = logging.getLogger(__name__)
_MANY_FILES = 50


class Csv:
    def __init__(self, config: CsvParser) -> None:
        self._config = config
        self._finds_escape = "escape" not in config.model_fields_set and not config.spelled_out
        self._line_end = LINE_ENDS.get(config.line_delimiter_recognized or "")
        self._layouts = Layouts(config)
        self._trusts_quotes = "quotes_in_quoted_fields" in config.model_fields_set
        self._doubts: set[str] = set()

    def parse(self, inputs: Iterable[Input], threads: int) -> Iterator[Batch | Failed]:
        runs = in_turns(blocks.gather(self._pieces_of_all(inputs)), _is_many_files)
        for parsed in ordered_map(self._parse_run, runs, threads):
            for block in parsed:
                yield block if isinstance(block, Failed) else rows.settle(block, self._config)

    def describe(self, sample: Input) -> dict[str, Any]:
        file = File(sample.number, sample.path)
        chunks = text.chunks(sample.stream, self._config.charset, self._line_end)
        first, layout, _ = self._opening(chunks)
        data = first.data
        for block in self._parse_run(list(self._pieces_from(file, first, layout, iter(())))):
            if isinstance(block, Block):
                layout = block.layout
                rows.settle(block, self._config)
        line_end = re.search(rb"\r\n?|\n", data)
        dialect = layout.dialect
        found: dict[str, Any] = {"type": "csv"}
        # ASCII says nothing of the rest of this file, or of the next one.
        if not data.isascii() or first.charset != "utf-8" or first.last:
            found["charset"] = text.java_name(first.charset)
        found |= {
            "newline": next((name for name, end in LINE_ENDS.items() if line_end and end == line_end[0]), "LF"),
            "delimiter": dialect.delimiter,
            "quote": dialect.quote,
            "escape": dialect.escape or dialect.quote,
            "trim_if_not_quoted": dialect.trim,
        }
        if self._config.header_line is None:
            found["skip_header_lines"] = first.line - 1 + len(layout.prefix.splitlines())
        return found | file.found

    def _pieces_of_all(self, inputs: Iterable[Input]) -> Iterator[Piece | Failed]:
        for number, path, stream in inputs:
            try:
                chunks = text.chunks(stream, self._config.charset, self._line_end)
                yield from self._pieces(File(number, path), chunks)
            except BadFileError as error:
                yield Failed(number, str(error), isinstance(error, UnclearHeaderError))

    def _opening(self, chunks: Iterator[Chunk]) -> tuple[Chunk, Layout, Iterator[Chunk]]:
        """The chunk in which the data starts, in UTF-8, with its layout and the chunks after it."""
        first = next(chunks)
        if first.encoding != "utf-8":
            first = first._replace(data=first.utf8(), encoding="utf-8")
        layout = self._layouts.of(first.data)
        return (first, layout, chunks) if first.last else preamble.read_past(first, layout, chunks, self._config)

    def _pieces(self, file: File, chunks: Iterator[Chunk]) -> Iterator[Piece]:
        return self._pieces_from(file, *self._opening(chunks))

    def _pieces_from(self, file: File, first: Chunk, layout: Layout, chunks: Iterator[Chunk]) -> Iterator[Piece]:
        if not layout.width:
            return
        if first.damaged and any(text.UNDECODED in name for name, _ in layout.columns):
            raise BadFileError("Its header has bytes that are not UTF-8. Set `charset` to the file's own.")
        above = len(layout.prefix.splitlines())
        if layout.doubt and layout.doubt not in self._doubts:
            self._doubts.add(layout.doubt)
            _log.warning("%s, and any file like it: %s", file.path, layout.doubt)
        if (line := first.line + above) > 2:
            _log.info("%s: the data starts on line %d.", file.path, line)
        body = layout.dialect.encode(first.data)[len(layout.prefix) :]
        weight = max(len(body), first.lines * blocks.line_weight(layout))
        is_small = first.last and weight <= limits.BLOCK_BYTES
        if is_small and quotes.scanner(layout.dialect, layout.width).reads_plainly(body):
            lines = max(first.lines - above, 0) + _ends_open(body)
            yield Piece(file, layout, body, body, line, True, first.damaged, weight, lines, unchecked=True)
            return
        first = first._replace(data=body, line=line, lines=first.lines - above)
        later = (_encoded(chunk, layout.dialect) for chunk in chunks)
        yield from self._cut(file, layout, chain([first], later))

    def _cut(self, file: File, layout: Layout, chunks: Iterable[Chunk]) -> Iterator[Piece]:
        """Pieces that end where a record does, from chunks that are encoded for the dialect."""
        line_weight = blocks.line_weight(layout)
        lines_max = 2 * limits.BLOCK_BYTES // line_weight + 1
        rest, damaged = b"", False
        for chunk in chain.from_iterable(whole.split(lines_max) for whole in chunks):
            if not (rest or chunk.last or chunk.data.lstrip(b"\r\n")):
                continue
            dialect = layout.dialect
            scanner = quotes.scanner(dialect, layout.width)
            weight = max(len(chunk.data), chunk.lines * line_weight)
            if chunk.encoding == "cp932" and not rest and japanese.can_wait(dialect, data := chunk.data):
                lines = chunk.lines + _ends_open(data)
                yield Piece(file, layout, data, data, chunk.line, chunk.last, False, weight, lines, japanese=True)
                continue
            data = rest + chunk.utf8()
            line = chunk.line - text.count_lines(rest)
            damaged = chunk.damaged or (damaged and bool(rest))
            scanned = scanner.scan(data, chunk.last)
            if scanned.bad_records and self._finds_escape and not dialect.escape and b"\\" in data:
                escaping = replace(dialect, escape="\\")
                again = quotes.scanner(escaping, layout.width).scan(data, chunk.last)
                if again.bad_records < scanned.bad_records:
                    layout, scanned = replace(layout, dialect=escaping), again
            rest = data[scanned.end :]
            lines = chunk.line + chunk.lines - line - text.count_lines(rest) + _ends_open(scanned.text)
            yield Piece(file, layout, data[: scanned.end], scanned.text, line, chunk.last, damaged, weight, lines)

    def _parse_run(self, run: list[Piece] | Failed) -> list[Block | Failed]:
        if isinstance(run, Failed) or not run:
            return [run] if isinstance(run, Failed) else []
        if run[0].japanese:
            with suppress(ValueError):
                if not any(swallowed.rows_holding_rows(decoded := japanese.parse(run[0]))):
                    return [decoded]
            return self._parse_run(japanese.transcoded(run[0]))
        if block := self._parse_block(run):
            return [block]
        checked = blocks.gather(chain.from_iterable(map(self._checked, run)))
        return list(chain.from_iterable(map(self._parse_run, checked)))

    def _checked(self, piece: Piece) -> Iterable[Piece]:
        if not piece.unchecked:
            return [piece]
        whole = Chunk(piece.text, piece.line, text.count_lines(piece.text), True, "utf-8", "utf-8", piece.damaged)
        return self._cut(piece.file, piece.layout, [whole])

    def _parse_block(self, run: list[Piece]) -> Block | None:
        # Arrow's padding spares a call for each short row, and would turn a closing note into a row.
        config, block = self._config, None
        pad = bool(config.allow_optional_columns and config.spelled_out and not config.skip_closing_notes)
        if not pad and len(run) == 1 and not run[0].last and (fields_min := run[0].file.fields_min):
            padded = blocks.parse(run, pad=True)
            block = padded if padded and not padded.table.column(fields_min - 1).null_count else None
        block = block or blocks.parse(run, pad)
        freed = block and swallowed.free_rows(block, self._trusts_quotes)
        return blocks.parse(freed, pad) if freed else block


def _is_many_files(run: list[Piece] | Failed) -> bool:
    return not isinstance(run, Failed) and len(run) >= _MANY_FILES


def _ends_open(data: bytes) -> bool:
    return bool(data) and not data.endswith((b"\n", b"\r"))


def _encoded(chunk: Chunk, dialect: Dialect) -> Chunk:
    return chunk._replace(data=dialect.encode(chunk.utf8()), encoding="utf-8") if dialect.stand_ins else chunk
