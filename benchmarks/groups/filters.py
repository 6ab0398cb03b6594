"""Filters"""

from benchmarks.contenders import cli, configured, duckdb, folder_source, polars
from benchmarks.groups.formats import CLEAN, NESTED
from benchmarks.harness import Case
from benchmarks.targets import faster, memory

_QUERY = "SELECT *, split_part(path, '/', 2) AS section, amount * 2 AS doubled FROM t WHERE event <> 'refund'"


def _filter(kind, same_in_sql, spec=CLEAN, **options):
    def prepare(bench):
        plain = bench.drop(spec)
        drop = plain.selecting(same_in_sql)
        filtered = configured(drop, folder_source(drop.folder), filters=[{"type": kind, **options}])
        return [filtered, cli(plain, "no filter"), duckdb(drop), polars(drop)]

    return Case(kind.replace("_", "-"), f"`{kind}`, 1M rows", prepare, [faster(1), memory()])


CASES = [
    _filter(
        "add_time",
        "SELECT *, occurred_at AS time FROM t",
        to_column={"name": "time"},
        from_column={"name": "occurred_at"},
    ),
    _filter("rename", "SELECT * RENAME (path AS page) FROM t", columns={"path": "page"}),
    _filter("remove_columns", "SELECT * EXCLUDE (path, user_agent) FROM t", remove=["path", "user_agent"]),
    _filter(
        "expand_json",
        "SELECT * EXCLUDE (customer), customer.address.country AS address_country, "
        "customer.address.page AS address_page FROM t",
        NESTED,
        json_column_name="customer",
        expanded_columns=[{"name": f"address.{key}", "type": "string"} for key in ("country", "page")],
    ),
    _filter("sql", _QUERY, query=_QUERY),
]
