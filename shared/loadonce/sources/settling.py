"""Tells a finished file from one that may still be arriving."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from loadonce import clock
from loadonce.config.inputs import InputOptions
from loadonce.errors import FileChangedError, FileUnavailableError
from loadonce.model import FileInfo
from loadonce.redaction import redact
from loadonce.sources.base import FolderFilter, Source
from loadonce.sources.names import folder_of

_SKEW_SECONDS_MAX = 600
_PROBE = "loadonce-clock.tmp"
_log = logging.getLogger(__name__)

MarkerTimes = Callable[[str], float | None]
"""When the marker at a path was written, if it is there."""


class Settling:
    def __init__(self, config: InputOptions, source: Source) -> None:
        self._source = source
        self._seconds = config.settle_seconds
        self._marker = config.completion_marker
        self._ending = re.sub(r"^\{\w+\}", "", self._marker or "")
        self._is_per_file = self._ending != (self._marker or "")
        self._has_warned = False

    def is_marker(self, path: str) -> bool:
        if not self._marker:
            return False
        return path.endswith(self._ending) if self._is_per_file else path.rpartition("/")[2] == self._marker

    def is_settled(self, file: FileInfo, marker_times: MarkerTimes) -> bool:
        doubt, age = self._source.zone_doubt_seconds, clock.now() - file.modified
        if self._seconds and age < self._seconds + doubt:
            if doubt:
                self._warn(
                    f"{self._source.address} does not tell its time zone, so files wait {doubt // 3600} hours more "
                    "than settle_seconds. Set server_timezone to the zone of its listings, such as UTC or Asia/Tokyo."
                )
            elif age < -_SKEW_SECONDS_MAX:
                self._warn(
                    f"{self._source.address}{file.path} is dated {-age / 3600:.1f} hours in the future, and waits that "
                    "much more than settle_seconds. Correct the clock that is wrong, or use completion_marker."
                )
            return False
        if not self._marker:
            return True
        folder = folder_of(file.path)
        name = file.path[len(folder) :]
        written = marker_times(folder + self._marker.format(name=name, stem=name.rpartition(".")[0] or name))
        # Yesterday's marker says nothing about today's upload.
        return written is not None and written >= file.modified

    def _warn(self, message: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            _log.warning("%s", redact(message))

    def marker_time(self, path: str) -> float | None:
        marker = self._source.stat(path)
        return marker.modified if marker else None

    def marker_times(self, prefix: str, enter: FolderFilter) -> MarkerTimes:
        """For one listing: costs a request for each folder, or one more listing, but none for each file."""
        if not self._is_per_file:
            return lru_cache(1024)(self.marker_time)
        folder = folder_of(prefix)
        stem = folder + prefix[len(folder) :].partition(".")[0]
        listing = self._source.list(stem, enter)
        return {file.path: file.modified for file in listing if self.is_marker(file.path)}.get


def time_in(source: Source, folder: str) -> float | None:
    """The present, by the clock that dates this folder's files. None if no file can be written there to learn it."""
    probe = None
    with suppress(FileChangedError, FileUnavailableError):
        source.upload(folder + _PROBE, [b"\n"])
        if probe := source.stat(folder + _PROBE):
            source.delete(probe)
    return probe and probe.modified - source.time_step_seconds + 1
