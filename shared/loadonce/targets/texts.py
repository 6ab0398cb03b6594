"""Values as text that says the same, for targets that have no type for them."""

import base64
import json
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.columns.arrays import Bytes, per_distinct, whole
from loadonce.columns.native import to_text, unwrapped

_BLANK_TO_T = bytes.maketrans(b" ", b"T")


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return unwrapped(whole(column))


def as_text(values: pa.Array) -> pa.StringArray:
    """Times in ISO 8601, decimals with no exponent, bytes in Base64, and lists and structs as JSON."""
    kind = values.type
    if kind == pa.binary():
        return per_distinct(values, lambda value: base64.b64encode(value).decode(), pa.string())
    if pa.types.is_timestamp(kind):
        return _iso(values)
    texts = to_text(values)
    if pa.types.is_decimal(kind) and pc.any(pc.match_substring(texts, "E")).as_py():
        return per_distinct(texts, lambda text: f"{Decimal(text):f}", pa.string())
    return texts


def _iso(times: pa.TimestampArray) -> pa.StringArray:
    with suppress(pa.ArrowInvalid):
        times = times.cast(pa.timestamp("s", times.type.tz))
    texts, unit = Bytes(to_text(times)).translated(_BLANK_TO_T).view(pa.string()), times.type.unit
    return texts if unit == "s" else pc.replace_substring(texts, "." + "0" * {"ms": 3, "us": 6, "ns": 9}[unit], "")


def from_json(texts: Iterable[str | None], kind: pa.DataType) -> pa.Array:
    """Lists, structs or maps back from their JSON, with every digit of their numbers."""
    return _typed([text and json.loads(text, parse_float=str, parse_int=str) for text in texts], kind)


def _typed(values: list[Any], kind: pa.DataType) -> pa.Array:
    if pa.types.is_binary(kind):
        return pa.array([None if text is None else base64.b64decode(text) for text in values], kind)
    if not pa.types.is_nested(kind):
        return pa.array([None if value is None else str(value) for value in values], pa.string()).cast(kind)
    nulls = pa.array([value is None for value in values], pa.bool_())
    if pa.types.is_struct(kind):
        children = [_typed([(value or {}).get(field.name) for value in values], field.type) for field in kind]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=nulls)
    offsets = pa.array(accumulate((len(value or ()) for value in values), initial=0), pa.int32())
    items = [item for value in values for item in value or ()]
    if pa.types.is_list(kind):
        return pa.ListArray.from_arrays(offsets, _typed(items, kind.value_type), kind, mask=nulls)
    mapped = _typed([item for value in values for item in (value or {}).values()], kind.item_type)
    return pa.MapArray.from_arrays(offsets, _typed(items, kind.key_type), mapped, kind, mask=nulls)
