"""Stages one pack: files that are read in turn and share their Parquet files."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.batch import Batch, Failed, Reject, rows_by_file
from loadonce.columns import unify
from loadonce.config.pipeline import PipelineConfig
from loadonce.engine.ledger.documents import ATTACHMENTS, Namer
from loadonce.engine.planning import Task
from loadonce.engine.reading import RowReader, Schemas, Typed
from loadonce.engine.staging.inputs import Opener, Reading
from loadonce.engine.staging.partitioning import Partitioning
from loadonce.engine.staging.partitions import PartitionedFiles, Spill
from loadonce.errors import MissingColumnError
from loadonce.model import LOADED_AT, SOURCE_FILE, SOURCE_ROW, SOURCE_VERSION, DataFile
from loadonce.storage.parquet import ParquetFiles
from loadonce.storage.vault import CHANGES, Vault

_RESTARTS_MAX = 3
REJECTS_SCHEMA = pa.schema(
    [
        ("file", pa.string()),
        ("version", pa.string()),
        ("row", pa.int64()),
        ("line", pa.int64()),
        ("raw", pa.string()),
        ("reason", pa.string()),
    ]
)


@dataclass(frozen=True)
class Workshop:
    """What all the packs of a parcel share."""

    config: PipelineConfig
    opener: Opener
    vault: Vault
    next_name: Namer
    settled: Schemas
    required: list[str]
    partitioning: Partitioning
    started: datetime
    root: str
    screen: Callable[[Batch], Batch]
    merge_keys: list[str]
    """Empty unless the rows are changes, which go to the change log."""


@dataclass
class StagedPack:
    readings: list[Reading]
    schemas: list[Schemas] = field(default_factory=list)
    """Those of its batches, without repeats in a row."""
    files: list[DataFile] = field(default_factory=list)
    spills: list[Spill] = field(default_factory=list)
    attachments: list[str] = field(default_factory=list)
    missing: MissingColumnError | None = None
    is_cut_short: bool = False

    def objects(self) -> list[str]:
        return [
            *(file.name for file in self.files),
            *(spill.name for spill in self.spills),
            *self.attachments,
        ]


def stage_pack(workshop: Workshop, readings: Sequence[Reading], provisional: Schemas, threads: int) -> StagedPack:
    """Reads the files that are not known to be bad. A bad file leaves no row, reject or column behind."""
    bad = [reading for reading in readings if not reading.is_good]
    tasks = [reading.task for reading in readings if reading.is_good]
    widened, restarts = provisional, 0
    while True:
        # Starting again at once is cheaper than reading to the end first, unless it keeps happening.
        pack = _PackWriter(workshop, tasks).write(widened, threads, stops_early=restarts < _RESTARTS_MAX)
        newly_bad = [reading for reading in pack.readings if not reading.is_good]
        has_left_traces = any(reading.rows_read or widened is not provisional for reading in newly_bad)
        if not (has_left_traces or pack.is_cut_short):
            pack.readings += bad
            return pack
        # Nobody else knows of these files yet, so they can simply go.
        workshop.vault.delete(pack.objects())
        restarts += pack.is_cut_short
        parsed = reduce(unify, (schemas.parsed for schemas in pack.schemas), widened.parsed)
        widened = provisional if has_left_traces else widened._replace(parsed=parsed)
        bad += newly_bad
        tasks = [reading.task for reading in pack.readings if reading.is_good]


class _PackWriter:
    def __init__(self, workshop: Workshop, tasks: list[Task]) -> None:
        self._workshop = workshop
        self._pack = StagedPack([Reading(task) for task in tasks])
        self._keys = pa.array([task.key for task in tasks], pa.string())
        self._versions = pa.array([task.file.version for task in tasks], pa.string())
        self._loaded_at = pa.array([workshop.started], pa.timestamp("us", "UTC"))
        self._required = workshop.required
        self._types: dict[str, tuple[str, pa.DataType]] = {}
        self._has_mixed_types = False
        self._changes = None
        if workshop.merge_keys:
            from loadonce.engine.merging.rows import ChangeRows

            self._changes = ChangeRows(workshop.config.out, workshop.merge_keys, workshop.root, tasks)

    def write(self, provisional: Schemas, threads: int, *, stops_early: bool) -> StagedPack:
        shop, pack = self._workshop, self._pack
        reader = RowReader(
            shop.config, shop.settled, provisional, shop.started, self._changes, shop.partitioning.columns
        )
        columns, folder = ((), CHANGES) if self._changes else (shop.partitioning.columns, "")
        paths = [reading.task.file.path for reading in pack.readings]
        with (
            PartitionedFiles(shop.vault, shop.next_name, columns, folder) as rows,
            ParquetFiles(shop.vault, lambda: shop.next_name(ATTACHMENTS)) as rejects,
            closing(reader.read(shop.opener.inputs(pack.readings), paths, threads)) as items,
        ):
            for item in items:
                if isinstance(item, Failed):
                    pack.readings[item.file].failure = pack.readings[item.file].failure or item.reason
                    continue
                if item.missing:
                    pack.missing = item.missing
                    self._note(item)
                    continue
                batch = self._screened(shop.partitioning.prepare(item.batch, shop.config.source.parser))
                self._note(item._replace(batch=batch))
                if self._has_mixed_types and stops_early:
                    pack.is_cut_short = True
                    break
                if batch.rejects:
                    rejects.write(self._rejects_table(batch.rejects))
                # With mixed types the pack is staged again, so all that is left is to see the rest.
                if len(batch.row) and not self._has_mixed_types:
                    rows.write(self._with_lineage(batch))
        pack.files, pack.spills = rows.written, rows.spills
        pack.attachments = [file.name for file in rejects.written]
        for reading in pack.readings:
            if reading.rejected and not pack.is_cut_short:
                reading.attachment = " ".join(pack.attachments)
                reading.failure = reading.failure or self._verdict(reading)
        return pack

    def _note(self, typed: Typed) -> None:
        readings, batch = self._pack.readings, typed.batch
        for number, count in typed.rows_read.items():
            readings[number].rows_read += count
        for number, count in rows_by_file(batch.file).items():
            readings[number].rows += count
        for reject in batch.rejects:
            reading = readings[reject.file]
            reading.rejected += 1
            reading.first_reject = reading.first_reject or f"line {reject.line}: {reject.reason}"
        for reject in sorted(typed.fatal):
            reading = readings[reject.file]
            reading.failure = (
                reading.failure or f"stop_on_invalid_record is set, and line {reject.line} is bad: {reject.reason}"
            )
        schemas = Schemas(typed.parsed, self._data_columns(batch))
        if not (self._pack.schemas and schemas.equals(self._pack.schemas[-1])):
            self._pack.schemas.append(schemas)
            for column in schemas.output:
                if not pa.types.is_null(column.type):
                    first = self._types.setdefault(column.name.lower(), (column.name, column.type))
                    self._has_mixed_types |= first != (column.name, column.type)

    def _verdict(self, reading: Reading) -> str:
        if reading.rejected * 2 > reading.rows_read:
            return (
                f"{reading.rejected:,} of its {reading.rows_read:,} rows are bad, so none was loaded. "
                f"The first is at {reading.first_reject}"
            )
        return ""

    def _data_columns(self, batch: Batch) -> pa.Schema:
        return self._changes.without_marks(batch.table.schema) if self._changes else batch.table.schema

    def _screened(self, batch: Batch) -> Batch:
        """Without the rows that the table cannot hold."""
        if self._changes:
            return self._changes.screened(batch, self._required, self._workshop.screen)
        for name in self._required:
            if name not in batch.table.column_names:
                reason = f"it has no {name}, which the table declares NOT NULL"
                batch = batch.reject_where(pa.repeat(True, len(batch.row)), reason)
        return self._workshop.screen(batch)

    def _with_lineage(self, batch: Batch) -> pa.Table:
        # Parquet writes a whole dictionary into each row group, so each batch takes only its own part.
        first, last = batch.file[0].as_py(), batch.file[-1].as_py()
        numbers = pc.subtract(batch.file, pa.scalar(first, pa.int32()))
        versions = self._versions[first : last + 1].dictionary_encode()
        if len(self._loaded_at) < len(numbers):
            self._loaded_at = pa.repeat(self._loaded_at[0], 2 * len(numbers))
        lineage = {
            SOURCE_FILE: pa.DictionaryArray.from_arrays(numbers, self._keys[first : last + 1]),
            SOURCE_VERSION: pa.DictionaryArray.from_arrays(
                numbers if len(versions.dictionary) == len(versions) else versions.indices.take(numbers),
                versions.dictionary,
            ),
            SOURCE_ROW: batch.row,
            LOADED_AT: self._loaded_at[: len(numbers)],
        }
        return pa.table([*batch.table.columns, *lineage.values()], [*batch.table.column_names, *lineage])

    def _rejects_table(self, rejects: list[Reject]) -> pa.Table:
        files, *details = zip(*sorted(rejects), strict=True)
        numbers = pa.array(files, pa.int32())
        return pa.table(
            [self._keys.take(numbers), self._versions.take(numbers), *map(list, details)],
            schema=REJECTS_SCHEMA,
        )
