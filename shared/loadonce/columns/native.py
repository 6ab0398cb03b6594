"""Columns that come with a type of their own."""

import base64
import datetime
import decimal
import json
import math
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.bytewise import followed
from loadonce.columns.arrays import per_distinct
from loadonce.columns.schemas import DECIMAL_DIGITS_MAX
from loadonce.columns.times import is_in_range, plain_times

_STRINGS = (pa.large_string(), pa.string_view())
_BINARIES = (pa.large_binary(), pa.binary_view())


def unwrapped(values: pa.Array) -> pa.Array:
    """The same values without Arrow's alternative encodings."""
    kind = values.type
    if isinstance(kind, pa.BaseExtensionType):
        if kind == pa.uuid():
            return pa.array([value and str(value) for value in values.to_pylist()], pa.string())
        return unwrapped(values.storage)
    if pa.types.is_dictionary(kind):
        return unwrapped(values.dictionary_decode())
    if kind in _STRINGS:
        return values.cast(pa.string())
    if kind in _BINARIES or pa.types.is_fixed_size_binary(kind):
        return values.cast(pa.binary())
    if pa.types.is_map(kind):
        return values.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
    if pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return values.cast(pa.list_(kind.value_field))
    return values


def storable(values: pa.Array, zone: datetime.tzinfo, truncate: bool) -> pa.Array | None:
    """Scalars in the type that a table stores them as, or None if it has none that holds them all."""
    kind = values.type
    try:
        if pa.types.is_integer(kind):
            return values.cast(pa.int64())
        if pa.types.is_floating(kind):
            return values.cast(pa.float64())
        if pa.types.is_decimal(kind):
            scale = min(max(kind.scale, 0), DECIMAL_DIGITS_MAX)
            precision = min(max(kind.precision - kind.scale, 0) + scale, DECIMAL_DIGITS_MAX)
            return values.cast(pa.decimal128(precision, scale))
        if pa.types.is_date(kind):
            dates = values.cast(pa.date32())
            return dates if is_in_range(dates) else None
        if pa.types.is_timestamp(kind):
            options = pc.CastOptions(pa.timestamp("us", kind.tz), allow_time_truncate=truncate)
            return plain_times(values.cast(options=options), zone)
    except pa.ArrowInvalid:
        return None
    return values if kind in (pa.bool_(), pa.binary()) else None


def to_text(values: pa.Array) -> pa.Array:
    """Any values as text that says the same. Bytes that are not UTF-8 become null."""
    kind = values.type
    if pa.types.is_nested(kind):
        return to_json(values)
    if kind == pa.binary():
        return per_distinct(values, _decoded, pa.string())
    if pa.types.is_duration(kind):
        return pc.binary_join_element_wise(values.cast(pa.int64()).cast(pa.string()), kind.unit, " ")
    if pa.types.is_timestamp(kind) and kind.tz:
        return followed(values.view(pa.timestamp(kind.unit)).cast(pa.string()), "Z")
    return values.cast(pa.string())


def _decoded(value: bytes) -> str | None:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return None


def to_json(values: pa.Array) -> pa.Array:
    items = values.cast(_times_as_text(values.type)).to_pylist()
    return pa.array([None if item is None else _dumps(item) for item in items], pa.string())


def _times_as_text(kind: pa.DataType) -> pa.DataType:
    """Python's own times would lose nanoseconds."""
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(_times_as_text(field.type)) for field in kind)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_times_as_text(kind.value_type))
    return pa.string() if pa.types.is_temporal(kind) else kind


def _dumps(item: Any) -> str:
    if isinstance(item, dict):
        return "{" + ",".join(f"{_dumps(key)}:{_dumps(value)}" for key, value in item.items()) + "}"
    if isinstance(item, list | tuple):
        return "[" + ",".join(map(_dumps, item)) + "]"
    if isinstance(item, decimal.Decimal):
        return str(item)
    if isinstance(item, bytes):
        item = base64.b64encode(item).decode()
    if isinstance(item, float) and not math.isfinite(item):
        item = json.dumps(item)
    return json.dumps(item, ensure_ascii=False, default=str)


def valid_json(texts: pa.Array) -> pa.Array:
    """`texts`, null where one is not a JSON document."""

    def checked(text: str) -> str | None:
        try:
            json.loads(text, strict=False, parse_int=str)
        except (ValueError, RecursionError):
            return None
        return text

    return per_distinct(texts, checked, pa.string())
