"""FTP and FTPS, over a pool of connections."""

import ftplib
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import accumulate
from typing import BinaryIO
from zoneinfo import ZoneInfo

from loadonce.config.sources import FtpSource
from loadonce.errors import FileUnavailableError, LoadonceError
from loadonce.model import FileInfo, file_name
from loadonce.sources.base import as_link, changed
from loadonce.sources.ftp_connection import Connection, tls_context
from loadonce.sources.ftp_download import Download
from loadonce.sources.ftp_listing import Entry, parse_facts, parse_line, parse_time
from loadonce.sources.names import decode, encode, folder_of
from loadonce.sources.trees import Entries, FolderLink, TreeSource, beside, outwait_second

# LIST tells time in minutes, so a file can still change within its minute and look the same. Until then its
# version carries this mark; when the mark goes, the file is read once more and its bytes are compared.
_FRESH = "~"
_FRESH_SECONDS = 120
_ZONE_STEP_SECONDS = 900
_FURTHEST_ZONE_BEHIND_SECONDS = 12 * 3600
_DAY_SECONDS = 86400


class FtpFiles(TreeSource):
    def __init__(self, config: FtpSource) -> None:
        super().__init__(config, parallel_reads=4)
        self.address = f"ftp://{config.user}@{config.host}/"
        self._config = config
        self._tls = tls_context(config) if config.ssl else None
        self._idle: deque[Connection] = deque()
        self._turns = threading.Semaphore(self.parallel_reads)
        self._home_folder: str | None = None
        self._zone = ZoneInfo(config.server_timezone) if config.server_timezone else None
        self._list_ahead: int | None = None
        """How far LIST's times are ahead of MDTM's, on a server with no MLSD."""
        self._links: dict[str, dict[str, str]] = {}
        """By folder and name, where the links pointed at the last look, on a server with MLSD."""

    def open(self, file: FileInfo) -> BinaryIO:
        outwait_second(_listed_time(file))
        return Download(self, file).buffered()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _home(self) -> str:
        with self._connection(""):
            return self._home_folder or "/"

    def _entries(self, folder: str) -> Entries | None:
        with self._connection(folder) as ftp:
            return self._read_folder(ftp, folder)

    def _read_folder(self, ftp: Connection, folder: str, only: str = "") -> Entries | None:
        try:
            # LIST would take a path as a pattern, and answers a missing one with an empty list.
            ftp.cwd(self._native(folder.rstrip("/")))
        except ftplib.error_perm:
            if self._is_listed(ftp, folder):
                raise
            return None
        has_facts, now = "MLS" in ftp.features, datetime.now(UTC)
        lines = ftp.download("MLSD" if has_facts else "LIST").splitlines()
        texts = (decode(line, self._config.file_name_encoding) for line in lines)
        parsed = (parse_facts(text) if has_facts else parse_line(text, now) for text in texts)
        entries = [entry for entry in parsed if entry and entry.name not in (".", "..")]
        if has_facts and entries:
            links = self._read_links(ftp, folder)
            entries = [_as_link(entry, links.get(entry.name)) for entry in entries]
        ahead = 0 if has_facts else self._compare_clocks(ftp, folder, entries)
        named = ((folder + each.name.rpartition("/")[2], each) for each in entries if only in ("", each.name))
        found = (path + "/" if each.kind == "folder" else self._file(ftp, path, each, ahead) for path, each in named)
        return list(filter(None, found))

    def _read_links(self, ftp: Connection, folder: str) -> dict[str, str]:
        """MLSD and MLST show a link as what it points to, or with no target. LIST tells both."""
        links, now = {}, datetime.now(UTC)
        with suppress(ftplib.error_perm, LoadonceError):
            ftp.cwd(self._native(folder.rstrip("/")))
            lines = (line for line in ftp.download("LIST").splitlines() if line.startswith(b"l"))
            entries = (parse_line(decode(line, self._config.file_name_encoding), now) for line in lines)
            links = {entry.name: entry.target for entry in entries if entry}
        self._links[folder] = links
        return links

    def _compare_clocks(self, ftp: Connection, folder: str, entries: list[Entry]) -> int:
        """LIST may show local time. So may MDTM, as on vsftpd: where the two agree, the zone is unknown."""
        timed = (entry for entry in entries if entry.kind == "file" and entry.precision == 60)
        # The newest, since older files may date from the other side of a change to summer time.
        if newest := max(timed, key=lambda entry: entry.time, default=None):
            ahead = newest.time - (self._modified(ftp, folder + newest.name) or newest.time)
            ahead = self._list_ahead = round(ahead / _ZONE_STEP_SECONDS) * _ZONE_STEP_SECONDS
        else:
            ahead = self._list_ahead or 0
        self.zone_doubt_seconds = 0 if ahead or self._zone else _FURTHEST_ZONE_BEHIND_SECONDS
        self.time_step_seconds = 60
        return ahead

    def _is_listed(self, ftp: Connection, folder: str) -> bool:
        """FTP gives one code for a folder that is missing and one that is closed to us."""
        return bool(folder) and folder in (self._read_folder(ftp, folder_of(folder[:-1])) or ())

    def _file(self, ftp: Connection, path: str, entry: Entry, ahead: int = 0) -> FileInfo | FolderLink | None:
        size, told = entry.size, entry.time
        if entry.kind == "link":
            if not (facts := self._facts(ftp, path)):
                return FolderLink(path + "/", beside(path, entry.target) + "/") if self._is_folder(ftp, path) else None
            size, told = facts
        # The end of the minute, so that settle_seconds never counts from too early.
        modified = told + entry.precision - 1 - (ahead if entry.precision == 60 else 0)
        if self._zone and not ahead and "MLS" not in ftp.features:
            local = datetime.fromtimestamp(modified, UTC).replace(tzinfo=self._zone)
            modified = int(max(local.timestamp(), local.replace(fold=1).timestamp()))
        is_fresh = entry.precision > 1 and time.time() - modified < _FRESH_SECONDS
        file = FileInfo(path, size, f"{size}-{told}{_FRESH * is_fresh}", modified)
        return as_link(file, self._target(ftp, path, entry.target)) if entry.target else file

    def _target(self, ftp: Connection, path: str, text: str) -> str:
        """An absolute target may start with the folders above the one that the server shows as its root."""
        parts, facts = text.split("/"), text.startswith("/") and self._facts(ftp, path)
        tails = ("/".join(parts[start:]) for start in range(1, len(parts)) if facts)
        return next((tail for tail in tails if self._facts(ftp, tail) == facts), beside(path, text))

    def _facts(self, ftp: Connection, path: str) -> tuple[int, int] | None:
        try:
            return ftp.size(self._native(path)) or 0, self._modified(ftp, path) or 0
        except ftplib.error_perm:
            return None

    def _is_folder(self, ftp: Connection, path: str) -> bool:
        with suppress(ftplib.error_perm):
            return bool(ftp.cwd(self._native(path)))
        return False

    def _modified(self, ftp: Connection, path: str) -> int | None:
        try:
            return parse_time(ftp.sendcmd(f"MDTM {self._native(path)}").split()[1])
        except (ftplib.error_perm, ValueError, IndexError):
            return None

    def _stat(self, path: str) -> FileInfo | None:
        with self._connection(path) as ftp:
            folder, name = folder_of(path), file_name(path)
            if "MLST" not in ftp.features:
                found = self._read_folder(ftp, folder, name) or ()
                return next((each for each in found if isinstance(each, FileInfo) and each.path == path), None)
            try:
                entry = parse_facts(ftp.sendcmd(f"MLST {self._native(path)}").split("\n")[1].lstrip())
            except ftplib.error_perm:
                return None
            if not entry or entry.kind == "folder":
                return None
            links = self._links.get(folder)
            if links is None or name in links:
                links = self._read_links(ftp, folder)
            file = self._file(ftp, path, _as_link(entry, links.get(name)))
            return file if isinstance(file, FileInfo) else None

    def _fetch(self, file: FileInfo, start: int, end: int) -> bytes:
        outwait_second(_listed_time(file))
        with self._explained(file), self._connection(file.path) as ftp:
            data = ftp.download(f"RETR {self._native(file.path)}")
            modified = self._modified(ftp, file.path)
        if not self._is_listed_time(file, modified):
            self._check(file)
        return data

    def _is_listed_time(self, file: FileInfo, modified: int | None) -> bool:
        """The time that MDTM gave settles most cases without another listing of the whole folder."""
        listed, ahead = _listed_time(file), self._list_ahead
        if modified is None:
            return False
        # An old file is listed with its day alone, in any zone. A rewrite would date from now.
        is_old = listed % _DAY_SECONDS == 0 and time.time() - listed > 7 * _DAY_SECONDS
        if is_old and abs(modified - listed) < 2 * _DAY_SECONDS:
            return True
        return listed == (modified if ahead is None else (modified + ahead) // 60 * 60)

    def _check(self, file: FileInfo) -> None:
        with self._connection(file.path) as ftp, suppress(ftplib.error_perm):
            is_as_long = "MLST" not in ftp.features and ftp.size(self._native(file.path)) == file.size
            if is_as_long and self._is_listed_time(file, self._modified(ftp, file.path)):
                return
        now = self._stat(file.path)
        if now is None or now.version.rstrip(_FRESH) != file.version.rstrip(_FRESH):
            raise changed(file)

    @contextmanager
    def _explained(self, file: FileInfo) -> Iterator[None]:
        """FTP gives one code for a file that is missing and one that is closed to us."""
        try:
            yield
        except FileUnavailableError:
            self._check(file)
            raise

    def _make_folders(self, folder: str) -> None:
        with self._connection(folder) as ftp:
            for each in accumulate(filter(None, folder.split("/")), "{}/{}".format):
                with suppress(ftplib.error_perm):
                    ftp.voidcmd(f"MKD {self._native(each)}")

    def _rename(self, path: str, destination: str) -> None:
        with self._connection(path) as ftp:
            ftp.rename(self._native(path), self._native(destination))

    def _remove(self, path: str) -> None:
        with self._connection(path) as ftp:
            ftp.delete(self._native(path))

    def _write(self, path: str, chunks: Iterable[bytes]) -> None:
        with self._connection(path) as ftp, ftp.start_transfer(f"STOR {self._native(path)}") as data:
            for chunk in chunks:
                data.sendall(chunk)
            ftp.finish_transfer(data)

    def _native(self, path: str) -> str:
        return "/" + encode(path, self._config.file_name_encoding).decode("latin-1")

    def _take(self) -> Connection:
        with suppress(IndexError):
            return self._idle.pop()
        ftp = Connection(self._config, self._tls)
        try:
            ftp.sign_in()
            self._home_folder = decode(ftp.pwd().encode("latin-1"), self._config.file_name_encoding)
        except BaseException:
            ftp.close()
            raise
        return ftp

    @contextmanager
    def _connection(self, path: str) -> Iterator[Connection]:
        with self._turns, self._translated(path):
            ftp = self._take()
            try:
                yield ftp
            except BaseException:
                ftp.close()
                raise
            self._idle.append(ftp)

    @contextmanager
    def _translated(self, path: str) -> Iterator[None]:
        try:
            yield
        except (ftplib.error_perm, ValueError) as error:
            raise FileUnavailableError(
                f"{self.address}{path}: {str(error).rstrip('.')}. Check what the user may do there."
            ) from error
        except ftplib.all_errors as error:
            # What closed one connection has most likely closed the others.
            with suppress(IndexError):
                self.close()
            raise self._lost(error) from error


def _as_link(entry: Entry, target: str | None) -> Entry:
    return entry._replace(kind="file" if entry.kind == "file" else "link", target=target) if target else entry


def _listed_time(file: FileInfo) -> int:
    return int(file.version.partition("-")[2].rstrip(_FRESH))
