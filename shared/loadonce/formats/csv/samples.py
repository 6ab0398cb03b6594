"""The few lines of a file that a guess looks at."""

import re
from collections import Counter
from collections.abc import Sequence

from loadonce.formats.csv import cells
from loadonce.formats.csv.cells import Row
from loadonce.formats.csv.dialect import DELIMITERS, Dialect

BYTES = 8 << 10
ROWS = 40
TITLE_LINES_MAX = 3
"""With no gap under them and nothing but text in the table, more lines than this may be rows."""
LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n|\Z)")
COMMENT_BLOCK = re.compile(rb'(?:(?:"?#|//)[^\r\n]*+(?:\r\n?|\n)?|[ \t,;|]*+(?:\r\n?|\n))*+')


def past(pattern: re.Pattern[bytes], data: bytes, position: int) -> int:
    found = pattern.match(data, position)
    return found.end() if found else position


def after_lines(data: bytes, position: int, count: int) -> int:
    while count and position < len(data):
        position, count = past(LINE, data, position), count - 1
    return position


def lines_from(data: bytes, start: int) -> str:
    return data[start : after_lines(data, min(start + BYTES, len(data)), 4)].decode()


def table_lines(data: bytes, start: int) -> str:
    """Lines of the table, which lie further down if a long preamble has fewer delimiters than the end."""
    sample = lines_from(data, start)
    lines = sample.encode().splitlines()[:ROWS]
    opening = _delimiter_counts(lines)
    numbered = sum(line[:1].isdigit() for line in lines) * 4 > len(lines)
    if len(lines) < 12 or numbered or (usual := opening[len(opening) // 2]) > 1:
        return sample
    closing = _delimiter_counts(data[max(start, len(data) - BYTES) :].splitlines()[-12:])
    if len(closing) < 2 or closing[-2] <= usual:
        return sample
    ends = "".join(DELIMITERS)
    line = rf"(?:[^{ends}\r\n]*+[{ends}](?! )){{{usual + 1}}}[^\r\n]*+"
    table = re.compile(rf"(?<![^\r\n]){line}[\r\n]++{line}".encode()).search(data, start)
    is_far = table and table.start() >= after_lines(data, start, 8)
    return lines_from(data, table.start()) if table and is_far else sample


def _delimiter_counts(lines: Sequence[bytes]) -> list[int]:
    delimiters = "".join(DELIMITERS).encode()
    return sorted(len(line) - len(line.translate(None, delimiters)) for line in lines)


def rows(text: str, dialect: Dialect) -> list[list[str]]:
    records = dialect.records(text)
    if dialect.comment:
        records = [record for record in records if not record.startswith(dialect.comment)]
    return [dialect.split(record.rstrip("\r\n")) for record in records[:ROWS]]


def usual_width(table: Sequence[Row]) -> int:
    """Rows of one field count for little: they are as likely to be titles, notes or damage."""
    widths = Counter(len(row) for row in table if cells.filled(row))
    if widths[1] and widths.total() - widths[1] > 1:
        widths[1] = widths[1] // 8
    return max(widths, key=lambda width: (widths[width], width), default=1)
