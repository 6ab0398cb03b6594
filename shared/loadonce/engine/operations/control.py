"""What an operator can do with pipelines. The commands, the HTTP API and the console all call this."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from loadonce import clock, queues
from loadonce.config.outputs import OnChange
from loadonce.engine import log
from loadonce.engine.dispatch.catalog import Catalog
from loadonce.engine.dispatch.jobs import RUN, Job
from loadonce.engine.operations import (
    backfills,
    execution,
    health,
    outcomes,
    runs,
    saving,
    spreading,
    states,
    swaps,
    ticks,
)
from loadonce.engine.operations.definitions import NO_OPTIONS, Definition, NotFoundError, Options
from loadonce.engine.operations.runs import Run
from loadonce.engine.replacing import HandedOver
from loadonce.engine.results import Progress, RunResult
from loadonce.errors import ConfigError, LoadonceError
from loadonce.model import FileInfo
from loadonce.parallel import ordered_map
from loadonce.queues import Queue

_OVERVIEW_THREADS = 8
_PRUNE_EVERY = 100
_PAGE_FAILED = "A page of files failed on every try; the log has the cause. Start the run again to load it."


class Operations:
    """Thread-safe. Calls raise `NotFoundError`, `ConfigError` or another `LoadonceError`."""

    def __init__(
        self,
        catalog: Catalog | None = None,
        *,
        launch: Callable[[Run], object] | None = None,
        work_queue: Callable[[], Queue] = lambda: queues.open_queue(queues.WORK),
    ) -> None:
        """`launch` has `carry_out` called in this process. Without it, runs go over the work queue."""
        self.catalog = catalog or Catalog()
        self._launch = launch
        self._work = cache(work_queue)

    def save(self, name: str, text: str, **settings: Any) -> Definition:
        """Takes `label`, `out`, `schedule` and `variables`."""
        return saving.create(name, text, self.catalog.folder, **settings)

    def update(self, name: str, **settings: Any) -> Definition:
        """Takes what `save` does, `text`, `new_name`, and `source` for keys of `in`."""
        return saving.update(name, self.catalog.folder, **settings)

    def delete(self, name: str) -> None:
        spread = [run for run in runs.unfinished() if run.pipeline == name and run.spread]
        saving.delete(name, self.catalog.folder)
        for run in spread:
            spreading.discard_pages(run)

    def pause(self, name: str) -> None:
        """Stops its ticks and its watching. It can still be started by hand."""
        definition = self.catalog.definition(name)
        states.follow(definition.name, definition.schedule)
        states.change(definition.name, lambda state: replace(state, is_paused=True))

    def resume(self, name: str, *, skip_missed: bool = False) -> None:
        definition = self.catalog.definition(name)
        now = states.fresh(definition.schedule).tick
        states.change(definition.name, lambda old: replace(old, is_paused=False, tick=max(old.tick, now * skip_missed)))

    def yaml(self, name: str) -> str:
        """Free of secrets."""
        return saving.shown(self.catalog.definition(name))

    def overview(self, name: str) -> health.Overview:
        return health.overview(self.catalog.definition(name))

    def overviews(self) -> list[health.Overview]:
        definitions = sorted(self.catalog.definitions(), key=lambda each: each.name)
        return list(ordered_map(health.overview, definitions, min(len(definitions), _OVERVIEW_THREADS)))

    def history(self, name: str, limit: int | None = 20) -> list[Run]:
        """Newest first. It is there even if the config is only on another machine."""
        found = runs.history(name, limit)
        return found or runs.history(self.catalog.definition(name).name, limit)

    def run(self, run_id: str) -> Run:
        return runs.find(run_id)

    def start(self, name: str, *, out: Mapping[str, str] | None = None, at: str | None = None) -> Run:
        """Returns at once. Poll `run` for its progress."""
        definition = self.catalog.definition(name)
        scheduled = backfills.parse_time(at, definition.schedule) if at else None
        return self._start(new_run(definition, "request", Options(scheduled=scheduled, out=out or {})))

    def start_retry(
        self, name: str, *, on_change: OnChange | None = None, widen: Sequence[str] = (), file: str | None = None
    ) -> Run:
        """`file` is the key of the one file to retry."""
        if on_change not in (None, "replace", "append", "ignore"):
            raise ConfigError("on_change is replace, append or ignore.")
        run = new_run(self.catalog.definition(name), "request")
        return self._start(
            replace(run, action="retry", arguments={"on_change": on_change, "widen": list(widen), "file": file})
        )

    def start_backfill(
        self,
        name: str,
        start: str,
        end: str,
        *,
        by: backfills.By | None = None,
        every: str | None = None,
        out: Mapping[str, str] | None = None,
    ) -> Run:
        definition = self.catalog.definition(name)
        backfill = replace(backfills.backfill_of(definition, start, end, by, every), is_spread=self._launch is None)
        run = new_run(definition, "request", Options(out=out or {}))
        return self._start(replace(run, action="backfill", backfill=backfill))

    def tick(self, definitions: Iterable[Definition] | None = None) -> None:
        """Launch what is due and what a dead runner left, and report what is overdue. Call it each minute or more."""
        with suppress(LoadonceError), log.failures("scheduler"):
            states.note_scheduler()
            for run in runs.unfinished():
                with suppress(LoadonceError), log.failures(run.pipeline):
                    self._revive(run)
        for definition in self.catalog.definitions() if definitions is None else definitions:
            with suppress(LoadonceError), log.failures(definition.name):
                self._follow_schedule(definition)

    def carry_out(self, run_id: str) -> None:
        """Does nothing if the run is over, or another runner has it."""
        with suppress(NotFoundError):
            run = runs.find(run_id)
            load = execution.load if self._launch else swaps.load
            done = execution.execute(run, lambda each: self._work_on(each, self.catalog.definition(run.pipeline), load))
            if done and done.is_with_workers:
                spreading.advance(done, self._work())
            if done and done.trigger == "schedule":
                self._follow_schedule(self.catalog.definition(run.pipeline))

    def run_here(self, definition: Definition, run: Run, progress: Progress | None = None) -> Run:
        """Record a new run, and carry it out in this thread."""
        runs.add(run)
        done = execution.execute(run, lambda attempt: self._work_on(attempt, definition, execution.load), progress)
        if done is None:
            raise LoadonceError(f"The run {run.id} was deleted or given up while it ran. Run it again.")
        # No scheduler may be there to do it.
        if int(run.id) % _PRUNE_EVERY == 0:
            runs.prune(run.pipeline)
        return done

    def start_if_large(self, name: str, files: list[FileInfo]) -> None:
        """Gives a replace that arrivals call for a run of its own, unless one is under way."""
        if swaps.is_large(files):
            if all(run.pipeline != name for run in runs.unfinished()):
                self._start(new_run(self.catalog.definition(name), "arrival"))
            raise HandedOver

    def load_page(self, run_id: str, number: int) -> None:
        with suppress(NotFoundError):
            run = runs.find(run_id)
            spreading.load_page(run, number, self.catalog.definition(run.pipeline), self._work())

    def give_up_page(self, run_id: str, number: int) -> None:
        spreading.close_page(runs.find(run_id), number, self._work(), RunResult(), error=_PAGE_FAILED)

    def _work_on(
        self,
        attempt: execution.Attempt,
        definition: Definition,
        load: Callable[[execution.Attempt, Definition], RunResult | None],
    ) -> RunResult | None:
        backfill = attempt.run.backfill
        if backfill is None:
            return load(attempt, definition)
        if not backfill.is_spread:
            return backfills.load_here(attempt, definition, backfill)
        spreading.plan(attempt, definition, backfill)
        return None

    def _follow_schedule(self, definition: Definition) -> None:
        health.report_if_overdue(definition)
        if run := ticks.take_due(definition):
            self._hand_over(run)

    def _revive(self, run: Run) -> None:
        def released(stored: Run) -> Run | None:
            if not stored.is_abandoned:
                return None
            # Whoever stopped a command may have meant to.
            is_over = stored.trigger == "command"
            return (
                outcomes.ended(stored, stored.result, runs.INTERRUPTED) if is_over else replace(stored, status="queued")
            )

        if run.is_with_workers:
            spreading.advance(run, self._work())
        elif run.is_abandoned and (now := runs.change(run, released)):
            (outcomes.announce if now.is_finished else self._hand_over)(now)

    def _start(self, run: Run) -> Run:
        if self._launch is None:
            self._work()
        runs.add(run)
        self._hand_over(run)
        return run

    def _hand_over(self, run: Run) -> None:
        if self._launch:
            self._launch(run)
        else:
            self._work().send(Job(run.pipeline, RUN, details={"run": run.id}).encode())


def new_run(definition: Definition, trigger: runs.Trigger, options: Options = NO_OPTIONS) -> Run:
    schedule = definition.schedule
    scheduled = schedule.local(options.scheduled or runs.now().replace(microsecond=0))
    if options.out:
        # A wrong override is the caller's mistake, and not a failed run.
        definition.table_config(options)
    return Run(runs.fresh_id(), definition.name, trigger, scheduled, out=dict(options.out), updated=clock.now())
