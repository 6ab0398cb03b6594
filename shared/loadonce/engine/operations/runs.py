"""The history of runs. A run's record also says who is running it, so that it starts once and is never lost."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import islice
from typing import Any, Literal

from loadonce import clock
from loadonce.engine.operations.definitions import NotFoundError, Options
from loadonce.engine.results import RunResult
from loadonce.redaction import redact
from loadonce.registry.shelves import Shelf

Status = Literal["queued", "running", "success", "no_files", "incomplete", "failed"]
Trigger = Literal["schedule", "catch_up", "arrival", "request", "command"]
Action = Literal["load", "retry", "backfill"]

RUNS_KEPT = 1000
SILENCE_SECONDS_MAX = 90
"""A runner that has not written for this long counts as dead."""
INTERRUPTED = "It was stopped before it finished. No file was loaded in part: run it again to load the rest."
_ID_DIGITS = 19
_PIPELINE_OF = Shelf("run ids", str)
_UNFINISHED = Shelf("unfinished runs", str)


@dataclass(frozen=True, kw_only=True)
class Spread:
    """How far the workers have come with a run's pages."""

    steps: int = 0
    """Pages, or the dates of a backfill that is not spread."""
    steps_done: int = 0
    is_planned: bool = False
    listings: int = 0
    """How many attempts ended with pages for the workers."""
    next_page: int = 0
    pages_out: dict[int, float] = field(default_factory=dict)
    """When each page that is on the queue was sent."""


@dataclass(frozen=True)
class Backfill(Spread):
    start: datetime
    end: datetime
    """The first moment that is left out."""
    by: Literal["dates", "file_times"]
    every_seconds: int | None = None
    is_spread: bool = False
    """Workers load its pages from the queue."""
    next_time: int | None = None
    """The first of its times that is still to be listed, if a listing stopped short."""


@dataclass(frozen=True)
class Swap(Spread):
    """A replace whose pages workers stage."""

    plan: str = ""
    """Names its document in the table's vault."""
    config: str = ""
    """A digest of the config that it began with."""
    starts: int = 0


@dataclass(frozen=True)
class Run:
    id: str
    pipeline: str
    trigger: Trigger
    scheduled: datetime
    """The time that its templates count from."""
    action: Action = "load"
    status: Status = "queued"
    out: dict[str, Any] = field(default_factory=dict)
    """Overrides of the config's `out`."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """A retry's `on_change` and `widen`."""
    backfill: Backfill | None = None
    table: str = ""
    started: datetime | None = None
    finished: datetime | None = None
    result: RunResult = field(default_factory=RunResult)
    error: str = ""
    bytes_found: int = 0
    bytes_read: int = 0
    log: list[str] = field(default_factory=list)
    attempts: int = 0
    updated: float = 0
    swap: Swap | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "table", redact(self.table))

    @property
    def spread(self) -> Spread | None:
        return self.backfill or self.swap

    @property
    def is_finished(self) -> bool:
        return self.status not in ("queued", "running")

    @property
    def is_abandoned(self) -> bool:
        return not self.is_finished and not self.is_with_workers and clock.now() - self.updated > SILENCE_SECONDS_MAX

    @property
    def is_with_workers(self) -> bool:
        return bool(self.spread and self.spread.is_planned)

    @property
    def stops(self) -> int:
        """How many earlier runners died."""
        return self.attempts - 1 - (self.spread.listings if self.spread else 0)

    @property
    def is_by_schedule(self) -> bool:
        return self.trigger in ("schedule", "catch_up")

    @property
    def seconds(self) -> float | None:
        return round(((self.finished or now()) - self.started).total_seconds(), 2) if self.started else None

    @property
    def exit_status(self) -> int | None:
        return {"success": 0, "no_files": 0, "failed": 1, "incomplete": 3}.get(self.status)

    def with_spread(self, **changes: Any) -> "Run":
        if self.backfill:
            return replace(self, backfill=replace(self.backfill, **changes))
        return replace(self, swap=replace(self.swap or Swap(), **changes))

    def options(self) -> Options:
        return Options(scheduled=self.scheduled, out=self.out)

    def report(self, *, with_log: bool = True) -> dict[str, Any]:
        """What the commands and the HTTP API print."""
        names = "id pipeline action trigger status is_finished exit_status table scheduled started finished seconds"
        report = {name: getattr(self, name) for name in [*names.split(), "error", "bytes_found", "bytes_read"]}
        if self.backfill:
            report["backfill"] = {name: getattr(self.backfill, name) for name in ("start", "end", "by", "steps")}
            report["backfill"]["steps_done"] = self.backfill.steps_done
        return report | vars(self.result) | ({"log": self.log} if with_log else {})


def now() -> datetime:
    return datetime.fromtimestamp(clock.now(), UTC)


def fresh_id() -> str:
    """Later runs have greater ids."""
    return f"{int(clock.now() * 1000):013}{clock.fresh_id() % 10**6:06}"


def add(run: Run) -> bool:
    """False if another process added it first."""
    _PIPELINE_OF.add(run.id, run.pipeline)
    if not run.is_finished:
        _UNFINISHED.add(run.id, run.pipeline)
    return _history(run.pipeline).add(_key(run.id), replace(run, updated=clock.now()))


def get(pipeline: str, run_id: str) -> Run | None:
    return _history(pipeline).get(_key(run_id))


def find(run_id: str) -> Run:
    pipeline = _PIPELINE_OF.get(run_id) if len(run_id) == _ID_DIGITS and run_id.isascii() else None
    if run := pipeline and get(pipeline, run_id):
        return _as_seen(run)
    raise NotFoundError(f"There is no run {run_id}. `loadonce schedule history NAME` shows the ids.")


def change(run: Run, changed: Callable[[Run], Run | None]) -> Run | None:
    """None, and no change, if `changed` says so or the run has finished."""

    def stored(current: Run | None) -> Run | None:
        new = changed(current) if current and not current.is_finished else None
        return replace(new, updated=clock.now()) if new else None

    new = _history(run.pipeline).change(_key(run.id), stored)
    if new and new.is_finished:
        _UNFINISHED.delete(run.id)
    return new


def history(pipeline: str, limit: int | None = 20) -> list[Run]:
    """Newest first."""
    return [_as_seen(run) for _, run in _history(pipeline).items(limit)]


def unfinished() -> list[Run]:
    found = []
    for run_id, pipeline in list(_UNFINISHED.items()):
        run = get(pipeline, run_id)
        if run and not run.is_finished:
            found.append(run)
        # A run that is being added has no record yet.
        elif run or clock.now() - int(run_id[:13]) / 1000 > SILENCE_SECONDS_MAX:
            _UNFINISHED.delete(run_id)
    return found


def prune(pipeline: str, keep: int = RUNS_KEPT) -> None:
    shelf = _history(pipeline)
    for run_id in [run.id for _, run in islice(shelf.items(), keep, None) if run.is_finished or not keep]:
        shelf.delete(_key(run_id))
        if _PIPELINE_OF.get(run_id) == pipeline:
            _PIPELINE_OF.delete(run_id)


def copy_history(pipeline: str, new_name: str) -> None:
    for run in history(pipeline, RUNS_KEPT):
        _history(new_name).put(_key(run.id), replace(run, pipeline=new_name))
        _PIPELINE_OF.put(run.id, new_name)


def _as_seen(run: Run) -> Run:
    """A command that was killed is over, whether or not a scheduler has noticed."""
    if run.trigger == "command" and run.is_abandoned:
        return replace(run, status="failed", error=INTERRUPTED, finished=datetime.fromtimestamp(run.updated, UTC))
    return run


def _history(pipeline: str) -> Shelf[Run]:
    return Shelf(f"runs of {pipeline}", Run)


def _key(run_id: str) -> str:
    # A shelf is read in order of key, and the newest are wanted first.
    return f"{10**_ID_DIGITS - 1 - int(run_id):0{_ID_DIGITS}}"
