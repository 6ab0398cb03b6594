"""Decides which of a source's files a pipeline takes."""

import hashlib
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from loadonce.config.inputs import InputOptions
from loadonce.config.patterns import search
from loadonce.errors import ConfigError
from loadonce.model import FileInfo
from loadonce.redaction import redact
from loadonce.sources.base import Link, MissingSourceError, Source
from loadonce.sources.ignored import hidden_part, is_ordinary, is_temporary, may_be_data, note_ending
from loadonce.sources.names import folder_of
from loadonce.sources.scopes import Scope, find_scopes
from loadonce.sources.settling import Settling
from loadonce.sources.tables import DATA_ENDINGS, Tables

if TYPE_CHECKING:
    from loadonce.sources.aliases import AliasedSource

_WARNINGS_MAX = 10
_log = logging.getLogger(__name__)


class Selection:
    prefixes: list[str]
    """The fixed prefixes that are listed, with any secrets in them. None starts with another."""

    aliased: "AliasedSource | None"
    """If set, files come and go under their aliases, and are still chosen by their real paths."""

    unsettled: int
    """How many files the latest `files()` left for later, by `settle_seconds` or `completion_marker`."""

    def __init__(self, config: InputOptions, source: Source) -> None:
        self._config = config
        self._source: Source = getattr(source, "real", source)
        self.aliased = None if source is self._source else cast("AliasedSource", source)
        source = self._source
        self._scopes = find_scopes(config, source.resolve)
        self._groups: dict[str, list[Scope]] = {}
        outer = None
        for scope in sorted(self._scopes, key=lambda scope: scope.prefix):
            if outer is None or not scope.prefix.startswith(outer):
                outer = scope.prefix
            self._groups.setdefault(outer, []).append(scope)
        self.prefixes = list(self._groups)
        self.unsettled = 0

        pattern = config.path_match_pattern
        self._pattern = pattern if pattern and pattern.strip() else None
        by_name = config.last_path and not config.use_modified_time
        self._last_path = source.resolve(config.last_path or "") if by_name else None
        since = config.last_modified_time if config.use_modified_time is not False else None
        self._since = since.timestamp() if since else float("-inf")
        self._takes_temporary = is_temporary(config.path_glob or "")
        self._takes_notes = bool(note_ending(config.path_glob or ""))
        waits = config.settle_seconds or config.completion_marker
        self._settling = Settling(config, source) if waits else None
        self._moved = source.resolve(config.move_to.rstrip("/") + "/") if config.move_to else None
        if self._moved is not None and any(prefix.startswith(self._moved) for prefix in self.prefixes):
            raise ConfigError("move_to holds the files to load. Name a folder beside or below theirs.")
        self._warned: set[str] = set()

    def files(self, part: "Selection | None" = None) -> Iterator[FileInfo]:
        """Each wanted file once, in no particular order."""
        files = (part or self)._files()
        return map(self.aliased.hide_file, files) if self.aliased else files

    def _files(self) -> Iterator[FileInfo]:
        self.unsettled = 0
        missing = []
        for prefix, scopes in self._groups.items():
            try:
                yield from self._files_under(prefix, scopes)
            except MissingSourceError as error:
                missing.append(error)
        # Some of a glob's alternatives may not have arrived yet.
        if missing and (len(missing) == len(self._groups) or not self._config.path_glob):
            raise missing[0]

    def add_part(self, config: InputOptions) -> "Selection":
        """Also wants the files of a config that differs only in its paths. `files(part)` lists those."""
        part = Selection(config, self._source)
        part._warned = self._warned
        self._scopes = [*self._scopes, *part._scopes]
        return part

    def wants_path(self, path: str) -> bool:
        """All that can be told without asking the source."""
        return self._scope_of(self.aliased.reveal(path) if self.aliased else path, self._scopes) is not None

    def wants(self, file: FileInfo) -> bool:
        if type(file) is Link and self._is_second_name(file):
            return False
        file = self._real(file)
        scope = self._scope_of(file.path, self._scopes)
        if not scope or file.modified < self._since:
            return False
        if Tables(self._source).holds(file.path, scope.prefix):
            return False
        return not self._settling or self._settling.is_settled(file, self._settling.marker_time)

    def destination(self, file: FileInfo) -> str:
        """Where `after_load: move` puts a file: its place under `move_to`, with a name not yet taken."""
        file = self._real(file)
        scope = self._scope_of(file.path, self._scopes)
        below = file.path[len(folder_of(scope.prefix if scope else file.path)) :]
        destination = f"{self._moved}{below}"
        if self._source.stat(destination) is None:
            return destination
        folder = folder_of(destination)
        stem, dot, extensions = destination[len(folder) :].partition(".")
        tag = hashlib.sha256(file.version.encode()).hexdigest()[:8]
        return f"{folder}{stem}-{tag}{dot}{extensions}"

    def _real(self, file: FileInfo) -> FileInfo:
        return file._replace(path=self.aliased.real_path(file.path)) if self.aliased else file

    def _files_under(self, prefix: str, scopes: list[Scope]) -> Iterator[FileInfo]:
        def enter(folder: str) -> bool:
            tables.notice(folder)
            return not (self._moved and folder.startswith(self._moved)) and any(
                scope.prefix.startswith(folder)
                or (
                    folder.startswith(scope.prefix)
                    and scope.leads_to_files(folder)
                    and not self._is_hidden(folder, scope)
                )
                for scope in scopes
            )

        def listing() -> Iterator[FileInfo]:
            if len(scopes) > 1 or not scopes[0].is_name:
                return self._source.list(prefix, enter)
            file = None if prefix.endswith("/") else self._source.stat(prefix)
            folder = prefix.removesuffix("/") + "/"
            return iter([file]) if file else self._named_folder(prefix, self._source.list(folder, enter))

        tables, settling = Tables(self._source), self._settling
        files = self._wanted(listing(), scopes, tables)
        if settling is None:
            yield from files
            return
        marker_times = settling.marker_times(prefix, enter)
        for file in files:
            if settling.is_settled(file, marker_times):
                yield file
            else:
                self.unsettled += 1

    def _wanted(self, listing: Iterator[FileInfo], scopes: list[Scope], tables: Tables) -> Iterator[FileInfo]:
        first, since = scopes[0], self._since
        is_narrowed = self._pattern or self._last_path is not None or self._moved or self._settling
        takes_all = len(scopes) == 1 and not (first.files or is_narrowed)
        start = len(first.prefix) - 1
        for file in listing:
            path = file.path
            is_plain = takes_all and is_ordinary(path if start >= 0 else "/" + path, start)
            scope = first if is_plain else self._scope_of(path, scopes)
            if scope is None:
                tables.notice(path)
            elif file.modified < since or (type(file) is Link and self._is_second_name(file)):
                continue
            elif not (
                path.endswith(DATA_ENDINGS) and (tables.defer(file, scope.prefix) or tables.holds(path, scope.prefix))
            ):
                yield file
        yield from tables.others()

    def _is_second_name(self, link: Link) -> bool:
        """As `latest.csv` is, when the file that it points to loads under its own name."""
        return link.target != link.path and self.wants_path(link.target)

    def _named_folder(self, name: str, listing: Iterator[FileInfo]) -> Iterator[FileInfo]:
        try:
            first = next(listing, None)
        except MissingSourceError:
            first = None
        else:
            # An object store has no empty folders: there, nothing under a name means no such name.
            if first is None and self._source.has_folders:
                return
        if first:
            yield first
            yield from listing
        elif self._config.after_load == "keep":
            advice = "to take every name that starts this way, end it with *"
            if name.endswith("/") and not self._source.has_folders:
                advice = "for a folder that has no files yet, use a config with path_prefix"
            raise MissingSourceError(f"{self._source.address}{name} does not exist. Check the path; {advice}.")

    def _scope_of(self, path: str, scopes: list[Scope]) -> Scope | None:
        if (
            path.endswith("/")
            or (self._last_path is not None and path <= self._last_path)
            or (self._moved and path.startswith(self._moved))
            or (self._settling and self._settling.is_marker(path))
        ):
            return None
        for scope in scopes:
            prefix = scope.prefix
            if (
                path.startswith(prefix)
                and scope.holds(path)
                and (not self._pattern or search(self._pattern, scope.spelled + path[len(prefix) :]))
                and (not is_temporary(path) or self._takes_temporary or path == prefix)
                and not self._is_hidden(path, scope)
                and (self._takes_notes or path == prefix or not self._is_note(path))
            ):
                return scope
        return None

    def _is_hidden(self, path: str, scope: Scope) -> bool:
        # What the config itself spells out is wanted, however it starts.
        part = hidden_part(path[len(scope.prefix) - 1 :] if scope.prefix else "/" + path)
        if part and may_be_data(part):
            self._warn(path, f"{part} starts with '_'")
        return part is not None

    def _is_note(self, path: str) -> bool:
        if ending := note_ending(path):
            self._warn(path, "it is a README" if "readme" in ending else "checksums are not data")
        return ending is not None

    def _warn(self, path: str, reason: str) -> None:
        if reason not in self._warned and len(self._warned) < _WARNINGS_MAX:
            self._warned.add(reason)
            _log.warning(
                "%s was left out, because %s. To load it, name it in the source's path.",
                *(redact(self._source.address + path), redact(reason)),
            )
