"""Remote sources, on local servers"""

import sys

from benchmarks.contenders import LOADONCE, configured, script
from benchmarks.harness import OUT, TABLE, Case, Contender
from benchmarks.inputs import Input
from benchmarks.remotes import serve
from benchmarks.targets import memory, within

_SOURCES = {
    "azure": "Azure Blob (Azurite)",
    "s3": "S3 (moto)",
    "gcs": "GCS (a fake)",
    "sftp": "SFTP (asyncssh)",
    "ftp": "FTP (pyftpdlib)",
    "hdfs": "WebHDFS (a fake)",
}
_INPUTS = {"small": ("1,000 csv.gz", Input(200_000, 1000)), "large": ("one csv.gz, 2M rows", Input(2_000_000))}
_BARE = "download, then load"


def _remote(kind, size):
    title, spec = _INPUTS[size]

    def prepare(bench):
        drop = bench.drop(spec)
        source, copy = serve(bench, kind, drop), f"{OUT}/download"
        steps = [script("download", sys.executable, **source, into=copy), [LOADONCE, "run", copy, TABLE]]
        return [configured(drop, source), Contender(_BARE, steps, drop)]

    return Case(f"{kind}-{size}", f"{_SOURCES[kind]}: {title}", prepare, [within(1.3, _BARE), memory()], repeats=5)


CASES = [_remote(kind, size) for kind in _SOURCES for size in _INPUTS]
