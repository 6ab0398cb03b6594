"""Small vectorised steps that the readers share."""

from bisect import bisect_right
from collections.abc import Callable, Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from loadonce import bytewise

SAMPLE_ROWS = 8
_SPARSE_SAMPLE_ROWS = 1024
_BYTES_A_STRAY = 8
_ONE = pa.scalar(1, pa.int32())
_NARROW = str.maketrans("０１２３４５６７８９．，－／：", "0123456789.,-/:")
_PADDING = " \t\r\n\u00a0\u3000"


class Bytes:
    """A string array as one run of bytes, to look at all its values without visiting each."""

    def __init__(self, texts: pa.Array) -> None:
        self.data = bytewise.contents(texts)
        # Arrow may leave a value's bytes in place when it makes the value null.
        if texts.null_count and (pc.sum(pc.binary_length(texts)).as_py() or 0) < len(self.data):
            texts = only(texts, texts.is_valid())
            self.data = bytewise.contents(texts)
        self._texts = texts

    def holds(self, part: bytes) -> bool:
        return bytewise.holds(self.data, part)

    def holds_only(self, allowed: bytes) -> bool:
        return bytewise.holds_only(self.data, allowed)

    @property
    def starts(self) -> pa.Int32Array:
        return self._offsets(0)

    def _offsets(self, skipped: int) -> pa.Int32Array:
        """Null where the value is."""
        validity, offsets, _ = self._texts.buffers()
        buffers = [validity, offsets[4 * skipped :]]
        return pa.Array.from_buffers(pa.int32(), len(self._texts), buffers, self._texts.null_count, self._texts.offset)

    def at(self, positions: pa.Array, shift: int = 0) -> pa.Array:
        """The byte at each position plus `shift`, which must be inside a value."""
        return bytewise.as_numbers(memoryview(self._texts.buffers()[2] or b"")[shift:]).take(positions)

    def start_with(self, byte: bytes) -> pa.BooleanArray:
        """Quicker than Arrow's own test. No value may be empty."""
        return pc.equal(self.at(self.starts), pa.scalar(byte[0], pa.uint8()))

    def end_with(self, byte: bytes) -> pa.BooleanArray:
        return pc.equal(self.at(pc.subtract(self._offsets(1), _ONE)), pa.scalar(byte[0], pa.uint8()))

    def few_rows_with(self, flags: bytes) -> list[int]:
        """The rows that hold a byte that `flags` maps to 1, or none if they are more than one in twenty."""
        limit, bounds = len(self._texts) // 20, bytewise.bounds(self._texts)
        flagged, rows, end = bytewise.translate(self.data, flags), list[int](), 0
        if bytewise.count(flagged, b"\1") > _BYTES_A_STRAY * limit:
            return []
        while (found := flagged.find(1, end)) >= 0:
            if len(rows) == limit:
                return []
            rows.append(bisect_right(bounds, found + bounds[0]) - 1)
            end = bounds[rows[-1] + 1] - bounds[0]
        return rows

    def translated(self, table: bytes) -> pa.Array:
        """The values, as binary, with each byte mapped through `table`."""
        validity, offsets, _ = self._texts.buffers()
        data = pa.py_buffer(bytes(bytewise.bounds(self._texts)[0]) + bytewise.translate(self.data, table))
        return pa.Array.from_buffers(
            pa.binary(), len(self._texts), [validity, offsets, data], offset=self._texts.offset
        )


def whole(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(values, pa.ChunkedArray):
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return values


def only(values: pa.Array, mask: pa.Array) -> pa.Array:
    """`values`, null wherever `mask` is not true."""
    if mask.true_count == len(values):
        return values
    if values.type == pa.string():
        return values.take(pc.if_else(mask, pa.arange(0, len(values)), None))
    return pc.if_else(mask, values, pa.scalar(None, values.type))


def mask_of(rows: list[int], count: int) -> pa.Array:
    return pc.scatter(pa.repeat(True, len(rows)), pa.array(rows, pa.int64()), max_index=count - 1).is_valid()


def matching(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, f"^(?:{pattern})$")


def per_distinct(values: pa.Array, function: Callable[[Any], Any], kind: pa.DataType) -> pa.Array:
    """`function` of each value, called once for each distinct one."""
    encoded = values.dictionary_encode()
    return pa.array([function(value) for value in encoded.dictionary.to_pylist()], kind).take(encoded.indices)


def sample(texts: pa.Array) -> list[str]:
    """The first few values that are not null."""
    found: list[str] = [text for text in texts.slice(0, SAMPLE_ROWS).to_pylist() if text is not None]
    found = found or texts.slice(0, _SPARSE_SAMPLE_ROWS).drop_null().slice(0, SAMPLE_ROWS).to_pylist()
    return found or texts.drop_null().slice(0, SAMPLE_ROWS).to_pylist()


def unpadded(text: str) -> str:
    return text.strip(_PADDING) if text.isascii() else text.strip(_PADDING).translate(_NARROW)


def tidy(texts: pa.Array, null_strings: Collection[str]) -> tuple[pa.Array, frozenset[str]]:
    """`texts` without padding, full-width digits, blanks and null markers; and the markers found."""
    trimmed = pc.utf8_trim(texts, _PADDING)
    if Bytes(trimmed).holds(b"\xef"):
        for wide, narrow in _NARROW.items():
            trimmed = pc.replace_substring(trimmed, chr(wide), chr(narrow))
    absent = pc.is_in(trimmed, pa.array(["", *null_strings], pa.string()))
    if not absent.true_count:
        return trimmed, frozenset()
    found = frozenset(trimmed.filter(absent).unique().to_pylist()) - {""}
    return only(trimmed, pc.invert(absent)), found


def lost(before: pa.Array, after: pa.Array) -> list[int]:
    """The positions that held a value before and hold none after."""
    if before.null_count == after.null_count:
        return []
    positions: list[int] = pc.indices_nonzero(pc.and_(before.is_valid(), after.is_null())).to_pylist()
    return positions
