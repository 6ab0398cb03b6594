"""What each trigger does. Any of them may run twice, late, or beside any other."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from loadonce import clock, queues
from loadonce.engine import log
from loadonce.engine.dispatch.catalog import Catalog
from loadonce.engine.dispatch.events import BlobEvent, parse_events
from loadonce.engine.dispatch.jobs import LOAD, MAINTAIN, PAGE, RUN, SWEEP, Job
from loadonce.engine.dispatch.leases import Leases
from loadonce.engine.dispatch.strays import report_strays
from loadonce.engine.dispatch.sweeping import enqueue, sweep
from loadonce.engine.disposal import dispose
from loadonce.engine.ledger.turns import turn
from loadonce.engine.loading import Loader
from loadonce.engine.operations.arrivals import current_files, load_arrivals, take_upkeep
from loadonce.engine.operations.control import Operations
from loadonce.engine.operations.execution import arrival
from loadonce.engine.operations.states import is_paused
from loadonce.engine.pipeline import Pipeline
from loadonce.engine.upkeep import maintain
from loadonce.errors import ConfigError, LoadonceError
from loadonce.manifest.base import Waiting
from loadonce.model import FileInfo
from loadonce.parallel import chunked
from loadonce.queues import RECEIVE_COUNT_MAX, Message, Queue

SWEEP_SECONDS = "LOADONCE_SWEEP_SECONDS"
_TIMER_SLACK = 0.9
_MESSAGES_TAKEN_MAX = 500
_SPLIT_PARTS = 32
_CRASHED = "it stopped its worker each time, by running out of memory or time. Raise that limit, then `loadonce retry`"


class Handlers:
    def __init__(self, pipelines_folder: Path, open_queue: Callable[[str], Queue] = queues.open_queue) -> None:
        self.catalog = Catalog(pipelines_folder)
        self.queue = cache(open_queue)
        self.runs_in_hand: list[str] = []
        self.operations = Operations(self.catalog, work_queue=lambda: self.queue(queues.WORK))

    def blob_event(self, text: str, deliveries: int = 1) -> None:
        """Queue the keys that this event names, with those of the events behind it."""
        with log.failures("events"), Leases(self.queue(queues.EVENTS), self.queue(queues.EVENTS_POISON)) as leases:
            events, taken = parse_events(text), list[Message]()
            while deliveries == 1 and len(taken) < _MESSAGES_TAKEN_MAX and (more := leases.receive(RECEIVE_COUNT_MAX)):
                for message in more:
                    with suppress(LoadonceError):
                        events += parse_events(message.text)
                        taken.append(message)
            for name, pipeline, own in self.catalog.watching(events):
                if not is_paused(name):
                    self._queue_events(name, pipeline, own)
            _finish_all(leases, taken)

    def blob_event_poison(self, text: str, deliveries: int = 1) -> None:
        """No file is lost with an event: the next sweep finds it."""
        log.warning(log.POISON_MESSAGE, queue=queues.EVENTS, message=text[:500])

    def work(self, text: str, deliveries: int = 1) -> None:
        """Do this job. A load also takes other loads from the queue, so that a burst makes few commits."""
        with log.failures("work"):
            job = Job.decode(text)
        if job.kind != LOAD or job.is_alone or deliveries > 1:
            self._work_alone(text, deliveries)
            return
        with Leases(self.queue(queues.WORK), self.queue(queues.WORK_POISON)) as leases:
            batches, others = self._take_more(job, leases)
            own_files, own_messages = batches.pop(job.pipeline)
            self._load(job.pipeline, own_files)
            _finish_all(leases, own_messages)
            for name, (files, messages) in batches.items():
                with suppress(LoadonceError):
                    self._load(name, files)
                    _finish_all(leases, messages)
            for message in others:
                leases.deliver(message, self._work_alone)

    def work_poison(self, text: str, deliveries: int = 1) -> None:
        """Mark the job's files failed, with the cause."""
        log.warning(log.POISON_MESSAGE, queue=queues.WORK, message=text[:500])
        try:
            job = Job.decode(text)
            if job.kind == PAGE:
                self.operations.give_up_page(job.details["run"], job.details["page"])
                return
            pipeline = self.catalog.pipeline(job.pipeline)
        except LoadonceError as error:
            log.warning(log.RUN_FAILED, pipeline="work", reason=str(error))
            return
        with log.failures(job.pipeline):
            cause = _last_error(pipeline, job)
            if len(job.files) > 1 and not _is_outage(cause):
                self._split(job)
            elif job.files:
                files = current_files(pipeline, [file._replace(version="") for file in job.files])
                Loader(pipeline).fail(files, cause or _CRASHED, is_lasting=not _is_outage(cause))
                pipeline.ledger.manifest.drop_waiting([pipeline.key(file) for file in job.files])

    def timer(self) -> None:
        """Start the schedules and sweeps that are due, and queue daily upkeep. One failure stops no other."""
        with log.failures("timer"):
            definitions, interval = self.catalog.definitions(), sweep_seconds()
            is_busy = bool(self.queue(queues.WORK).length())
        self.operations.tick(definitions)
        for definition in definitions:
            name = definition.name
            with suppress(LoadonceError), log.failures(name):
                pipeline = self.catalog.open(definition)
                if pipeline.config.is_watched and _is_sweep_due(name, pipeline, interval) and not is_paused(name):
                    # Workers that start together would each queue the whole backlog.
                    with turn(f"{SWEEP} {name}"):
                        if _is_sweep_due(name, pipeline, interval):
                            now = clock.now()
                            self._sweep(name, pipeline, is_dated=definition.is_dated, is_busy=is_busy)
                            pipeline.ledger.manifest.mark_done(f"{SWEEP} {name}", now)
                if take_upkeep(name, pipeline):
                    self.queue(queues.WORK).send(Job(name, MAINTAIN).encode())
        with suppress(LoadonceError), log.failures("landing"):
            report_strays(definitions)

    def _sweep(self, name: str, pipeline: Pipeline, *, is_dated: bool, is_busy: bool) -> None:
        if pipeline.config.swaps_table:
            self.queue(queues.WORK).send(Job(name, SWEEP).encode())
            return
        with arrival(name, pipeline, is_dated=is_dated):
            sweep(name, pipeline, self.queue(queues.WORK), is_busy=is_busy)

    def _queue_events(self, name: str, pipeline: Pipeline, events: list[BlobEvent]) -> None:
        work = self.queue(queues.WORK)
        if pipeline.config.swaps_table or any(event.path.endswith("/") for event in events):
            work.send(Job(name, SWEEP).encode())
        if not pipeline.config.swaps_table:
            files = [FileInfo(pipeline.hide(e.path), e.size, "", 0) for e in events if not e.path.endswith("/")]
            enqueue(name, pipeline, work, files)

    def _take_more(
        self, first: Job, leases: Leases
    ) -> tuple[dict[str, tuple[list[FileInfo], list[Message]]], list[Message]]:
        """Loads by pipeline, and the messages that must be handled by themselves."""
        batches, others = {first.pipeline: (list(first.files), list[Message]())}, list[Message]()
        share, largest, taken = first.share, first.share, 0
        while not others and taken < _MESSAGES_TAKEN_MAX:
            count = min(RECEIVE_COUNT_MAX, int((1 - share) / max(largest, 1 / _MESSAGES_TAKEN_MAX)), 4 * (taken + 1))
            messages = leases.receive(count) if count > 0 else []
            for message in messages:
                job = None
                with suppress(LoadonceError):
                    job = Job.decode(message.text)
                if not job or job.kind != LOAD or job.is_alone or message.deliveries > 1:
                    others.append(message)
                    continue
                files, own = batches.setdefault(job.pipeline, ([], []))
                files += job.files
                own.append(message)
                share, largest, taken = share + job.share, max(largest, job.share), taken + 1
            if len(messages) < count or not messages:
                break
        return batches, others

    def _work_alone(self, text: str, deliveries: int) -> None:
        with log.failures("work"):
            job = Job.decode(text)
            if job.kind == RUN:
                self._carry_out(job.details["run"])
                return
            if job.kind == PAGE:
                self.operations.load_page(job.details["run"], job.details["page"])
                return
            pipeline = self.catalog.pipeline(job.pipeline)
        if job.kind == LOAD:
            # A batch gets one more try as it is, since it may only have been in bad company.
            is_suspect = len(job.files) > 1 and deliveries > (1 if job.is_alone else 2)
            if is_suspect and not _is_outage(_last_error(pipeline, job)):
                self._split(job)
            else:
                self._load(job.pipeline, job.files)
            return
        with log.failures(job.pipeline):
            if job.kind == MAINTAIN:
                maintain(pipeline.ledger)
            elif pipeline.config.swaps_table:
                start = self.operations.start_if_large
                load_arrivals(job.pipeline, pipeline, share=lambda _, __, files, ___: start(job.pipeline, files))
            else:
                sweep(job.pipeline, pipeline, self.queue(queues.WORK), is_busy=True)

    def _carry_out(self, run_id: str) -> None:
        self.runs_in_hand.append(run_id)
        try:
            self.operations.carry_out(run_id)
        finally:
            self.runs_in_hand.remove(run_id)

    def _load(self, name: str, files: list[FileInfo]) -> None:
        with log.failures(name):
            pipeline = self.catalog.pipeline(name)
            manifest, loader = pipeline.ledger.manifest, Loader(pipeline)
            keys = {pipeline.key(file) for file in files}
            try:
                with arrival(name, pipeline) as result:
                    current = [] if pipeline.config.swaps_table else current_files(pipeline, files)
                    loader.load(current)
                    dispose(pipeline, current, loader.result)
                    result.add(loader.result)
            except Exception as error:
                # The poison handler reads the cause from here.
                _note_errors(pipeline, dict.fromkeys(keys, log.cause_of(error)))
                raise
            manifest.drop_waiting(keys - loader.unavailable.keys())
            _note_errors(pipeline, loader.unavailable)

    def _split(self, job: Job) -> None:
        for files in chunked(job.files, math.ceil(len(job.files) / _SPLIT_PARTS)):
            self.queue(queues.WORK).send(replace(job, files=files, is_alone=True).encode())


def sweep_seconds() -> float:
    try:
        return float(os.environ.get(SWEEP_SECONDS) or 300)
    except ValueError:
        raise ConfigError(f"{SWEEP_SECONDS} must be a number of seconds.") from None


def _is_sweep_due(name: str, pipeline: Pipeline, interval: float) -> bool:
    return clock.now() - pipeline.ledger.manifest.last_done(f"{SWEEP} {name}") >= interval * _TIMER_SLACK


def _finish_all(leases: Leases, messages: list[Message]) -> None:
    for message in messages:
        leases.finish(message)


def _note_errors(pipeline: Pipeline, errors: dict[str, str]) -> None:
    manifest, now = pipeline.ledger.manifest, clock.now()
    with suppress(LoadonceError):
        waiting = {file.key: file for file in manifest.waiting(errors)}
        manifest.put_waiting(
            [waiting.get(key, Waiting(key, "", now, now))._replace(error=why) for key, why in errors.items()]
        )


def _last_error(pipeline: Pipeline, job: Job) -> str:
    keys = [pipeline.key(file) for file in job.files[:1]]
    return next((file.error for file in pipeline.ledger.manifest.waiting(keys)), "")


def _is_outage(cause: str) -> bool:
    """An error that we know lies with a service or a setting, and not with one of the files."""
    return bool(cause) and not cause.startswith(log.UNEXPECTED)
