"""Other formats, and untidy files"""

from dataclasses import replace

from benchmarks.contenders import cli, configured, declared, duckdb, folder_source, loads, polars, pyarrow
from benchmarks.harness import Case
from benchmarks.inputs import Input
from benchmarks.inputs.formats import (
    AccessLog,
    AppLog,
    CloudFront,
    Csv,
    JsonArray,
    JsonLines,
    PackedCsv,
    Parquet,
    Tsv,
    Xlsx,
    Xml,
)
from benchmarks.inputs.shapes import EDGE_REQUESTS, MESSAGES, ORDERS, REQUESTS
from benchmarks.targets import faster, memory, within

CLEAN = Input(1_000_000, 4)
NESTED = Input(1_000_000, 4, JsonLines(), ORDERS)
_SURPLUS_FIELDS = "1,2026-01-01T00:00:00Z,2,click,JP,1,299.50,true,/cart,Mozilla/5.0 (KHTML, like Gecko)"
_TEXT_FOR_A_NUMBER = "1,2026-01-01T00:00:00Z,unknown,click,JP,1.5,true,/cart,Mozilla/5.0"


def _format(name, title, spec, *peers, way=cli):
    return Case(name, title, loads(spec, way, *peers), [faster(1), memory()])


def _packed(packing, rows, *peers):
    spec = Input(rows, 4, PackedCsv(packing=packing))
    return _format(packing, f"4 csv.{packing}, {rows:,} rows", spec, *peers)


def _by_pattern(drop):
    return configured(drop, {**folder_source(drop.folder), "parser": {"type": "regex", "pattern": AppLog.pattern}})


def _untidy(name, title, way, peers=(), **untidiness):
    def prepare(bench):
        drop = bench.drop(replace(CLEAN, format=Csv(compressed=True, **untidiness)))
        return [way(drop, "loadonce"), way(bench.drop(CLEAN), "clean files"), *(peer(drop) for peer in peers)]

    return Case(name, title, prepare, [within(1.5, "clean files"), *([faster(1)] if peers else [])])


CASES = [
    _untidy("bad-rows", "1M rows, 1 in 10,000 with surplus fields", cli, bad_line=_SURPLUS_FIELDS),
    _untidy("bad-values", "1M rows, 1 in 10,000 with text for a long", declared, bad_line=_TEXT_FOR_A_NUMBER),
    _untidy(
        "non-iso-times",
        "1M rows with times like 31/01/2026 15:04:05",
        cli,
        peers=(duckdb, polars, pyarrow),
        time_format="%d/%m/%Y %H:%M:%S",
    ),
    _format("plain-csv", "4 plain CSV, 1M rows", Input(1_000_000, 4, Csv()), duckdb, polars, pyarrow),
    _format("tsv", "4 TSV, 1M rows", Input(1_000_000, 4, Tsv()), duckdb, polars, pyarrow),
    _packed("zst", 1_000_000, duckdb, polars, pyarrow),
    _packed("zip", 1_000_000, pyarrow),
    _packed("xz", 500_000, pyarrow),
    _packed("bz2", 500_000, pyarrow),
    _format("nested-json", "4 nested JSON Lines, 1M rows", NESTED, duckdb, polars, pyarrow),
    _format("json-array", "One JSON array, 500,000 rows", Input(500_000, 1, JsonArray()), duckdb, polars),
    _format("parquet", "8 Parquet, 2M rows", Input(2_000_000, 8, Parquet()), duckdb, polars, pyarrow),
    _format("xml", "4 XML, 200,000 rows", Input(200_000, 4, Xml()), pyarrow),
    _format("xlsx", "One xlsx, 100,000 rows", Input(100_000, 1, Xlsx()), polars),
    _format("logs", "4 Apache logs, 1M lines", Input(1_000_000, 4, AccessLog(), REQUESTS), duckdb, polars),
    _format(
        "w3c",
        "4 CloudFront logs, 1M lines",
        Input(1_000_000, 4, CloudFront(compressed=True), EDGE_REQUESTS),
        duckdb,
        polars,
    ),
    _format(
        "regex",
        "4 logs read by a pattern, 1M lines",
        Input(1_000_000, 4, AppLog(), MESSAGES),
        duckdb,
        polars,
        way=_by_pattern,
    ),
]
