"""Spells rows of cells as lines of CSV, a column at a time."""

from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from itertools import chain, compress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CellError

from loadonce import bytewise
from loadonce.errors import BadFileError
from loadonce.formats.xlsx.workbook import UNPACKED_BYTES_MAX

_SPECIAL = ',"\r\n'
_ROWS_MIN = 500
"""With fewer, the cost of each column outweighs the gain, and all cells are spelt as one."""


class Speller:
    def __init__(self, point: str) -> None:
        self._point = point
        self._size = 0
        self.has_three_decimals = False
        """A number such as 1.234 has been spelt, which could be taken for thousands."""

    def lines(self, rows: Sequence[list[Any]]) -> pa.StringArray:
        """Each with its line end."""
        if len(rows) < _ROWS_MIN:
            texts = _quoted(self._column(list(chain.from_iterable(rows))))
            starts = pa.array(range(0, len(texts) + 1, len(rows[0])), pa.int32())
            columns = [pc.binary_join(pa.ListArray.from_arrays(starts, texts), ",")]
        else:
            columns = [_quoted(self._column(cells)) for cells in zip(*rows, strict=True)]
        columns[-1] = bytewise.followed(columns[-1], "\r\n")
        return pc.binary_join_element_wise(*columns, ",")

    def _column(self, cells: Sequence[Any]) -> pa.StringArray:
        kinds = list(map(type, cells))
        if len(distinct := list(set(kinds))) == 1:
            return self._alike(cells, distinct[0])
        parts, places = [], []
        for kind in distinct:
            chosen = [each is kind for each in kinds]
            parts.append(self._alike(list(compress(cells, chosen)), kind))
            places.append(pc.indices_nonzero(pa.array(chosen, pa.bool_())).cast(pa.int64()))
        return pa.concat_arrays(parts).take(pc.inverse_permutation(pa.concat_arrays(places)))

    def _alike(self, cells: Sequence[Any], kind: type) -> pa.StringArray:
        if kind is float:
            texts = self._numbers(pa.array(cells, pa.float64()))
        elif kind is datetime:
            texts = pc.replace_substring(pa.array(cells, pa.timestamp("us")).cast(pa.string()), ".000000", "")
        elif kind in _AS_ARROW:
            texts = pa.array(cells, _AS_ARROW[kind]).cast(pa.string())
        else:
            texts = pa.array(list(map(_SPELLINGS.get(kind, str), cells)), pa.string())
        self._size += texts.nbytes
        if self._size > UNPACKED_BYTES_MAX:
            raise BadFileError(f"Its cells hold more than the limit of {UNPACKED_BYTES_MAX >> 20} MB of text.")
        return texts

    def _numbers(self, values: pa.DoubleArray) -> pa.StringArray:
        texts = values.cast(pa.string())
        if any(bytewise.holds(bytewise.contents(texts), sign) for sign in (b"e", b"0.0000")):
            # Arrow turns to exponents at other sizes than Python: at 11 digits, an id is still exact.
            extreme = pc.match_substring_regex(texts, r"e|0\.0000")
            plain = [repr(value).removesuffix(".0") for value in values.filter(extreme).to_pylist()]
            texts = pc.replace_with_mask(texts, extreme, pa.array(plain, pa.string()))
        if not bytewise.holds(bytewise.contents(texts), b"."):
            return texts
        self.has_three_decimals |= bool(pc.equal(pc.binary_slice(texts.view(pa.binary()), -4, -3), b".").true_count)
        return texts if self._point == "." else pc.replace_substring(texts, ".", self._point)


def _quoted(texts: pa.StringArray) -> pa.StringArray:
    data = bytewise.contents(texts)
    if not (found := [special for special in _SPECIAL if bytewise.holds(data, special.encode())]):
        return texts
    escaped = pc.replace_substring(texts, '"', '""') if '"' in found else texts
    needs_quotes = pc.match_substring_regex(texts, f"[{_SPECIAL}]")
    return pc.if_else(needs_quotes, bytewise.quoted(escaped, '"'), texts)


def _duration(value: timedelta) -> str:
    minutes, rest = divmod(abs(value), timedelta(minutes=1))
    fraction = f".{rest.microseconds:06}".rstrip("0").rstrip(".")
    return f"{'-' * (value < timedelta())}{minutes // 60}:{minutes % 60:02}:{rest.seconds:02}{fraction}"


_AS_ARROW = {str: pa.string(), bool: pa.bool_(), date: pa.date32()}
_SPELLINGS: dict[type, Callable[[Any], str]] = {timedelta: _duration, CellError: lambda error: error.value}
