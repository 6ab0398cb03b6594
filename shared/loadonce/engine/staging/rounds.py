"""Stages a round of files as one parcel, with one type for each column."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import reduce

import pyarrow as pa

from loadonce import clock
from loadonce.columns import unify
from loadonce.columns.marks import FIXED, marked
from loadonce.config.pipeline import PipelineConfig
from loadonce.engine.agreement import NEVER_AGREED, PASSES_MAX, agree
from loadonce.engine.content import Digest, chunks
from loadonce.engine.ledger.documents import ATTACHMENTS, Namer, Parcel
from loadonce.engine.ledger.parcels import parsed_schema
from loadonce.engine.ledger.views import MERGE, View
from loadonce.engine.pipeline import Pipeline
from loadonce.engine.planning import Task
from loadonce.engine.reading import NO_COLUMNS, Schemas
from loadonce.engine.results import Progress
from loadonce.engine.staging.inputs import Opener, Reading
from loadonce.engine.staging.packs import StagedPack, Workshop, stage_pack
from loadonce.engine.staging.partitioning import Partitioning
from loadonce.engine.staging.partitions import gather, spilled_partitions
from loadonce.errors import ConfigError, FileChangedError, FileUnavailableError, LoadonceError
from loadonce.model import FileRecord, State
from loadonce.parallel import core_count, ordered_map

_THREADS_DEFAULT_MAX = 4
"""Each thread holds about 100 MB."""
_PACK_BYTES_MAX = 64 << 20
_PACK_BYTES_MIN = 1 << 20
_FILE_COST_BYTES = 8 << 10
"""What opening a file costs, in bytes parsed."""


def stage_round(
    pipeline: Pipeline, view: View, tasks: list[Task], progress: Progress, started: float, start: Schemas = NO_COLUMNS
) -> tuple[Parcel, list[Reading]]:
    """The parcel has the records of the tasks that came to an end, good or bad.

    `start` has the columns of other files that will be committed along with these.
    """
    snapshot, vault, config = view.snapshot, pipeline.ledger.target.vault, pipeline.config
    parcel = empty_parcel(pipeline, view)
    threads = config.exec.max_threads or min(core_count(), _THREADS_DEFAULT_MAX)
    packs = _packs([task for task in tasks if not task.is_held], threads)
    parallel_reads = pipeline.source.parallel_reads // max(1, min(threads, len(packs)))
    keys, partitioning = merge_keys(config, view), Partitioning.choose(*config.out.partitioning(), snapshot)
    # A delete or a partial row may lack any column, and a partition column cannot take fractions.
    settled = pa.schema(
        marked(column, {FIXED: b"1"} if column.name in partitioning.columns else {}).with_nullable(
            column.nullable or bool(keys)
        )
        for column in view.schema
    )
    workshop = Workshop(
        config=config,
        opener=Opener(pipeline.source, vault, parallel_reads, progress.read),
        vault=vault,
        next_name=Namer(parcel.base_sequence, parcel.id),
        settled=Schemas(parsed_schema(view) if config.filters else settled, settled),
        required=[column.name for column in view.schema if not column.nullable],
        partitioning=partitioning,
        started=datetime.fromtimestamp(started, UTC),
        root=pipeline.root,
        screen=pipeline.ledger.target.screen,
        merge_keys=keys,
    )
    staged, schemas = _stage_until_agreed(workshop, packs, threads, start)
    if any(reading.rows and reading.is_good for pack in staged for reading in pack.readings):
        schemas = schemas._replace(output=partitioning.checked(schemas.output, is_new=not snapshot.schema))
    else:
        # A header alone would make every column text for good.
        kept = view.schema.names if partitioning.columns else schemas.output.names
        output = pa.schema(each for each in schemas.output if each.type != pa.null() and each.name in kept)
        schemas = Schemas(pa.schema(each for each in schemas.parsed if each.type != pa.null()), output)
    parcel.schema, parcel.parsed_schema = schemas.output, schemas.parsed if config.filters else None
    parcel.partition_by = list(workshop.partitioning.columns)
    parcel.files = [file for pack in staged for file in pack.files]
    parcel.attachments = [name for pack in staged for name in pack.attachments]
    _gather_spills(workshop, staged, parcel, threads)
    copies = [_keep_copy(pipeline, task, workshop.next_name, progress) for task in tasks if task.is_held]
    parcel.attachments += [copy.attachment for copy in copies if copy.attachment]
    readings = [*(reading for pack in staged for reading in pack.readings), *copies]
    for reading in readings:
        parcel.records += _records(reading)
        parcel.drops += reading.task.drops if reading.is_good else []
    return parcel, readings


def merge_keys(config: PipelineConfig, view: View) -> list[str]:
    """Empty in the other modes."""
    if config.mode != "merge":
        if config.mode == "append" and view.receipt.carried.get(MERGE):
            raise ConfigError(
                "The table is kept by `mode: merge`, and appending would double its keys. Load it with its config."
            )
        return []
    if keys := config.out.keys or (view.snapshot.primary_key if view.snapshot else ()):
        return list(dict.fromkeys(keys))
    raise ConfigError("`mode: merge` needs out.keys, since the table has no primary key.")


def empty_parcel(pipeline: Pipeline, view: View) -> Parcel:
    receipt = view.receipt
    return Parcel(
        clock.fresh_id(),
        view.snapshot.table_id,
        receipt.sequence,
        receipt.id,
        source=pipeline.bare_source or "",
    )


def _packs(tasks: list[Task], threads: int) -> list[list[Task]]:
    """Packs of about equal size, as many as keep every thread busy to the end."""
    total = sum(task.file.size + _FILE_COST_BYTES for task in tasks)
    count = max(1, math.ceil(total / _PACK_BYTES_MAX / threads) * threads)
    size, filled = max(total / count, _PACK_BYTES_MIN), 0
    packs: dict[int, list[Task]] = {}
    for task in tasks:
        weight = task.file.size + _FILE_COST_BYTES
        packs.setdefault(int((filled + weight / 2) // size), []).append(task)
        filled += weight
    return list(packs.values())


def _stage_until_agreed(
    workshop: Workshop, packs: list[list[Task]], threads: int, start: Schemas
) -> tuple[list[StagedPack], Schemas]:
    """A late value can widen a column; the packs that wrote it narrower are then read again."""
    staged = [StagedPack([Reading(task) for task in tasks]) for tasks in packs]
    todo, provisional = list(range(len(staged))), start

    def stage(number: int) -> None:
        nonlocal provisional
        workshop.vault.delete(staged[number].objects())
        staged[number] = stage_pack(workshop, staged[number].readings, provisional, max(1, threads // len(todo)))
        # Only a head start for the packs to come, so a lost update costs nothing.
        parsed = reduce(unify, (schemas.parsed for schemas in staged[number].schemas), provisional.parsed)
        provisional = provisional._replace(parsed=parsed)

    for again in range(PASSES_MAX):
        _on_threads(stage, todo, threads)
        missing = {number: pack.missing for number, pack in enumerate(staged) if pack.missing}
        if again and missing:
            workshop.vault.delete(name for pack in staged for name in pack.objects())
            raise missing[min(missing)]
        agreed, todo = agree(start, [pack.schemas for pack in staged], missing)
        provisional = Schemas(agreed.parsed, agreed.output or start.output)
        if not todo:
            return staged, provisional
    raise LoadonceError(NEVER_AGREED)


def _on_threads(work: Callable[[int], None], numbers: list[int], threads: int) -> None:
    pool = ThreadPoolExecutor(threads)
    try:
        list((pool.map if min(threads, len(numbers)) > 1 else map)(work, numbers))
    finally:
        pool.shutdown(cancel_futures=True)


def _gather_spills(workshop: Workshop, staged: list[StagedPack], parcel: Parcel, threads: int) -> None:
    if spills := [spill for pack in staged for spill in pack.spills]:
        partitions = spilled_partitions(spills)
        shares = [partitions[start::threads] for start in range(threads)]
        arguments = workshop.vault, workshop.next_name, workshop.partitioning.columns, spills
        for files in ordered_map(lambda share: gather(*arguments, share), shares, threads):
            parcel.files += files
        workshop.vault.delete(spill.name for spill in spills)


def _keep_copy(pipeline: Pipeline, task: Task, next_name: Namer, progress: Progress) -> Reading:
    vault, name, digest = pipeline.ledger.target.vault, next_name(ATTACHMENTS, "held"), Digest()
    try:
        with pipeline.source.open(task.file) as stream, vault.create(name) as copy:
            for chunk in chunks(stream):
                digest.update(chunk)
                copy.write(chunk)
                progress.read(len(chunk))
    except (FileChangedError, FileUnavailableError) as error:
        vault.delete([name])
        return Reading(task, interruption=error)
    return Reading(task, digest.hexdigest(), attachment=name)


def _records(reading: Reading) -> list[FileRecord]:
    task = reading.task
    if not reading.is_good:
        return [] if reading.interruption else task.failure_records(reading.failure)
    findings = reading.digest, reading.rows, reading.rejected, "", reading.attachment
    return [*task.retired, task.record(State.HELD if task.is_held else State.LOADED, *findings)]
