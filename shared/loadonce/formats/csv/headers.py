"""Finds the header, and where the data starts, under any titles, comments and other preamble."""

from collections.abc import Sequence

from loadonce.config.parsers import CsvParser
from loadonce.formats import limits
from loadonce.formats.csv import cells, first_row, samples, stacked
from loadonce.formats.csv.cells import Row
from loadonce.formats.csv.dialect import Dialect
from loadonce.formats.csv.layout import holds_declared_names


def declared_start(data: bytes, dialect: Dialect, config: CsvParser, lines: int) -> tuple[Row | None, int]:
    """The header is the last skipped row or, if only a preamble was skipped, the first of the others."""
    start = samples.after_lines(data, 0, lines)
    skipped = [record for record in dialect.records(data[:start].decode()) if record.strip()]
    above = [dialect.split(record.rstrip("\r\n")) for record in skipped[-2:]]
    if named := next((row for row in above if holds_declared_names(row, config)), None):
        return named, start
    if not lines:
        return None, 0
    if config.columns:
        return _named_header(data, dialect, config, start) or (above[-1] if above else None, start)
    if lines > 1 and (found := _table_start(data, dialect, 0))[0] and found[1] == start:
        return found
    below = samples.rows(samples.lines_from(data, start), dialect)
    if above and not _is_comment(above[-1]) and (len(above[-1]) >= samples.usual_width(below) or not below):
        return above[-1], start
    return guessed_start(data, dialect, config, start)


def _named_header(data: bytes, dialect: Dialect, config: CsvParser, top: int) -> tuple[Row, int] | None:
    """A header that holds the declared names, with nothing but a preamble above it."""
    header, start = _table_start(data, dialect, top)
    if header and holds_declared_names(header, config):
        return header, start
    start = samples.past(samples.COMMENT_BLOCK, data, top)
    for record in dialect.records(samples.lines_from(data, start))[:1]:
        if holds_declared_names(first := dialect.split(record.rstrip("\r\n")), config):
            return first, start + len(record.encode())
    return None


def guessed_start(data: bytes, dialect: Dialect, config: CsvParser, top: int) -> tuple[Row | None, int]:
    if config.columns and (named := _named_header(data, dialect, config, top)):
        return named
    if config.spelled_out:
        return None, top
    return _table_start(data, dialect, top, config)


def _is_comment(row: Row) -> bool:
    return row[0].startswith(("# ", "##", "#==", "#--", "// ", "///"))


def _table_start(data: bytes, dialect: Dialect, top: int, config: CsvParser | None = None) -> tuple[Row | None, int]:
    """The header, if there is one, and the offset of the first line below it.

    Without `config`, a row that may be the header is given, for the caller to check.
    """
    body = samples.past(samples.COMMENT_BLOCK, data, top)
    width = samples.usual_width(samples.rows(samples.table_lines(data, body if body < len(data) else top), dialect))
    offsets, rows = _opening_rows(data, dialect, top, body, width)
    comments = sum(offset < body for offset in offsets[:-1])
    first = _past_comments(rows, comments, width)
    first = _past_preamble(rows, first, width)
    if first == len(rows):
        return None, offsets[first]
    last = stacked.last_row(rows, first)
    below = rows[last + 1 : last + 41]
    is_header = last > first or first_row.is_header(rows[first], below)
    if is_header is None and config and len(rows[first]) <= limits.COLUMNS_MAX:
        above = len(data[: offsets[first]].splitlines())
        is_header = config.lines_to_skip is None and first_row.settle(rows[first], config.known_names, above)
    if is_header is False:
        return None, offsets[first]
    end = last + 1
    while end < min(len(rows), last + 3) and stacked.describes_columns(rows[end], rows[end + 1 : end + 41]):
        end += 1
    return stacked.with_groups(rows[:last], rows[last]), offsets[end]


def _opening_rows(data: bytes, dialect: Dialect, top: int, body: int, width: int) -> tuple[list[int], list[list[str]]]:
    """The rows from `top` until well into the table, and the offset of each and of their end."""
    # A comment may hold an odd quote, so each is a line.
    records = [line.decode() for line in data[top:body].splitlines(keepends=True)]
    rows = [dialect.split(record.rstrip("\r\n")) for record in records]
    size = samples.BYTES
    while True:
        end = samples.after_lines(data, min(body + size, len(data)), 4)
        taken, fitting = [], 0
        for record in dialect.records(data[body:end].decode()):
            skipped = dialect.comment and record.startswith(dialect.comment)
            taken.append((record, [""] if skipped else dialect.split(record.rstrip("\r\n"))))
            row = taken[-1][1]
            # A spreadsheet pads its titles to the table's width.
            if (fitting := fitting + (len(row) >= width and cells.filled(row) >= min(width - 1, 2))) == samples.ROWS:
                break
        if fitting > 3 or end == len(data):
            break
        size *= 8
    offsets = [top]
    for record in records + [record for record, _ in taken]:
        offsets.append(offsets[-1] + len(record.encode()))
    return offsets, rows + [row for _, row in taken]


def _past_comments(rows: Sequence[Row], comments: int, width: int) -> int:
    """The last lines of a leading `#` block may be a header (`#,name`) or data (`#ff0000,red`)."""

    def is_typed_header(index: int) -> bool:
        return index < len(rows) and cells.header_evidence(rows[index], rows[index + 1 : index + 41]) > 0

    def is_full(index: int) -> bool:
        return len(rows[index]) >= width and cells.filled(rows[index]) >= min(width, 2)

    end = comments
    while end and comments == len(rows) and not cells.filled(rows[end - 1]):
        end -= 1
    if not end or is_typed_header(comments) or not is_full(end - 1):
        return comments
    if is_typed_header(end - 1) and (width > 1 or not _is_comment(rows[end - 1])):
        return end - 1
    if _is_comment(rows[end - 1]):
        return comments
    return next(index for index in range(end) if is_full(index) and not _is_comment(rows[index]))


def _past_preamble(rows: Sequence[Row], top: int, width: int) -> int:
    """The first row of the table. Lines above it are passed over only if it is clear where it starts."""
    top = next((index for index in range(top, len(rows)) if cells.filled(rows[index])), len(rows))
    used = max(map(cells.filled, rows[top:]), default=0)
    if top == len(rows) or _opens_table(rows[top], rows[top + 1 : top + 41], width, used):
        return top
    only_titles = True
    for index in range(top, len(rows)):
        row, below = rows[index], rows[index + 1 : index + 41]
        if not (count := cells.filled(row)):
            continue
        if index > top and len(row) >= width and count >= min(used, 2):
            after_gap = not cells.filled(rows[index - 1])
            set_apart = after_gap or (only_titles and index - top <= samples.TITLE_LINES_MAX)
            if cells.header_evidence(row, below) > 0 or (set_apart and cells.is_labels(row) and count * 2 > used):
                if _heads_table(row, below):
                    return index
            elif after_gap and only_titles and len(rows[top]) < width:
                return index
        if count > 1 and not row[0].rstrip().endswith(":"):
            if cells.kind(row[0]) not in ("text", "empty") or (len(row) >= width and count * 4 > used * 3):
                return top
            only_titles = False
        elif count == 1 and cells.kind(row[0]) in ("number", "code"):
            return top
    return top


def _opens_table(row: Row, below: Sequence[Row], width: int, used: int) -> bool:
    """`used` is the most cells that any row fills."""
    count = cells.filled(row)
    if count >= used or (count > 1 and len(row) >= width and _heads_table(row, below)):
        return not (used <= 2 and _is_title(row, below))
    # A small table of figures above a wider one is data too.
    figures = [other for other in below[:2] if cells.filled(other) == count and cells.kind(other[-1]) == "number"]
    is_table = len(figures) == 2 or (cells.are_usual_names(row) and bool(below) and cells.filled(below[0]) == count)
    return count > 1 and cells.is_labels(row) and is_table and not row[0].rstrip().endswith(":")


def _heads_table(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row with gaps is the table's first, and not a row of group names or details above it."""
    following = next((index for index, other in enumerate(below) if cells.filled(other) > cells.filled(row)), None)
    if following is None or cells.header_evidence(below[following], below[following + 1 :]) <= 0:
        return True
    # A row with surplus fields among rows as wide as this one is damage, not the real header.
    if len(below[following]) > len(row) == samples.usual_width(below):
        return True
    # A table of labelled rows leaves just its corner empty.
    is_corner = cells.filled(row[1:]) + 1 == len(set(row)) == len(below[following])
    return is_corner and not cells.has_usual_name(below[following])


def _is_title(row: Row, below: Sequence[Row]) -> bool:
    """In a table of one or two columns a title is as wide as a row, and is told by the gap under it."""
    gap = next((index for index, other in enumerate(below[:8]) if not cells.filled(other)), None)
    if gap is None or not all(cells.kind(other[0]) == "text" for other in (row, *below[:gap])):
        return False
    rest = [other for other in below[gap:] if cells.filled(other)]
    labelled = len(row) == 1 or row[0].rstrip().endswith(":")
    return labelled and bool(rest) and cells.is_labels(rest[0]) and cells.header_evidence(rest[0], rest[1:]) > 0
