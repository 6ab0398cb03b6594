"""Decides what a file's present version means for the table, given what came before at its path."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from loadonce.config.outputs import OnChange
from loadonce.engine.content import digests
from loadonce.engine.ledger.views import View
from loadonce.engine.pipeline import Pipeline
from loadonce.errors import FileChangedError, FileUnavailableError
from loadonce.model import FileInfo, FileRecord, State, file_name
from loadonce.parallel import ordered_map

Policy = OnChange | Literal["supersede"]
"""`supersede` loads other bytes and leaves the old version's rows to the mode."""

_LIVE = (State.LOADED, State.HELD, State.UNLOADED, State.IMPORTED, State.IGNORED)
_ERROR_LENGTH_MAX = 2000
_REWRITABLE = (State.FAILED, State.IGNORED)


@dataclass(slots=True)
class Task:
    """A file version to read: into the table, or into a held copy."""

    key: str
    file: FileInfo
    slot: int = 0
    failure_slot: int | None = 0
    """Where a failure is recorded. None if it is only reported, because the record it has still holds."""
    is_held: bool = False
    copy: str = ""
    """The held copy to read, in place of the source."""
    retired: list[FileRecord] = field(default_factory=list)
    """Records to write along with a success."""
    drops: list[tuple[str, str]] = field(default_factory=list)

    def record(self, state: State, *findings: Any) -> FileRecord:
        _, size, version, modified = self.file
        return FileRecord(self.key, self.slot, state, version, version, size, modified, *findings)

    def failure_records(self, cause: str, *, is_lasting: bool = True) -> list[FileRecord]:
        if self.failure_slot is None:
            return []
        record = self.record(State.FAILED)._replace(slot=self.failure_slot, error=cause[:_ERROR_LENGTH_MAX])
        return [record if is_lasting else record._replace(seen="")]


class Noted(NamedTuple):
    """A version that needs no reading: only its records change, if even those."""

    key: str
    records: list[FileRecord]
    latest: FileRecord
    is_final: bool = True
    """False if it settled held versions, and the source's own is still to be looked at."""


class Unread(NamedTuple):
    file: FileInfo
    error: FileChangedError | FileUnavailableError


Step = Task | Noted | Unread


class Rereads(set[str]):
    """Keys to read again, short of a reload: other bytes still follow `on_change`, and unloaded ones stay out."""


class Planner:
    def __init__(
        self,
        pipeline: Pipeline,
        view: View,
        policy: Policy,
        again: Collection[str] = (),
        stuck: Collection[str] = (),
    ) -> None:
        """`again` holds the keys to read even if their bytes have not changed; `stuck`, held copies that failed."""
        self._pipeline = pipeline
        self._source = pipeline.source
        self._view = view
        self._policy = policy
        self._again = again
        self._reloads = () if isinstance(again, Rereads) else again
        self._stuck = stuck

    def plan(self, files: list[FileInfo]) -> list[Step]:
        """One step for each file."""
        keyed = list(zip(self._pipeline.keys_in(self._view, files), files, strict=True))
        history = self._view.history([key for key, _ in keyed])
        moved = self._find_moves([(key, file) for key, file in keyed if not _live(history.get(key, []))], history)
        known = [(key, file, history[key]) for key, file in keyed if key in history and key not in moved]
        steps = ordered_map(lambda each: self._decide_safely(*each), known, self._source.parallel_reads)
        decided = {**moved, **dict(zip((key for key, _, _ in known), steps, strict=True))}
        return [decided.get(key) or Task(key, file) for key, file in keyed]

    def _decide_safely(self, key: str, listed: FileInfo, history: list[FileRecord]) -> Step:
        if self._policy != "hold" and key not in self._again and (step := self._release(listed, history)):
            return step
        if history[-1].seen == listed.version and key not in self._again:
            return Noted(key, [], history[-1])
        try:
            # The listing may be older than the records, and an old version must not replace a newer one.
            file = self._source.stat(listed.path)
            if file is None or (file.version != listed.version and not self._pipeline.selection.wants(file)):
                raise FileChangedError("It is gone.")
            if history[-1].seen == file.version and key not in self._again:
                return Noted(key, [], history[-1])
            return self._decide(key, file, history)
        except (FileChangedError, FileUnavailableError) as error:
            return Unread(listed, error)

    def _decide(self, key: str, file: FileInfo, history: list[FileRecord]) -> Step:
        live, is_forced = _live(history), key in self._reloads
        slot = history[-1].slot + (history[-1].state not in _REWRITABLE)
        task = Task(key, file, slot, failure_slot=slot)
        if not live:
            is_known = self._is_old_snapshot(file, history[-1]) or (not is_forced and self._has_moved(file, history))
            return _same_bytes(key, file, history) if is_known else task
        last = live[-1]
        if last.state == State.IMPORTED and not last.seen and last.size == file.size and not is_forced:
            return _same_bytes(key, file, history)
        digest, prefix = self._digests(file, live)
        same = next((record for record in reversed(live) if record.digest == digest), None)
        if same and not is_forced and not (key in self._again and same.state == State.LOADED):
            return _same_bytes(key, file, history)
        if same and same.state == State.LOADED:
            task.slot, task.failure_slot, task.drops = same.slot, None, [same.lineage]
            # Its place among a merge's changes stays, too.
            task.file = file._replace(modified=same.modified)
            if same is not history[-1]:
                task.retired = _same_bytes(key, file, history).records
            return task
        policy = "replace" if is_forced and self._policy in ("hold", "ignore") else self._policy
        if same or (file.size > last.size and prefix == last.digest):
            earlier = same or last
            if earlier.state in (State.UNLOADED, State.IGNORED) and not is_forced:
                return _left_out(key, file, earlier.state, earlier.slot, digest, history)
            # It takes the earlier version's place, whatever the policy.
            task.retired = [retired(earlier)]
            if earlier is history[-1]:
                task.slot, task.retired = earlier.slot, []
            if earlier.state == State.LOADED:
                task.drops = [earlier.lineage]
                return task
            live.remove(earlier)
        return self._apply_policy(task, policy, live, digest, history)

    def _is_old_snapshot(self, file: FileInfo, last: FileRecord) -> bool:
        """Whether a replaced file was only touched. One that was passed over unread has just its size."""
        if self._policy != "supersede" or last.state != State.REPLACED or last.size != file.size:
            return False
        return last.key not in self._again and last.digest in ("", self._digests(file, [last])[0])

    def _has_moved(self, file: FileInfo, history: list[FileRecord]) -> bool:
        """Whether these bytes were loaded from this path before, and their rows now count for another."""
        moved = [record for record in history if record.state == State.MOVED and record.size == file.size]
        return bool(moved) and self._digests(file, moved)[0] in {record.digest for record in moved}

    def _apply_policy(
        self, task: Task, policy: Policy, live: list[FileRecord], digest: str, history: list[FileRecord]
    ) -> Step:
        loaded = [record for record in live if record.state in (State.LOADED, State.IMPORTED)]
        held = [record for record in live if record.state == State.HELD]
        if not held and not any(record.rows or record.rejected or record.state == State.IMPORTED for record in loaded):
            policy = "replace"
        if policy == "ignore":
            return _left_out(task.key, task.file, State.IGNORED, task.slot, digest, history)
        task.is_held = policy == "hold"
        if policy in ("replace", "supersede"):
            task.retired += [retired(record) for record in live if record.slot != task.slot]
        if policy == "replace":
            task.drops += [record.lineage for record in loaded if record.rows]
        return task

    def _release(self, listed: FileInfo, history: list[FileRecord]) -> Step | None:
        """The oldest held version, now that there is a choice."""
        held = next((each for each in history if each.state == State.HELD and each.attachment not in self._stuck), None)
        if held is None:
            return None
        if self._policy == "ignore":
            ignored = [retired(record, State.IGNORED) for record in history if record.state == State.HELD]
            return Noted(held.key, ignored, ignored[-1], is_final=False)
        file = FileInfo(listed.path, held.size, held.version, held.modified)
        # Its copy may be the only one left, so a version that fails to load stays held.
        task = Task(held.key, file, held.slot, failure_slot=None, copy=held.attachment)
        return self._apply_policy(task, self._policy, _live(history[: history.index(held)]), held.digest, history)

    def _find_moves(self, new: list[tuple[str, FileInfo]], history: dict[str, list[FileRecord]]) -> dict[str, Noted]:
        """Local files with the name and bytes of a known file whose path is gone."""
        if self._source.store or not new or not self._view.receipt.sequence:
            return {}
        namesakes: dict[tuple[str, int], list[FileRecord]] = {}
        wanted = {(file_name(key), file.size) for key, file in new}
        for record in _live(self._view.manifest.namesakes(self._view.epoch, wanted)):
            if self._source.stat(record.key) is None:
                namesakes.setdefault((file_name(record.key), record.size), []).append(record)
        old_histories = self._view.history({record.key for records in namesakes.values() for record in records})
        moves = {}
        for key, file in new:
            candidates = namesakes.get((file_name(key), file.size), [])
            try:
                digest = self._digests(file, candidates)[0] if candidates else None
            except (FileChangedError, FileUnavailableError):
                continue  # Staging will meet the same error.
            old = next((r for r in candidates if r.digest == digest and r.key in old_histories), None)
            if old:
                moves[key] = _moved(key, file, history.get(key, []), _live(old_histories.pop(old.key)))
        return moves

    def _digests(self, file: FileInfo, earlier: list[FileRecord]) -> tuple[str, str]:
        if file.size <= earlier[-1].size and all(record.size != file.size for record in earlier):
            return "unread", ""
        with self._source.open(file) as stream:
            return digests(stream, earlier[-1].size)


def retired(record: FileRecord, state: State = State.REPLACED) -> FileRecord:
    return record._replace(state=state, rows=0, rejected=0, error="", attachment="", recorded=0.0)


def _live(history: list[FileRecord]) -> list[FileRecord]:
    return [record for record in history if record.state in _LIVE]


def _same_bytes(key: str, file: FileInfo, history: list[FileRecord]) -> Noted:
    last = retired(history[-1]) if history[-1].state == State.FAILED else history[-1]
    last = last._replace(seen=file.version)
    return Noted(key, [last], last)


def _left_out(key: str, file: FileInfo, state: str, slot: int, digest: str, history: list[FileRecord]) -> Noted:
    record = FileRecord(key, slot, state, file.version, file.version, file.size, file.modified, digest)
    later = _same_bytes(key, file, history).records if slot < history[-1].slot else []
    return Noted(key, [record, *later], record)


def _moved(key: str, file: FileInfo, history: list[FileRecord], old: list[FileRecord]) -> Noted:
    first_slot = history[-1].slot + 1 if history else 0
    here = [
        record._replace(key=key, slot=slot, seen=file.version, origin=record.lineage[0])
        for slot, record in enumerate(old, first_slot)
    ]
    there = [retired(record, State.MOVED)._replace(seen="") for record in old]
    failures = [retired(record) for record in history if record.state == State.FAILED]
    return Noted(key, [*failures, *here, *there], here[-1])
