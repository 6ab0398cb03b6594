"""What the options of all targets share."""

import os
import re
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, model_validator

from loadonce.config.base import Secret, Section
from loadonce.config.patterns import checked

Mode = Literal["append", "replace", "replace_on_new_data", "merge"]
OnChange = Literal["hold", "replace", "append", "ignore"]
WAREHOUSE = "LOADONCE_WAREHOUSE"


def _known_zone(name: str) -> str:
    try:
        if name != "UTC":
            ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"'{name}' is not a time zone. Use a name such as Asia/Tokyo") from None
    return name


def _one_folder(name: str) -> str:
    if name in ("", ".", "..") or re.search(r"[/\\?#\x00-\x1f]", name):
        raise ValueError("it must be a plain name, with no slash, ? or #")
    return name


TimeZone = Annotated[str, AfterValidator(_known_zone)]
PlainName = Annotated[str, AfterValidator(_one_folder)]


class OutputOptions(Section):
    """What every target has."""

    mode: Mode = "append"
    """How files change the table."""
    on_change: OnChange = "hold"
    """In append mode, what to do when other bytes arrive at a path that was loaded."""
    latest_only: bool = False
    """With `replace_on_new_data`: each file is a full snapshot, so only the newest counts."""
    all_new: bool = False
    """With `replace_on_new_data`: the new files are the parts of one snapshot."""
    allow_empty: bool = False
    """In the replace modes: let no files, an empty file or one with other columns replace the table."""
    keys: list[str] = []
    """With `merge`: the columns that identify a row."""
    order_by: str | None = None
    """With `merge`: the column that orders a key's changes. Unset: file time, path and row."""
    op_column: str | None = None
    """With `merge`: the column that says insert, update, delete or truncate."""
    old_keys: list[str] = []
    """With `merge`: the columns that hold a row's previous key, one for each of `keys`."""
    snapshot_pattern: Annotated[str, AfterValidator(checked)] | None = None
    """With `merge`: files whose path holds this regular expression replace the table."""
    truncate_on_snapshot: bool = True
    """With `snapshot_pattern`: false merges a snapshot's rows in and keeps the others."""

    @model_validator(mode="after")
    def _check_mode(self) -> Self:
        if self.latest_only and self.all_new:
            raise ValueError("choose one of latest_only and all_new")
        merge_options = ("keys", "order_by", "op_column", "old_keys", "snapshot_pattern")
        if self.mode != "merge" and (stray := [name for name in merge_options if getattr(self, name)]):
            raise ValueError(f"{stray[0]} needs `mode: merge`")
        if self.old_keys and self.keys and len(self.old_keys) != len(self.keys):
            raise ValueError("old_keys needs one column for each of keys")
        return self

    def partitioning(self) -> tuple[str | None, str, list[str]]:
        """The time column, its zone and the other partition columns. Only Delta has any."""
        return None, "UTC", []


class AzureCredentials(Section):
    account_name: str | None = None
    """The Azure Storage account, if the URL or the environment does not name it."""
    account_key: Secret | None = None
    """The account's key."""
    sas_token: Secret | None = None
    """A shared access signature."""
    connection_string: Secret | None = None
    """A connection string, in place of the three options above."""


def in_warehouse(*names: str | None) -> str:
    root, mark, query = os.environ.get(WAREHOUSE, "warehouse").partition("?")
    return "/".join(filter(None, (root.rstrip("/"), *names))) + mark + query
