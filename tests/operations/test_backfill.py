import subprocess
from datetime import date, datetime, timedelta
from pathlib import Path

import pytest

from loadonce import queues
from loadonce.engine.dispatch import leases
from loadonce.engine.dispatch.handlers import Handlers
from loadonce.engine.dispatch.worker import Worker
from loadonce.engine.operations import spreading
from loadonce.errors import ConfigError, LoadonceError
from tests.support.operating import DATED, FOLDER, command, command_json, eventually
from tests.support.product import LOADONCE, ids, rows, write, write_ids

RANGE = "--from 2027-01-01 --to 2027-01-03"


def test_dates_count_both_ends_and_a_day_with_no_file_is_named():
    write("load.yml", DATED)
    for day in (1, 3, 4):
        write_ids(f"drop/2027-01-0{day}/a.csv", [day])
    assert command_json(f"backfill load.yml {RANGE} --dry-run")["files_loaded"] == 2
    assert not Path("lake").exists()

    done = command_json(f"backfill load.yml {RANGE} --every 6h")
    assert (done["files_loaded"], done["files_skipped"], done["notes"]) == (2, 0, ["No file was found for 2027-01-02."])
    assert ids("lake/events") == [1, 3]


def test_dates_share_a_commit_and_each_reports_its_held_files():
    write("load.yml", DATED)
    for day in (1, 2, 3):
        write_ids(f"drop/2027-01-0{day}/a.csv", [day])
    assert command_json(f"backfill load.yml {RANGE}")["commits"] == 1
    write_ids("drop/2027-01-03/a.csv", [30])
    for _ in range(2):
        done = command_json(f"backfill load.yml {RANGE}", status=3)
        assert (done["files_held"], done["files_skipped"]) == (1, 2)
    assert ids("lake/events") == [1, 2, 3]


def test_a_file_that_several_dates_take_loads_once():
    write("load.yml", "in: {type: file, path_glob: 'drop/{${session_date},all}/*'}\nout: {path: lake/events}")
    write_ids("drop/all/a.csv", [0])
    write_ids("drop/2027-01-02/a.csv", [2])
    assert command_json(f"backfill load.yml {RANGE}")["files_loaded"] == 2
    assert ids("lake/events") == [0, 2]


def test_each_date_keeps_its_own_filters():
    write("load.yml", DATED + """\nfilters: [{type: sql, query: "SELECT id, 'of ${session_date}' AS day FROM t"}]""")
    for day in (1, 2):
        write_ids(f"drop/2027-01-0{day}/a.csv", [day])
    command(f"backfill load.yml {RANGE}")
    assert {row["id"]: row["day"] for row in rows("lake/events")} == {1: "of 2027-01-01", 2: "of 2027-01-02"}


def test_file_times_are_in_the_pipelines_zone_and_reach_behind_its_starting_point():
    write("load.yml", FOLDER.replace("drop/", "drop/, last_path: drop/z") + "schedule: {timezone: Asia/Tokyo}")
    for number, time in enumerate(["2026-12-31T23:59", "2027-01-01T00:00", "2027-01-03T23:59", "2027-01-04T00:00"]):
        write_ids(f"drop/{number}.csv", [number], datetime.fromisoformat(time + "+09:00").timestamp())
    assert "place of last_path" in command(f"backfill load.yml {RANGE}").stderr
    command("backfill drop/ plain --from 2027-01-01 --to 2027-01-03T14:59")
    assert (ids("lake/events"), ids("plain")) == ([1, 2], [2])


@pytest.mark.parametrize(
    ("config", "options", "cause"),
    [
        (DATED, "--from 2027-01-03 --to 2027-01-01", "before it starts"),
        (DATED, "--from yesterday --to 2027-01-01", "not a time"),
        (DATED, f"{RANGE} --every 1s", "over 200,000 steps"),
        (DATED, f"{RANGE} --every 0", "duration"),
        (FOLDER, f"{RANGE} --by dates", "no date template"),
        (DATED.replace("events", "events, mode: replace"), RANGE, "old files in place"),
    ],
)
def test_a_wrong_range_is_refused(config, options, cause):
    write("load.yml", config)
    with pytest.raises(ConfigError, match=cause):
        command(f"backfill load.yml {options}")


def test_a_backfill_killed_half_way_finishes_with_each_row_once(scheduler, set_time):
    for number in range(500):
        write_ids(f"drop/{date(2025, 1, 1) + timedelta(number)}/a.csv", range(number * 4, number * 4 + 4))
    scheduler.save("p", DATED, schedule={"watch": False})
    line = "backfill p --from 2025-01-01 --to 2026-05-15"
    process = subprocess.Popen([LOADONCE, *line.split()])
    eventually(lambda: len(list(Path("lake/events/_delta_log").glob("*.json"))) > 2)
    process.kill()
    process.wait()
    before = len(ids("lake/events"))
    assert 0 < before < 2000

    command(line)
    assert ids("lake/events") == list(range(2000))
    set_time("2099-01-01T00:00Z")
    assert scheduler.history("p")[1].status == "failed"
    scheduler.settle()
    assert [(run.status, "stopped" in run.error) for run in scheduler.history("p")] == [
        ("success", False),
        ("failed", True),
    ]


@pytest.fixture
def spread(deployment, monkeypatch):
    """A queued backfill of 12 files in 6 pages, 2 at a time."""
    monkeypatch.setattr(spreading, "PAGE_FILES", 2)
    monkeypatch.setattr(spreading, "PAGES_OUT_MAX", 2)
    monkeypatch.setattr(leases, "RETRY_SECONDS", 0)
    for number in range(12):
        deployment.upload_ids(f"old/2027-01-0{number % 3 + 1}/{number}.csv", [number])
    write("load.yml", "in: {type: azure_blob_storage, container: landing, path_prefix: 'old/${session_date}/'}")
    command("schedule create old load.yml --table old --no-watch")
    return Worker(Handlers(Path("pipelines"))), command_json(f"backfill old {RANGE} --queue")["id"]


def test_a_spread_backfill_lets_arrivals_through_and_outlives_lost_messages(deployment, spread, set_time):
    (worker, run_id), work = spread, queues.open_queue(queues.WORK)
    worker.deliver_one(queues.WORK)
    assert work.length() == 2
    deployment.events.send_message(deployment.upload_ids("new/a.csv", [99]))
    worker.deliver_one(queues.EVENTS)
    for _ in range(3):
        worker.deliver_one(queues.WORK)
    assert (deployment.ids("new"), len(deployment.ids("old")) < 12) == ([99], True)

    deployment.account.queue(queues.WORK).clear_messages()
    set_time("2099-01-01T00:00Z")
    worker.run_until_idle()
    done = command_json(f"job {run_id}")
    assert (done["status"], done["rows_loaded"], done["backfill"]["steps_done"]) == ("success", 12, 6)
    assert deployment.ids("old") == list(range(12))
    assert [(run["trigger"], run["rows_loaded"]) for run in command_json("schedule history landing/new")] == [
        ("arrival", 1)
    ]


def test_a_page_that_always_fails_fails_the_backfill_but_not_the_other_pages(deployment, spread, monkeypatch):
    run_pipeline, (worker, run_id) = spreading.run_pipeline, spread

    def failing(pipeline, files):
        if any(file.path.endswith("/0.csv") for file in files):
            raise LoadonceError("the service is away")
        return run_pipeline(pipeline, files=files)

    monkeypatch.setattr(spreading, "run_pipeline", failing)
    worker.run_until_idle()
    done = command_json(f"job {run_id}")
    assert (done["status"], done["rows_loaded"], len(deployment.ids("old"))) == ("failed", 10, 10)
