import gc
import random
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from loadonce import ConfigError
from tests.support.dropping import declared, load
from tests.support.product import write

FILES = {"a.csv": "n,s\n1,a|b\n2,c\n", "b.csv": "n,s\n3,d\n"}


def sql(query):
    return [{"type": "sql", "query": query}]


def test_a_report_is_split_and_dated_from_its_file_name():
    preamble = '# レポート, "daily\n' * 24 + "\n,contents,Instances,\n"
    files = {
        "daily_rank_Wed. 16 Jun. 2027.csv": preamble + "1.,shoes|s01|push,4820,6.1%\n",
        "daily_rank_Fri. 2 Jul. 2027.csv": preamble + "1.,bags|b07|mail,90,0.5%\n",
    }
    columns = declared(rank="string", contents="string", instances="string", share="string")
    parser = {"type": "csv", "skip_header_lines": 26, "escape": None, "columns": columns}
    upload = {"type": "add_time", "to_column": {"name": "time"}, "from_value": {"mode": "upload_time"}}
    query = r"""
        SELECT rtrim(rank, '.')::BIGINT AS rank, split_part(contents, '|', 1) AS category,
               split_part(contents, '|', 2) AS item, split_part(contents, '|', 3) AS channel,
               instances::BIGINT AS instances, rtrim(share, '%')::DOUBLE AS share,
               strptime(regexp_extract(_file_name, '\d+ \w+\. \d{4}'), '%-d %b. %Y')::DATE AS day, time
        FROM t"""
    loaded = load(files, parser, [upload, *sql(query)])
    assert [list(row.values())[:-1] for row in loaded.rows] == [
        [1, "bags", "b07", "mail", 90, 0.5, date(2027, 7, 2)],
        [1, "shoes", "s01", "push", 4820, 6.1, date(2027, 6, 16)],
    ]


@pytest.mark.parametrize(
    ("query", "first", "numbers"),
    [
        ("from t where n > 1;", {"n": 2, "s": "c"}, [2, 1]),
        ("select x.*, _file_name as f from t x", {"n": 1, "s": "a|b", "f": "a.csv"}, [1, 2, 1]),
        ("select to_json(t) as j from t", {"j": '{"n":1,"s":"a|b"}'}, [1, 2, 1]),
        ("select columns(*)::varchar from t -- all", {"n": "1", "s": "a|b"}, [1, 2, 1]),
        ("select columns('n')::varchar from t", {"n": "1"}, [1, 2, 1]),
        ("select columns('.*n') from (from t)", {"n": 1}, [1, 2, 1]),
        ("select unnest(string_split(s, '|')) as p from t where n <> 2", {"p": "a"}, [1, 1, 1]),
        (
            "with u as (select n * 2 as m from t) select * from (select u.* from u) where m > 2",
            {"m": 4},
            [2, 1],
        ),
        (
            "select n, n, n + 1, n as _source_row from t",
            {"n": 1, "n_2": 1, "n_1": 2, "_source_row_2": 1},
            [1, 2, 1],
        ),
        (
            "select '2027-01-02'::timestamptz as at from t",
            {"at": datetime(2027, 1, 2, tzinfo=UTC)},
            [1, 2, 1],
        ),
        ("select list_sum([n, 1]) as m, 0.10 as d from t", {"m": 2, "d": Decimal("0.10")}, [1, 2, 1]),
    ],
)
def test_each_output_row_keeps_its_place(query, first, numbers):
    loaded = load(FILES, filters=sql(query))
    assert (loaded.rows[0], loaded.row_numbers, loaded.rejects) == (first, numbers, [])


def test_a_value_that_fails_rejects_only_its_row():
    rng = random.Random(4)
    values = ["bad" if rng.random() < 0.005 else f"{row}" for row in range(5000)]
    text = "".join(f'{{"v":"{value}"}}\n' for value in values)
    loaded = load({"a.jsonl": text}, filters=sql("select v::int as n from t where v <> '7'"))
    assert loaded.column("n") == [int(value) for value in values if value not in ("bad", "7")]
    assert loaded.row_numbers == [n + 1 for n in loaded.column("n")]
    assert [r.line for r in loaded.rejects] == [row for row, value in enumerate(values, 1) if value == "bad"]
    assert "'bad'" in loaded.rejects[0].reason


@pytest.mark.parametrize(
    "query",
    [
        "select sum(n) from t",
        "select geomean(n) from t",
        "select n from (select max(n) as n from t)",
        "select s from t group by s",
        "select s, count(*) from t group by all",
        "select distinct s from t",
        "select row_number() over () from t",
        "select a.n from t a join t b using (n)",
        "select n from t where n = (select max(n) from t)",
        "from t limit 1",
        "with u as (from t limit 1) from u",
        "from t using sample 1",
        "from t union all from t",
        "select 1",
        "from read_text('secret.txt')",
        "from 'secret.txt'",
        "from duckdb_settings()",
        "select current_setting('home_directory') from t",
        "copy t to 'out.csv'",
        "set threads = 4",
        "from t; copy t to 'out.csv'",
    ],
)
def test_what_depends_on_batches_or_reaches_outside_is_refused(query):
    write("secret.txt", "hidden")
    with pytest.raises(ConfigError, match="sql filter cannot use"):
        load(FILES, filters=sql(query))
    assert not Path("out.csv").exists()


def test_a_type_that_no_table_stores_is_refused():
    with pytest.raises(ConfigError, match="INTERVAL"):
        load(FILES, filters=sql("select to_days(n::int) as wait from t"))


def test_no_batch_waits_for_the_garbage_collector():
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        load(FILES, None, sql("from t"))
        gc.collect()
        held = [each for each in gc.get_referents(*gc.garbage) if isinstance(each, pa.Table) and len(each)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert held == []
