"""The bare library calls"""

import json
import sys

from benchmarks.contenders import PEERS_PYTHON, script
from benchmarks.groups.main import LARGE_FILES
from benchmarks.harness import TABLE, Case, Contender


def _prepare(bench):
    drop = bench.drop(LARGE_FILES)
    return [
        Contender(
            library,
            [script("bare_calls", python, library=library, paths=drop.paths(), table=TABLE)],
            None if library == "ISA-L" else drop,
            observe=lambda _, output: json.loads(output),
        )
        for library, python in (("ISA-L", sys.executable), ("Arrow", PEERS_PYTHON), ("Polars", PEERS_PYTHON))
    ]


CASES = [Case("bare-calls", "16 csv.gz, 4M rows, on one thread", _prepare, [])]
