"""What servers with real folders share. Their paths are absolute, without the leading slash."""

import logging
import posixpath
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from loadonce.errors import FileChangedError, LoadonceError
from loadonce.model import FileInfo
from loadonce.parallel import ordered_map
from loadonce.redaction import redact
from loadonce.sources.base import FolderFilter, MissingSourceError, every_folder
from loadonce.sources.names import folder_of
from loadonce.sources.remote import RemoteSource

_log = logging.getLogger(__name__)


class FolderLink(NamedTuple):
    """Never followed, since its files would load under two names. Both paths end with `/`."""

    path: str
    target: str


Entries = Sequence[FileInfo | FolderLink | str]
"""A folder's files, its links to folders, and the paths of its folders with their final `/`."""


class TreeSource(RemoteSource):
    has_folders = True

    def resolve(self, path: str) -> str:
        full = path if path.startswith("/") else f"{self._retry(self._home)}/{path}"
        folder, _, name = full.rpartition("/")
        if name in (".", ".."):
            folder, name = full, ""
        return f"{posixpath.normpath('/' + folder.lstrip('/'))}/{name}".lstrip("/")

    def list(self, prefix: str, enter: FolderFilter = every_folder) -> Iterator[FileInfo]:
        root = folder_of(prefix)
        level = [root]
        while level:
            folders, level = level, []
            threads = min(len(folders), self.parallel_reads)
            for entries in ordered_map(lambda folder: self._retry(self._entries, folder), folders, threads):
                if entries is None and folders == [root]:
                    raise MissingSourceError(f"The folder {self.address}{root} does not exist. Check the path.")
                for entry in entries or ():
                    if isinstance(entry, FileInfo):
                        if entry.path.startswith(prefix):
                            yield entry
                    elif isinstance(entry, FolderLink):
                        if entry.path.startswith(prefix) and not entry.target.startswith(prefix) and enter(entry.path):
                            _log.warning(
                                "%s is a link to a folder, and was left out. To load it, name it in the source's path.",
                                redact(self.address + entry.path[:-1]),
                            )
                    elif entry.startswith(prefix) and enter(entry):
                        level.append(entry)

    def move(self, file: FileInfo, destination: str) -> None:
        self._retry(self._make_folders, folder_of(destination))
        self._retry(self._check_move, file, destination)
        self._rename(file.path, destination)

    def delete(self, file: FileInfo) -> None:
        self._retry(self._check, file)
        self._remove(file.path)

    def upload(self, path: str, chunks: Iterable[bytes]) -> None:
        folder = folder_of(path)
        draft = f"{folder}.{uuid.uuid4().hex}.tmp"
        self._retry(self._make_folders, folder)
        try:
            self._write(draft, chunks)
            try:
                self._rename(draft, path)
            except LoadonceError:
                # Some servers never rename over a file.
                if not (self._stat(draft) and self._stat(path)):
                    raise
                self._remove(path)
                self._rename(draft, path)
        except BaseException:
            with suppress(LoadonceError):
                self._remove(draft)
            raise

    def _home(self) -> str:
        raise NotImplementedError

    def _entries(self, folder: str) -> Entries | None:
        """None if there is no such folder."""
        raise NotImplementedError

    def _make_folders(self, folder: str) -> None:
        raise NotImplementedError

    def _rename(self, path: str, destination: str) -> None:
        raise NotImplementedError

    def _remove(self, path: str) -> None:
        raise NotImplementedError

    def _write(self, path: str, chunks: Iterable[bytes]) -> None:
        raise NotImplementedError


def beside(path: str, target: str) -> str:
    """Where a link at `path` leads, given the text that it holds."""
    return posixpath.normpath(posixpath.join("/" + folder_of(path), target)).lstrip("/")


def gone(path: str) -> FileChangedError:
    return FileChangedError(f"{path} was removed after it was listed.")


def outwait_second(modified: float) -> None:
    """These servers tell time in seconds, so a write later in the same second would not change the version."""
    if 0 < (left := modified + 1.02 - time.time()) <= 1.02:
        time.sleep(left)
