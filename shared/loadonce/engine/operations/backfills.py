"""Loads a range of the past: each date of a config's templates, or the files modified in it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import chain, count, groupby, islice, takewhile
from typing import Literal, NamedTuple

from loadonce import clock
from loadonce.config.inputs import PATH_KEYS
from loadonce.config.pipeline import PipelineConfig
from loadonce.config.schedule import Schedule, seconds_in
from loadonce.engine.discovery import listing
from loadonce.engine.operations import outcomes, states
from loadonce.engine.operations.definitions import Definition, Options
from loadonce.engine.operations.execution import Attempt
from loadonce.engine.operations.runs import Backfill
from loadonce.engine.pipeline import Pipeline
from loadonce.engine.results import Progress, RunResult
from loadonce.engine.running import run_pipeline
from loadonce.errors import ConfigError
from loadonce.model import FileInfo
from loadonce.parallel import chunked
from loadonce.sources.base import MissingSourceError
from loadonce.sources.selection import Selection

STEPS_MAX = 200_000
_DAY = 86400
_EMPTY_SHOWN = 20
_DATES_A_COMMIT = 31
By = Literal["dates", "file_times"]


def backfill_of(
    definition: Definition, start: str, end: str, by: By | None = None, every: str | None = None
) -> Backfill:
    """Both ends count, and an end that is only a date stands for that whole day."""
    config = definition.outline
    if config.swaps_table:
        raise ConfigError(f"A backfill would put old files in place of the table, since its mode is {config.mode}.")
    by = by or ("dates" if definition.is_dated else "file_times")
    if by == "dates" and not definition.is_dated:
        raise ConfigError("The source has no date template, such as ${session_date}. Backfill by file times.")
    try:
        seconds = seconds_in(every) if every else None
    except ValueError as error:
        raise ConfigError(f"every: {error}.") from None
    if seconds == 0:
        raise ConfigError("every: the duration must be over 0.")
    first, last = parse_time(start, config.schedule), parse_time(end, config.schedule)
    after = last + timedelta(seconds=_DAY if len(end.strip()) <= len("2027-01-02") else 1)
    if after <= first:
        raise ConfigError(f"The range ends ({end}) before it starts ({start}).")
    backfill = Backfill(first, after, by, seconds)
    steps = sum(1 for _ in islice(_times(backfill, config.schedule), STEPS_MAX + 1))
    if not 0 < steps <= STEPS_MAX:
        raise ConfigError(
            f"The range has {f'over {STEPS_MAX:,} steps' if steps else 'none of the scheduled times'}. "
            "Change the range, or the step with --every."
        )
    return replace(backfill, steps=steps)


def parse_time(text: str, schedule: Schedule) -> datetime:
    try:
        time = schedule.local(datetime.fromisoformat(text.strip()))
    except (ValueError, OverflowError):
        time = None
    if time is None or not 1970 <= time.year < 9000:
        raise ConfigError(f"'{text}' is not a time. Write it as 2027-01-02 or 2027-01-02T09:00+09:00.")
    return time


def config_at(definition: Definition, options: Options) -> PipelineConfig:
    """The range takes the place of the config's own starting point and limit."""
    return definition.config(options).with_source(last_path=None, last_modified_time=None, total_file_count_limit=None)


@dataclass
class Step:
    scheduled: datetime
    pipeline: Pipeline
    files: Iterator[FileInfo]
    number: int


class _Date(NamedTuple):
    number: int
    time: datetime
    config: PipelineConfig


def _apart_from_files(config: PipelineConfig) -> PipelineConfig:
    """Unless more hangs on the paths: a merge's snapshots, the aliases of secrets, or the count of unsettled files."""
    source = config.source
    if config.mode != "append" or config._secrets or source.settle_seconds or source.completion_marker:
        return config
    return config.with_source(**dict.fromkeys(PATH_KEYS))


class Walk:
    """Visits each step, and notes the dates that have no file."""

    def __init__(self, definition: Definition, backfill: Backfill, options: Options) -> None:
        self._definition = definition
        self._backfill = backfill
        self._options = options
        self._zone = definition.schedule.zone
        self._empty: list[str] = []
        self.found: set[str] = set()
        """The choices of files that were not empty."""

    def steps(self, first: int = 0, dates_max: int = 1) -> Iterator[Step]:
        """Dates that differ only in their files make one step, up to `dates_max` of them."""
        for _, alike in groupby(self._dates(first), lambda date: _apart_from_files(date.config)):
            for dates in chunked(alike, dates_max):
                with Pipeline(dates[0].config) as pipeline:
                    parts = [None, *(pipeline.selection.add_part(date.config.source) for date in dates[1:])]
                    files = chain.from_iterable(map(partial(self._files, pipeline), parts, (d.time for d in dates)))
                    yield Step(dates[0].time, pipeline, files, dates[-1].number)

    def _dates(self, first: int) -> Iterator[_Date]:
        previous = None
        for number, time in islice(enumerate(_times(self._backfill, self._definition.schedule)), first, None):
            config = config_at(self._definition, replace(self._options, scheduled=time))
            # Several times may name the same files.
            if config != previous:
                yield _Date(number, time, config)
            previous = config

    def notes(self) -> list[str]:
        more = f" and {len(self._empty) - _EMPTY_SHOWN:,} more" if len(self._empty) > _EMPTY_SHOWN else ""
        notes = [f"No file was found for {', '.join(self._empty[:_EMPTY_SHOWN])}{more}."] if self._empty else []
        source = self._definition.outline.source
        if source.last_path or source.last_modified_time:
            notes.append("The range takes the place of last_path and last_modified_time, so files before them count.")
        return notes

    def _files(self, pipeline: Pipeline, part: Selection | None, time: datetime) -> Iterator[FileInfo]:
        if self._backfill.by == "file_times":
            yield from self._modified_in_range(pipeline)
            return
        is_empty = True
        try:
            for file in listing(pipeline, part):
                is_empty = False
                yield file
        except MissingSourceError:
            pass
        if is_empty:
            self._empty.append(f"{time:%Y-%m-%d %H:%M}".removesuffix(" 00:00"))
        else:
            self.found.add(outcomes.choice_of_files(self._definition.config(replace(self._options, scheduled=time))))

    def _modified_in_range(self, pipeline: Pipeline) -> Iterator[FileInfo]:
        start, end, days = self._backfill.start.timestamp(), self._backfill.end.timestamp(), set()
        for file in listing(pipeline):
            if start <= file.modified < end:
                days.add(datetime.fromtimestamp(file.modified, self._zone).date())
                yield file
        first, last = (datetime.fromtimestamp(time, self._zone).date() for time in (start, min(end - 1, clock.now())))
        every_day = (first + timedelta(number) for number in range((last - first).days + 1))
        self._empty += [str(day) for day in every_day if day not in days]


def load_range(
    definition: Definition,
    backfill: Backfill,
    options: Options,
    progress: Progress | None = None,
    *,
    dry_run: bool = False,
    on_step: Callable[[Step, RunResult], None] = lambda step, result: None,
) -> RunResult:
    """Running it again after a stop loads only what is missing."""
    walk, result = Walk(definition, backfill, options), RunResult()
    for step in walk.steps(dates_max=_DATES_A_COMMIT):
        result.add(run_pipeline(step.pipeline, progress, dry_run=dry_run, files=step.files))
        on_step(step, result)
    result.notes += walk.notes()
    if not (dry_run or options.out):
        close_gaps(definition, walk)
    return result


def load_here(attempt: Attempt, definition: Definition, backfill: Backfill) -> RunResult:
    def on_step(step: Step, so_far: RunResult) -> None:
        done, table = replace(backfill, steps_done=step.number + 1), step.pipeline.ledger.target.location
        attempt.run = replace(attempt.run, backfill=done, result=replace(so_far), table=table)

    options = Options(out=attempt.run.out)
    result = load_range(definition, backfill, options, attempt.progress, on_step=on_step)
    attempt.run = replace(attempt.run, backfill=replace(backfill, steps_done=backfill.steps))
    return result


def close_gaps(definition: Definition, walk: Walk) -> None:
    def closed(state: states.State) -> states.State:
        return replace(state, gaps={key: time for key, time in state.gaps.items() if key not in walk.found})

    if walk.found:
        states.change(definition.name, closed)


def _times(backfill: Backfill, schedule: Schedule) -> Iterator[datetime]:
    start, every = schedule.local(backfill.start), backfill.every_seconds or _DAY
    times: Iterator[datetime]
    if backfill.by == "file_times":
        return iter([datetime.fromtimestamp(clock.now(), schedule.zone)])
    if schedule.cron and not backfill.every_seconds:
        times = schedule.ticks(start.timestamp() - 1)
    elif every % _DAY:
        times = (datetime.fromtimestamp(start.timestamp() + number * every, start.tzinfo) for number in count())
    else:
        # Whole days keep the time on the clock across a change of daylight saving.
        times = (start + timedelta(seconds=number * every) for number in count())
    return takewhile(lambda time: time.timestamp() < backfill.end.timestamp(), times)
