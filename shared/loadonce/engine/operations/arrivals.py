"""Loads the files that have arrived for a watched pipeline."""

from contextlib import suppress
from dataclasses import replace

from loadonce import clock
from loadonce.engine.discovery import listing
from loadonce.engine.dispatch.jobs import MAINTAIN
from loadonce.engine.operations import outcomes, runs, states
from loadonce.engine.operations.execution import arrival
from loadonce.engine.pipeline import Pipeline
from loadonce.engine.replacing import HandedOver, Share
from loadonce.engine.results import RunResult
from loadonce.engine.running import run_pipeline
from loadonce.model import FileInfo
from loadonce.parallel import ordered_map

_MAINTAIN_SECONDS = 24 * 3600


def load_arrivals(
    name: str, pipeline: Pipeline, paths: list[str] | None = None, *, is_dated: bool = False, share: Share | None = None
) -> RunResult:
    """`paths` spares the listing. A replace runs only if its files have changed."""
    with arrival(name, pipeline, is_dated=is_dated) as result:
        if pipeline.config.swaps_table:
            with suppress(HandedOver):
                result.add(_replace_if_changed(name, pipeline, share))
        else:
            files = None if paths is None else current_files(pipeline, [FileInfo(path, 0, "", 0) for path in paths])
            result.add(run_pipeline(pipeline, files=files))
    return result


def _replace_if_changed(name: str, pipeline: Pipeline, share: Share | None) -> RunResult:
    seen, state = outcomes.digest(sorted(listing(pipeline)), pipeline.config.model_dump_json()), states.STATES.get(name)
    if state and state.listing == seen and pipeline.ledger.target.open():
        return RunResult()
    result = run_pipeline(pipeline, share=share)
    if not result.files_failed:
        states.change(name, lambda state: replace(state, listing=seen))
    return result


def current_files(pipeline: Pipeline, files: list[FileInfo]) -> list[FileInfo]:
    """Each path once. Those that only an event vouches for are looked up."""

    def look(file: FileInfo) -> FileInfo | None:
        found = pipeline.source.stat(file.path)
        return found if found and pipeline.selection.wants(found) else None

    unique = {file.path: file for file in files}
    hinted = sorted({file.path for file in files if not file.version})
    looked = ordered_map(look, (unique.pop(path) for path in hinted), min(pipeline.source.parallel_reads, len(hinted)))
    return sorted([*filter(None, looked), *unique.values()])


def take_upkeep(name: str, pipeline: Pipeline) -> bool:
    """Prune the history once a day. True if the caller should now maintain the table."""
    manifest, now = pipeline.ledger.manifest, clock.now()
    maintained = manifest.last_done(MAINTAIN)
    if now - maintained < _MAINTAIN_SECONDS:
        return False
    manifest.mark_done(MAINTAIN, now)
    runs.prune(name)
    # A table that is new to us needs none yet.
    return bool(maintained)
