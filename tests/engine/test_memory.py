"""The collector counts objects, not Arrow's bytes, so a cycle that holds a block makes memory grow with the file."""

import gc

import pyarrow as pa
import pytest

import loadonce
from tests.support.product import folder_config, write

LINES = {
    "iso.csv": ("id,at,price,ok\n", "{n},2027-01-13T00:00:00Z,{n}.5,true\n"),
    "local.csv": ("id;at;price\n", "{n};13/01/2027 10:00:00;1.000,5\n"),
    "ambiguous.csv": ("id,at,code\n", "{n},01/02/2027,00{n}\n"),
    "bad.csv": ("id,n\n1,1,surplus\n", '{n},"a\nb"\n'),
    "flat.jsonl": ("", '{{"id": {n}, "at": "13 Jan 2027", "more": {{"a": [1]}}}}\n'),
    "access.log": ("", '127.0.0.1 - - [13/Jan/2027:10:00:00 +0900] "GET /{n} HTTP/1.1" 200 5 "-" "curl"\n'),
}


@pytest.mark.parametrize(
    ("name", "out"), [*((name, {}) for name in LINES), ("local.csv", {"mode": "merge", "keys": ["id"]})]
)
def test_a_load_frees_its_blocks_without_the_collector(name, out):
    header, line = LINES[name]
    write(f"drop/{name}", header + "".join(line.format(n=n) for n in range(1, 50_001)))
    # The first load of a process makes the constants that later ones share.
    loadonce.run(folder_config(**out, path="lake/first"))
    gc.collect()
    gc.disable()
    try:
        before = pa.total_allocated_bytes()
        assert loadonce.run(folder_config(**out)).rows_loaded == 50_000
        assert pa.total_allocated_bytes() - before < 100_000
    finally:
        gc.enable()
