"""Memory, at larger sizes"""

from dataclasses import replace

from benchmarks.contenders import cli, loads
from benchmarks.digests import Digest
from benchmarks.groups.main import JSON_LINES, LARGE_FILES, ONE_FILE, SMALL_FILES, WINDOWS_31J
from benchmarks.harness import Case
from benchmarks.inputs import Input, shapes
from benchmarks.inputs.formats import AccessLog, Csv, JsonArray, JsonLines, Parquet, Xml
from benchmarks.targets import memory, within

_LINEAR = [memory(), within(11, "a tenth of it")]


def _two_gigabytes(name, title, rows, written, shape=shapes.EVENTS):
    spec = Input(rows, 1, written, shape)
    return Case(f"2gb-{name}", f"One 2 GB {title}", loads(spec, cli), [memory()], repeats=1)


def _tenfold(name, title, spec):
    def prepare(bench):
        once = bench.drop(spec)
        for copy in range(10):
            once.link_into(bench.folder / "tenfold" / str(copy))
        tenfold = replace(once, folder=bench.folder / "tenfold", digest=sum([once.digest] * 10, Digest()))
        return [cli(tenfold), cli(once, "a tenth of it")]

    return Case(name, title, prepare, _LINEAR, repeats=1)


def _one_tenfold_file(bench):
    once, folder = bench.drop(ONE_FILE), bench.folder / "tenfold"
    [path] = once.paths()
    folder.mkdir()
    (folder / path.name).write_bytes(path.read_bytes() * 10)
    return [cli(replace(once, folder=folder, digest=sum([once.digest] * 10, Digest()))), cli(once, "a tenth of it")]


CASES = [
    _tenfold("10x-small", "50,000 csv.gz of 200 rows", SMALL_FILES),
    _tenfold("10x-large", "160 csv.gz, 40M rows", LARGE_FILES),
    Case("10x-one-file", "One csv.gz, 40M rows", _one_tenfold_file, _LINEAR, repeats=1),
    _tenfold("10x-windows-31j", "80 Windows-31J CSV, 20M rows", WINDOWS_31J),
    _tenfold("10x-json-lines", "80 jsonl.gz, 20M rows", JSON_LINES),
    _two_gigabytes("csv", "CSV", 10_100_000, Csv()),
    _two_gigabytes("jsonl", "JSON Lines file", 6_800_000, JsonLines()),
    _two_gigabytes("json", "JSON array", 6_800_000, JsonArray()),
    _two_gigabytes("xml", "XML file", 5_500_000, Xml()),
    _two_gigabytes("parquet", "Parquet file", 9_900_000, Parquet(), shapes.UNIQUE),
    _two_gigabytes("log", "Apache log", 8_100_000, AccessLog(), shapes.REQUESTS),
]
