"""The contract of a place where files land."""

from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, Protocol

from loadonce.errors import FileChangedError, LoadonceError
from loadonce.model import FileInfo

FolderFilter = Callable[[str], bool]
"""Given a folder's path with its final `/`, says whether it can hold a wanted file."""


class Link(FileInfo):
    """A file that is another name for the one at `target`."""

    target = ""


def as_link(file: FileInfo, target: str) -> Link:
    link = Link(*file)
    link.target = target
    return link


class MissingSourceError(LoadonceError):
    """A folder or file that the config names is not there."""


def changed(file: FileInfo) -> FileChangedError:
    return FileChangedError(f"{file.path} was changed or removed after it was listed.")


def every_folder(folder: str) -> bool:
    return True


class Source(Protocol):
    """Thread-safe. Every call may be repeated, and retries dropped connections itself.

    Any call raises `LoadonceError` when the whole source is unusable (missing, wrong credentials).
    """

    address: str
    """Where the files are, for messages: `sftp://user@host/`, or empty for local files."""

    store: str
    """A file's identity is `store + path`: `azure://account/container/`, or empty for local files."""

    zone_doubt_seconds: int
    """How much later than its reported time a listed file may really have been modified."""

    time_step_seconds: int
    """The steps in which it tells a recent file's time. A listed time is the last second of its step."""

    has_folders: bool
    """Whether folders exist in their own right, as they do not in an object store."""

    parallel_reads: int
    """How many `read` calls at once pay off."""

    def resolve(self, path: str) -> str:
        """A path or prefix as a config spells it, in the form of `FileInfo.path`."""

    def list(self, prefix: str, enter: FolderFilter = every_folder) -> Iterator[FileInfo]:
        """Every file whose path starts with `prefix`, in any order, with no request per file.

        A source with real folders stays out of those that `enter` refuses, and raises
        `MissingSourceError` if the prefix's own folder is not there.
        """

    def stat(self, path: str) -> FileInfo | None:
        """The file's current version, or None if there is no complete file at that path."""

    def read(self, file: FileInfo) -> bytes:
        """All of a small file, in exactly that version.

        Raises `FileChangedError` or `FileUnavailableError`.
        """

    def open(self, file: FileInfo) -> BinaryIO:
        """A seekable stream of exactly that version, in bounded memory. Only the last read is short.

        A change raises `FileChangedError`, at the latest from the read that finds the end.
        Reads may also raise `FileUnavailableError`.
        """

    def move(self, file: FileInfo, destination: str) -> None:
        """Raises `FileChangedError`, and does nothing, unless the file is still that version.

        Creates the destination's folders. Raises `FileUnavailableError` rather than overwrite a file.
        """

    def delete(self, file: FileInfo) -> None:
        """Raises `FileChangedError`, and does nothing, unless the file is still that version."""

    def upload(self, path: str, chunks: Iterable[bytes]) -> None:
        """The file appears whole or not at all, in place of any other. Creates its folders. Not retried."""

    def close(self) -> None:
        """Release the connections."""
