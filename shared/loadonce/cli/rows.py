"""Prints query results."""

import base64
import csv
import json
import math
import sys
from collections.abc import Callable, Iterator
from datetime import date, time
from decimal import Decimal
from typing import Any

import pyarrow as pa

from loadonce.cli.output import print_table
from loadonce.errors import LoadonceError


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
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(names)
        for batch in reader:
            writer.writerows(zip(*map(_csv_cells, batch.columns), strict=True))
            count += len(batch)
        return count
    template = "{" + ", ".join(_json(name).replace("%", "%%") + ": %s" for name in names) + "}"
    for batch in filter(len, reader):
        lines = map(template.__mod__, zip(*map(_json_cells, batch.columns), strict=True))
        sys.stdout.write("\n".join(lines) + "\n" if style == "jsonl" else (",\n" if count else "[") + ",\n".join(lines))
        count += len(batch)
    if style == "json":
        print("]" if count else "[]")
    return count


def _csv_cells(column: pa.Array) -> list[Any]:
    is_plain = column.type in (pa.string(), pa.float64()) or pa.types.is_integer(column.type)
    return _values(column) if is_plain else _each(_csv_cell, column)


def _json_cells(column: pa.Array) -> list[Any]:
    if pa.types.is_integer(column.type):
        return _values(column.cast(pa.string()).fill_null("null"))
    if column.type == pa.string() and not column.null_count:
        return list(map(json.encoder.encode_basestring, _values(column)))
    return _each(_json, column)


def _each(spell: Callable[[Any], Any], column: pa.Array) -> list[Any]:
    """Values that may repeat are spelled once."""
    if column.type not in (pa.bool_(), pa.date32(), pa.string()) and not pa.types.is_timestamp(column.type):
        return list(map(spell, _values(column)))
    encoded = column.dictionary_encode(null_encoding="encode")
    return list(map(list(map(spell, _values(encoded.dictionary))).__getitem__, encoded.indices.to_pylist()))


def _values(column: pa.Array) -> list[Any]:
    try:
        return list(column.to_pylist())
    except OverflowError:
        raise LoadonceError("A date or time lies outside the years 1 to 9999. Cast its column to VARCHAR.") from None


def _csv_cell(value: Any) -> Any:
    return _json(value) if isinstance(value, list | dict | bool | Decimal) else _as_text(value)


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
