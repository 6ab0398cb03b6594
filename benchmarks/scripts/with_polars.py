"""Polars, to Delta: lazily and streamed wherever it has a scanner for the input."""

import json
import sys
from pathlib import Path

import polars as pl

ACCESS_LOG = (
    r"^(?<remote_host>\S+) (?<ident>\S+) (?<user>\S+) \[(?<time>[^\]]+)\] "
    r'"(?<method>\S+) (?<path>\S+) (?<protocol>[^"]+)" (?<status>\d+) (?<size>\d+) '
    r'"(?<referer>[^"]*)" "(?<user_agent>[^"]*)"'
)

job = json.loads(sys.argv[1])
paths = sorted(Path(job["folder"]).glob("*/*"))
match job["format"]:
    case "tsv":
        rows = pl.scan_csv(paths, separator="\t")
    case "w3c":
        rows = pl.scan_csv(
            paths, separator="\t", skip_lines=2, has_header=False, new_columns=list(job["columns"]), null_values="-"
        ).with_columns(pl.col("date").str.to_date("%Y-%m-%d"))
    case "applog":
        fields = pl.scan_lines(paths).select(pl.first().str.extract_groups(job["pattern"]).struct.unnest())
        rows = fields.cast({"thread": pl.Int64})
    case "delta":
        rows = pl.scan_delta(job["folder"])
    case "csv" if job["encoding"] == "utf-8":
        rows = pl.scan_csv(paths, infer_schema_length=1000 if job["is_sparse"] else 100)
    case "csv":
        rows = pl.concat(pl.read_csv(path, encoding=job["encoding"]) for path in paths).lazy()
    case "jsonl":
        rows = pl.scan_ndjson(paths)
    case "json":
        rows = pl.concat(map(pl.read_json, paths)).lazy()
    case "parquet":
        rows = pl.scan_parquet(paths)
    case "xlsx":
        rows = pl.concat(map(pl.read_excel, paths)).lazy()
    case "log":
        fields = pl.scan_lines(paths).select(pl.first().str.extract_groups(ACCESS_LOG).struct.unnest())
        rows = fields.cast({"status": pl.Int64, "size": pl.Int64})
if job["format"] not in ("parquet", "xlsx", "delta"):
    time_format = job["time_format"] or "%Y-%m-%dT%H:%M:%SZ"
    rows = rows.with_columns(pl.col(job["times"]).str.to_datetime(time_format, time_unit="us"))
if job["query"]:
    rows = rows.sql(job["query"], table_name="t")
if job["into"]:
    sink = {"csv": rows.sink_csv, "jsonl": rows.sink_ndjson, "parquet": rows.sink_parquet}[job["into"]]
    sink(f"{job['table']}/rows.{job['into']}")
else:
    options = {"partition_by": [job["partition_by"]]} if job["partition_by"] else None
    rows.sink_delta(job["table"], storage_options=job["storage"], credential_provider=None, delta_write_options=options)
