"""The replace modes: one commit swaps the table's rows for those of a set of files."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice

from loadonce import clock
from loadonce.engine.discovery import listing
from loadonce.engine.disposal import dispose
from loadonce.engine.ledger.documents import Parcel
from loadonce.engine.ledger.parcels import commit_alone
from loadonce.engine.ledger.transactions import Proposal
from loadonce.engine.ledger.views import MERGE, View
from loadonce.engine.ledger.widening import widen_for
from loadonce.engine.loading import (
    CHANGES_MAX,
    RACES_MAX,
    report_failure,
    report_notes,
    report_reading,
    rounds,
)
from loadonce.engine.naming import is_companion, newest
from loadonce.engine.pipeline import Pipeline
from loadonce.engine.planning import Noted, Planner, Task, Unread, retired
from loadonce.engine.reading import NO_COLUMNS, Schemas
from loadonce.engine.results import Progress, RunResult
from loadonce.engine.staging.inputs import Reading
from loadonce.engine.staging.rounds import empty_parcel, stage_round
from loadonce.errors import CommitConflictError, ConfigError, FileChangedError, LoadonceError
from loadonce.model import FileInfo, FileRecord, State, file_name
from loadonce.targets.base import RefusedError

FILES_MAX = 500_000
"""One commit names them all, so they must all be in memory."""
_CURRENT = (State.LOADED, State.HELD, State.FAILED)
_PLAIN = {State.LOADED, State.REPLACED, State.FAILED}
_SURVEY_BYTES = 32 << 20
_NOT_REPLACED = "A file failed, so the table was not replaced."


class HandedOver(Exception):
    """Queue workers go on with the replace."""


Share = Callable[[Pipeline, Parcel, list[FileInfo], RunResult], None]
"""Is offered a replace: a parcel with its base and the records to retire, and its files. Takes it by `HandedOver`."""


def replace_table(
    pipeline: Pipeline, progress: Progress, again: Collection[str], share: Share | None, *, dry_run: bool
) -> RunResult:
    if pipeline.ledger.find() is None and (dry_run or next(listing(pipeline), None) is None):
        return RunResult(files_loaded=len(Swap(pipeline, again).choose_first()))
    commits = changes = 0
    for _ in range(RACES_MAX):
        swap = Swap(pipeline, again)
        try:
            is_over = swap.attempt(progress, share, dry_run=dry_run)
        except CommitConflictError:
            is_over = False
        commits += swap.result.commits
        changes += swap.met_a_change
        if is_over and not (swap.met_a_change and changes < CHANGES_MAX):
            return replace(swap.result, commits=commits)
    raise LoadonceError(f"Other loads keep changing {pipeline.ledger.target.location}. Run one replace at a time.")


@dataclass
class _Survey:
    new: dict[str, FileInfo] = field(default_factory=dict)
    known: dict[str, tuple[FileInfo, FileRecord]] = field(default_factory=dict)
    notes: list[FileRecord] = field(default_factory=list)

    def in_state(self, *states: State) -> dict[str, FileInfo]:
        return {key: file for key, (file, record) in self.known.items() if record.state in states}


class Swap:
    """One try. The base is fixed before the listing, so an older job can never commit after a newer one."""

    def __init__(self, pipeline: Pipeline, again: Collection[str] = ()) -> None:
        self.result = RunResult()
        self.met_a_change = False
        self._pipeline = pipeline
        self._out = pipeline.config.out
        self._again = again

    def choose_first(self) -> dict[str, FileInfo]:
        return self._choose(_Survey({self._pipeline.key(file): file for file in self._listing()}), {}) or {}

    def attempt(self, progress: Progress, share: Share | None, *, dry_run: bool) -> bool:
        """False if another load came first."""
        view = self._pipeline.ledger.writable()
        files = self._listing()
        if not dry_run and self._pipeline.add_aliases(view, map(self._pipeline.key, files)):
            self.result.commits += 1
            return False
        if unsettled := self._pipeline.selection.unsettled:
            self.result.notes.append(
                f"The table was not replaced, because {unsettled:,} of its files are still arriving."
            )
            return True
        survey = self._survey(view, files)
        current = {record[:2]: record for state in _CURRENT for record in view.scan(state=state)}
        current |= {record[:2]: record for record in survey.notes}
        loaded = {record.key: record for record in current.values() if record.state == State.LOADED}
        chosen = None if self.result.files_failed else self._choose(survey, loaded)
        for key in (chosen or {}).keys() & survey.in_state(State.FAILED).keys():
            self.result.add_problem(key, State.FAILED, survey.known[key][1].error)
        if self.result.files_failed:
            self.result.notes.append(_NOT_REPLACED)
            return True
        self.result.files_skipped = len(files) - len(chosen or ())
        if dry_run:
            self.result.files_loaded = len(chosen or ())
            return True
        records = {record[:2]: record for record in survey.notes}
        passed_over = {key: file for key, file in survey.new.items() if key not in (chosen or ())}
        if chosen is not None:
            records |= {place: retired(old) for place, old in current.items() if old.state in _CURRENT}
        if self._out.latest_only:
            records |= {(task.key, task.slot): task.record(State.REPLACED) for task in self._tasks(view, passed_over)}
        base = replace(empty_parcel(self._pipeline, view), records=list(records.values()))
        if chosen is None:
            is_over = not base.records or self._commit(base, truncate=False)
        else:
            if share:
                share(self._pipeline, base, list(chosen.values()), self.result)
            is_over = self.conclude(view, *self.stage(view, chosen, progress), base.records)
        if is_over:
            dispose(self._pipeline, files, self.result)
        return is_over

    def _listing(self) -> list[FileInfo]:
        # A marker must never be taken for the new contents of the table.
        data = (f for f in listing(self._pipeline) if (f.size or self._out.allow_empty) and not is_companion(f.path))
        files = sorted(islice(data, FILES_MAX + 1))
        if len(files) > FILES_MAX:
            raise ConfigError(f"A replace takes {FILES_MAX:,} files at most. Narrow the path, or use `mode: append`.")
        return files

    def _survey(self, view: View, files: list[FileInfo]) -> _Survey:
        survey, planner = _Survey(), Planner(self._pipeline, view, "supersede", self._again)
        for listed in rounds(files, _SURVEY_BYTES):
            # Once one file is new all are loaded, so no other is read just to see whether it was only touched.
            rewritten = self._rewritten(view, listed) if survey.new and self._pipeline.config.mode == "replace" else {}
            survey.new |= rewritten
            batch = [file for file in listed if self._pipeline.key(file) not in rewritten]
            for file, step in zip(batch, planner.plan(batch), strict=True):
                if isinstance(step, Task):
                    survey.new[step.key] = file if step.copy else step.file
                elif isinstance(step, Noted):
                    survey.known[step.key] = file, step.latest
                    survey.notes += step.records
                elif isinstance(step, Unread):
                    self._fail_unread(self._pipeline.key(file), step.error)
        return survey

    def _rewritten(self, view: View, files: list[FileInfo]) -> dict[str, FileInfo]:
        keyed = {self._pipeline.key(file): file for file in files}
        return {
            key: keyed[key]
            for key, history in view.history(keyed).items()
            if history[-1].seen != keyed[key].version and {each.state for each in history} <= _PLAIN
        }

    def _choose(self, survey: _Survey, loaded: dict[str, FileRecord]) -> dict[str, FileInfo] | None:
        """The files that the table should become, or None to leave it alone."""
        failed = survey.in_state(State.FAILED)
        if self._pipeline.config.mode == "replace":
            chosen = survey.new | survey.in_state(*(set(State) - {State.UNLOADED}))
            is_same = not survey.new and not failed and chosen.keys() == loaded.keys()
            return None if is_same or not (chosen or self._out.allow_empty) else chosen
        if self._out.latest_only:
            candidates = survey.new | failed
            latest = newest({key: each.modified for files in (loaded, candidates) for key, each in files.items()})
            return {latest: candidates[latest]} if latest in candidates else None
        if self._out.all_new:
            # A part that is read again, or has grown, still belongs with the parts that came with it.
            parts = survey.in_state(State.LOADED) if survey.new.keys() <= loaded.keys() else {}
            return parts | survey.new | failed if survey.new or failed else None
        if len(survey.new) > 1:
            names = ", ".join(map(file_name, islice(survey.new, 3)))
            raise ConfigError(
                f"{len(survey.new):,} files are new ({names}), and the table can become only one thing. Under `out`, "
                "set `latest_only: true` if each is a full snapshot, or `all_new: true` if they are parts of one."
            )
        return survey.new or failed or None

    def _tasks(self, view: View, files: dict[str, FileInfo]) -> list[Task]:
        last = {key: history[-1] for key, history in view.history(files).items()}
        slots = {key: (record.slot, record.slot + (record.state != State.FAILED)) for key, record in last.items()}
        return [Task(key, file, *slots.get(key, (0, 0))) for key, file in files.items()]

    def stage(
        self, view: View, files: dict[str, FileInfo], progress: Progress, start: Schemas = NO_COLUMNS
    ) -> tuple[Parcel, list[Reading]]:
        progress.found(sum(file.size for file in files.values()))
        return stage_round(self._pipeline, view, self._tasks(view, files), progress, clock.now(), start)

    def condemn(self, parcel: Parcel) -> None:
        """Deletes its files, unless another worker has committed it."""
        outcome = commit_alone(self._pipeline.ledger, replace(parcel, records=[]), lambda *_: None)
        self.result.commits += outcome.commits

    def conclude(
        self,
        view: View,
        parcel: Parcel,
        readings: list[Reading],
        retiring: Iterable[FileRecord],
        parts: Collection[int] = (),
    ) -> bool:
        """Swap, or record why not. `parts` are the ids of other workers' parcels that this one was made of."""
        cause = self._doubt(view, parcel, readings)
        if not cause and all(reading.is_good for reading in readings):
            parcel.records = list({record[:2]: record for record in (*retiring, *parcel.records)}.values())
            self.result.commits += widen_for(self._pipeline.ledger, view, parcel)
            try:
                if not self._commit(parcel, parts, truncate=True):
                    return False
            except RefusedError as error:
                cause = str(error)
            else:
                report_notes(self.result, view, parcel)
                for reading in readings:
                    report_reading(self.result, self._pipeline, reading)
                return True
        elif parts:
            self.condemn(parcel)
        else:
            # This parcel was never published, so its files can go at once.
            self._pipeline.ledger.target.vault.delete(parcel.objects())
        for reading in readings:
            reading.failure = cause or reading.failure
        return self._record_failures(view, [reading for reading in readings if not reading.is_good])

    def _record_failures(self, view: View, bad: list[Reading]) -> bool:
        records = [
            record for each in bad if not each.interruption for record in each.task.failure_records(each.failure)
        ]
        if records and not self._commit(replace(empty_parcel(self._pipeline, view), records=records), truncate=False):
            return False
        for reading in bad:
            self._fail_unread(reading.task.key, reading.interruption or LoadonceError(reading.failure))
        self.result.notes.append(_NOT_REPLACED)
        return True

    def _doubt(self, view: View, parcel: Parcel, readings: list[Reading]) -> str | None:
        """Why these files look like strays, such as a README, and not like the table's next contents."""
        if self._out.allow_empty or not all(reading.is_good for reading in readings):
            return None
        remedy = "Leave it out with in.path_match_pattern; if it is meant, set out.allow_empty"
        if view.schema and set(view.schema.names).isdisjoint(parcel.schema.names):
            return f"it has none of the table's columns. {remedy}"
        if not parcel.schema and self._out.latest_only and self.result.files_skipped:
            return f"it is the newest file, but has no rows. {remedy}"
        return None

    def _commit(self, parcel: Parcel, parts: Collection[int] = (), *, truncate: bool) -> bool:
        ledger = self._pipeline.ledger

        def finish(view: View, _: Parcel, proposal: Proposal) -> Proposal | None:
            since = ledger.chain(view.receipt, parcel.base_sequence)
            if any(receipt.keys or any(each in parts for each in receipt.condemned) for receipt in since):
                return None
            proposal = replace(proposal, parcels=[*proposal.parcels, *sorted(parts)])
            change = proposal.change and replace(proposal.change, truncate=True)
            carried = {**proposal.carried, MERGE: None}
            return replace(proposal, action="replace", change=change, carried=carried) if truncate else proposal

        outcome = commit_alone(ledger, parcel, finish)
        self.result.commits += outcome.commits
        return outcome.is_committed

    def _fail_unread(self, key: str, error: LoadonceError) -> None:
        self.met_a_change |= isinstance(error, FileChangedError)
        report_failure(self.result, self._pipeline, key, str(error))
