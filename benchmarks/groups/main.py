"""The five main inputs"""

from benchmarks.contenders import cli, dlt, duckdb, loads, polars, pyarrow
from benchmarks.harness import Case
from benchmarks.inputs import Input
from benchmarks.inputs.formats import Csv, JsonLines
from benchmarks.inputs.shapes import JAPANESE
from benchmarks.targets import faster, memory

SMALL_FILES = Input(1_000_000, 5000)
LARGE_FILES = Input(4_000_000, 16)
ONE_FILE = Input(4_000_000)
WINDOWS_31J = Input(2_000_000, 8, Csv(encoding="cp932"), JAPANESE)
JSON_LINES = Input(2_000_000, 8, JsonLines(compressed=True))


def _case(name, title, spec, times, peers=(duckdb, polars, pyarrow)):
    return Case(name, title, loads(spec, cli, *peers, dlt), [faster(times), faster(4, "dlt"), memory()], 7)


CASES = [
    _case("small-files", "5,000 csv.gz of 200 rows", SMALL_FILES, 3),
    _case("large-files", "16 csv.gz, 4M rows", LARGE_FILES, 2),
    _case("one-file", "One csv.gz, 4M rows", ONE_FILE, 2),
    # DuckDB would have to download an extension for this encoding.
    _case("windows-31j", "8 Windows-31J CSV, 2M rows", WINDOWS_31J, 1.5, peers=(polars, pyarrow)),
    _case("json-lines", "8 jsonl.gz, 2M rows", JSON_LINES, 1.2),
]
