"""Answers questions about a table: its status, its files and its rejected rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow.compute as pc

from loadonce import clock
from loadonce.engine.ledger.views import Ledger
from loadonce.engine.results import HELD_REASON
from loadonce.manifest.base import Totals
from loadonce.model import FileRecord, State
from loadonce.parallel import chunked
from loadonce.redaction import redact
from loadonce.storage.parquet import read_parquet

WAITING = "waiting"
_PAGE_FILES = 1000


@dataclass(frozen=True)
class Status:
    table: str
    files_loaded: int
    files_held: int
    files_failed: int
    files_waiting: int
    oldest_waiting_seconds: float | None
    rows_loaded: int
    """As the files brought them. A merge, or a delete by hand, may have left fewer."""
    rows_rejected: int
    commits: int
    last_commit: datetime | None


@dataclass(frozen=True)
class FileStatus:
    file: str
    state: str
    version: str
    size: int | None
    rows: int
    rejected: int
    time: datetime
    """When it came to this state."""
    error: str


@dataclass(frozen=True)
class RejectedRow:
    file: str
    version: str
    row: int
    line: int
    raw: str
    reason: str


def status(ledger: Ledger) -> Status:
    waiting, oldest = backlog(ledger)
    view = ledger.find() if waiting else ledger.existing()
    totals = view.manifest.totals(view.epoch) if view else {}
    loaded, held, failed = (totals.get(state, Totals(0, 0, 0)) for state in (State.LOADED, State.HELD, State.FAILED))
    return Status(
        table=redact(ledger.target.location),
        files_loaded=loaded.files,
        files_held=held.files,
        files_failed=failed.files,
        files_waiting=waiting,
        oldest_waiting_seconds=oldest,
        rows_loaded=loaded.rows,
        rows_rejected=loaded.rejected,
        commits=view.receipt.sequence if view else 0,
        last_commit=_time(view.receipt.time) if view and view.receipt.id else None,
    )


def backlog(ledger: Ledger) -> tuple[int, float | None]:
    """How many files wait, and for how many seconds the oldest has."""
    count, since = 0, clock.now()
    for file in ledger.manifest.waiting():
        count, since = count + 1, min(since, file.since)
    return count, round(clock.now() - since, 1) if count else None


def files(ledger: Ledger, state: str | None = None, containing: str = "") -> Iterator[FileStatus]:
    """The waiting files, then each delivery that the table knows, by path."""
    has_waiting = False
    for file in ledger.manifest.waiting() if state in (None, WAITING) else ():
        has_waiting = True
        if containing.lower() in file.key.lower():
            yield FileStatus(file.key, WAITING, file.version, None, 0, 0, _time(file.since), file.error)
    view = ledger.find() if has_waiting else ledger.existing()
    if view and state != WAITING:
        records = view.scan(state=state, containing=view.hide(containing))
        # A plain name that an alias has replaced is the same delivery, and shows the secret.
        yield from (_file_status(r) for r in records if r.state != State.MOVED or view.hide(r.key) == r.key)


def rejects(ledger: Ledger, containing: str = "") -> Iterator[RejectedRow]:
    view = ledger.existing()
    for page in chunked(view.scan(with_rejects=True, containing=view.hide(containing)), _PAGE_FILES):
        # Files that were packed together share the objects that hold their rejects.
        by_object: dict[str, dict[tuple[str, str], str]] = {}
        for record in page:
            for name in record.attachment.split():
                by_object.setdefault(name, {})[record.lineage] = record.key
        for name, keys in by_object.items():
            for rows in read_parquet(ledger.target.vault, name):
                for row in rows.filter(pc.field("file").isin([file for file, _ in keys])).to_pylist():
                    if key := keys.get((row["file"], row["version"])):
                        yield RejectedRow(**{**row, "file": key})


def _file_status(record: FileRecord) -> FileStatus:
    error = HELD_REASON if record.state == State.HELD else record.error
    facts = record.version, record.size, record.rows, record.rejected, _time(record.recorded), error
    return FileStatus(record.key, str(record.state), *facts)


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)
