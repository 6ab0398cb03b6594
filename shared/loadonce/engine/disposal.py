"""`after_load`: moves or deletes the files whose every row is in the table."""

from functools import cache, partial

from loadonce import clock
from loadonce.engine.pipeline import Pipeline
from loadonce.engine.results import RunResult
from loadonce.errors import CommitConflictError, FileChangedError, FileUnavailableError
from loadonce.model import FileInfo, FileRecord, State
from loadonce.parallel import ordered_map
from loadonce.plain import plural
from loadonce.redaction import reveal_aliases
from loadonce.sources.names import folder_of
from loadonce.sources.settling import time_in


def dispose(pipeline: Pipeline, files: list[FileInfo], result: RunResult) -> None:
    """Whatever is left, by a crash or an error, the next run or sweep finds again."""
    action, source = pipeline.config.source.after_load, pipeline.source
    view = pipeline.ledger.find() if files and action != "keep" else None
    if view is None:
        return
    pipeline.ledger.refuse_if_restored(view)
    try:
        history = view.history([pipeline.key(file) for file in files])
    except CommitConflictError:
        return

    def act(file: FileInfo) -> str | None:
        try:
            if action == "move":
                source.move(file, pipeline.selection.destination(file))
            else:
                source.delete(file)
        except FileChangedError:
            pass
        except FileUnavailableError as error:
            return f"{pipeline.key(file)} is loaded, but after_load could not {action} it: {error}"
        return None

    def has_settled(file: FileInfo) -> bool:
        """The listing went by this machine's clock, against which an upload may only look old."""
        if not options.shows_partial_uploads or options.completion_marker:
            return True
        now, loaded = time_there(folder_of(reveal_aliases(file.path))), history[pipeline.key(file)][-1].recorded
        return (clock.now() - loaded if now is None else now - file.modified) >= (options.settle_seconds or 0)

    options, time_there = pipeline.config.source, cache(partial(time_in, source))
    all_in = [file for file in files if _is_all_in(file, history.get(pipeline.key(file), []))]
    finished = list(filter(has_settled, all_in))
    if early := len(all_in) - len(finished):
        result.notes.append(
            f"A later run will {action} {plural(early, 'loaded file')}: the source's own clock does not yet show "
            "that settle_seconds have passed."
        )
    result.notes += [note for note in ordered_map(act, finished, source.parallel_reads) if note][:1]


def _is_all_in(file: FileInfo, history: list[FileRecord]) -> bool:
    return (
        bool(history)
        and (history[-1].state, history[-1].seen) == (State.LOADED, file.version)
        and not any(record.rejected for record in history)
    )
