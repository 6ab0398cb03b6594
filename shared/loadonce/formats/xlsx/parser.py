"""Spells a sheet's cells as CSV, so that its titles, header and notes are found as in any CSV file."""

import io
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any
from xml.etree.ElementTree import ParseError

import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from loadonce import bytewise
from loadonce.batch import Batch, Failed
from loadonce.columns import POINT
from loadonce.config.columns import TypingOptions
from loadonce.config.parsers import CsvParser
from loadonce.errors import BadFileError
from loadonce.formats import whole_tables
from loadonce.formats.base import Input
from loadonce.formats.csv import Csv
from loadonce.formats.xlsx.spelling import Speller
from loadonce.formats.xlsx.workbook import choose_sheet
from loadonce.parallel import chunked

_HELD_BYTES_MAX = 128 << 20
_CELLS_AT_ONCE = 100_000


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
                    self._write(cells, sheet)
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ParseError, CalamineError) as error:
            raise BadFileError(f"It is damaged, protected by a password or not an xlsx workbook ({error}).") from error
        sheet.text.seek(0)
        return sheet

    def _write(self, cells: CalamineSheet, sheet: _Sheet) -> None:
        point = self._config.decimal_separator or "."
        speller = Speller(point)
        rows: Iterator[list[Any]] = cells.iter_rows(preserve_errors=True)
        for lines in map(speller.lines, chunked(rows, 1 + _CELLS_AT_ONCE // (1 + cells.total_width))):
            sheet.text.write(bytewise.contents(lines))
            ends = pc.cumulative_sum(bytewise.count_each(lines, b"\n"), start=sheet.first_lines[-1])
            sheet.first_lines += ends.to_pylist()
        sheet.point = point if speller.has_three_decimals else None


def _by_sheet_row(batch: Batch, sheet: _Sheet) -> Batch:
    first_lines = sheet.first_lines
    table = batch.table.replace_schema_metadata({POINT: sheet.point}) if sheet.point else batch.table

    def locate(file: int, row: int) -> tuple[int, str]:
        line, raw = batch.locate(file, row)
        return bisect_right(first_lines, line), raw

    rejects = [reject._replace(line=bisect_right(first_lines, reject.line)) for reject in batch.rejects]
    return replace(batch, table=table, locate=locate, rejects=rejects)
