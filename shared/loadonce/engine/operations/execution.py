"""Carries out a run, and keeps its record fresh meanwhile."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from loadonce.engine import log
from loadonce.engine.discovery import covers
from loadonce.engine.mending import retry
from loadonce.engine.operations import outcomes, runs, states
from loadonce.engine.operations.definitions import Definition
from loadonce.engine.operations.runs import Run
from loadonce.engine.pipeline import Pipeline
from loadonce.engine.replacing import Share
from loadonce.engine.results import Progress, RunResult
from loadonce.engine.running import run_pipeline
from loadonce.errors import ConfigError, LoadonceError
from loadonce.model import FileInfo
from loadonce.sources.base import MissingSourceError
from loadonce.sources.selection import Selection

ATTEMPTS_MAX = 5
_CRASHED = "It stopped its runner each time, perhaps by running out of memory or time. Raise that limit."
_BEAT_SECONDS = 1.0
_QUIET_BEATS_MAX = 15


class Attempt:
    """One runner's hold on a run."""

    def __init__(self, run: Run, shown: Progress | None = None) -> None:
        self.run = run
        """As far as it has come. The record follows within a beat."""
        self.choice = ""
        self._lines = deque(run.log, outcomes.LOG_LINES_MAX)
        self._shown = shown or Progress()
        self._bytes = [run.bytes_found, run.bytes_read] if run.spread and run.spread.listings else [0, 0]
        self._lock = threading.Lock()
        self.progress = Progress(lambda size: self._count(0, size), lambda size: self._count(1, size))

    def say(self, text: str) -> None:
        with self._lock:
            self._lines.append(outcomes.line(text))

    def current(self) -> Run:
        with self._lock:
            return replace(self.run, log=list(self._lines), bytes_found=max(self._bytes), bytes_read=self._bytes[1])

    def store(self, run: Run) -> Run | None:
        """None if another runner has taken the run over."""
        return runs.change(
            run, lambda stored: run if stored.attempts == run.attempts and not stored.is_with_workers else None
        )

    @contextmanager
    def beating(self) -> Iterator[None]:
        ended = threading.Event()
        beat = threading.Thread(target=self._beat, args=(ended,), daemon=True)
        beat.start()
        try:
            with log.listening(self.say):
                yield
        finally:
            ended.set()
            beat.join()

    def _beat(self, ended: threading.Event) -> None:
        last, quiet = None, 0
        while not ended.wait(_BEAT_SECONDS):
            run, quiet = self.current(), quiet + 1
            if run != last or quiet >= _QUIET_BEATS_MAX:
                with suppress(LoadonceError):
                    self.store(run)
                    last, quiet = run, 0

    def _count(self, index: int, size: int) -> None:
        with self._lock:
            self._bytes[index] += size
        self._shown[index](size)


def execute(run: Run, work: Callable[[Attempt], RunResult | None], progress: Progress | None = None) -> Run | None:
    """None if another runner has it. `work` returns None if it hands the run on, unfinished."""

    def claimed(stored: Run) -> Run | None:
        if stored.status != "queued" and not stored.is_abandoned:
            return None
        return replace(stored, status="running", started=stored.started or runs.now(), attempts=stored.attempts + 1)

    if not (mine := runs.change(run, claimed)):
        return None
    attempt = Attempt(mine, progress)
    if mine.stops >= ATTEMPTS_MAX:
        return _finish(attempt, mine.result, _CRASHED)
    attempt.say("started again after a stop" if mine.stops else f"started for {mine.scheduled.isoformat()}")
    try:
        with attempt.beating():
            result = work(attempt)
    except KeyboardInterrupt:
        _finish(attempt, attempt.run.result, runs.INTERRUPTED)
        raise
    except Exception as error:
        return _finish(attempt, attempt.run.result, log.cause_of(error))
    return attempt.store(attempt.current()) if result is None else _finish(attempt, result)


def load(
    attempt: Attempt,
    definition: Definition,
    share: Share | None = None,
    resume: Callable[[Pipeline], RunResult | None] = lambda _: None,
) -> RunResult:
    """`resume` may end a run that has been under way before."""
    run = attempt.run
    config = definition.config(run.options())
    attempt.choice = outcomes.choice_of_files(config) if definition.is_dated else ""
    if attempt.choice and run.trigger == "schedule":
        _catch_up(definition)
    with Pipeline(config) as pipeline:
        attempt.run = replace(run, table=pipeline.ledger.target.location)
        if resumed := resume(pipeline):
            return resumed
        if run.action == "retry":
            return _retry(pipeline, attempt.progress, share=share, **run.arguments)
        try:
            result = run_pipeline(pipeline, attempt.progress, share=share)
        except MissingSourceError as error:
            # A day's folder appears only with its files.
            if not (attempt.choice and run.is_by_schedule):
                raise
            return RunResult(notes=[str(error)])
        if run.is_by_schedule and not result.files_loaded:
            result.notes.append(f"No new file was found at {pipeline.places_shown}.")
        if attempt.choice and (result.files_failed or result.files_held):
            result.notes.append(f"To reach this date's files, give `retry` --at {run.scheduled.isoformat()}")
        return result


def _catch_up(definition: Definition) -> None:
    """Run the times that failed again, since no other date's run takes their files."""
    name, mode = definition.name, definition.outline.mode
    if definition.outline.swaps_table:
        states.change(name, lambda state: replace(state, owed=[]))
    state = states.STATES.get(name)
    owed = state.owed if state else []
    for time in sorted(owed) if mode == "merge" else owed:
        run = Run(runs.fresh_id(), name, "catch_up", time)
        runs.add(run)
        done = execute(run, lambda attempt: load(attempt, definition))
        if done is None or done.error:
            if mode == "merge":
                raise LoadonceError(f"The changes of {time.isoformat()} must go in first: see the run {run.id}.")
            return


class _OneFile(Selection):
    def __init__(self, pipeline: Pipeline, key: str) -> None:
        super().__init__(pipeline.config.source, pipeline.source)
        self._path = pipeline.hide(key).removeprefix(pipeline.source.store)

    def files(self, part: Selection | None = None) -> Iterator[FileInfo]:
        return (file for file in super().files(part) if file.path == self._path)

    def wants_path(self, path: str) -> bool:
        return path == self._path and super().wants_path(path)


def _retry(pipeline: Pipeline, progress: Progress, file: str | None, **choices: Any) -> RunResult:
    if file is not None:
        if pipeline.config.swaps_table or not covers(pipeline, file):
            raise ConfigError(f"{file} cannot be retried alone: the pipeline does not take it, or replaces the table.")
        pipeline.selection = _OneFile(pipeline, file)
    return retry(pipeline, progress, **choices)


@contextmanager
def arrival(name: str, pipeline: Pipeline, *, is_dated: bool = False) -> Iterator[RunResult]:
    """Record the load of files that have just arrived, if it changed anything. Add its result to the one given."""
    attempt = Attempt(Run(runs.fresh_id(), name, "arrival", runs.now(), started=runs.now(), attempts=1))
    result, error = RunResult(), ""
    try:
        with log.listening(attempt.say):
            attempt.run = replace(attempt.run, table=pipeline.ledger.target.location)
            yield result
    except Exception as raised:
        if not (is_dated and isinstance(raised, MissingSourceError)):
            error = log.cause_of(raised)
            raise LoadonceError(error) from None
    finally:
        run = outcomes.ended(attempt.current(), result, error)
        # The rows are in, whatever becomes of their history.
        with suppress(LoadonceError), log.failures(name):
            if result.commits or outcomes.is_news(run, states.STATES.get(name)):
                runs.add(run)
                outcomes.announce(run)
            elif error:
                log.warning(log.RUN_FAILED, pipeline=name, reason=error)


def _finish(attempt: Attempt, result: RunResult, error: str = "") -> Run | None:
    if run := attempt.store(outcomes.ended(attempt.current(), result, error)):
        outcomes.announce(run, attempt.choice)
    return run
