"""Finds the structure of JSON text with bitmaps, one bit a byte, and no step for each record.

The running parity of the quotes tells which bytes are inside strings.
"""

import json
from typing import NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.bytewise import as_numbers, contents, cut, holds, offsets_of, places, split, translate

_ZERO, _ONE = pa.scalar(0, pa.int32()), pa.scalar(1, pa.int32())
_SHIFTS, _LAST_BIT = [pa.scalar(1 << power, pa.uint64()) for power in range(6)], pa.scalar(63, pa.uint64())
_STEPS = pa.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], pa.int32())


def first_bytes(texts: pa.BinaryArray) -> set[int]:
    """What the texts start with. None of them may be empty."""
    if texts.null_count == len(texts):
        return set()
    validity, offsets, data = texts.buffers()
    starts = pa.Array.from_buffers(pa.int32(), len(texts), [validity, offsets], offset=texts.offset)
    return set(as_numbers(data).take(starts).unique().drop_null().to_pylist())


def _as_first(data: bytes, characters: bytes) -> bytes:
    """With the first of these characters in place of the others."""
    return translate(data, bytes.maketrans(characters, characters[:1] * len(characters))) if characters[1:] else data


def _where(data: bytes, characters: bytes) -> pa.BooleanArray:
    return pc.equal(as_numbers(_as_first(data, characters)), pa.scalar(characters[0], pa.uint8()))


def _outside_strings(data: bytes) -> pa.BooleanArray:
    if holds(data, b'\\"'):
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    quotes = bytes(_where(data, b'"').buffers()[1]) + bytes(8)
    words = pa.Array.from_buffers(pa.uint64(), len(quotes) // 8, [None, pa.py_buffer(quotes)])
    for shift in _SHIFTS:
        words = pc.bit_wise_xor(words, pc.shift_left(words, shift))
    # A word's last bit is now the parity of its own quotes. It is inverted unless those before it are odd.
    odd = pc.shift_right(words, _LAST_BIT)
    odd_before = pc.bit_wise_and(pc.subtract(pc.cumulative_sum(odd), odd), _SHIFTS[0])
    outside = pc.bit_wise_xor(words, pc.subtract(odd_before, _SHIFTS[0]))
    return pa.Array.from_buffers(pa.bool_(), len(data), outside.buffers())


class Marks(NamedTuple):
    position: pa.Int32Array
    step: pa.Int32Array
    """1 for a mark that opens, -1 for one that closes, and 0 for the others."""
    depth: pa.Int32Array
    """The number of open brackets after each mark."""


def marks(data: bytes, characters: bytes) -> Marks:
    """Where these characters stand outside strings. Quickest where they are few."""
    position = places(split(_as_first(data, characters), characters[:1]), characters[:1])
    return _marks(data, position.filter(_outside_strings(data).take(position)))


def _marks(data: bytes, position: pa.Int32Array) -> Marks:
    step = _STEPS.take(as_numbers(data).take(position))
    return Marks(position, step, pc.cumulative_sum(step))


def _parts(containers: pa.BinaryArray) -> tuple[pa.Int32Array, pa.BinaryArray, pa.Int32Array]:
    """The containers without white space, cut before each of their own brackets, commas and colons.

    Gives each piece's container, the pieces, and the places of those that hold a key or a value.
    """
    data = bytes(contents(containers))
    outside = _outside_strings(data)
    found = pc.and_(_where(data, b",:[]{}"), outside)
    if (spaces := _spaces(data, outside)).true_count:
        kept = pc.invert(spaces)
        found = found.filter(kept)
        data = as_numbers(data).filter(kept).buffers()[1].slice(0, len(found)).to_pybytes()
    position, step, depth = _marks(data, pc.indices_nonzero(found).cast(pa.int32(), safe=False))
    own = pc.equal(pc.subtract(depth, pc.min_element_wise(step, _ZERO)), _ONE)
    if own.false_count:
        position, step = position.filter(own), step.filter(own)
    pieces, step = cut(data, position), step[:-1]
    filled = pc.indices_nonzero(pc.greater(pc.binary_length(pieces), _ONE)).cast(pa.int32(), safe=False)
    owner = pc.cumulative_sum(pc.max_element_wise(step, _ZERO), start=-1)
    return owner, pieces, filled


def elements(arrays: pa.BinaryArray) -> tuple[pa.Int32Array, pa.BinaryArray]:
    """The elements of well-formed arrays, each with the position of its array."""
    if not len(arrays):
        return pa.array([], pa.int32()), arrays
    owner, pieces, filled = _parts(arrays)
    return owner.take(filled), _without_mark(pieces.take(filled))


def compact(values: pa.BinaryArray) -> pa.BinaryArray:
    """Well-formed values, none of them null, without the white space between their tokens."""
    data = bytes(contents(values))
    if not data or not (spaces := _spaces(data, _outside_strings(data))).true_count:
        return values
    edges = pc.subtract(offsets_of(values), offsets_of(values)[0])
    dropped = pc.search_sorted(pc.indices_nonzero(spaces).cast(pa.int32()), edges).cast(pa.int32())
    return cut(memoryview(as_numbers(data).filter(pc.invert(spaces)).buffers()[1]), pc.subtract(edges, dropped))


def _spaces(data: bytes, outside: pa.BooleanArray) -> pa.BooleanArray:
    return pc.and_(_where(data, b" \t\r\n"), outside)


def _without_mark(pieces: pa.BinaryArray) -> pa.BinaryArray:
    return pc.binary_replace_slice(pieces, 0, 1, b"")


class Objects(Protocol):
    keys: list[str]

    def counts(self) -> pa.UInt64Array: ...

    def columns(self, keys: list[str]) -> tuple[list[pa.BinaryArray], dict[int, str]]: ...


class Members:
    """The keys and values of well-formed objects."""

    def __init__(self, objects: pa.BinaryArray) -> None:
        self._size = len(objects)
        owner, self._pieces, filled = _parts(objects if len(objects) else pa.array([b"{}"]))
        at_key = filled.take(pa.arange(0, len(filled), 2))
        spellings = self._pieces.take(at_key).dictionary_encode()
        names = [json.loads(spelling[1:]) for spelling in spellings.dictionary.to_pylist()]
        self.keys: list[str] = list(dict.fromkeys(names))
        """In the order of their first appearance."""
        self._names, self._spelling = names, spellings.indices
        self._owner, self._at_value = owner.take(at_key), pc.add(at_key, _ONE)

    def examples(self) -> dict[str, bytes]:
        """One value of each key."""
        member = pc.inverse_permutation(self._spelling, max_index=len(self._names) - 1)
        values = _without_mark(self._pieces.take(self._at_value.take(member))).to_pylist()
        return dict(zip(self._names, values, strict=False))

    def counts(self) -> pa.UInt64Array:
        """How many keys each object has."""
        starts = pc.search_sorted(self._owner, pa.arange(0, self._size + 1).cast(pa.int32()))
        return pc.subtract(starts[1:], starts[:-1])

    def columns(self, keys: list[str]) -> tuple[list[pa.BinaryArray], dict[int, str]]:
        """For each of these distinct keys, each object's value, or null where it lacks the key.

        Also the objects that hold one of the keys twice, with that key.
        """
        size = self._size
        if not keys or not size:
            return [pa.nulls(size, pa.binary()) for _ in keys], {}
        starts = {key: number * size for number, key in enumerate(keys)}
        start = pa.array([starts.get(name) for name in self._names], pa.int32())
        cell = pc.add(start.take(self._spelling), self._owner)
        member = pc.inverse_permutation(cell, max_index=len(keys) * size - 1)
        repeated: dict[int, str] = {}
        if len(member) - member.null_count < len(cell) - cell.null_count:
            lost = cell.filter(pc.not_equal(member.take(cell), pa.arange(0, len(cell))))
            repeated = {place % size: keys[place // size] for place in lost.to_pylist()}
        piece = self._at_value.take(member)
        return [_without_mark(self._pieces.take(piece[at : at + size])) for at in starts.values()], repeated
