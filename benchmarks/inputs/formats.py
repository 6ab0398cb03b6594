"""How rows are written to a file. Text is put together by DuckDB, one line a row."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.digests import Columns


@dataclass(frozen=True)
class Text:
    compressed: bool = False
    encoding: str = "utf-8"
    time_format: str = "%Y-%m-%dT%H:%M:%SZ"

    @property
    def suffix(self) -> str:
        return self.name + ".gz" * self.compressed

    def select(self, columns: Columns) -> str:
        return f"{self.line(columns)} AS line"

    def write(self, path: Path, columns: Columns, batches: Iterable[pa.RecordBatch]) -> None:
        head, tail = self.frame(columns)
        with self.create(path) as file:
            file.write(head.encode(self.encoding))
            for batch in batches:
                lines = pa.ListArray.from_arrays([0, len(batch)], batch["line"])
                text = pc.binary_join(lines, "")[0]
                file.write(text.as_buffer() if self.encoding == "utf-8" else text.as_py().encode(self.encoding))
            file.write(tail.encode(self.encoding))

    def create(self, path: Path) -> AbstractContextManager[BinaryIO]:
        return gzip.GzipFile(path, "wb", 6, mtime=0) if self.compressed else path.open("wb")

    def frame(self, columns: Columns) -> tuple[str, str]:
        return "", ""

    def value(self, name: str, kind: str) -> str:
        return f"""strftime("{name}", '{self.time_format}')""" if kind == "TIMESTAMP" else f'"{name}"'


@dataclass(frozen=True)
class Csv(Text):
    name = "csv"
    delimiter = ","
    bad_line: str = ""
    """Written before one row in 10,000."""

    def frame(self, columns: Columns) -> tuple[str, str]:
        return self.delimiter.join(columns) + "\n", ""

    def line(self, columns: Columns) -> str:
        fields = f", '{self.delimiter}', ".join(self._field(name, kind) for name, kind in columns.items())
        bad = f"if(id % 10000 = 5000, '{self.bad_line}\n', ''), " if self.bad_line else ""
        return f"concat({bad}{fields}, '\n')"

    def _field(self, name: str, kind: str) -> str:
        value = self.value(name, kind)
        if kind != "VARCHAR":
            return value
        needs_quotes = " OR ".join(f"contains({value}, '{mark}')" for mark in f'{self.delimiter}"\n')
        return f"""if({needs_quotes}, '"' || replace({value}, '"', '""') || '"', {value})"""


@dataclass(frozen=True)
class Tsv(Csv):
    name, delimiter = "tsv", "\t"


@dataclass(frozen=True)
class CloudFront(Tsv):
    """For the shape `EDGE_REQUESTS`."""

    name = "w3c"

    def frame(self, columns: Columns) -> tuple[str, str]:
        return f"#Version: 1.0\n#Fields: {' '.join(columns).replace('_', '-')}\n", ""

    def _field(self, name: str, kind: str) -> str:
        return f"""coalesce("{name}"::VARCHAR, '-')"""


@dataclass(frozen=True)
class PackedCsv(Csv):
    packing: str = "zst"

    @property
    def suffix(self) -> str:
        return f"csv.{self.packing}"

    def create(self, path: Path) -> AbstractContextManager[BinaryIO]:
        if self.packing == "zst":
            return pa.output_stream(path)
        return {"bz2": bz2.open, "xz": lzma.open, "zip": _zip_member}[self.packing](path, "w")


@contextmanager
def _zip_member(path: Path, mode: str) -> Iterator[BinaryIO]:
    with zipfile.ZipFile(path, mode, zipfile.ZIP_DEFLATED) as archive, archive.open(path.stem, mode) as member:
        yield member


@dataclass(frozen=True)
class JsonLines(Text):
    name = "jsonl"

    def line(self, columns: Columns) -> str:
        members = ", ".join(f"'{name}': {self.value(name, kind)}" for name, kind in columns.items())
        return f"concat(to_json({{{members}}}), '\n')"


@dataclass(frozen=True)
class JsonArray(JsonLines):
    """For an input of one file, whose first id is 0."""

    name = "json"

    def frame(self, columns: Columns) -> tuple[str, str]:
        return "[\n", "]\n"

    def line(self, columns: Columns) -> str:
        return f"if(id = 0, '', ',') || {super().line(columns)}"


@dataclass(frozen=True)
class Debezium(JsonLines):
    """For a shape with `id` and `op`, and one change for each id."""

    name = "debezium.jsonl"

    def line(self, columns: Columns) -> str:
        row = ", ".join(f"'{name}': {self.value(name, kind)}" for name, kind in columns.items() if name != "op")
        envelope = f"""'before': if(op = 'c', NULL, {{'id': id}}), 'after': if(op = 'd', NULL, {{{row}}}),
            'source': {{'connector': 'postgresql', 'table': 'events', 'lsn': id}}, 'op': op, 'ts_ms': id"""
        return f"concat(to_json({{{envelope}}}), '\n')"


@dataclass(frozen=True)
class Xml(Text):
    """For values that need no escaping."""

    name = "xml"

    def frame(self, columns: Columns) -> tuple[str, str]:
        return '<?xml version="1.0" encoding="UTF-8"?>\n<rows>\n', "</rows>\n"

    def line(self, columns: Columns) -> str:
        elements = (f"'<{name}>', {self.value(name, kind)}, '</{name}>'" for name, kind in columns.items())
        return f"concat('<row>', {', '.join(elements)}, '</row>\n')"


@dataclass(frozen=True)
class AccessLog(Text):
    """Apache's combined format, for the shape `REQUESTS`."""

    name = "log"
    time_format: str = "%d/%b/%Y:%H:%M:%S +0000"

    def line(self, columns: Columns) -> str:
        values = ", ".join(self.value(name, kind) for name, kind in columns.items())
        return f"""printf('%s - - [%s] "%s %s HTTP/1.1" %d %d "%s" "%s"\n', {values})"""


@dataclass(frozen=True)
class AppLog(Text):
    """For the shape `MESSAGES`."""

    name = "applog"
    pattern = r"^(?P<time>\S+) (?P<level>[A-Z]+) \[(?P<thread>\d+)\] (?P<message>.*)$"

    def line(self, columns: Columns) -> str:
        values = ", ".join(self.value(name, kind) for name, kind in columns.items())
        return f"printf('%s %s [%d] %s\n', {values})"


@dataclass(frozen=True)
class Parquet:
    name = suffix = "parquet"

    def select(self, columns: Columns) -> str:
        return "*"

    def write(self, path: Path, columns: Columns, batches: Iterable[pa.RecordBatch]) -> None:
        batches = iter(batches)
        first = next(batches)
        with pq.ParquetWriter(path, first.schema) as writer:
            writer.write(first)
            for batch in batches:
                writer.write(batch)


@dataclass(frozen=True)
class Xlsx(Parquet):
    name = suffix = "xlsx"

    def write(self, path: Path, columns: Columns, batches: Iterable[pa.RecordBatch]) -> None:
        import xlsxwriter

        with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, columns)
            for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
                sheet.write_row(number, 0, row.values())


Format = Text | Parquet
