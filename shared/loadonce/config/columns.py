"""Declared columns, and the options that turn text into typed values."""

import datetime
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from loadonce.config.base import Section

_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])(\d\d?)(?::?([0-5]\d))?")
ZONE_HOURS = {
    name: hours
    for hours, names in {
        -10: "HST", -9: "AKST", -8: "PST AKDT", -7: "MST PDT", -6: "MDT", -5: "EST CDT", -4: "EDT",
        0: "Z UT UTC GMT WET", 1: "CET WEST", 2: "EET CEST", 3: "EEST", 8: "HKT SGT", 9: "JST KST",
        10: "AEST", 11: "AEDT", 12: "NZST", 13: "NZDT",
    }.items()
    for name in names.split()
}  # fmt: skip


def time_zone(name: str) -> datetime.tzinfo:
    """The zone for a name such as `Asia/Tokyo`, `+09:00` or `JST`."""
    if name.upper() in ("Z", "UTC"):
        return datetime.UTC
    if offset := _OFFSET.fullmatch(name):
        span = datetime.timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return datetime.timezone(-span if offset[1] == "-" else span)
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        if name.upper() in ZONE_HOURS:
            return datetime.timezone(datetime.timedelta(hours=ZONE_HOURS[name.upper()]))
        raise ValueError(f"unknown time zone {name!r}; write it like Asia/Tokyo or '+09:00'") from None


def _known_zone(name: str) -> str:
    time_zone(name)
    return name


def _iso_date(value: Any) -> str:
    # YAML reads an unquoted date as a date.
    return datetime.date.fromisoformat(str(value)).isoformat()


Zone = Annotated[str, AfterValidator(_known_zone)]
IsoDate = Annotated[str, BeforeValidator(_iso_date)]
DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalSeparator = Literal[".", ","]


class Column(Section):
    name: str
    """The column's name."""
    type: Literal["boolean", "long", "double", "string", "timestamp", "json", "date", "decimal"]
    """A value that does not fit this type rejects its row."""
    format: str | None = None
    """A Ruby format for a timestamp or date, such as `%d/%m/%Y %H:%M`. Unset, usual spellings are read."""
    timezone: Zone | None = None
    """Overrides `default_timezone`."""
    date: IsoDate | None = None
    """Overrides `default_date`."""
    date_order: DateOrder | None = None
    """Overrides the parser's `date_order`."""
    decimal_separator: DecimalSeparator | None = None
    """Overrides the parser's `decimal_separator`."""
    null_strings: list[str] | None = None
    """Overrides the parser's `null_strings`."""
    precision: Annotated[int, Field(ge=1, le=38)] = 38
    """The digits of a decimal, in all."""
    scale: Annotated[int, Field(ge=0, le=38)] | None = None
    """The digits of a decimal after the point. Unset, as many as the first load needs."""
    element_at: str | None = None
    """Where the value is in a JSON record, as a JSON Pointer."""

    @model_validator(mode="after")
    def _scale_fits(self) -> Self:
        if (self.scale or 0) > self.precision:
            raise ValueError("scale cannot be greater than precision")
        return self


class TypingOptions(Section):
    """The base of every parser's options."""

    columns: list[Column] | None = None
    """The columns' names and types. Unset, they are inferred without loss."""
    default_timezone: Zone = "UTC"
    """The zone of timestamps that name none, such as `Asia/Tokyo` or `+09:00`."""
    default_timestamp_format: str | None = None
    """The format of declared timestamp columns that have no `format`."""
    default_date: IsoDate = "1970-01-01"
    """Supplies the year, month or day that a format lacks."""
    date_order: DateOrder | None = None
    """How to read `01/02/2027`. Unset, it is settled by evidence. Set, two-digit years are read too."""
    decimal_separator: DecimalSeparator | None = None
    """How to read `1,234` and `1.234`. Unset, it is settled by evidence."""
    null_strings: list[str] | None = None
    """Texts that mean null in a column that is not a string. Unset, inference finds the usual ones."""
    truncate_nanoseconds: bool = False
    """Cut timestamps to microseconds, the finest that a table stores, rather than refuse finer ones."""
    stop_on_invalid_record: bool = False
    """Fail a file whole when one of its rows is bad."""
    mark_absent: bool = False
    """Internal. A merge sets it, to tell a key that a record lacks from one that is null."""
    known_names: frozenset[str] = frozenset()
    """Internal. The keys of the table's column names, which tell a header of text from a row of it."""
