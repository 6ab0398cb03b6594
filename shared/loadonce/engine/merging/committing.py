"""Proposes the commit that brings a merged table in line with its change log."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from loadonce import clock
from loadonce.columns import find_column
from loadonce.config.outputs import OutputOptions
from loadonce.engine.ledger.documents import SCRATCH, Namer, Parcel
from loadonce.engine.ledger.parcels import Outcome as Committed
from loadonce.engine.ledger.parcels import commit_alone
from loadonce.engine.ledger.transactions import Proposal
from loadonce.engine.ledger.views import MERGE, Ledger, View
from loadonce.engine.merging.history import PLACE, History, LogFile, Mask, MergeState, Places, is_in_files
from loadonce.engine.merging.order import Order, Position
from loadonce.engine.merging.outcome import Outcome
from loadonce.engine.merging.rows import OP, SNAPSHOT, TRUNCATE, snapshot_of
from loadonce.engine.merging.slices import SLICE_ROWS, slices
from loadonce.engine.pipeline import Pipeline
from loadonce.engine.staging.partitions import PartitionedFiles, gather, spilled_partitions
from loadonce.errors import ConfigError, LoadonceError
from loadonce.model import SOURCE_FILE, SOURCE_VERSION, State
from loadonce.parallel import ahead, core_count
from loadonce.storage.parquet import MERGED_FILE_BYTES, ParquetFiles, filtered
from loadonce.storage.vault import CHANGES
from loadonce.targets.base import Change, RefusedError
from loadonce.targets.lineage import among, count_by_lineage

FOLDED_ROWS_MAX = 50_000_000
"""A fold keeps a slice of its changes in memory, and the commit all their keys."""


def commit_changes(pipeline: Pipeline, keys: list[str], parcel: Parcel, notes: list[str]) -> Committed:
    ledger, out, root = pipeline.ledger, pipeline.config.out, pipeline.root
    # A part of a snapshot that is sent again takes the place of the old one.
    replaced = (record for record in parcel.records if record.state == State.REPLACED)
    drops = [
        *parcel.drops,
        *(old.lineage for old in replaced if snapshot_of(out, root, old.key) not in (None, old.key)),
    ]
    passed_over = 0

    def finish(view: View, _: Parcel, proposal: Proposal) -> Proposal:
        nonlocal passed_over
        state, change = MergeState.of(view), proposal.change
        if not change or not (parcel.files or (drops and state)):
            return proposal
        # Only truncates get this far without a key, and such a table has no rows yet.
        lacking = [pa.field(key, pa.string()) for key in keys if not find_column(change.schema.names, key)]
        schema = pa.schema([*change.schema, *lacking])
        new = [LogFile(*file[:3]) for file in parcel.files]
        merger = _Merger(ledger, view, _checked_state(out, keys, view, schema), replace(change, schema=schema), new)
        merged = merger.propose(proposal, drops)
        passed_over = merger.passed_over
        has_snapshot = any(snapshot_of(out, root, each.key) is not None for each in parcel.records if each.rows)
        return replace(merged, change=merged.change and replace(merged.change, is_snapshot=has_snapshot))

    # Staging's threads have ended, and the fold cannot reuse what they left. It pays only before a large one.
    if sum(file.rows for file in parcel.files) > SLICE_ROWS:
        pa.default_memory_pool().release_unused()
    committed = commit_alone(ledger, parcel, finish)
    if committed.is_committed and passed_over:
        notes.append(f"{passed_over:,} rows come before a later snapshot or truncate, so they change nothing.")
    for record in parcel.records if committed.is_committed else ():
        if record.state == State.LOADED and not record.rows and snapshot_of(out, root, record.key) == record.key:
            notes.append(f"The snapshot {record.key} has no rows, so the table keeps its own. A truncate empties it.")
    return committed


def withdraw(ledger: Ledger, view: View, state: MergeState, proposal: Proposal) -> tuple[Proposal, int]:
    """Turns a proposal to drop some files' rows into one that undoes their changes. Also gives how many those are."""
    if state.has_other_rows:
        raise LoadonceError(
            "This table had rows before its first merge, and what a change overwrote of those is not kept, so "
            "the change cannot be undone. Send a correcting change or a snapshot."
        )
    drops = proposal.change.drops if proposal.change else ()
    merger = _Merger(ledger, view, state, Change(view.schema, view.snapshot.partition_by))
    return merger.propose(proposal, drops), merger.withdrawn


def rebuild(ledger: Ledger, view: View, state: MergeState, strays: Collection[tuple[str, str]]) -> Proposal:
    """Writes every key's row again from the log."""
    change = Change(view.schema, view.snapshot.partition_by)
    proposal = _Merger(ledger, view, state, change).propose(Proposal("repair"), (), everything=True)
    return replace(proposal, change=proposal.change and replace(proposal.change, drops=strays))


def expected_rows(ledger: Ledger, view: View, state: MergeState) -> Counter[tuple[str, str]]:
    """How many of the table's rows should carry each file's lineage."""
    history, schema = History(ledger.target.vault, state.log, view.schema, state), view.schema
    numbers, counts = range(len(state.log)), Counter[tuple[str, str]]()
    for part in slices(history, numbers):
        outline = _order(schema, state).sort(history.outline(numbers, part))
        last = Outcome(history, outline, schema, pa.repeat(True, len(outline))).last_changes()
        counts += count_by_lineage(outline.filter(pc.is_in(outline[PLACE], last)).select([SOURCE_FILE, SOURCE_VERSION]))
    return counts


class _Merger:
    def __init__(
        self, ledger: Ledger, view: View, state: MergeState, change: Change, new: Sequence[LogFile] = ()
    ) -> None:
        _check_size(new)
        self.passed_over = self.withdrawn = 0
        self._vault = ledger.target.vault
        self._snapshot = view.snapshot
        self._state = state
        self._change = change
        self._order = _order(change.schema, state)
        self._id = clock.fresh_id()
        self._next_name = Namer(view.receipt.sequence, self._id)
        self._history = History(self._vault, [*state.log, *new], change.schema, state)
        self._old, self._new = range(len(state.log)), range(len(state.log), len(self._history.files))
        self._obsolete = Places(self._history.files)
        self._lasts: list[pa.Table] = []

    def propose(self, proposal: Proposal, drops: Collection[tuple[str, str]], *, everything: bool = False) -> Proposal:
        state, order, history = self._state, self._order, self._history
        parts = slices(history, self._old if everything else self._new)
        arrived = lru_cache(1)(lambda part: order.sort(history.outline(self._new, part)))
        pieces = (order.sort(rows) for number in self._new for rows in history.outlines(number))
        landmarks = map(order.landmarks, [arrived(None)] if parts == [None] else pieces)
        floor = order.floor(self._sorted([history.outline([]), *landmarks]), state.floor)
        truncates = floor != state.floor
        self._snapshot.make_room(replace(self._change, truncate=truncates))
        dropped = None if truncates or everything else history.dropped_keys(self._old, drops)
        outlines = (self._outline(arrived(part), part, floor, dropped) for part in parts)
        change = self._write(outlines, drops, truncates)
        lasts = self._sorted(self._lasts)
        last = order.position(lasts, len(lasts) - 1) if len(lasts) else None
        state = replace(
            state,
            log=history.without(self._obsolete, lambda: self._next_name(CHANGES)),
            has_other_rows=state.has_other_rows and not truncates,
            floor=floor,
            highest=last if truncates or (last and order.is_after(last, state.highest)) else state.highest,
        )
        return replace(
            proposal,
            change=change,
            parcels=[*proposal.parcels, self._id],
            carried={**proposal.carried, MERGE: asdict(state)},
        )

    def _sorted(self, outlines: list[pa.Table]) -> pa.Table:
        return self._order.sort(pa.concat_tables(outlines).unify_dictionaries().combine_chunks())

    def _outline(
        self, arrived: pa.Table, part: Mask | None, floor: Position | None, dropped: pa.Table | None
    ) -> pa.Table:
        """The changes to fold, in order. Unless `dropped` names the keys of withdrawn ones, all the log's are."""
        order, history = self._order, self._history
        outline = self._above(arrived, floor)
        self.passed_over += pc.not_equal(arrived[OP], TRUNCATE).combine_chunks().true_count - len(outline)
        is_in_order = arrived[SNAPSHOT].null_count == len(arrived) and (
            not len(outline) or order.is_after(order.position(outline, 0), self._state.highest)
        )
        if self._old and (dropped is None or len(dropped) or not is_in_order):
            mask = part
            if dropped is not None:
                keys = history.connected(self._old, pa.concat_tables([history.keys_in(outline), dropped]))
                touching = history.touching(keys)
                mask = (lambda number: pc.and_(part(number), touching(number))) if part else touching
            earlier = [self._above(history.outline([number], mask), floor) for number in self._old]
            outline = self._sorted([*earlier, outline])
        self._lasts.append(outline.take(pa.arange(max(len(outline) - 1, 0), len(outline))))
        return outline

    def _above(self, outline: pa.Table, floor: Position | None) -> pa.Table:
        is_above = self._order.above(outline, floor)
        self._obsolete.add(outline[PLACE].filter(pc.invert(is_above)).combine_chunks())
        return filtered(outline, is_above)

    def _write(self, outlines: Iterable[pa.Table], drops: Collection[tuple[str, str]], truncates: bool) -> Change:
        vault, next_name, columns = self._vault, self._next_name, self._change.partition_by
        whole, touched, schema = Places(self._history.files), [], self._change.schema
        find = self._snapshot.find if self._snapshot.schema and not truncates else None
        with (
            ExitStack() as beside,
            ParquetFiles(vault, lambda: next_name(SCRATCH)) as deletes,
            PartitionedFiles(vault, next_name, columns, file_bytes=MERGED_FILE_BYTES) as upserts,
        ):
            for outline in outlines:
                outcome, applied = self._outcome(outline, drops)
                self._add(upserts, outcome.rows(find, applied, whole))
                if find:
                    deletes.write(outcome.deleted_keys())
                    touched.append(outcome.touched_keys())
                del outline, outcome
            if touched:
                beside.enter_context(self._snapshot.preparing(pa.concat_tables(touched), schema, next_name))
            rows = self._history.rows(whole)
            self._add(upserts, ahead(rows, 3) if core_count() > 1 and not touched else rows)
        files = upserts.written + gather(vault, next_name, columns, upserts.spills, spilled_partitions(upserts.spills))
        vault.delete(spill.name for spill in upserts.spills)
        keys = self._state.keys
        return replace(self._change, truncate=truncates, drops=(), files=files, keys=keys, deletes=deletes.written)

    def _outcome(self, outline: pa.Table, drops: Collection[tuple[str, str]]) -> tuple[Outcome, pa.Array]:
        """With it, which of the changes the table already shows."""
        applied = pc.invert(is_in_files(outline, len(self._old)))
        is_withdrawn = pc.and_(applied, among(drops)(outline)).combine_chunks()
        self.withdrawn += is_withdrawn.true_count
        self._obsolete.add(outline[PLACE].filter(is_withdrawn).combine_chunks())
        return Outcome(self._history, outline, self._change.schema, pc.invert(is_withdrawn)), applied

    def _add(self, upserts: PartitionedFiles, pieces: Iterable[pa.Table]) -> None:
        required = [column.name for column in self._snapshot.schema if not column.nullable]
        for rows in pieces:
            if lacking := [name for name in required if rows[name].null_count]:
                raise RefusedError(f"it adds a row with no {lacking[0]}, which the table declares NOT NULL")
            upserts.write(rows)


def _checked_state(out: OutputOptions, keys: list[str], view: View, schema: pa.Schema) -> MergeState:
    keys = [find_column(schema.names, key) or key for key in keys]
    order_by = out.order_by and (find_column(schema.names, out.order_by) or out.order_by)
    for name in [*keys, order_by] if order_by else keys:
        if name in schema.names and pa.types.is_nested(schema.field(name).type):
            raise ConfigError(f"The column {name} is nested, so it can be neither a key nor order_by.")
    state = MergeState.of(view) or MergeState(keys, order_by, [], has_other_rows=_has_rows(view))
    if (state.keys, state.order_by) != (keys, order_by):
        raise ConfigError(
            f"The table was merged with keys {state.keys} and order_by {state.order_by}, but the config says "
            f"{keys} and {order_by}. Use the same, or merge into a new table."
        )
    return state


def _has_rows(view: View) -> bool:
    return bool(view.schema) and any(map(len, view.snapshot.scan(view.schema.names[:1])))


def _order(schema: pa.Schema, state: MergeState) -> Order:
    return Order(schema.field(state.order_by) if state.order_by in schema.names else None)


def _check_size(files: Sequence[LogFile]) -> None:
    if (count := sum(file.rows for file in files)) > FOLDED_ROWS_MAX:
        raise LoadonceError(
            f"One merge would take {count:,} rows; the limit is {FOLDED_ROWS_MAX:,}. Send the file in parts."
        )
