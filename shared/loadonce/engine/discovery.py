"""Compares a listing with the manifest, in bulk, to find the files that need work."""

import heapq
from collections.abc import Collection, Iterable, Iterator

from loadonce.engine.disposal import dispose
from loadonce.engine.ledger.views import View
from loadonce.engine.pipeline import Pipeline
from loadonce.engine.results import HELD_REASON, RunResult
from loadonce.errors import CommitConflictError
from loadonce.model import FileInfo, FileRecord, State
from loadonce.parallel import chunked
from loadonce.redaction import reveal_aliases
from loadonce.sources.selection import Selection

_PAGE_FILES = 10_000


def listing(pipeline: Pipeline, part: Selection | None = None) -> Iterator[FileInfo]:
    is_own, store = pipeline.is_own, pipeline.source.store
    return (file for file in pipeline.selection.files(part) if not is_own(store + file.path))


def add_listed_aliases(pipeline: Pipeline) -> None:
    """For a command that picks keys before it loads: they must be spelled as the table will."""

    def keys() -> Iterator[str]:
        yield from map(pipeline.key, listing(pipeline))

    pipeline.add_aliases(pipeline.ledger.find(), keys())


def covers(pipeline: Pipeline, key: str) -> bool:
    key, store = pipeline.hide(key), pipeline.source.store
    is_in_store = key.startswith(store) if store else "://" not in key
    return is_in_store and pipeline.selection.wants_path(key.removeprefix(store))


def held_records(pipeline: Pipeline, view: View | None) -> list[FileRecord]:
    return [record for record in view.scan(state=State.HELD) if covers(pipeline, record.key)] if view else []


def report_held(result: RunResult, pipeline: Pipeline) -> None:
    for record in held_records(pipeline, pipeline.ledger.find()):
        result.add_problem(pipeline.hide(record.key), State.HELD, HELD_REASON)


def _real_path(file: FileInfo) -> str:
    return reveal_aliases(file.path)


class Discovery:
    """Counts in `result` the files that need nothing, and those that failed before."""

    def __init__(self, pipeline: Pipeline, view: View | None, result: RunResult, *, disposes: bool = True) -> None:
        self.has_held = False
        self._pipeline = pipeline
        self._view = view
        self._result = result
        self._disposes = disposes and pipeline.config.source.after_load != "keep"

    def new_files(self, files: Iterable[FileInfo], again: Collection[str], releases: bool) -> Iterator[FileInfo]:
        """`releases` adds the paths that have held versions, even if they are gone from the source."""
        store = self._pipeline.source.store
        held = {self._pipeline.hide(record.key): record for record in held_records(self._pipeline, self._view)}
        self.has_held = bool(held)
        held = held if releases else {}

        def unlimited() -> Iterator[FileInfo]:
            for page in chunked(files, _PAGE_FILES):
                yield from sorted(self._sift(page, again, held))
            for key, record in held.items():
                yield FileInfo(key.removeprefix(store), record.size, record.version, record.modified)

        limit = self._pipeline.config.source.total_file_count_limit
        yield from unlimited() if limit is None else heapq.nsmallest(limit, unlimited(), _real_path)

    def _sift(self, page: list[FileInfo], again: Collection[str], held: dict[str, FileRecord]) -> list[FileInfo]:
        while self._view:
            try:
                return self._compare(self._view, page, again, held)
            except CommitConflictError:
                self._view = self._pipeline.ledger.find()
        return page

    def _compare(
        self, view: View, page: list[FileInfo], again: Collection[str], held: dict[str, FileRecord]
    ) -> list[FileInfo]:
        store = self._pipeline.source.store
        keys = [store + file.path for file in page]
        latest = view.manifest.latest(view.epoch, keys)
        new, settled, failed = [], [], []
        for key, file in zip(keys, page, strict=True):
            seen, state = latest.get(key) or (None, None)
            if seen != file.version or key in again or key in held:
                new.append(file)
            elif state == "failed":
                failed.append(key)
            elif state != "held":
                settled.append(file)
        for key, history in view.history(failed).items():
            self._result.add_problem(key, State.FAILED, history[-1].error)
        for key in held.keys() & keys if held else ():
            del held[key]
        self._result.files_skipped += len(settled)
        if self._disposes:
            dispose(self._pipeline, settled, self._result)
        return new
