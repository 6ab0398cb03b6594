"""A large replace over the queue: its run lists it into pages, workers stage those, and the run then commits."""

from dataclasses import replace
from functools import partial

from loadonce.engine.discovery import listing
from loadonce.engine.disposal import dispose
from loadonce.engine.ledger.documents import Parcel
from loadonce.engine.loading import CHANGES_MAX
from loadonce.engine.operations import execution, outcomes, runs, spreading
from loadonce.engine.operations.definitions import Definition
from loadonce.engine.operations.execution import Attempt
from loadonce.engine.pipeline import Pipeline
from loadonce.engine.replacing import HandedOver, Swap
from loadonce.engine.results import RunResult
from loadonce.engine.sharing import Pages, SharedSwap
from loadonce.errors import LoadonceError
from loadonce.model import FileInfo

_STARTS_MAX = 10


def load(attempt: Attempt, definition: Definition) -> RunResult | None:
    """As `execution.load`. None if the run is with the workers now."""
    try:
        return execution.load(attempt, definition, partial(_begin, attempt), partial(_conclude, attempt))
    except HandedOver:
        return None


def is_large(files: list[FileInfo]) -> bool:
    return len(list(spreading.in_pages(iter(files)))) > 1


def _begin(attempt: Attempt, pipeline: Pipeline, base: Parcel, files: list[FileInfo], result: RunResult) -> None:
    if not is_large(files):
        return
    state = attempt.run.swap or runs.Swap()
    if state.starts >= _STARTS_MAX:
        raise LoadonceError(f"Other loads keep changing {pipeline.ledger.target.location}. Run one replace at a time.")
    attempt.run = replace(attempt.run, result=result)
    state = replace(state, starts=state.starts + 1, config=outcomes.digest_of_config(pipeline.config))
    pages = list(spreading.in_pages(iter(files)))
    _hand_over(attempt, state, *SharedSwap.begin(pipeline.ledger.target.vault, base, pages))


def _conclude(attempt: Attempt, pipeline: Pipeline) -> RunResult | None:
    """None if the run has to list its files, for the first time or again."""
    state = attempt.run.swap
    if not state or state.config != outcomes.digest_of_config(pipeline.config):
        return None
    shared, swap = SharedSwap.find(pipeline.ledger.target.vault, state.plan), Swap(pipeline)
    swap.result.add(attempt.run.result)
    outcome = shared.conclude(pipeline, swap) if shared else False
    if isinstance(outcome, tuple):
        _hand_over(attempt, state, *outcome)
    if not outcome or (swap.met_a_change and state.starts < CHANGES_MAX):
        attempt.say("the table or a file changed meanwhile, so the replace starts again")
        return None
    if pipeline.config.source.after_load != "keep":
        dispose(pipeline, list(listing(pipeline)), swap.result)
    return swap.result


def _hand_over(attempt: Attempt, state: runs.Swap, shared: SharedSwap, pages: Pages) -> None:
    for number, (part, files) in enumerate(pages.items(), state.steps):
        spreading.put_page(attempt.run, number, spreading.Page(attempt.run.scheduled, files, part))
    attempt.progress.found(sum(file.size for files in pages.values() for file in files))
    attempt.say(f"shared among the workers in {len(pages):,} pages")
    state = replace(state, plan=shared.name, steps=state.steps + len(pages), listings=state.listings + 1)
    attempt.run = replace(attempt.run, swap=replace(state, is_planned=True))
    raise HandedOver
