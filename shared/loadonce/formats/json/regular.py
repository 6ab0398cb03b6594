"""The fastest path: most writers give every record the same keys in the same order.

Such records are cut at each `":`. A record is sound if the text between its values is the same as in a model
record, and each value is well formed.
"""

import json
import re
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from loadonce import bytewise
from loadonce.bytewise import contents
from loadonce.columns import QUOTED
from loadonce.columns.arrays import Bytes
from loadonce.columns.numbers import read_plain
from loadonce.formats import limits
from loadonce.jsontext import grammar
from loadonce.jsontext.scan import Members, compact
from loadonce.jsontext.values import AS_DIGITS

ROWS_MIN = 2000
"""With fewer, the cost of each column outweighs the gain."""

_CUT = b'":'
_SAMPLE_RECORDS = 16
_KEY = re.compile(r'[ \t\r\n]*[{,][ \t\r\n]*("(?:[^"\\]|\\.)*"):[ \t]*')
_UNESCAPED_ASCII = bytes(range(128)).translate(None, b'"\\')
_ONE, _TRUE = pa.scalar(1, pa.int32()), pa.array([True])


class _Field(NamedTuple):
    key: str
    pieces: int
    before: bytes
    after: bytes
    """The text from the value's end to the next cut."""
    opening: bytes


class Regular:
    """The values of the records that fit the model. `add` supplies those of the others."""

    def __init__(self, texts: pa.BinaryArray, opening: bytes, fields: list[_Field]) -> None:
        # Joined as they lie, each record's last piece runs on into the opening of the next.
        fields = [*fields[:-1], fields[-1]._replace(after=fields[-1].after + opening)]
        pieces, cuts = bytewise.split(contents(texts), _CUT), sum(field.pieces for field in fields)
        firsts = _first_cuts(texts, pieces, len(opening))
        opens = pc.starts_with(texts, opening + _CUT)
        place = firsts[:-1]
        fits = pc.equal(pc.subtract(firsts[1:], place), pa.scalar(cuts, pa.int32()))
        if fits.false_count:
            # Any record with the right number of pieces stands in, so that no column holds a null.
            place = pc.if_else(fits, place, place[pc.index(fits, True).as_py()])
        fits = pc.and_(fits, pc.and_(opens, pa.concat_arrays([opens[1:], _TRUE])))
        self._cuts: dict[str, tuple[_Field, pa.BinaryArray]] = {}
        self._plain: dict[str, pa.Array] = {}
        for field in fields:
            parts = [pieces.take(place := pc.add(place, _ONE)) for _ in range(field.pieces)]
            if field is fields[-1]:
                parts[-1] = pa.concat_arrays([parts[-1][:-1], pa.array([pieces[-1].as_py() + opening])])
            text = pc.binary_join_element_wise(*parts, _CUT) if len(parts) > 1 else parts[0]
            self._cuts[field.key] = field, text
            if (plain := _plain(field, text)) is not None:
                self._plain[field.key] = plain
                continue
            framed = pc.and_(pc.starts_with(text, field.before), pc.ends_with(text, field.after))
            sound = grammar.well_formed(_value(field, text), likely_scalars=field.opening not in b"[{")
            fits = pc.and_(fits, pc.and_(framed, sound))
        self.fits: pa.BooleanArray = fits
        self.keys = list(self._cuts)
        self._texts = texts
        self._others: Members | None = None

    def add(self, objects: pa.BinaryArray) -> None:
        """`objects` are all the records once they are mended."""
        self.fits = pc.and_(self.fits, pc.equal(objects, self._texts))
        self._others = Members(objects.filter(pc.invert(self.fits)))
        self.keys = list(dict.fromkeys(self.keys + self._others.keys))

    def typed(self, key: str, declared: str | None) -> tuple[pa.Field, pa.Array] | None:
        """What `to_column` would make of this key's values, if that is at hand."""
        values = self._plain.get(key)
        if values is None or declared == "json" or (self._others and key in self._others.keys):
            return None
        if declared in AS_DIGITS and values.type == pa.float64():
            return None
        if self._others:
            values = pc.if_else(self.fits, values, None)
        return pa.field(key, values.type, metadata=QUOTED), values

    def columns(self, keys: list[str]) -> tuple[list[pa.BinaryArray], dict[int, str]]:
        """As `Members.columns`."""
        size = len(self.fits)
        found = [_value(*self._cuts[key]) if key in self._cuts else pa.nulls(size, pa.binary()) for key in keys]
        repeated: dict[int, str] = {}
        if self._others:
            odd = pc.invert(self.fits)
            others, twice = self._others.columns(keys)
            places = pc.indices_nonzero(odd)
            repeated = {places[position].as_py(): key for position, key in twice.items()}
            source = pc.replace_with_mask(pa.arange(0, size), odd, pa.arange(size, size + len(places)))
            found = [pa.concat_arrays(pair).take(source) for pair in zip(found, others, strict=True)]
        return list(map(_compact_nested, found)), repeated


def split(texts: pa.BinaryArray) -> Regular | None:
    """None if a sample shows that too many records differ."""
    if len(texts) < ROWS_MIN:
        return None
    sample = texts.take(pa.arange(0, len(texts), -(-len(texts) // _SAMPLE_RECORDS)))
    cuts = pc.count_substring(sample, _CUT)
    alike = sample.filter(pc.equal(cuts, pc.mode(cuts)[0]["mode"]))
    if len(alike) * 4 < len(sample) * 3 or not (model := _model(alike[len(alike) // 2].as_py())):
        return None
    if sum(all(field.after in text for field in model[1]) for text in alike.to_pylist()) * 2 <= len(alike):
        return None
    regular = Regular(texts, *model)
    return regular if regular.fits.true_count * 2 > len(texts) else None


def _first_cuts(texts: pa.BinaryArray, pieces: pa.BinaryArray, opening: int) -> pa.Int32Array:
    """How many cuts lie before each record, and then how many there are."""
    cuts, edges = len(pieces) - 1, bytewise.offsets_of(texts)
    starts = pc.subtract(edges, edges[0])
    evenly = pc.multiply(bytewise.counting(len(starts)), pa.scalar(cuts // len(texts), pa.int32()))
    expected = pc.add(starts[:-1], pa.scalar(opening, pa.int32()))
    if not cuts % len(texts) and bytewise.places(pieces, _CUT, evenly[:-1]).equals(expected):
        return evenly
    return pc.search_sorted(bytewise.places(pieces, _CUT), starts).cast(pa.int32())


def _model(record: bytes) -> tuple[bytes, list[_Field]] | None:
    """The text before the first cut, and the fields."""
    text, end = record.decode("latin-1"), 0
    keys, spans = [], []
    try:
        while key := _KEY.match(text, end):
            end = grammar.decode_end(text, key.end(), limits.NESTING_MAX)
            keys.append(json.loads(grammar.strict(record[slice(*key.span(1))].decode())))
            spans.append((key.end(), end))
        whole = text[0] == "{" and grammar.decode_end(text, 0, limits.NESTING_MAX) == len(text)
    except ValueError:
        return None
    if not whole or not keys or len(set(keys)) < len(keys) or text[end:].strip(" \t\r\n") != "}":
        return None
    edges = [0, *(edge for span in spans for edge in span), len(record)]
    gaps = [record[start:stop].split(_CUT) for start, stop in zip(edges[::2], edges[1::2], strict=True)]
    if any(len(gap) != 2 for gap in gaps[:-1]):
        return None
    return gaps[0][0], [
        _Field(key, record.count(_CUT, start, stop) + 1, before[1], after[0], record[start : start + 1])
        for key, (start, stop), before, after in zip(keys, spans, gaps, gaps[1:], strict=False)
    ]


def _value(field: _Field, text: pa.BinaryArray, margin: int = 0) -> pa.BinaryArray:
    return pc.binary_slice(text, len(field.before) + margin, -len(field.after) - margin)


def _plain(field: _Field, text: pa.BinaryArray) -> pa.Array | None:
    """The values, if all are nulls or else booleans, short numbers or strings with no escape."""
    if field.opening in b"[{":
        return None
    if bytewise.holds(contents(text), null := field.before + b"null" + field.after):
        nulls = pc.equal(text, null)
        if nulls.true_count == len(text):
            return pa.nulls(len(text))
        if nulls.true_count:
            present = _plain(field, text.filter(kept := pc.invert(nulls)))
            blank = None if present is None else pa.nulls(len(text), present.type)
            return blank and pc.replace_with_mask(blank, kept, present)
    opening = text[0].as_py()[len(field.before) :][:1]
    if opening in b"tf":
        true, false = (pc.equal(text, field.before + word + field.after) for word in (b"true", b"false"))
        return true if true.true_count + false.true_count == len(text) else None
    quote = b'"' if opening == b'"' else b""
    before, after = field.before + quote, quote + field.after
    if not _all_between(text, before, after):
        return None
    values = _value(field, text, len(quote))
    return _strings(values) if quote else _numbers(values.view(pa.string()))


def _all_between(texts: pa.BinaryArray, before: bytes, after: bytes) -> bool:
    if pc.min(pc.binary_length(texts)).as_py() < len(before + after) or pc.ends_with(texts, after).false_count:
        return False
    return not (before and pc.starts_with(texts, before).false_count)


def _strings(values: pa.BinaryArray) -> pa.StringArray | None:
    if bytewise.holds_only(data := contents(values), _UNESCAPED_ASCII):
        return values.view(pa.string())
    try:
        return None if bytewise.holds(data, b'"') or bytewise.holds(data, b"\\") else values.cast(pa.string())
    except pa.ArrowInvalid:
        return None


def _numbers(digits: pa.StringArray) -> pa.Array | None:
    view = Bytes(digits)
    if not view.holds_only(b"0123456789.-") or not (plain := read_plain(digits)):
        return None
    if plain.values.type == pa.int64():
        return plain.values
    # JSON wants a digit before the point.
    is_exact = plain.is_short() and not view.holds(b"-.") and not view.start_with(b".").true_count
    return plain.values if is_exact else None


def _compact_nested(values: pa.BinaryArray) -> pa.BinaryArray:
    nested = pc.or_(pc.starts_with(values, "{"), pc.starts_with(values, "[")).fill_null(False)
    if not nested.true_count or len(bytes(contents(values)).split(maxsplit=1)) == 1:
        return values
    compacted = compact(values.filter(nested))
    return pc.replace_with_mask(values, nested, compacted) if nested.false_count else compacted
