"""HDFS, through the WebHDFS REST API."""

import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, urlencode, urljoin

import hdfs
import requests
import urllib3

from loadonce.config.base import reveal
from loadonce.config.sources import HdfsSource
from loadonce.errors import ConfigError, FileChangedError, FileUnavailableError
from loadonce.model import FileInfo
from loadonce.sources.sessions import BareRequests, configure_session
from loadonce.sources.trees import Entries, TreeSource, gone

logging.getLogger("hdfs").setLevel(logging.CRITICAL)


class HdfsFiles(TreeSource):
    def __init__(self, config: HdfsSource) -> None:
        super().__init__(config)
        self.address = f"hdfs://{config.host}/"
        host = f"[{config.host}]" if ":" in config.host else config.host
        url = self._url = f"{'https' if config.ssl else 'http'}://{host}:{config.port}"
        self._session = configure_session(requests.Session(), config, url)
        login = {"user.name": config.user, "delegation": reveal(config.delegation_token)}
        self._session.params = self._login = {name: value for name, value in login.items() if value}
        self._login_query = f"&{urlencode(self._login)}" if self._login else ""
        self._bare = BareRequests(self._session, url, config.timeout)
        self._session.hooks["response"].append(self._raise_for_status)
        self._client = hdfs.Client(url, timeout=config.timeout, session=self._session)
        # The library would treat `#LATEST` in a name as a pattern.
        self._client.resolve = lambda path: "/" + path.strip("/")

    def close(self) -> None:
        self._session.close()
        self._bare.close()

    def _home(self) -> str:
        with self._translated():
            return str(self._client._get_home_directory("/").json()["Path"])

    def _entries(self, folder: str) -> Entries | None:
        try:
            with self._translated():
                statuses = self._client._list_status(folder).json()["FileStatuses"]["FileStatus"]
        except FileChangedError:
            return None
        # Listing a file gives that file, with no name.
        if statuses and not statuses[0]["pathSuffix"]:
            return None
        return [
            _file(folder + status["pathSuffix"], status) or f"{folder}{status['pathSuffix']}/"
            for status in statuses
            if status["type"] != "SYMLINK"
        ]

    def _stat(self, path: str) -> FileInfo | None:
        try:
            with self._translated():
                return _file(path, self._client.status(path))
        except FileChangedError:
            return None

    def _fetch(self, file: FileInfo, start: int, end: int) -> bytes:
        data = self._get(file.path, f"op=OPEN&offset={start}&length={end - start}") if file.size else b""
        if data is not None and (status := self._get(file.path, "op=GETFILESTATUS")):
            now = _file(file.path, json.loads(status)["FileStatus"])
            if now and now.version == file.version:
                return data
        return self._fetch_with_library(file, start, end)

    def _get(self, path: str, query: str) -> bytes | None:
        """None for any refusal, which the library then explains."""
        url = f"{self._url}/webhdfs/v1/{quote(path, safe='/=')}?{query}{self._login_query}"
        with self._translated():
            answer = self._bare.get(url)
            if data_node := answer.get_redirect_location():
                answer = self._bare.get(data_node if data_node.startswith("http") else urljoin(url, data_node))
        return answer.data if answer.status == 200 else None

    def _fetch_with_library(self, file: FileInfo, start: int, end: int) -> bytes:
        data = b""
        try:
            if file.size:
                with self._translated(), self._client.read(file.path, start, end - start) as stream:
                    data = stream.read()
        finally:
            self._check(file)
        return data

    def _make_folders(self, folder: str) -> None:
        with self._translated():
            self._client.makedirs(folder)

    def _rename(self, path: str, destination: str) -> None:
        with self._translated():
            self._client.rename(path, destination)

    def _remove(self, path: str) -> None:
        with self._translated():
            self._client.delete(path)

    def _write(self, path: str, chunks: Iterable[bytes]) -> None:
        with self._translated():
            self._client.write(path, (chunk for chunk in chunks if chunk))

    def _raise_for_status(self, response: requests.Response, **_: Any) -> None:
        status = response.status_code
        if status < 400:
            return
        try:
            remote = response.json()["RemoteException"]
        except (ValueError, KeyError, TypeError):
            remote = {}
        kind, message = remote.get("exception"), str(remote.get("message", f"HTTP {status}")).split("\n")[0]
        if status == 401 or kind in ("SecurityException", "InvalidToken"):
            raise ConfigError(f"{self.address} refused the credentials. Check user and delegation_token.")
        if kind == "FileNotFoundException":
            raise gone(message)
        if status >= 500 or kind in ("RetriableException", "StandbyException"):
            raise self._lost(message)
        if not kind:
            raise ConfigError(f"{self.address} did not answer as WebHDFS does ({message}). Check host and port.")
        raise FileUnavailableError(f"{self.address}: {message}. Check what user may do there.")

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except hdfs.HdfsError as error:
            raise FileUnavailableError(f"{self.address}: {error}") from error
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise self._transport_failure(error) from error


def _file(path: str, status: dict[str, Any]) -> FileInfo | None:
    if status["type"] != "FILE":
        return None
    size, modified = status["length"], status["modificationTime"]
    return FileInfo(path, size, f"{size}-{modified}", modified / 1000)
