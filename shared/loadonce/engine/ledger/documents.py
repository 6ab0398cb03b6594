"""Receipts and parcels, and how they are stored under `_loadonce/` in a table's vault.

Each is gzipped JSON Lines: a header, then lists of file records.
"""

import gzip
import io
import itertools
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import pyarrow as pa
from isal import isal_zlib

from loadonce.errors import FormatVersionError, LoadonceError
from loadonce.model import ALIASES, DataFile, FileRecord
from loadonce.parallel import chunked
from loadonce.storage.schemas import decode_schema, encode_schema
from loadonce.storage.vault import PRIVATE

FORMAT_VERSION = 2
"""Written only for a table with aliases, whose files a reader of version 1 would load again under their plain names."""
RECEIPTS = f"{PRIVATE}/receipts"
STAGED = f"{PRIVATE}/staged"
ATTACHMENTS = f"{PRIVATE}/attachments"
SCRATCH = f"{PRIVATE}/scratch"
CHECKPOINTS = f"{PRIVATE}/checkpoints"
_RECORDS_A_LINE = 5000
_OWNED_NAME = re.compile(r"(?:^|/)part-(\d{10})-([0-9a-f]{16})-\d+\.[a-z]+$")


@dataclass
class Receipt:
    """What one commit did. It counts once the table names it, or names a later one that follows from it."""

    id: int
    sequence: int
    previous: int
    table_version: int
    """The version that the commit went on top of."""
    time: float
    action: str
    parcels: list[int]
    condemned: list[int]
    """Parcels that can never be committed now, so their files may be deleted."""
    carried: dict[str, Any]
    """Facts about the table that each receipt hands on to the next."""
    body: Callable[[], Iterable[FileRecord]] = field(default=tuple, repr=False)

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(record.key for record in self.body())

    def encode(self) -> bytes:
        header = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "body"}
        return encode_document(header, self.body())

    @classmethod
    def decode(cls, content: bytes, name: str) -> "Receipt":
        header, body = decode_document(content, name)
        return cls(**header, body=body)


NO_RECEIPT = Receipt(0, 0, 0, -1, 0.0, "", [], [], {})


@dataclass
class Parcel:
    """Staged work. It may be committed while no receipt after its base has changed one of its files."""

    id: int
    table_id: str
    base_sequence: int
    base_id: int
    schema: pa.Schema = field(default_factory=lambda: pa.schema([]))
    parsed_schema: pa.Schema | None = None
    """The columns before the filters, if there are filters."""
    partition_by: list[str] = field(default_factory=list)
    files: list[DataFile] = field(default_factory=list)
    drops: list[tuple[str, str]] = field(default_factory=list)
    attachments: list[str] = field(default_factory=list)
    source: str = ""
    """The folder or URL of a run with no settings."""
    records: list[FileRecord] = field(default_factory=list)

    def objects(self) -> list[str]:
        return [*(file.name for file in self.files), *self.attachments]

    def encode(self) -> bytes:
        header = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "records"}
        header["schema"] = encode_schema(self.schema)
        header["parsed_schema"] = None if self.parsed_schema is None else encode_schema(self.parsed_schema)
        return encode_document(header, self.records)

    @classmethod
    def decode(cls, content: bytes, name: str) -> "Parcel":
        header, body = decode_document(content, name)
        header["schema"] = decode_schema(header["schema"])
        header["parsed_schema"] = header["parsed_schema"] and decode_schema(header["parsed_schema"])
        header["files"] = [DataFile(*file) for file in header["files"]]
        header["drops"] = [tuple(drop) for drop in header["drops"]]
        return cls(**header, records=list(body()))


class Namer:
    """Gives fresh object names that say which parcel or receipt wrote them, and on which base."""

    def __init__(self, base_sequence: int, owner_id: int, first_number: int = 0) -> None:
        self._stem = f"part-{base_sequence:010}-{owner_id:016x}"
        self._numbers = itertools.count(first_number)

    def __call__(self, folder: str = "", suffix: str = "parquet") -> str:
        return f"{folder}{'/' if folder else ''}{self._stem}-{next(self._numbers)}.{suffix}"


def owner_of(name: str) -> tuple[int, int] | None:
    """The base sequence and owner id in a `Namer`'s name."""
    match = _OWNED_NAME.search(name)
    return (int(match[1]), int(match[2], 16)) if match else None


def document_name(folder: str, identity: int) -> str:
    return f"{folder}/{identity:016x}.jsonl.gz"


def encode_document(header: dict[str, Any], records: Iterable[FileRecord]) -> bytes:
    version = 2 if ALIASES in header.get("carried", ()) else 1
    lines = itertools.chain([{"format": version, **header}], chunked(records, _RECORDS_A_LINE))
    packer = isal_zlib.compressobj(wbits=31)
    parts = [packer.compress(json.dumps(line, separators=(",", ":")).encode() + b"\n") for line in lines]
    return b"".join([*parts, packer.flush()])


def decode_document(content: bytes, name: str) -> tuple[dict[str, Any], Callable[[], Iterator[FileRecord]]]:
    """The header, and a function that decodes the records when they are wanted."""

    def lines() -> Iterator[Any]:
        try:
            yield from map(json.loads, gzip.GzipFile(fileobj=io.BytesIO(content)))
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise LoadonceError(f"{name} is damaged ({error}). Restore it from a backup.") from error

    def records() -> Iterator[FileRecord]:
        for line in itertools.islice(lines(), 1, None):
            yield from map(FileRecord._make, line)

    header = next(lines(), None)
    if header is None:
        raise LoadonceError(f"{name} is empty. Restore it from a backup.")
    if (version := header.pop("format")) > FORMAT_VERSION:
        raise FormatVersionError(name, version)
    return header, records
