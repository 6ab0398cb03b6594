"""Whether a row's figures are the sums of the rows above it."""

import re
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from itertools import product

from loadonce.formats.csv import cells
from loadonce.formats.csv.cells import Row

_FIGURES = ("number", "year")


def adds_up(row: Row, columns: Sequence[Sequence[str | None]], is_whole: bool = True) -> bool:
    """Whether one of the row's numbers is the sum of its column, give or take their rounding.

    Of a large file only the first rows are at hand. No single row outweighs all those together.
    """
    totals = [(cell, column) for cell, column in zip(row, columns, strict=False) if cells.kind(cell) in _FIGURES]
    for (cell, column), point in product(totals, ".,"):
        try:
            total, *values = (_number(str(text), point) for text in (cell, *column) if _is_value(text))
        except InvalidOperation:
            continue
        if not is_whole:
            if len(values) >= 100 and abs(total) >= sum(map(abs, values)) > 0:
                return True
        elif total or len(totals) == 1:
            digits = int(total.as_tuple().exponent)
            slack = min(Decimal(len(values)).scaleb(digits) / 2, abs(total) / 200) if digits < 0 else 0
            if abs(sum(values) - total) <= slack:
                return True
    return False


def _is_value(text: str | None) -> bool:
    return bool(text) and (str(text)[-1].isdigit() or cells.kind(str(text)) != "empty")


def _number(text: str, point: str) -> Decimal:
    thousands = "," if point == "." else r"\."
    plain = re.sub(rf"[\s'$€£¥￥円)]|{thousands}(?=\d{{3}}(?!\d))", "", text).replace(point, ".")
    return Decimal(re.sub(r"^[(▲−]", "-", plain))
