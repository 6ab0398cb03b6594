"""Types one column of text, in two steps: first each column shows its evidence, then each is converted."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.columns import inference, marks, messages, numbers, times
from loadonce.columns.arrays import Bytes, lost, mask_of, matching, only, per_distinct, sample, tidy, unpadded
from loadonce.columns.conventions import Evidence, Readings
from loadonce.columns.doubles import held_by_doubles
from loadonce.columns.goals import Converted, Goal
from loadonce.columns.inference import Family
from loadonce.columns.layouts import looks_like_time
from loadonce.columns.marks import mark, marked, members
from loadonce.columns.schemas import LONG_DIGITS, TIMESTAMP, is_number, is_time, type_name, widen

_TRUTH = {word: not index for pair in inference.BOOLEAN_PAIRS for index, word in enumerate(pair)}
_TRUTH_OR_BIT = _TRUTH | {"1": True, "0": False}
_NANOSECONDS = re.compile(r":\d\d[.,]\d{6}0*[1-9]")
_FRACTION_SCALE_MAX = 38 - LONG_DIGITS
Result = TypeVar("Result")


class TextColumn:
    def __init__(self, texts: pa.Array, goal: Goal, quoted: bool = False) -> None:
        self.readings: Readings | None = None
        """Set when some values depend on a convention that no option fixes."""
        self._raw = self._texts = texts
        self._goal, self._field, self._rules = goal, goal.field, goal.rules
        self._is_open = not goal.fixed and (pa.types.is_null(goal.field.type) or mark(goal.field, marks.PENDING))
        self._floor = pa.null() if self._is_open else goal.field.type
        self._is_tidy = False
        self._markers: frozenset[str] = frozenset()
        self._values: pa.Array | None = None
        self._plain: numbers.Plain | None = None
        self._times: times.Times | None = None
        self._pending: bytes | None = None
        self._note: str | None = None
        self._family = self._find_family()
        if quoted and not goal.fixed and self._family != "time":
            self._family = "text"
        if self._family == "digit dates" and not self._scan_digit_dates():
            self._family, self._floor = "number", pa.null()
        if self._family == "number":
            self._scan_numbers()
        elif self._family == "time":
            self._scan_times()
        elif self._family == "boolean":
            self._scan_booleans()

    def _null_strings(self) -> frozenset[str]:
        if self._rules.null_strings is not None:
            return frozenset(self._rules.null_strings)
        if self._rules.column:
            return frozenset()
        if self._goal.fixed:
            return inference.SURE_NULLS | members(self._field, marks.NULLS)
        return inference.USUAL_NULLS

    def _tidy(self) -> bool:
        """Drop padding, blanks and null markers. Clean columns never pay for this."""
        if self._is_tidy:
            return False
        self._is_tidy = True
        self._texts, self._markers = tidy(self._raw, self._null_strings())
        return True

    def _sample(self) -> list[str]:
        nulls = self._null_strings()
        found = [text for text in map(unpadded, sample(self._texts)) if text and text not in nulls]
        return found or (self._sample() if self._tidy() else [])

    def _find_family(self) -> Family:
        if self._rules.null_strings:
            # These may look like values: -999, 1900-01-01.
            self._tidy()
        if not self._is_open:
            if mark(self._field, marks.DIGITS) and not self._goal.fixed:
                found = self._sample()
                if all(map(numbers.looks_like_number, found)):
                    return "digit dates"
            return "number" if is_number(self._floor) else "time" if is_time(self._floor) else "boolean"
        found = self._sample()
        if not found:
            self._pending = marks.ANYTHING
            return "text"
        family = inference.family_of(self._field.name, found, self._rules.times)
        if family == "text" and not self._rules.times.order and inference.have_short_years(found):
            self._note = messages.short_years(self._field.name, found[0])
        return family

    def _scan_booleans(self) -> None:
        truth = _TRUTH_OR_BIT if self._goal.fixed else _TRUTH
        view = Bytes(self._texts)
        # Arrow also reads 1 and 0.
        if view.holds_only(b"truefalsTRUEFALS"):
            try:
                self._values = self._texts.cast(pa.bool_())
                return
            except pa.ArrowInvalid:
                pass
        self._tidy()
        self._values = per_distinct(self._texts, lambda text: truth.get(text.lower()), pa.bool_())
        if self._is_open and self._values.null_count == self._texts.null_count:
            words = set(pc.ascii_lower(self._texts.unique()).to_pylist())
            # N alone may be north, and NO Norway.
            if not words & {"true", "false"} and not any(map(words.issuperset, inference.BOOLEAN_PAIRS)):
                self._family, self._pending = "text", marks.BOOLEAN

    def _quickly(
        self, read: Callable[[pa.Array], Result | None], foreign: bytes, is_value: Callable[[str], bool]
    ) -> Result | None:
        """Try a fast path: as it is, without a few values that are plainly misfits, and once tidy."""
        texts = self._texts
        if (result := read(texts)) is not None:
            return result
        if strays := Bytes(texts).few_rows_with(foreign):
            words, nulls = map(unpadded, texts.take(strays).to_pylist()), {"", *self._null_strings()}
            junk = [row for row, word in zip(strays, words, strict=True) if not (word in nulls or is_value(word))]
            result = read(only(texts, pc.invert(mask_of(junk, len(texts))))) if junk else None
        return self._quickly(read, foreign, is_value) if result is None and self._tidy() else result

    def _scan_numbers(self) -> None:
        declared = self._rules.column is not None
        is_value = partial(numbers.looks_like_number, declared=declared)
        self._plain = self._quickly(numbers.read_plain, numbers.FOREIGN, is_value)
        if self._plain and pa.types.is_integer(self._plain.values.type):
            self._values = self._plain.texts
            return
        readings = self._plain.readings(declared) if self._plain else numbers.read_any(self._texts, declared)
        if declared and self._floor == pa.int64():
            readings.default = "."
        self._offer(readings, self._rules.separator)
        if self._is_open and not self._plain and not re.search(rb"\d", Bytes(self._texts).data):
            self._family, self._pending, self.readings = "text", marks.ANYTHING, None

    def _scan_times(self) -> None:
        rules = self._rules.times
        if any(map(times.ISO.fullmatch, self._sample())):
            is_value = partial(looks_like_time, rules=rules)
            iso = self._quickly(partial(times.read_iso, rules=rules), times.FOREIGN, is_value)
            self._values = None if iso is None else self._fit_iso(iso)
        if self._values is None:
            self._tidy()
            self._times = times.Times(self._texts, rules)
            self._offer(self._times.readings(), None if self._times.depends_on_order else "dmy")

    def _fit_iso(self, values: pa.Array) -> pa.Array | None:
        if pa.types.is_date(values.type) and self._floor in (pa.null(), pa.date32()):
            return values
        if self._floor not in (pa.null(), TIMESTAMP):
            return None
        wall = values.cast(pa.timestamp("us")) if pa.types.is_date(values.type) else values
        return times.plain_times(wall, self._rules.zone)

    def _scan_digit_dates(self) -> bool:
        if not inference.are_digit_dates(self._sample()):
            return False
        self._scan_times()
        if self._values is not None and self._values.null_count == self._texts.null_count:
            if not Bytes(self._texts).holds_only(b"0123456789"):
                self._family = "time"
            return True
        self._values = self._times = self.readings = None
        return False

    def _offer(self, readings: Readings, convention: str | None) -> None:
        if convention:
            self._values = readings.under(convention)
            return
        readings.known = members(self._field, readings.key)
        # What only looks like numbers or dates here and there is no witness for the other columns.
        if self._goal.fixed or readings.covers(self._texts):
            self.readings = readings
        else:
            self._family = "text"

    def finish(self, evidence: Mapping[bytes, Evidence]) -> Converted:
        changes: dict[bytes, frozenset[str] | bytes | str | None] = {}
        read = self._values
        if self.readings:
            read, changes[self.readings.key] = evidence[self.readings.key].read(self.readings)
        if self._family == "text" or read is None:
            return self._as_text()
        values = self._convert(read)
        misfits = lost(self._texts, values) if self._goal.fixed else []
        if not self._goal.fixed and values.null_count > self._texts.null_count:
            self._explain(read)
            return self._as_text()
        if not self._goal.fixed:
            changes |= {marks.PENDING: None, marks.DIGITS: b"true" if self._family == "digit dates" else None}
            changes |= {marks.NOTE: None} if self._is_open else {}
        if not self._goal.fixed and self._markers and self._rules.null_strings is None:
            changes[marks.NULLS] = markers = self._markers | members(self._field, marks.NULLS)
            changes[marks.NOTE] = messages.read_as_null(self._field.name, markers)
        field = self._field if values.type == self._field.type else self._field.with_type(values.type)
        field = marked(field, changes) if changes else field
        if self._is_open and (field := widen(self._field, field)).type != values.type:
            return Converted(field, self._raw, {})
        return Converted(field, values, {position: self._reason(position, read) for position in misfits})

    def _convert(self, read: pa.Array) -> pa.Array:
        if self._family == "number":
            return self._convert_numbers(read)
        if not self._times:
            return read
        kind = self._floor
        if not self._goal.fixed:
            kind = TIMESTAMP if self._times.has_time or kind == TIMESTAMP else pa.date32()
        return self._times.to_type(read, kind, self._rules.zone)

    def _convert_numbers(self, texts: pa.Array) -> pa.Array:
        floor, plain, rounding = self._floor, self._plain, self._rules.column is not None
        if plain and texts is plain.texts:
            if plain.values.type == pa.int64() and floor in (pa.null(), pa.int64()):
                return plain.values
            widens = floor == pa.null() or (floor == pa.int64() and not self._goal.fixed)
            if widens or floor == pa.float64():
                doubles = plain.values.cast(pa.float64(), safe=False)
                if plain.is_short():
                    return doubles
                if rounding and pc.all(pc.is_finite(doubles)).as_py():
                    return doubles
                if held_by_doubles(texts, doubles).null_count == texts.null_count:
                    return doubles
        if not self._goal.fixed:
            return numbers.narrowest(texts, pa.int64() if floor == pa.null() else floor)
        values = numbers.to_type(texts, floor, rounding)
        if not self._goal.takes_fractions or values.null_count == texts.null_count:
            return values
        misfits = only(texts, values.is_null())
        fractions = only(misfits, matching(misfits, r".*[.eE].*"))
        wide = pc.or_(
            numbers.to_type(misfits, pa.int64()).is_valid(),
            numbers.to_type(fractions, pa.decimal128(38, _FRACTION_SCALE_MAX)).is_valid(),
        )
        if not pa.types.is_decimal(floor):
            wide = pc.or_(wide, numbers.to_type(fractions, pa.float64()).is_valid())
        if not wide.true_count:
            return values
        return numbers.narrowest(only(texts, pc.or_(values.is_valid(), wide)), floor, _FRACTION_SCALE_MAX)

    def _is_ambiguous(self, position: int, read: pa.Array) -> bool:
        return bool(self.readings and not read[position].is_valid and self.readings.is_ambiguous(position))

    def _explain(self, read: pa.Array) -> None:
        """Say why a column that nearly had a type stays text."""
        if self.readings and read.null_count > self._texts.null_count:
            position = pc.index(pc.and_(self._texts.is_valid(), read.is_null()), True).as_py()
            self._note = messages.undecided(self._field.name, self._texts[position].as_py(), self.readings.key)
            if not self.readings.seen:
                self._pending = self.readings.key

    def _as_text(self) -> Converted:
        own = marked(
            pa.field(self._field.name, pa.string()),
            {
                marks.HEADER: mark(self._field, marks.HEADER),
                marks.PENDING: self._pending,
                marks.NOTE: self._note,
            },
        )
        field = widen(self._field, own)
        return Converted(field if field.type == pa.string() else own, self._raw, {})

    def _reason(self, position: int, read: pa.Array) -> str:
        text = self._raw[position].as_py()
        if self.readings and self._is_ambiguous(position, read):
            return messages.ambiguous(self._goal, text, self.readings.key)
        cause = None
        if self._family == "number" and read[position].is_valid:
            cause = f"does not fit a {type_name(self._floor)} exactly"
        elif self._times and _NANOSECONDS.search(text) and not self._rules.times.truncate:
            cause = "is finer than a microsecond (the parser's `truncate_nanoseconds` would cut it)"
        elif self._times and read[position].is_valid and self._floor == TIMESTAMP:
            cause = f"does not exist in the time zone {self._rules.zone}"
        return messages.misfit(self._goal, text, cause)
