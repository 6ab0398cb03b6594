"""`filters`."""

import datetime
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, model_validator

from loadonce.config.base import ByType, Section
from loadonce.config.columns import Column, IsoDate, Zone
from loadonce.config.patterns import checked

TimeUnit = Literal["sec", "milli", "micro", "nano"]
Character = Annotated[str, Field(min_length=1, max_length=1)]
# YAML reads an unquoted time as a time.
Moment = Annotated[str, BeforeValidator(lambda value: value.isoformat() if isinstance(value, datetime.date) else value)]


def _one_of(section: Section, *names: str) -> None:
    if sum(getattr(section, name) is not None for name in names) != 1:
        raise ValueError(f"set exactly one of {' and '.join(names)}")


class ToColumn(Section):
    name: str
    """The new column. A column that has this name already gets `_` appended to its own."""
    type: Literal["timestamp", "long"] = "timestamp"
    """A long counts from 1970 in `unix_timestamp_unit`."""
    unix_timestamp_unit: TimeUnit = "sec"
    """The unit of a long."""


class TimeSource(Section):
    unix_timestamp_unit: TimeUnit = "sec"
    """The unit of a number."""
    timestamp_format: str | None = None
    """The Ruby format of a text. Unset, usual spellings are read, `%Y-%m-%d %H:%M:%S %z` among them."""
    timezone: Zone | None = None
    """Overrides `default_timezone`."""
    default_timezone: Zone = "UTC"
    """The zone of a text or date that names none."""
    date: IsoDate | None = None
    """Overrides `default_date`."""
    default_date: IsoDate = "1970-01-01"
    """Supplies the year, month or day that the format lacks."""


class FromColumn(TimeSource):
    name: str
    """The column to read the time from. It is kept."""
    json_key: str | None = None
    """The key that holds the time, if the column is JSON."""


class FromValue(TimeSource):
    mode: Literal["fixed_time", "incremental_time", "upload_time"] = "fixed_time"
    """`value` for every row; a second more for each row of a file; or the start of the load."""
    value: Moment | None = None
    """The time of `fixed_time`, as text or a number."""
    start: Moment | None = Field(None, alias="from")
    """The first time of `incremental_time`."""
    to: Moment | None = None
    """The last time of `incremental_time`, after which it starts again."""

    @model_validator(mode="after")
    def _check_mode(self) -> Self:
        given = {"value": self.value, "from": self.start, "to": self.to}
        needed = {"fixed_time": ["value"], "incremental_time": ["from", "to"], "upload_time": []}[self.mode]
        if [key for key, value in given.items() if value is not None] != needed:
            raise ValueError(f"of value, from and to, mode {self.mode} takes {' and '.join(needed) or 'none'}")
        return self


class AddTimeFilter(Section):
    type: Literal["add_time"]
    to_column: ToColumn
    """The column to append."""
    from_column: FromColumn | None = None
    """Take the time from another column."""
    from_value: FromValue | None = None
    """Take the time from the config or the clock."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        _one_of(self, "from_column", "from_value")
        return self


class CaseRule(Section):
    rule: Literal["upper_to_lower", "lower_to_upper"]


class TruncateRule(Section):
    rule: Literal["truncate"]
    max_length: int = Field(128, ge=1)
    """The characters to keep."""


def _python_pattern(pattern: str) -> str:
    return checked(re.sub(r"\(\?<(?=[A-Za-z])", "(?P<", pattern))


class RegexRule(Section):
    rule: Literal["regex_replace"]
    match: Annotated[str, AfterValidator(_python_pattern)]
    """A regular expression. Each match is replaced."""
    replace: str
    """The replacement, with groups written as `$1` or `${name}`."""


class CharacterRule(Section):
    pass_types: list[Literal["a-z", "A-Z", "0-9"]] = []
    """The classes of characters that stay."""
    pass_characters: str = ""
    """Other characters that stay."""


class CharacterTypesRule(CharacterRule):
    rule: Literal["character_types"]
    replace: Character = "_"
    """What each other character becomes."""


class FirstCharacterRule(CharacterRule):
    rule: Literal["first_character_types"]
    replace: Character | None = None
    """What any other first character becomes."""
    prefix: Character | None = None
    """What is put before any other first character."""

    @model_validator(mode="after")
    def _check_action(self) -> Self:
        _one_of(self, "replace", "prefix")
        return self


class UniqueRule(Section):
    rule: Literal["unique_number_suffix"]
    delimiter: Annotated[str, Field(pattern=r"^\D$")] = "_"
    """One character between the name and its number."""
    digits: int | None = Field(None, ge=1)
    """Pad the number with zeros to this width."""
    max_length: int | None = Field(None, ge=8)
    """Cut names so that they fit, with their numbers, in this many characters."""
    offset: int = Field(1, ge=0)
    """The number that the first column of a name would have."""


Rule = Annotated[
    CaseRule | TruncateRule | RegexRule | CharacterTypesRule | FirstCharacterRule | UniqueRule,
    Discriminator("rule"),
]


class RenameFilter(Section):
    type: Literal["rename"]
    columns: dict[str, str] = {}
    """The new name of each of these columns."""
    rules: list[Rule] = []
    """Applied to every name, in order, after `columns`."""


class RemoveColumnsFilter(Section):
    type: Literal["remove_columns"]
    remove: list[str] | None = None
    """The columns to leave out."""
    keep: list[str] | None = None
    """The only columns to load. They stay in the order of the input."""
    accept_unmatched_columns: bool = False
    """Allow a name that no column has."""

    @model_validator(mode="after")
    def _check_list(self) -> Self:
        _one_of(self, "remove", "keep")
        return self


class ExpandJsonFilter(Section):
    type: Literal["expand_json"]
    json_column_name: str
    """The column that holds JSON."""
    expanded_columns: list[Column] = Field(min_length=1)
    """The new columns. Each name is a path from `root`, such as `user.tags[0]`."""
    root: str = "$."
    """The path that each name continues."""
    keep_expanding_json_column: bool = False
    """Keep the JSON column too."""
    stop_on_invalid_record: bool = False
    """Fail a file whole when one of its rows cannot be expanded."""
    default_timezone: Zone = "UTC"
    """The zone of timestamps that name none."""
    default_timestamp_format: str | None = None
    """The format of timestamp columns that have no `format`."""
    default_date: IsoDate = "1970-01-01"
    """Supplies the year, month or day that a format lacks."""
    cache_provider: Any = None
    """Accepted for Embulk's configs. It has no effect."""


class SqlFilter(Section):
    type: Literal["sql"]
    query: str
    """A DuckDB SELECT from `t` that treats each row alone. It may use `_file_name` and `_file_path`."""


FilterConfig = Annotated[AddTimeFilter | RenameFilter | RemoveColumnsFilter | ExpandJsonFilter | SqlFilter, ByType()]
