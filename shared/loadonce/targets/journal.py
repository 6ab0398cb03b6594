"""Exactly-once commits for services that have no transaction.

A commit is an intent, created only if its number is free. Whoever opens the table next finishes it, so a
snapshot never names a receipt whose rows are not all written.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import nullcontext, suppress

import pyarrow as pa

from loadonce import clock
from loadonce.batch import Batch
from loadonce.errors import CommitConflictError, LoadonceError
from loadonce.model import SOURCE_FILE, SOURCE_VERSION
from loadonce.storage.parquet import read_parquet
from loadonce.storage.vault import StorageError, Vault
from loadonce.targets.base import LINEAGE_SCHEMA, Change, RefusedError
from loadonce.targets.intents import ATTEMPTS, CLAIM, Intent, IntentLog, Outcome, TableState
from loadonce.targets.writer import Attempt, DeletedError, Found, OvertakenError, Writer

PATIENCE_SECONDS = 15.0
"""How long a silent writer is left to its intent. It only saves work: two at once are safe."""
_POLL_SECONDS = 0.2
_STRAGGLER_HOURS_MIN = 6
_NO_COLUMNS = pa.schema([])
_DELETED = "The table was deleted during the load."


class Journal:
    """A `Target`."""

    def __init__(self, location: str, vault: Vault, writer: Writer, state_location: str = "") -> None:
        self.location = location
        self.state_location = state_location or location
        self.vault = vault
        self.writer = writer
        self._log = IntentLog(vault, location)

    def screen(self, batch: Batch) -> Batch:
        return self.writer.screen(batch)

    def missing_files(self, *, forget: bool) -> list[str]:
        return []

    def open(self) -> "JournalSnapshot | None":
        return self._open()[1]

    def create(self) -> None:
        sequence, snapshot = self._open()
        if snapshot is None:
            state = TableState(f"{clock.fresh_id():016x}", 0, _NO_COLUMNS, {})
            self._log.append(Intent(sequence + 1, clock.fresh_id(), state, state, Change(_NO_COLUMNS)))

    def maintain(self, retention_hours: int) -> dict[str, int]:
        snapshot = self.open()
        if not (snapshot and snapshot.exists):
            return {}
        expiry = clock.now() - max(retention_hours, _STRAGGLER_HOURS_MIN) * 3600
        self.vault.delete([mark.name for mark in self.vault.list(ATTEMPTS) if mark.modified < expiry])
        return self.writer.maintain(snapshot.state, min([snapshot.version + 1, *self._attempted()]))

    def commit(self, intent: Intent) -> None:
        try:
            if not intent.is_empty:
                self.writer.vet(intent)
        except LoadonceError:
            # If another load came first, the writer judged a table that this change was not meant for.
            if not self._log.intent(intent.sequence):
                raise
        if not self._log.append(intent):
            raise CommitConflictError(f"Another load changed {self.location} first.")
        outcome = self._finish(intent)
        if outcome.refusal == _DELETED:
            raise CommitConflictError(_DELETED)
        if outcome.refusal:
            self.open()
            raise RefusedError(outcome.refusal)
        self._tidy(intent)

    def _open(self) -> "tuple[int, JournalSnapshot | None]":
        """The number of the last intent, which is finished, and the table that it left."""
        while True:
            head, is_tidy = self._log.head()
            if head is None:
                return 0, None
            outcome = self._log.outcome(head.sequence) or self._take_over(head)
            if outcome.refusal == _DELETED:
                return head.sequence, None
            if outcome.refusal:
                self._log.append(self._undoing(head))
                continue
            if not is_tidy:
                self._tidy(head)
            found = self.writer.inspect(head.after.schema)
            if not _is_deleted(head.after, outcome, found):
                return head.sequence, JournalSnapshot(self, head, found)
            # A later load may just have emptied it.
            if not self._log.intent(head.sequence + 1):
                return head.sequence, None

    def _take_over(self, intent: Intent) -> Outcome:
        while self._is_claimed(intent):
            clock.sleep(_POLL_SECONDS)
            if outcome := self._log.outcome(intent.sequence):
                return outcome
        # Finishing it would make a new table that lacks the rows of all the earlier receipts.
        if _is_deleted(intent.before, self._carried(intent), self.writer.inspect(intent.before.schema)):
            return self._log.conclude(intent.sequence, Outcome(_DELETED))
        return self._finish(intent)

    def _is_claimed(self, intent: Intent) -> bool:
        claim = None if intent.is_empty else self._log.read(CLAIM)
        return bool(claim and claim["intent"] == intent.id and clock.now() - claim["time"] < PATIENCE_SECONDS)

    def _finish(self, intent: Intent) -> Outcome:
        if intent.is_empty:
            return self._log.conclude(intent.sequence, self._carried(intent))
        # The mark comes before the first check, so every later intent sees it or this one never writes.
        mark = f"{ATTEMPTS}/{intent.sequence:012}-{clock.fresh_id():016x}.json"
        self._log.write(mark, {})
        attempt = Attempt(self._log, intent, [each for each in self._attempted() if each < intent.sequence])
        try:
            attempt.check()
            outcome = self.writer.apply(intent, attempt)
        except OvertakenError:
            outcome = Outcome()
        except DeletedError:
            outcome = Outcome(_DELETED)
        except RefusedError as error:
            if intent.is_undo:
                raise LoadonceError(str(error)) from error
            outcome = self._carried(intent)._replace(refusal=str(error))
        except BaseException as error:
            with suppress(StorageError):
                # Whoever finished first has removed the Parquet files that this writer was reading.
                if isinstance(error, Exception) and (other := self._log.outcome(intent.sequence)):
                    return other
                self.vault.delete([CLAIM])
            raise
        if not attempt.has_lost_request:
            self.vault.delete([mark])
        return self._log.conclude(intent.sequence, outcome)

    def _carried(self, intent: Intent) -> Outcome:
        """What is known of the table that the intent builds on, however much of the intent is done."""
        previous = (self._log.outcome(intent.sequence - 1) if intent.before.receipt_id else None) or Outcome()
        may_empty = intent.change.truncate or intent.change.drops or intent.change.deletes
        return Outcome(identity=previous.identity, has_rows=previous.has_rows and not may_empty)

    def _attempted(self) -> list[int]:
        names = (mark.name.rpartition("/")[2] for mark in self.vault.list(ATTEMPTS))
        return sorted({int(name.partition("-")[0]) for name in names if name.endswith(".json")})

    def _tidy(self, intent: Intent) -> None:
        self.vault.delete(file.name for file in (*intent.change.files, *intent.change.deletes))
        self._log.hint(intent.sequence)

    def _undoing(self, refused: Intent) -> Intent:
        change, lineages = refused.change, set[tuple[str, str]]()
        # In a merge or a replace these versions may have had rows before, and a repeat mends the rest.
        for file in () if change.keys or change.truncate else change.files:
            for rows in read_parquet(self.vault, file.name, [SOURCE_FILE, SOURCE_VERSION]):
                distinct = rows.group_by(rows.column_names).aggregate([]).to_pydict()
                lineages.update(zip(distinct[SOURCE_FILE], distinct[SOURCE_VERSION], strict=True))
        undo = Change(refused.before.schema, drops=sorted(lineages - set(change.drops)))
        after = refused.before._replace(settings=refused.before.settings or refused.after.settings)
        return Intent(refused.sequence + 1, clock.fresh_id(), refused.before, after, undo, is_undo=True)


def _is_deleted(state: TableState, last: Outcome, found: Found | None) -> bool:
    if found is None:
        # A table is made with its first columns.
        return bool(state.schema)
    return (last.has_rows and found.is_empty) or bool(last.identity and last.identity != found.identity)


class JournalSnapshot:
    """A `Snapshot`. Its reads see the service as it is now; if that has moved on, its commit loses."""

    def __init__(self, journal: Journal, head: Intent, found: Found | None) -> None:
        self._journal = journal
        self._writer = journal.writer
        self.exists = found is not None
        self.schema = found.schema if found else head.after.schema
        self.primary_key = found.primary_key if found else ()
        self.state = head.after._replace(schema=self.schema)
        self.table_id, self.receipt_id = self.state.table_id, self.state.receipt_id
        self.version = head.sequence
        self.partition_by: list[str] = []

    def restored_after(self, version: int) -> bool:
        return False

    def commit(self, receipt_id: int, change: Change, next_name: Callable[[], str]) -> None:
        settings = self._writer.settings if change.files or change.deletes or change.truncate else None
        after = TableState(self.table_id, receipt_id, change.schema, settings or self.state.settings or {})
        self._journal.commit(Intent(self.version + 1, clock.fresh_id(), self.state, after, change))

    def make_room(self, change: Change) -> None:
        pass

    def preparing(self, keys: pa.Table, schema: pa.Schema, next_name: Callable[[], str]) -> nullcontext[None]:
        return nullcontext()

    def scan(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        return self._writer.scan(self.state, columns) if self.exists else iter(())

    def find(self, keys: pa.Table) -> pa.Table:
        return self._writer.find(self.state, keys) if self.exists else self.schema.empty_table()

    def query(self, sql: str) -> pa.RecordBatchReader:
        from loadonce.targets.sql import select_from

        if self.exists:
            return self._writer.query(self.state, sql)
        return select_from(LINEAGE_SCHEMA.empty_table(), sql)

    def data_files(self) -> Collection[str]:
        return ()
