"""Prints query results."""

import base64
import json
import math
import sys
from collections.abc import Iterator
from datetime import date, time
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.bytewise import followed
from loadonce.cli.output import print_table
from loadonce.config.files import FileFormat
from loadonce.errors import LoadonceError
from loadonce.targets.lines import delimited_lines, in_json, json_lines
from loadonce.targets.texts import as_text

_CSV = FileFormat()
_TIMES = (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC"))
_USUAL = (pa.string(), pa.bool_(), pa.float64(), *_TIMES)
_IN_DIGITS = (1e-4, 1e10)
"""Neither Arrow nor Python writes a double of this size with an exponent."""


def print_rows(reader: pa.RecordBatchReader, style: str) -> int:
    """`style` is table, csv, jsonl or json. Returns the number of rows."""
    names, count = reader.schema.names, 0
    if style == "table":
        rows = (row for batch in reader for row in zip(*map(_values, batch.columns), strict=True))
        return print_table(
            names,
            ([_json(value) if isinstance(value, list | dict) else value for value in row] for row in rows),
        )
    if style == "csv":
        _print(delimited_lines(pa.table([[name] for name in names], names), _CSV, "\n"))
    for batch in filter(len, reader):
        table = pa.Table.from_batches([batch])
        if style == "csv":
            _print(delimited_lines(table, _CSV, "\n", _spelled))
        elif style == "jsonl":
            _print(json_lines(table, "\n", _spelled_in_json, " "))
        else:
            _print(json_lines(table, ",\n", _spelled_in_json, " ")[:-2], ",\n" if count else "[")
        count += len(batch)
    if style == "json":
        print("]" if count else "[]")
    return count


def _print(utf8: memoryview, start: str = "") -> None:
    sys.stdout.write(start + str(utf8, "utf-8"))


def _is_usual(kind: pa.DataType) -> bool:
    """The values of other types go through Python one by one."""
    return bool(kind in _USUAL or pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def _spelled(column: pa.Array) -> pa.StringArray:
    """As Python spells them."""
    if not _is_usual(column.type):
        return pa.array(map(_text, _values(column)), pa.string())
    if column.type not in _TIMES:
        return _doubles(column) if column.type == pa.float64() else as_text(column)
    # Refuses the years that Python cannot hold, as the table style does.
    _values(pa.array(pc.min_max(column).values()))
    texts = as_text(column)
    return pc.replace_substring(texts, "Z", "+00:00") if getattr(column.type, "tz", None) else texts


def _spelled_in_json(column: pa.Array) -> tuple[pa.StringArray, str]:
    if _is_usual(column.type):
        return in_json(column, _spelled(column))
    return pa.array(map(_json, _values(column)), pa.string()), ""


def _doubles(numbers: pa.Array) -> pa.StringArray:
    texts, sizes = as_text(numbers), pc.if_else(pc.equal(numbers, 0), 1.0, pc.abs(numbers))
    texts = pc.if_else(pc.equal(numbers, pc.floor(numbers)), followed(texts, ".0"), texts)
    is_usual = pc.and_(pc.greater_equal(sizes, _IN_DIGITS[0]), pc.less(sizes, _IN_DIGITS[1]))
    is_odd = pc.invert(is_usual).fill_null(False)
    odd = pa.array(map(repr, numbers.filter(is_odd).to_pylist()), pa.string())
    return pc.replace_with_mask(texts, is_odd, odd) if len(odd) else texts


def _values(column: pa.Array) -> list[Any]:
    try:
        return list(column.to_pylist())
    except (OverflowError, ValueError):
        raise LoadonceError(
            "A date or time lies outside the years 1 to 9999, or has nanoseconds. Cast its column to VARCHAR."
        ) from None


def _text(value: Any) -> str | None:
    if isinstance(value, list | dict | bool):
        return _json(value)
    return None if value is None else str(_as_text(value))


def _as_text(value: Any) -> Any:
    if isinstance(value, date | time):
        return value.isoformat()
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value


def _object(items: Iterator[tuple[str, Any]]) -> str:
    return "{" + ", ".join(f"{_json(name)}: {_json(value)}" for name, value in items) + "}"


def _json(value: Any) -> str:
    """Unlike `json.dumps`, keeps every digit of a decimal and never writes a bare NaN."""
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, dict):
        return _object(iter(value.items()))
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_json, value)) + "]"
    if isinstance(value, float) and not math.isfinite(value):
        value = json.dumps(value)
    elif isinstance(value, float):
        return repr(value)
    return json.dumps(_as_text(value), ensure_ascii=False, default=str)
