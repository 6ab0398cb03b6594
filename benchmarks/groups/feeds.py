"""Snapshots, change events and dated folders"""

import os
from dataclasses import replace
from datetime import date, timedelta

from benchmarks.contenders import (
    LOADONCE,
    after_a_load,
    cli,
    configured,
    duckdb,
    folder_source,
    polars,
    pyarrow,
    script,
)
from benchmarks.groups.formats import CLEAN
from benchmarks.harness import TABLE, Case, Contender, execute
from benchmarks.inputs import Input, generate
from benchmarks.inputs.formats import Debezium
from benchmarks.inputs.shapes import EVENTS
from benchmarks.targets import faster, memory

_FIRST_DAY = date(2026, 1, 1)
_DAYS, _FILES_A_DAY = 90, 4


def _new_snapshot(bench):
    old, new = bench.drop(Input(1_000_000, seed=2)), bench.drop(Input(1_000_000))
    ours = after_a_load(old, lambda drop: new.link_into(drop / "next"), new, mode="replace_on_new_data")
    return [ours, duckdb(new), polars(new), pyarrow(new)]


def _debezium(bench):
    base = bench.drop(CLEAN)
    rows = base.input.rows
    touched = Input(rows // 10, numbering=f"if(n % 10 = 0, {rows} + n, n * 10)")
    shape = (*EVENTS, ("op", "['c', 'd', 'u'][1 + least(n % 10, 2)]"))
    changes = generate(replace(touched, format=Debezium(), shape=shape, seed=2))
    kept = changes.selecting("SELECT * EXCLUDE (op) FROM t WHERE op <> 'd'")
    merged = replace(base, digest=base.digest - touched.digest(f"id < {rows}") + kept.digest)
    ours = configured(merged, folder_source(changes.folder), mode="merge", keys=["id"], order_by="source.lsn")
    direct = Contender("delta-rs MERGE", [script("merge", changes=changes.paths()[0], table=TABLE)], merged)
    return [
        replace(ours, setup=lambda folder: execute(cli(base), folder)),
        replace(direct, setup=lambda folder: execute(pyarrow(base), folder)),
    ]


def _backfill(bench):
    drop, folder = bench.drop(Input(_DAYS * _FILES_A_DAY * 200, _DAYS * _FILES_A_DAY)), bench.folder / "days"
    for number, path in enumerate(drop.paths()):
        day = _FIRST_DAY + timedelta(number // _FILES_A_DAY)
        (folder / str(day)).mkdir(parents=True, exist_ok=True)
        os.link(path, folder / str(day) / path.name)
    command = [LOADONCE, "backfill", "load.yml", "--from", str(_FIRST_DAY), "--to", str(day)]
    ours = configured(drop, folder_source(folder / "${session_date}"))
    return [replace(ours, commands=[command]), cli(replace(drop, folder=folder), "a plain load")]


CASES = [
    Case("new-snapshot", "`replace_on_new_data`, 1M rows", _new_snapshot, [faster(1), memory()]),
    Case("debezium", "100,000 Debezium events into 1M rows", _debezium, [faster(1, "delta-rs MERGE")]),
    Case("backfill-days", f"`backfill` {_DAYS} days of {_FILES_A_DAY} small csv.gz", _backfill, [memory()]),
]
