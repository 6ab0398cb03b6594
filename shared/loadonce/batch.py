"""Rows on their way from a parser, through typing and filters, to a Parquet file."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

_SLICES_MAX = 16
"""Up to this many rejects, cutting around them is cheaper than copying the other rows."""


class Reject(NamedTuple):
    file: int
    row: int
    line: int
    raw: str
    reason: str


class Failed(NamedTuple):
    """A whole file is bad. It may follow batches of that file: the engine discards them."""

    file: int
    reason: str
    is_header_unclear: bool = False


def rows_by_file(files: pa.Int32Array) -> Counter[int]:
    """In the order of the files."""
    if len(files) and files[0] == files[-1]:
        return Counter({files[0].as_py(): len(files)})
    runs, counts = pc.run_end_encode(files), Counter[int]()
    for file, (start, end) in zip(runs.values.to_pylist(), pairwise([0, *runs.run_ends.to_pylist()]), strict=True):
        counts[file] += end - start
    return counts


def numbering(runs: Sequence[tuple[int, int, int]]) -> tuple[pa.Int32Array, pa.Int64Array]:
    """A batch's `file` and `row`, from the file, first row and length of each run of rows."""
    if len(runs) == 1:
        [(file, row, length)] = runs
        return pa.repeat(pa.scalar(file, pa.int32()), length), pa.arange(row, row + length)
    ends = [*accumulate(length for _, _, length in runs)]
    shifts = [row + length - end for (_, row, length), end in zip(runs, ends, strict=True)]

    def repeated(values: pa.Array) -> pa.Array:
        return pc.run_end_decode(pa.RunEndEncodedArray.from_arrays(pa.array(ends, pa.int32()), values))

    files = repeated(pa.array([file for file, _, _ in runs], pa.int32()))
    return files, pc.add(pa.arange(0, len(files)), repeated(pa.array(shifts, pa.int64())))


@dataclass(frozen=True)
class Batch:
    """Some megabytes of rows from one file or from several, in the order of the files."""

    table: pa.Table
    file: pa.Int32Array
    """For each row, the number that the engine gave its file."""
    row: pa.Int64Array
    """For each row, its place among its file's data rows, from 1. Rejected rows count."""
    locate: Callable[[int, int], tuple[int, str]]
    """The line number and raw text of (file, row). Only rejected rows are asked for."""
    rejects: list[Reject] = field(default_factory=list)

    def with_table(self, table: pa.Table) -> "Batch":
        return replace(self, table=table)

    def places(self) -> pa.Int64Array:
        """A number that is each row's own, whatever happens to the rows around it."""
        return pc.add(pc.shift_left(self.file.cast(pa.int64()), 40), self.row)

    def keep(self, mask: pa.BooleanArray) -> "Batch":
        return replace(self, table=self.table.filter(mask), file=self.file.filter(mask), row=self.row.filter(mask))

    def reject(self, positions: Sequence[int], reasons: Sequence[str]) -> "Batch":
        """Move the rows at these distinct positions to the rejects."""
        if not positions:
            return self
        taken = pa.array(positions, pa.int64())
        places = zip(self.file.take(taken).to_pylist(), self.row.take(taken).to_pylist(), strict=True)
        rejects = [
            Reject(file, row, *self.locate(file, row), reason)
            for (file, row), reason in zip(places, reasons, strict=True)
        ]
        mask = pc.invert(pc.is_in(pa.arange(0, len(self.row)), taken))
        if len(positions) > _SLICES_MAX:
            return replace(self.keep(mask), rejects=self.rejects + rejects)
        edges = pairwise([-1, *sorted(positions), len(self.row)])
        table = pa.concat_tables(self.table[before + 1 : after] for before, after in edges)
        return Batch(table, self.file.filter(mask), self.row.filter(mask), self.locate, self.rejects + rejects)

    def reject_where(self, mask: pa.BooleanArray | pa.ChunkedArray, reason: str) -> "Batch":
        positions = pc.indices_nonzero(mask).to_pylist() if len(mask) else []
        return self.reject(positions, [reason] * len(positions))
