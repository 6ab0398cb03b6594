"""Spells a sheet's cells as CSV, so that its titles, header and notes are found as in any CSV file."""

import csv
import io
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook, CellError

from loadonce.batch import Batch, Failed
from loadonce.columns import POINT
from loadonce.config.columns import TypingOptions
from loadonce.config.parsers import CsvParser
from loadonce.errors import BadFileError
from loadonce.formats import whole_tables
from loadonce.formats.base import Input
from loadonce.formats.csv import Csv
from loadonce.formats.xlsx.workbook import UNPACKED_BYTES_MAX, choose_sheet

_HELD_BYTES_MAX = 128 << 20


@dataclass
class _Sheet:
    text: io.BytesIO
    first_lines: list[int]
    """The line of `text` on which each row of the sheet starts."""
    point: str | None = None
    """Set if a number such as 1.234 could be taken for thousands, on the evidence of text cells."""


class XlsxReader:
    def __init__(self, config: TypingOptions) -> None:
        self._config = config
        self._skipped_rows: int | None = getattr(config, "skip_header_lines", None)

    def describe(self, sample: Input) -> dict[str, Any]:
        self._sheet(sample)
        # Sheet names and the height of titles change from file to file, and are found again in each.
        return {"type": "xlsx"}

    def parse(self, inputs: Iterable[Input], threads: int) -> Iterator[Batch | Failed]:
        for source in inputs:
            try:
                sheet = self._sheet(source)
            except BadFileError as error:
                yield Failed(source.number, str(error))
                continue
            for item in self._csv(sheet).parse([source._replace(stream=sheet.text)], threads):
                yield item if isinstance(item, Failed) else _by_sheet_row(item, sheet)

    def _csv(self, sheet: _Sheet) -> Csv:
        options: dict[str, Any] = {"columns": self._config.columns, "known_names": self._config.known_names}
        if self._skipped_rows is not None:
            options["skip_header_lines"] = sheet.first_lines[: self._skipped_rows + 1][-1] - 1
        return Csv(
            CsvParser(
                charset="utf-8",
                delimiter=",",
                quote='"',
                escape=None,
                trim_if_not_quoted=False,
                comment_line_marker=None,
                **options,
            )
        )

    def _sheet(self, source: Input) -> _Sheet:
        stream = whole_tables.seekable(source, _HELD_BYTES_MAX)
        sheet = _Sheet(io.BytesIO(), [1])
        try:
            if (name := choose_sheet(source.path, stream, getattr(self._config, "sheet", None))) is not None:
                stream.seek(0)
                with CalamineWorkbook.from_filelike(stream) as workbook:
                    cells = workbook.get_sheet_by_name(name, load_merged_cells=False)
                if cells.start:
                    self._write(cells.iter_rows(preserve_errors=True), sheet)
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ParseError, CalamineError) as error:
            raise BadFileError(f"It is damaged, protected by a password or not an xlsx workbook ({error}).") from error
        sheet.text.seek(0)
        return sheet

    def _write(self, rows: Iterable[list[Any]], sheet: _Sheet) -> None:
        point = self._config.decimal_separator or "."

        def number(value: float) -> str:
            text = repr(value)
            if text[-4:-3] == ".":
                sheet.point = point
            return text.removesuffix(".0").replace(".", point)

        spellings: dict[type, Any] = {float: number, bool: _boolean, timedelta: _duration, CellError: _error}
        lines = _Lines(sheet)
        csv.writer(lines).writerows(
            [spell(cell) if (spell := spellings.get(type(cell))) else cell for cell in row] for row in rows
        )


class _Lines:
    """Takes one row of CSV at a time."""

    def __init__(self, sheet: _Sheet) -> None:
        self._sheet = sheet

    def write(self, row: str) -> None:
        text, first_lines = self._sheet.text, self._sheet.first_lines
        first_lines.append(first_lines[-1] + row.count("\n"))
        # A lone empty cell is written in quotes.
        text.write(b"\r\n" if row == '""\r\n' else row.encode())
        if text.tell() > UNPACKED_BYTES_MAX:
            raise BadFileError(f"Its cells hold more than the limit of {UNPACKED_BYTES_MAX >> 20} MB of text.")


def _boolean(value: bool) -> str:
    return "true" if value else "false"


def _error(value: CellError) -> str:
    return value.value


def _duration(value: timedelta) -> str:
    minutes, rest = divmod(abs(value), timedelta(minutes=1))
    fraction = f".{rest.microseconds:06}".rstrip("0").rstrip(".")
    return f"{'-' * (value < timedelta())}{minutes // 60}:{minutes % 60:02}:{rest.seconds:02}{fraction}"


def _by_sheet_row(batch: Batch, sheet: _Sheet) -> Batch:
    first_lines = sheet.first_lines
    table = batch.table.replace_schema_metadata({POINT: sheet.point}) if sheet.point else batch.table

    def locate(file: int, row: int) -> tuple[int, str]:
        line, raw = batch.locate(file, row)
        return bisect_right(first_lines, line), raw

    rejects = [reject._replace(line=bisect_right(first_lines, reject.line)) for reject in batch.rejects]
    return replace(batch, table=table, locate=locate, rejects=rejects)
