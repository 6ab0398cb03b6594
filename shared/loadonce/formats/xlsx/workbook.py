"""Chooses a workbook's sheet, and checks that it can be held in memory before it is."""

import logging
import posixpath
import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from string import ascii_uppercase, digits
from typing import BinaryIO
from xml.etree import ElementTree

import pyarrow.compute as pc

from loadonce import bytewise
from loadonce.columns import name_key
from loadonce.errors import BadFileError
from loadonce.formats import limits
from loadonce.parallel import ordered_map

_log = logging.getLogger(__name__)

UNPACKED_BYTES_MAX = 512 << 20
CELLS_MAX = 10_000_000
"""Rows times columns, from A1 to the last value."""

_INDEX_BYTES_MAX = 4 << 20
_SAMPLE_BYTES = 128 << 10
_VALUE = re.compile(rb"<(?:\w+:)?(?:v|is)[ >]")
_FILLED_CELL = re.compile(rb"""r=["']([A-Z]{1,3})(\d+)["'][^>]*+(?<!/)>\s*+<(?!/)""")
_UNCALCULATED = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*+><f[^<]*+(?:</f>)?(?:<v ?/>|<v></v>)?</c>')
_ABOUT = re.compile(
    r"(?i)\W*(?:read[ _-]?me|notes?|about|info(?:rmation)?|instructions?|cover(?: ?(?:page|sheet))?|legend|help"
    r"|disclaimer|(?:table of )?contents|はじめに|表紙|目次|説明|注意(?:事項)?|注記|凡例|使い方|記入例)\W*"
)


def choose_sheet(path: str, stream: BinaryIO, wanted: str | None) -> str | None:
    """The sheet's name, or None if no sheet holds a value."""
    with zipfile.ZipFile(stream) as archive:
        if sum(member.file_size for member in archive.infolist()) > UNPACKED_BYTES_MAX:
            raise _too_large(f"unpacks to more than {UNPACKED_BYTES_MAX >> 20} MB")
        sheets = _sheets(archive)
        if wanted is None:
            filled = [name for name, (part, _) in sheets.items() if _holds_values(archive, part)]
            found = [name for name in filled if sheets[name][1]] or filled
            tables = [name for name in found if not _ABOUT.fullmatch(name)]
            if len(tables) == 1 < len(found):
                _log.warning("%s: of the sheets %s, only %s is read. `sheet` chooses.", path, ", ".join(found), *tables)
                found = tables
            if len(found) > 1:
                raise BadFileError(f"Several sheets hold values. Set `sheet` to one of: {', '.join(found)}.")
        else:
            found = [wanted] if wanted in sheets else [n for n in sheets if name_key(n) == name_key(wanted)]
            if len(found) != 1:
                raise BadFileError(f"It has no sheet {wanted!r}. Set `sheet` to one of: {', '.join(sheets)}.")
        if found:
            _check_cells(archive, sheets[found[0]][0])
        return found[0] if found else None


def _too_large(what: str) -> BadFileError:
    return BadFileError(f"It {what}, which is the limit for xlsx. Save it as CSV, which has none.")


def _sheets(archive: zipfile.ZipFile) -> dict[str, tuple[str, bool]]:
    """Each sheet's member of the archive, and whether it is visible."""

    def elements(member: str, tag: str) -> list[dict[str, str]]:
        with archive.open(member) as index:
            found = ElementTree.fromstring(index.read(_INDEX_BYTES_MAX)).iterfind(f".//{{*}}{tag}")
        return [{key.rpartition("}")[2]: value for key, value in element.items()} for element in found]

    targets = {link["Id"]: link["Target"] for link in elements("xl/_rels/workbook.xml.rels", "Relationship")}
    return {
        sheet["name"]: (
            posixpath.normpath(posixpath.join("/xl", targets[sheet["id"]])).lstrip("/"),
            sheet.get("state", "visible") == "visible",
        )
        for sheet in elements("xl/workbook.xml", "sheet")
    }


def _chunks(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """They overlap, so that no cell is missed at a seam."""
    with archive.open(member) as sheet:
        tail = b""
        while chunk := sheet.read(limits.HEAD_BYTES):
            yield tail + chunk
            tail = chunk[-10_000:]


def _holds_values(archive: zipfile.ZipFile, member: str) -> bool:
    return any(map(_VALUE.search, _chunks(archive, member)))


def _check_cells(archive: zipfile.ZipFile, member: str) -> None:
    """The reader fills the whole rectangle around the values, and would give nothing for a bare formula."""
    is_short = archive.getinfo(member).file_size <= _SAMPLE_BYTES
    start = b"" if is_short else next(_chunks(archive, member), b"")[:_SAMPLE_BYTES]
    widest = max((letters for letters, _ in _FILLED_CELL.findall(start)), key=_column_number, default=b"A")
    # Most sheets are no wider than at their start, so a search for a cell outside this rectangle finds none.
    column, row = _after(widest.decode(), ascii_uppercase), _after(str(CELLS_MAX // _column_number(widest)), digits)
    outside = rf"""r=["'](?:(?:{column})\d+|[A-Z]+(?:{row}))["']"""

    def reaches_outside(chunk: bytes) -> bool:
        if bytewise.holds(chunk, b"<f") and (formula := _UNCALCULATED.search(chunk)):
            raise BadFileError(
                f"The formula in cell {formula[1].decode()} has no saved result. "
                "Open the workbook in a spreadsheet program and save it again."
            )
        whole = bytewise.as_one(chunk)
        return is_short or bool(pc.match_substring_regex(whole, outside).true_count)

    if sum(ordered_map(reaches_outside, _chunks(archive, member), 1 if is_short else 2)):
        _check_span(archive, member)


def _after(last: str, alphabet: str) -> str:
    """A pattern for the row numbers or column names that come after this one."""
    anything = f"[{alphabet}]"
    as_long = [
        f"{last[:at]}[{later}]{anything * (len(last) - at - 1)}"
        for at, character in enumerate(last)
        if (later := alphabet.partition(character)[2])
    ]
    return "|".join([f"{anything}{{{len(last) + 1},}}", *as_long])


def _column_number(letters: bytes) -> int:
    return reduce(lambda total, code: total * 26 + code - 64, letters, 0)


def _check_span(archive: zipfile.ZipFile, member: str) -> None:
    rows = columns = 0
    for chunk in _chunks(archive, member):
        if cells := _FILLED_CELL.findall(chunk):
            letters, numbers = zip(*cells, strict=True)
            rows, columns = max(rows, *map(int, set(numbers))), max(columns, *map(_column_number, set(letters)))
            if rows * columns > CELLS_MAX:
                raise _too_large(f"has a sheet whose values span more than {CELLS_MAX:,} cells")
