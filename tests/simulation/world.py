"""One deployment: a source, queues, manifests and a table, wired into the engine from outside."""

import json
import os
import random
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest
from deltalake import DeltaTable

from loadonce import clock, queues
from loadonce.config.loading import build_config
from loadonce.engine import isolation, loading, log, pipeline, upkeep
from loadonce.engine.dispatch.catalog import Catalog
from loadonce.engine.dispatch.handlers import Handlers
from loadonce.engine.dispatch.leases import Leases
from loadonce.engine.dispatch.worker import Worker
from loadonce.engine.ledger.documents import RECEIPTS, Receipt, document_name
from loadonce.engine.operations import spreading, swaps
from loadonce.engine.operations.definitions import Definition
from loadonce.engine.staging import inputs
from loadonce.registry import shelves
from loadonce.storage.locations import locate
from loadonce.targets.delta.table import DeltaLake
from tests.simulation.deliveries import Deliveries
from tests.simulation.memory import MemoryQueue, MemoryRegistry, MemorySource, MemoryTable
from tests.simulation.models import MODES
from tests.simulation.network import RemoteManifest, RemoteQueue, RemoteRegistry, RemoteSource, RemoteTarget
from tests.simulation.scheduler import Scheduler, require
from tests.simulation.table_service import JournaledTable

NAME = "orders"
IN_MEMORY, DELTA, TABLE_STORAGE = "in memory", "Delta", "Table Storage"
QUEUES = (queues.EVENTS, queues.WORK, queues.WORK_POISON, queues.EVENTS_POISON)


@cache
def _config(mode, target, after_load, is_partitioned):
    source = {"type": "azure_blob_storage", "container": "landing", "path_prefix": "in/", "after_load": after_load}
    out = {"type": "azure_table", "table": NAME, "parallel_writes": 1} if target == TABLE_STORAGE else {"path": NAME}
    out |= MODES[mode][1] | ({"partition_by": ["id"]} if is_partitioned else {})
    return build_config({"in": source, "out": out, "exec": {"max_threads": 1}, "schedule": {"watch": True}}, NAME)


class World:
    def __init__(self, chance, mode, target, after_load, folder):
        self.chance, self.mode = chance, mode
        self.config = _config(mode, target, after_load, is_partitioned=target == DELTA and chance.random() < 0.4)
        self.scheduler = Scheduler(chance, switch_rate=chance.choice((0.03, 0.1, 0.5)))
        self.source = MemorySource()
        self.deliveries = Deliveries(self.source, chance, mode == "merge")
        self.queues = {name: MemoryQueue(chance) for name in QUEUES}
        self.manifests = defaultdict(lambda: RemoteManifest(self.scheduler, self.judge_manifests))
        if target == TABLE_STORAGE:
            self.table = JournaledTable(self.config.out)
            self.target = self.table.connect(self.scheduler, self._judge)
        else:
            self.table = DeltaLake(locate(f"{folder}/table")) if target == DELTA else MemoryTable()
            self.target = RemoteTarget(self.scheduler, self.table, self._judge)
        self.has_fatal_files = True
        self._told = []
        self.new_model()

    def new_model(self):
        kind, out = MODES[self.mode]
        self.model = kind(self.deliveries, out)

    def pipeline(self):
        return pipeline.Pipeline(self.config)

    def worker(self):
        handlers = Handlers(Path(), lambda name: RemoteQueue(self.scheduler, self.queues[name]))
        return Worker(handlers), handlers

    def announce(self, path):
        subject = f"/blobServices/default/containers/landing/blobs/{path}"
        self.queues[queues.EVENTS].send(json.dumps({"subject": subject, "eventType": "Microsoft.Storage.BlobCreated"}))

    def is_idle(self):
        return not any(queue.messages for queue in self.queues.values()) and not any(
            self.manifests[False].inner.waiting()
        )

    def rows(self):
        snapshot = self.table.open()
        if snapshot is None:
            return []
        lost = [name for name in getattr(snapshot, "files", ()) if self.table.vault.get(name) is None]
        require(not lost, f"the table names {lost}, which are deleted")
        return [row for rows in snapshot.scan() for row in rows.to_pylist()]

    def wire(self, patch):
        scheduler, chance, ids = self.scheduler, self.chance, random.Random(self.chance.random())
        source = RemoteSource(scheduler, self.source, self._judge_deletion)
        registry, definition = RemoteRegistry(scheduler, MemoryRegistry()), Definition(NAME, "folder", NAME, "")
        patch.setattr(clock, "now", lambda: scheduler.now)
        patch.setattr(clock, "sleep", scheduler.sleep)
        patch.setattr(random, "uniform", chance.uniform)
        patch.setattr(clock, "fresh_id", lambda: ids.getrandbits(62) + 1)
        patch.setattr(pipeline, "open_source", lambda _: source)
        patch.setattr(pipeline, "open_target", lambda *_: self.target)
        # The laptop is another machine, with an embedded manifest of its own.
        patch.setattr(pipeline, "open_manifest", lambda _: self.manifests[scheduler.current.name == "laptop"])
        patch.setattr(shelves, "open_registry", lambda: registry)
        patch.setattr(Catalog, "definition", lambda *_: definition)
        patch.setattr(Catalog, "definitions", lambda *_, **__: [definition])
        patch.setattr(Definition, "config", lambda *_: self.config)
        patch.setattr(log, "_write", self._log)
        # What would need a thread or a process of its own. So no lease is ever renewed.
        patch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
        patch.setattr(Leases, "_renew", lambda _: None)
        patch.setattr(isolation, "load_apart", lambda loader, files: loader.load(files))
        # Small thresholds, so that a few small files take the paths of many large ones.
        patch.setattr(upkeep, "_RECEIPTS_A_CHECKPOINT", 2)
        patch.setattr(loading, "ROUND_FILES_MAX", chance.choice((2, 100, 100)))
        patch.setattr(inputs, "_WHOLE_BYTES_MAX", chance.choice((0, 1000, 1000)))
        if self.config.swaps_table:
            patch.setattr(spreading, "PAGE_FILES", chance.choice((1, 100)))
        patch.setenv("LOADONCE_SWEEP_SECONDS", "1")
        for name in ("LOADONCE_STORAGE", "LOADONCE_LANDING", "LOADONCE_PIPELINES"):
            patch.delenv(name, raising=False)
        commit, opened = DeltaTable.create_write_transaction, inputs.Opener.inputs

        conclude = swaps._conclude

        def conclude_as_of_the_start(attempt, pipeline):
            # The listing of a shared replace is as old as its run, whichever worker commits it.
            scheduler.current.started = min(scheduler.current.started, attempt.run.started.timestamp())
            return conclude(attempt, pipeline)

        def die_of_fatal_files(opener, readings):
            for each in opened(opener, readings):
                file = readings[each.number].task.file
                if self.has_fatal_files and self.deliveries.versions[file.path, file.version].kind == "fatal":
                    scheduler.note(f"{file.path} kills its parser")
                    scheduler.crash()
                yield each

        def commit_after_others(*arguments, **options):
            # Between our last look at the table and its commit, only delta-rs stands guard.
            scheduler.sleep(chance.choice((0, 0, 2)))
            commit(*arguments, **options)

        patch.setattr(DeltaTable, "create_write_transaction", commit_after_others)
        patch.setattr(swaps, "_conclude", conclude_as_of_the_start)
        patch.setattr(inputs.Opener, "inputs", die_of_fatal_files)

    def _judge(self, started):
        name = document_name(RECEIPTS, self.table.open().receipt_id)
        receipt, records = Receipt.decode(self.table.vault.get(name), name), []
        for record in receipt.body():
            path = record.key.removeprefix(self.source.store)
            records.append((path, self.deliveries.versions[path, record.version], record))
        told = "; ".join(f"{path}#{each.slot} v{each.version}/{each.seen} {each.state}" for path, _, each in records)
        self.scheduler.note(f"= receipt {receipt.sequence}, {receipt.action}: {told}")
        self.scheduler.counts["commits"] += 1
        self.model.committed(self.rows(), records, started)
        self._told += [(self.table.open().table_id, record) for _, _, record in records]
        self.judge_manifests()

    def judge_manifests(self):
        """Up to its cursor, a manifest says what the receipts do. Every plan rests on that."""
        for manifest in (each.inner for each in self.manifests.values()):
            if cursor := manifest.cursor():
                known = {record[:2]: record.sequence for record in manifest.scan(cursor.epoch)}
                for table_id, record in self._told:
                    if table_id == cursor.table_id and record.sequence <= cursor.sequence:
                        require(known.get(record[:2], 0) >= record.sequence, f"the manifest has lost {record}")

    def _judge_deletion(self, file):
        rows = self.deliveries.versions[file.path, file.version].rows
        require({row["id"] for row in rows} <= self.model.ever, f"after_load deletes {file}, which was never loaded")

    def _log(self, level, event, facts):
        reason = str(facts.get("reason", ""))
        if reason:
            self.scheduler.note(f"{event}: {reason}")
        require("unexpected error" not in reason, reason)


@contextmanager
def simulated(chance, mode, target=IN_MEMORY, after_load="keep"):
    in_memory = Path("/dev/shm")
    with (
        tempfile.TemporaryDirectory(dir=in_memory if in_memory.is_dir() else None) as folder,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("LOADONCE_HOME", folder)
        world = World(chance, mode, target, after_load, folder)
        world.wire(patch)
        try:
            yield world
        finally:
            for manifest in world.manifests.values():
                manifest.inner.close()
