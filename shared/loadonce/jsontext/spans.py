"""Where the values of regular records lie in their text. NumPy finds that without a copy, and without the GIL."""

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from loadonce import bytewise
from loadonce.jsontext.model import CUT, VARIES, Model

Array = np.ndarray[Any, Any]


class Text:
    """Records, one after another."""

    def __init__(self, data: memoryview) -> None:
        self.data = data

    @cached_property
    def cuts(self) -> Array:
        # Two bytes at a time, which halves the search.
        pairs, cut = (len(self.data) - 1) // 2, int.from_bytes(CUT, "little")
        even, odd = (np.frombuffer(self.data, "<u2", pairs, shift) == cut for shift in (0, 1))
        found: Array = np.flatnonzero(np.logical_or(even, odd, out=even))
        is_odd = odd.take(found)
        found <<= 1
        found += is_odd
        return found

    def record_edges(self, model: Model, count: int) -> memoryview | None:
        """Where the records start and the last ends, if each of them is like the model."""
        if len(self.cuts) != count * (width := sum(model.widths)):
            return None
        edges = np.append(self.cuts[::width] - model.gaps[0].index(CUT), len(self.data)).astype(np.int32)
        return None if edges[0] else edges.data

    def values(self, model: Model, edges: memoryview) -> list["Spans"]:
        """Each key's. A record has none unless the text between them is the model's."""
        bounds = np.frombuffer(edges, np.int32) - np.intp(edges[0])
        gaps = np.empty((len(model.gaps), len(bounds) - 1), np.intp)
        for number, cuts in enumerate(self._cuts_of_keys(model, bounds)):
            np.subtract(cuts, model.gaps[number].index(CUT), out=gaps[number])
        np.subtract(bounds[1:], len(model.gaps[-1]), out=gaps[-1])
        starts, ends = gaps[:-1] + [[len(gap)] for gap in model.gaps[:-1]], gaps[1:]
        fits = (gaps[0] == bounds[:-1]) & (starts < ends).all(axis=0)
        # The values' first and last bytes come along with the gaps, since each visit to the text misses the cache.
        firsts, lasts = [], []
        for number, (gap, places) in enumerate(zip(model.gaps, gaps if fits.all() else gaps * fits, strict=True)):
            before, after = int(number > 0), int(number < len(starts))
            found = self.windows(places - before, before + len(gap) + after)
            lasts += [found[:, 0].copy()] * before
            firsts += [found[:, -1].copy()] * after
            found[:, :before] = found[:, before + len(gap) :] = 0
            fits &= _equal(found, bytes(before) + gap + bytes(after))
        spans = (Spans(self, *parts) for parts in zip(starts, ends, firsts, lasts, strict=True))
        return list(spans) if fits.all() else [each.only(fits) for each in spans]

    def _cuts_of_keys(self, model: Model, bounds: Array) -> Iterator[Array]:
        """Where each key should end in each record. A wrong guess only makes that record a misfit."""
        cuts, widths, width = self.cuts, model.widths, sum(model.widths)
        is_even = VARIES not in widths and len(cuts) == (len(bounds) - 1) * width
        if is_even and ((cuts[::width] >= bounds[:-1]) & (cuts[::width] < bounds[1:])).all():
            yield from (cuts[start::width] for start in accumulate(widths[:-1], initial=0))
            return
        firsts = np.searchsorted(cuts, bounds)
        numbers = firsts[:-1]
        yield cuts.take(numbers, mode="clip")
        for key in range(1, len(widths)):
            if widths[key - 1] != VARIES:
                numbers = numbers + widths[key - 1]
            elif VARIES not in widths[key:]:
                numbers = firsts[1:] - sum(widths[key:])
            elif len(alike := self._cuts_after(model.gaps[key].partition(CUT)[0])):
                numbers = alike.take(np.searchsorted(alike, numbers, "right"), mode="clip")
            yield cuts.take(numbers, mode="clip")

    def _cuts_after(self, word: bytes) -> Array:
        """The numbers of the cuts that follow this text."""
        likely = np.flatnonzero(np.frombuffer(self.data, np.uint8).take(self.cuts - 1) == word[-1])
        found = self.windows(np.maximum(self.cuts.take(likely) - len(word), 0), len(word))
        return likely.compress(found.view(f"S{len(word)}").ravel() == word)

    def windows(self, places: Array, size: int) -> Array:
        """A row of bytes for each place, which must have room for them."""
        every: Array = np.ndarray(len(self.data) - size + 1, f"V{size}", self.data, strides=(1,))
        return every[places].view(np.uint8).reshape(-1, size)


class Spans:
    """One key's values, in the records that have one."""

    def __init__(
        self, text: Text, starts: Array, ends: Array, firsts: Array, lasts: Array, present: Array | None = None
    ) -> None:
        """`firsts` and `lasts` are the values' outer bytes. `present` marks the records, unless it is all of them."""
        self._text, self._starts, self._ends, self._present = text, starts, ends, present
        self._firsts, self._lasts = firsts, lasts

    def __len__(self) -> int:
        return len(self._starts if self._present is None else self._present)

    def present(self) -> pa.BooleanArray:
        mask = np.ones(len(self), np.bool_) if self._present is None else self._present
        return pa.Array.from_buffers(pa.bool_(), len(self), [None, _bits(mask)])

    def openings(self) -> bytes:
        return self._firsts.tobytes()

    def only(self, kept: Array) -> "Spans":
        places = np.flatnonzero(kept)
        parts = (each.take(places) for each in (self._starts, self._ends, self._firsts, self._lasts))
        return Spans(self._text, *parts, present=self._spread(kept))  # type: ignore[misc]

    def without_nulls(self) -> "Spans":
        return self.only(~self._are(b"null"))

    def unquoted(self) -> pa.BinaryArray | None:
        """None unless each ends with a quote. Each must start with one."""
        starts, ends = self._starts + 1, self._ends - 1
        return self._between(starts, ends) if ((starts <= ends) & (self._lasts == ord('"'))).all() else None

    def booleans(self) -> pa.BooleanArray | None:
        """None unless each is one."""
        if not ((true := self._are(b"true")) | self._are(b"false")).all():
            return None
        return pa.Array.from_buffers(pa.bool_(), len(self), [self._validity(), _bits(self._spread(true))])

    @cached_property
    def texts(self) -> pa.BinaryArray:
        """Null where a record has no value."""
        return self._between(self._starts, self._ends)

    def _between(self, starts: Array, ends: Array) -> pa.BinaryArray:
        if not len(starts):
            return pa.nulls(len(self), pa.binary())
        edges = np.empty((len(starts), 2), np.int32)
        edges[:, 0], edges[:, 1] = starts, ends
        every_second = self._spread(np.arange(0, edges.size, 2, dtype=np.int32))
        return bytewise.cut(self._text.data, _numbers(edges.ravel())).take(_numbers(every_second, self._validity()))

    def _are(self, word: bytes) -> Array:
        found: Array = (self._firsts == word[0]) & (self._ends - self._starts == len(word))
        places = np.flatnonzero(found)
        found[places] = _equal(self._text.windows(self._starts.take(places), len(word)), word)
        return found

    def _spread(self, values: Array) -> Array:
        """With a zero for each record that has no value."""
        if self._present is None:
            return values
        spread = np.zeros(len(self), values.dtype)
        spread[self._present] = values
        return spread

    def _validity(self) -> pa.Buffer | None:
        return None if self._present is None else _bits(self._present)


def _equal(rows: Array, word: bytes) -> Array | bool:
    """Nearly always all are, and that is much quicker to tell."""
    return rows.tobytes() == word * len(rows) or np.equal(rows, np.frombuffer(word, np.uint8)).all(axis=1)  # type: ignore[return-value]


def _bits(mask: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def _numbers(values: Array, validity: pa.Buffer | None = None) -> pa.Int32Array:
    return pa.Array.from_buffers(pa.int32(), len(values), [validity, pa.py_buffer(values)])
