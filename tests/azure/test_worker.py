import json
import logging
import signal
import subprocess
import time
from pathlib import Path

import pytest

import loadonce
from loadonce import queues
from loadonce.engine import loading
from loadonce.engine.dispatch import leases
from loadonce.engine.dispatch.handlers import Handlers
from loadonce.engine.dispatch.worker import Worker
from tests.support.product import LOADONCE, cli, cli_json, rows, write

ORDERS = "az://warehouse/orders"
FROM_LANDING = "in: {type: azure_blob_storage, container: landing, path_prefix: %s}\n"


@pytest.fixture
def worker(deployment, monkeypatch):
    monkeypatch.setenv("LOADONCE_SWEEP_SECONDS", "0")
    monkeypatch.setattr(leases, "RETRY_SECONDS", 0)
    return Worker(Handlers(Path("pipelines")))


def deliver_all(worker):
    while any(map(worker.deliver_one, (queues.EVENTS, queues.WORK, queues.WORK_POISON, queues.EVENTS_POISON))):
        pass


def logged(caplog, event):
    entries = (json.loads(record.getMessage()) for record in caplog.records if record.name == "loadonce")
    return [entry for entry in entries if entry["event"] == event]


def test_the_worker_command_serves_events_and_stops_on_a_signal(deployment):
    process = subprocess.Popen([LOADONCE, "worker"], stderr=subprocess.PIPE, text=True)
    deployment.events.send_message(deployment.upload_ids("orders/a.csv", [1]))
    try:
        assert any('"event": "commit"' in line for line in process.stderr)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    finally:
        process.kill()
    assert cli("query", ORDERS, "select id from t", "--format", "csv").stdout == "id\n1\n"


def test_the_worker_command_names_a_missing_setting():
    assert "LOADONCE_STORAGE" in cli("worker", status=1).stderr


def test_a_burst_of_events_is_one_commit(deployment, worker):
    for number in range(40):
        deployment.events.send_message(deployment.upload_ids(f"orders/{number}.csv", [number]))
    deliver_all(worker)

    status = loadonce.status(ORDERS)
    assert (status.commits, status.files_waiting, deployment.ids("orders")) == (1, 0, list(range(40)))


def test_placeholders_are_passed_over_and_renames_are_loaded(deployment, worker):
    for number, name in enumerate(["placeholder", "renamed", "folder/inside"]):
        deployment.upload_ids(f"orders/{name}.csv", [number])
    deployment.events.send_message(deployment.event("orders/placeholder.csv", api="CreateFile"))
    deployment.events.send_message(deployment.event("orders/renamed.csv", "BlobRenamed", "RenameFile"))
    deployment.events.send_message(deployment.event("orders/deleted since.csv"))
    deployment.events.send_message(deployment.upload_ids("orders/a.csv.tmp", [99]))
    deliver_all(worker)
    assert deployment.ids("orders") == [1]

    deployment.events.send_message(deployment.event("orders/folder", "DirectoryRenamed", "RenameDirectory"))
    deliver_all(worker)
    assert deployment.ids("orders") == [0, 1, 2]


def test_a_configured_pipeline_takes_its_folder_from_the_defaults(deployment, worker):
    write("pipelines/own.yml", FROM_LANDING % "orders/" + "out: {table: own, on_change: replace}")
    for numbers in ([1], [2]):
        deployment.events.send_message(deployment.upload_ids("orders/a.csv", numbers))
        deployment.upload_ids("other/a.csv", [3])
        worker.run_until_idle()

    assert (deployment.ids("own"), deployment.ids("other")) == ([2], [3])
    assert {blob.name.partition("/")[0] for blob in deployment.warehouse.list_blobs()} == {"own", "other"}


@pytest.mark.parametrize("mistake", [b", on_chnage: replace}", b", account_key: '${secret:unset}'}", b"} # \xff", b""])
def test_a_broken_config_hands_no_folder_to_the_defaults(deployment, worker, mistake):
    config = FROM_LANDING % "people/" + "filters: [{type: remove_columns, remove: [ssn]}]\nout: {table: people"
    write("pipelines/clean.yml", config.encode() + mistake)
    deployment.events.send_message(deployment.upload("people/a.csv", "id,ssn\n1,private\n"))
    worker.run_until_idle()
    assert list(deployment.warehouse.list_blobs()) == []

    write("pipelines/clean.yml", config + "}")
    worker.run_until_idle()
    assert rows("az://warehouse/people", deployment.storage_options) == [{"id": 1}]


@pytest.mark.parametrize("name", ["landing/orders", "orders", ORDERS])
def test_a_landing_table_can_be_mended(deployment, worker, name):
    for numbers in ([1], [2]):
        deployment.upload_ids("orders/a.csv", numbers)
        worker.run_until_idle()

    assert loadonce.retry(name, on_change="replace").rows_loaded == 1
    assert deployment.ids("orders") == [2]
    assert loadonce.verify(name).is_sound


def test_a_secret_in_a_path_reaches_no_queue_message_or_landing_table(deployment, worker, monkeypatch):
    monkeypatch.setenv("LOADONCE_SECRET_PARTNER", "acme-co")
    write("pipelines/own.yml", FROM_LANDING % "'${secret:partner}/'" + "out: {table: own}")
    work, sent = worker._handlers.queue(queues.WORK), []
    monkeypatch.setattr(work, "send", lambda text, send=work.send: (sent.append(text), send(text)))
    deployment.events.send_message(deployment.upload_ids("acme-co/announced.csv", [1]))
    deliver_all(worker)
    deployment.upload_ids("acme-co/swept.csv", [2])
    worker.run_until_idle()

    assert [text in str(sent) for text in ("announced.csv", "swept.csv", "acme-co")] == [True, True, False]
    assert deployment.ids("own") == [1, 2]
    assert {blob.name.partition("/")[0] for blob in deployment.warehouse.list_blobs()} == {"own"}


def test_a_landed_file_that_no_pipeline_takes_is_logged(deployment, worker, caplog):
    write("pipelines/some.yml", FROM_LANDING % "stock/a_" + "out: {table: some}")
    for name in ("stock/a_1.csv", "stock/b_1.csv", "loose.csv", "stock/c.tmp", "orders/a.csv"):
        deployment.events.send_message(deployment.upload_ids(name, [1]))
    deliver_all(worker)

    assert {each["file"] for each in logged(caplog, "file_not_taken")} == {"landing/stock/b_1.csv", "landing/loose.csv"}


def test_a_replace_is_never_started_by_an_event_or_a_sweep(deployment, worker):
    write(
        "pipelines/orders.yml",
        "in: {type: azure_blob_storage, container: landing, path_prefix: orders/}\nout: {table: orders, mode: replace}",
    )
    deployment.events.send_message(deployment.upload_ids("orders/a.csv", [1]))
    worker.run_until_idle()

    assert list(deployment.warehouse.list_blobs()) == []


def test_a_sweep_queues_a_file_again_only_when_its_message_is_lost(deployment, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "loadonce")
    monkeypatch.setenv("LOADONCE_SWEEP_SECONDS", "0")
    handlers, work = Handlers(Path("pipelines")), deployment.account.queue(queues.WORK)
    deployment.upload_ids("orders/a.csv", [1])
    handlers.timer()
    handlers.timer()
    assert work.get_queue_properties().approximate_message_count == 1
    assert logged(caplog, "backlog")[-1]["files"] == cli_json("status", ORDERS)["files_waiting"] == 1

    work.clear_messages()
    Worker(handlers).run_until_idle()
    assert deployment.ids("orders") == [1]


@pytest.mark.parametrize(
    ("error", "heals"), [(ZeroDivisionError("boom"), False), (loadonce.LoadonceError("boom"), True)]
)
def test_a_poison_message_marks_its_file_failed_with_the_cause(deployment, worker, monkeypatch, caplog, error, heals):
    stage_round = loading.stage_round

    def fail_on_bad(pipeline, view, tasks, *rest):
        if any("bad" in task.key for task in tasks):
            raise error
        return stage_round(pipeline, view, tasks, *rest)

    for number, name in enumerate(["a", "bad", "c"]):
        deployment.events.send_message(deployment.upload_ids(f"orders/{name}.csv", [number]))
    with monkeypatch.context() as broken:
        broken.setattr(loading, "stage_round", fail_on_bad)
        deliver_all(worker)

    failed = {Path(file.file).name: file.error for file in loadonce.files(ORDERS, state="failed")}
    assert "boom" in failed["bad.csv"] and len(failed) == (3 if heals else 1)
    assert logged(caplog, "poison_message") and logged(caplog, "file_failed")
    worker.run_until_idle()
    assert deployment.ids("orders") == ([0, 1, 2] if heals else [0, 2])


def test_a_message_that_outlives_its_workers_marks_its_file_failed(deployment, worker):
    deployment.events.send_message(deployment.upload_ids("orders/a.csv", [1]))
    worker.deliver_one(queues.EVENTS)
    work = deployment.account.queue(queues.WORK)
    for _ in range(queues.DELIVERIES_MAX):
        work.update_message(work.receive_message(), visibility_timeout=0)
    deliver_all(worker)

    (failed,) = loadonce.files(ORDERS, state="failed")
    assert "stopped its worker" in failed.error
    loadonce.retry(
        {
            "in": {"type": "azure_blob_storage", "container": "landing", "path_prefix": "orders/"},
            "out": {"path": ORDERS},
        }
    )
    assert deployment.ids("orders") == [1]


def test_foreign_messages_end_in_the_poison_queue_and_block_nothing(deployment, worker, caplog):
    deployment.events.send_message(deployment.upload_ids("orders/a.csv", [1]))
    deployment.events.send_message("not an event")
    worker.deliver_one(queues.EVENTS)
    deployment.account.queue(queues.WORK).send_message('{"not": "a job"}')
    deliver_all(worker)

    assert deployment.ids("orders") == [1]
    assert {entry["queue"] for entry in logged(caplog, "poison_message")} == {queues.EVENTS, queues.WORK}


def test_the_timer_queues_upkeep_once_a_day(deployment, worker, monkeypatch):
    for number in range(2):
        deployment.upload_ids(f"orders/{number}.csv", [number])
        worker.run_until_idle()
    tomorrow = time.time() + 25 * 3600
    monkeypatch.setattr("loadonce.clock.now", lambda: tomorrow)
    worker.run_until_idle()

    assert len([blob for blob in deployment.warehouse.list_blobs() if blob.name.startswith("orders/part-")]) == 3
    assert deployment.ids("orders") == [0, 1]
