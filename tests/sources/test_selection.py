import os
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

import loadonce
from loadonce.config.urls import source_options
from loadonce.errors import ConfigError, FileChangedError
from loadonce.sources import names
from tests.support.places import opened, selected
from tests.support.product import write

TREE = ["2027/01/a.csv", "2027/01/day/b.csv", "2027/02/c.tsv", "2028/01/d.csv", "e.csv", "r1.csv", "r[1].csv"]


def deliver(place, *paths):
    for path in paths:
        place.put(path, b"x")


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("*.csv", [4, 5, 6]),
        ("**/*.csv", [0, 1, 3, 4, 5, 6]),
        ("202[0-9]/01/*", [0, 1, 3]),
        ("202?/*/*.csv", [0, 3]),
        ("2027/{01,02,03}/*.?sv", [0, 2]),
        ("2027/{01..02}", [0, 1, 2]),
        ("{2027,2027/01}/**", [0, 1, 2]),
        ("*/", [0, 1, 2, 3]),
        ("r[1].csv", [5, 6]),
        (r"r\[1\].csv", [6]),
    ],
)
def test_globs(place, glob, expected):
    deliver(place, *TREE)
    assert selected(place, path_glob=place.root + glob) == [TREE[index] for index in expected]
    with opened(place, path_glob=place.root + glob) as (_, selection):
        assert [n for n, path in enumerate(TREE) if selection.wants_path(place.root + path)] == expected


def test_a_glob_lists_only_its_fixed_prefixes(place):
    with opened(place, path_glob=place.root + "2027-01-{01,02}/hits/*") as (_, selection):
        assert selection.prefixes == [f"{place.root}2027-01-0{day}/hits/" for day in (1, 2)]


def test_hidden_and_temporary_files_are_left_but_data_is_not(place, caplog):
    data = ["_2027.csv", "_date=1/a.csv", "_temperatures.csv", "a.part.csv"]
    notes = [".a.csv", "_SUCCESS", "_committed_12", "_manifest.json", "_delta_log/0.json", ".git/a.csv"]
    deliver(place, *data, *notes, "a.TMP", "a.csv.filepart", "~$a.xlsx", "a.csv._COPYING_", "_old/a.csv")
    assert selected(place) == data
    assert [("_old/" in message) for message in caplog.messages] == [True]
    assert selected(place, path_prefix=place.root + "_old/") == ["_old/a.csv"]
    assert selected(place, path=place.root + ".a.csv") == [".a.csv"]


@pytest.mark.parametrize("place", ["file", "gcs", "ftp"], indirect=True)
@pytest.mark.parametrize("room", [0, 100])
def test_a_tables_data_files_are_not_input(place, monkeypatch, room):
    monkeypatch.setattr("loadonce.sources.tables._DEFERRED_MAX", room)
    data = ["a.parquet", "lake/t2/a.parquet", "t/notes.csv"]
    table = ["t/0.parquet", "t/_delta_log/0.json", "t/day=1/part.parquet"]
    deliver(place, *data, *table, "lake/t/a.parquet", "lake/t/_delta_log/0.json")
    assert selected(place) == data
    assert selected(place, path_glob=place.root + "**/*.parquet") == data[:2]
    assert selected(place, path=place.root + "lake/t") == ["lake/t/a.parquet"]
    with opened(place) as (source, selection):
        files = {name: source.stat(source.resolve(place.root + name)) for name in data + table}
        assert [name for name, file in files.items() if selection.wants(file)] == data


@pytest.mark.parametrize("place", ["file", "sftp", "ftp", "ftp-list"], indirect=True)
def test_a_link_does_not_double_a_file(place):
    deliver(place, "in/day/2027.csv", "elsewhere.csv")
    (place.folder / "in/latest.csv").symlink_to("day/2027.csv")
    (place.folder / "in/outer.csv").symlink_to("../elsewhere.csv")
    assert selected(place, path_prefix=place.root + "in/") == ["in/day/2027.csv", "in/outer.csv"]
    assert selected(place, path_glob=place.root + "in/*.csv") == ["in/latest.csv", "in/outer.csv"]
    assert selected(place, path=place.root + "in/latest.csv") == ["in/latest.csv"]
    assert selected(place, paths=[place.root + "in/latest.csv", place.root + "in/day"]) == ["in/day/2027.csv"]
    config = {"in": {**place.options, "path_prefix": place.root + "in/"}, "out": {"path": "table"}}
    assert [loadonce.run(config).files_loaded for _ in range(2)] == [2, 0]


@pytest.mark.parametrize("place", ["file", "sftp", "ftp", "ftp-list"], indirect=True)
def test_links_by_absolute_path_and_to_folders(place, caplog):
    deliver(place, "in/day/2027.csv", "elsewhere/other.csv")
    (place.folder / "in/latest.csv").symlink_to(place.folder / "in/day/2027.csv")
    (place.folder / "in/today").symlink_to("day")
    assert (selected(place, path_prefix=place.root + "in/"), caplog.messages) == (["in/day/2027.csv"], [])
    (place.folder / "in/more").symlink_to("../elsewhere")
    assert selected(place, path_prefix=place.root + "in/") == ["in/day/2027.csv"]
    assert ["in/more is a link to a folder" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("place", ["sftp", "ftp", "ftp-list"], indirect=True)
def test_a_link_in_a_folder_that_is_reached_through_a_link(place):
    deliver(place, "real/2027.csv")
    (place.folder / "real/latest.csv").symlink_to("2027.csv")
    (place.folder / "in").symlink_to("real")
    assert selected(place, path_prefix="in/") == selected(place, path="in") == ["in/2027.csv"]


@pytest.mark.parametrize("place", ["file", "gcs"], indirect=True)
def test_readmes_and_checksums_are_left_with_a_warning_unless_named(place, caplog):
    data = ["a.csv", "not-readme.txt", "readme.csv"]
    deliver(place, *data, "README.txt", "d/Readme.md", "a.csv.md5", "a.csv.SHA256", "SHA256SUMS")
    assert selected(place) == data
    assert sorted("checksums are" in message for message in caplog.messages) == [False, True]
    assert selected(place, path_glob=place.root + "*.txt") == ["not-readme.txt"]
    assert selected(place, path=place.root + "README.txt") == ["README.txt"]
    assert selected(place, path_glob=place.root + "*.md5") == ["a.csv.md5"]


def test_starting_points_and_patterns(place):
    deliver(place, "a.csv", "b.csv", "c.tsv")
    os.utime(place.folder / "a.csv", (1e9, 1e9))
    assert selected(place, last_path=place.root + "b.csv") == ["c.tsv"]
    assert selected(place, path_match_pattern=r"\.csv$") == ["a.csv", "b.csv"]
    assert selected(place, last_modified_time="2001-09-09T01:46:40.000Z") == ["a.csv", "b.csv", "c.tsv"]
    by_time = {"use_modified_time": True, "last_modified_time": "2001-09-09T01:46:41Z", "last_path": "/z"}
    assert selected(place, **by_time) == ["b.csv", "c.tsv"]


@pytest.mark.parametrize(("marker", "name"), [("_OK", "_OK"), ("{name}.ok", "a.csv.ok"), ("{stem}.ok", "a.ok")])
def test_a_file_waits_for_a_marker_that_is_not_older(place, marker, name):
    for delivery, expected in (("a.csv", []), (name, ["a.csv"]), ("a.csv", [])):
        deliver(place, delivery)
        assert selected(place, completion_marker=marker) == expected
        with opened(place, completion_marker=marker) as (source, selection):
            assert selection.wants(source.stat(place.root + "a.csv")) == bool(expected)


def test_a_file_waits_to_settle(place):
    deliver(place, "old.csv")
    write(place.folder / "new.csv", "x")
    with opened(place, settle_seconds=600) as (_, selection):
        assert [file.path for file in selection.files()] == [place.root + "old.csv"]
        assert selection.unsettled == 1


def test_moved_files_are_not_input_and_keep_apart(place):
    deliver(place, "day/a.csv.gz", "done/day/a.csv.gz")
    with opened(place, after_load="move", move_to=place.root + "done", settle_seconds=1) as (_, selection):
        (file,) = selection.files()
        assert Path(selection.destination(file)).match("done/day/a-????????.csv.gz")


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"after_load": "delete"}, "completion_marker or settle_seconds"),
        ({"after_load": "move", "settle_seconds": 1}, "move_to"),
        ({"after_load": "move", "settle_seconds": 1, "move_to": "/"}, "beside or below"),
        ({"path_match_pattern": "*.csv"}, "path_glob"),
        ({"path": "a", "path_glob": "b"}, "one of"),
    ],
)
def test_unsafe_options_are_refused(place, options, remedy):
    with pytest.raises((ValidationError, ConfigError), match=remedy):
        selected(place, **options)


def test_every_spelling_of_a_folder_gives_one_identity(place):
    write("drop/a.csv", "x")
    write("drop2/b.csv", "x")
    Path("link").symlink_to("drop")
    Path("drop/loop").symlink_to(".")
    for text in ("drop", "drop/", "./drop2/../drop", "link", "link/*.csv", "link/a.csv", Path("drop").resolve()):
        with opened(place, **source_options(str(text)), follow_symlinks=True) as (_, selection):
            assert [file.path for file in selection.files()] == [str(Path("drop/a.csv").resolve())]


def test_a_rewrite_that_restores_size_and_time_is_a_change(place):
    deliver(place, "a.csv")
    path = place.folder / "a.csv"
    with opened(place) as (source, selection):
        (file,), before = selection.files(), path.stat()
        time.sleep(0.02)
        os.utime(write(path, "y"), ns=(before.st_atime_ns, before.st_mtime_ns))
        with pytest.raises(FileChangedError):
            source.read(file)


@given(st.binary(max_size=12).filter(lambda name: b"\xee" not in name))
def test_any_name_becomes_storable_text_and_back(name):
    assert names.encode(names.decode(name).encode().decode()) == name
