"""The fastest path: most writers give every record the same keys in the same order.

Each `":` in such records shows where a value starts. A record is sound if the text between its values is the same
as in a model record, and each value is well formed.
"""

import pyarrow as pa
import pyarrow.compute as pc

from loadonce import bytewise
from loadonce.columns import QUOTED
from loadonce.columns.numbers import read_plain
from loadonce.jsontext import grammar
from loadonce.jsontext.model import Model
from loadonce.jsontext.scan import Members, compact
from loadonce.jsontext.spans import Spans, Text
from loadonce.jsontext.values import AS_DIGITS

_UNESCAPED_ASCII = grammar.UNESCAPED[:-128]


class Regular:
    """The values of the records that fit the model. `add` supplies those of the others."""

    def __init__(self, texts: pa.BinaryArray, model: Model, values: list[Spans]) -> None:
        self.texts, self.model = texts, model
        self.keys = list(model.keys)
        self.fits: pa.BooleanArray = values[0].present()
        self._values = dict(zip(model.keys, values, strict=True))
        self._plain: dict[str, pa.Array] = {}
        self._others: Members | None = None
        for key, spans, is_nested in zip(model.keys, values, model.nested, strict=True):
            if not is_nested and (plain := _plain(spans)) is not None:
                self._plain[key] = plain
            else:
                sound = grammar.well_formed(spans.texts.fill_null(b"0") if spans.texts.null_count else spans.texts)
                self.fits = pc.and_(self.fits, sound)

    def add(self, objects: pa.BinaryArray) -> None:
        """`objects` are all the records once they are mended."""
        self.fits = pc.and_(self.fits, pc.equal(objects, self.texts))
        if self.fits.false_count:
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

    def counts(self) -> pa.UInt64Array:
        """As `Members.counts`."""
        usual = pa.repeat(pa.scalar(len(self._values), pa.uint64()), len(self.fits))
        return pc.replace_with_mask(usual, pc.invert(self.fits), self._others.counts()) if self._others else usual

    def columns(self, keys: list[str]) -> tuple[list[pa.BinaryArray], dict[int, str]]:
        """As `Members.columns`."""
        size = len(self.fits)
        found = [self._values[key].texts if key in self._values else pa.nulls(size, pa.binary()) for key in keys]
        repeated: dict[int, str] = {}
        if self._others:
            odd = pc.invert(self.fits)
            others, twice = self._others.columns(keys)
            places = pc.indices_nonzero(odd)
            repeated = {places[position].as_py(): key for position, key in twice.items()}
            source = pc.replace_with_mask(pa.arange(0, size), odd, pa.arange(size, size + len(places)))
            found = [pa.concat_arrays(pair).take(source) for pair in zip(found, others, strict=True)]
        return list(map(_compact_nested, found)), repeated


def of_records(texts: pa.BinaryArray, model: Model) -> Regular | None:
    """None if too many differ from the model."""
    text = Text(bytewise.contents(texts))
    if len(text.cuts) * 2 < len(texts) * len(model.keys):
        return None
    regular = Regular(texts, model, text.values(model, bytewise.bounds(texts)))
    return regular if regular.fits.true_count * 2 > len(texts) else None


def of_lines(data: bytes, count: int, model: Model) -> Regular | None:
    """Spares cutting the lines apart, but is None unless every one fits. Its texts keep their line ends."""
    text = Text(memoryview(data))
    if (edges := text.record_edges(model, count)) is None:
        return None
    offsets = pa.Array.from_buffers(pa.int32(), len(edges), [None, pa.py_buffer(edges)])
    regular = Regular(bytewise.cut(data, offsets), model, text.values(model, edges))
    return None if regular.fits.false_count else regular


def _plain(spans: Spans) -> pa.Array | None:
    """The values, if all are nulls or else booleans, short numbers or strings with no escape."""
    openings = spans.openings()
    if b"n" in openings:
        spans = spans.without_nulls()
        openings = spans.openings()
    if not openings:
        return pa.nulls(len(spans))
    if bytewise.holds_only(openings, b"tf"):
        return spans.booleans()
    if not bytewise.holds_only(openings, b'"'):
        return _numbers(spans.texts.view(pa.string()), openings)
    return None if (inside := spans.unquoted()) is None else _strings(inside)


def _strings(values: pa.BinaryArray) -> pa.StringArray | None:
    if bytewise.holds_only(data := bytewise.contents(values), _UNESCAPED_ASCII):
        return values.view(pa.string())
    try:
        return values.cast(pa.string()) if bytewise.holds_only(data, grammar.UNESCAPED) else None
    except pa.ArrowInvalid:
        return None


def _numbers(digits: pa.StringArray, openings: bytes) -> pa.Array | None:
    data = bytewise.contents(digits)
    # JSON wants a digit before the point.
    if b"." in openings or bytewise.holds(data, b"-.") or not bytewise.holds_only(data, b"0123456789.-"):
        return None
    plain = read_plain(digits, may_start_with_zero=b"0" in openings)
    return plain.values if plain and (plain.values.type == pa.int64() or plain.is_short()) else None


def _compact_nested(values: pa.BinaryArray) -> pa.BinaryArray:
    nested = pc.or_(pc.starts_with(values, "{"), pc.starts_with(values, "[")).fill_null(False)
    if not nested.true_count or bytewise.holds_only(bytewise.contents(values), bytes(range(33, 256))):
        return values
    if not nested.false_count:
        return compact(values)
    compacted = compact(some := values.filter(nested))
    return values if compacted is some else pc.replace_with_mask(values, nested, compacted)
