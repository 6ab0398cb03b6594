import csv
import io
import json
import math
from contextlib import redirect_stdout
from datetime import UTC, date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from hypothesis import given
from hypothesis import strategies as st

import loadonce
from loadonce.cli.rows import print_rows
from tests.support.product import cli, write

VALUES = {
    pa.float64(): st.floats() | st.floats(-1e17, 1e17) | st.integers(-(10**17), 10**17).map(float),
    pa.float32(): st.floats(width=32),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.string(): st.text(st.characters(codec="utf-8", min_codepoint=1)) | st.text('",\r\n\t\\a'),
    pa.date32(): st.dates(),
    pa.time64("us"): st.times(),
    pa.timestamp("us"): st.datetimes(),
    pa.timestamp("us", "UTC"): st.datetimes(timezones=st.just(UTC)).map(lambda time: time.replace(microsecond=0)),
}


def printed(table, style):
    with redirect_stdout(io.StringIO()) as output:
        print_rows(table.to_reader(3), style)
    return output.getvalue()


def in_csv(value):
    return "" if value is None else value.isoformat() if hasattr(value, "isoformat") else str(value)


def in_json(value):
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value.isoformat() if hasattr(value, "isoformat") else value


@pytest.mark.parametrize("kind", VALUES, ids=str)
@given(data=st.data())
def test_values_are_printed_as_python_spells_them(kind, data):
    values = data.draw(st.lists(st.none() | VALUES[kind], max_size=8))
    table = pa.table([pa.array(values, kind)] * 2, ['a "%s",', "b"])
    lines = list(csv.reader(io.StringIO(printed(table, "csv"), newline="")))
    assert lines == [table.column_names, *([in_csv(value)] * 2 for value in values)]
    expected = repr([dict.fromkeys(table.column_names, in_json(value)) for value in values])
    assert repr(json.loads(printed(table, "json"))) == expected
    assert repr([json.loads(line) for line in printed(table, "jsonl").split("\n")[:-1]]) == expected


def test_csv_tells_empty_text_from_null():
    write("drop/a.csv", "id\n1\n")
    loadonce.run("drop", "lake")
    assert cli("query", "lake", "SELECT '' AS a, NULL AS b FROM t", "--format", "csv").stdout == 'a,b\n"",\n'


@pytest.mark.parametrize("table", ["lake", "lake[1]", "lake/day=1/it's"])
@pytest.mark.parametrize("is_compacted", [False, True])
def test_a_query_sees_the_tables_columns_whatever_its_files_have(table, is_compacted):
    write("drop/a.csv", 'id,"a.b ""c""",later\n1,x,\n')
    loadonce.run("drop", table)
    write("drop/b.csv", "id,day,amount\n2,2026-01-02,1.5\n")
    loadonce.run("drop", table)
    if is_compacted:
        loadonce.maintain(table)
    found = loadonce.query(table, "SELECT * FROM t ORDER BY id")
    assert found.schema.types == pa.schema(DeltaTable(table).schema().to_arrow()).types
    odd = found.column_names[1]
    assert found.select(["id", odd, "later", "day", "amount"]).to_pylist() == [
        {"id": 1, odd: "x", "later": None, "day": None, "amount": None},
        {"id": 2, odd: None, "later": None, "day": date(2026, 1, 2), "amount": 1.5},
    ]


@pytest.fixture
def lake():
    write("drop/a.csv", "id\n1\n")
    loadonce.run("drop", "lake")


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("INTERVAL 3 DAY", [0, 3, 0]),
        ("union_value(x := 's')", "s"),
        ("MAP {'a': 1.5}", [["a", 1.5]]),
        ("'a'::BLOB", "YQ=="),
        ("NULL", None),
    ],
)
def test_rare_types_are_printed_as_json(lake, sql, expected):
    assert json.loads(printed(loadonce.query("lake", f"SELECT {sql} AS v"), "json")) == [{"v": expected}]


@pytest.mark.parametrize("sql", ["'infinity'::DATE", "TIMESTAMP_NS '2020-01-01 00:00:00.123456789'"])
def test_a_time_that_cannot_be_printed_prints_nothing(lake, sql):
    done = cli("query", "lake", f"SELECT {sql} AS v", "--json", status=1)
    assert (done.stdout, "Cast its column to VARCHAR" in done.stderr) == ("", True)


def test_a_stored_value_that_does_not_fit_its_column_is_not_rounded(lake):
    [file] = Path("lake").glob("*.parquet")
    pq.write_table(pq.read_table(file).set_column(0, "id", [[1.5]]), file)
    with pytest.raises(loadonce.LoadonceError, match="truncated"):
        loadonce.query("lake", "SELECT id FROM t")


def test_parquet_takes_a_column_of_nulls(lake):
    loadonce.export("lake", "a.parquet", sql="SELECT id, NULL AS note, [id] AS ids, 1::BIGNUM AS big FROM t")
    assert pq.read_table("a.parquet", columns=["id", "note", "ids"]).to_pylist() == [
        {"id": 1, "note": None, "ids": [1]}
    ]


@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_an_infinite_time_is_not_exported_as_something_else(lake, kind, name):
    with pytest.raises(loadonce.LoadonceError, match="Row 1 cannot be written: v is infinite"):
        loadonce.export("lake", name, sql=f"SELECT 'infinity'::{kind} AS v")
    assert not Path(name).exists()
