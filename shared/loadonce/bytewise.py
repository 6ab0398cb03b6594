"""Searches and cuts megabytes of text at once. StringZilla does this several times as fast as Arrow or Python."""

import pyarrow as pa
import pyarrow.compute as pc
import stringzilla

Data = bytes | memoryview

_ASCII = bytes(range(128))
_PAST_THE_END = 2**31


def count(data: Data, part: bytes) -> int:
    return int(stringzilla.count(data, part))


def holds(data: Data, part: bytes) -> bool:
    return bool(stringzilla.contains(data, part))


def holds_only(data: Data, allowed: bytes) -> bool:
    return bool(stringzilla.find_first_not_of(data, allowed) < 0)


def is_ascii(data: Data) -> bool:
    return holds_only(data, _ASCII)


def translate(data: Data, table: bytes) -> bytes:
    return bytes(stringzilla.translate(data, table))


def split(data: Data, separator: bytes) -> pa.BinaryArray:
    """What `bytes.split` gives, as an array."""
    pieces = stringzilla.split(data, separator)
    # StringZilla crashes when it packs pieces that are all empty.
    if (len(pieces) - 1) * len(separator) == len(data):
        return pa.repeat(b"", len(pieces))
    offsets = pa.foreign_buffer(pieces.offsets_address, pieces.offsets_nbytes, pieces)
    packed = pa.foreign_buffer(pieces.tape_address, pieces.tape_nbytes, pieces)
    return pa.Array.from_buffers(pa.binary(), len(pieces), [None, offsets, packed])


def places(pieces: pa.BinaryArray, separator: bytes) -> pa.Int32Array:
    """Where each separator stood in the data that was split."""
    ends = offsets_of(pieces)[1:-1]
    return pc.add(ends, pc.multiply(counting(len(ends)), pa.scalar(len(separator), pa.int32())))


def count_each(texts: pa.Array, part: bytes) -> pa.Int64Array:
    """How often each text holds `part`, which must be unable to overlap itself."""
    found, edges = places(split(contents(texts), part), part), offsets_of(texts)
    edges = pc.subtract(edges, edges[0])
    # A match that runs on into the next text is nobody's.
    ends = pc.max_element_wise(edges[:-1], pc.subtract(edges[1:], pa.scalar(len(part) - 1, pa.int32())))
    counts = pc.subtract(pc.search_sorted(found, ends), pc.search_sorted(found, edges[:-1])).cast(pa.int64())
    return pc.if_else(texts.is_valid(), counts, 0) if texts.null_count else counts


def cut(data: Data, offsets: pa.Int32Array) -> pa.BinaryArray:
    """The pieces of `data` between neighbouring offsets, without a copy."""
    buffers = [None, offsets.buffers()[1], pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers, offset=offsets.offset)


def as_one(data: Data) -> pa.BinaryArray:
    """An array whose one element is `data`, without a copy."""
    return cut(data, pa.array([0, len(data)], pa.int32()))


def between(data: Data, starts: pa.Int32Array, ends: pa.Int32Array) -> pa.BinaryArray:
    """`data[start:end]` for each pair. They must be in order, and must not overlap."""
    pairs = pc.add(starts.cast(pa.int64()), pc.shift_left(ends.cast(pa.int64()), 32))
    edges = pa.Array.from_buffers(pa.int32(), 2 * len(pairs), [None, pairs.buffers()[1]])
    return cut(data, edges).take(pa.arange(0, len(edges), 2))


def preceded(start: str, texts: pa.Array) -> pa.Array:
    """Several times quicker than a join."""
    return pc.binary_replace_slice(texts, 0, 0, start)


def followed(texts: pa.Array, end: str) -> pa.Array:
    return pc.binary_replace_slice(texts, _PAST_THE_END, _PAST_THE_END, end)


def quoted(texts: pa.Array, quote: str) -> pa.Array:
    return followed(preceded(quote, texts), quote)


def offsets_of(texts: pa.Array) -> pa.Int32Array:
    """Where each text starts in its array's buffer, and then where the last one ends."""
    return pa.Array.from_buffers(pa.int32(), len(texts) + 1, [None, texts.buffers()[1]], offset=texts.offset)


def bounds(texts: pa.Array) -> memoryview:
    """`offsets_of`, for Python to index."""
    return memoryview(texts.buffers()[1]).cast("B")[4 * texts.offset : 4 * (texts.offset + len(texts) + 1)].cast("i")


def contents(texts: pa.Array) -> memoryview:
    """All the texts, joined, without a copy. Arrow may leave a null's former bytes among them."""
    if not (len(texts) and (data := texts.buffers()[2])):
        return memoryview(b"")
    edges = bounds(texts)
    return memoryview(data).cast("B")[edges[0] : edges[-1]]


def as_numbers(data: Data) -> pa.UInt8Array:
    return pa.Array.from_buffers(pa.uint8(), len(data), [None, pa.py_buffer(data)])


def bytes_at(data: Data, positions: pa.Array) -> bytes:
    """The byte at each position. None may be null."""
    return bytes(memoryview(as_numbers(data).take(positions).buffers()[1])[: len(positions)]) if len(positions) else b""


def counting(size: int) -> pa.Int32Array:
    """0, 1, 2 and so on."""
    return pa.arange(0, size).cast(pa.int32(), safe=False)
