import csv
import gzip
import io
import json
import math
import shutil
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from hypothesis import given
from hypothesis import strategies as st

import loadonce
from loadonce.config.files import FileFormat
from loadonce.config.loading import build_config
from loadonce.sources.local import LocalFiles
from loadonce.targets.files.encoding import encode
from tests.support.product import cli, cli_json, write
from tests.support.servers import ROOT
from tests.targets.conformance import Job
from tests.targets.faults import crashes
from tests.targets.subjects import FileSubject

pytestmark = pytest.mark.usefixtures("impatient")
EXAMPLE = ROOT / "examples/partner-export"
SHIPMENTS = (
    "shipment_id,customer,item,quantity,shipped_on\r\n"
    '1001,㈱みなと商会,"ねじ①, 5 mm",200,2027-01-02\r\n'
    '1002,髙原製作所,"ボルト ""特注""",15,2027-01-02\r\n'
    "1003,㈲さくら工房,ナット②,,2027-01-02\r\n"
).encode("cp932")
TYPED = pa.table(
    {
        "id": [2**63 - 1, None],
        "amount": pa.array([Decimal("0.000000001"), Decimal(0)], pa.decimal128(38, 9)),
        "ratio": [0.1, math.nan],
        "at": [datetime(2027, 1, 2, 3, 4, 5, 600, UTC), datetime(2027, 1, 2, tzinfo=UTC)],
        "day": [date(2027, 1, 2), None],
        "ok": [True, None],
        "text": ["=1+1", ""],
        "raw": [b"\xff", None],
        "tags": [["a", "b"], None],
    }
)


def config(**out):
    return {"in": {"type": "file", "path_prefix": "drop/"}, "out": {"type": "file", "path": "out", **out}}


def outputs(folder="out"):
    return {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir())}


def exported(table, name="out.csv", **options):
    write_deltalake("lake/t", table, mode="overwrite", schema_mode="overwrite")
    return Path(loadonce.export("lake/t", name, **options).file).read_bytes()


def test_the_example_writes_windows_31j_with_crlf():
    shutil.copytree(EXAMPLE / "drop", "drop")
    assert cli_json("run", EXAMPLE / "load.yml")["rows_loaded"] == 3
    [(name, content)] = outputs("outbox").items()
    assert name.startswith("shipments_2027-01-02-")
    assert content == SHIPMENTS


def test_a_loaded_table_goes_back_out_through_the_cli():
    loadonce.run(write("in/a.csv", SHIPMENTS).parent, "lake/shipments")
    result = cli_json("export", "lake/shipments", "outbox/", "--charset", "Windows-31J", "--newline", "CRLF")
    assert (result["rows"], outputs("outbox")) == (3, {"shipments.csv": SHIPMENTS})
    failed = cli("export", "lake/shipments", "outbox/shipments.csv", "--charset", "latin-1", status=1)
    assert "Row 1 cannot be written: customer holds ㈱ (U+3231)" in failed.stderr
    assert outputs("outbox") == {"shipments.csv": SHIPMENTS}


def test_an_export_that_crashes_leaves_the_old_file_or_the_new():
    old = exported(pa.table({"a": [1]}), "out/a.csv")
    for point in count():
        if not crashes(FileSubject.writes, point, lambda: exported(pa.table({"a": [2]}), "out/a.csv")):
            break
        assert outputs() == {"a.csv": b"a\n2\n" if point else old}
    assert point == 2


def test_csv_as_a_feed_keeps_exact_values():
    assert exported(TYPED).decode().splitlines() == [
        "id,amount,ratio,at,day,ok,text,raw,tags",
        '9223372036854775807,0.000000001,0.1,2027-01-02T03:04:05.000600Z,2027-01-02,true,=1+1,/w==,"[""a"",""b""]"',
        ',0.000000000,nan,2027-01-02T00:00:00Z,,,"",,',
    ]


def test_csv_for_a_spreadsheet_keeps_formulas_as_text_and_numbers_as_numbers():
    table = pa.table({"text": ["=1+1", "@a", " +1", "a-b"], "n": [-1, 2, 3, 4]})
    content = exported(table, spreadsheet=True, sql='SELECT text AS "=x", n FROM t')
    assert content.decode() == "\ufeff'=x,n\n'=1+1,-1\n'@a,2\n' +1,3\na-b,4\n"


def test_json_lines_and_parquet_keep_types():
    first, second = (json.loads(line, parse_float=Decimal) for line in exported(TYPED, "a.jsonl").splitlines())
    assert (first["id"], first["amount"], first["tags"], first["ok"]) == (2**63 - 1, Decimal("1E-9"), ["a", "b"], True)
    assert (second["id"], second["ratio"], second["text"]) == (None, "NaN", "")
    parquet = pq.read_table(io.BytesIO(exported(TYPED, "a.parquet")))
    assert parquet.drop_columns("ratio").to_pylist() == TYPED.drop_columns("ratio").to_pylist()


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("a.tsv", {}, 'a\tb\n"x\t""y\\"\t\n'),
        ("a.txt", {"delimiter": ";", "escape": "\\", "header_line": False}, '"x\t\\"y\\\\";\n'),
        ("a.tsv", {"quote": None, "escape": "\\", "null_string": "\\N"}, 'a\tb\nx\\\t"y\\\\\t\\N\n'),
        ("a.csv", {"quote": "'", "quote_policy": "all"}, "'a','b'\n'x\t\"y\\',\n"),
    ],
)
def test_quote_and_escape(name, options, expected):
    assert exported(pa.table({"a": ['x\t"y\\'], "b": pa.nulls(1, pa.string())}), name, **options).decode() == expected


def test_ndjson_is_json_lines_and_lineage_alone_can_be_asked_for_by_pattern():
    assert exported(pa.table({"a": [1]}), "a.ndjson") == b'{"a":1}\n'
    assert exported(pa.table({"a": [1], "_source_row": [2]}), sql="SELECT columns('row') FROM t") == b"_source_row\n2\n"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("-", {}, "loadonce query"),
        ("a.csv", {"sql": "SELECT [INTERVAL 1 DAY] AS i"}, "cannot hold the type of i"),
        ("a.csv", {"charset": "idna"}, "not a known charset"),
        ("a.csv", {"storage": {"prot": 2}}, "has no option prot"),
    ],
)
def test_a_wrong_export_is_refused(name, options, message):
    with pytest.raises(loadonce.ConfigError, match=message):
        exported(pa.table({"a": [1]}), name, **options)


def test_an_export_of_many_commits_is_the_same_each_time():
    for number in range(6):
        loadonce.run(write(f"drop/{number}.csv", "id\n" + f"{number}\n" * 3000).parent, "lake/t")
    for options in ({}, {"sql": "SELECT id FROM t"}):
        assert len({Path(loadonce.export("lake/t", "a.csv", **options).file).read_bytes() for _ in range(4)}) == 1


def test_gzip_is_repeatable_and_lineage_comes_only_when_asked_for():
    loadonce.run(write("drop/a.csv", "id,v\n1,a\n").parent, "lake/t")

    def text(**options):
        return Path(loadonce.export("lake/t", "a.csv.gz", **options).file).read_bytes()

    assert text() == text()
    assert gzip.decompress(text()) == b"id,v\n1,a\n"
    assert gzip.decompress(text(lineage=True)).startswith(b"id,v,_source_file,_source_version,_source_row,_loaded_at\n")
    assert gzip.decompress(text(sql="SELECT _source_row FROM t")) == b"_source_row\n1\n"
    assert gzip.decompress(text(sql="SELECT * FROM t WHERE false")) == b"id,v\n"


@pytest.mark.parametrize(
    ("out", "value", "reason"),
    [
        ({"charset": "Windows-31J"}, "a😀", "v holds 😀 (U+1F600), which cp932 lacks"),
        ({"charset": "Shift_JIS", "format": "jsonl"}, "¥", "U+00A5"),
        ({"quote": None, "delimiter": "|"}, "a|b", "no quote or escape"),
        ({"quote": None, "escape": "\\", "null_string": "none"}, "none", "read as null_string"),
    ],
)
def test_a_row_that_cannot_be_written_exactly_is_rejected(out, value, reason):
    write("drop/a.csv", f"id,v\n1,あ\n2,{value}\n3,c\n")
    assert loadonce.run(config(**out)).rows_loaded == 2
    [reject] = loadonce.rejects(config(**out))
    assert reject.line == 3
    assert reason in reject.reason
    [content] = outputs().values()
    assert b"?" not in content
    assert b"2" not in content


def test_names_do_not_depend_on_how_files_were_batched():
    write("drop/a/x.csv.gz", gzip.compress(b"id,v\n1,a\n"))
    loadonce.run(config())
    write("drop/b/x.csv", "id,v\n" + "".join(f"{number},b\n" for number in range(70_000)))
    loadonce.run(config())
    loadonce.run(config(path="at-once"))
    assert outputs() == outputs("at-once")
    assert sorted(content.count(b"\n") for content in outputs().values()) == [2, 70_001]


def test_files_that_were_picked_up_are_not_sent_again_and_others_files_stay():
    job = Job(FileSubject(), "replace")
    job.load(0)
    write("out/events/theirs.csv", "id,v\n7,theirs\n")
    job.load(1)
    assert job.table() == [*job.STATES[1], (7, "theirs")]
    next(Path("out/events").glob("a-*")).unlink()
    assert (job.run().files_loaded, job.table()) == (0, [(7, "theirs")])
    assert [finding.kind for finding in loadonce.verify(job.config).findings] == ["rows"]
    with pytest.raises(loadonce.ConfigError, match="cannot be queried"):
        loadonce.query(job.config)


def test_a_file_that_appears_after_its_replacement_is_taken_back(monkeypatch):
    job, upload = Job(FileSubject(), "append"), LocalFiles.upload

    def stall_before_the_rename(source, path, chunks):
        content = list(chunks)
        monkeypatch.setattr(LocalFiles, "upload", upload)
        job.load(1)
        upload(source, path, content)

    monkeypatch.setattr(LocalFiles, "upload", stall_before_the_rename)
    job.load(0)
    assert job.table() == job.STATES[1]


def test_an_output_folder_inside_the_source_is_not_read_back():
    write("drop/a.csv", "id,v\n1,a\n")
    assert [loadonce.run(config(path="drop/out")).files_loaded for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ({"mode": "merge", "keys": ["id"]}, "cannot be merged into"),
        ({"path": "out/result.csv"}, "path is a folder"),
        ({"path": None}, "needs path"),
        ({"charset": "klingon"}, "not a known charset"),
        ({"format": "parquet", "newline": "CRLF"}, "newline does not apply"),
        ({"path": "s3://bucket/out", "storage": {"endpont": "x"}}, "nearest known key is `endpoint`"),
    ],
)
def test_a_wrong_config_is_refused_when_read(out, message):
    with pytest.raises(loadonce.ConfigError, match=message):
        build_config(config(**out), "load.yml")


_TEXTS = st.lists(st.tuples(*[st.text('a,"\\\r\n\t\x01あ ')] * 2), min_size=1, max_size=5)


@given(
    _TEXTS, st.sampled_from([{}, {"escape": "\\"}, {"escape": "\\", "quote": None}]), st.sampled_from(["LF", "CRLF"])
)
def test_pythons_csv_reads_back_any_text(rows, options, newline):
    table = pa.table(list(map(list, zip(*rows, strict=True))), ["a", "b"])
    content = b"".join(encode([table], table.schema, FileFormat(**options, newline=newline, charset="cp932")))
    dialect = {"escapechar": options.get("escape"), "quoting": csv.QUOTE_NONE if "quote" in options else 0}
    assert list(map(tuple, csv.reader(io.StringIO(content.decode("cp932"), ""), **dialect))) == [("a", "b"), *rows]


@given(_TEXTS)
def test_pythons_json_reads_back_any_text(rows):
    table = pa.table(list(map(list, zip(*rows, strict=True))), ["a", 'b"'])
    content = b"".join(encode([table], table.schema, FileFormat(format="jsonl")))
    assert list(map(json.loads, content.splitlines())) == table.to_pylist()


def test_pieces_made_on_threads_keep_their_order_and_row_numbers():
    schema = pa.schema({"s": pa.string(), "empty": pa.string()})
    pieces = [pa.Table.from_pylist([{"s": "," * n}] * (20_000 >> n), schema) for n in range(9)]
    lines = b"".join(encode(pieces, schema, FileFormat(format="jsonl"))).splitlines()
    assert list(map(json.loads, lines)) == pa.concat_tables(pieces).to_pylist()
    with pytest.raises(loadonce.LoadonceError, match="Row 20,001 cannot be written"):
        list(encode(pieces, schema, FileFormat(quote=None)))
