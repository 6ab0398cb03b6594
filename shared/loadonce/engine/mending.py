"""`retry`, `reload` and `unload`: each is a receipt like any load, under the same checks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from wcmatch import glob

from loadonce.columns import name_key
from loadonce.config.outputs import OnChange
from loadonce.engine.discovery import add_listed_aliases, covers, listing
from loadonce.engine.ledger.transactions import Proposal, transact
from loadonce.engine.ledger.views import Ledger, View
from loadonce.engine.ledger.widening import widen_to_text
from loadonce.engine.merging.committing import withdraw
from loadonce.engine.merging.history import MergeState
from loadonce.engine.pipeline import Pipeline
from loadonce.engine.planning import Rereads, retired
from loadonce.engine.replacing import Share
from loadonce.engine.results import Progress, RunResult
from loadonce.engine.running import run_pipeline
from loadonce.errors import ConfigError
from loadonce.model import FileInfo, State
from loadonce.plain import plural
from loadonce.redaction import reveal_aliases
from loadonce.targets.base import Change

_UNLOADABLE = (State.LOADED, State.HELD, State.FAILED)


@dataclass(frozen=True)
class UnloadResult:
    files_unloaded: int
    rows_removed: int


def retry(
    pipeline: Pipeline,
    progress: Progress | None = None,
    *,
    on_change: OnChange | None = None,
    widen: Sequence[str] = (),
    share: Share | None = None,
) -> RunResult:
    """Read the failed files again, and swap the rows of those that had rejects."""
    if on_change not in (None, *get_args(OnChange)):
        raise ConfigError(f"on_change is {on_change!r}. Use replace, append or ignore.")
    for column in pipeline.config.source.parser.columns or ():
        if column.type != "string" and name_key(column.name) in map(name_key, widen):
            raise ConfigError(f"The config declares {column.name} as {column.type}. Declare it as string, then retry.")
    commits = widen_to_text(pipeline.ledger, list(widen)) if widen else 0
    add_listed_aliases(pipeline)
    view = pipeline.ledger.existing()
    troubled = [*view.scan(state=State.FAILED), *view.scan(with_rejects=True)]
    # A version that came later is not the one whose rows were rejected: it follows `on_change` as usual.
    last = {key: history[-1] for key, history in view.history({record.key for record in troubled}).items()}
    versions = {record.key: record.seen for record in troubled if record == last[record.key]}
    held = {record.key for record in view.scan(state=State.HELD)}
    again = Rereads()

    def files() -> Iterator[FileInfo]:
        for file in listing(pipeline):
            key = pipeline.key(file)
            if versions.get(key) == file.version:
                again.add(key)
            if key in last or key in held:
                yield file

    result = run_pipeline(pipeline, progress, again=again, on_change=on_change, files=list(files()), share=share)
    result.commits += commits
    left = [
        record.key
        for record in troubled
        if record.rejected and record.key not in again and covers(pipeline, record.key)
    ]
    if left:
        result.notes.append(
            f"The rejected rows of {plural(len(left), 'file')} were not retried, because that version is no longer "
            f"in the source: {left[0]}. `loadonce rejects` still shows them."
        )
    return result


def reload(pipeline: Pipeline, patterns: Sequence[str], progress: Progress | None = None) -> RunResult:
    """Swap the rows of the matching files for what the source holds now."""
    add_listed_aliases(pipeline)
    matches = FileMatcher(patterns, pipeline.ledger.find())
    files = [file for file in listing(pipeline) if matches(pipeline.key(file))]
    matches.check("in the source")
    keys = set(map(pipeline.key, files))
    result = run_pipeline(pipeline, progress, again=keys, files=files)
    loaded = pipeline.ledger.existing().scan(state=State.LOADED)
    if gone := [each.key for each in loaded if each.key not in keys and matches(each.key)]:
        result.notes.append(f"{len(gone):,} more that match are not in the source, so their rows stay: {gone[0]}.")
    return result


def unload(ledger: Ledger, patterns: Sequence[str]) -> UnloadResult:
    """Remove the matching files' rows, and keep those bytes out until they are reloaded."""
    ledger.existing()
    result = nothing = UnloadResult(0, 0)

    def propose(view: View) -> Proposal | None:
        nonlocal result
        matches, state = FileMatcher(patterns, view), MergeState.of(view)
        named = [record for record in view.scan() if record.state != State.MOVED and matches(record.key)]
        matches.check("in the table's manifest")
        # In a merge, the changes of an overwritten version still count.
        earlier = [record for record in named if state and record.state == State.REPLACED and record.digest]
        if not (found := earlier + [record for record in named if record.state in _UNLOADABLE]):
            return None
        with_rows = earlier + [record for record in found if record.rows]
        change = Change(view.schema, drops=[record.lineage for record in with_rows])
        proposal = Proposal("unload", change, [retired(record, State.UNLOADED) for record in found])
        rows = sum(record.rows for record in found)
        if state and change.drops:
            proposal, rows = withdraw(ledger, view, state, proposal)
        result = UnloadResult(len({record.key for record in found}), rows)
        return proposal

    return nothing if transact(ledger, propose) is None else result


class FileMatcher:
    """Matches keys with names, paths or globs. A pattern may leave out the start of the path."""

    def __init__(self, patterns: Sequence[str], view: View | None) -> None:
        self._found: dict[str, set[str]] = {pattern: set() for pattern in patterns}
        self._aliases = view.aliases if view else []
        self._tests = []
        forms = {pattern: (pattern, Path(pattern).resolve().as_posix(), _as_key(pattern)) for pattern in patterns}
        # All are hidden first, since one pattern may spell out what an alias in another stands for.
        hidden = {pattern: list(map(view.hide, each)) if view else each for pattern, each in forms.items()}
        for pattern, each_form in hidden.items():
            spellings = tuple(map(self._real, each_form))
            globs = [f"{start}{each}" for each in spellings for start in ("", "**/", "/**/")]
            compiled = glob.compile(globs, flags=glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.FORCEUNIX)
            self._tests.append((pattern, spellings, compiled))

    def __call__(self, key: str) -> bool:
        name = self._real(key)
        matched = {
            pattern
            for pattern, spellings, compiled in self._tests
            if name in spellings or name.endswith(f"/{spellings[0]}") or compiled.match(name)
        }
        for pattern in matched:
            self._found[pattern].add(key)
        return bool(matched)

    def _real(self, name: str) -> str:
        """An alias whose text is unknown becomes one private-use character, so that no glob matches its letters."""
        name = reveal_aliases(name)
        for number, alias in enumerate(self._aliases):
            name = name.replace(alias, chr(0xF0000 + number))
        return name

    def check(self, where: str) -> None:
        for pattern, keys in self._found.items():
            if not keys:
                raise ConfigError(f"No file {where} matches {pattern}. `loadonce files` lists the names.")
            if len(keys) > 1 and not glob.is_magic(pattern, flags=glob.BRACE):
                raise ConfigError(
                    f"{pattern} names {len(keys):,} files, among them {min(keys)} and {max(keys)}. "
                    f"Give more of the path, or write '**/{pattern}' for them all."
                )


def _as_key(pattern: str) -> str:
    # `az://container/path` leaves out the account, which a key has.
    return pattern.removeprefix("az://")
