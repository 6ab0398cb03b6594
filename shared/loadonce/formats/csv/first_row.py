"""Whether a table's first row is its header. Taking a row for one would lose it, so that needs evidence."""

import re
from collections.abc import Sequence, Set

from loadonce.columns import name_key
from loadonce.errors import UnclearHeaderError
from loadonce.formats.csv import cells
from loadonce.formats.csv.cells import Row

_NO_FIGURE = ("absent", "missing", "unknown", "pending", "tbd", "tba", "?", "--", "不明", "なし", "未定", "欠席")
_ROWS_FOR_A_HABIT = 8


def is_header(row: Row, below: Sequence[Row]) -> bool | None:
    """None if the file does not show."""
    if len(row) == 1 and below and all(len(other) > 1 for other in below[:3]):
        return False
    evidence = cells.header_evidence(["" if cell.strip().lower() in _NO_FIGURE else cell for cell in row], below)
    if evidence > 2:
        return True
    others = [other for other in below if len(other) == len(row) and other != row and cells.filled(other)]
    if evidence < 0:
        return _numbers_its_columns(row, others)
    if evidence:
        return cells.has_usual_name(row) or not any(_is_code_like(*column) for column in _columns(row, others))
    if not cells.is_labels(row) or cells.filled(row) * 2 < max(map(cells.filled, below[:3]), default=0):
        return False
    return _heads_text(row, others)


def settle(row: Row, known: Set[str], above: int) -> bool:
    """Whether an unclear row under `above` lines is a header, by the `known` keys of the table's columns."""
    names = {name_key(cell) for cell in row if cell.strip()}
    if len(names & known) * 2 > len(names):
        return True
    if all(f"c{index}" in known for index in range(len(row))):
        return False
    raise UnclearHeaderError(
        f"Line {above + 1} may be the header or a row of data: it is all text, like the lines under it. "
        f"In `parser`, set `skip_header_lines` to {above} if it is data, or to {above + 1} if it is the header. "
        "If you have no config, `loadonce guess SOURCE -o load.yml` starts one."
    )


def _heads_text(row: Row, others: Sequence[Row]) -> bool | None:
    from loadonce.formats.csv import vocabulary

    columns = _columns(row, others)
    recurring = sum(_numbered(cell) in map(_numbered, values) for cell, values in columns)
    if recurring * 2 >= len(columns):
        return False
    names = sum(map(vocabulary.is_name, row))
    # A list of settings has a name in every row.
    rivals = [sum(map(vocabulary.is_name, other)) >= names for other in others[:_ROWS_FOR_A_HABIT]]
    if names and not (rivals and all(rivals)):
        return True
    if any(cell in values or _is_code_like(cell, values) for cell, values in columns):
        return False
    if sum(vocabulary.may_be_name(cell) or _stands_out(cell, values) for cell, values in columns) * 2 > len(columns):
        return True
    if any(_shares_pattern(*column) for column in columns):
        return False
    for cell, values in columns:
        is_only_name = cell.isalpha() and vocabulary.may_be_name(cell) and not any(map(vocabulary.may_be_name, values))
        if len(set(values)) >= _ROWS_FOR_A_HABIT and (is_only_name or _breaks_habit(cell, values)):
            return True
    return None


def _columns(row: Row, others: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Each filled cell, with the values under it."""
    columns = ([cell.strip() for cell in column] for column in zip(row, *others, strict=True))
    return [(cell, list(filter(None, values))) for cell, *values in columns if cell]


def _numbered(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _is_code_like(cell: str, values: Sequence[str]) -> bool:
    """`A01` over `A02` and `A03`."""
    shape = _numbered(cell)
    is_code = "0" in shape and cells.kind(cell) == "text"
    return is_code and len(values) > 1 and all(_numbered(value) == shape for value in values)


def _pattern(cell: str) -> str:
    """`AB-12` gives `AA-0`, and `Mary Lee` gives `a a`."""
    if cell.isupper() and cell.isascii():
        return re.sub("[A-Z]", "A", _numbered(cell))
    return re.sub(r"[^\W\d_]+", "a", _numbered(cell))


def _shares_pattern(cell: str, values: Sequence[str]) -> bool:
    """Whether the whole column is codes, paths, host names or the like, and the cell is one more."""
    pattern = _pattern(cell)
    return len(values) > 1 and bool(pattern.strip("a _")) and set(map(_pattern, values)) == {pattern}


def _breaks_habit(cell: str, values: Sequence[str]) -> bool:
    """Whether the cell is plain words over codes, or one word over phrases."""
    own = set(_pattern(cell))
    shared = set("0 ./-:@").intersection(*map(_pattern, values))
    return own <= set("aA_ ") and bool(shared - own)


def _stands_out(cell: str, values: Sequence[str]) -> bool:
    """Whether the cell is written as names often are, and no value under it is."""
    styles = (
        str.islower,
        lambda text: text.isupper() and len(text) > 4,
        lambda text: "_" in text,
        lambda text: any("a" <= letter <= "z" for letter in text.lower()),
    )
    return bool(values) and any(style(cell) and not any(map(style, values)) for style in styles)


def _numbers_its_columns(row: Row, others: Sequence[Row]) -> bool:
    """`country,2027` or `shop,1,2,3`: a name, then a year or the numbers of days or months."""
    if not others or not cells.has_usual_name(row[:1]) or any(cells.has_usual_name(other[:1]) for other in others):
        return False
    if len(row) == 2:
        return cells.kind(row[1]) == "year" and all(cells.kind(other[1]) != "year" for other in others)
    return len(row) > 3 and list(row[1:]) == [str(number) for number in range(1, len(row))]
