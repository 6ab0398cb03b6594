"""The ways to load a drop: loadonce's, and the peers' scripts."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks import HERE
from benchmarks.harness import LOADONCE, OUT, TABLE, Bench, Contender, execute
from benchmarks.inputs import Drop, Input
from benchmarks.inputs.formats import Csv
from benchmarks.inputs.shapes import SPARSE, TICKETS

PEERS_PYTHON = HERE.parent / ".tools/peers/bin/python"
_TYPES = {"BIGINT": "long", "VARCHAR": "string"}


def loads(spec: Input, *ways: Callable[[Drop], Contender]) -> Callable[[Bench], list[Contender]]:
    """Prepares the usual case: one input, into a new table, in each of these ways."""

    def prepare(bench: Bench) -> list[Contender]:
        drop = bench.drop(spec)
        return [way(drop) for way in ways]

    return prepare


def script(name: str, python: str | Path = PEERS_PYTHON, **job: Any) -> list[str]:
    return [str(python), str(HERE / "scripts" / f"{name}.py"), json.dumps(job, default=str)]


def config(source: dict[str, Any], filters: Sequence[dict[str, Any]] = (), **out: Any) -> str:
    return json.dumps({"in": source, "filters": filters, "out": {"path": TABLE, **out}}, ensure_ascii=False)


def folder_source(folder: Path | str) -> dict[str, Any]:
    return {"type": "file", "path_prefix": f"{folder}/"}


def configured(drop: Drop, source: dict[str, Any], name: str = "loadonce", **out: Any) -> Contender:
    files = {"load.yml": config(source, **out)}
    return Contender(name, [[LOADONCE, "run", "load.yml"]], drop, files=files, status=_status(drop))


def after_a_load(first: Drop, then: Callable[[Path], object], expected: Drop, **out: Any) -> Contender:
    """loadonce, once it has loaded the drop `first` and `then(folder)` has changed the files."""
    contender = configured(expected, folder_source("drop"), **out)

    def setup(folder: Path) -> None:
        first.link_into(folder / "drop")
        execute(contender, folder)
        then(folder / "drop")

    return replace(contender, setup=setup)


def cli(drop: Drop, name: str = "loadonce") -> Contender:
    return Contender(name, [[LOADONCE, "run", str(drop.folder), TABLE]], drop, status=_status(drop))


def declared(drop: Drop, name: str = "declared columns") -> Contender:
    columns = [{"name": name, "type": _TYPES.get(kind, kind.lower())} for name, kind in drop.columns.items()]
    parser = {"type": "csv", "skip_header_lines": 1, "columns": columns}
    return configured(drop, {**folder_source(drop.folder), "parser": parser}, name)


def api(drop: Drop) -> Contender:
    program = "import sys, loadonce; loadonce.run(*sys.argv[1:])"
    return Contender("Python API", [[sys.executable, "-c", program, str(drop.folder), TABLE]], drop)


def duckdb(drop: Drop, **job: Any) -> Contender:
    return _peer("DuckDB", drop, job)


def polars(drop: Drop, **job: Any) -> Contender:
    return _peer("Polars", drop, job)


def pyarrow(drop: Drop, **job: Any) -> Contender:
    return _peer("pyarrow", drop, job)


def dlt(drop: Drop) -> Contender:
    files_a_page = 100 if drop.input.rows // drop.input.files <= 1000 else 1
    command = script("with_dlt", **_job(drop), table=OUT, files_a_page=files_a_page)
    quiet = {"RUNTIME__DLTHUB_TELEMETRY": "false"}
    return Contender("dlt", [command], drop, table=f"{OUT}/lake/rows", environment=quiet.copy)


def _peer(name: str, drop: Drop, job: dict[str, Any]) -> Contender:
    return Contender(name, [script(f"with_{name.lower()}", **_job(drop) | {"table": TABLE} | job)], drop)


def _job(drop: Drop) -> dict[str, Any]:
    """A peer infers types too, and is told only what it needs to get the right table."""
    written = drop.input.format
    time_format = getattr(written, "time_format", Csv.time_format)
    return {
        "folder": drop.folder,
        "format": written.name,
        "encoding": getattr(written, "encoding", "utf-8"),
        "time_format": None if time_format == Csv.time_format else time_format,
        "packing": getattr(written, "packing", None),
        "pattern": getattr(written, "pattern", None),
        "columns": drop.columns,
        "times": drop.input.times(),
        "has_line_breaks": drop.input.shape == TICKETS,
        "is_sparse": drop.input.shape == SPARSE,
        "query": drop.query,
        "partition_by": None,
        "into": None,
        "storage": None,
    }


def _status(drop: Drop) -> int:
    return 3 if getattr(drop.input.format, "bad_line", "") else 0
