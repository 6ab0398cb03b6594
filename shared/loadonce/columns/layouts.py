"""Where the parts of a timestamp lie in its text.

A value's *shape* is its text with every digit made `0`. A column has few shapes, so each is matched once in
Python, and the digits of all rows are then gathered by position.
"""

import datetime
import re
from functools import lru_cache
from typing import NamedTuple

from loadonce.columns.patterns import ERAS, MONTHS, format_pattern, usual_patterns
from loadonce.config.columns import ZONE_HOURS

SHAPE = bytes.maketrans(b"123456789", b"0" * 9)
TEXT_BYTES_MAX = 128
# Each of these names several zones. A declared format gives them Ruby's meaning.
_RUBY_ZONE_HOURS = {**ZONE_HOURS, "CST": -6, "BST": 1, "IST": 5.5, "AST": -4, "ADT": -3, "MSK": 3}
_NUMBERS = {
    **{part: part for part in ("year", "month", "day", "day_of_year", "hour", "minute", "second")},
    **{part: part for part in ("zone_hour", "zone_minute", "century")},
    "short_year": "year",
    "era_year": "year",
    "either": "day",
    "other": "month",
}
_DIRECTIVES = {
    "year": "%Y",
    "short_year": "%y",
    "month": "%m",
    "month_name": "%b",
    "day": "%d",
    "weekday": "%a",
    "hour": "%H",
    "minute": "%M",
    "second": "%S",
    "fraction": "%N",
    "meridiem": "%p",
    "zone": "%z",
}


class TimeRules(NamedTuple):
    format: str | None = None
    order: str | None = None
    default_date: str = "1970-01-01"
    declared: bool = False
    truncate: bool = False


class Layout(NamedTuple):
    """Each part is its constant plus the weighted digits at some positions."""

    digits: dict[str, list[tuple[int, int]]]
    constants: dict[str, int]


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode(), re.IGNORECASE)


def _match(shape: bytes, rules: TimeRules) -> re.Match[bytes] | None:
    if len(shape) > TEXT_BYTES_MAX or (not rules.format and shape.count(b"0") < 3):
        return None
    if rules.format:
        return _compiled(format_pattern(re.sub(r"(%[-_0^#]*\d*)|\d", _zero, rules.format))).fullmatch(shape)
    # These spare compiling the patterns for paths, URLs and most other text.
    if shape.startswith(b"/") or b"://" in shape or (not rules.order and b"0000" not in shape and shape.isascii()):
        return None
    return next(filter(None, (_compiled(p).fullmatch(shape) for p in usual_patterns(rules.order))), None)


def _zero(found: re.Match[str]) -> str:
    return found[1] or "0"


@lru_cache(maxsize=8192)
def layout(shape: bytes, rules: TimeRules) -> Layout | None:
    found = _match(shape, rules)
    if not found:
        return None
    parts = {part: text.decode().lower() for part, text in found.groupdict().items() if text is not None}

    def weighted(part: str, unit: int = 1) -> list[tuple[int, int]]:
        start, end = found.span(part)
        return [(place, unit * 10 ** (end - 1 - place)) for place in reversed(range(start, end))]

    digits = {_NUMBERS[part]: weighted(part) for part in parts.keys() & _NUMBERS}
    default = datetime.date.fromisoformat(rules.default_date)
    constants = {part: getattr(default, part) for part in ("year", "month", "day") if part not in digits}
    if "fraction" in parts:
        start, end = found.span("fraction")
        digits["micros"] = [(place, 10 ** (start + 5 - place)) for place in range(start, min(end, start + 6))]
        digits["nanos"] = [] if rules.truncate else [(place, 1) for place in range(start + 6, end)]
    if "month_name" in parts:
        constants["month"] = MONTHS.index(parts["month_name"][:3]) + 1
        digits.pop("month", None)
    if "era" in parts:
        constants["year"] = ERAS[parts["era"]] + ("era_year" not in parts)
    if "century" in parts and "year" not in parts:
        digits["year"], constants["year"] = digits.get("year", []) + weighted("century", 100), 0
    if "meridiem" in parts:
        constants["meridiem"] = 2 if parts["meridiem"].startswith(("p", "午後")) else 1
    if "zone_name" in parts:
        hours = (_RUBY_ZONE_HOURS if rules.declared else ZONE_HOURS).get(parts["zone_name"].upper())
        if hours is None:
            return None
        constants["zone_seconds"] = int(hours * 3600)
    if epoch := parts.keys() & {"epoch", "epoch_millis"}:
        micros = weighted("epoch_millis", 1000) if "epoch_millis" in epoch else weighted("epoch", 10**6)
        sign = -1 if "negative" in parts else 1
        signed = [(place, sign * weight) for place, weight in micros + digits.get("micros", [])]
        flags = {"year": 1970, "month": 1, "day": 1, "has_time": 1, "has_zone": 1}
        return Layout({"micros": signed, "nanos": digits.get("nanos", [])}, flags)
    constants |= {
        "sign": -1 if parts.get("sign") == "-" else 1,
        "has_zone": "zone" in parts,
        "has_time": "hour" in parts,
        "has_day_of_year": "day_of_year" in parts,
        "either_order": "either" in parts,
        "needs_century": "short_year" in parts and "century" not in parts,
    }
    return Layout(digits, constants)


def looks_like_time(text: str, rules: TimeRules) -> bool:
    return len(text) <= TEXT_BYTES_MAX and layout(text.encode().translate(SHAPE), rules) is not None


def format_of(text: str, order: str | None) -> str | None:
    """The Ruby format that `text` is written in, if it is a usual spelling."""
    raw = text.encode()
    found = _match(raw.translate(SHAPE), TimeRules(order=order))
    if not found:
        return None
    parts = {part for part, value in found.groupdict().items() if value is not None}
    if parts & {"either", "era"}:
        return None
    directives = _DIRECTIVES | ({"hour": "%I"} if "meridiem" in parts else {})
    for part in sorted(parts & directives.keys(), key=found.start, reverse=True):
        raw = raw[: found.start(part)] + directives[part].encode() + raw[found.end(part) :]
    return raw.decode()
