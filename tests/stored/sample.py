"""Writes the sample of the present stored formats: `python -m tests.stored.sample`.

Run it when a format version is raised. The samples of earlier versions stay as they are, for ever.
"""

import io
import json
import os
import tarfile
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

import loadonce
from loadonce.engine.ledger import documents
from loadonce.manifest import base as manifests
from loadonce.manifest import open_manifest
from loadonce.registry import base as registries
from loadonce.targets import intents
from loadonce.targets.journal import Journal
from tests.support.azurite import azurite_accounts
from tests.support.product import cli, write

FOLDER = Path(__file__).parent
_VERSIONS = "-".join(str(each.FORMAT_VERSION) for each in (documents, intents, manifests, registries))
PRESENT = FOLDER / f"format-{_VERSIONS}.tar.gz"
OUT = {"events": {}, "accounts": {"mode": "merge", "keys": ["key"], "order_by": "id", "op_column": "op"}}
FIRST = {
    "events/a.csv": "id,name\n1,東京\n2,b\n3,too,many\n4,d\n",
    "events/broken.csv.gz": b"\x1f\x8b\x08 cut short",
    "events/changed.csv": "id,name\n5,old\n",
    "accounts/a.csv": "id,key,op,name\n10,x,I,first\n30,x,U,third\n11,y,I,kept\n",
}
LATER = {"events/changed.csv": "id,name\n6,new\n", "events/b.csv": "id,name\n7,g\n"}
_SCHEDULE = """\
in: {type: azure_blob_storage, container: landing, path_prefix: events/, source_id: sample}
out: {path: "az://warehouse/events"}
"""


def config(name, table):
    source = {"type": "azure_blob_storage", "container": "landing", "path_prefix": f"{name}/", "source_id": "sample"}
    return {"in": source, "out": {"path": table, **OUT[name]}}


JOURNALED = config("events", "") | {"out": {"type": "file", "path": "az://outbox/sent", "state_path": "state"}}


def deliver(landing, files):
    for name, content in files.items():
        landing.upload_blob(name, content, overwrite=True)


def manifest_path(location):
    manifest = open_manifest(location)
    manifest.close()
    return manifest._path


def _contents(account):
    """The tables are made on Azurite, so that they name no folder of this machine."""
    from loadonce.engine import upkeep

    landing, warehouse, outbox = map(account.container, ("landing", "warehouse", "outbox"))
    upkeep._RECEIPTS_A_CHECKPOINT = 1
    deliver(landing, FIRST)
    loadonce.run(config("events", "az://warehouse/events"))
    # This table's keys get an alias, which the configs that spell the folder plainly must follow.
    os.environ["LOADONCE_SECRET_FOLDER"] = "accounts"
    text = json.dumps(config("accounts", "az://warehouse/accounts")).replace('"accounts/"', '"${secret:folder}/"')
    loadonce.run(str(write("accounts.yml", text)))
    loadonce.maintain("az://warehouse/events")
    loadonce.run(JOURNALED)
    deliver(landing, LATER)
    # This load stops with its intent written and none of its rows.
    with patch.object(Journal, "_finish", side_effect=SystemExit), suppress(SystemExit):
        loadonce.run(JOURNALED)
    cli("schedule", "create", "nightly", write("nightly.yml", _SCHEDULE), "--cron", "30 2 * * *", "-t", "Asia/Tokyo")
    cli("schedule", "run", "nightly", status=3)
    cli("schedule", "pause", "nightly")
    contents = {f"lake/{blob.name}": warehouse.download_blob(blob.name).readall() for blob in warehouse.list_blobs()}
    contents |= {f"outbox/{blob.name}": outbox.download_blob(blob.name).readall() for blob in outbox.list_blobs()}
    contents |= {path.as_posix(): path.read_bytes() for path in Path("state").rglob("*") if path.is_file()}
    contents["manifest.sqlite"] = manifest_path(f"azure://{account.name}/warehouse/events").read_bytes()
    return contents | {"registry.sqlite": Path("home/registry.sqlite").read_bytes()}


def main():
    with tempfile.TemporaryDirectory() as folder, chdir(folder), azurite_accounts() as accounts:
        account = next(accounts)
        for name in [name for name in os.environ if name.startswith(("AZURE_", "LOADONCE_"))]:
            del os.environ[name]
        os.environ.update(AZURE_STORAGE_CONNECTION_STRING=account.connection_string, LOADONCE_HOME=f"{folder}/home")
        os.environ["LOADONCE_WAREHOUSE"] = "az://warehouse"
        contents = _contents(account)
    with tarfile.open(PRESENT, "x:gz") as archive:
        for name, content in sorted(contents.items()):
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


if __name__ == "__main__":
    main()
