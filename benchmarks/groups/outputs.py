"""Partitions, object storage, files and queries"""

from dataclasses import replace

from benchmarks.contenders import LOADONCE, cli, configured, duckdb, folder_source, polars, pyarrow
from benchmarks.digests import BenchmarkError
from benchmarks.groups.formats import CLEAN
from benchmarks.harness import OUT, TABLE, Case, Contender, execute
from benchmarks.targets import faster, memory
from tests.support.azurite import azurite_accounts

_UNSORTED = replace(CLEAN, numbering="n * 611953 % 1000000")
_LOADED = f"{OUT}/loaded"
_EVERY_COLUMN = f"SELECT {', '.join(name for name, _ in CLEAN.shape)} FROM t"
_TOTALS = "SELECT country, event, min(id) AS first_id, count(amount) AS amounts FROM t GROUP BY country, event"


def _partitioned(column, peers, query=None, **out):
    def count_partitions(folder, _):
        if not (count := len(list((folder / TABLE).glob(f"{column}=*")))):
            raise BenchmarkError(f"a table is not partitioned by {column}")
        return {"partitions": count}

    def prepare(bench):
        plain = bench.drop(_UNSORTED)
        drop = plain.selecting(query) if query else plain
        ours = replace(configured(drop, folder_source(drop.folder), **out), observe=count_partitions)
        return [ours, cli(plain, "no partitions"), *(peer(drop, partition_by=column) for peer in peers)]

    return prepare


def _on_azurite(bench):
    drop, account = bench.drop(CLEAN), next(bench.enter_context(azurite_accounts()))
    container, url = account.container("lake"), "az://lake/table"

    def fetch(table):
        for name in list(container.list_blob_names(name_starts_with="table/")):
            path = table.parent / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(container.download_blob(name).readall())
            container.delete_blob(name)

    storage = {"account_name": account.name, "account_key": account.key}
    storage |= {"azure_storage_endpoint": account.endpoint("blob"), "allow_http": "true"}
    ours = configured(drop, folder_source(drop.folder), path=url, connection_string=account.connection_string)
    contenders = [ours, *(peer(drop, table=url, storage=storage) for peer in (polars, pyarrow))]
    return [replace(each, fetch=fetch) for each in contenders]


def _converted(into):
    def prepare(bench):
        drop = bench.drop(CLEAN)
        ours = configured(drop, folder_source(drop.folder), type="file", format=into)
        contenders = [ours, duckdb(drop, into=into), polars(drop, into=into)]
        return [replace(each, setup=lambda folder: (folder / TABLE).mkdir()) for each in contenders]

    return prepare


def _read_back(command, query, into):
    def prepare(bench):
        drop = bench.drop(CLEAN).selecting(query)

        def load(folder):
            execute(Contender("loading", [[LOADONCE, "run", str(drop.folder), _LOADED]], None), folder)
            (folder / TABLE).mkdir()

        peers = (peer(drop, format="delta", folder=_LOADED, into=into) for peer in (duckdb, polars))
        return [replace(each, setup=load) for each in (Contender("loadonce", [command], drop), *peers)]

    return prepare


def _export(into):
    return _read_back([LOADONCE, "export", _LOADED, f"{TABLE}/rows.{into}"], _EVERY_COLUMN, into)


def _query(query):
    redirected = ["/bin/sh", "-c", f'exec "$@" > {TABLE}/rows.csv', "sh"]
    return _read_back([*redirected, LOADONCE, "query", _LOADED, query, "--format", "csv"], query, "csv")


_BY_DAY = "SELECT *, CAST(occurred_at AS DATE) AS occurred_at_day FROM t"
_LOADS = [faster(1), memory()]

CASES = [
    Case(
        "time-column",
        "`time_column`, 1M unsorted rows",
        _partitioned("occurred_at_day", (duckdb, polars), _BY_DAY, time_column="occurred_at"),
        _LOADS,
    ),
    Case(
        "partition-by",
        "`partition_by`, 1M unsorted rows",
        _partitioned("country", (duckdb, polars, pyarrow), partition_by=["country"]),
        _LOADS,
    ),
    Case("delta-on-azure", "1M rows into Delta on Azurite", _on_azurite, _LOADS),
    *(Case(f"to-{into}", f"1M rows into {into} files", _converted(into), _LOADS) for into in ("csv", "jsonl")),
    *(Case(f"export-{into}", f"`export` 1M rows as {into}", _export(into), [faster(1)]) for into in ("csv", "parquet")),
    Case("query-totals", "`query`: totals of 1M rows", _query(_TOTALS), [faster(1)]),
    Case("query-rows", "`query`: print 200,000 rows", _query(f"{_EVERY_COLUMN} WHERE id % 5 = 0"), [faster(1)]),
]
