"""Workers take turns to commit and to sweep, which saves work and decides nothing."""

import json
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import loadonce
from loadonce import queues
from loadonce.engine.dispatch.handlers import Handlers
from loadonce.engine.ledger import turns
from loadonce.errors import LoadonceError
from loadonce.registry.shelves import Shelf
from loadonce.targets.delta.snapshot import DeltaSnapshot
from tests.support.product import ids, write_ids


def together(work, count=4):
    start = threading.Barrier(count)
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(lambda number: (start.wait(), work(number)), range(count)))


def test_slow_commits_do_not_collide(deployment, monkeypatch, caplog):
    commit = DeltaSnapshot.commit
    monkeypatch.setattr(DeltaSnapshot, "commit", lambda *arguments: (time.sleep(0.2), commit(*arguments)))
    caplog.set_level(logging.INFO, "loadonce")
    together(lambda number: [loadonce.run(write_ids(f"drop/{n}.csv", [n]), "t") for n in (number, number + 4)])

    events = [json.loads(record.getMessage())["event"] for record in caplog.records if record.name == "loadonce"]
    assert (ids("t"), set(events)) == (list(range(8)), {"commit"})


def test_workers_that_start_together_sweep_once(deployment):
    deployment.upload_ids("orders/a.csv", [1])
    together(lambda _: Handlers(Path("pipelines")).timer())
    assert queues.open_queue(queues.WORK).length() == 1


def test_a_dead_holder_only_delays_a_load(deployment, monkeypatch):
    monkeypatch.setattr(turns, "_SILENCE_SECONDS", 0.3)
    holders = Shelf("turns", str)
    holders.put(Path("t").resolve().as_posix(), "a worker that died")
    loadonce.run(write_ids("drop/a.csv", [1]), "t")
    assert (ids("t"), [holder for _, holder in holders.items()]) == ([1], [""])


def test_a_live_holder_keeps_its_turn(deployment, monkeypatch):
    monkeypatch.setattr(turns, "_SILENCE_SECONDS", 1)
    order = []

    def hold(number):
        with turns.turn("t"):
            order.append(number)
            time.sleep(2 if len(order) == 1 else 0)
            order.append(number)

    together(hold, 2)
    assert order[0] == order[1]


def test_a_load_needs_no_registry(deployment, monkeypatch):
    def away(*_):
        raise LoadonceError("the service is away")

    monkeypatch.setattr(Shelf, "change", away)
    loadonce.run(write_ids("drop/a.csv", [1]), "t")
    assert ids("t") == [1]
