"""A secret that turns up in a file's path is stored nowhere, and the file is the same one as without it."""

import gzip
import io
import json
import os
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import loadonce
from loadonce import redaction
from loadonce.engine import loading
from loadonce.engine.handover import export_manifest, import_manifest
from loadonce.engine.references import pipeline_to_run
from tests.support.operating import command
from tests.support.product import cli, ids, read_table, write

NAME = "acme-co"
SECRET = "${secret:name}"


def on(*kinds):
    return pytest.mark.parametrize("place", kinds, indirect=True)


@pytest.fixture(autouse=True)
def _planted(monkeypatch):
    monkeypatch.setenv("LOADONCE_SECRET_NAME", NAME)


def config(place, out=None, **options):
    # A new config is a new process, which has worked out no alias yet.
    redaction.aliased.clear()
    text = json.dumps({"in": place.options | options, "out": {"path": "table", **(out or {})}})
    return str(write(f"{len(list(Path().glob('*.yml')))}.yml", text))


def twins(place, **out):
    """Two configs of the same files: with the name written plainly, and with it as a secret."""
    return [config(place, out, path_prefix=f"{place.root}{name}/") for name in (NAME, SECRET)]


def csv(*numbers):
    return ("id,n\n" + "".join(f"{number},{number}\n" for number in numbers)).encode()


def stored():
    def readable(content):
        if content.startswith(b"PAR1"):
            return str(pq.ParquetFile(io.BytesIO(content)).read().to_pydict())
        return (gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content).decode("latin-1")

    paths = [path for folder in ("table", os.environ["LOADONCE_HOME"]) for path in Path(folder).rglob("*")]
    return "".join(str(path) + readable(path.read_bytes()) for path in paths if path.is_file())


def exported(settings):
    with pipeline_to_run(settings, None) as pipeline:
        export_manifest(pipeline.ledger, "list.gz")
    return gzip.decompress(Path("list.gz").read_bytes()).decode()


@on("sftp", "ftp", "hdfs")
def test_a_user_name_in_the_home_folder_and_in_file_names(place, monkeypatch):
    user = place.options.get("user", "loader")
    home = f"user/{user}"
    monkeypatch.setenv("LOADONCE_SECRET_USER", user)
    monkeypatch.setattr("tests.support.ftp.HOME", f"/{home}")
    monkeypatch.setattr("tests.support.sftp.HOME", f"/{home}")
    place.put(f"{home}/in/{user}_1.csv", csv(1, 2) + b"3,3,3\n")
    place.put(f"{home}/in/held.csv", csv(4))
    place.put(f"{home}/in/cut.csv.gz", gzip.compress(csv(5))[:-9])
    place.put(f"{home}/in/README", b"x")
    secret = config(place, user="${secret:user}", path_prefix="in/", path_match_pattern=f"{user}_|held|cut|READ")

    shown = [loadonce.preview(secret), loadonce.guess(secret).yaml.replace(f"{user}_|", "")]
    shown += [loadonce.run(secret, dry_run=True), loadonce.run(secret)]
    place.put(f"{home}/in/held.csv", csv(6))
    done = cli("run", secret, status=3)
    shown += [done.stdout, done.stderr, loadonce.verify(secret), exported(secret)]
    shown += [*loadonce.files(secret), *loadonce.rejects(secret)]
    everything = str(shown) + stored()
    assert "/in/held.csv" in everything
    assert user not in everything.replace("Loader", "")

    absolute = {"user_directory_is_root": False} if place.options["type"] == "sftp" else {}
    for options in ({"path_prefix": "in/"}, {"path_prefix": f"/{home}/in/", **absolute}, {"path_glob": "in/*"}):
        shutil.rmtree(os.environ["LOADONCE_HOME"])
        result = loadonce.run(config(place, user=user, **options))
        assert (result.files_loaded, result.files_skipped, result.files_held) == (0, 1, 1)
    loadonce.retry(config(place, user=user, path_prefix="in/"), on_change="replace")
    assert ids("table") == [1, 2, 6]
    assert user not in stored()


@on("s3", "gcs", "azure")
def test_a_secret_bucket_and_prefix(place, monkeypatch):
    names = {key: place.options[key] for key in ("bucket", "container", "account_name") if key in place.options}
    for key, value in names.items():
        monkeypatch.setenv(f"LOADONCE_SECRET_{key.upper()}", value)
    place.put(f"{NAME}/a.csv", csv(1))
    secret = config(place, path_prefix=f"{SECRET}/", **{key: f"${{secret:{key}}}" for key in names})
    assert loadonce.run(secret).files_loaded == 1
    place.put(f"{NAME}/b.csv", csv(2))
    assert loadonce.run(config(place, path_prefix="")).files_loaded == 1
    assert (loadonce.run(secret).files_skipped, ids("table")) == (2, [1, 2])
    assert [value for value in (NAME, *names.values()) if value in stored()] == []


@pytest.mark.parametrize("value", ["./acme", "acme*", "..", "~"])
def test_a_secret_in_a_path_holds_names_alone(place, monkeypatch, value):
    monkeypatch.setenv("LOADONCE_SECRET_NAME", value)
    with pytest.raises(loadonce.ConfigError, match="line 1: a secret in path_glob must be names alone"):
        loadonce.run(config(place, path_glob=f"{SECRET}/*"))


def test_a_secret_in_the_place_of_the_table_is_not_shown(place):
    place.put("a.csv", csv(1))
    settings = config(place, {"path": f"lake/{SECRET}"}, path_prefix=place.root)
    loadonce.run(settings)
    assert loadonce.status(settings).table.endswith("/lake/***")
    command(f"schedule create nightly {settings} --cron @daily")
    shown = command("schedule run nightly --json").stdout + command("schedule history nightly --json").stdout
    assert ("/lake/***" in shown, NAME in shown + stored()) == (True, False)


def test_a_whole_path_as_a_secret(place, monkeypatch):
    monkeypatch.setenv("LOADONCE_SECRET_NAME", f"{place.root}{NAME}/a.jsonl.gz")
    place.put(f"{NAME}/a.jsonl.gz", gzip.compress(b'{"id": 1}\n'))
    assert loadonce.run(config(place, path=SECRET)).files_loaded == 1
    assert (loadonce.run(twins(place)[0]).files_skipped, ids("table"), NAME in stored()) == (1, [1], False)


@on("file", "gcs")
def test_a_worker_with_neither_the_secret_nor_a_listing_finds_a_file_by_its_alias(place):
    place.put(f"{NAME}/a.csv", csv(1))
    loadonce.run(twins(place)[1])
    (key,) = read_table("table")["_source_file"].to_pylist()
    redaction.aliased.clear()
    with pipeline_to_run(config(place, path_prefix=place.root), None) as pipeline:
        pipeline.ledger.find()
        assert pipeline.source.read(pipeline.source.stat(key.removeprefix(pipeline.source.store))) == csv(1)


def test_a_short_secret_is_hidden_where_it_is_a_whole_folder(place, monkeypatch):
    monkeypatch.setenv("LOADONCE_SECRET_NAME", "bob")
    place.put("bob/bobbins.csv", csv(1))
    loadonce.run(config(place, path_prefix=f"{place.root}{SECRET}/"))
    assert ("/bob/" in stored(), "/bobbins.csv" in stored()) == (False, True)
    assert loadonce.run(config(place, path_prefix=place.root)).files_skipped == 1
    with pytest.raises(loadonce.LoadonceError, match=r"/\*\*\*/out/ does not exist"):
        loadonce.run(config(place, path_prefix=f"{place.root}{SECRET}/out/"))


@on("file", "sftp")
def test_files_that_a_table_knows_by_their_plain_paths_go_on(place):
    plain, secret = twins(place)
    first = {"same": csv(1), "grows": csv(2), "changes": csv(3), "held": csv(4), "rejects": csv(5) + b"1,2,3\n"}
    for name, content in first.items():
        place.put(f"{NAME}/{name}.csv", content)
    loadonce.run(plain)
    place.put(f"{NAME}/held.csv", csv(40))
    loadonce.run(plain)
    assert all(f"/{NAME}/" in file for file in read_table("table")["_source_file"].to_pylist())

    assert loadonce.run(secret, dry_run=True).files_loaded == 0
    assert [finding.kind for finding in loadonce.verify(secret).findings] == ["held"]
    for name, content in {"grows": csv(2, 20), "changes": csv(30), "new": csv(6)}.items():
        place.put(f"{NAME}/{name}.csv", content)
    result = loadonce.run(twins(place, on_change="replace")[1])
    assert (result.files_loaded, result.files_held, ids("table")) == (4, 0, [1, 2, 5, 6, 20, 30, 40])
    assert [row["id"] for row in read_table("table").to_pylist() if NAME in row["_source_file"]] == [5, 1]
    assert NAME not in exported(secret) + str([*loadonce.rejects(secret), *loadonce.files(secret)])
    assert len(list(loadonce.rejects(secret))) == 1

    shutil.rmtree(os.environ["LOADONCE_HOME"])
    redaction.aliased.clear()
    assert [loadonce.run(each).files_skipped for each in (plain, secret)] == [6, 6]
    assert [loadonce.verify(each).findings for each in (plain, secret)] == [[], []]
    loadonce.unload(secret, f"{NAME}/rejects.csv")
    assert loadonce.reload(plain, f"{NAME}/same.csv").files_loaded == 1
    assert ids("table") == [1, 2, 6, 20, 30, 40]
    assert NAME not in str(read_table("table").to_pylist())


@pytest.mark.parametrize("mode", ["replace", "replace_on_new_data"])
def test_a_replace_goes_on(place, mode):
    plain, secret = twins(place, mode=mode)
    place.put(f"{NAME}/a.csv", csv(1))
    assert [loadonce.run(each).files_loaded for each in (plain, secret, plain)] == [1, 0, 0]
    place.put(f"{NAME}/a.csv", csv(2))
    assert (loadonce.run(secret).files_loaded, ids("table")) == (1, [2])
    assert NAME not in str(read_table("table").to_pylist())


def test_a_snapshot_is_told_by_its_real_name_and_keeps_its_earlier_parts(place):
    plain, secret = twins(place, mode="merge", keys=["id"], snapshot_pattern=f"{NAME}_full")
    place.put(f"{NAME}/{NAME}_full1-part1.csv", csv(1))
    loadonce.run(plain)
    place.put(f"{NAME}/{NAME}_full1-part2.csv", csv(2))
    assert (loadonce.run(secret).files_loaded, ids("table")) == (1, [1, 2])
    place.put(f"{NAME}/{NAME}_full2-part1.csv", csv(3))
    assert (loadonce.run(secret).files_loaded, ids("table")) == (1, [3])


def test_an_earlier_release_would_not_know_the_aliases_so_it_refuses_only_such_a_table(place, monkeypatch):
    place.put(f"{NAME}/a.csv", csv(1))
    plain, secret = twins(place)
    loadonce.run(plain)
    with monkeypatch.context() as earlier:
        earlier.setattr("loadonce.engine.ledger.documents.FORMAT_VERSION", 1)
        assert loadonce.run(plain).files_skipped == 1
    loadonce.run(secret)
    monkeypatch.setattr("loadonce.engine.ledger.documents.FORMAT_VERSION", 1)
    with pytest.raises(loadonce.LoadonceError, match="Upgrade loadonce"):
        loadonce.run(plain)


def test_retry_as_the_first_command_that_knows_the_secret(place):
    place.put(f"{NAME}/a.csv", csv(1) + b"2,2,2\n")
    plain, secret = twins(place)
    loadonce.run(plain)
    assert (loadonce.retry(secret).files_loaded, ids("table")) == (1, [1])


@pytest.mark.parametrize("slow", [0, 1])
def test_a_plain_and_a_secret_run_race(place, monkeypatch, slow):
    place.put(f"{NAME}/a.csv", csv(1))
    both, stage = twins(place), loading.stage_round

    def overtaken(*arguments):
        staged = stage(*arguments)
        monkeypatch.setattr(loading, "stage_round", stage)
        loadonce.run(both[1 - slow])
        return staged

    monkeypatch.setattr(loading, "stage_round", overtaken)
    assert (loadonce.run(both[slow]).files_loaded, ids("table")) == (0, [1])


@pytest.mark.parametrize("importer", [NAME, SECRET])
def test_an_exported_list_serves_another_table(place, monkeypatch, importer):
    place.put(f"{NAME}/a.csv", csv(1))
    secret = twins(place)[1]
    loadonce.run(secret)
    exported(secret)
    other = config(place, {"path": "other"}, path_prefix=f"{place.root}{importer}/")
    cli("manifest", "import", "list.gz", other)
    assert json.loads(cli("run", other, "--json").stdout)["files_skipped"] == 1

    shutil.rmtree("table")
    shutil.rmtree(os.environ["LOADONCE_HOME"])
    write("theirs.gz", gzip.compress(f"{place.root}{NAME}/a.csv,{len(csv(1))}\n".encode()))
    with pipeline_to_run(secret, None) as pipeline:
        assert import_manifest(pipeline, "theirs.gz") == 1
    assert (loadonce.run(secret).files_skipped, NAME in stored()) == (1, False)
