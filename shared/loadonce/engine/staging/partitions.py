"""Splits rows by partition, into few files however the input is ordered.

A partition with many rows in memory is written at once. The others are spilled to the vault in sorted
runs, and `gather` joins each one's pieces from all the runs of a parcel.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from types import TracebackType
from typing import NamedTuple, Self

import pyarrow as pa

from loadonce.engine.ledger.documents import SCRATCH, Namer
from loadonce.errors import ConfigError
from loadonce.model import DataFile
from loadonce.storage.parquet import FILE_BYTES, ParquetFiles
from loadonce.storage.vault import Vault

PARTITIONS_MAX = 10_000
"""In one load."""
_BUFFER_BYTES = 24 << 20
_DIRECT_BYTES = 12 << 20
_PLAIN_FOLDER = re.compile(r"[A-Za-z0-9][\w.-]{0,63}=[\w.-]{1,64}", re.ASCII)

Values = tuple[str | None, ...]


class Spill(NamedTuple):
    name: str
    partitions: list[Values]
    """One for each record batch of the Arrow file."""


class PartitionedFiles:
    def __init__(
        self, vault: Vault, next_name: Namer, columns: Sequence[str], folder: str = "", file_bytes: int = FILE_BYTES
    ) -> None:
        """`folder` is for rows that have no partitions."""
        self._folder = folder
        self._file_bytes = file_bytes
        self.written: list[DataFile] = []
        self.spills: list[Spill] = []
        self._vault = vault
        self._next_name = next_name
        self._columns = list(columns)
        self._buffer: list[pa.Table] = []
        self._buffered_bytes = 0
        self._open: dict[Values, ParquetFiles] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None:
            self._flush()
        for files in self._open.values():
            files.__exit__(kind, error, traceback)
            self.written += files.written

    def write(self, table: pa.Table) -> None:
        if not table.num_rows:
            return
        if not self._columns:
            self._files(()).write(table)
            return
        self._buffer.append(table)
        self._buffered_bytes += table.nbytes
        if self._buffered_bytes >= _BUFFER_BYTES:
            self._flush()

    def _flush(self) -> None:
        if not self._buffer:
            return
        table = pa.concat_tables(self._buffer, promote_options="default").combine_chunks()
        row_bytes = self._buffered_bytes / table.num_rows
        self._buffer, self._buffered_bytes = [], 0
        groups, small = dict(self._split(table)), {}
        del table
        for values in self._open.keys() - groups.keys():
            self._open[values].finish()
            self.written += self._open.pop(values).written
        for values, rows in groups.items():
            if values in self._open or rows.num_rows * row_bytes >= _DIRECT_BYTES:
                self._files(values).write(rows)
            else:
                small[values] = rows
        if small:
            self._spill(small)

    def _split(self, table: pa.Table) -> Iterator[tuple[Values, pa.Table]]:
        present = [name for name in self._columns if name in table.column_names]
        texts = [table[name] if name in present else pa.nulls(len(table)) for name in self._columns]
        names = [str(number) for number in range(len(texts))]
        index = pa.table([*texts, pa.arange(0, len(table))], [*names, "position"])
        groups = index.group_by(names, use_threads=False).aggregate([("position", "list")])
        check_partition_count(len(groups))
        positions = groups["position_list"].combine_chunks()
        ordered = table.drop_columns(present).take(positions.flatten())
        offsets = positions.offsets.to_pylist()
        spelled = zip(*(groups[name].cast(pa.string()).to_pylist() for name in names), strict=True)
        for number, values in enumerate(spelled):
            yield values, ordered[offsets[number] : offsets[number + 1]]

    def _spill(self, groups: dict[Values, pa.Table]) -> None:
        name, schema = self._next_name(SCRATCH, "arrow"), next(iter(groups.values())).schema
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with self._vault.create(name) as stream, pa.ipc.new_file(stream, schema, options=options) as writer:
            partitions = []
            for values, rows in groups.items():
                for batch in rows.to_batches():
                    writer.write_batch(batch)
                    partitions.append(values)
        self.spills.append(Spill(name, partitions))

    def _files(self, values: Values) -> ParquetFiles:
        if values not in self._open:
            self._open[values] = _partition_files(
                self._vault, self._next_name, self._columns, values, self._folder, self._file_bytes
            )
        return self._open[values]


def spilled_partitions(spills: Sequence[Spill]) -> list[Values]:
    partitions = list(dict.fromkeys(values for spill in spills for values in spill.partitions))
    check_partition_count(len(partitions))
    return partitions


def gather(
    vault: Vault,
    next_name: Namer,
    columns: Sequence[str],
    spills: Sequence[Spill],
    partitions: Sequence[Values],
) -> list[DataFile]:
    """Write the spilled rows of these partitions."""
    pieces: dict[Values, list[tuple[pa.ipc.RecordBatchFileReader, int]]] = {values: [] for values in partitions}
    written = []
    with ExitStack() as streams:
        for spill in spills:
            reader = pa.ipc.open_file(streams.enter_context(vault.open(spill.name)))
            for number, values in enumerate(spill.partitions):
                pieces.get(values, []).append((reader, number))
        for values, batches in pieces.items():
            with _partition_files(vault, next_name, columns, values) as files:
                for reader, number in batches:
                    files.write(pa.Table.from_batches([reader.get_batch(number)]))
            written += files.written
    return written


def check_partition_count(count: int) -> None:
    if count > PARTITIONS_MAX:
        raise ConfigError(
            f"One load would write over {PARTITIONS_MAX:,} partitions. Partition by a column with fewer values."
        )


def _partition_files(
    vault: Vault,
    next_name: Namer,
    columns: Sequence[str],
    values: Values,
    folder: str = "",
    file_bytes: int = FILE_BYTES,
) -> ParquetFiles:
    partition = dict(zip(columns, values, strict=True))
    # Readers take partition values from the log, so text that is unsafe in a path needs no folder.
    folders = [f"{name}={value}" for name, value in partition.items() if value is not None]
    folder = folder or "/".join(filter(_PLAIN_FOLDER.fullmatch, folders))
    return ParquetFiles(vault, lambda: next_name(folder), partition, file_bytes)
