"""The one way that a table changes: propose on a view, write a receipt, commit on that view's snapshot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from loadonce import clock
from loadonce.engine import log
from loadonce.engine.ledger.documents import RECEIPTS, Namer, Receipt, document_name
from loadonce.engine.ledger.turns import turn
from loadonce.engine.ledger.views import MARKS, Ledger, View
from loadonce.errors import CommitConflictError, LoadonceError
from loadonce.model import FileRecord
from loadonce.storage.vault import StorageError
from loadonce.targets.base import Change

_FAILURES_MAX = 4
"""Attempts that fail although nobody else moved the table."""
_CONFLICTS_MAX = 500
_PAUSE_SECONDS_MAX = 2.0


@dataclass
class Proposal:
    action: str
    change: Change | None = None
    """None leaves the rows and columns as they are."""
    records: Sequence[FileRecord] = ()
    parcels: list[int] = field(default_factory=list)
    condemned: list[int] = field(default_factory=list)
    carried: dict[str, Any] = field(default_factory=dict)
    """Updates to what the receipts carry."""


def transact(ledger: Ledger, propose: Callable[[View], Proposal | None]) -> Receipt | None:
    """Commit what `propose` asks for, asking again on a new view after each lost race or unknown outcome.

    Returns the committed receipt, or None as soon as `propose` does.
    """
    with turn(ledger.target.location):
        return _transact(ledger, propose)


def _transact(ledger: Ledger, propose: Callable[[View], Proposal | None]) -> Receipt | None:
    # A delayed request can commit any of these until another receipt takes their sequence number.
    undecided: list[Receipt] = []
    failure: LoadonceError | None = None
    failures, failed_version = 0, None
    for conflicts in range(_CONFLICTS_MAX):
        view = ledger.writable()
        if undecided and view.receipt.sequence >= undecided[0].sequence:
            *_, winner = ledger.chain(view.receipt, undecided[0].sequence - 1)
            lost = [receipt.id for receipt in undecided if receipt.id != winner.id]
            ledger.target.vault.delete(document_name(RECEIPTS, identity) for identity in lost)
            if len(lost) < len(undecided):
                return winner
        undecided = [receipt for receipt in undecided if receipt.previous == view.receipt.id]
        failures = failures + 1 if view.snapshot.version == failed_version else 0
        if failure and failures >= _FAILURES_MAX:
            raise failure
        try:
            proposal = propose(view)
            if proposal is None:
                return None
            undecided.append(receipt := _receipt(view, proposal))
            _commit(ledger, view, receipt, proposal)
        except (CommitConflictError, StorageError) as error:
            failure, failed_version = error, view.snapshot.version
            log.info(log.COMMIT_CONFLICT, table=ledger.target.location, cause=str(error))
            clock.sleep(clock.jitter(min(0.02 * 2 ** min(conflicts, 10), _PAUSE_SECONDS_MAX)))
            continue
        ledger.apply(view, receipt)
        log.info(log.COMMIT, table=ledger.target.location, action=receipt.action, files=len(proposal.records))
        return receipt
    raise LoadonceError(f"Gave up on {ledger.target.location} after {_CONFLICTS_MAX} tries. {failure}")


def _receipt(view: View, proposal: Proposal) -> Receipt:
    sequence, now = view.receipt.sequence + 1, clock.now()
    records = [FileRecord._make((*record[:-2], sequence, record.recorded or now)) for record in proposal.records]
    return Receipt(
        id=clock.fresh_id(),
        sequence=sequence,
        previous=view.receipt.id,
        table_version=view.snapshot.version,
        time=now,
        action=proposal.action,
        parcels=proposal.parcels,
        condemned=proposal.condemned,
        carried={**view.receipt.carried, **proposal.carried, **_marks(proposal.change)},
        body=lambda: records,
    )


def _marks(change: Change | None) -> dict[str, Any]:
    if change is None:
        return {}
    marks = {
        column.name: {
            key.decode(): value.decode()
            for key, value in (column.metadata or {}).items()
            if key.startswith(b"loadonce.")
        }
        for column in change.schema
    }
    return {MARKS: {name: own for name, own in marks.items() if own}}


def _commit(ledger: Ledger, view: View, receipt: Receipt, proposal: Proposal) -> None:
    ledger.target.vault.put(document_name(RECEIPTS, receipt.id), receipt.encode())
    change = proposal.change or Change(view.schema)
    view.snapshot.commit(receipt.id, change, Namer(view.receipt.sequence, receipt.id))
