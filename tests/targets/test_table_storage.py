import json
import math
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from azure.core.exceptions import HttpResponseError, ServiceResponseError
from azure.data.tables import TableClient

import loadonce
from loadonce import clock
from loadonce.config.azure_table import table_name_for
from loadonce.engine.dispatch.handlers import Handlers
from loadonce.engine.dispatch.worker import Worker
from loadonce.targets.azure_table.writer import TableWriter
from tests.support.deployment import Deployment
from tests.support.product import cli, cli_json, write
from tests.targets.conformance import Job
from tests.targets.faults import crashes, intercepted, stalls
from tests.targets.subjects import TableSubject

SUBMIT = [(TableClient, "submit_transaction")]
pytestmark = pytest.mark.usefixtures("impatient")


@pytest.fixture
def subject(azurite):
    return TableSubject(azurite)


@pytest.fixture
def config(subject):
    return lambda **out: {"in": {"type": "file", "path_prefix": "drop/"}, "out": subject.out("events") | out}


def deliver_parquet(name, columns):
    Path("drop").mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), f"drop/{name}")


def failure(status):
    error = HttpResponseError(f"status {status}")
    error.status_code = status
    return error


def test_values_come_back_exactly(subject, config):
    columns = {
        "id": [1, 2**63 - 1, -(2**63)],
        "amount": pa.array([Decimal("12345678901234567890.123456789"), Decimal("1E-9"), None], pa.decimal128(38, 9)),
        "ratio": [0.1, 2.0, math.inf],
        "day": [date(2027, 1, 2), date(1, 1, 1), None],
        "Timestamp": [datetime(2027, 1, 2, 3, 4, 5, 678901, UTC), datetime(1601, 1, 1, tzinfo=UTC), None],
        "PartitionKey": ["007", "", None],
        "2027": [True, False, None],
        "名前": ["①㈱😀", " 'a'\r\n\"b\" ", "2027-01-02T00:00:00Z"],
        "raw": [b"\x00\xff", b"x", None],
        "items": [[{"n": 2**60, "day": date(2027, 1, 2), "x": 0.1}], [], None],
    }
    deliver_parquet("a.parquet", columns)
    assert loadonce.run(config()).rows_loaded == 3

    read = loadonce.query(config(), "SELECT * FROM t ORDER BY _source_row").to_pydict()
    assert [read[name] for name in list(read)[: len(columns)]] == list(pa.table(columns).to_pydict().values())
    first, second, third = subject.entities("events")
    assert (first["Timestamp_"], first["PartitionKey_"]) == (columns["Timestamp"][0], "007")
    assert (second["id"], second["amount"], first["day"]) == (2**63 - 1, "0.000000001", "2027-01-02")
    assert isinstance(second["ratio"], float)
    assert "amount" not in third


def test_what_an_entity_cannot_hold_is_rejected_with_its_line(subject, config):
    fits, wide = "あ" * 32_768, ",".join(f"c{number}" for number in range(17))
    lines = [f"{key},2027-01-02 00:00:00,ok" + "," * 17 for key in range(5)]
    lines += [
        f"fits,,{fits}" + "," * 17,
        f"long,,{'😀' * 16_385}" + "," * 17,
        "early,1600-12-31 23:59:59," + "," * 17,
        "k" * 481 + ",," + "," * 17,
        "large,,," + ",".join(["x" * 32_000] * 17),
    ]
    write("drop/a.csv", f"key,at,text,{wide}\n" + "\n".join(lines) + "\n")
    assert loadonce.run(config(row_key="key")).rows_loaded == 6
    assert fits in [row["text"] for row in subject.rows("events")]
    reasons = {each.line: each.reason for each in loadonce.rejects(config())}
    for line, words in {8: "64 KiB", 9: "before 1601", 10: "RowKey", 11: "1 MiB"}.items():
        assert words in reasons.pop(line)
    assert not reasons


def test_too_many_values_and_a_missing_key_column_fail_only_their_file(config):
    write("drop/good.csv", "id,v\n1,a\n")
    write("drop/keyless.csv", "v,w\nb,c\n")
    write("drop/wide.jsonl", json.dumps({"id": 2} | {f"c{number}": number for number in range(246)}))
    result = loadonce.run(config(row_key="ID"))
    assert result.files_loaded == 1
    reasons = {Path(problem.file).name: problem.reason for problem in result.problems}
    assert "no column ID" in reasons["keyless.csv"]
    assert "246 values" in reasons["wide.jsonl"]


def test_transactions_keep_to_100_entities_and_4_mib(subject, config, monkeypatch):
    sent, submit = [], TableClient.submit_transaction

    def measure(client, operations, **options):
        def note(request):
            request.http_request.prepare_multipart_body()
            sent.append((len(operations), len(request.http_request.body)))

        return submit(client, operations, raw_request_hook=note, **options)

    monkeypatch.setattr(TableClient, "submit_transaction", measure)
    write("drop/a.csv", "id,v\n" + "".join(f"{number},x\n" for number in range(250)))
    write("drop/b.csv", "id,v\n" + "".join(f"{number},{'あ' * 30_000}\n" for number in range(30)))
    assert loadonce.run(config()).rows_loaded == len(subject.rows("events")) == 280
    assert sorted(count for count, _ in sent)[-3:] == [50, 100, 100]
    assert len(sent) == 5
    assert 3 << 20 < max(size for _, size in sent) < 4 << 20


def test_rows_that_share_a_key_are_all_kept(subject, config, caplog):
    write("drop/a.csv", "id,v\n1,a\n1,b\n" + "".join(f"{number},-\n" for number in range(2, 120)))
    write("drop/b.csv", "id,v\n1,c\n")
    settings = config(partition_key="id", row_key="id")
    loadonce.run(settings)
    write("drop/c.csv", "id,v\n1,d\n")
    loadonce.run(settings)
    ones = [row for row in subject.rows("events") if row["id"] == 1]
    assert sorted(row["v"] for row in ones) == ["a", "b", "c", "d"]
    assert [row["RowKey"][:3] for row in ones] == ["1", "1~~", "1~~", "1~~"]
    assert "had the key of another row" in caplog.text
    assert loadonce.verify(settings).is_sound


def test_rows_unnested_from_one_record_are_all_kept(subject, config):
    write("drop/a.csv", "id,tags\n1,a|b|c\n")
    unnest = {"type": "sql", "query": "SELECT id, unnest(string_split(tags, '|')) AS tag FROM t"}
    loadonce.run(config() | {"filters": [unnest]})
    assert sorted(row["tag"] for row in subject.rows("events")) == ["a", "b", "c"]


def test_awkward_keys_can_be_written_changed_and_deleted(subject, config):
    keys = [
        "a/b",
        "a\\b",
        "a#b?",
        "a%2Fb",
        "a~2Fb",
        "o'neil",
        "a|b",
        " a+b ",
        "\t\x7f",
        "",
        None,
        "~N",
        "日本😀",
        "@key0",
    ]
    settings = config(mode="merge", keys=["k"], partition_key="k", op_column="op")
    for number, (op, expected) in enumerate([("I", keys), ("U", keys), ("D", [])]):
        deliver_parquet(f"{number}.parquet", {"op": [op] * len(keys), "k": keys, "v": [op] * len(keys)})
        assert loadonce.run(settings).rows_loaded == len(keys)
        assert {(row.get("k"), row["v"]) for row in subject.rows("events")} == {(key, op) for key in expected}


def test_a_partial_change_finds_scattered_rows_and_keeps_other_programs_properties(subject, config):
    settings = config(mode="merge", keys=["shop", "id"], partition_key="shop")
    write("drop/0.csv", "shop,id,v,w\n" + "".join(f"x,{number},old,w{number}\n" for number in range(300)))
    loadonce.run(settings)
    subject.client("events").upsert_entity({"PartitionKey": "x", "RowKey": "10", "note": "mine"})
    write("drop/1.csv", "shop,id,v\n" + "".join(f"x,{number},new\n" for number in range(0, 300, 10)))
    loadonce.run(settings)
    rows = {row["id"]: row for row in subject.rows("events")}
    assert {key: (row["v"], row["w"]) for key, row in rows.items()} == {
        number: ("old" if number % 10 else "new", f"w{number}") for number in range(300)
    }
    assert rows[10]["note"] == "mine"


def test_widening_rewrites_the_loaded_entities(subject, config):
    write("drop/a.csv", f"id,small,large\n1,2,{2**60 + 1}\n")
    settings = config(row_key="small")
    loadonce.run(settings)
    write("drop/b.csv", "id,small,large\n2,2.5,0.5\n")
    loadonce.run(settings)
    loadonce.retry(settings, widen=["id"])
    rows = sorted(
        (row["id"], row["RowKey"], Decimal(row["small"]), Decimal(row["large"])) for row in subject.rows("events")
    )
    assert rows == [("1", "2", 2, 2**60 + 1), ("2", "2.5", 2.5, 0.5)]


def test_other_keys_or_other_receipts_are_refused(subject, config):
    write("drop/a.csv", "id,v\n1,a\n")
    loadonce.run(config())
    write("drop/b.csv", "id,v\n2,b\n")
    with pytest.raises(loadonce.ConfigError, match=r"was loaded with .* row_key \[\]"):
        loadonce.run(config(row_key="id"))
    with pytest.raises(loadonce.LoadonceError, match="other receipts"):
        loadonce.run(config(state_path="elsewhere"))
    loadonce.run(config())
    assert [row["id"] for row in sorted(subject.rows("events"), key=lambda row: row["id"])] == [1, 2]


def test_throttling_is_waited_out_with_growing_pauses(subject, monkeypatch):
    pauses = []
    monkeypatch.setattr(clock, "sleep", pauses.append)
    monkeypatch.setattr("random.uniform", lambda _, high: high)

    def throttle(number, call):
        if number < 4:
            raise failure([503, 429][number % 2])
        return call()

    job = Job(subject, "append")
    with intercepted(SUBMIT, throttle):
        job.load(0)
    assert (job.table(), pauses) == (job.STATES[0], [0.5, 1, 2, 4])


def test_a_lost_request_that_arrives_late_meets_tombstones_until_maintain_removes_them(subject, monkeypatch):
    delayed = []

    def lose(number, call):
        if number:
            return call()
        delayed.append(call)
        raise ServiceResponseError("timed out")

    job = Job(subject, "append")
    with intercepted(SUBMIT, lose):
        job.load(0)
    job.load(1)
    with pytest.raises(HttpResponseError, match="exists"):
        delayed[0]()
    assert job.table() == job.STATES[1]
    assert loadonce.query(job.config).num_rows == 2

    assert loadonce.maintain(job.config).tombstones_removed == 0
    next_month = clock.now() + 30 * 86_400
    monkeypatch.setattr(clock, "now", lambda: next_month)
    assert loadonce.maintain(job.config).tombstones_removed == 2
    job.load(2)
    assert len(subject.entities("events")) == 1


def test_rows_that_the_service_refuses_fail_their_file_and_leave_nothing(subject, config, monkeypatch):
    submit = TableClient.submit_transaction

    def refuse(client, operations, **options):
        if any(entity.get("v") == "poison" for _, entity, _ in operations):
            raise failure(400)
        return submit(client, operations, **options)

    monkeypatch.setattr(TableClient, "submit_transaction", refuse)
    write("drop/a.csv", "id,v\n1,a\n")
    write("drop/b.csv", "id,v\n" + "2,b\n" * 100 + "3,poison\n")
    result = loadonce.run(config())
    assert (result.files_loaded, result.files_failed) == (1, 1)
    assert [row["v"] for row in subject.entities("events")] == ["a"]
    assert not list(Path("state").rglob("*.parquet"))


def test_a_table_deleted_under_an_open_load_gets_every_file_again(subject):
    job = Job(subject, "append")
    job.load(0)
    job.deliver("other.csv", "id,v\n9,z\n")
    assert crashes(SUBMIT, 0, job.run)
    subject.delete("events")
    job.run()
    assert job.table() == [*job.STATES[0], (9, "z")]


@pytest.mark.parametrize("mode", ["append", "replace", "merge"])
@pytest.mark.parametrize("is_load_open", [False, True])
def test_a_table_made_again_by_hand_gets_every_file_again(subject, mode, is_load_open):
    job = Job(subject, mode)
    job.load(0)
    job.deliver("other.csv", "op,id,v\nI,9,z\n")
    assert crashes(SUBMIT, 0, job.run) if is_load_open else job.run()
    subject.delete("events")
    subject.client("events").create_table()
    job.run()
    assert job.table() == [*job.STATES[0], (9, "z")]


def test_a_table_that_loadonce_emptied_is_not_taken_for_a_new_one(subject):
    for point in range(2):
        job = Job(subject, "append", f"events{point}")
        job.load(0)
        assert crashes(SUBMIT, point, lambda job=job: loadonce.unload(job.config, "a.csv"))
        for _ in range(2):
            assert (job.run().files_loaded, job.table()) == (0, [])


def test_a_table_emptied_while_another_worker_looks_at_it_is_still_there(subject):
    job = Job(subject, "append")
    job.load(0)
    found = []

    def unload():
        loadonce.unload(job.config, "a.csv")

    assert stalls([(TableWriter, "inspect")], 0, lambda: found.append(loadonce.query(job.config)), unload)
    assert found[0].column_names[:2] == ["id", "v"]


def test_partial_rows_that_add_up_to_too_much_fail_their_file_before_any_write(subject, config):
    settings = config(mode="merge", keys=["id"])
    for name in "ab":
        wide = {"id": 1} | {f"{name}{number}": "x" * 32_000 for number in range(10)}
        write(f"drop/{name}.jsonl", f"{json.dumps(wide)}\n{json.dumps({'id': ord(name)})}\n")
        result = loadonce.run(settings)
    assert "larger than the 1 MiB" in result.problems[0].reason
    assert sorted(row["id"] for row in subject.rows("events")) == [1, ord("a")]


def test_the_longest_keys_can_be_found_and_a_longer_old_key_is_not_asked_for(subject, config):
    settings = config(mode="merge", keys=["k"], partition_key="k", old_keys=["was"])
    first, second = "あ" * 480, "い" * 480
    write("drop/a.csv", f"k,v\n{first},a\n")
    loadonce.run(settings)
    write("drop/b.csv", f"k,was\n{second},{first}\nnew,{'う' * 9000}\n")
    loadonce.run(settings)
    assert {(row["k"], row.get("v")) for row in subject.rows("events")} == {(second, "a"), ("new", None)}


def test_the_cli_keeps_receipts_in_the_account_and_another_machine_finds_them(subject, azurite, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", azurite.connection_string)
    write("drop/a.csv", "id,v\n1,a\n")
    write("load.yml", "in: {type: file, path_prefix: drop/}\nout: {type: azure_table, table: Events}\n")
    assert cli_json("run", "load.yml")["rows_loaded"] == 1
    monkeypatch.setenv("LOADONCE_HOME", "elsewhere")
    assert loadonce.run("load.yml").files_skipped == 1
    assert cli("query", "load.yml", "SELECT id, v FROM t", "--format", "csv").stdout == "id,v\n1,a\n"
    assert len(subject.rows("Events")) == 1
    assert not Path("warehouse").exists()


def test_the_function_app_loads_each_landing_folder_into_a_table(subject, azurite, monkeypatch):
    app = Deployment(azurite, monkeypatch)
    monkeypatch.setenv("LOADONCE_DEFAULT_TARGET", "azure_table")
    folders = {"orders": 1, "Orders": 2, "web-hits": 3}
    handlers = Handlers(Path("pipelines"))
    for folder, key in folders.items():
        event = app.upload_ids(f"{folder}/a.csv", [key])
        for delivery in (1, 2):
            handlers.blob_event(event, delivery)
    Worker(handlers).run_until_idle()
    assert {folder: [row["id"] for row in subject.rows(table_name_for(folder))] for folder in folders} == {
        folder: [key] for folder, key in folders.items()
    }
    names = list(app.warehouse.list_blob_names())
    assert names
    assert all(name.startswith("_loadonce/tables/") and not name.endswith(".parquet") for name in names)
