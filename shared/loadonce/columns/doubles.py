"""Whether a double keeps every digit of the text that it was read from.

It does if, printed to as many digits as the text has, it gives that text.
"""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.columns.arrays import Bytes, mask_of, matching, only

DOUBLE_DIGITS = 15
"""A double holds any number of this many digits."""
_EXACT_POWERS = [float(10**exponent) for exponent in range(23)]
_TAIL_DIGITS = 4
_EXPONENT = bytes(byte in b"eE" for byte in range(256))


def held_by_doubles(numbers: pa.Array, values: pa.Array) -> pa.Array:
    """`values`, null where the double lost digits of its canonical number."""
    doubtful = pc.greater(pc.binary_length(numbers), DOUBLE_DIGITS)
    ordinary, view = numbers, Bytes(numbers)
    if view.holds(b"e") or view.holds(b"E"):
        rows = view.few_rows_with(_EXPONENT)
        exponents = mask_of(rows, len(numbers)) if rows else matching(numbers, ".*[eE].*")
        ordinary = only(numbers, pc.invert(exponents))
        doubtful = pc.or_kleene(doubtful, matching(only(numbers, exponents), r".*[eE]-?\d{3,}"))
    if not doubtful.true_count:
        return values
    proven = _proven(ordinary, values).fill_null(False)
    unproven = numbers.filter(pc.and_not(doubtful, proven)).unique().to_pylist()
    inexact = [text for text in unproven if not _holds(text)]
    return only(values, pc.invert(pc.is_in(numbers, pa.array(inexact, pa.string())))) if inexact else values


def _holds(text: str) -> bool:
    number, double = Decimal(text), float(text)
    if abs(double) >= 2**53 and "e" not in text.lower():
        return number == Decimal(double)
    digits = len(number.as_tuple().digits)
    return number in (Decimal(repr(double)), Decimal(f"{double:.{digits - 1}e}"))


def _proven(numbers: pa.Array, values: pa.Array) -> pa.Array:
    """`_holds` for ordinary fractions, without printing them: false or null means only "not shown".

    Shifted to a whole number, the double must be within a half of the text. The two are known to be close,
    so their last digits decide.
    """
    points = pc.find_substring(numbers, ".")
    numbers = pc.ascii_rtrim(only(numbers, pc.greater_equal(points, 0)), "0")
    lengths = pc.binary_length(numbers)
    scales = pc.subtract(pc.subtract(lengths, points), 1)
    scales = only(scales, pc.and_(pc.greater_equal(scales, _TAIL_DIGITS), pc.less(scales, len(_EXACT_POWERS))))
    tails = pc.binary_slice(only(numbers, scales.is_valid()).view(pa.binary()), -_TAIL_DIGITS, 2**31)
    shifted, error = _exact_product(pc.abs(values), pa.array(_EXACT_POWERS).take(scales))
    shifted = only(shifted, pc.less(shifted, 2.0**62))
    whole = shifted.cast(pa.int64(), safe=False)
    period = 10**_TAIL_DIGITS
    apart = pc.subtract(whole, tails.view(pa.string()).cast(pa.int64()))
    apart = pc.subtract(apart, pc.multiply(pc.divide(pc.add(apart, period // 2), period), period))
    distance = pc.add(apart.cast(pa.float64()), pc.add(pc.subtract(shifted, pc.floor(shifted)), error))
    return pc.or_kleene(pc.less_equal(lengths, DOUBLE_DIGITS), pc.less(pc.abs(distance), 0.4999))


def _exact_product(a: pa.Array, b: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The rounded product and what rounding took from it (Dekker's method)."""
    product = pc.multiply(a, b)
    error = pc.negate(product)
    b_halves = _halves(b)
    for a_half in _halves(a):
        for b_half in b_halves:
            error = pc.add(error, pc.multiply(a_half, b_half))
    return product, error


def _halves(values: pa.Array) -> tuple[pa.Array, pa.Array]:
    spread = pc.multiply(values, 2.0**27 + 1)
    high = pc.subtract(spread, pc.subtract(spread, values))
    return high, pc.subtract(values, high)
