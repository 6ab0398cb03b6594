"""What a service with no transaction must do to be a target. The journal does the rest."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from loadonce import clock
from loadonce.batch import Batch
from loadonce.targets.intents import CLAIM, Intent, IntentLog, Outcome, TableState

_CLAIM_RENEWAL_SECONDS = 3.0


class DeletedError(Exception):
    """The table that this intent began in is gone."""


class OvertakenError(Exception):
    """Another writer has finished this intent."""


class Found(NamedTuple):
    """The real table."""

    schema: pa.Schema
    """Without lineage."""
    primary_key: Sequence[str] = ()
    identity: str = ""
    """Differs once the table is dropped and made again. Empty if the service cannot tell."""
    is_empty: bool = False
    """Set only by a service with no `identity`, for which it is the one sign of a new table."""


class Attempt:
    """One writer's try at an intent. Thread-safe."""

    def __init__(self, log: IntentLog, intent: Intent, stragglers: Sequence[int]) -> None:
        self.stragglers = stragglers
        """The earlier intents of which a write may still arrive, from a writer that crashed or stalls."""
        self.has_lost_request = False
        """Set it when a write got no answer, even if a repeat did: the first may yet arrive."""
        self._log = log
        self._intent = intent
        self._renewed = float("-inf")

    def check(self) -> None:
        """Raises `OvertakenError` if the intent is over. Call it before writes, and while waiting."""
        if self._log.outcome(self._intent.sequence):
            raise OvertakenError
        if (now := clock.now()) - self._renewed >= _CLAIM_RENEWAL_SECONDS:
            self._renewed = now
            self._log.write(CLAIM, {"intent": self._intent.id, "time": now})


class Writer(Protocol):
    """Calls raise `StorageError` for what may pass, and another `LoadonceError` for what someone must fix."""

    settings: dict[str, Any]
    """JSON for the options that shape a write. An intent keeps them, since another config may finish it."""

    def screen(self, batch: Batch) -> Batch:
        """Reject the rows that the table cannot hold. Thread-safe."""

    def inspect(self, known: pa.Schema) -> Found | None:
        """The real table, or None if there is none. `known` has the columns as last committed."""

    def vet(self, intent: Intent) -> None:
        """Raise, before the intent is recorded, if it cannot be applied. `InexactError` is for a retype.

        Only an append can be taken back, so any other change must be refused here, or by its first write.
        """

    def apply(self, intent: Intent, attempt: Attempt) -> Outcome:
        """Make the change, and the table if there is none.

        It may run again after any part, twice at once, or after later intents, and must not undo those.
        After `RefusedError` the intent is void, and a next one drops the rows of its appended files.
        After any other error it stays open, for the next `open()` to finish.
        """

    def scan(self, state: TableState, columns: list[str] | None) -> Iterator[pa.Table]:
        """As `Snapshot.scan`. This and the next two are not called before the table exists."""

    def find(self, state: TableState, keys: pa.Table) -> pa.Table: ...

    def query(self, state: TableState, sql: str) -> pa.RecordBatchReader: ...

    def maintain(self, state: TableState, settled_before: int) -> dict[str, int]:
        """No write of an intent numbered below `settled_before` can still arrive."""
