"""The benchmark's figures count only if its check of each output can fail."""

import shutil
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from deltalake import write_deltalake
from pyarrow import csv

from benchmarks import HERE, harness, inputs, report
from benchmarks.contenders import cli, configured, folder_source
from benchmarks.digests import BenchmarkError, check
from benchmarks.inputs.formats import JsonLines
from benchmarks.inputs.shapes import ORDERS
from benchmarks.targets import faster


@pytest.fixture
def drop(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "WORK", tmp_path)
    monkeypatch.setattr(harness, "WORK", tmp_path)
    return inputs.generate(inputs.Input(300, 3))


def checked(drop, change):
    rows = change(pa.concat_tables(map(csv.read_csv, drop.paths())))
    write_deltalake("table", rows)
    check(drop.folder.parents[2] / "table", drop.columns, drop.digest)


def with_column(name, change):
    return lambda rows: rows.drop_columns(name).append_column(name, change(rows[name]))


def test_the_generated_rows_pass_in_any_order(drop):
    checked(drop, lambda rows: rows[::-1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[1:], "299 rows, not 300"),
        (lambda rows: pa.concat_tables([rows[1:], rows[-1:]]), "values differ"),
        (lambda rows: rows.drop_columns("path"), "path is missing"),
        (with_column("amount", lambda values: pc.fill_null(values, 0.0)), "values differ"),
        (with_column("country", lambda values: values[::-1]), "values differ"),
        (with_column("user_id", lambda values: values.cast(pa.string())), "user_id is VARCHAR"),
    ],
    ids=["lost row", "doubled row", "lost column", "nulls filled", "values swapped", "left as text"],
)
def test_any_other_table_fails(drop, change, message):
    with pytest.raises(BenchmarkError, match=message):
        checked(drop, change)


def test_a_file_with_one_nested_value_changed_fails(drop):
    orders = inputs.generate(inputs.Input(50, 1, JsonLines(), ORDERS))
    check(orders.folder, orders.columns, orders.digest)
    [path] = orders.paths()
    path.write_text(path.read_text().replace('"quantity":1', '"quantity":2', 1))
    with pytest.raises(BenchmarkError, match="values differ"):
        check(orders.folder, orders.columns, orders.digest)


def run(*contenders, targets=()):
    return harness.run_case(harness.Case("case", "Case", lambda _: list(contenders), targets), 1, 1)


def test_a_run_that_skips_its_filter_has_no_figures(drop):
    filtered = drop.selecting("SELECT * FROM t WHERE id >= 100")
    with pytest.raises(BenchmarkError, match="loadonce wrote a wrong table: it holds 300 rows, not 200"):
        run(configured(filtered, folder_source(drop.folder)))


def test_a_missed_speed_target_is_published_with_its_profile(drop):
    result = run(cli(drop), replace(cli(drop), name="Polars"), targets=[faster(1000)])
    steps = result["profile"]["steps"]
    # These break when the product's modules move.
    assert all(steps[step] > 0 for step in ("Start-up", "Parsing", "Manifest, commit"))
    page = Path(shutil.copy(HERE.parent / "docs/performance.md", "page.md"))
    report.publish({"large-files": {"title": "Slow", "machine": "Here", **result}}, page)
    row, profile = sorted((line for line in page.read_text().splitlines() if line.startswith("| Slow")), key=len)[::-1]
    assert "**speed against the fastest peer" in row
    assert profile.startswith(f"| Slow | {steps['Start-up']:.2f} |")
