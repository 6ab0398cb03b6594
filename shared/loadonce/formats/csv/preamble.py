"""Preambles that go on past a file's first chunk."""

import re
from collections.abc import Iterator

from loadonce.config.parsers import CsvParser
from loadonce.errors import BadFileError
from loadonce.formats import limits
from loadonce.formats.csv import guess, samples
from loadonce.formats.csv.dialect import DELIMITERS, LINE_ENDS
from loadonce.formats.csv.layout import Layout
from loadonce.formats.text import Chunk, count_lines

# Empty lines, and comments that cannot be rows as `#f00,red` can.
_NO_ROWS = rb'(?:[ \t,;|\r\n]*[\r\n]|"?(?:#|//)(?:[ #/][^\r\n]*+|[^\t,;|\r\n]*+)[\r\n])*+'
_TO_TAB = bytes.maketrans("".join(DELIMITERS).encode(), b"\t" * len(DELIMITERS))
_PROSE_CELLS_MAX = 2


def read_past(
    first: Chunk, layout: Layout, later: Iterator[Chunk], config: CsvParser
) -> tuple[Chunk, Layout, Iterator[Chunk]]:
    """The chunk in which the data starts, its layout, and the chunks after it. `first` is in UTF-8.

    Of a long preamble only the first line and the last lines are kept, and the chunk is numbered for the latter.
    """
    line_end = LINE_ENDS.get(config.line_delimiter_recognized or "")
    margin, skip = limits.HEAD_BYTES // 16, config.lines_to_skip
    while not first.last and layout.prefix and len(first.data) - len(layout.prefix) < margin:
        following = next(later)
        data = first.data + following.utf8()
        end = max(len(layout.prefix), samples.past(re.compile(_NO_ROWS), data, 0))
        top, cut = (_next_line(data, position, line_end) for position in (0, max(end - margin - samples.BYTES, 0)))
        if cut < end:
            if skip:
                skip = max(skip - (data.count(line_end, top, cut) if line_end else count_lines(data[top:cut])), 1)
                config = config.model_copy(update={"skip_header_lines": skip})
            data = data[:top] + data[cut:]
        lines = count_lines(data)
        line = following.line + following.lines - lines
        damaged = first.damaged or following.damaged
        first = following._replace(data=data, line=line, lines=lines, encoding="utf-8", damaged=damaged)
        layout = guess.guess(data, config)
    if skip is None and not config.columns and not (layout.header and layout.width > 1):
        width = _cells_filled(_tail(first).splitlines()[:4])
        if width <= _PROSE_CELLS_MAX:
            later = _unless_preamble(first, later, width, config)
    return first, layout, later


def _unless_preamble(before: Chunk, later: Iterator[Chunk], width: int, config: CsvParser) -> Iterator[Chunk]:
    """Lines of prose read like a narrow table. If a real one follows, it is too late to take them back."""
    tail = _tail(before)
    for chunk in later:
        previous, tail = tail, _tail(chunk)
        if (widest := _cells_filled(tail.splitlines()[-12:])) > width:
            width = widest
            if above := _header_line(previous + chunk.utf8(), config):
                line = chunk.line - count_lines(previous) + above - 1
                raise BadFileError(
                    f"A table starts on line {line}, under more than {limits.HEAD_BYTES >> 20} MiB of other text. "
                    f"To read it, set `skip_header_lines: {line}` in `parser`."
                )
        yield chunk


def _header_line(data: bytes, config: CsvParser) -> int | None:
    """The line of a header of several columns, if there is one with a preamble above it."""
    try:
        layout = guess.guess(data, config)
    except BadFileError:
        return None
    line = count_lines(layout.prefix)
    # What lies within quotes is a value, however much like a table.
    may_be_quoted = re.search(rb'[\t,;|\r\n]"|"[\t,;|]', layout.prefix.rstrip().rpartition(b"\n")[0])
    return line if layout.header and layout.width > 1 and line > 1 and not may_be_quoted else None


def _tail(chunk: Chunk) -> bytes:
    """Its last lines, in UTF-8."""
    start = len(chunk.data) - samples.BYTES
    return chunk._replace(data=chunk.data[_next_line(chunk.data, start, None) if start > 0 else 0 :]).utf8()


def _next_line(data: bytes, position: int, line_end: bytes | None) -> int:
    if not line_end:
        return samples.past(samples.LINE, data, position)
    found = data.find(line_end, position)
    return found + len(line_end) if found >= 0 else len(data)


def _cells_filled(lines: list[bytes]) -> int:
    """The most in any line, whichever the delimiter."""
    return max((sum(map(bool, line.translate(_TO_TAB).split(b"\t"))) for line in lines), default=0)
