"""A file is the same file however a config spells its store, and no secret is part of its name."""

import gzip
import json
import os
from pathlib import Path

import pytest

import loadonce
from loadonce.engine.handover import export_manifest, import_manifest
from loadonce.engine.references import pipeline_to_run
from loadonce.errors import ConfigError
from tests.support.places import opened
from tests.support.product import cli, cli_json, ids, read_table, write


def on(*kinds):
    return pytest.mark.parametrize("place", kinds, indirect=True)


def config(place, name="load.yml", table="table", **options):
    source = {**place.options, "path_prefix": place.root, **options}
    return write(name, json.dumps({"in": source, "out": {"path": table}}))


def take_over(listed, path):
    with pipeline_to_run(path, None) as pipeline:
        return import_manifest(pipeline, listed)


@on("sftp", "ftp", "hdfs")
def test_a_secret_host_and_user_are_not_stored_and_change_no_identity(place, monkeypatch):
    secrets = {name: place.options[name] for name in ("host", "user") if name in place.options}
    for name, value in secrets.items():
        monkeypatch.setenv(f"LOADONCE_SECRET_{name.upper()}", value)
    place.put("a.csv", b"id,n\n1,1\n2,2\n3,3,3\n")
    place.put("cut.csv.gz", gzip.compress(b"id,n\n4,4\n")[:-9])
    done = cli("run", config(place, **{name: f"${{secret:{name}}}" for name in secrets}), status=3)

    stored = [path for folder in ("table", os.environ["LOADONCE_HOME"]) for path in Path(folder).rglob("*")]
    contents = [path.read_bytes() for path in stored if path.is_file()]
    everything = b"".join(gzip.decompress(each) if each[:2] == b"\x1f\x8b" else each for each in contents)
    everything += (done.stdout + done.stderr + str(read_table("table").to_pydict())).encode()
    assert b"/a.csv" in everything
    assert [value for value in secrets.values() if value.encode() in everything] == []
    assert (loadonce.run(config(place)).files_skipped, ids("table")) == (1, [1, 2])


@on("ftp")
def test_source_id_keeps_the_identity_of_a_renamed_host(place):
    with opened(place, host="Old-Host", path_prefix="/") as (old, _):
        for source_id in ("ftp://reports@old-host", old.store):
            with opened(place, source_id=source_id) as (source, _):
                assert source.store == old.store
    with opened(place) as (source, _), opened(place, user="another") as (another, _):
        assert len({old.store, source.store, another.store}) == 3


@on("gcs")
def test_source_id_stands_for_a_secret_bucket(place, monkeypatch):
    monkeypatch.setenv("LOADONCE_SECRET_BUCKET", place.options["bucket"])
    place.put("a.csv", b"id\n1\n")
    assert cli_json("run", config(place, bucket="${secret:bucket}", source_id="acme"))["rows_loaded"] == 1
    assert read_table("table")["_source_file"].to_pylist() == ["acme/a.csv"]


@pytest.mark.parametrize("source_id", [None, "acme"])
@pytest.mark.parametrize(
    ("place", "root"),
    [
        ("sftp", "sftp://partner:never-stored@127.0.0.1:22/"),
        ("s3", "s3n://{bucket}/"),
        ("azure", "wasbs://{container}@{account_name}.blob.core.windows.net/"),
        ("azure", "azure://{account_name}/{container}/"),
        ("hdfs", "hdfs://127.0.0.1:8020/"),
    ],
    indirect=["place"],
)
def test_an_imported_list_may_spell_its_urls_in_other_ways(place, root, source_id):
    for number in (1, 2):
        place.put(f"in/{number} +%.csv", f"id\n{number}\n".encode())
    write("theirs.gz", gzip.compress(f"{root.format(**place.options)}in/1 +%.csv\t5\n".encode()))
    first, second = (config(place, f"{name}.yml", name, source_id=source_id) for name in ("first", "second"))
    assert take_over("theirs.gz", first) == 1
    assert (loadonce.run(first).files_loaded, ids("first")) == (1, [2])
    with pipeline_to_run(first, None) as pipeline:
        export_manifest(pipeline.ledger, "ours.gz")
    assert take_over("ours.gz", second) == 2
    assert loadonce.run(second).files_loaded == 0

    write("other.gz", gzip.compress(b"s3://elsewhere/in/1.csv,5\n"))
    with pytest.raises(ConfigError, match="belongs to this source"):
        take_over("other.gz", second)


def test_a_table_inside_a_renamed_store_is_not_its_own_input():
    write("drop/a.csv", "id\n1\n")
    source = {"type": "file", "path_prefix": "drop/", "source_id": "acme"}
    settings = {"in": source, "out": {"path": "drop/table"}}
    loadonce.run(settings)

    assert (loadonce.run(settings).files_loaded, ids("drop/table")) == (0, [1])
    with pytest.raises(ConfigError, match="lies in the table"):
        loadonce.run({**settings, "in": {**source, "path_prefix": "drop/table/"}})


def test_nor_are_the_files_that_a_load_writes_into_it():
    write("drop/a.csv", "id\n1\n")
    source = {"type": "file", "path_prefix": "drop/", "source_id": "acme"}
    settings = {"in": source, "out": {"type": "file", "path": "drop/out/"}}
    assert [loadonce.run(settings).files_loaded for _ in range(2)] == [1, 0]
