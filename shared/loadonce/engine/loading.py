"""Takes files all the way into the table: plan, stage, commit, and again for whatever lost a race."""

from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator

from loadonce import clock
from loadonce.columns import NOTE
from loadonce.config.outputs import OnChange
from loadonce.engine import log
from loadonce.engine.ledger.documents import Parcel
from loadonce.engine.ledger.parcels import commit_staged
from loadonce.engine.ledger.transactions import Proposal, transact
from loadonce.engine.ledger.views import View
from loadonce.engine.ledger.widening import widen_for
from loadonce.engine.pipeline import Pipeline
from loadonce.engine.planning import Noted, Planner, Policy, Step, Task, Unread
from loadonce.engine.results import Progress, RunResult
from loadonce.engine.staging.inputs import Reading
from loadonce.engine.staging.rounds import merge_keys, stage_round
from loadonce.errors import CommitConflictError, FileChangedError, LoadonceError
from loadonce.model import FileInfo, State
from loadonce.targets.base import RefusedError

ROUND_FILES_MAX = 20_000
ROUND_BYTES_MAX = 2 << 30
"""A round is one parcel and one commit: the most work that a crash can waste."""
_MERGE_BYTES_MAX = 128 << 20
CHANGES_MAX = 3
"""How often a file may change under a read before it is left for the next run."""
RACES_MAX = 200


def rounds(files: Iterable[FileInfo], bytes_max: int = ROUND_BYTES_MAX) -> Iterator[list[FileInfo]]:
    batch, size = list[FileInfo](), 0
    for file in files:
        batch.append(file)
        size += file.size
        if len(batch) >= ROUND_FILES_MAX or size >= bytes_max:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class Loader:
    """For the modes that take files one by one: append and merge."""

    def __init__(
        self,
        pipeline: Pipeline,
        progress: Progress | None = None,
        *,
        again: Collection[str] = (),
        on_change: OnChange | None = None,
    ) -> None:
        self.pipeline = pipeline
        self.again = again
        self.on_change = on_change
        self.result = RunResult()
        self.unavailable: dict[str, str] = {}
        """By key, why a file could not be read this time."""
        self._progress = progress or Progress()
        self._started = clock.now()
        self._changes: Counter[str] = Counter()
        self._released: set[str] = set()
        self._stuck: set[str] = set()

    @property
    def policy(self) -> Policy:
        config = self.pipeline.config
        return self.on_change or config.out.on_change if config.mode == "append" else "supersede"

    def load(self, files: Iterable[FileInfo]) -> None:
        """Each file once, please. Files that are already in are skipped."""
        todo, races = deque(rounds(files, _MERGE_BYTES_MAX if self.policy == "supersede" else ROUND_BYTES_MAX)), 0
        while todo:
            batch = todo.popleft()
            try:
                unfinished = self._attempt(batch)
            except RefusedError as error:
                # Halving finds the file whose rows the table will not take.
                if len(batch) > 1:
                    todo.extendleft((batch[len(batch) // 2 :], batch[: len(batch) // 2]))
                else:
                    self.fail(batch, str(error))
                continue
            races = races + 1 if unfinished is None else 0
            if races > RACES_MAX:
                raise LoadonceError(
                    f"Other loads keep changing the same files in {self.pipeline.ledger.target.location}."
                )
            if unfinished is None or unfinished:
                todo.appendleft(unfinished or batch)

    def fail(self, files: list[FileInfo], cause: str, *, is_lasting: bool = True) -> None:
        """Record a failure that staging could not. Unless it is lasting, the next sweep tries these versions again."""
        tasks: list[Task] = []

        def propose(view: View) -> Proposal | None:
            steps = Planner(self.pipeline, view, self.policy, self.again).plan(files)
            tasks[:] = [step for step in steps if isinstance(step, Task)]
            records = [record for task in tasks for record in task.failure_records(cause, is_lasting=is_lasting)]
            return Proposal("fail", records=records) if records else None

        self.pipeline.add_aliases(self.pipeline.ledger.writable(), map(self.pipeline.key, files))
        self.result.commits += transact(self.pipeline.ledger, propose) is not None
        for task in tasks:
            report_failure(self.result, self.pipeline, task.key, cause)

    def _attempt(self, files: list[FileInfo]) -> list[FileInfo] | None:
        """The files that need another round, or None if nothing was committed and all do."""
        view = self.pipeline.ledger.writable()
        try:
            if self.pipeline.add_aliases(view, map(self.pipeline.key, files)):
                self.result.commits += 1
                return None
            steps = Planner(self.pipeline, view, self.policy, self.again, self._stuck).plan(files)
        except CommitConflictError:
            return None
        tasks = [step for step in steps if isinstance(step, Task)]
        self._progress.found(sum(task.file.size for task in tasks))
        parcel, readings = stage_round(self.pipeline, view, tasks, self._progress, self._started)
        parcel.records += [record for step in steps if isinstance(step, Noted) for record in step.records]
        if parcel.records and not self._commit(view, parcel):
            return None
        report_notes(self.result, view, parcel)
        by_key = {reading.task.key: reading for reading in readings}
        outcomes = (by_key[step.key] if isinstance(step, Task) else step for step in steps)
        return [again for file, outcome in zip(files, outcomes, strict=True) if (again := self._settle(file, outcome))]

    def _commit(self, view: View, parcel: Parcel) -> bool:
        self.result.commits += widen_for(self.pipeline.ledger, view, parcel)
        if keys := merge_keys(self.pipeline.config, view):
            from loadonce.engine.merging.committing import commit_changes

            outcome = commit_changes(self.pipeline, keys, parcel, self.result.notes)
        else:
            outcome = commit_staged(self.pipeline.ledger, parcel)
        self.result.commits += outcome.commits
        return outcome.is_committed

    def _settle(self, file: FileInfo, outcome: Step | Reading) -> FileInfo | None:
        """Count one file's outcome. Returns the file if it needs another round."""
        key = self.pipeline.key(file)
        if isinstance(outcome, Reading) and outcome.interruption:
            outcome = Unread(file, outcome.interruption)
        if isinstance(outcome, Unread):
            return self._after_interruption(key, outcome)
        if isinstance(outcome, Noted):
            if not outcome.is_final:
                return file
            if outcome.latest.state == State.FAILED:
                self.result.add_problem(key, State.FAILED, outcome.latest.error)
            elif outcome.latest.state != State.HELD and key not in self._released:
                self.result.files_skipped += 1
        elif isinstance(outcome, Reading):
            report_reading(self.result, self.pipeline, outcome)
            if outcome.task.copy:
                self._released.add(key)
                # A copy that cannot load stays held, but must not keep out the versions after it.
                self._stuck |= set() if outcome.is_good else {outcome.task.copy}
                return file
        return None

    def _after_interruption(self, key: str, unread: Unread) -> FileInfo | None:
        reason = str(unread.error)
        if isinstance(unread.error, FileChangedError):
            now = self.pipeline.source.stat(unread.file.path)
            if now is None or not self.pipeline.selection.wants(now):
                return None
            self._changes[key] += 1
            if self._changes[key] < CHANGES_MAX:
                return now
            reason = "it keeps changing while it is read. The next run tries again"
        self.unavailable[key] = reason
        report_failure(self.result, self.pipeline, key, reason)
        return None


def report_reading(result: RunResult, pipeline: Pipeline, reading: Reading) -> None:
    key = reading.task.key
    if reading.failure:
        report_failure(result, pipeline, key, reading.failure)
    elif reading.task.is_held:
        log.warning(log.FILE_HELD, table=pipeline.ledger.target.location, file=key)
    else:
        result.files_loaded += 1
        result.rows_loaded += reading.rows
        result.rows_rejected += reading.rejected
        if reading.rejected:
            result.add_problem(key, "rejects", f"{reading.rejected:,} rejected. The first is at {reading.first_reject}")


def report_failure(result: RunResult, pipeline: Pipeline, key: str, reason: str) -> None:
    result.add_problem(key, State.FAILED, reason)
    log.warning(log.FILE_FAILED, table=pipeline.ledger.target.location, file=key, reason=reason)


def report_notes(result: RunResult, view: View, parcel: Parcel) -> None:
    """What inference has to say of the columns that are new."""
    for column in parcel.schema if parcel.parsed_schema is None else parcel.parsed_schema:
        note = (column.metadata or {}).get(NOTE, b"").decode()
        if note and column.name not in view.schema.names and note not in result.notes:
            result.notes.append(note)
