"""Opens a snapshot of a table with a manifest that has caught up with it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import pyarrow as pa

from loadonce.engine.ledger.documents import (
    CHECKPOINTS,
    NO_RECEIPT,
    RECEIPTS,
    Receipt,
    decode_document,
    document_name,
)
from loadonce.errors import CommitConflictError, LoadonceError
from loadonce.manifest.base import Cursor, Manifest
from loadonce.model import ALIASES, FileRecord
from loadonce.parallel import chunked
from loadonce.targets.base import Snapshot, Target

CHECKPOINT = "checkpoint"
"""In `Receipt.carried`: the sequence and id of the last receipt whose checkpoint holds every record."""

MARKS = "marks"
"""In `Receipt.carried`: our own field metadata, by column. Not every target can store or change that."""
MERGE = "merge"
"""In `Receipt.carried`: the state of a merged table."""
RESTORED = "restored"
"""In `Receipt.carried`: true from the first commit of a repair after a restore until its last."""

_WRITE_RECORDS = 20_000
_CACHED_RECEIPTS = 32
_RESETS_MAX = 20


@dataclass(frozen=True)
class View:
    """A snapshot, and what its receipts say of each file.

    Records may also come from later receipts; a commit that rests on those loses anyway.
    Reads raise `CommitConflictError` if the manifest was lost meanwhile.
    """

    snapshot: Snapshot
    receipt: Receipt
    manifest: Manifest
    epoch: str

    @cached_property
    def schema(self) -> pa.Schema:
        """The table's columns, with what inference has learnt of them since they were added."""
        marks = self.receipt.carried.get(MARKS, {})
        return pa.schema(
            field.with_metadata(marks[field.name]) if field.name in marks else field for field in self.snapshot.schema
        )

    @property
    def aliases(self) -> list[str]:
        return list(self.receipt.carried.get(ALIASES, ()))

    @property
    def is_restored(self) -> bool:
        receipt = self.receipt
        return bool(
            receipt.carried.get(RESTORED) or (receipt.id and self.snapshot.restored_after(receipt.table_version))
        )

    def hide(self, key: str) -> str:
        """With the table's aliases in place of what they stand for."""
        if not self.aliases:
            return key
        from loadonce.sources.aliases import hide

        return hide(key, self.aliases)

    def history(self, keys: Collection[str]) -> dict[str, list[FileRecord]]:
        by_key = defaultdict(list)
        for record in self.manifest.lookup(self.epoch, keys):
            by_key[record.key].append(record)
        self.confirm()
        return dict(by_key)

    def scan(
        self, *, state: str | None = None, with_rejects: bool = False, containing: str = ""
    ) -> Iterator[FileRecord]:
        yield from self.manifest.scan(self.epoch, state=state, with_rejects=with_rejects, containing=containing)
        self.confirm()

    def confirm(self) -> None:
        cursor = self.manifest.cursor()
        if not cursor or cursor.epoch != self.epoch:
            raise CommitConflictError("The manifest was rebuilt while it was being read. Try again.")


class Ledger:
    def __init__(self, target: Target, manifest: Manifest) -> None:
        self.target = target
        self.manifest = manifest
        self.is_repairing = False
        self.on_view: Callable[[View], None] = lambda view: None
        self.receipt = lru_cache(_CACHED_RECEIPTS)(self._read_receipt)

    def find(self) -> View | None:
        """The table as it is now, or None if there is none."""
        for _ in range(_RESETS_MAX):
            # Read first, so that a cursor ahead of the snapshot can only mean another history.
            cursor = self.manifest.cursor()
            snapshot = self.target.open()
            if snapshot is None:
                return None
            head = self.receipt(snapshot.receipt_id)
            if cursor and cursor.table_id == snapshot.table_id and self._catch_up(cursor, head):
                view = View(snapshot, head, self.manifest, cursor.epoch)
                if view.aliases:
                    from loadonce.sources.aliases import learn_from_settings

                    learn_from_settings(view.aliases)
                self.on_view(view)
                return view
            self.manifest.reset(cursor, snapshot.table_id)
        raise LoadonceError(f"The table {self.target.location} or its manifest keeps being replaced.")

    def existing(self) -> View:
        if view := self.find():
            return view
        raise self._no_table()

    def snapshot(self) -> Snapshot:
        """For reading rows, which needs no manifest."""
        if snapshot := self.target.open():
            return snapshot
        raise self._no_table()

    def writable(self) -> View:
        """As `find`, creating the table if need be."""
        view = self.find()
        if view is None:
            self.target.create()
            view = self.existing()
        self.refuse_if_restored(view)
        return view

    def refuse_if_restored(self, view: View) -> None:
        if not self.is_repairing and view.is_restored:
            raise LoadonceError(
                f"The table {self.target.location} was restored to an earlier version, so files that count "
                "as loaded may have lost their rows. Run `loadonce verify --repair` before loading more."
            )

    def chain(self, head: Receipt, after_sequence: int) -> Iterator[Receipt]:
        """The receipts after a sequence number, newest first."""
        receipt = head
        while receipt.sequence > after_sequence:
            yield receipt
            if receipt.sequence == after_sequence + 1:
                return
            receipt = self.receipt(receipt.previous)

    def apply(self, view: View, receipt: Receipt) -> None:
        """Index the receipt that was just committed on top of `view`."""
        self._write(view.epoch, receipt.body())
        self.manifest.advance(Cursor(view.epoch, view.snapshot.table_id, receipt.sequence, receipt.id))

    def _no_table(self) -> LoadonceError:
        return LoadonceError(
            f"There is no table at {self.target.location}. Check the path, or load it with `loadonce run`."
        )

    def _catch_up(self, cursor: Cursor, head: Receipt) -> bool:
        """False if the manifest follows receipts that this table does not have."""
        if cursor.sequence >= head.sequence:
            return cursor.receipt_id == head.id
        start, start_id = cursor.sequence, cursor.receipt_id
        if not start and CHECKPOINT in head.carried:
            name = document_name(CHECKPOINTS, head.carried[CHECKPOINT][1])
            # A newer checkpoint may have replaced it; the receipts say the same.
            if content := self.target.vault.get(name):
                self._write(cursor.epoch, decode_document(content, name)[1]())
                start, start_id = head.carried[CHECKPOINT]
        follows_from = head.id

        def records() -> Iterator[FileRecord]:
            nonlocal follows_from
            # A later receipt's record always wins, so any order gives the same rows.
            for receipt in self.chain(head, start):
                yield from receipt.body()
                follows_from = receipt.previous

        self._write(cursor.epoch, records())
        if follows_from != start_id:
            return False
        # The cursor moves last: it vouches for the rows.
        self.manifest.advance(cursor._replace(sequence=head.sequence, receipt_id=head.id))
        return True

    def _write(self, epoch: str, records: Iterable[FileRecord]) -> None:
        for chunk in chunked(records, _WRITE_RECORDS):
            # Receipts come newest first, and a manifest takes each key and slot once a call.
            newest = {record[:2]: record for record in reversed(chunk)}
            # SQLite takes rising keys three times as fast as falling ones.
            self.manifest.write(epoch, list(reversed(newest.values())))

    def _read_receipt(self, receipt_id: int) -> Receipt:
        if not receipt_id:
            return NO_RECEIPT
        name = document_name(RECEIPTS, receipt_id)
        content = self.target.vault.get(name)
        if content is None:
            raise LoadonceError(
                f"The table {self.target.location} has lost {name}, so loadonce cannot tell which files are "
                "in it. Restore its _loadonce folder, or delete the table to load everything again."
            )
        return Receipt.decode(content, f"{self.target.location}/{name}")
