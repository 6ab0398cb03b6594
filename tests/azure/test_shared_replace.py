"""A replace that is too large for one worker, through the queue's own handlers."""

import gzip
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import loadonce
from loadonce import queues
from loadonce.engine import replacing, sharing
from loadonce.engine.dispatch import leases
from loadonce.engine.dispatch.handlers import Handlers
from loadonce.engine.dispatch.worker import Worker
from loadonce.engine.operations import runs, spreading
from tests.support.operating import eventually
from tests.support.product import ids, read_table, rows, write, write_ids

CONFIG, TABLE = "pipelines/stock.yml", "lake/stock"
OLD, NEW = [100], [0, 1, 2, 3, 4, 5]
WORKER = """
from loadonce.__main__ import main
from loadonce.engine.operations import spreading
spreading.PAGE_FILES = 2
main()
"""


class Crash(BaseException):
    pass


class Job:
    """The table holds OLD, and the source NEW in three pages."""

    def __init__(self):
        self.configure()
        old = write_ids("drop/old.csv", OLD)
        loadonce.run(CONFIG)
        old.unlink()
        for number in NEW:
            write_ids(f"drop/{number}.csv", [number])
        handlers = Handlers(Path("pipelines"))
        self.worker, self.operations = Worker(handlers), handlers.operations

    def configure(self, out="mode: replace", source="", more=""):
        write(CONFIG, f"in: {{type: file, path_prefix: drop/{source}}}\nout: {{path: {TABLE}, {out}}}\n{more}")

    def start(self, messages=0):
        self.id = self.operations.start("stock").id
        for _ in range(messages):
            assert self.worker.deliver_one(queues.WORK)

    def finish(self):
        self.worker.run_until_idle()
        return self.operations.run(self.id)


@pytest.fixture
def job(deployment, monkeypatch):
    monkeypatch.setattr(spreading, "PAGE_FILES", 2)
    monkeypatch.setattr(leases, "RETRY_SECONDS", 0)
    return Job()


def stored_files():
    return sorted(Path(TABLE).rglob("part-*"))


def test_several_processes_share_it_and_a_reader_never_sees_a_mix(deployment):
    source = "in: {type: azure_blob_storage, container: landing, path_prefix: stock/}\n"
    write(CONFIG, source + "out: {table: stock, mode: replace}")
    operations, old, new = Handlers(Path("pipelines")).operations, list(range(24)), list(range(100, 124))
    for number in old:
        deployment.upload_ids(f"stock/{number}.csv", [number])
    loadonce.run(CONFIG)
    for number in old:
        deployment.upload_ids(f"stock/{number}.csv", [new[number]])
    with ExitStack() as workers:
        for _ in range(3):
            process = workers.enter_context(subprocess.Popen([sys.executable, "-c", WORKER, "worker"]))
            workers.callback(process.kill)
        run_id, seen = operations.start("stock").id, set()
        eventually(lambda: seen.add(tuple(deployment.ids("stock"))) or operations.run(run_id).is_finished)

    run = operations.run(run_id)
    assert seen | {tuple(deployment.ids("stock"))} == {tuple(old), tuple(new)}
    assert (run.status, run.swap.steps, run.result.files_loaded, run.result.commits) == ("success", 12, 24, 1)


def test_nothing_shows_until_the_last_step_and_upkeep_keeps_the_new_rows(job):
    write("drop/5.csv", "id,n\n5,5\n6,too,many\n")
    job.start(messages=4)
    loadonce.maintain(TABLE)
    assert ids(TABLE) == OLD
    result = job.finish().result
    assert (result.files_loaded, result.rows_loaded, result.rows_rejected) == (6, 6, 1)
    assert "line 3" in result.problems[0].reason
    assert loadonce.maintain(TABLE, orphan_hours=0).orphans_removed == 0
    assert (ids(TABLE), len(list(loadonce.rejects(TABLE))), loadonce.verify(CONFIG).findings) == (NEW, 1, [])


@pytest.mark.parametrize(
    ("out", "filters"),
    [
        ("", ""),
        (", partition_by: [region]", ""),
        ("", "filters: [{type: rename, columns: {region: area}}]"),
    ],
)
def test_pages_that_disagree_on_types_give_the_table_that_one_process_would(job, out, filters):
    write("drop/0.csv", "id,code,at,price\n0,7,01/02/2027,1\n")
    write("drop/2.csv", "id,Code,at,price\n2,007,13/02/2027,9007199254740993\n")
    write("drop/4.csv", "id,region,price\n4,east,1.5\n")
    found = []
    for name, load in (("alone", lambda: loadonce.run(CONFIG)), ("shared", lambda: (job.start(), job.finish()))):
        write(CONFIG, f"in: {{type: file, path_prefix: drop/}}\nout: {{path: {name}, mode: replace{out}}}\n{filters}")
        load()
        table = read_table(name).drop_columns("_loaded_at")
        found.append(({field.name: field.type for field in table.schema}, table.to_pylist()))
    assert found[0] == found[1]
    assert (rows("shared")[0]["code"], job.finish().swap.steps > 3) == ("7", True)
    loadonce.maintain("shared", orphan_hours=0)
    assert loadonce.verify(CONFIG).findings == []


def test_a_wrong_config_fails_the_run_with_its_cause(job):
    job.configure(more="filters: [{type: rename, columns: {absent: x}}]")
    job.start()
    assert ("'absent'" in job.finish().error, ids(TABLE)) == (True, OLD)


def test_a_failed_file_stops_the_swap_and_leaves_nothing_behind(job):
    write("drop/3.csv", gzip.compress(b"id,n\n3,3\n")[:-6])
    before = stored_files()
    job.start()
    run = job.finish()
    assert (run.status, run.result.files_failed, ids(TABLE), stored_files()) == ("incomplete", 1, OLD, before)
    write_ids("drop/3.csv", [3])
    job.start()
    assert (job.finish().status, ids(TABLE)) == ("success", NEW)


def test_a_page_that_always_stops_its_worker_stops_the_swap(job, monkeypatch):
    monkeypatch.setattr(sharing.SharedSwap, "stage", lambda *_: 1 / 0)
    job.start()
    assert (job.finish().status, ids(TABLE)) == ("failed", OLD)


def newer_job(_):
    Path("drop/0.csv").unlink()
    loadonce.run(CONFIG)


@pytest.mark.parametrize("messages", [2, 4])
@pytest.mark.parametrize(
    ("mishap", "expected"),
    [
        (newer_job, NEW[1:]),
        (lambda _: loadonce.maintain(TABLE, orphan_hours=0), NEW),
        (lambda job: job.configure(source=", path_match_pattern: '[1-5].csv$'"), NEW[1:]),
    ],
    ids=["newer job", "upkeep", "new config"],
)
def test_it_starts_again_when_its_base_is_gone(job, messages, mishap, expected):
    job.start(messages)
    mishap(job)
    assert (job.finish().status, ids(TABLE), loadonce.verify(CONFIG).is_sound) == ("success", expected, True)


def test_a_part_that_upkeep_removed_is_never_committed(job):
    job.start(messages=4)
    os.utime(max(Path(TABLE).glob("part-*"), key=os.path.getmtime), (1, 1))
    assert loadonce.maintain(TABLE).orphans_removed == 1
    assert (job.finish().status, ids(TABLE)) == ("success", NEW)


def test_the_listing_is_fixed_unless_a_listed_file_changes(job):
    job.start(messages=1)
    write_ids("drop/6.csv", [6])
    assert (job.finish().status, ids(TABLE)) == ("success", NEW)
    job.start(messages=1)
    write_ids("drop/5.csv", [50])
    assert (job.finish().status, ids(TABLE)) == ("success", [0, 1, 2, 3, 4, 6, 50])


@pytest.mark.parametrize("is_after", [False, True])
@pytest.mark.parametrize(
    "step",
    [(sharing, "_put"), (spreading, "put_page"), (spreading, "close_page"), (replacing, "commit_alone")],
    ids=lambda step: step[1],
)
def test_a_crash_and_lost_messages_lose_nothing(job, deployment, monkeypatch, step, is_after):
    original = getattr(*step)

    def crash(*arguments, **options):
        monkeypatch.setattr(*step, original)
        if is_after:
            original(*arguments, **options)
        raise Crash

    monkeypatch.setattr(*step, crash)
    job.start()
    with pytest.raises(Crash):
        job.finish()
    assert ids(TABLE) in (OLD, NEW)
    deployment.account.queue(queues.WORK).clear_messages()
    with monkeypatch.context() as impatient:
        impatient.setattr(runs, "SILENCE_SECONDS_MAX", -1)
        job.operations.tick()
    assert job.finish().status == "success"
    loadonce.maintain(TABLE, orphan_hours=0)
    assert (ids(TABLE), loadonce.verify(CONFIG).findings) == (NEW, [])


@pytest.mark.parametrize("step", [(sharing.Swap, "stage"), (replacing, "commit_alone")], ids=lambda step: step[1])
def test_a_stalled_worker_that_wakes_after_the_end_does_no_harm(job, monkeypatch, step):
    original = getattr(*step)

    def stall(*arguments, **options):
        monkeypatch.setattr(*step, original)
        with monkeypatch.context() as impatient:
            impatient.setattr(runs, "SILENCE_SECONDS_MAX", -1)
            impatient.setattr(spreading, "_PATIENCE_SECONDS", -1)
            job.operations.tick()
        assert job.finish().status == "success"
        return original(*arguments, **options)

    monkeypatch.setattr(*step, stall)
    job.start()
    assert job.finish().result.rows_loaded == 6
    loadonce.maintain(TABLE, orphan_hours=0)
    assert (ids(TABLE), loadonce.verify(CONFIG).findings) == (NEW, [])


def test_a_watched_replace_is_shared_once_and_its_files_are_then_deleted(job, monkeypatch):
    monkeypatch.setenv("LOADONCE_SWEEP_SECONDS", "0")
    source = ", after_load: delete, settle_seconds: 1"
    job.configure("mode: replace_on_new_data, all_new: true", source, "schedule: {watch: true}")
    for number in NEW:
        write_ids(f"drop/{number}.csv", [number], modified=1)
    Handlers(Path("pipelines")).timer()
    job.worker.run_until_idle()
    (run,) = job.operations.history("stock")
    assert (run.status, run.swap.steps, ids(TABLE), list(Path("drop").iterdir())) == ("success", 3, NEW, [])
