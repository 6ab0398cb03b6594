"""A file of changes, one for each key, merged by delta-rs alone."""

import json
import sys

from deltalake import DeltaTable
from pyarrow import csv


def read_envelopes(path):
    import pyarrow.compute as pc
    from pyarrow import Table
    from pyarrow.json import read_json

    envelopes = read_json(path)
    rows = Table.from_struct_array(envelopes["after"])
    keys = pc.coalesce(rows["id"], pc.struct_field(envelopes["before"], "id"))
    return rows.set_column(0, "id", keys).append_column("op", pc.ascii_upper(envelopes["op"]))


job = json.loads(sys.argv[1])
changes = (read_envelopes if job["changes"].endswith(".jsonl") else csv.read_csv)(job["changes"])
(
    # Unstreamed, it skips the files whose statistics rule out the changes' keys.
    DeltaTable(job["table"])
    .merge(changes, "t.id = s.id", source_alias="s", target_alias="t", streamed_exec=False)
    .when_matched_delete("s.op = 'D'")
    .when_matched_update_all(except_cols=["op"])
    .when_not_matched_insert_all("s.op <> 'D'", except_cols=["op"])
    .execute()
)
