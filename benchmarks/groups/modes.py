"""Merging and replacing"""

import shutil
from dataclasses import replace
from pathlib import Path

from deltalake import DeltaTable

from benchmarks.contenders import after_a_load, duckdb, polars, pyarrow, script
from benchmarks.digests import connect
from benchmarks.groups.formats import CLEAN
from benchmarks.groups.main import LARGE_FILES, SMALL_FILES
from benchmarks.harness import BEFORE, TABLE, Case, Contender, execute
from benchmarks.inputs import Input, generate
from benchmarks.inputs.formats import Parquet
from benchmarks.inputs.shapes import EVENTS
from benchmarks.targets import Target, faster, memory, within

# Of each ten changes, one inserts, one deletes and eight update.
_CHANGES = (*EVENTS, ("op", "['I', 'D', 'U'][1 + least(n % 10, 2)]"))
_MERGE = {"mode": "merge", "keys": ["id"], "op_column": "op", "snapshot_pattern": r"drop/\d+/"}
_NEWEST = "{rows} - {changes} + n"
_MIDDLE = "{rows} // 2 + n"
_SCATTERED = "(n * 7919 % {changes}) * ({rows} // {changes})"


def _merge(name, title, base_spec, keys, targets, repeats=3, has_peer=True):
    def prepare(bench):
        base = bench.drop(base_spec)
        sizes = {"rows": base.input.rows, "changes": Input(100_000).scaled(bench.scale).rows}
        numbering = f"if(n % 10 = 0, {{rows}} + n, {keys})".format(**sizes)
        changed = Input(sizes["changes"], numbering=numbering)
        changes = generate(replace(changed, shape=_CHANGES, seed=2))
        gone = changed.digest(f"id < {base.input.rows}")
        kept = replace(changed, seed=2, numbering=f"if(n % 10 = 1, -1, {numbering})").digest("id >= 0")
        merged = replace(base, digest=base.digest - gone + kept)

        def add_changes(drop):
            shutil.copytree(changes.folder, drop / "changes", copy_function=shutil.copy)

        direct = Contender(
            "delta-rs MERGE",
            [script("merge", changes=changes.paths()[0], table=TABLE)],
            merged,
            setup=lambda folder: execute(pyarrow(base), folder),
        )
        ours = after_a_load(base, add_changes, merged, **_MERGE)
        return [ours, direct] if has_peer else [ours]

    return Case(name, title, prepare, targets, repeats)


def _replace_one(name, title, spec):
    def prepare(bench):
        base = bench.drop(spec)
        old = Input(base.input.rows // base.input.files)
        new = generate(replace(old, seed=2))
        [path] = [path.relative_to(new.folder) for path in new.paths()]

        def overwrite(drop):
            (drop / path).unlink()
            new.link_into(drop)

        expected = replace(base, digest=base.digest - old.digest() + new.digest)
        contender = after_a_load(base, overwrite, expected, on_change="replace")
        return [replace(contender, observe=lambda folder, _: _rewritten(folder, path))]

    needless = Target("other Parquet files rewritten", lambda all_: all_["loadonce"]["needlessly"], 0)
    return Case(name, title, prepare, [needless, memory()], repeats=1)


def _rewritten(folder, path):
    before = DeltaTable(folder / BEFORE / "table").file_uris()
    kept = {Path(uri).name for uri in DeltaTable(folder / TABLE).file_uris()}
    rewritten = {uri for uri in before if Path(uri).name not in kept}
    query = "SELECT DISTINCT filename FROM read_parquet(?) WHERE ends_with(_source_file, ?)"
    holders = {uri for (uri,) in connect().execute(query, [before, str(path)]).fetchall()}
    return {"parquet_files": len(before), "rewritten": len(rewritten), "needlessly": len(rewritten - holders)}


def _replace_all(bench):
    old, new = bench.drop(replace(CLEAN, seed=2)), bench.drop(CLEAN)

    def overwrite(drop):
        shutil.rmtree(drop)
        new.link_into(drop)

    return [after_a_load(old, overwrite, new, mode="replace"), duckdb(new), polars(new), pyarrow(new)]


_NEAR_DIRECT = [within(1.2, "delta-rs MERGE")]
SCATTERED_MERGE = _merge(
    "merge-scattered", "100,000 scattered changes into 4M rows", LARGE_FILES, _SCATTERED, _NEAR_DIRECT
)

CASES = [
    _merge("merge-newest", "100,000 changes to the newest of 4M rows", LARGE_FILES, _NEWEST, _NEAR_DIRECT, 15),
    _merge("merge-middle", "100,000 changes clustered in the middle of 4M rows", LARGE_FILES, _MIDDLE, _NEAR_DIRECT),
    SCATTERED_MERGE,
    _merge(
        "merge-40m",
        "100,000 scattered changes into 40M rows",
        Input(40_000_000, 40, Parquet()),
        _SCATTERED,
        [memory(1500)],
        repeats=1,
        has_peer=False,
    ),
    _replace_one("replace-small-file", "Replace one of 5,000 files", SMALL_FILES),
    _replace_one("replace-large-file", "Replace one of 16 files, 4M rows", LARGE_FILES),
    Case("replace-table", "Replace a table of 1M rows", _replace_all, [faster(1), memory()]),
]
