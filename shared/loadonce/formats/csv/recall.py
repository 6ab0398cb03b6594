"""A guess costs more than parsing a small file, so a file that starts like an earlier one takes its layout.

Only what the first lines decide is shared. Charset, escapes, comments and notes are found for each file.
"""

import re
from dataclasses import replace
from functools import lru_cache

from loadonce.config.parsers import CsvParser
from loadonce.formats.csv import cells, guess, stacked
from loadonce.formats.csv.dialect import DELIMITERS, Dialect
from loadonce.formats.csv.layout import Layout

_LINE = re.compile(rb"[^\r\n]*+")
_DIGIT_IN_LINE = re.compile(rb"[^\r\n\d]*+\d")
_REMEMBERED_MAX = 16
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b'\r\n#"\t,;|'))


class Layouts:
    def __init__(self, config: CsvParser) -> None:
        self._config = config
        self._recent: list[tuple[Layout, list[str], bool]] = []
        """Each with the kinds of the cells in its file's first line, and whether its first row had a digit."""

    def of(self, data: bytes) -> Layout:
        for known, kinds, had_digit in self._recent:
            layout = _with_header(known, data) if known.prefix else _without_header(known, kinds, data)
            # A first row that has lost its figures may be a second row of names.
            if layout and _continues_plainly(layout, data) and (not had_digit or _has_digit(layout, data)):
                return layout
        layout = guess.guess(data, self._config)
        if not layout.header:
            names = self._config.known_names.union(name for name, _ in layout.columns)
            self._config = self._config.model_copy(update={"known_names": names})
        if not layout.dialect.stand_ins and _continues_plainly(layout, data):
            latest = layout, _first_kinds(data, layout.dialect), _has_digit(layout, data)
            self._recent = [latest, *self._recent[: _REMEMBERED_MAX - 1]]
        return layout


def _has_digit(layout: Layout, data: bytes) -> bool:
    return _DIGIT_IN_LINE.match(data, len(layout.prefix)) is not None


def _with_header(known: Layout, data: bytes) -> Layout | None:
    if data.startswith(known.prefix):
        return known
    # A preamble often holds the day or the title. The header must still be the same, on the same line.
    cut = known.prefix.rfind(b"\n", 0, -1)
    if cut < 0 or not known.header:
        return None
    header = known.prefix[cut:]
    found = data.find(header, 0, 2 * len(known.prefix) + 256)
    prefix = data[: found + len(header)]
    if found < 0 or _punctuation(prefix) != _punctuation(known.prefix):
        return None
    names = tuple(name.strip() for name in known.dialect.split(header.decode().strip("\r\n")))
    return replace(known, prefix=prefix) if names == known.header else None


def _punctuation(text: bytes) -> bytes:
    return text.translate(None, _NOT_PUNCTUATION)


def _without_header(known: Layout, kinds: list[str], data: bytes) -> Layout | None:
    own = _first_kinds(data, known.dialect)
    pairs = [pair for pair in zip(own, kinds, strict=False) if "empty" not in pair]
    alike = all(mine == theirs for mine, theirs in pairs) and any(mine != "text" for mine, _ in pairs)
    return known if alike and len(own) == len(kinds) and not data.startswith((b"#", b"//")) else None


def line_at(data: bytes, position: int) -> bytes:
    found = _LINE.match(data, position)
    return found[0] if found else b""


def _first_kinds(data: bytes, dialect: Dialect) -> list[str]:
    return [cells.kind(cell) for cell in dialect.split(line_at(data, 0).decode())]


def _continues_plainly(layout: Layout, data: bytes) -> bool:
    """Whether the first row of data gives no reason to think that a guess would find something else."""
    dialect = layout.dialect
    line = line_at(data, len(layout.prefix))
    if stacked.MAY_DESCRIBE.match(line) and stacked.describes_columns(dialect.split(line.decode()), None):
        return False
    if layout.width <= 1:
        fits = bool(line) and not any(delimiter.encode() in data for delimiter in DELIMITERS)
    else:
        fields = line.count(dialect.separator) + 1
        if fields != layout.width:
            fields = len(dialect.split(line.decode()))
        omits_last = fields + 1 == layout.width == layout.fields_min
        fits = (fields == layout.width or omits_last) and not _units(dialect.separator).fullmatch(line)
    return fits and guess.opens_single_quotes(data) == (dialect.quote == "'")


@lru_cache
def _units(separator: bytes) -> re.Pattern[bytes]:
    """A loose test for a row of units: no cell is a number or a word of any length."""
    cell = rb'"?(?:[(\[][^%b]*+|[^\d%b]{0,3}+)"?' % ((re.escape(separator),) * 2)
    return re.compile(b"%b(?:%b%b)*+" % (cell, re.escape(separator), cell))
