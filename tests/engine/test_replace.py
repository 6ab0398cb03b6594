import gzip
from pathlib import Path

import pytest
from deltalake import DeltaTable, Field

import loadonce
from loadonce.engine import planning, replacing
from tests.support.product import folder_config, ids, rows, write, write_ids

TABLE = "lake/events"
BROKEN = gzip.compress(b"id,n\n9,9\n")[:-6]


def run(mode="replace", source=None, **out):
    return loadonce.run(folder_config(mode=mode, source=source, **out))


def test_the_table_becomes_the_files_that_match_now_in_one_commit():
    write_ids("drop/a.csv", [1])
    write_ids("drop/b.csv", [2])
    run()
    DeltaTable(TABLE).alter.add_columns(Field("by_hand", "string"))
    version = DeltaTable(TABLE).version()
    Path("drop/a.csv").unlink()
    write_ids("drop/b.csv", [3])
    write_ids("drop/c.csv", [4])

    assert run().files_loaded == 2
    assert rows(TABLE) == [{"id": 3, "n": 3, "by_hand": None}, {"id": 4, "n": 4, "by_hand": None}]
    assert DeltaTable(TABLE).version() == version + 1
    assert loadonce.verify(folder_config(mode="replace")).findings == []


def test_unchanged_or_touched_files_leave_the_rows_alone():
    write_ids("drop/a.csv", [1])
    run()
    files = DeltaTable(TABLE).file_uris()

    assert (run().commits, run().files_skipped) == (0, 1)
    write_ids("drop/a.csv", [1], modified=5)
    assert run().files_loaded == 0
    assert DeltaTable(TABLE).file_uris() == files


def test_no_files_empties_the_table_only_if_allowed():
    write_ids("drop/a.csv", [1])
    run()
    Path("drop/a.csv").unlink()

    run()
    assert ids(TABLE) == [1]
    run(allow_empty=True)
    assert ids(TABLE) == []
    assert run(allow_empty=True).commits == 0


@pytest.mark.parametrize("options", [{}, {"mode": "replace_on_new_data", "all_new": True}])
def test_a_failed_file_stops_the_swap_until_it_is_mended(options):
    write_ids("drop/old.csv", [1])
    run(**options)
    Path("drop/old.csv").unlink()
    write_ids("drop/a.csv", [2])
    write("drop/b.csv", BROKEN)

    for _ in range(2):
        assert run(**options).files_failed == 1
        assert ids(TABLE) == [1]
    write_ids("drop/b.csv", [3])
    assert run(**options).is_complete
    assert ids(TABLE) == [2, 3]


@pytest.mark.parametrize("options", [{"mode": "replace_on_new_data"}, {"source": {"incremental": True}}])
def test_one_new_file_becomes_the_table_and_several_need_a_choice(options):
    for number in (1, 2):
        write_ids(f"drop/{number}.csv", [number])
        run(**options)
        assert ids(TABLE) == [number]
    write_ids("drop/1.csv", [1], modified=4e9)
    assert run(**options).files_loaded == 0

    write_ids("drop/3.csv", [3])
    write_ids("drop/4.csv", [4])
    with pytest.raises(loadonce.ConfigError, match=r"latest_only.*all_new"):
        run(**options)
    run(all_new=True, **options)
    assert ids(TABLE) == [3, 4]


def test_latest_only_goes_by_the_date_in_the_name_whatever_the_upload_order():
    def latest():
        return run("replace_on_new_data", latest_only=True)

    write_ids("drop/list_202701020300.csv", [2], modified=100)
    write_ids("drop/list_202701010300.csv", [1], modified=200)
    assert (latest().files_skipped, ids(TABLE)) == (1, [2])

    write_ids("drop/list_202612310300.csv", [0])
    assert (latest().files_loaded, latest().commits, ids(TABLE)) == (0, 0, [2])

    write("drop/list_202701030300.csv", BROKEN)
    assert (latest().files_failed, ids(TABLE)) == (1, [2])
    write_ids("drop/list_202701040300.csv", [4])
    assert (latest().is_complete, ids(TABLE)) == (True, [4])


def test_latest_only_goes_by_time_when_the_names_have_no_date():
    write_ids("drop/Wed.csv", [1], modified=100)
    write_ids("drop/Thu.csv", [2], modified=200)
    run("replace_on_new_data", latest_only=True)
    assert ids(TABLE) == [2]


@pytest.mark.parametrize("source", [{"total_file_count_limit": 5}, {"after_load": "delete", "settle_seconds": 1}])
def test_replace_refuses_what_would_hide_files_from_it(source):
    with pytest.raises(loadonce.ConfigError, match="would drop rows"):
        run(source=source)


@pytest.mark.parametrize(
    "options", [{}, {"mode": "replace_on_new_data"}, {"mode": "replace_on_new_data", "latest_only": True}]
)
def test_markers_and_strays_never_become_the_table(options):
    write_ids("drop/s_20270103.csv", [3], modified=1)
    write("drop/s_20270103.done", "")
    write("drop/s_20270103.csv.md5", "0123abcd  s_20270103.csv\n")
    assert (run(**options).is_complete, ids(TABLE)) == (True, [3])

    write("drop/s_20270103.csv", "")
    run(**options)
    write("drop/about.txt", "Note\nThese are the daily exports\n")
    assert "none of the table's columns" in run(**options).problems[0].reason
    assert ids(TABLE) == [3]

    Path("drop/about.txt").unlink()
    write_ids("drop/s_20270104.csv", [])
    assert (run(**options).is_complete, ids(TABLE)) == (True, [])


def test_once_a_file_is_new_the_others_are_read_only_to_load_them(monkeypatch):
    monkeypatch.setattr(replacing, "_SURVEY_BYTES", 1)
    for name in "abcd":
        write_ids(f"drop/{name}.csv", [1])
    run()
    loadonce.unload(TABLE, "d.csv")
    for name in "abcd":
        write_ids(f"drop/{name}.csv", [1, 2])
    compared, digests = [], planning.digests
    monkeypatch.setattr(planning, "digests", lambda *arguments: compared.append(1) or digests(*arguments))
    assert (run().files_loaded, ids(TABLE), len(compared)) == (3, [1, 1, 1, 2, 2, 2], 2)
