"""The plain values that every layer shares."""

from enum import StrEnum
from typing import NamedTuple

SOURCE_FILE = "_source_file"
SOURCE_VERSION = "_source_version"
SOURCE_ROW = "_source_row"
LOADED_AT = "_loaded_at"
LINEAGE_COLUMNS = (SOURCE_FILE, SOURCE_VERSION, SOURCE_ROW, LOADED_AT)

ALIASES = "aliases"
"""In `Receipt.carried`: the aliases that stand for secrets in the table's keys. Also the action that adds some."""


class FileInfo(NamedTuple):
    """One version of a file, as its source reports it."""

    path: str
    """The full path within the store, with `/` between its parts."""
    size: int
    version: str
    """Changes whenever the bytes may have changed. The same from a listing and from a stat."""
    modified: float
    """Seconds since the epoch."""


class State(StrEnum):
    LOADED = "loaded"
    HELD = "held"
    """Other bytes at a loaded path. A copy is kept until `on_change` is chosen."""
    FAILED = "failed"
    REPLACED = "replaced"
    """A later version or file took its place."""
    IGNORED = "ignored"
    UNLOADED = "unloaded"
    MOVED = "moved"
    IMPORTED = "imported"
    """Another tool loaded it."""


class FileRecord(NamedTuple):
    """What became of one delivery at a path. Receipts hold these, and a manifest indexes them."""

    key: str
    """The file's identity: its store, then its path."""
    slot: int
    """Counts the deliveries at this key. A touched, grown or mended file keeps its slot."""
    state: str
    version: str
    """The `_source_version` of its rows."""
    seen: str
    """In a key's last slot: the source version that needs no more work."""
    size: int
    modified: float
    digest: str = ""
    rows: int = 0
    rejected: int = 0
    error: str = ""
    attachment: str = ""
    """The vault object that holds its rejected rows or, if it is held, its bytes."""
    origin: str = ""
    """The `_source_file` of its rows, if it has moved since."""
    sequence: int = 0
    """The receipt that wrote this record."""
    recorded: float = 0.0

    @property
    def lineage(self) -> tuple[str, str]:
        return self.origin or self.key, self.version


class DataFile(NamedTuple):
    """A Parquet file in a table's vault."""

    name: str
    size: int
    rows: int
    statistics: str
    """As Delta Lake spells them."""
    partition: dict[str, str | None]


def file_name(key: str) -> str:
    return key.rpartition("/")[2]
