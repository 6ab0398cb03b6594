"""A table with a long history"""

import json
import shutil
from dataclasses import replace
from functools import partial

from deltalake import DeltaTable

from benchmarks.contenders import LOADONCE
from benchmarks.digests import BenchmarkError
from benchmarks.harness import Case, Contender, execute
from benchmarks.inputs import Input, generate
from benchmarks.targets import at_most
from loadonce.engine.ledger.documents import RECEIPTS, Receipt, document_name
from loadonce.model import FileRecord, State

_COMMITS = 100_000
_SINCE_UPKEEP = 0.01
"""The share of the commits that no checkpoint of receipts covers yet."""


def _add_commits(table, count):
    """Each records one empty file. They are written directly, since real loads would take hours."""
    delta = DeltaTable(table)
    path = table / document_name(RECEIPTS, delta.transaction_version("loadonce"))
    last = Receipt.decode(path.read_bytes(), path.name)
    for version in range(delta.version(), delta.version() + count):
        sequence = last.sequence + 1
        record = FileRecord(f"/earlier/{sequence}.csv", 0, State.LOADED, "v", "v", 0, 0.0, sequence=sequence)
        last = Receipt(sequence, sequence, last.id, version, 0.0, "load", [], [], last.carried, partial(list, [record]))
        (table / document_name(RECEIPTS, last.id)).write_bytes(last.encode())
        commit = {"txn": {"appId": "loadonce", "version": last.id}}
        (table / "_delta_log" / f"{version + 1:020}.json").write_text(json.dumps(commit))
    DeltaTable(table).create_checkpoint()


def _long_history(bench):
    drop, table, commits = generate(Input(200, 2)), bench.folder / "table", int(_COMMITS * bench.scale)
    log, recent = table / "_delta_log", int(commits * _SINCE_UPKEEP)

    def command(name, *arguments):
        return Contender(name, [[LOADONCE, *map(str, arguments)]], None)

    execute(command("set-up", "run", drop.paths()[0], table), bench.folder)
    _add_commits(table, commits - recent)
    execute(command("set-up", "maintain", table), bench.folder)
    _add_commits(table, recent)
    following = DeltaTable(table).version() + 1
    shutil.copy(log / "_last_checkpoint", bench.folder)
    status = command("status", "status", table, "--json")

    def undo_the_load(folder, _):
        """The contenders share one table, since copying its files would take minutes."""
        if (known := json.loads(execute(status, folder)[1])["files_loaded"]) != commits + 2:
            raise BenchmarkError(f"The manifest knows of {known:,} files, not {commits + 2:,}.")
        for path in log.glob(f"{following:020}.*"):
            path.unlink()
        shutil.copy(bench.folder / "_last_checkpoint", log)
        return {}

    load = replace(command("loadonce", "run", drop.folder, table), expected=drop, table=table, observe=undo_the_load)
    with_manifest = partial(execute, status)
    return [
        replace(load, setup=with_manifest),
        replace(load, name="manifest lost"),
        replace(status, setup=with_manifest),
    ]


_TARGETS = [
    at_most(3, "seconds", "time", " s"),
    at_most(10, "seconds", "time", " s", "manifest lost"),
    at_most(3, "seconds", "time", " s", "status"),
]
CASES = [Case("long-history", "One more file after 100,000 commits", _long_history, _TARGETS, repeats=1)]
