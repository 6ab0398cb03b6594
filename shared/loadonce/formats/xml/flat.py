"""The fast path: records that hold only attributes and plain fields become columns with no step for each.

The text is cut at `<` and `>`, and only its few kinds of tag are looked at. Whether it is well formed is for
expat to say.
"""

import re
from collections import defaultdict
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from loadonce import bytewise
from loadonce.bytewise import contents
from loadonce.formats import limits
from loadonce.formats.xml.document import is_data, local

_CELLS_MAX = 4 << 20
_PARTS_MAX = 2000
"""Kinds of tag, and their attributes. Each costs as much as reading some dozens of fields one by one."""
_TAG_BYTES_MAX = 64 << 10
"""Expat may put off a much longer tag until its next call."""
_NAME = r"[^\s/=!?'\"]+"
_SHAPE = re.compile(rf'(?P<end>/)?(?P<name>{_NAME})(?P<attributes>(?:\s+{_NAME}\s*=\s*")*)\s*(?P<empty>/)?', re.ASCII)
_ONE_BRACKET = bytes.maketrans(b">", b"<")
_ENTITIES = {"&lt;": "<", "&gt;": ">", "&quot;": '"', "&apos;": "'", "&amp;": "&"}
_ZERO, _ONE, _TWO = (pa.scalar(number, pa.int32()) for number in range(3))


class _Cells(NamedTuple):
    records: pa.Int32Array
    values: pa.StringArray


def read(data: bytes, tag: str, context: dict[str, str]) -> tuple[pa.Table, pa.Int32Array] | None:
    """The rows and where each starts. None unless `data` is flat elements called `tag`, side by side."""
    if any(bytewise.holds(data, odd) for odd in (b"<!", b"<?", b"&#")):
        return None
    pieces = bytewise.split(bytewise.translate(data, _ONE_BRACKET), b"<")
    brackets = bytewise.places(pieces, b"<")
    if bytewise.bytes_at(data, brackets) != b"<>" * (len(brackets) // 2):
        return None
    at_tag = pa.arange(1, len(pieces), 2)
    tags, texts = (pieces.view(pa.string())[after:].take(at_tag) for after in (0, 1))
    if pc.max(pc.binary_length(tags)).as_py() > _TAG_BYTES_MAX:
        return None
    quoted = pc.split_pattern(tags, '"') if bytewise.holds(contents(tags), b'"') else None
    kinds = (tags if quoted is None else _without_values(quoted)).dictionary_encode()
    if len(kinds.dictionary) + bytewise.count(contents(kinds.dictionary), b'"') > _PARTS_MAX:
        return None
    shapes = [shape for text in kinds.dictionary.to_pylist() if (shape := _SHAPE.fullmatch(text))]
    if len(shapes) < len(kinds.dictionary):
        return None
    step = pa.array([-1 if shape["end"] else int(not shape["empty"]) for shape in shapes], pa.int32())
    depth = pc.cumulative_sum(step := step.take(kinds.indices))
    if pc.min(depth).as_py() < 0 or depth[-1].as_py():
        return None
    between = contents(texts.filter(pc.less(depth, _TWO)))
    if not bytewise.holds_only(between, b" \t\r\n"):
        return None
    level = pc.subtract(depth, step)
    starts_record = pc.equal(level, _ZERO)
    record, size = pc.cumulative_sum(starts_record.cast(pa.int32()), start=-1), starts_record.true_count
    cells: dict[str, list[_Cells]] = defaultdict(list)
    for name, value in context.items():
        cells[name].append(_Cells(bytewise.counting(size), pa.repeat(value, size)))
    for shape, places in zip(shapes, _places_of_each(kinds.indices), strict=True):
        if shape["end"]:
            continue
        name, owners, levels = local(shape["name"]), record.take(places), level.take(places).unique().to_pylist()
        if levels == [1]:
            values = pa.nulls(len(places), pa.string()) if shape["empty"] else _text(texts.take(places))
            cells[name].append(_Cells(owners, values))
        elif levels != [0] or name != tag:
            return None
        for number, key in enumerate(re.findall(_NAME, shape["attributes"], re.ASCII)):
            if quoted is not None and is_data(key):
                values = quoted.values.take(pc.add(quoted.offsets.take(places), 2 * number + 1))
                column = local(key) if levels == [0] else f"{name}_{local(key)}"
                cells[column].append(_Cells(owners, _unescaped(values, ("\r\n", "\r", "\n", "\t"), " ")))
    if len(cells) > limits.COLUMNS_MAX or not 0 < len(cells) * size <= _CELLS_MAX:
        return None
    columns = {name: _column(found, size) for name, found in cells.items()}
    if any(values is None for values in columns.values()):
        return None
    return pa.table(columns), brackets.take(pc.multiply(pc.indices_nonzero(starts_record), 2))


def _without_values(quoted: pa.ListArray) -> pa.StringArray:
    """Each tag, with a lone quote in place of each attribute's value."""
    if not pc.min(pc.bit_wise_and(quoted.value_lengths(), _ONE)).as_py():
        return pa.repeat("", len(quoted))  # A quote is unpaired. No tag has this shape.
    # Every second part is outside quotes, and each tag's odd count of parts shifts that by one.
    owner = pc.list_parent_indices(quoted)
    outside = pc.equal(pc.bit_wise_and(pc.add(pa.arange(0, len(owner)), owner), 1), 0)
    ends = pc.shift_right(pc.add(quoted.offsets, bytewise.counting(len(quoted) + 1)), _ONE)
    return pc.binary_join(pa.ListArray.from_arrays(ends, quoted.values.filter(outside)), '"')


def _places_of_each(kinds: pa.Int32Array) -> list[pa.Array]:
    order = pc.sort_indices(kinds)
    ends = pc.run_end_encode(kinds.take(order)).run_ends.to_pylist()
    return [order[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def _text(values: pa.StringArray) -> pa.StringArray:
    values, empty = _unescaped(values, ("\r\n", "\r"), "\n"), pc.equal(values, "")
    return pc.if_else(empty, None, values) if empty.true_count else values


def _unescaped(values: pa.StringArray, spaces: tuple[str, ...], space: str) -> pa.StringArray:
    for written, meant in (dict.fromkeys(spaces, space) | _ENTITIES).items():
        if bytewise.holds(contents(values), written.encode()):
            values = pc.replace_substring(values, written, meant)
    return values


def _column(found: list[_Cells], size: int) -> pa.StringArray | None:
    """None if a record has two of these cells."""
    records, values = (pa.concat_arrays(parts) if found[1:] else parts[0] for parts in zip(*found, strict=True))
    if records.equals(bytewise.counting(size)):
        return values
    order = pc.inverse_permutation(records, max_index=size - 1)
    return values.take(order) if size - order.null_count == len(records) else None
