"""DuckDB, with plain Parquet for a table: it reads and writes Delta only through an extension that it must download."""

import json
import sys

import duckdb

job = json.loads(sys.argv[1])
files = f"'{job['folder']}/*/*'"
time_format = f", timestampformat = '{job['time_format']}'" if job["time_format"] else ""
rows = {
    "csv": f"FROM read_csv({files}{time_format})",
    "tsv": f"FROM read_csv({files}, delim = '\t')",
    # Left to detect the layout of this log, it takes many times as long.
    "w3c": f"""FROM read_csv({files}, delim = '\t', skip = 2, header = false, nullstr = '-', quote = '',
        auto_detect = false, columns = {job["columns"]})""",
    "applog": f"""
        SELECT * REPLACE (time::TIMESTAMP AS time, thread::BIGINT AS thread) FROM (
            SELECT unnest(regexp_extract(line, '{job["pattern"]}', {list(job["columns"])}))
            FROM read_csv({files}, delim = '\t', quote = '', auto_detect = false, columns = {{'line': 'VARCHAR'}}))
    """,
    "delta": f"FROM read_parquet('{job['folder']}/*.parquet')",
    "jsonl": f"FROM read_ndjson({files})",
    "json": f"FROM read_json({files})",
    "parquet": f"FROM read_parquet({files})",
    "log": f"""
        SELECT remote_host, strptime(day || ' ' || zone, '[%d/%b/%Y:%H:%M:%S %z]') AS time,
            split_part(request, ' ', 1) AS method, split_part(request, ' ', 2) AS path,
            split_part(request, ' ', 3) AS protocol, * EXCLUDE (remote_host, day, zone, request)
        FROM read_csv({files}, delim = ' ', header = false, nullstr = '-', types = {{'zone': 'VARCHAR'}}, names =
            ['remote_host', 'ident', 'user', 'day', 'zone', 'request', 'status', 'size', 'referer', 'user_agent'])
    """,
}[job["format"]]
if job["query"]:
    rows = f"WITH t AS ({rows}) {job['query']}"
written = {"jsonl": "json", None: "parquet"}.get(job["into"], job["into"])
options = f", PARTITION_BY ({job['partition_by']})" if job["partition_by"] else ", PER_THREAD_OUTPUT"
place, options = (f"{job['table']}/rows.{job['into']}", "") if job["into"] else (job["table"], options)
database = duckdb.connect(config={"autoinstall_known_extensions": False, "preserve_insertion_order": False})
database.execute(f"COPY ({rows}) TO '{place}' (FORMAT {written}{options})")
