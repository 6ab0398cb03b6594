"""Hands Arrow a block of records at a time: part of a large file, or many small files joined."""

import codecs
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from loadonce import bytewise
from loadonce.batch import Failed
from loadonce.formats import limits
from loadonce.formats.csv import quotes
from loadonce.formats.csv.dialect import STAND_IN, Dialect
from loadonce.formats.csv.layout import Layout
from loadonce.formats.text import count_lines, readable

_NEXT_PIECE = "next"
_LINE_WEIGHT_MIN = 24
_STRETCH_BYTES = 32 << 10


@dataclass
class File:
    """What is known of a file as its blocks go by."""

    number: int
    path: str
    rows: int = 0
    fields_min: int | None = None
    """Set once its rows are seen to leave out their last fields."""
    warned: bool = False
    opening: pa.Table | None = None
    """The first block's rows, kept until the last block has been compared with them."""
    unsummed: list[list[list[str]]] | None = None
    """In a report with subtotals: the rows, then the subtotals of each level, that no total has summed yet."""
    found: dict[str, Any] = field(default_factory=dict)
    """Options that were worked out while reading."""


class Piece(NamedTuple):
    """Whole records of one file."""

    file: File
    layout: Layout
    original: bytes
    text: bytes
    """The same lines, as Arrow may read them."""
    line: int
    last: bool
    damaged: bool
    weight: int
    lines: int
    japanese: bool = False
    """The bytes are still Windows-31J."""
    unchecked: bool = False
    """A whole small file, whose quotes are checked with the rest of its block."""


class Misfit(NamedTuple):
    """A record with another number of fields, or a marker."""

    record: int
    fields: int
    text: str


def line_weight(layout: Layout) -> int:
    """The least that a line counts for in a block: even an empty one takes memory in every column."""
    return max(layout.width, _LINE_WEIGHT_MIN)


def gather(pieces: Iterable[Piece | Failed]) -> Iterator[list[Piece] | Failed]:
    """Runs of pieces with one layout, each of about a block."""
    run: list[Piece] = []
    size = 0
    for piece in pieces:
        if isinstance(piece, Failed):
            run = [other for other in run if other.file.number != piece.file]
            yield piece
            continue
        if run and (piece.japanese or (run[0].layout is not piece.layout and run[0].layout != piece.layout)):
            yield run
            run, size = [], 0
        run.append(piece)
        size += piece.weight
        if size >= limits.BLOCK_BYTES or not piece.last or piece.japanese:
            yield run
            run, size = [], 0
    if run:
        yield run


class _Lines:
    """Finds lines by number, splitting only the stretch of text that holds them."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._offsets, self._firsts = [0], [0]
        while (start := self._offsets[-1]) < len(data):
            self._offsets.append(data.find(b"\n", start + _STRETCH_BYTES) + 1 or len(data))
            self._firsts.append(self._firsts[-1] + count_lines(data[start : self._offsets[-1]]))
        self.count = self._firsts[-1] + (not data.endswith((b"\n", b"\r")))
        self._split: dict[int, list[bytes]] = {}

    def text(self, first: int, end: int) -> bytes:
        return b"".join(map(self._line, range(first, end)))

    def _line(self, number: int) -> bytes:
        index = min(bisect_right(self._firsts, number), len(self._firsts) - 1) - 1
        if index not in self._split:
            stretch = self._data[self._offsets[index] : self._offsets[index + 1]]
            self._split[index] = stretch.splitlines(keepends=True)
        return b"".join(self._split[index][(place := number - self._firsts[index]) : place + 1])


class Block:
    """Each record of the pieces, numbered from 0, is a row of `table`, a misfit or the end of a piece."""

    def __init__(self, pieces: list[Piece], table: pa.Table, misfits: list[Misfit]) -> None:
        self.pieces = pieces
        self.layout = pieces[0].layout
        self.table = table
        marker = self.layout.dialect.marker(_NEXT_PIECE, self.layout.width).decode()
        self.misfits = [misfit for misfit in misfits if misfit.text != marker]
        self.ends = [misfit.record for misfit in misfits if misfit.text == marker]
        self.ends.append(len(table) + len(misfits))
        self.absent = [misfit.record for misfit in misfits]
        """The records that are not in `table`."""
        self._lines: dict[int, _Lines] = {}

    def piece_of(self, record: int) -> int:
        return bisect_right(self.ends, record)

    def record(self, position: int) -> int:
        return record_at(position, self.absent)

    def start(self, piece: int) -> int:
        return self.ends[piece - 1] + 1 if piece else 0

    def locate(self, record: int) -> tuple[int, str]:
        """A record's line number and raw text."""
        index = self.piece_of(record)
        piece = self.pieces[index]
        if index not in self._lines:
            self._lines[index] = _Lines(piece.original)
        lines, start = self._lines[index], self.start(index)
        first, end = record - start, record - start + 1
        if lines.count != self.ends[index] - start:
            above = self._breaks_before(start)
            first += self._breaks_before(record) - above
            end += self._breaks_before(record + 1) - above
        raw = lines.text(first, end).removesuffix(b"\n").removesuffix(b"\r")
        if piece.japanese:
            raw = raw.decode("cp932").encode()
        return piece.line + first, readable(self.layout.dialect.restore(raw))

    def _breaks_before(self, record: int) -> int:
        """How many line breaks lie inside the earlier records."""
        in_rows, in_misfits = self._breaks
        position = record - bisect_right(self.absent, record - 1)
        misfits = bisect_right(self.misfits, record - 1, key=lambda misfit: misfit.record)
        return (in_rows[position - 1].as_py() if position else 0) + in_misfits[misfits]

    @cached_property
    def _breaks(self) -> tuple[pa.Array, list[int]]:
        counts = [pa.repeat(0, len(self.table))]
        for column in self.table.columns:
            if holds(column, b"\n") or holds(column, b"\r"):
                lf, cr, crlf = (count_each(column, end) for end in (b"\n", b"\r", b"\r\n"))
                counts.append(pc.subtract(pc.add(lf, cr), crlf))
        in_misfits = [0]
        for misfit in self.misfits:
            in_misfits.append(in_misfits[-1] + len((misfit.text + ".").encode().splitlines()) - 1)
        return pc.cumulative_sum(reduce(pc.add, counts)), in_misfits


def record_at(position: int, absent: list[int]) -> int:
    """The record of a table's row, given the records that the table lacks."""
    return position + bisect_right(range(len(absent)), position, key=lambda index: absent[index] - index)


def holds(column: pa.ChunkedArray, part: bytes) -> bool:
    """A quick test of a text column's bytes, which may span two values."""
    return any(bytewise.holds(bytewise.contents(chunk), part) for chunk in column.chunks)


def count_each(column: pa.ChunkedArray, part: bytes) -> pa.ChunkedArray:
    return pa.chunked_array([bytewise.count_each(chunk, part) for chunk in column.chunks if len(chunk)], pa.int64())


def parse(pieces: list[Piece], pad: bool) -> Block | None:
    """With `pad`, missing trailing fields are null. None if an unchecked piece needs scanning."""
    layout = pieces[0].layout
    marker = layout.dialect.marker(_NEXT_PIECE, layout.width) + b"\n"
    parts: list[bytes] = []
    for piece in pieces[:-1]:
        ended = not piece.text or piece.text.endswith((b"\n", b"\r"))
        parts += (piece.text, marker if ended else b"\n" + marker)
    text = b"".join([*parts, pieces[-1].text])
    unchecked = any(piece.unchecked for piece in pieces)
    if unchecked and not quotes.scanner(layout.dialect, layout.width).is_well_formed(text, 0, len(text)):
        return None
    block = Block(pieces, *read_records(text, layout.dialect, layout.width, pad))
    # A marker goes missing where a quote that one file left open is closed in the next.
    if len(block.ends) == len(pieces):
        return block
    if not unchecked:
        raise RuntimeError(f"A block of {len(pieces)} files was parsed as {len(block.ends)}")
    return None


def read_records(
    text: bytes, dialect: Dialect, width: int, pad: bool, strict: bool = False
) -> tuple[pa.Table, list[Misfit]]:
    """With `strict`, a misfit raises `ArrowInvalid`."""
    names, conversion = _text_columns(width, dialect.null_string, dialect.trim)
    if not text:
        return pa.table([pa.array([], pa.string())] * width, names), []
    misfits: list[Misfit] = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        misfits.append(Misfit(row.number - 1, row.actual_columns, row.text))
        return "skip"

    if not text.endswith((b"\n", b"\r")):
        text += b"\n"  # Otherwise Arrow takes a final empty field for a quoted one.
    if text.startswith(codecs.BOM_UTF8):
        text = codecs.BOM_UTF8 + text  # Arrow removes one, and this one is data.
    parsing = arrow_csv.ParseOptions(
        delimiter=dialect.separator.decode(),
        quote_char=dialect.quote or False,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=None if strict else set_aside,
        pad_short_rows=pad,
    )
    reading = arrow_csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names)
    return arrow_csv.read_csv(pa.BufferReader(text), reading, parsing, conversion), misfits


@lru_cache
def _text_columns(width: int, null_string: str | None, trim: bool) -> tuple[list[str], Any]:
    # With `trim`, `null_string` is compared later, to the trimmed value.
    later = trim and null_string is not None
    return list(map(str, range(width))), arrow_csv.ConvertOptions(
        check_utf8=False,
        default_column_type=pa.string(),
        null_values=[null_string or ""],
        strings_can_be_null=not later,
        quoted_strings_can_be_null=null_string is not None,
    )


def finish_values(table: pa.Table, dialect: Dialect) -> pa.Table:
    """Trims, and puts back what `Dialect.encode` and the scanner had replaced."""
    if not dialect.restorations:
        return table
    null = pa.scalar(None, pa.string())
    columns = []
    for column in table.columns:
        if dialect.trim:
            trimmed = pc.ascii_trim(column, " ")
            if dialect.null_string is not None:
                column = pc.if_else(pc.equal(trimmed, dialect.null_string), null, trimmed)
            else:
                spaces = pc.and_(pc.equal(trimmed, ""), pc.not_equal(column, ""))
                column = pc.if_else(spaces, null, trimmed) if pc.any(spaces).as_py() else trimmed
        if holds(column, STAND_IN) or (dialect.stand_ins and holds(column, dialect.separator)):
            for old, new in dialect.restorations:
                column = pc.replace_substring(column, old, new)
        columns.append(column)
    return pa.table(columns, table.column_names)
