"""dlt's filesystem source, to Delta. Arrow tables are its fast path: they skip normalising each row.

As its guide to performance advises, files are read on threads, and small ones are yielded a page at a time.
"""

import json
import sys
from pathlib import Path

import dlt
import pyarrow as pa
from dlt.sources.filesystem import filesystem
from with_pyarrow import read_file

job = json.loads(sys.argv[1])


@dlt.transformer(parallelized=True)
def rows(files):
    return pa.concat_tables(read_file(file.local_file_path, job) for file in files)


# The default naming would turn each Japanese column name into the same ASCII one.
dlt.config["schema.naming"] = "direct"
lake = dlt.destinations.filesystem(Path(job["table"]).resolve().as_uri())
pipeline = dlt.pipeline("benchmark", destination=lake, dataset_name="lake")
pages = filesystem(job["folder"], file_glob="*/*", files_per_page=job["files_a_page"])
pipeline.run(pages | rows, table_format="delta")
