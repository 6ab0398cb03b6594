"""A run over the queue. It is listed into pages, a backfill some dates at a time, and only a few are on the queue.

So a file that arrives meanwhile waits behind those few only.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import datetime

from loadonce import clock
from loadonce.engine.discovery import Discovery
from loadonce.engine.dispatch.jobs import PAGE, RUN, WORKER_BYTES, Job
from loadonce.engine.loading import rounds
from loadonce.engine.operations import outcomes, runs
from loadonce.engine.operations.backfills import Walk, close_gaps, config_at
from loadonce.engine.operations.definitions import Definition, Options
from loadonce.engine.operations.execution import Attempt
from loadonce.engine.operations.runs import Backfill, Run, Swap
from loadonce.engine.pipeline import Pipeline
from loadonce.engine.results import RunResult
from loadonce.engine.running import run_pipeline
from loadonce.engine.sharing import SharedSwap
from loadonce.errors import ConfigError
from loadonce.model import FileInfo
from loadonce.queues import Queue
from loadonce.registry.shelves import Shelf

PAGES_OUT_MAX = 8
PAGE_FILES = 2000
LISTING_SECONDS = 20
"""After this long, the dates that remain wait until the pages so far are in."""
_PAGE_TEXT_MAX = 600_000
_PATIENCE_SECONDS = 3600
"""While the queue is busy, how long a page may be out before its message counts as lost."""


@dataclass(frozen=True)
class Page:
    scheduled: datetime
    files: list[FileInfo]
    part: str = ""
    """Which part of a replace it is."""


def plan(attempt: Attempt, definition: Definition, backfill: Backfill) -> None:
    run, result, number, size = attempt.run, deepcopy(attempt.run.result), backfill.next_page, 0
    first, deadline, next_time = backfill.next_time or 0, clock.now() + LISTING_SECONDS, None
    walk = Walk(definition, backfill, Options(out=run.out))
    for step in walk.steps(first):
        if step.number > first and clock.now() >= deadline:
            next_time = step.number
            break
        ledger = step.pipeline.ledger
        attempt.run = replace(attempt.run, table=ledger.target.location)
        for files in in_pages(Discovery(step.pipeline, ledger.find(), result).new_files(step.files, (), False)):
            put_page(run, number, Page(step.scheduled, files))
            number, size = number + 1, size + sum(file.size for file in files)
    attempt.progress.found(size)
    result.notes = list(dict.fromkeys(result.notes + walk.notes()))
    if not run.out:
        close_gaps(definition, walk)
    attempt.say(f"listed into {number:,} pages")
    backfill = replace(backfill, steps=number, is_planned=True, next_time=next_time, listings=backfill.listings + 1)
    attempt.run = replace(attempt.run, backfill=backfill, result=result)


def put_page(run: Run, number: int, page: Page) -> None:
    _pages(run).put(_key(run, number), page)


def advance(run: Run, work: Queue) -> None:
    """Put the next pages on the queue, and those again that were lost. End the run when all are in."""
    lost_before = clock.now() - (_PATIENCE_SECONDS if work.length() else runs.SILENCE_SECONDS_MAX)
    sending: list[int] = []

    def advanced(stored: Run) -> Run | None:
        spread = stored.spread
        if not (spread and spread.is_planned):
            return None
        if stored.swap and stored.error:
            return outcomes.ended(stored, stored.result, stored.error)
        if spread.steps_done == spread.steps:
            if stored.backfill and stored.backfill.next_time is None:
                return outcomes.ended(stored, stored.result, stored.error)
            return replace(stored.with_spread(is_planned=False), status="queued")
        end = min(spread.steps, spread.next_page + PAGES_OUT_MAX - len(spread.pages_out))
        lost = [number for number, sent in spread.pages_out.items() if sent < lost_before]
        sending[:] = [*lost, *range(spread.next_page, end)]
        pages_out = spread.pages_out | dict.fromkeys(sending, clock.now())
        return stored.with_spread(next_page=end, pages_out=pages_out) if sending else None

    if not (now := runs.change(run, advanced)):
        return
    if now.is_finished:
        outcomes.announce(now)
        discard_pages(now)
        return
    if not now.is_with_workers:
        work.send(Job(run.pipeline, RUN, details={"run": run.id}).encode())
        return
    for number in sending:
        work.send(Job(run.pipeline, PAGE, details={"run": run.id, "page": number}).encode())


def load_page(run: Run, number: int, definition: Definition, work: Queue) -> None:
    if (page := _pages(run).get(_key(run, number))) is None:
        advance(run, work)
        return
    result, error = RunResult(), ""
    if run.swap:
        error = _stage_part(run, run.swap, page, definition)
    else:
        with Pipeline(config_at(definition, Options(scheduled=page.scheduled, out=run.out))) as pipeline:
            result = run_pipeline(pipeline, files=page.files)
    close_page(run, number, work, result, size=sum(file.size for file in page.files), error=error)


def _stage_part(run: Run, swap: Swap, page: Page, definition: Definition) -> str:
    """Returns an error that another try would not mend. A part that is left out makes the replace start again."""
    try:
        with Pipeline(definition.config(run.options())) as pipeline:
            is_same = swap.config == outcomes.digest_of_config(pipeline.config)
            if is_same and (shared := SharedSwap.find(pipeline.ledger.target.vault, swap.plan)):
                shared.stage(pipeline, page.part, page.files)
    except ConfigError as error:
        return str(error)
    return ""


def close_page(run: Run, number: int, work: Queue, result: RunResult, *, size: int = 0, error: str = "") -> None:
    def closed(stored: Run) -> Run | None:
        spread = stored.spread
        if not spread or number not in spread.pages_out:
            return None
        # Each page's run counts the table's held files anew.
        held = max(stored.result.files_held, result.files_held)
        stored.result.add(result)
        stored.result.files_held = held
        stored.result.problems = list(dict.fromkeys(stored.result.problems))
        stored.result.notes = list(dict.fromkeys(stored.result.notes))
        pages_out = {each: sent for each, sent in spread.pages_out.items() if each != number}
        stored = stored.with_spread(steps_done=spread.steps_done + 1, pages_out=pages_out)
        return replace(stored, bytes_read=stored.bytes_read + size, error=stored.error or error)

    runs.change(run, closed)
    _pages(run).delete(_key(run, number))
    advance(run, work)


def discard_pages(run: Run) -> None:
    for key in [key for key, _ in _pages(run).items()]:
        _pages(run).delete(key)


def _key(run: Run, number: int) -> str:
    # A stalled runner that wakes must not write over the pages of the one that took its place.
    return f"{run.attempts} {number}"


def _pages(run: Run) -> Shelf[Page]:
    return Shelf(f"pages of {run.id}", Page)


def in_pages(files: Iterator[FileInfo]) -> Iterator[list[FileInfo]]:
    for batch in rounds(files, WORKER_BYTES):
        longest = max(len(file.path.encode(errors="replace")) + len(file.version) for file in batch)
        count = min(PAGE_FILES, _PAGE_TEXT_MAX // (longest + 50))
        yield from (batch[start : start + count] for start in range(0, len(batch), count))
