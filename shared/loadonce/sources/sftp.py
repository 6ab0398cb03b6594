"""SFTP. All threads share one connection, on which requests overlap."""

import asyncio
import posixpath
import threading
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

import asyncssh
from asyncssh import SFTPAttrs, SFTPClient

from loadonce.config.sources import SftpSource
from loadonce.errors import FileChangedError, FileUnavailableError
from loadonce.model import FileInfo
from loadonce.sources.base import as_link, changed
from loadonce.sources.names import decode, encode, folder_of
from loadonce.sources.ssh import sign_in
from loadonce.sources.trees import Entries, FolderLink, TreeSource, beside, gone, outwait_second

_Result = TypeVar("_Result")
_MISSING = (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath, asyncssh.SFTPNotADirectory)
_DROPPED = (asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection, asyncssh.SFTPBadMessage)


class SftpFiles(TreeSource):
    def __init__(self, config: SftpSource) -> None:
        super().__init__(config)
        self.address = f"sftp://{config.user}@{config.host}/"
        self._config = config
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._connections: list[asyncssh.SSHClientConnection] = []
        self._session: asyncio.Task[SFTPClient] | None = None
        self._home_folder: str | None = None

    def resolve(self, path: str) -> str:
        return super().resolve(path.lstrip("/") if self._config.user_directory_is_root else path)

    def close(self) -> None:
        async def hang_up() -> None:
            for connection in reversed(self._connections):
                connection.abort()
            await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(hang_up(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _home(self) -> str:
        if self._home_folder is None:
            self._home_folder = _text(self._call("", lambda sftp: sftp.realpath(b".")))
        return self._home_folder

    def _entries(self, folder: str) -> Entries | None:
        try:
            names = self._call(folder, lambda sftp: sftp.readdir(_native(folder.rstrip("/"))))
        except FileChangedError:
            return None
        entries: list[FileInfo | FolderLink | str | None] = []
        for name in names:
            if name.filename in (b".", b".."):
                continue
            path = folder + _text(name.filename)
            if name.attrs.type == asyncssh.FILEXFER_TYPE_DIRECTORY:
                entries.append(path + "/")
            else:
                entries.append(_file(path, name.attrs) or self._link(path))
        return [entry for entry in entries if entry]

    def _link(self, path: str) -> FileInfo | FolderLink | None:
        try:
            attributes = self._call(path, lambda sftp: sftp.stat(_native(path)))
            # By way of the link's own folder, which the config may reach through another link.
            target = beside(path, posixpath.relpath(self._real_path(path), self._real_path(folder_of(path))))
        except FileChangedError:
            return None
        if attributes.type == asyncssh.FILEXFER_TYPE_DIRECTORY:
            return FolderLink(path + "/", target + "/")
        return (file := _file(path, attributes)) and as_link(file, target)

    def _real_path(self, path: str) -> str:
        return _text(self._call(path, lambda sftp: sftp.realpath(_native(path))))

    def _stat(self, path: str) -> FileInfo | None:
        try:
            attributes = self._call(path, lambda sftp: sftp.lstat(_native(path)))
        except FileChangedError:
            return None
        found = self._link(path) if attributes.type == asyncssh.FILEXFER_TYPE_SYMLINK else _file(path, attributes)
        return found if isinstance(found, FileInfo) else None

    def _fetch(self, file: FileInfo, start: int, end: int) -> bytes:
        async def fetch(sftp: SFTPClient) -> bytes:
            data = b""
            async with sftp.open(_native(file.path), "rb") as stream:
                # A server may send less than was asked for.
                while more := len(data) < end - start and await stream.read(end - start - len(data), start + len(data)):
                    data += more  # type: ignore[operator]
                if _version(await stream.stat()) != file.version:
                    raise changed(file)
            return data

        outwait_second(int(file.version.partition("-")[2]))
        return self._call(file.path, fetch)

    def _make_folders(self, folder: str) -> None:
        self._call(folder, lambda sftp: sftp.makedirs(_native(folder), exist_ok=True))

    def _rename(self, path: str, destination: str) -> None:
        async def rename(sftp: SFTPClient) -> None:
            try:
                await sftp.posix_rename(_native(path), _native(destination))
            except asyncssh.SFTPOpUnsupported:
                await sftp.rename(_native(path), _native(destination))

        self._call(path, rename)

    def _remove(self, path: str) -> None:
        self._call(path, lambda sftp: sftp.remove(_native(path)))

    def _write(self, path: str, chunks: Iterable[bytes]) -> None:
        stream = self._call(path, lambda sftp: sftp.open(_native(path), "wb"))
        try:
            for chunk in chunks:
                self._call(path, lambda _, chunk=chunk: stream.write(chunk))  # type: ignore[misc]
        finally:
            self._call(path, lambda _: stream.close())

    def _call(self, path: str, request: Callable[[SFTPClient], Awaitable[_Result]]) -> _Result:
        return asyncio.run_coroutine_threadsafe(self._request(path, request), self._loop).result()

    async def _request(self, path: str, request: Callable[[SFTPClient], Awaitable[_Result]]) -> _Result:
        # A refused sign-in stays in place, so that waiting threads do not lock the account by repeating it.
        session = self._session = self._session or asyncio.create_task(self._connect())
        try:
            return await request(await session)
        except _MISSING as error:
            raise gone(path) from error
        except (asyncssh.Error, OSError) as error:
            if isinstance(error, asyncssh.SFTPError) and not isinstance(error, _DROPPED):
                raise FileUnavailableError(
                    f"{self.address}{path}: {error.reason}. Check what the user may do there."
                ) from error
            if self._session is session:
                self._session = None
            raise self._transport_failure(error) from error

    async def _connect(self) -> SFTPClient:
        while self._connections:
            self._connections.pop().abort()
        config = self._config
        for login in filter(None, (config.jump_host, config)):
            jump = self._connections[-1] if self._connections else None
            self._connections.append(await sign_in(login, config.timeout, jump=jump, proxy=config.proxy))
        return await self._connections[-1].start_sftp_client(path_encoding=None)


def _native(path: str) -> bytes:
    return b"/" + encode(path)


def _text(name: str | bytes) -> str:
    return name if isinstance(name, str) else decode(name)


def _version(attributes: SFTPAttrs) -> str:
    return f"{attributes.size}-{attributes.mtime or 0}"


def _file(path: str, attributes: SFTPAttrs) -> FileInfo | None:
    if attributes.type != asyncssh.FILEXFER_TYPE_REGULAR:
        return None
    return FileInfo(path, attributes.size or 0, _version(attributes), attributes.mtime or 0)
