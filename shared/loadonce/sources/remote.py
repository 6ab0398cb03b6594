"""What all sources across a network share: retries, and reading a file in pinned ranges."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO, ParamSpec, TypeVar

from loadonce.config.base import reveal
from loadonce.config.inputs import KeyFile, RemoteOptions
from loadonce.errors import ConfigError, FileUnavailableError, LoadonceError
from loadonce.model import FileInfo
from loadonce.sources.base import changed
from loadonce.sources.streams import RangeStream

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class ConnectionLostError(FileUnavailableError):
    """A dropped connection or a busy server: the only failure that is tried again at once."""


class RemoteSource:
    """A subclass makes single attempts, with its library's own retries off, and translates the errors."""

    address: str
    store: str
    zone_doubt_seconds = 0
    time_step_seconds = 1

    def __init__(self, config: RemoteOptions, parallel_reads: int = 16) -> None:
        self.parallel_reads = config.parallel_reads or parallel_reads
        self._options = config
        self._retries = config.max_connection_retry
        self._is_down = False

    def stat(self, path: str) -> FileInfo | None:
        return self._retry(self._stat, path)

    def read(self, file: FileInfo) -> bytes:
        return bytes(self._range(file, 0, file.size))

    def open(self, file: FileInfo) -> BinaryIO:
        return RangeStream(file.size, partial(self._range, file)).buffered()

    def _stat(self, path: str) -> FileInfo | None:
        raise NotImplementedError

    def _fetch(self, file: FileInfo, start: int, end: int) -> bytes | memoryview:
        """Those bytes of that version, or `FileChangedError`."""
        raise NotImplementedError

    def _range(self, file: FileInfo, start: int, end: int) -> bytes | memoryview:
        def attempt() -> bytes | memoryview:
            data = self._fetch(file, start, end)
            if len(data) != end - start:
                self._check(file)
                raise self._lost(f"it sent {len(data)} bytes of {file.path} instead of {end - start}")
            return data

        return self._retry(attempt)

    def _check(self, file: FileInfo) -> None:
        now = self._stat(file.path)
        if now is None or now.version != file.version:
            raise changed(file)

    def _check_move(self, file: FileInfo, destination: str) -> None:
        taken = self._stat(destination)
        self._check(file)
        if taken:
            raise FileUnavailableError(f"{file.path} was not moved: {destination} already exists.")

    def _lost(self, cause: object) -> ConnectionLostError:
        return ConnectionLostError(
            f"The connection to {self.address} failed: {str(cause).rstrip('.') or type(cause).__name__}. "
            "Check the address, the network and any proxy, then run again."
        )

    def _transport_failure(self, error: Exception) -> LoadonceError:
        return proxy_refusal() if "Tunnel connection failed: 407" in str(error) else self._lost(error)

    def _retry(
        self, attempt: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Result:
        try:
            result = attempt(*args, **kwargs)
        except ConnectionLostError:
            if not self._retries:
                raise
            result = self._repeat(partial(attempt, *args, **kwargs))
        self._is_down = False
        return result

    def _repeat(self, attempt: Callable[[], _Result]) -> _Result:
        # Only now is the library worth importing. Its first attempt is immediate, which suits
        # the commonest cause: a pooled connection that the server closed while it was idle.
        import tenacity

        first = self._options.initial_retry_interval_millis / 1000
        longest = self._options.maximum_retry_interval_millis / 1000
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(ConnectionLostError),
            # Or a server that has gone would cost the whole wait again for each of its files.
            stop=tenacity.stop_after_attempt(1 if self._is_down else self._retries),
            wait=tenacity.wait_exponential(first, longest) + tenacity.wait_random(0, first),
            reraise=True,
        )
        try:
            return retrying(attempt)
        except ConnectionLostError:
            self._is_down = True
            raise


def key_text(key: KeyFile, setting: str) -> str:
    if key.content is not None:
        return key.content.get_secret_value()
    try:
        return Path(reveal(key.path) or "").expanduser().read_text("utf-8-sig")
    except (OSError, ValueError) as error:
        # The value is not shown: it may be a key that was pasted in place of a path.
        cause = error.strerror if isinstance(error, OSError) else "it is not text"
        raise ConfigError(
            f"The file that {setting} names cannot be read: {cause}. Give its path, or {{content: ...}}."
        ) from None


def proxy_refusal() -> ConfigError:
    return ConfigError("The proxy refused the credentials (HTTP 407). Check proxy.user and proxy.password.")
