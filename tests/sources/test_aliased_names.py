"""An alias changes what is stored of a name, and nothing that the name decides."""

import gzip
import json
import os
import zipfile
from pathlib import Path

import pytest

import loadonce
from loadonce import redaction
from loadonce.manifest import home
from tests.support.product import cli, ids, rows, write, write_ids

THEN = 1_700_000_000


@pytest.fixture
def config(monkeypatch):
    # Such common words would otherwise stay masked in the messages of later tests.
    monkeypatch.setattr(redaction, "_secrets", frozenset())

    def build(secret, source=None, filters=(), **out):
        monkeypatch.setenv("LOADONCE_SECRET_NAME", secret)
        redaction.aliased.clear()
        # Stands for a user, port or password that happens to occur in the names.
        source = {"type": "file", "path_prefix": "in/", "path_match_pattern": ".|${secret:name}", **(source or {})}
        return str(write("load.yml", json.dumps({"in": source, "filters": filters, "out": {"path": "table", **out}})))

    return build


def deliver(*names):
    for number, name in enumerate(names, 1):
        write_ids(f"in/{name}", [number], THEN)


def test_a_filter_sees_the_real_name_and_its_errors_do_not_show_it(config):
    deliver("acme_20270101.csv", "acme_latest.csv", "other_20270102.csv")
    query = "SELECT id, strptime(_file_name, 'acme_%Y%m%d.csv')::DATE::TEXT AS d FROM t WHERE _file_name LIKE 'acme%'"
    settings = config("acme", filters=[{"type": "sql", "query": query}], partition_by=["d"])
    assert loadonce.preview(settings).rows.to_pylist() == [{"id": 1, "d": "2027-01-01"}]
    loadonce.run(settings)
    assert rows("table") == [{"id": 1, "d": "2027-01-01"}]
    (failed,) = loadonce.files(settings, state="failed")
    assert ("_latest.csv" in failed.error, "acme" in failed.error) == (True, False)


@pytest.mark.parametrize("batches", [[["2027-12", "2028-01"]], [["2027-12"], ["2028-01"]], [["2028-01"], ["2027-12"]]])
def test_changes_of_one_time_go_by_their_real_paths(config, batches):
    for names in batches:
        for name in names:
            os.utime(write(f"in/{name}.csv", f"id,n\n1,of {name}\n"), (THEN, THEN))
        loadonce.run(config("2027", mode="merge", keys=["id"]))
    assert rows("table") == [{"id": 1, "n": "of 2028-01"}]
    redaction.aliased.clear()
    assert loadonce.verify("table").findings == []


@pytest.mark.parametrize("snapshot, expected", [("2027-full.csv", [1, 2]), ("2029-full.csv", [1])])
def test_a_snapshot_removes_what_comes_before_its_real_path(config, snapshot, expected):
    deliver(snapshot, "2028-change.csv")
    loadonce.run(config(snapshot[:4], mode="merge", keys=["id"], snapshot_pattern="full"))
    assert ids("table") == expected


@pytest.mark.parametrize("secret", ["part", "0001", "full"])
def test_the_parts_of_a_snapshot_stay_together(config, secret):
    deliver("full-part-0001.csv", "full-part-0002.csv")
    loadonce.run(config(secret, mode="merge", keys=["id"], snapshot_pattern="full"))
    assert ids("table") == [1, 2]


def test_the_latest_file_is_told_by_its_real_date(config):
    write_ids("in/20270102.csv", [2], THEN)
    write_ids("in/20270101.csv", [1], THEN + 60)
    loadonce.run(config("2027", mode="replace_on_new_data", latest_only=True))
    assert ids("table") == [2]


def test_a_limit_takes_the_first_real_paths(config):
    deliver("2027-12.csv", "2028-01.csv")
    loadonce.run(config("2027", {"total_file_count_limit": 1}))
    assert ids("table") == [1]


def test_a_hidden_ending_still_tells_the_format(config):
    write("in/a.jsonl", 'busy\n{"id": 1}\n')
    result = loadonce.run(config("json"))
    assert (rows("table"), result.rows_rejected) == ([{"id": 1}], 1)


def test_patterns_match_real_names(config):
    deliver("2027-01.csv", "2027-02.csv", "2028-01.csv")
    loadonce.run(config("2027"))
    assert loadonce.reload(config("2027"), "202*-01.csv").files_loaded == 2
    cli("unload", config("2027"), "202?-01.csv")
    assert ids("table") == [2]


@pytest.mark.parametrize("has_secret", [True, False])
def test_a_pattern_never_matches_the_letters_of_an_alias(config, monkeypatch, has_secret):
    deliver("data-01.csv", "data-04.csv", "data-05.csv", "data-06.csv")
    loadonce.run(config("data"))
    last = list(loadonce.files("table"))[-1].file
    if not has_secret:
        monkeypatch.delenv("LOADONCE_SECRET_NAME")
    for pattern, left in (("*4*.csv", [1, 3, 4]), (last, [1, 3]), ("data-05.csv", [1])):
        redaction.aliased.clear()
        loadonce.unload("table", pattern)
        assert ids("table") == left


def test_rejects_are_found_by_the_real_name(config):
    write("in/acme.csv", "id,n\n1,1\n2,2,2\n")
    loadonce.run(config("acme"))
    assert len(list(loadonce.rejects("table", containing="acme.csv"))) == 1


def test_the_clock_is_read_in_the_real_folder(config, monkeypatch):
    deliver("acme_1.csv")
    folders = []
    monkeypatch.setattr("loadonce.engine.disposal.time_in", lambda _, folder: folders.append(folder))
    loadonce.run(config("in/acme", {"after_load": "delete", "settle_seconds": 1}))
    assert [folder[-4:] for folder in folders] == ["/in/"]


@pytest.mark.parametrize("extra", [False, True])
def test_a_secret_in_the_name_of_an_archive_member_is_masked(config, extra):
    with zipfile.ZipFile(write("in/a.zip", b""), "w") as archive:
        archive.writestr("acme_1.csv", "id,n\n1,1\n2,2,2\n")
        archive.writestr("acme_2.csv", "id,n\n3,3\n")
    settings = config("acme", {"parser": {"type": "csv", "allow_extra_columns": extra}})
    done = cli("run", settings, status=0 if extra else 3)
    shown = done.stdout + done.stderr + str(list(loadonce.rejects(settings)))
    assert ("***_1.csv" in shown, "acme" in shown) == (True, False)


@pytest.mark.parametrize("out", [{}, {"partition_by": ["n"]}, {"mode": "merge", "keys": ["id"]}, {"mode": "replace"}])
def test_a_secret_in_the_tables_own_path_is_stored_nowhere(config, out):
    settings = config("hunter22", path="lake/${secret:name}/table", **out)
    cli("schedule", "create", "nightly", settings)
    for number in (1, 2):
        write(f"in/{number}.csv", f"id,n\n{number},a\nbad,row,here\n3,b\n")
        done = cli("run", "nightly", status=3)
        assert "hunter22" not in done.stdout + done.stderr
    cli("maintain", settings)
    assert {1, 2, 3} == set(ids("lake/hunter22/table"))
    for path in filter(Path.is_file, [*Path("lake").rglob("*"), *home().rglob("*")]):
        content = path.read_bytes()
        assert b"hunter22" not in (gzip.decompress(content) if path.suffix == ".gz" else content), path


def test_a_backfill_with_no_secret_follows_the_tables_aliases_on_every_date(config):
    deliver("2027-01-01/acme.csv", "2027-01-02/acme.csv")
    loadonce.run(config("acme"))
    write("plain.yml", "in: {type: file, path_prefix: 'in/${session_date}/'}\nout: {path: table}")
    write_ids("in/2027-01-03/acme.csv", [3])
    cli("backfill", "plain.yml", "--from", "2027-01-01", "--to", "2027-01-03")
    assert ids("table") == [1, 2, 3]
    assert "acme" not in str(loadonce.query("table", "SELECT _source_file FROM t").to_pylist())
