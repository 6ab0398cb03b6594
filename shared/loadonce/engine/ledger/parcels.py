"""Commits staged parcels: ours, and any that other workers left, as one commit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto

import pyarrow as pa

from loadonce.columns import settle, unify
from loadonce.engine.ledger.documents import STAGED, Parcel, Receipt, document_name
from loadonce.engine.ledger.transactions import Proposal, transact
from loadonce.engine.ledger.views import Ledger, View
from loadonce.model import ALIASES
from loadonce.storage.schemas import decode_schema, encode_schema
from loadonce.targets.base import Change, RefusedError

PARSED_SCHEMA = "parsed_schema"
"""In `Receipt.carried`: the columns before the filters, which later files must agree with."""
SOURCE = "source"
"""In `Receipt.carried`: the folder or URL of the last load, if it had no settings."""

_RECORDS_A_COMMIT = 50_000

Finish = Callable[[View, Parcel, Proposal], Proposal | None]
"""Turns the proposal to append a parcel into what a mode does with it. None condemns the parcel."""


class Fate(Enum):
    OPEN = auto()
    COMMITTED = auto()
    STALE = auto()
    """A receipt changed one of its files, or how files are named, after it was staged."""
    CONDEMNED = auto()
    FOREIGN = auto()
    """Staged for a table that was since deleted or put back from a copy."""


@dataclass(frozen=True)
class Outcome:
    is_committed: bool
    commits: int


def commit_staged(ledger: Ledger, own: Parcel | None = None) -> Outcome:
    """Publish a parcel to append, so that whoever commits next takes it along, then see it through."""
    if own:
        ledger.target.vault.put(document_name(STAGED, own.id), own.encode())
    elif not any(ledger.target.vault.list(STAGED)):
        return Outcome(is_committed=False, commits=0)
    return _Committer(ledger, own, None).run()


def commit_alone(ledger: Ledger, own: Parcel, finish: Finish) -> Outcome:
    return _Committer(ledger, own, finish).run()


def parsed_schema(view: View) -> pa.Schema:
    """What the columns before the filters are bound to. Without a record, text at least stays text."""
    if stored := view.receipt.carried.get(PARSED_SCHEMA):
        return decode_schema(stored)
    return pa.schema([field for field in view.schema if pa.types.is_string(field.type)])


class _Committer:
    def __init__(self, ledger: Ledger, own: Parcel | None, finish: Finish | None) -> None:
        self._ledger = ledger
        self._vault = ledger.target.vault
        self._own = own
        self._finish = finish
        self._parcels = {document_name(STAGED, own.id): own} if own else {}
        self._fates: dict[int, Fate] = {}
        self._proposed: list[int] = []
        self._refusals: dict[int, RefusedError | None] = {}

    def run(self) -> Outcome:
        commits = 0
        while receipt := self._transact():
            commits += 1
            self._fates |= dict.fromkeys(receipt.parcels, Fate.COMMITTED)
            self._fates |= dict.fromkeys(receipt.condemned, Fate.CONDEMNED)
            if self._own:
                break
            self._tidy()
        self._tidy()
        if self._own and (refusal := self._refusals.get(self._own.id)):
            raise refusal
        return Outcome(bool(self._own and self._fates[self._own.id] is Fate.COMMITTED), commits)

    def _transact(self) -> Receipt | None:
        while True:
            try:
                return transact(self._ledger, self._propose)
            except RefusedError as error:
                if not self._proposed:
                    raise
                # The next proposal condemns them. Only a parcel that was alone is known to be at fault.
                self._refusals |= dict.fromkeys(self._proposed, error if len(self._proposed) == 1 else None)

    def _propose(self, view: View) -> Proposal | None:
        if not self._finish:
            self._find_staged()
        # A parcel with a newer base than this view is for a later commit.
        parcels = [
            parcel
            for parcel in self._parcels.values()
            if parcel is self._own
            or parcel.base_sequence <= view.receipt.sequence
            or parcel.table_id != view.snapshot.table_id
        ]
        self._fates = {parcel.id: self._fate(view, parcel) for parcel in parcels}
        undecided = [parcel for parcel in parcels if self._fates[parcel.id] in (Fate.OPEN, Fate.STALE)]
        if not undecided or (self._own and undecided[0] is not self._own):
            return None
        proposal = self._choose(view, undecided)
        self._proposed = proposal.parcels
        if self._own and self._finish and proposal.parcels:
            return self._finish(view, self._own, proposal) or Proposal("load", condemned=[self._own.id])
        return proposal

    def _choose(self, view: View, parcels: list[Parcel]) -> Proposal:
        proposal, chosen, keys = Proposal("load"), [], set[str]()
        schema, parsed, partition_by = view.schema, parsed_schema(view), view.snapshot.partition_by
        for parcel in parcels:
            if len(keys) >= _RECORDS_A_COMMIT:
                break
            own_keys = {record.key for record in parcel.records}
            wider = _extended(schema, parcel.schema)
            wider_parsed = parsed if parcel.parsed_schema is None else _extended(parsed, parcel.parsed_schema)
            if (
                self._fates[parcel.id] is Fate.STALE
                or parcel.id in self._refusals
                or wider is None
                or wider_parsed is None
                or not keys.isdisjoint(own_keys)
                or (schema and parcel.files and parcel.partition_by != partition_by)
            ):
                proposal.condemned.append(parcel.id)
                continue
            partition_by = partition_by if schema else parcel.partition_by
            schema, parsed = wider, wider_parsed
            keys |= own_keys
            chosen.append(parcel)
            proposal.carried[SOURCE] = parcel.source
            if parcel.parsed_schema is not None:
                proposal.carried[PARSED_SCHEMA] = encode_schema(settle(parsed))
        change = Change(
            settle(schema),
            partition_by,
            drops=[drop for parcel in chosen for drop in parcel.drops],
            files=[file for parcel in chosen for file in parcel.files],
        )
        records = [record for parcel in chosen for record in parcel.records]
        return replace(proposal, change=change, records=records, parcels=[parcel.id for parcel in chosen])

    def _fate(self, view: View, parcel: Parcel) -> Fate:
        if parcel.table_id != view.snapshot.table_id or parcel.base_sequence > view.receipt.sequence:
            return Fate.FOREIGN
        fate, follows_from = Fate.OPEN, view.receipt.id
        for receipt in self._ledger.chain(view.receipt, parcel.base_sequence):
            if parcel.id in receipt.parcels:
                return Fate.COMMITTED
            if parcel.id in receipt.condemned:
                return Fate.CONDEMNED
            if fate is Fate.OPEN and not receipt.keys.isdisjoint(record.key for record in parcel.records):
                fate = Fate.STALE
            if receipt.action == ALIASES:
                fate = Fate.STALE
            follows_from = receipt.previous
        return fate if follows_from == parcel.base_id else Fate.FOREIGN

    def _find_staged(self) -> None:
        for name, _, _ in sorted(self._vault.list(STAGED), key=lambda stored: stored.modified):
            if name not in self._parcels and not name.endswith(".tmp") and (content := self._vault.get(name)):
                self._parcels[name] = Parcel.decode(content, name)

    def _tidy(self) -> None:
        for name, parcel in list(self._parcels.items()):
            fate = self._fates.get(parcel.id, Fate.OPEN)
            if fate is Fate.CONDEMNED:
                self._vault.delete(parcel.objects())
            if fate not in (Fate.OPEN, Fate.STALE):
                self._vault.delete([name])
                del self._parcels[name]


def _extended(schema: pa.Schema, columns: Iterable[pa.Field]) -> pa.Schema | None:
    """The schema with the columns that it lacks, or None if it has one in another type or spelling."""
    by_name = {field.name.lower(): field for field in schema}
    for column in columns:
        known = by_name.setdefault(column.name.lower(), column)
        if known.name != column.name:
            return None
        if pa.types.is_null(known.type):
            by_name[column.name.lower()] = column
        elif column.type != known.type and not pa.types.is_null(column.type):
            return None
        else:
            by_name[column.name.lower()] = unify(pa.schema([known]), pa.schema([column])).field(0)
    return pa.schema(by_name.values())
