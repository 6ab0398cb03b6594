import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import islice
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadonce import queues
from loadonce.config.schedule import Schedule
from loadonce.engine.dispatch.handlers import Handlers
from loadonce.engine.dispatch.worker import Worker
from loadonce.engine.operations import execution, runs
from loadonce.errors import ConfigError
from tests.support.operating import DATED, FOLDER, Scheduler
from tests.support.product import ids, write, write_ids


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 2 * * *", "2027-03-13T00:00-05:00", ["13T02:30-05:00", "14T03:00-04:00", "15T02:30-04:00"]),
        ("30 1 * * *", "2027-11-06T00:00-04:00", ["06T01:30-04:00", "07T01:30-04:00", "08T01:30-05:00"]),
        ("@hourly", "2027-11-07T00:30-04:00", ["07T01:00-04:00", "07T01:00-05:00", "07T02:00-05:00"]),
        ("@hourly", "2027-03-14T00:30-05:00", ["14T01:00-05:00", "14T03:00-04:00", "14T04:00-04:00"]),
        ("@monthly", "2027-01-31T00:00-05:00", ["01T00:00-05:00", "01T00:00-05:00", "01T00:00-04:00"]),
    ],
)
def test_daylight_saving_neither_skips_nor_repeats_a_tick(set_time, cron, start, expected):
    write_ids("drop/a.csv", [1])
    set_time(start)
    Scheduler().save("p", FOLDER, schedule={"cron": cron, "timezone": "America/New_York"})
    for count in (1, 2, 3):
        set_time(Scheduler().overview("p").next_run.isoformat())
        Scheduler().settle()
        Scheduler().settle()
        assert [time[8:] for time, _ in Scheduler().ticks("p")] == expected[:count]


@settings(max_examples=150)
@given(
    st.sampled_from(["30 1 * * *", "15,45 1-2 * * *", "*/20 * * * *", "@hourly", "@daily"]),
    st.sampled_from([("America/New_York", "2027-11-07T05:00Z"), ("Australia/Lord_Howe", "2027-04-03T14:30Z")]),
    st.integers(-7200, 7200),
)
def test_ticks_are_the_same_from_wherever_they_are_counted(cron, change, offset):
    schedule, moment = Schedule(cron=cron, timezone=change[0]), datetime.fromisoformat(change[1]).timestamp()
    from_afar = (tick.timestamp() for tick in schedule.ticks(moment - 3 * 86400))
    expected = list(islice((time for time in from_afar if time > moment + offset), 4))
    assert [tick.timestamp() for tick in islice(schedule.ticks(moment + offset), 4)] == expected


def test_missed_ticks_catch_up_in_order_each_with_its_own_date(set_time, scheduler):
    set_time("2027-01-01T12:00+09:00")
    scheduler.save("p", DATED, schedule={"cron": "@daily", "timezone": "Asia/Tokyo", "delay": "2h"})
    for day in (2, 4, 5):
        write_ids(f"drop/2027-01-0{day}/a.csv", [day])
    set_time("2027-01-05T01:59+09:00")
    scheduler.settle()

    statuses = ["success", "no_files", "success"]
    assert scheduler.ticks("p") == [(f"2027-01-0{day}T00:00+09:00", each) for day, each in enumerate(statuses, 2)]
    assert ids("lake/events") == [2, 4]
    assert [time.day for time in scheduler.overview("p").times_without_files] == [3]

    write_ids("drop/2027-01-03/a.csv", [3])
    scheduler.start("p", at="2027-01-03")
    set_time("2027-01-05T02:00+09:00")
    scheduler.settle()
    assert (ids("lake/events"), scheduler.overview("p").times_without_files) == ([2, 3, 4, 5], [])


class Died(BaseException):
    pass


def die(*_, **__):
    raise Died


@pytest.mark.parametrize("place", [(runs, "add"), (Scheduler, "_hand_over"), (execution, "run_pipeline")])
def test_a_tick_whose_runner_died_is_run_before_the_next(set_time, monkeypatch, place):
    set_time("2027-01-01T23:00Z")
    Scheduler().save("p", DATED, schedule={"cron": "@daily"})
    for day in (2, 3):
        write_ids(f"drop/2027-01-0{day}/a.csv", [day])
    set_time("2027-01-03T00:00Z")
    with monkeypatch.context() as patch, pytest.raises(Died):
        patch.setattr(*place, die)
        Scheduler().settle()

    set_time("2027-01-03T00:02Z")
    Scheduler().settle()
    assert Scheduler().ticks("p") == [(f"2027-01-0{day}T00:00+00:00", "success") for day in (2, 3)]
    assert ids("lake/events") == [2, 3]


def test_a_tick_that_always_kills_its_runner_fails_and_lets_the_next_run(set_time, monkeypatch):
    set_time("2027-01-01T23:00Z")
    Scheduler().save("p", FOLDER, schedule={"cron": "@daily"})
    monkeypatch.setattr(execution, "run_pipeline", die)
    for minute in range(execution.ATTEMPTS_MAX):
        set_time(f"2027-01-02T00:{minute}0Z")
        with pytest.raises(Died):
            Scheduler().settle()
    set_time("2027-01-02T01:00Z")
    Scheduler().settle()

    found = Scheduler().overview("p")
    assert (found.health, found.next_run.day, "memory" in found.last_run.error) == ("failed", 3, True)


@pytest.mark.parametrize(("skip_missed", "hours"), [(False, ["01", "02", "03"]), (True, ["03"])])
def test_a_paused_pipeline_catches_up_unless_told_not_to(set_time, scheduler, skip_missed, hours):
    write_ids("drop/a.csv", [1])
    set_time("2027-01-01T00:30Z")
    scheduler.save("p", FOLDER, schedule={"cron": "@hourly"})
    scheduler.pause("p")
    set_time("2027-01-01T02:30Z")
    scheduler.settle()
    assert (scheduler.ticks("p"), scheduler.overview("p").health) == ([], "paused")

    scheduler.resume("p", skip_missed=skip_missed)
    set_time("2027-01-01T03:00Z")
    scheduler.settle()
    assert [time[11:13] for time, _ in scheduler.ticks("p")] == hours


def test_a_new_schedule_starts_now_and_not_in_the_past(set_time, scheduler):
    write_ids("drop/a.csv", [1])
    set_time("2027-01-02T00:00Z")
    scheduler.save("p", FOLDER, schedule={"cron": "@monthly"})
    set_time("2027-01-20T00:30Z")
    scheduler.update("p", schedule={"cron": "@hourly"})
    set_time("2027-01-20T01:00Z")
    scheduler.settle()
    assert scheduler.ticks("p") == [("2027-01-20T01:00+00:00", "success")]


def test_a_tick_with_a_missing_secret_fails_aloud(set_time, scheduler):
    set_time("2027-01-01T23:00Z")
    source = "in: {type: ftp, host: 127.0.0.1, port: '${env:UNSET_PORT}', path_prefix: /}\n"
    write("pipelines/p.yml", source + "out: {table: t}\nschedule: {cron: '@daily'}")
    scheduler.settle()
    set_time("2027-01-02T00:00Z")
    scheduler.settle()
    (run,) = scheduler.history("p")
    assert (run.status, "UNSET_PORT" in run.error) == ("failed", True)


@pytest.mark.parametrize(
    "schedule",
    [
        *({"cron": cron} for cron in ("* * * *", "0 0 0 * * *", "61 * * * *", "0 0 31 2 *", "@often")),
        *({"timezone": "Tokyo"}, {"delay": "-5"}, {"expect_every": "0"}, {"expect_every": "soon"}),
    ],
)
def test_a_wrong_schedule_is_refused(scheduler, schedule):
    with pytest.raises(ConfigError, match=f"schedule.{next(iter(schedule))}"):
        scheduler.save("p", FOLDER, schedule=schedule)
    assert scheduler.overviews() == []


def test_two_schedulers_on_azurite_fire_each_tick_once(deployment, set_time, monkeypatch):
    source = "in: {type: azure_blob_storage, container: landing, path_prefix: 'days/${session_date}'}\n"
    set_time("2027-01-01T12:00Z")
    Scheduler().save("days", source + "out: {table: days}", schedule={"cron": "@daily"})
    for day in range(2, 10):
        deployment.upload_ids(f"days/2027-01-0{day}.csv", [day])
    loads, load, together = [], execution.load, threading.Barrier(2, timeout=60)
    monkeypatch.setattr(
        execution, "load", lambda attempt, *rest: loads.append(attempt.run.scheduled.day) or load(attempt, *rest)
    )
    workers = [Worker(Handlers(Path("pipelines"))) for _ in range(2)]

    def serve(worker):
        together.wait()
        worker.run_until_idle()

    for day in (2, 3, 4, 4, 8):
        set_time(f"2027-01-0{day}T00:00Z")
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(serve, workers))

    assert loads == [run.scheduled.day for run in Scheduler().history("days")[::-1]] == list(range(2, 9))
    # The file for the 9th is there, but a scheduled pipeline is not swept.
    assert deployment.ids("days") == list(range(2, 9))
    assert queues.open_queue(queues.WORK).length() == 0
