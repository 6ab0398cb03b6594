"""`settle_seconds` compares a server's times with this machine's clock, and the two may disagree."""

import os
import time

import pytest

import loadonce
from loadonce import clock
from loadonce.errors import FileUnavailableError
from tests.support.places import selected
from tests.support.product import ids, write_ids

HOUR = 3600


@pytest.fixture
def ahead(monkeypatch):
    """Sets this machine's clock ahead of the server's."""
    return lambda seconds: monkeypatch.setattr(clock, "now", lambda: time.time() + seconds)


def run(place, **options):
    source = {**place.options, "path_prefix": place.root + "in/", "settle_seconds": 300, **options}
    return loadonce.run({"in": source, "out": {"path": "table"}})


def left(place):
    return sorted(os.listdir(place.folder / "in"))  # noqa: PTH208


@pytest.mark.parametrize("action", [{"after_load": "delete"}, {"after_load": "move", "move_to": "in/../done"}])
@pytest.mark.parametrize("place", ["file", "sftp", "ftp", "ftp-list", "hdfs"], indirect=True)
def test_an_upload_that_only_looks_old_is_not_taken_away(place, ahead, action):
    ahead(24 * HOUR)
    action = {name: value.replace("in/", place.root + "in/") for name, value in action.items()}
    write_ids(place.folder / "in/finished.csv", [1], modified=time.time() - HOUR)
    write_ids(place.folder / "in/arriving.csv", [2], modified=time.time() - 100)
    assert "1 loaded file: the source" in run(place, **action).notes[0]
    assert left(place) == ["arriving.csv"]

    write_ids(place.folder / "in/arriving.csv", [2, 3], modified=time.time() - 600)
    assert (run(place, **action).notes, left(place), ids("table")) == ([], [], [1, 2, 3])


@pytest.mark.parametrize("place", ["sftp"], indirect=True)
def test_where_nothing_may_be_written_a_file_must_stay_unchanged_after_its_load(place, ahead, monkeypatch):
    def refuse(*_):
        raise FileUnavailableError("Permission denied.")

    monkeypatch.setattr("loadonce.sources.sftp.SftpFiles._write", refuse)
    write_ids(place.folder / "in/a.csv", [1], modified=time.time() - HOUR)
    for seconds, expected in ((0, ["a.csv"]), (200, ["a.csv"]), (400, [])):
        ahead(seconds)
        run(place, after_load="delete")
        assert left(place) == expected


@pytest.mark.parametrize("place", ["ftp"], indirect=True)
def test_files_from_the_future_wait_with_a_warning(place, ahead, caplog):
    ahead(-9 * HOUR)
    for name in "ab":
        write_ids(place.folder / f"{name}.csv", [1], modified=time.time() - HOUR)
    assert selected(place, settle_seconds=300) == []
    assert ["8.0 hours in the future" in message for message in caplog.messages] == [True]
