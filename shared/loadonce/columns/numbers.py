"""Text to longs, doubles and decimals, exactly."""

import decimal
import re
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.columns import marks
from loadonce.columns.arrays import Bytes, matching, only, per_distinct, sample
from loadonce.columns.conventions import Readings
from loadonce.columns.doubles import DOUBLE_DIGITS, held_by_doubles
from loadonce.columns.schemas import DECIMAL_DIGITS_MAX

_DIGITS = b"0123456789"
_ZERO, _DOUBLE_DIGITS = pa.scalar("0"), pa.scalar(DOUBLE_DIGITS, pa.int32())
FOREIGN = bytes(byte not in _DIGITS + b".-" for byte in range(256))
_SPACES = " \u00a0\u202f'’"
_SPECIAL = "[-+]?(?:NaN|nan|NAN|Infinity|Inf|inf|INF)"
_OCTET = r"(?:1\d\d|2[0-4]\d|25[0-5])"
_IP_ADDRESS = rf"(?:\d\d?|{_OCTET})(?:\.{_OCTET}){{3}}"


def _grammar(point: str, declared: bool) -> str:
    mark, group = (r"\.", ",") if point == "." else (",", r"\.")
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{group}\d{{3}})+|(?:[{_SPACES}]\d{{3}})+)"
    if point == ".":
        grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}"
    digits = rf"(?:0|[1-9]\d*|{grouped})"
    # Accountants' negatives. A bare (7) or 7- may be a label.
    amount = rf"(?:{digits}{mark}\d+|{grouped})"
    unusual = rf"\({amount}\)|{amount}-|[▲△](?:{amount}|{digits})|{_SPECIAL}"
    if declared:
        return rf"[-+−]?(?:(?:\d+|{grouped})(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d{{1,4}})?|{unusual}"
    # 007, +8190 and 12E3 are codes.
    fraction = rf"[-+−]?{digits}?{mark}\d+(?:[eE][-+]?\d{{1,3}})?"
    return rf"[-−]?{digits}(?:[eE][-+]\d{{1,3}})?|{fraction}|{unusual}"


_GRAMMARS = {(point, declared): _grammar(point, declared) for point in ".," for declared in (False, True)}
_ONLY_A_POINT = re.compile(r"-?(?:0\.\d+|\d{4,}\.\d+|\d*\.(?:\d\d?|\d{4,}))")
_USUAL_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?", re.ASCII)
_NEVER_A_NUMBER = re.compile(f"[:/]|(?![eE{''.join(filter(str.isalpha, _SPECIAL))}])[A-Za-z]")
_PLAIN_EXPONENT = r"-?[1-9](?:\.\d+[eE][-+]?|[eE][-+])\d\d?"
_NEGATIVE_CODE = re.compile(rb"-0\d")
_WIDE = decimal.Context(prec=2 * DECIMAL_DIGITS_MAX + 2)


def looks_like_number(text: str, declared: bool = False) -> bool:
    # The grammars are slow to compile, and most columns are settled without them.
    if _USUAL_NUMBER.fullmatch(text):
        return True
    return not _NEVER_A_NUMBER.search(text) and any(
        re.fullmatch(_GRAMMARS[point, declared], text, re.ASCII) for point in ".,"
    )


class Plain:
    """A column in which every value is a number as programs write them, such as `-12` or `0.5`."""

    def __init__(self, texts: pa.Array, values: pa.Array) -> None:
        self.texts, self.values = texts, values

    def is_short(self) -> bool:
        """Whether a double holds each value, whatever its digits."""
        return not pc.greater(pc.binary_length(self.texts), _DOUBLE_DIGITS).true_count

    def readings(self, declared: bool) -> Readings:
        texts = self.texts
        witnessed = any(map(_ONLY_A_POINT.fullmatch, sample(texts)))
        found = Readings(
            marks.SEPARATOR,
            lambda point: texts if point == "." else _canonical(texts, declared, point),
            frozenset(".") if witnessed else None,
        )
        found.default, found.is_plain = ".", True
        return found


def read_plain(texts: pa.Array, *, may_start_with_zero: bool = True) -> Plain | None:
    """The fast path: Arrow's own conversion, and a look at the bytes for what it would wrongly accept."""
    present = texts.drop_null() if texts.null_count * 2 > len(texts) else texts
    view = Bytes(present)
    signed = fractions = False
    if not view.holds_only(_DIGITS):
        signed, fractions = view.holds(b"-"), view.holds(b".")
        if not view.holds_only(_DIGITS + b".-"):
            strays = view.few_rows_with(FOREIGN)
            if not strays or matching(present.take(strays), _PLAIN_EXPONENT).false_count:
                return None
            fractions = True
    try:
        values = texts.cast(pa.float64() if fractions else pa.int64())
    except pa.ArrowInvalid:
        return None
    is_one_digit = len(view.data) == len(texts) - texts.null_count
    if may_start_with_zero and not is_one_digit and (zero_first := view.start_with(b"0")).true_count:
        zeros = present.filter(zero_first)
        points = pc.starts_with(zeros, "0.").true_count if fractions else 0
        if points < len(zeros) and points + pc.equal(zeros, _ZERO).true_count < len(zeros):
            return None
    # `-0` may be followed by the next value's digits.
    if signed and _NEGATIVE_CODE.search(view.data) and matching(present, r"-0\d.*").true_count:
        return None
    return None if fractions and view.end_with(b".").true_count else Plain(texts, values)


def read_any(texts: pa.Array, declared: bool) -> Readings:
    """The numbers among `texts`, respelled as programs write them."""
    found = Readings(marks.SEPARATOR, partial(_canonical, texts, declared))
    if not Bytes(texts.filter(found.under(".").is_valid())).holds(b","):
        found.default = "."
    return found


def _canonical(texts: pa.Array, declared: bool, point: str) -> pa.Array:
    fits = matching(texts, _GRAMMARS[point, declared])
    if point == "," and not declared and Bytes(texts.filter(fits)).holds(b"."):
        fits = pc.and_not(fits, matching(texts, _IP_ADDRESS))
    numbers = only(texts, fits)
    view = Bytes(numbers)
    changes = dict.fromkeys(_SPACES + "+)" + ("," if point == "." else "."), "") | dict.fromkeys("−(▲△", "-")
    for old, new in (*changes.items(), (point, ".")):
        if old != new and view.holds(old.encode()):
            numbers = pc.replace_substring(numbers, old, new)
    if view.holds(b"-") and pc.ends_with(numbers, "-").true_count:
        numbers = pc.replace_substring_regex(numbers, "^(.*)-$", r"-\1")
    return numbers


def has_fractions(numbers: pa.Array) -> bool:
    return not Bytes(numbers).holds_only(_DIGITS + b"-")


def to_type(numbers: pa.Array, kind: pa.DataType, rounding: bool = False) -> pa.Array:
    """Canonical numbers as `kind`, null where it would not hold them exactly."""
    if pa.types.is_floating(kind):
        return _to_float(numbers, kind, rounding)
    if pa.types.is_decimal(kind):
        usual = rf"-?(?:0|\d{{0,{kind.precision - kind.scale}}})(?:\.\d{{0,{kind.scale}}})?"
        return _exactly(numbers, matching(numbers, usual), kind)
    if has_fractions(numbers):
        numbers = pc.replace_substring_regex(numbers, r"(\d)\.0*$", r"\1")
    elif (longs := _try_cast(numbers, kind)) is not None:
        return longs
    return _exactly(numbers, matching(numbers, rf"-?\d{{1,{len(str(2 ** (kind.bit_width - 1))) - 1}}}"), kind)


def _try_cast(numbers: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        return numbers.cast(kind)
    except pa.ArrowInvalid:
        return None


def _exactly(numbers: pa.Array, usual: pa.Array, kind: pa.DataType) -> pa.Array:
    values = only(numbers, usual).cast(kind)
    if not usual.false_count:
        return values
    return pc.coalesce(values, per_distinct(only(numbers, pc.invert(usual)), partial(_exact, kind), kind))


def _exact(kind: pa.DataType, text: str) -> decimal.Decimal | int | None:
    number = decimal.Decimal(text)
    if pa.types.is_integer(kind):
        limit = 2 ** (kind.bit_width - 1)
        fits = number.is_finite() and -limit <= number < limit and number == int(number)
        return int(number) if fits else None
    if not number.is_finite() or number.copy_abs() >= 10 ** (kind.precision - kind.scale):
        return None
    scaled = number.quantize(decimal.Decimal(1).scaleb(-kind.scale), context=_WIDE)
    return scaled if scaled == number else None


def _to_float(numbers: pa.Array, kind: pa.DataType, rounding: bool) -> pa.Array:
    values = numbers.cast(pa.float64())
    exponents = not Bytes(numbers).holds_only(_DIGITS + b"-.")
    if rounding:
        overflows = pc.and_(pc.is_inf(values), matching(numbers, r".*\d")) if exponents else pc.is_inf(values)
        values = only(values, pc.invert(overflows))
    else:
        values = held_by_doubles(numbers, values)
    if kind == pa.float64():
        return values
    narrow = values.cast(kind)
    same = pc.or_(pc.equal(narrow, values), pc.equal(narrow.cast(pa.string()).cast(pa.float64()), values))
    return only(narrow, pc.or_(same, pc.is_nan(values)))


def scale_of(numbers: pa.Array) -> int:
    """The most digits after the point that any of these numbers has."""
    exponents = matching(numbers, r".*[eE].*")
    points = pc.find_substring(numbers, ".")
    after = pc.subtract(pc.subtract(pc.binary_length(numbers), points), 1)
    scale = pc.max(after.filter(pc.and_not(pc.greater_equal(points, 0), exponents))).as_py() or 0
    scales = (-int(decimal.Decimal(text).as_tuple().exponent) for text in numbers.filter(exponents).to_pylist())
    return max(scale, *scales, 0)


def narrowest(numbers: pa.Array, floor: pa.DataType, scale_max: int = DECIMAL_DIGITS_MAX) -> pa.Array:
    """Canonical numbers in the first type from `floor` on that holds them all, or else as decimals."""
    fractions = has_fractions(numbers)
    if not pa.types.is_decimal(floor):
        values = to_type(numbers, pa.float64() if fractions else floor)
        if values.null_count == numbers.null_count:
            return values
        floor = pa.decimal128(DECIMAL_DIGITS_MAX, 0)
    elif (values := to_type(numbers, floor)).null_count == numbers.null_count:
        return values
    return to_type(numbers, pa.decimal128(DECIMAL_DIGITS_MAX, max(floor.scale, min(scale_of(numbers), scale_max))))
