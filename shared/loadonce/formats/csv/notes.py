"""Notes and totals under a table, and repeats of its header. In doubt a line is data, or a reject."""

import logging
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.formats.csv import cells
from loadonce.formats.csv.cells import Row
from loadonce.formats.csv.tally import Tally

_log = logging.getLogger(__name__)

_NOTE_START = re.compile(
    r"(?i:(?:data )?(?:sources?|notes?|totals?|generated|exported|created|printed)\s*:"
    r"|(?:report )?(?:generated|exported|printed) (?:on|by|at) |end of (?:report|file|data)|copyright (?:©|\(c\)|\d)"
    r"|\(?\d+ (?:rows?|records?)(?: \w+ed| found| in \w+.*)?\W*$)"
    r"|\*+ ?\w.* |```|©|※|[(（]?(?:注|出典|出所|資料|備考)[\d０-９]*[)）:： ]"
)
_TOTAL = re.compile(r"(?i:(?:grand )?totals?:?|sum|合計|総計|総合計|計)")
_MAY_CLOSE = re.compile(f'"?(?:{_NOTE_START.pattern}|{_TOTAL.pattern})')
_UNCHECKED_TOTAL = (
    "It looks like a totals row, but its figures do not show that it is. To load it, set `skip_closing_notes: false`."
)
_SKIPPED = "%s: line %d is skipped as a note or total: %s (`skip_closing_notes: false` keeps it)"
_MAY_BE_NAMES = ("Total", "TOTAL", "total", "Sum", "sum", "SUM")
_KEI = "計".encode()
_OPENING_ROWS = 10_000
_LINE_BYTES = 4096
_CLOSING_LINES_MAX = 50


def skip_repeated_headers(tally: Tally) -> None:
    """Files that were concatenated hold their header again."""
    header = tally.layout.header
    if not header or len(header) != tally.layout.width:
        return

    def is_name(index: int) -> pa.ChunkedArray:
        same = pc.equal(tally.table.column(index), header[index])
        return same.fill_null(not header[index]) if same.null_count else same

    for record in tally.mark(tally.every_cell(is_name), None):
        tally.file(record).found["skip_closing_notes"] = True


def skip_closing_notes(tally: Tally) -> None:
    for index, piece in enumerate(tally.block.pieces):
        end = tally.block.ends[index]
        file = piece.file
        has_notes = piece.last and (end - 1 in tally.fates or _may_end_in_note(tally, piece.text))
        # A report with subtotals ends in one, but a large file's end comes too late.
        is_opening = (has_notes or not piece.last) and not file.opening
        if file.unsummed or (is_opening and _speaks_of_totals(piece.text)):
            from loadonce.formats.csv import subtotals

            subtotals.skip(tally, index)
        if has_notes:
            _skip_notes_of(tally, index)
        if piece.last:
            file.opening = file.unsummed = None
        elif not file.opening:
            file.opening = tally.rows_of(index)[:_OPENING_ROWS]


def _speaks_of_totals(text: bytes) -> bool:
    return b"otal" in text or b"OTAL" in text or _KEI in text


def _may_end_in_note(tally: Tally, text: bytes) -> bool:
    separator = tally.dialect.separator
    line = text[-_LINE_BYTES:].rstrip(b"\r\n").rpartition(b"\n")[2].rpartition(b"\r")[2]
    if line.endswith((separator * (tally.layout.fields_min - 1), b'""')) or line.startswith(separator):
        return True
    return _speaks_of_totals(line) or _MAY_CLOSE.match(line[:80].decode(errors="replace")) is not None


def _skip_notes_of(tally: Tally, piece: int) -> None:
    start, end = tally.block.start(piece), tally.block.ends[piece]
    closing: list[tuple[int, list[str]]] = []
    for record in range(end - 1, max(start, end - _CLOSING_LINES_MAX) - 1, -1):
        row = _cells(tally, record)
        is_full = len(row) >= tally.layout.fields_min and cells.filled(row) > 1
        if is_full and not _TOTAL.fullmatch(row[_first_filled(row)].strip()):
            break
        closing.insert(0, (record, row))
    if not closing:
        return
    file, first = tally.block.pieces[piece].file, tally.position(start)
    above = file.opening or tally.table.slice(first, tally.position(closing[0][0]) - first)
    last_rows = [[value for value in column[-100:].to_pylist() if value] for column in above.columns]
    margin = next((index for index, values in enumerate(last_rows) if values), None)
    after_gap = False
    for record, row in closing if margin is not None else ():
        if not cells.filled(row):
            after_gap = True
            continue
        place = _first_filled(row)
        label, labels = row[place].strip(), last_rows[place] if place < len(last_rows) else []
        if _TOTAL.fullmatch(label) and not any(map(_TOTAL.fullmatch, labels)):
            from loadonce.formats.csv.sums import adds_up

            figures = [column.to_pylist() if cell else () for cell, column in zip(row, above.columns, strict=False)]
            if not adds_up(row, figures, is_whole=file.opening is None):
                is_text = cells.column_kinds([[value] for value in labels]) == ["text"]
                if file.opening or not (is_text and label in _MAY_BE_NAMES and place == margin):
                    tally.fates.setdefault(record, _UNCHECKED_TOTAL)
                continue
            is_like_a_row = True
        elif place <= (margin or 0) and _is_note(row, tally.layout.fields_min, after_gap, last_rows[margin or 0]):
            is_like_a_row = record not in tally.fates and not after_gap
        else:
            continue
        tally.fates[record] = None
        file.found["skip_closing_notes"] = after_gap = True
        level = logging.WARNING if is_like_a_row else logging.INFO
        _log.log(level, _SKIPPED, file.path, *tally.block.locate(record))


def _first_filled(row: Row) -> int:
    return next(index for index, cell in enumerate(row) if cell.strip())


def _cells(tally: Tally, record: int) -> list[str]:
    if record in tally.fates and tally.fates[record] is None:
        return [""]
    if tally.position(record + 1) == tally.position(record):
        return tally.dialect.split(tally.dialect.encode(tally.block.locate(record)[1].encode()).decode())
    position = tally.position(record)
    return [column[position].as_py() or "" for column in tally.table.columns]


def _is_note(row: Row, width: int, after_gap: bool, first_column: Sequence[str]) -> bool:
    """`first_column` holds some values of the rows above."""
    text = row[_first_filled(row)].strip()
    lone = cells.filled(row) == 1
    if width == 1 or not (lone or len(row) < width) or cells.kind(text) != "text":
        return False
    if _NOTE_START.match(text):
        return not any(_NOTE_START.match(value) for value in first_column)
    if not after_gap or not lone:
        return False
    words = len(text.split()) if text.isascii() else len(text) // 3
    if all(cells.kind(value) != "text" for value in first_column):
        return words > 1
    return words > 2 + max(len(value.split()) if value.isascii() else len(value) // 3 for value in first_column)
