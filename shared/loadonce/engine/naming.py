"""What a file's name says of it: its date, which snapshot it is part of, and whether it only marks another."""

import re
from collections.abc import Mapping

from loadonce.redaction import reveal_aliases, with_aliases_of

_DATE_STAMP = re.compile(r"(?<!\d)((?:19|20)\d\d)\D?(0[1-9]|1[0-2])\D?([0-3]\d)(?:\D?(\d\d)\D?(\d\d)?\D?(\d\d)?)?")
_COMPANION = re.compile(r"\.(md5|sha\d*|md5sum|sha\d+sum|crc|done|ok|ready|ctl|trg)$", re.IGNORECASE)
# Spark's parts share a UUID; the others are Redshift's, AWS DMS's and the usual ones.
_PART = re.compile(
    r"(?<![a-z])part-\d+-[^/]*?(?P<job>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})[^/]*$"
    r"|(?:\d{4}_part_\d+|(?<=/)LOAD[0-9a-f]{8}|(?<![a-z])(?:part|chunk)[-_ ]?\d+|\d+[-_]?of[-_]?\d+)(?=[^/]*$)",
    re.IGNORECASE,
)


def is_companion(path: str) -> bool:
    """A checksum or a marker that says that another file is complete."""
    return _COMPANION.search(reveal_aliases(path)) is not None


def without_part_number(path: str) -> str:
    shared, count = _PART.subn(lambda part: part["job"] or "", reveal_aliases(path))
    return with_aliases_of(path, shared) if count else path


def newest(times: Mapping[str, float]) -> str | None:
    """Names with a date go by that, since copies and late uploads have misleading times. Others go by time."""
    stamps = {key: found[-1] for key in times if (found := _DATE_STAMP.findall(reveal_aliases(key)))}
    rivals = [key for key in times if key not in stamps]
    rivals += [max(stamps, key=lambda key: (stamps[key], times[key], reveal_aliases(key)))] if stamps else []
    return max(rivals, key=lambda key: (times[key], reveal_aliases(key)), default=None)


def natural(path: str) -> list[str]:
    """Sorts `full2` before `full10`."""
    return [part.zfill(40) if part.isdigit() else part for part in re.split(r"(\d+)", reveal_aliases(path))]
