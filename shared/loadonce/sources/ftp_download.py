"""Streams a large file from an FTP server."""

import socket
from typing import TYPE_CHECKING

from loadonce.model import FileInfo
from loadonce.sources.base import changed
from loadonce.sources.ftp_connection import Connection
from loadonce.sources.streams import PinnedStream

if TYPE_CHECKING:
    from loadonce.sources.ftp import FtpFiles


class Download(PinnedStream):
    """One transfer for as long as it is read in order. After a seek or a drop, another starts there."""

    def __init__(self, source: "FtpFiles", file: FileInfo) -> None:
        super().__init__(file.size)
        self._source = source
        self._file = file
        self._transfer: tuple[Connection, socket.socket] | None = None
        self._transfer_position = 0
        self._confirmed = False

    def fill(self, buffer: memoryview) -> int:
        return self._source._retry(self._receive, buffer)

    def close(self) -> None:
        self._abandon()
        super().close()

    def _receive(self, buffer: memoryview) -> int:
        source, file = self._source, self._file
        if self.position >= self.size:
            if not self._confirmed:
                source._check(file)
                self._confirmed = True
            return 0
        if self._transfer_position != self.position:
            self._abandon()
        with source._explained(file), source._translated(file.path):
            try:
                ftp, data = self._transfer = self._transfer or self._start()
                count = data.recv_into(buffer[: self.size - self.position])
                if not count:
                    raise EOFError("the transfer ended early")
                self._transfer_position = self.position + count
                if self._transfer_position == self.size:
                    if data.recv(1):
                        raise changed(file)
                    ftp.finish_transfer(data)
                    self._transfer = None
                    source._idle.append(ftp)
                    source._check(file)
                    self._confirmed = True
            except BaseException:
                self._abandon()
                raise
        return count

    def _start(self) -> tuple[Connection, socket.socket]:
        # A reader that jumps about may never reach the end, where the version is checked.
        if self.position or self._transfer_position:
            self._source._check(self._file)
        ftp = self._source._take()
        try:
            return ftp, ftp.start_transfer(f"RETR {self._source._native(self._file.path)}", self.position)
        except BaseException:
            ftp.close()
            raise

    def _abandon(self) -> None:
        # Servers answer ABOR in too many ways to trust the connection afterwards.
        for end in reversed(self._transfer or ()):
            end.close()
        self._transfer = None
