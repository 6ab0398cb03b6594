"""From arrays of well-formed JSON values to the values inside them, and to typed columns."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from loadonce.bytewise import contents, holds
from loadonce.columns import JSON_TEXT, QUOTED
from loadonce.jsontext import model
from loadonce.jsontext.scan import Members, Objects, elements, first_bytes

if TYPE_CHECKING:
    from loadonce.jsontext.regular import Regular

Step = str | int | None
"""A key, an array index, or None for every element. A key of digits also serves as an index."""

LONG_NUMBER = r"-?(?:[0-9]{16}|[0-9.]{17}|[0-9.]+[eE][-+]?[0-9]{3})"
"""The start of a number that a double may not hold."""
AS_DIGITS = ("string", "decimal", "timestamp")
"""The declared types that need a number as it is written."""

_NULL = pa.scalar(None, pa.binary())


def only(values: pa.BinaryArray, opening: str) -> pa.BinaryArray:
    """The objects ("{") or arrays ("[") among the values, with an empty one in each other place."""
    wanted = pc.starts_with(values, opening).fill_null(False)
    return pc.if_else(wanted, values, b"{}" if opening == "{" else b"[]") if wanted.false_count else values


def shape_of(texts: pa.BinaryArray, likely: model.Model | None = None) -> "Regular | None":
    """Set if most of these texts, which need not be well formed, are objects that are laid out alike."""
    if len(texts) < model.ROWS_MIN or not (usual := likely or model.of_records(texts)):
        return None
    from loadonce.jsontext import regular

    return regular.of_records(texts, usual)


def members_of(objects: pa.BinaryArray) -> "Members | Regular":
    if not (shaped := shape_of(objects)):
        return Members(objects)
    shaped.add(objects)
    return shaped


def pointer_steps(pointer: str) -> list[Step]:
    return [token.replace("~1", "/").replace("~0", "~") for token in pointer.split("/")[1:]]


def select(
    values: pa.BinaryArray, paths: Sequence[Sequence[Step]], members: Objects | None = None
) -> tuple[list[pa.BinaryArray], dict[int, str]]:
    """The value at each path, or null; and the positions where a key on a path is repeated, with that key."""
    steps = list(dict.fromkeys(path[0] for path in paths if path))
    keys = [step for step in steps if isinstance(step, str)]
    by_key, repeated = (members or members_of(only(values, "{"))).columns(keys) if keys else ([], {})
    children: dict[Step, pa.BinaryArray] = dict(zip(keys, by_key, strict=True))
    indexes = {step: int(step) for step in steps if step is not None and _is_index(step)}
    if indexes or None in steps:
        owner, children[None] = elements(only(values, "["))
        starts = pc.search_sorted(owner, pa.arange(0, len(values) + 1).cast(pa.int32())).cast(pa.int32())
        for name, index in indexes.items():
            place = pc.add(starts[:-1] if index >= 0 else starts[1:], index)
            within = pc.and_(pc.greater_equal(place, starts[:-1]), pc.less(place, starts[1:]))
            element = children[None].take(pc.if_else(within, place, None))
            children[name] = pc.coalesce(element, children.get(name, _NULL))
    selected = [values] * len(paths)
    for step in steps:
        numbers = [number for number, path in enumerate(paths) if path and path[0] == step]
        found, twice = select(children[step], [paths[number][1:] for number in numbers])
        if step is None:
            twice = {owner[position].as_py(): key for position, key in twice.items()}
            found = [_as_arrays(items, starts, pc.starts_with(values, "[")) for items in found]
        repeated |= twice
        for number, column in zip(numbers, found, strict=True):
            selected[number] = column
    return selected, repeated


def _is_index(step: str | int) -> bool:
    return isinstance(step, int) or (step.isascii() and step.isdigit() and len(step) < 10)


def _as_arrays(items: pa.BinaryArray, starts: pa.Int32Array, present: pa.BooleanArray) -> pa.BinaryArray:
    joined = pc.binary_join(pa.ListArray.from_arrays(starts, items.fill_null(b"null")), b",")
    return pc.if_else(present, pc.binary_join_element_wise(b"[", joined, b"]", b""), _NULL)


def _without_nulls(values: pa.BinaryArray) -> pa.BinaryArray:
    nulls = pc.equal(values, b"null")
    return pc.if_else(nulls, _NULL, values) if nulls.true_count else values


def to_text(values: pa.BinaryArray) -> pa.StringArray:
    return _unquoted(_without_nulls(values), mixed=True)


def to_column(name: str, values: pa.BinaryArray, declared: str | None) -> tuple[pa.Field, pa.Array]:
    """Values as the type that they share. Where they share none, strings lose their quotes and no more."""
    values = _without_nulls(values)
    text = values.view(pa.string())
    if declared == "json":
        return pa.field(name, pa.string(), metadata=JSON_TEXT), text
    openings = first_bytes(values)
    mark = None
    if not openings:
        column = pa.nulls(len(values))
    elif openings <= set(b"tf"):
        column = pc.starts_with(values, "t")
    elif openings <= set(b"-0123456789NI"):
        column = text if declared in AS_DIGITS else _numbers(text)
    elif openings <= set(b"[{"):
        column, mark = text, JSON_TEXT
    else:
        column, mark = _unquoted(values, mixed=openings != set(b'"')), QUOTED
    return pa.field(name, column.type, metadata=mark), column


def _numbers(text: pa.StringArray) -> pa.Array:
    """Integers or doubles where those are exact, and otherwise the digits."""
    if not pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")).false_count:
        try:
            return text.cast(pa.int64())
        except pa.ArrowInvalid:
            return text
    return text if pc.match_substring_regex(text, f"^{LONG_NUMBER}").true_count else text.cast(pa.float64())


def _unquoted(values: pa.BinaryArray, mixed: bool) -> pa.StringArray:
    column = pc.binary_slice(values, 1, -1)
    quoted = pc.starts_with(values, '"')
    if mixed:
        column = pc.if_else(quoted, column, values)
    if holds(contents(values), b"\\"):
        escaped = pc.and_(quoted, pc.match_substring(values, "\\")).fill_null(False)
        if escaped.true_count:
            objects = pc.binary_join_element_wise(b'{"v":', values.filter(escaped), b"}", b"")
            decoded = read_objects(objects, pa.schema({"v": pa.string()}))["v"].combine_chunks()
            column = pc.replace_with_mask(column, escaped, decoded.view(pa.binary()))
    return column.view(pa.string())


def read_objects(objects: pa.BinaryArray, schema: pa.Schema) -> pa.Table:
    """Arrow's own reader. Raises ArrowInvalid, also for a key that `schema` lacks."""
    data = contents(objects)
    return pyarrow.json.read_json(
        pa.BufferReader(data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
    )


def repeated_key(key: str) -> str:
    return f"the key {json.dumps(key, ensure_ascii=False)} appears twice in one object"
