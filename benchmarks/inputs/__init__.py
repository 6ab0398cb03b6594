"""Folders of generated files, each with the digest of its rows. They are kept between runs."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass, replace
from itertools import groupby
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks import WORK
from benchmarks.digests import Columns, Digest, connect, digest_of, row_hash
from benchmarks.inputs import shapes
from benchmarks.inputs.formats import Csv, Format

_BATCH_ROWS = 100_000
_FOLDER_FILES = 1000


@dataclass(frozen=True)
class Input:
    rows: int
    files: int = 1
    format: Format = Csv(compressed=True)  # noqa: RUF009 - it is frozen
    shape: shapes.Shape = shapes.EVENTS
    seed: int = 1
    numbering: str = "n"
    """The `i` of the shape for the nth row."""

    def scaled(self, scale: float) -> "Input":
        """Small files become fewer, and large ones smaller."""
        each = self.rows // self.files
        if each > 1000:
            return replace(self, rows=self.files * max(round(each * scale), 1000))
        files = max(round(self.files * scale), 1)
        return replace(self, rows=files * each, files=files)

    def query(self, first: int, end: int) -> str:
        values = ", ".join(f'{expression} AS "{name}"' for name, expression in self.shape)
        return f"SELECT {values} FROM (SELECT n, {self.numbering} AS i FROM range({first}, {end}) t(n))"

    def times(self) -> list[str]:
        return [name for name, expression in self.shape if expression == "moment(i)"]

    def digest(self, where: str = "true") -> Digest:
        """Of some of the rows, without writing them."""
        with _generator(self.seed) as database:
            rows = database.sql(self.query(0, self.rows))
            return digest_of(rows.filter(where), _columns(rows))


@dataclass(frozen=True)
class Drop:
    input: Input
    folder: Path
    columns: Columns
    digest: Digest
    query: str | None = None

    def paths(self) -> list[Path]:
        return sorted(path for path in self.folder.rglob("*") if path.is_file())

    def selecting(self, query: str) -> "Drop":
        """The same files, expected to give the rows of this SELECT from `t`."""
        with _generator(self.input.seed) as database:
            database.sql(self.input.query(0, self.input.rows)).create_view("t")
            rows = database.sql(query)
            return replace(self, columns=_columns(rows), digest=digest_of(rows, _columns(rows)), query=query)

    def link_into(self, folder: Path) -> None:
        shutil.copytree(self.folder, folder, copy_function=os.link, dirs_exist_ok=True)


def generate(spec: Input) -> Drop:
    with _generator(spec.seed) as database:
        columns = _columns(database.sql(spec.query(0, 0)))
        # DuckDB's hash function, which draws the values, may change with its version.
        recipe = repr((spec, spec.format.select(columns), shapes.MACROS, duckdb.__version__))
        home = WORK / "inputs" / f"{spec.format.suffix}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
        finished = home / "digest.json"
        if not finished.exists():
            shutil.rmtree(home, ignore_errors=True)
            step = max(_BATCH_ROWS * spec.files // spec.rows, 1)
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                parts = pool.map(
                    lambda files: _write(database.cursor(), spec, columns, home / "drop", files),
                    [range(spec.files)[first : first + step] for first in range(0, spec.files, step)],
                )
                finished.write_text(json.dumps(astuple(sum(parts, Digest()))))
    return Drop(spec, home / "drop", columns, Digest(*json.loads(finished.read_text())))


def _generator(seed: int) -> duckdb.DuckDBPyConnection:
    database = connect()
    shapes.define_macros(database, seed)
    return database


def _columns(rows: duckdb.DuckDBPyRelation) -> Columns:
    return dict(zip(rows.columns, map(str, rows.types), strict=True))


def _write(database: duckdb.DuckDBPyConnection, spec: Input, columns: Columns, folder: Path, files: range) -> Digest:
    each, digests = spec.rows // spec.files, []

    def batch_from(first: int) -> pa.RecordBatch:
        rows = spec.query(first, min(first + _BATCH_ROWS, files.stop * each))
        query = f"SELECT {spec.format.select(columns)}, {row_hash(columns)} AS _hash FROM ({rows})"
        [batch] = database.sql(query).to_arrow_table().combine_chunks().to_batches()
        digests.append(Digest(len(batch), pc.sum(batch["_hash"]).as_py()))
        return batch.drop_columns("_hash")

    def pieces() -> Iterator[tuple[int, pa.RecordBatch]]:
        for first in range(files.start * each, files.stop * each, _BATCH_ROWS):
            batch = batch_from(first)
            for offset in range(0, len(batch), each):
                yield (first + offset) // each, batch.slice(offset, each)

    for number, own in groupby(pieces(), lambda piece: piece[0]):
        path = folder / f"{number // _FOLDER_FILES:03}" / f"part-{number:06}.{spec.format.suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        spec.format.write(path, columns, (batch for _, batch in own))
    return sum(digests, Digest())
