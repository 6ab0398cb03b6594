"""One run of a pipeline in this process: list, then load what is new."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from loadonce import clock
from loadonce.config.outputs import OnChange
from loadonce.engine.discovery import Discovery, covers, listing, report_held
from loadonce.engine.disposal import dispose
from loadonce.engine.ledger.parcels import commit_staged
from loadonce.engine.ledger.views import View
from loadonce.engine.loading import Loader, rounds
from loadonce.engine.pipeline import Pipeline
from loadonce.engine.planning import Noted, Planner, Task
from loadonce.engine.results import HELD_REASON, Progress, RunResult
from loadonce.manifest.base import Waiting
from loadonce.model import FileInfo, State
from loadonce.parallel import chunked

if TYPE_CHECKING:
    from loadonce.engine.replacing import Share

_CRASHES_TO_SUSPECT = 2
_PAGE_FILES = 1000


def run_pipeline(
    pipeline: Pipeline,
    progress: Progress | None = None,
    *,
    dry_run: bool = False,
    again: Collection[str] = (),
    on_change: OnChange | None = None,
    files: Iterable[FileInfo] | None = None,
    share: "Share | None" = None,
) -> RunResult:
    """`again` holds keys to load afresh. `files` narrows an append or merge to a part of the listing."""
    if pipeline.config.swaps_table:
        from loadonce.engine.replacing import replace_table

        return replace_table(pipeline, progress or Progress(), again, share, dry_run=dry_run)
    loader = Loader(pipeline, progress, again=again, on_change=on_change)
    result, view = loader.result, pipeline.ledger.find()
    if view:
        pipeline.ledger.refuse_if_restored(view)
        result.commits += 0 if dry_run else commit_staged(pipeline.ledger).commits
    discovery = Discovery(pipeline, view, result, disposes=not dry_run)
    new_files = discovery.new_files(listing(pipeline) if files is None else files, again, loader.policy != "hold")
    has_changes = False
    for batch in rounds(new_files):
        has_changes = True
        if dry_run:
            _foresee(loader, view, batch)
        else:
            _load_watching_for_crashes(loader, batch)
            dispose(pipeline, batch, result)
    if discovery.has_held or has_changes:
        report_held(result, pipeline)
    if not dry_run:
        tidy_waiting(pipeline)
    if waiting := pipeline.selection.unsettled:
        result.notes.append(f"{waiting:,} more will load once settle_seconds or completion_marker is met.")
    return result


def tidy_waiting(pipeline: Pipeline, older_than: float = float("inf")) -> None:
    """Forget the waiting files that have since been dealt with, or are gone."""
    manifest, store = pipeline.ledger.manifest, pipeline.source.store
    own = (file for file in manifest.waiting() if file.queued < older_than and covers(pipeline, file.key))
    for page in chunked(own, _PAGE_FILES):
        cursor = manifest.cursor()
        latest = manifest.latest(cursor.epoch, [file.key for file in page]) if cursor else {}

        def is_over(file: Waiting, seen: str) -> bool:
            if file.version and seen == file.version:
                return True
            now = pipeline.source.stat(pipeline.hide(file.key).removeprefix(store))
            return now is None or now.version == seen

        manifest.drop_waiting([file.key for file in page if is_over(file, latest.get(file.key, ("",))[0])])


def _load_watching_for_crashes(loader: Loader, files: list[FileInfo]) -> None:
    """Counts each attempt before it starts, so that a file that kills the process is known next time."""
    pipeline, manifest, now = loader.pipeline, loader.pipeline.ledger.manifest, clock.now()
    keyed = {pipeline.key(file): file for file in files}
    waiting = {key: Waiting(key, file.version, now) for key, file in keyed.items()}
    waiting |= {file.key: file._replace(version=keyed[file.key].version) for file in manifest.waiting(keyed)}
    suspects = {key for key, file in waiting.items() if file.attempts >= _CRASHES_TO_SUSPECT}
    manifest.put_waiting([Waiting(*file[:4], file.attempts + 1) for file in waiting.values()])
    try:
        loader.load(file for key, file in keyed.items() if key not in suspects)
        if suspects:
            from loadonce.engine.isolation import load_apart

            load_apart(loader, [file for key, file in keyed.items() if key in suspects])
    except (Exception, KeyboardInterrupt):
        manifest.put_waiting(list(waiting.values()))
        raise
    manifest.drop_waiting(keyed.keys() - loader.unavailable.keys())
    manifest.put_waiting([waiting[key]._replace(error=why) for key, why in loader.unavailable.items() if key in keyed])


def _foresee(loader: Loader, view: View | None, files: list[FileInfo]) -> None:
    if view is None:
        loader.result.files_loaded += len(files)
        return
    for step in Planner(loader.pipeline, view, loader.policy, loader.again).plan(files):
        if isinstance(step, Task) and step.is_held:
            loader.result.add_problem(loader.pipeline.hide(step.key), State.HELD, HELD_REASON)
        elif isinstance(step, Task):
            loader.result.files_loaded += 1
        elif isinstance(step, Noted):
            loader.result.files_skipped += 1
