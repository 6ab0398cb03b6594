import csv
import io
import json
import math
from contextlib import redirect_stdout
from datetime import UTC, date

import pyarrow as pa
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
