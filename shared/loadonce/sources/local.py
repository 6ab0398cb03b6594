"""Files on this machine."""

# pathlib costs more than the system calls on the paths that run for each file.
# ruff: noqa: PTH103, PTH105, PTH108, PTH110, PTH111, PTH112, PTH114, PTH116, PTH118, PTH120, PTH123

import errno
import logging
import os
import stat
from collections.abc import Iterable, Iterator, MutableSequence
from contextlib import ExitStack
from typing import BinaryIO

from loadonce.config.sources import FileSource
from loadonce.errors import FileUnavailableError, LoadonceError
from loadonce.model import FileInfo
from loadonce.sources.base import FolderFilter, MissingSourceError, as_link, changed, every_folder
from loadonce.sources.names import folder_of, from_native, to_native
from loadonce.sources.streams import PinnedStream

_GONE = (FileNotFoundError, NotADirectoryError, IsADirectoryError)
_log = logging.getLogger(__name__)
_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)


class LocalFiles:
    address = store = ""
    zone_doubt_seconds = 0
    time_step_seconds = 1
    has_folders = True
    parallel_reads = 1

    def __init__(self, config: FileSource) -> None:
        self._follow_symlinks = config.follow_symlinks

    def resolve(self, path: str) -> str:
        path = os.path.expanduser(to_native(path))
        folder, name = os.path.split(path)
        if name in (".", "..") or (os.path.islink(path) and os.path.isdir(path)):
            folder, name = path, ""
        return from_native(os.path.join(os.path.realpath(folder), name).replace(os.sep, "/"))

    def list(self, prefix: str, enter: FolderFilter = every_folder) -> Iterator[FileInfo]:
        root = folder_of(prefix)
        if not os.path.isdir(to_native(root)):
            raise MissingSourceError(f"The folder {root} does not exist. Check the path, or create it.")
        folders, linked = [root], [prefix]
        while folders:
            folder = folders.pop()
            start = prefix[len(folder) :]
            for entry in _entries(folder):
                name = entry.name if entry.name.isascii() else from_native(entry.name)
                if start and not name.startswith(start):
                    continue
                path = folder + name
                try:
                    status = entry.stat()
                except OSError as error:
                    if error.errno in (errno.ENOENT, errno.ELOOP):
                        continue
                    raise _unlistable(path, error) from error
                if stat.S_ISREG(status.st_mode):
                    file = tuple.__new__(FileInfo, (path, status.st_size, _version(status), status.st_mtime))
                    yield _link(file) if entry.is_symlink() else file
                elif (
                    stat.S_ISDIR(status.st_mode)
                    and enter(path + "/")
                    and (not entry.is_symlink() or self._follows(path, linked))
                ):
                    folders.append(path + "/")

    def stat(self, path: str) -> FileInfo | None:
        try:
            status = os.stat(to_native(path))
        except _GONE:
            return None
        except OSError as error:
            raise _unavailable(path, error) from error
        if not stat.S_ISREG(status.st_mode):
            return None
        file = FileInfo(path, status.st_size, _version(status), status.st_mtime)
        return _link(file) if os.path.islink(to_native(path)) else file

    def read(self, file: FileInfo) -> bytes:
        try:
            # Half the system calls of `open`, and at each of them a thread loses its turn.
            descriptor = os.open(to_native(file.path), _READ_ONLY)
            try:
                data = os.read(descriptor, file.size + 1)
                if len(data) != file.size:
                    data += b"".join(iter(lambda: os.read(descriptor, 1 << 20), b""))
                if _version(os.fstat(descriptor)) != file.version:
                    raise changed(file)
                return data
            finally:
                os.close(descriptor)
        except OSError as error:
            raise _failure(file, error) from error

    def open(self, file: FileInfo) -> BinaryIO:
        return _LocalStream(file).buffered()

    def move(self, file: FileInfo, destination: str) -> None:
        import shutil

        target = to_native(destination)
        self._check(file)
        if os.path.lexists(target):
            raise FileUnavailableError(f"{file.path} was not moved: {destination} already exists.")
        try:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            shutil.move(to_native(file.path), target)
        except OSError as error:
            raise _unavailable(destination, error) from error

    def delete(self, file: FileInfo) -> None:
        self._check(file)
        try:
            os.unlink(to_native(file.path))
        except OSError as error:
            raise _failure(file, error) from error

    def upload(self, path: str, chunks: Iterable[bytes]) -> None:
        target = to_native(path)
        draft = f"{folder_of(target)}.{os.urandom(16).hex()}.tmp"
        try:
            os.makedirs(folder_of(target), exist_ok=True)
            with open(draft, "wb") as stream:
                stream.writelines(chunks)
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(draft, target)
        except OSError as error:
            raise _unavailable(path, error) from error
        finally:
            if os.path.exists(draft):
                os.unlink(draft)

    def close(self) -> None:
        pass

    def _check(self, file: FileInfo) -> None:
        now = self.stat(file.path)
        if now is None or now.version != file.version:
            raise changed(file)

    def _follows(self, link: str, listed: MutableSequence[str]) -> bool:
        target = self.resolve(link + "/")
        if any(target.startswith(place) or place.startswith(target) for place in listed):
            return False
        if self._follow_symlinks:
            listed.append(target)
        else:
            _log.warning("%s is a link to a folder, and was left out. Set follow_symlinks to load it.", link)
        return self._follow_symlinks


class _LocalStream(PinnedStream):
    _stream = None

    def __init__(self, file: FileInfo) -> None:
        super().__init__(file.size)
        self._file = file
        try:
            self._stream = open(to_native(file.path), "rb", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise _failure(file, error) from error

    def fill(self, buffer: memoryview) -> int:
        assert self._stream
        try:
            self._stream.seek(self.position)
            count = self._stream.readinto(buffer)
            if _version(os.fstat(self._stream.fileno())) != self._file.version:
                raise changed(self._file)
        except OSError as error:
            raise _failure(self._file, error) from error
        return count

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        super().close()


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    try:
        with ExitStack() as opened:
            place: int | str = to_native(folder)
            if os.scandir in os.supports_fd:
                # Each file's stat then skips the walk down its path.
                place = os.open(to_native(folder), os.O_RDONLY | os.O_DIRECTORY)
                opened.callback(os.close, place)
            yield from opened.enter_context(os.scandir(place))
    except _GONE:
        return
    except OSError as error:
        raise _unlistable(folder, error) from error


def _link(file: FileInfo) -> FileInfo:
    return as_link(file, from_native(os.path.realpath(to_native(file.path)).replace(os.sep, "/")))


def _version(status: os.stat_result) -> str:
    # The change time catches a rewrite that keeps the size and puts the old modification time back.
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"


def _failure(file: FileInfo, error: OSError) -> LoadonceError:
    return changed(file) if isinstance(error, _GONE) else _unavailable(file.path, error)


def _unavailable(path: str, error: OSError) -> FileUnavailableError:
    return FileUnavailableError(f"{path}: {error.strerror}. Check its permissions and its disk.")


def _unlistable(path: str, error: OSError) -> LoadonceError:
    return LoadonceError(f"Cannot list {path}: {error.strerror}. Allow it, or leave it out with path_glob.")
