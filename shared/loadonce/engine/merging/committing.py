"""Proposes the commit that brings a merged table in line with its change log."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace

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
from loadonce.engine.merging.history import PLACE, History, LogFile, MergeState, is_in_files
from loadonce.engine.merging.order import Order
from loadonce.engine.merging.outcome import Outcome
from loadonce.engine.merging.rows import OP, SNAPSHOT, TRUNCATE, snapshot_of
from loadonce.engine.pipeline import Pipeline
from loadonce.engine.staging.partitions import PartitionedFiles, gather, spilled_partitions
from loadonce.errors import ConfigError, LoadonceError
from loadonce.model import SOURCE_FILE, SOURCE_VERSION, State
from loadonce.storage.parquet import MERGED_FILE_BYTES, ParquetFiles
from loadonce.storage.vault import CHANGES
from loadonce.targets.base import Change
from loadonce.targets.lineage import among, count_by_lineage
from loadonce.targets.writer import RefusedError

FOLDED_ROWS_MAX = 50_000_000
"""A fold keeps the key and place of each of its changes in memory."""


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
        merger = _Merger(ledger, view, _checked_state(out, keys, view, schema), replace(change, schema=schema))
        merged = merger.propose(proposal, [LogFile(*file[:3]) for file in parcel.files], drops)
        passed_over = merger.passed_over
        has_snapshot = any(snapshot_of(out, root, each.key) is not None for each in parcel.records if each.rows)
        return replace(merged, change=merged.change and replace(merged.change, is_snapshot=has_snapshot))

    # Staging's threads have ended, and the fold cannot reuse what they left.
    pa.default_memory_pool().release_unused()
    committed = commit_alone(ledger, parcel, finish)
    if committed.is_committed and passed_over:
        notes.append(f"{passed_over:,} rows come before a later snapshot or truncate, so they change nothing.")
    for record in parcel.records if committed.is_committed else ():
        if record.state == State.LOADED and not record.rows and snapshot_of(out, root, record.key) == record.key:
            notes.append(f"The snapshot {record.key} has no rows, so the table keeps its own. A truncate empties it.")
    return committed


def withdraw(ledger: Ledger, view: View, state: MergeState, proposal: Proposal) -> Proposal:
    """Turns a proposal to drop some files' rows into one that undoes their changes."""
    if state.has_other_rows:
        raise LoadonceError(
            "This table had rows before its first merge, and what a change overwrote of those is not kept, so "
            "the change cannot be undone. Send a correcting change or a snapshot."
        )
    drops = proposal.change.drops if proposal.change else ()
    return _Merger(ledger, view, state, Change(view.schema, view.snapshot.partition_by)).propose(proposal, [], drops)


def rebuild(ledger: Ledger, view: View, state: MergeState, strays: Collection[tuple[str, str]]) -> Proposal:
    """Writes every key's row again from the log."""
    change = Change(view.schema, view.snapshot.partition_by)
    proposal = _Merger(ledger, view, state, change).propose(Proposal("repair"), [], (), everything=True)
    return replace(proposal, change=proposal.change and replace(proposal.change, drops=strays))


def expected_rows(ledger: Ledger, view: View, state: MergeState) -> Counter[tuple[str, str]]:
    """How many of the table's rows should carry each file's lineage."""
    history, schema = History(ledger.target.vault, state.log, view.schema, state), view.schema
    outline = _order(schema, state).sort(history.outline(range(len(state.log))))
    last = Outcome(history, outline, schema, pa.repeat(True, len(outline))).last_changes()
    return count_by_lineage(outline.filter(pc.is_in(outline[PLACE], last)).select([SOURCE_FILE, SOURCE_VERSION]))


class _Merger:
    def __init__(self, ledger: Ledger, view: View, state: MergeState, change: Change) -> None:
        self.passed_over = 0
        self._vault = ledger.target.vault
        self._view = view
        self._state = state
        self._change = change
        self._order = _order(change.schema, state)
        self._id = clock.fresh_id()
        self._next_name = Namer(view.receipt.sequence, self._id)

    def propose(
        self,
        proposal: Proposal,
        new: Sequence[LogFile],
        drops: Collection[tuple[str, str]],
        *,
        everything: bool = False,
    ) -> Proposal:
        state, order, schema = self._state, self._order, self._change.schema
        files, old_numbers = [*state.log, *new], range(len(state.log))
        _check_size(new)
        history = History(self._vault, files, schema, state)
        arrived = order.sort(history.outline(range(len(state.log), len(files))))
        is_snapshot = arrived[SNAPSHOT].null_count < len(arrived)
        floor = order.floor(arrived, state.floor)
        truncates = floor != state.floor
        is_above = order.above(arrived, floor)
        self.passed_over = pc.sum(pc.and_not(pc.not_equal(arrived[OP], TRUNCATE), is_above)).as_py() or 0
        outline = arrived.filter(is_above) if is_above.false_count else arrived
        obsolete = [arrived[PLACE].filter(pc.invert(is_above))]
        is_in_order = not is_snapshot and (
            not len(outline) or order.is_after(order.position(outline, 0), state.highest)
        )
        if state.log and (truncates or everything or drops or not is_in_order):
            touched = None if truncates or everything else self._touched(history, outline, drops)
            earlier = []
            for number in old_numbers:
                rows = history.outline([number], touched)
                is_above = order.above(rows, floor)
                earlier.append(rows.filter(is_above))
                obsolete.append(rows[PLACE].filter(pc.invert(is_above)))
            outline = order.sort(pa.concat_tables([*earlier, outline]).unify_dictionaries().combine_chunks())
        applied = pc.invert(is_in_files(outline, len(state.log)))
        is_withdrawn = pc.and_(applied, among(drops)(outline)).combine_chunks()
        obsolete.append(outline[PLACE].filter(is_withdrawn))
        outcome = Outcome(history, outline, schema, pc.invert(is_withdrawn))
        change = self._write(outcome, applied, truncates)
        gone = pa.chunked_array([chunk for each in obsolete for chunk in each.chunks], pa.int64()).combine_chunks()
        last = order.position(outline, len(outline) - 1) if len(outline) else None
        state = replace(
            state,
            log=history.without(gone, lambda: self._next_name(CHANGES)),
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

    def _touched(self, history: History, arrived: pa.Table, drops: Collection[tuple[str, str]]) -> pa.Table:
        numbers = range(len(self._state.log))
        keys = pa.concat_tables([history.keys_in(arrived), *history.dropped_keys(numbers, drops)])
        return history.connected(numbers, keys)

    def _write(self, outcome: Outcome, applied: pa.Array, truncates: bool) -> Change:
        vault, next_name, snapshot, columns = (
            self._vault,
            self._next_name,
            self._view.snapshot,
            self._change.partition_by,
        )
        is_empty = truncates or not snapshot.schema
        required = [column.name for column in snapshot.schema if not column.nullable]
        with PartitionedFiles(vault, next_name, columns, file_bytes=MERGED_FILE_BYTES) as upserts:
            for rows in outcome.rows(None if is_empty else snapshot.find, applied):
                if lacking := [name for name in required if rows[name].null_count]:
                    raise RefusedError(f"it adds a row with no {lacking[0]}, which the table declares NOT NULL")
                upserts.write(rows)
        files = upserts.written + gather(vault, next_name, columns, upserts.spills, spilled_partitions(upserts.spills))
        vault.delete(spill.name for spill in upserts.spills)
        with ParquetFiles(vault, lambda: next_name(SCRATCH)) as deletes:
            if not is_empty:
                deletes.write(outcome.deleted_keys())
        keys = self._state.keys
        return replace(self._change, truncate=truncates, drops=(), files=files, keys=keys, deletes=deletes.written)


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
