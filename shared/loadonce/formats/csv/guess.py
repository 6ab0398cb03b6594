"""Finds a file's dialect and layout, where the config leaves them open."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from loadonce.config.parsers import CsvParser
from loadonce.formats.csv import cells, doubts, headers, samples
from loadonce.formats.csv.cells import Row
from loadonce.formats.csv.dialect import DELIMITERS, LINE_ENDS, Dialect
from loadonce.formats.csv.layout import Layout, bind

_SEPARATOR_HINT = re.compile(rb'"?sep=([^\r\n"])"?[\t,;]*(?:\r\n?|\n)', re.IGNORECASE)
_ANY_DELIMITER = re.compile(f"[{''.join(DELIMITERS)}]")
_BEFORE_FIELD = f"(?<![^{''.join(DELIMITERS)}\\r\\n])"
_SINGLE_QUOTED = re.compile(rf"'(?<![^{''.join(DELIMITERS)}\r\n]')".encode())


def guess(data: bytes, config: CsvParser) -> Layout:
    """`data` is the first lines of a file, in UTF-8."""
    hint = _SEPARATOR_HINT.match(data)
    dialect = _declared_dialect(config)
    plain = replace(dialect, delimiter=",").encode(data) if dialect.line_end else data
    top = hint.end() if hint else 0
    if config.lines_to_skip is not None:
        top = samples.after_lines(plain, 0, config.lines_to_skip)
    body = samples.past(samples.COMMENT_BLOCK, plain, top)
    sample = samples.table_lines(plain, body if body < len(plain) else top)
    if "quote" not in config.model_fields_set and not config.spelled_out and _is_single_quoted(sample):
        dialect = replace(dialect, quote="'")
    delimiter = config.delimiter or (hint[1].decode() if hint else _delimiter(sample, dialect, config))
    dialect = replace(dialect, delimiter=delimiter)

    data = dialect.encode(data)
    if config.lines_to_skip is not None:
        header, start = headers.declared_start(data, dialect, config, config.lines_to_skip)
    else:
        header, start = headers.guessed_start(data, dialect, config, hint.end() if hint else 0)
    rows = [row for row in samples.rows(samples.lines_from(data, start), dialect) if cells.filled(row)]
    if config.trim_if_not_quoted is None and not config.spelled_out and not dialect.stray_quotes:
        first = (
            data[:start].splitlines()[-1] if header and start else data[start : samples.past(samples.LINE, data, start)]
        )
        dialect = replace(dialect, trim=_is_padded(first, dialect))
    names = header and [dialect.restore(name.encode()).decode().strip() for name in header]
    layout = bind(config, dialect, names, rows, data[:start])
    return replace(layout, doubt=doubts.about(layout, rows, config))


def opens_single_quotes(data: bytes) -> bool:
    return b"'" in data and _SINGLE_QUOTED.search(data, 0, samples.BYTES) is not None


def _declared_dialect(config: CsvParser) -> Dialect:
    quote = None if config.quote is None else config.quote or '"'
    escape_is_known = "escape" in config.model_fields_set or config.spelled_out
    return Dialect(
        quote=quote,
        escape=config.escape or None if escape_is_known and config.escape != quote else None,
        trim=bool(config.trim_if_not_quoted),
        stray_quotes=config.accepts_stray_quotes,
        comment=config.comment_line_marker or None,
        null_string=config.null_string,
        line_end=LINE_ENDS.get(config.line_delimiter_recognized or ""),
    )


def _is_single_quoted(sample: str) -> bool:
    if "'" not in sample or re.search(f'{_BEFORE_FIELD}"', sample):
        return False
    ends = "".join(DELIMITERS)
    opened = re.findall(rf"{_BEFORE_FIELD}'(?:(?:[^']|'')*+('(?![^{ends}\r\n])))?", sample)
    # `'007` and `'tis` open no quotes, and a few `'words'` among unquoted text keep theirs.
    if not opened or not all(opened[:-1]) or not opened[0]:
        return False
    needed = re.search(rf"{_BEFORE_FIELD}'[^'{ends}\n]*+[{ends}\n][^']*+'", sample)
    return needed is not None or len(opened) >= max(len(sample.splitlines()) - 1, 2)


def _delimiter(sample: str, dialect: Dialect, config: CsvParser) -> str:
    if config.spelled_out and len(config.columns or ()) in (1, samples.usual_width(samples.rows(sample, dialect))):
        return ","
    present = [delimiter for delimiter in DELIMITERS if delimiter in sample]
    scores = {
        delimiter: _fit(samples.rows(sample, replace(dialect, delimiter=delimiter)), config) for delimiter in present
    }
    best = max(present, key=scores.__getitem__, default=",")
    if not present or scores[best] > 0 or not sample.strip(f"{best} \r\n"):
        return best
    if config.spelled_out:
        return ","
    # One column. Its values may hold commas, so it is split on something that they do not hold.
    unquoted = re.sub(r'"[^"]*"', "", sample)
    return next((delimiter for delimiter in (",", *DELIMITERS) if delimiter not in unquoted), ",")


def _fit(rows: list[list[str]], config: CsvParser) -> float:
    """How much these rows look like a table of several columns. Zero is not at all."""
    opening = next((index for index, row in enumerate(rows) if len(row) > 1 and cells.filled(row)), None)
    if opening is None:
        return 0
    set_apart = not opening or not cells.filled(rows[opening - 1])
    header = rows[opening] if set_apart and cells.is_labels(rows[opening]) else None
    rows = [row for row in rows if cells.filled(row)]
    width = samples.usual_width(rows)
    if header and width == 1 and (not opening or len(rows[-1]) == len(header)):
        width = len(header)
    if width == 1 or (config.spelled_out and width > len(config.columns or ()) * 4):
        return 0
    first = next(index for index, row in enumerate(rows) if len(row) > 1)
    fitting = [row for row in rows[first:] if len(row) == width]
    if first and _is_one_column(rows, first, fitting, header is not None):
        return 0
    covered = (len(fitting) + sum(len(row) > 1 for row in rows)) / len(rows)
    values = list(chain.from_iterable(fitting[:4]))
    whole = sum(not _ANY_DELIMITER.search(value) or cells.kind(value) == "number" for value in values)
    typed = not cells.is_labels(values)
    headed = any(
        cells.is_labels(row) and not _ANY_DELIMITER.search("".join(row)) for row in (rows[0], fitting[0]) if row[1:]
    )
    declared = width == len(config.columns or ())
    return covered + whole / len(values) + (headed + typed) / 2 + declared + min(width, 20) / 200


def _is_one_column(rows: Sequence[Row], first: int, fitting: Sequence[Row], after_gap: bool) -> bool:
    """Under `first` lines of one field: are the delimiters further down just part of the text?"""
    if cells.is_labels(fitting[0]) and cells.header_evidence(fitting[0], fitting[1:]) > 0:
        return False
    prose = all(cell.startswith(" ") for row in fitting for cell in row[1:])
    numbers = all(re.fullmatch(r"-?[\d.]+(,\d+|(,\d{3})+\.\d+)", ",".join(row)) for row in fitting)
    few = len(fitting) < max(2, (len(rows) - first) * 0.8) or first > max(len(fitting), samples.TITLE_LINES_MAX)
    return prose or numbers or (few and not after_gap)


def _is_padded(line: bytes, dialect: Dialect) -> bool:
    """`a, b, c`: a writer that puts a space after each delimiter does so in its first line."""
    if dialect.quote:
        line = re.sub(b"%b.*?%b" % ((re.escape(dialect.quote).encode(),) * 2), b"x", line)
    later = [field for field in line.split(dialect.separator)[1:] if field.strip()]
    return bool(later) and sum(field.startswith(b" ") for field in later) * 2 > len(later)
