"""Other ways in, and a run with nothing to do"""

import sys
from dataclasses import replace

from benchmarks.contenders import api, cli, declared, folder_source, script
from benchmarks.groups.main import JSON_LINES, LARGE_FILES, SMALL_FILES
from benchmarks.groups.modes import SCATTERED_MERGE
from benchmarks.groups.workers import workers
from benchmarks.harness import Case, Contender, execute
from benchmarks.inputs import Input
from benchmarks.inputs.formats import Csv
from benchmarks.targets import Target, memory, within
from tests.support.azurite import azurite_accounts


def _ways(name, title, spec):
    def prepare(bench):
        drop = bench.drop(spec)
        return [cli(drop), declared(drop), api(drop)]

    targets = [within(1.2, "loadonce", who) for who in ("declared columns", "Python API")]
    return Case(name, title, prepare, targets)


def _through_the_queue(bench):
    drop = bench.drop(LARGE_FILES)
    accounts = bench.enter_context(azurite_accounts())
    return [cli(drop), workers(drop, folder_source(drop.folder), accounts, name="queue worker")]


def _json_in_each_way(bench):
    drop = bench.drop(JSON_LINES)
    accounts = bench.enter_context(azurite_accounts())
    return [cli(drop), api(drop), workers(drop, folder_source(drop.folder), accounts, name="queue worker")]


def _merge_in_each_way(bench):
    command, _ = SCATTERED_MERGE.prepare(bench)
    worker = workers(None, {}, bench.enter_context(azurite_accounts()), name="queue worker")
    program = [sys.executable, "-c", "import loadonce; loadonce.run('load.yml')"]
    return [
        command,
        replace(command, name="Python API", commands=[program]),
        replace(worker, expected=command.expected, files=command.files, setup=command.setup),
    ]


def _again(contender):
    return replace(contender, setup=lambda folder: execute(contender, folder))


def _nothing_new(bench):
    many, one = bench.drop(Input(100_000, 100_000, Csv())), bench.drop(Input(100, 1, Csv()))
    listing = Contender("bare listing", [script("list_folder", sys.executable, folder=many.folder)], None)
    return [_again(cli(many)), _again(cli(one, "start-up")), listing]


def _listings(figures):
    seconds = {name: own["seconds"] for name, own in figures.items()}
    return (seconds["loadonce"] - seconds["start-up"]) / seconds["bare listing"]


_NEAR_THE_COMMAND = [within(1.2, "loadonce", "Python API"), within(1.5, "loadonce", "queue worker")]

CASES = [
    _ways("ways-small", "5,000 csv.gz of 200 rows", SMALL_FILES),
    _ways("ways-large", "16 csv.gz, 4M rows", LARGE_FILES),
    Case(
        "queue-worker",
        "16 csv.gz, 4M rows, with queues and manifest on Azurite",
        _through_the_queue,
        [within(1.5, "loadonce", "queue worker"), memory(who="queue worker")],
    ),
    Case("ways-json", "8 jsonl.gz, 2M rows", _json_in_each_way, _NEAR_THE_COMMAND),
    Case("ways-merge", SCATTERED_MERGE.title, _merge_in_each_way, _NEAR_THE_COMMAND),
    Case(
        "nothing-new",
        "Nothing new among 100,000 files",
        _nothing_new,
        [Target("time past start-up against a bare listing", _listings, 2, "x")],
    ),
]
