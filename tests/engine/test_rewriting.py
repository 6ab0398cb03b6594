"""Parquet files that other tools wrote, or that have many row groups, are written again without some rows."""

import pytest
from deltalake import ColumnProperties, DeltaTable, WriterProperties

import loadonce
from loadonce.storage import parquet
from loadonce.targets.delta import rewriting
from tests.support.product import folder_config, rows, write

TABLE = "lake/events"


def notes(numbers):
    return {number: None if number % 50 else "rare" for number in numbers}


def deliver(name, values):
    write(f"drop/{name}", "id,note\n" + "".join(f"{number},{note or ''}\n" for number, note in values.items()))


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "PLAIN"])
@pytest.mark.parametrize("out", [{"on_change": "replace"}, {"mode": "merge", "keys": ["id"]}], ids=["append", "merge"])
def test_another_tool_may_compact_text_in_any_encoding(out, encoding):
    config, first, second = folder_config(**out), notes(range(1000)), notes(range(1000, 2000))
    for name, values in (("a.csv", first), ("b.csv", second)):
        deliver(name, values)
        loadonce.run(config)
    column = ColumnProperties(dictionary_enabled=False, encoding=encoding)
    columns = dict.fromkeys(("note", "_source_file", "_source_version"), column)
    properties = WriterProperties(max_row_group_size=500, column_properties=columns)
    assert DeltaTable(TABLE).optimize.compact(writer_properties=properties)["numFilesRemoved"] == 2

    first[1] = "corrected"
    deliver("a.csv", first)
    assert loadonce.run(config).is_complete
    assert sorted((row["id"], row["note"]) for row in rows(TABLE)) == sorted((first | second).items())
    assert loadonce.verify(config).is_sound


@pytest.mark.parametrize("partition_by", [[], ["note"]])
def test_threads_that_share_a_file_copy_each_row_once(partition_by, monkeypatch):
    monkeypatch.setattr(rewriting, "_SHARE_BYTES_MIN", 1)
    monkeypatch.setattr(rewriting, "core_count", lambda: 4)
    monkeypatch.setattr(parquet, "_READ_ROWS", 7)
    config = folder_config(on_change="replace", partition_by=partition_by)
    files = {f"{start}.csv": notes(range(start, start + 100)) for start in range(0, 400, 100)}
    for name, values in files.items():
        deliver(name, values)
        loadonce.run(config)
    DeltaTable(TABLE).optimize.compact(writer_properties=WriterProperties(max_row_group_size=30))

    files["100.csv"] = notes(range(1000, 1010))
    deliver("100.csv", files["100.csv"])
    loadonce.run(config)
    loadonce.unload(TABLE, "200.csv")
    del files["200.csv"]
    loadonce.retry(config, widen=["id"])
    expected = sorted((str(number), note) for values in files.values() for number, note in values.items())
    assert sorted((row["id"], row["note"]) for row in rows(TABLE)) == expected
