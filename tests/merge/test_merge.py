import json
import os
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, Field, write_deltalake

import loadonce
from loadonce.engine.merging import outcome, slices
from tests.support.product import folder_config, rows, write

TABLE = "lake/events"


def deliver(name, content, modified=None):
    if not isinstance(content, str):
        content = "".join(json.dumps(record) + "\n" for record in content)
    path = write(f"drop/{name}", content)
    if modified is not None:
        os.utime(path, (modified, modified))


def merge(keys=("id",), **out):
    return loadonce.run(folder_config(mode="merge", keys=list(keys), **out))


def table(*columns):
    return sorted((tuple(row[name] for name in columns or ("id", "v")) for row in rows(TABLE)), key=str)


def test_the_last_change_of_a_key_wins_and_null_is_a_key():
    deliver("b.csv", "a,b,v\n1,x,old\n1,,old\n,,old\n1,x,new\n", modified=1)
    merge(["a", "b"])
    deliver("a.csv", "a,b,v\n,,new\n,x,new\n", modified=2)
    merge(["A", "B"])
    assert table("a", "b", "v") == [(1, "x", "new"), (1, None, "old"), (None, "x", "new"), (None, None, "new")]


@pytest.mark.parametrize("words", ["I U D T", "c u d t", "Insert update DELETE truncate"])
def test_operations(words):
    insert, update, delete, truncate = words.split()
    deliver("1.csv", f"op,id,v\n{insert},1,a\n{insert},2,b\n")
    merge(op_column="op")
    deliver("2.csv", f"op,id,v\n{update},1,c\n{delete},2,\n{delete},9,\nwhat,3,x\n")
    assert "'what'" in merge(op_column="op").problems[0].reason
    assert rows(TABLE) == [{"id": 1, "v": "c"}]

    deliver("3.csv", f"op,id,v\n{truncate},,\n")
    merge(op_column="op")
    assert rows(TABLE) == []


def test_a_late_older_change_neither_overwrites_nor_resurrects():
    deliver("new.csv", "op,id,seq,v\nU,1,10,new\nD,2,11,\n")
    merge(op_column="op", order_by="seq")
    deliver("late.csv", "op,id,seq,v\nU,1,9,old\nI,2,2,old\nI,3,3,kept\n")
    merge(op_column="op", order_by="seq")
    assert table() == [(1, "new"), (3, "kept")]


def test_an_absent_column_is_unchanged_and_a_null_sets_null():
    deliver("1.csv", "id,v,w\n1,a,x\n2,b,y\n3,c,z\n")
    merge()
    deliver("2.jsonl", [{"id": 1, "v": "A"}, {"id": 2, "w": None}, {"id": 4, "w": "new"}])
    deliver("3.csv", "id,w\n3,Z\n")
    merge()
    assert table("id", "v", "w") == [(1, "A", "x"), (2, "b", None), (3, "c", "Z"), (4, None, "new")]


def test_a_renamed_column_that_is_absent_is_unchanged():
    config = folder_config(mode="merge", keys=["id"]) | {"filters": [{"type": "rename", "columns": {"v": "value"}}]}
    deliver("1.jsonl", [{"id": 1, "v": "a", "w": "x"}, {"id": 2, "v": "b", "w": "x"}])
    loadonce.run(config)
    deliver("2.jsonl", [{"id": 1, "w": "y"}, {"id": 2, "v": None, "w": "y"}])
    loadonce.run(config)
    assert table("id", "value", "w") == [(1, "a", "y"), (2, None, "y")]


def test_a_key_change_carries_the_row_along():
    deliver("1.csv", "id,v,w\n007,a,x\n12,b,y\n")
    merge(old_keys=["old_id"])
    deliver("2.csv", "id,old_id,v\n13,12,moved\n14,13,again\n12,007,taken\n")
    merge(old_keys=["old_id"])
    assert rows(TABLE) == [{"id": "14", "v": "again", "w": "y"}, {"id": "12", "v": "taken", "w": "x"}]


@pytest.mark.parametrize("wrapped", [False, True])
def test_debezium(wrapped):
    def event(op, lsn, before, after):
        payload = {"before": before, "after": after, "source": {"lsn": lsn}, "op": op, "ts_ms": 1}
        return (
            {"schema": {"type": "struct", "name": "shop.orders.Envelope"}, "payload": payload} if wrapped else payload
        )

    deliver(
        "2.jsonl",
        [event("u", 4, {"id": 1, "v": "a"}, {"id": 5, "v": "b"}), event("d", 5, {"id": 2, "v": "x"}, None), None],
    )
    assert merge(order_by="source.lsn").is_complete
    deliver("1.jsonl", [event("r", n, None, {"id": n, "v": "a"}) for n in (1, 2, 3)])
    assert merge(order_by="source.lsn").is_complete
    assert table() == [(3, "a"), (5, "b")]


def test_a_snapshot_replaces_the_table_before_its_changes_apply():
    options = {"snapshot_pattern": "full", "op_column": "op"}
    deliver("changes_1.csv", "op,id,v\nI,1,stale\n", modified=1)
    deliver("changes_3.csv", "op,id,v\nU,2,changed\n", modified=30)
    merge(**options)
    deliver("full/part-0.csv", "id,v\n2,b\n", modified=20)
    merge(**options)
    deliver("full/part-1.csv", "id,v\n3,c\n", modified=40)
    deliver("changes_2.csv", "op,id,v\nI,4,stale\n", modified=2)
    assert "1 rows come before" in merge(**options).notes[0]
    assert table() == [(2, "changed"), (3, "c")]

    for day in (5, 6):
        deliver("full.csv", f"id,v\n{day},daily\n", modified=day * 10)
        merge(**options)
        assert table() == [(day, "daily")]
    deliver("full.csv", "id,v\n7,added\n", modified=70)
    merge(truncate_on_snapshot=False, **options)
    assert table() == [(6, "daily"), (7, "added")]


def test_unload_undoes_a_files_changes():
    deliver("1.csv", "op,id,v\nI,1,a\nI,2,b\n")
    merge(op_column="op")
    deliver("wrong.csv", "op,id,v\nU,1,wrong\nD,2,\nI,3,wrong\n")
    merge(op_column="op")

    loadonce.unload(TABLE, "wrong.csv")
    assert table() == [(1, "a"), (2, "b")]


def test_values_that_no_file_brought_survive_changes_late_ones_too():
    write_deltalake(TABLE, pa.table({"id": [1, 2], "v": ["theirs", "theirs"], "w": ["x", "y"]}))
    DeltaTable(TABLE).alter.add_columns(Field("seq", "long"))
    deliver("2.csv", "id,old_id,seq\n3,1,20\n")
    merge(order_by="seq", old_keys=["old_id"])
    deliver("1.csv", "id,v,seq\n1,ours,10\n")
    merge(order_by="seq", old_keys=["old_id"])

    assert table("id", "v", "w") == [(2, "theirs", "y"), (3, "ours", "x")]
    with pytest.raises(loadonce.LoadonceError, match="cannot be undone"):
        loadonce.unload(TABLE, "1.csv")


def test_a_row_moves_between_partitions():
    deliver("1.csv", "id,at,v\n1,2027-01-01T00:00:00Z,a\n2,2027-01-01T00:00:00Z,b\n")
    merge(time_column="at")
    deliver("2.jsonl", [{"id": 1, "at": "2027-01-05T00:00:00Z"}, {"id": 2, "v": "B"}])
    merge(time_column="at")
    assert [(key, value, day.day) for key, value, day in table("id", "v", "at_day")] == [(1, "a", 5), (2, "B", 1)]


def test_a_file_without_the_key_or_order_fails():
    deliver("1.csv", "identifier,seq,v\n1,1,a\n")
    deliver("2.csv", "id,v\n1,a\n")
    reasons = [problem.reason for problem in merge(order_by="seq").problems]
    assert "no id" in reasons[0] and "no seq" in reasons[1]


def test_other_keys_or_an_append_are_refused():
    deliver("1.csv", "id,v\n1,a\n")
    merge()
    deliver("2.csv", "id,v\n1,b\n")
    with pytest.raises(loadonce.ConfigError, match="was merged with keys"):
        merge(["v"])
    with pytest.raises(loadonce.ConfigError, match="would double"):
        loadonce.run("drop", TABLE)


def test_the_change_log_stays_few_files_through_widening_and_upkeep():
    for number in range(36):
        deliver(f"{number}.csv", f"id,seq,v\n{number % 3},{number + 1},{number if number < 30 else number + 0.5}\n")
        merge(order_by="seq")
    loadonce.maintain(TABLE, retention_hours=0, orphan_hours=0)
    assert len(list(Path(TABLE, "_loadonce/changes").iterdir())) < 10

    loadonce.unload(TABLE, "3?.csv")
    assert table() == [(0, 27), (1, 28), (2, 29)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("9", "010"),
        ("0/9", "0/10"),
        ("0000002a:000001a0", "0000002a:00000200"),
        ("mysql-bin.000003:999", "mysql-bin.000003:1000"),
        ("2026-01-09T09:00:00.250000001Z", "2026-01-09T09:00:00.5Z"),
        ("2026-01-09T09:00:00Z", "2026-01-09T09:00:00.000000001Z"),
        ("2026/1/9 9:00", "2026/1/10 9:00"),
    ],
)
def test_an_order_that_is_text_sorts_by_value(old, new):
    deliver("a.csv", f"id,seq,v\n1,{new},new\n1,{old},old\n1,unknown,junk\n")
    assert merge(order_by="seq").rows_rejected == 1
    assert table() == [(1, "new")]


def test_an_order_of_ambiguous_dates_is_refused():
    deliver("a.csv", "id,at,v\n1,1/9/2026 9:00,old\n1,1/10/2026 9:00,new\n")
    assert "date_order" in merge(order_by="at").problems[0].reason


@pytest.mark.parametrize("arrival", ["12", "21"])
def test_a_later_snapshot_wins_although_its_last_changed_row_is_gone(arrival):
    for number in arrival:
        deliver(f"full{number}.csv", "id,seq,v\n1,1,a\n" + "2,2,b\n" * (number == "1"), modified=int(number))
        merge(order_by="seq", snapshot_pattern="full")
    assert table() == [(1, "a")]


@pytest.mark.parametrize(
    "name",
    [
        "full/part-0000{part}-{day}.csv",
        "full/part-0000{part}-tid-5-0123456{day}-89ab-cdef-0123-456789abcdef-7{part}-1-c000.csv",
        "full/{day}/LOAD0000000{part}.csv",
        "full/{day}_000{part}_part_00",
    ],
)
def test_the_parts_of_one_snapshot_are_told_from_the_next(name):
    for day, keys in ((1, [1, 2, 3]), (2, [4, 5])):
        for part, key in enumerate(keys):
            deliver(name.format(day=day, part=part), f"id,v\n{key},a\n", modified=day)
        merge(snapshot_pattern="/full/")
        assert table("id") == [(key,) for key in keys]


def test_the_folders_above_the_source_make_no_file_a_snapshot():
    for key in (1, 2):
        write(f"full/drop/{key}.csv", f"id,v\n{key},a\n")
    source = {"path_prefix": f"{Path.cwd()}/full/drop/"}
    loadonce.run(folder_config(source=source, mode="merge", keys=["id"], snapshot_pattern="/full/"))
    assert table("id") == [(1,), (2,)]


def test_keys_keep_their_spelling():
    deliver("a.csv", "id,day,v\n1.1,2026/01/02,a\n1.10,2026/01/02,b\n")
    merge(["id", "day", "id"])
    assert table() == [("1.1", "a"), ("1.10", "b")]
    with pytest.raises(loadonce.ConfigError, match="merge key"):
        loadonce.retry(folder_config(mode="merge", keys=["id", "day"]), widen=["day"])


def test_not_null_binds_whole_rows_and_not_changes():
    schema = pa.schema([("id", pa.int64()), pa.field("v", pa.string(), nullable=False), ("w", pa.string())])
    write_deltalake(TABLE, pa.table({"id": [1, 2, 3], "v": list("abc"), "w": list("xyz")}, schema))
    deliver("1.jsonl", [{"op": "D", "id": 1}, {"op": "U", "id": 2, "w": "Y"}, {"op": "U", "id": 3, "v": None}])
    deliver("2.jsonl", [{"op": "I", "id": 4, "w": "no v"}])

    result = merge(op_column="op")
    assert (result.rows_rejected, result.files_failed) == (1, 1)
    assert table("id", "v", "w") == [(2, "b", "Y"), (3, "c", "z")]


@pytest.mark.parametrize("out", [{"keys": ["USER-ID"]}, {"order_by": "USER-ID"}, {"op_column": "USER-ID"}])
def test_a_name_that_fits_two_columns_is_refused(out):
    deliver("a.csv", "id,user_id,userid\n1,1,1\n2,1,2\n")
    with pytest.raises(loadonce.ConfigError, match="'USER-ID' could mean user_id or userid"):
        merge(**out)
    merge(["userid"])
    assert table("user_id", "userid") == [(1, 1), (1, 2)]


def test_a_column_that_is_spelled_like_the_op_column_is_kept():
    deliver("a.csv", "id,op_code,opcode\n1,I,x\n")
    merge(op_column="op_code")
    assert rows(TABLE) == [{"id": 1, "opcode": "x"}]


def test_a_rewritten_file_keeps_its_repeated_texts_small_and_right():
    def line(number):
        return f"{number},a text that repeats in {number // 5000} runs\n"

    deliver("1.csv", "id,v\n" + "".join(map(line, range(120_000))))
    merge()
    size = sum(Path(uri).stat().st_size for uri in DeltaTable(TABLE).file_uris())
    deliver("2.csv", "id,v\n7,new\n")
    merge()
    assert sum(Path(uri).stat().st_size for uri in DeltaTable(TABLE).file_uris()) < size * 1.5 + 5000
    found = loadonce.query(TABLE, "select id from t where v = 'a text that repeats in 23 runs'")
    assert sorted(found["id"].to_pylist()) == list(range(115_000, 120_000))


@pytest.mark.parametrize("keys", [["id"], ["name"], ["day", "name"]])
def test_a_large_fold_takes_a_slice_of_the_keys_at_a_time(keys, monkeypatch):
    monkeypatch.setattr(slices, "SLICE_ROWS", 1000)
    sizes, fold = [], outcome.fold
    monkeypatch.setattr(outcome, "fold", lambda changes: sizes.append(len(changes.key)) or fold(changes))
    numbers = [number * 7919 % 5000 for number in range(10_000)]
    lines = (f"{n},k{n},2027-01-0{n % 9 + 1},{row}\n" for row, n in enumerate(numbers))
    deliver("a.csv", "id,name,day,v\n" + "".join(lines))
    merge(keys)
    assert dict(table()) == {number: row for row, number in enumerate(numbers)}
    assert (loadonce.verify(TABLE).rows_checked, max(sizes) < 2000) == (5000, True)


@pytest.mark.parametrize("is_compacted", [False, True])
def test_unload_takes_back_every_version_of_an_overwritten_file(is_compacted):
    config = folder_config(mode="merge", keys=["id"])
    deliver("0.csv", "id,v\n2,first\n", modified=1)
    for time, content in enumerate(["1,a\n2,wrong\n3,wrong\n", "1,b\n"], 2):
        deliver("a.csv", "id,v\n" + content, modified=time)
        merge()
    loadonce.reload(config, "a.csv")
    assert table() == [(1, "b"), (2, "wrong"), (3, "wrong")]
    if is_compacted:
        loadonce.maintain(config)

    assert [loadonce.unload(config, "a.csv").rows_removed for _ in range(2)] == [4, 0]
    assert merge().files_loaded == 0
    assert table() == [(2, "first")]
    loadonce.reload(config, "a.csv")
    assert table() == [(1, "b"), (2, "first")]
    assert loadonce.verify(config).is_sound


@pytest.mark.parametrize("out", [{}, {"partition_by": ["v"]}])
def test_changes_that_bring_new_columns_are_folded_once(out):
    deliver("1.csv", "id,v\n1,a\n")
    merge(**out)
    deliver("2.csv", "id,v,more\n1,a,b\n")
    merge(**out)
    assert table("id", "v", "more") == [(1, "a", "b")]
    assert len([path for path in Path(TABLE).rglob("*.parquet") if "_loadonce" not in path.parts]) == 2


@pytest.mark.parametrize("hinted", [lambda keys: keys, lambda keys: keys[1:], lambda keys: pa.table({"id": [0, 7]})])
def test_work_that_began_on_other_keys_is_thrown_away(hinted, monkeypatch):
    deliver("1.csv", "op,id,v\n" + "".join(f"I,{number},old\n" for number in range(4)))
    merge(op_column="op")
    touched = outcome.Outcome.touched_keys
    monkeypatch.setattr(outcome.Outcome, "touched_keys", lambda self: hinted(touched(self)))
    deliver("2.csv", "op,id,v\nU,1,new\nD,2,\n")
    merge(op_column="op")
    assert table() == [(0, "old"), (1, "new"), (3, "old")]
    # The first file, what is left of it, and the new row.
    assert len(list(Path(TABLE).glob("*.parquet"))) == 3
