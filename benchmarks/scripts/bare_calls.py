"""What one library's calls cost on one thread: the same blocks of web events, the types given, and no checks."""

import ctypes
import gzip
import io
import json
import os
import sys
import time
from collections import Counter
from pathlib import Path

BLOCK_BYTES = 4 << 20
NAMES = ["id", "occurred_at", "user_id", "event", "country", "amount", "is_member", "path", "user_agent"]
seconds = Counter()


def timed(step, call, *arguments, **options):
    started = time.process_time()
    result = call(*arguments, **options)
    seconds[step] += time.process_time() - started
    return result


def drain(stream):
    while stream.read(BLOCK_BYTES):
        pass


def blocks(path):
    with gzip.open(path) as stream:
        stream.readline()
        while block := stream.read(BLOCK_BYTES):
            yield block + stream.readline()


def with_isal(path, _):
    from isal import igzip

    timed("Inflate", drain, igzip.open(path))


def with_arrow(path, output):
    import pyarrow as pa
    from pyarrow import csv, parquet

    timed("Inflate", drain, pa.input_stream(path))
    text, long = pa.string(), pa.int64()
    types = [long, pa.timestamp("us", "UTC"), long, text, text, pa.float64(), pa.bool_(), text, text]
    reading = csv.ReadOptions(use_threads=False, block_size=2 * BLOCK_BYTES, column_names=NAMES)
    typing = csv.ConvertOptions(column_types=dict(zip(NAMES, types, strict=True)), check_utf8=False)
    parts = [timed("Parse", csv.read_csv, pa.BufferReader(block), reading, None, typing) for block in blocks(path)]
    timed(
        "Write Parquet",
        parquet.write_table,
        pa.concat_tables(parts),
        output,
        use_dictionary=["event", "country", "user_agent"],
        column_encoding=dict.fromkeys(NAMES[:3], "DELTA_BINARY_PACKED"),
        write_statistics=NAMES[:3],
    )


def with_polars(path, output):
    import polars as pl

    text, long = pl.String, pl.Int64
    schema = dict(zip(NAMES, [long, text, long, text, text, pl.Float64, pl.Boolean, text, text], strict=True))
    times = pl.col("occurred_at").str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_unit="us", cache=False)

    def parse(block):
        return pl.read_csv(block, has_header=False, schema=schema).with_columns(times)

    rows = pl.concat([timed("Parse", parse, block) for block in blocks(path)])
    timed("Write Parquet", rows.write_parquet, output, compression="snappy", statistics=False)


# Freed memory is kept, as in loadonce, so that page faults are not counted as a library's work.
os.environ.update(POLARS_MAX_THREADS="1", MIMALLOC_PURGE_DELAY="2500")
for setting, size in ((-3, 32 << 20), (-1, 256 << 20)):
    ctypes.CDLL(None).mallopt(setting, size)
job = json.loads(sys.argv[1])
Path(job["table"]).mkdir()
for number, path in enumerate(job["paths"]):
    output = io.BytesIO()
    {"ISA-L": with_isal, "Arrow": with_arrow, "Polars": with_polars}[job["library"]](path, output)
    Path(job["table"], f"{number}.parquet").write_bytes(output.getbuffer())
print(json.dumps(seconds))
