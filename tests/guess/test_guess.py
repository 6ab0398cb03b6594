import gzip
import stat
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import loadonce
from tests.support.product import cli, read_table, rows, write

HITS = (
    "id,Account Name,created_at,purchase,price,zip,ok\r\n"
    '1,"a, b",2027-01-27 19:23:49,20270127,1.5,007,true\r\n'
    "2,NA,2027-01-28 02:20:02,20270128,N/A,100,false\r\n"
)


def test_a_guessed_config_loses_no_row_to_a_shorter_preamble():
    write("drop/a.csv", "Report\n\nid,name\n1,a\n")
    config = loadonce.guess("drop").config | {"out": {"path": "t"}}
    write("drop/b.csv", "id,name\n2,b\n3,c\n4,d\n")
    loadonce.run(config)
    assert [row["id"] for row in rows("t")] == [1, 2, 3, 4]


def test_a_header_with_unnamed_columns_is_skipped_by_count():
    write("drop/a.csv", "# report\n\n,contents,n,\n1.,a,5,6%\n2.,b,4,5%\n")
    assert loadonce.guess("drop").config["in"]["parser"]["skip_header_lines"] == 3


def test_guess_writes_the_dialect_and_typed_columns():
    write("drop/hits.csv.gz", gzip.compress(HITS.encode()))
    source = loadonce.guess("drop").config["in"]
    assert source["decoders"] == [{"type": "gzip"}]
    expected = {"type": "csv", "delimiter": ",", "quote": '"', "skip_header_lines": 1}
    assert expected.items() <= source["parser"].items()
    assert source["parser"]["columns"] == [
        {"name": "id", "type": "long"},
        {"name": "Account_Name", "type": "string"},
        {"name": "created_at", "type": "timestamp", "format": "%Y-%m-%d %H:%M:%S"},
        {"name": "purchase", "type": "date", "format": "%Y%m%d"},
        {"name": "price", "type": "double", "null_strings": ["N/A"]},
        {"name": "zip", "type": "string"},
        {"name": "ok", "type": "boolean"},
    ]


def parquet(table):
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    return sink.getvalue().to_pybytes()


FOLDERS = {
    "plain": ({"a.csv": HITS}, True),
    "one value": ({"a.csv": "n\n1\n"}, True),
    "german": ({"a.csv": "Tag;Preis;Menge\n13.02.2027;1.234,50;1.200\n01.02.2027;0,5;3\n"}, True),
    "japanese": (
        {"a.csv": "日付,品名,数量\n2027年1月2日,①りんごとみかんの詰め合わせ,3\n".encode("cp932")},
        True,
    ),
    "mixed spellings": ({"a.csv": "at,n\n2027-01-02 03:04,NaN\n13/02/2027 3:04 PM,1.5\n"}, True),
    "mixed dialects": ({"a.csv": "id,Full Name\n1,x\n", "b.csv": "full_name;ID\ny;2.5\n", "c.csv": ""}, True),
    "a new column": ({"a.csv": "id,name\n1,x\n", "b.csv": "id,name,age\n2,y,30\n"}, None),
    "big numbers": ({"a.csv": "id,x,none\n12345678901234567890123,0.12345678901234567890123,\n"}, True),
    "json": ({"a.jsonl": '{"user id": "007", "at": "2027-01-02T03:04:05Z", "n": 1}\n{"n": 2.5}\n'}, True),
    "nested json": ({"a.jsonl": '{"id": 1, "tags": ["a"], "who": {"name": "x"}}\n'}, None),
    "xml": ({"a.xml": "<all><row><id>1</id><on>2027-01-02</on></row><row><id>2</id></row></all>"}, True),
    "parquet": ({"a.parquet": parquet(pa.table({"a b": ["1"], "n": [1], "list": [[1]]}))}, False),
    "mixed formats": ({"a.csv": "id,name\n1,x\n", "b.jsonl": '{"id": 2, "name": "y"}\n'}, None),
    "templates in a header": ({"a.jsonl": '{"${env:HOME}": 1}\n'}, True),
}


@pytest.mark.parametrize(("files", "is_declared"), FOLDERS.values(), ids=FOLDERS)
def test_the_guessed_config_gives_the_same_table_as_no_settings(files, is_declared):
    for name, content in files.items():
        write(f"drop/{name}", content)
    result = loadonce.guess("drop")
    result.save("load.yml")
    assert loadonce.run("load.yml").is_complete
    assert loadonce.run("drop", "plain").is_complete
    assert read_table("lake/drop").schema == read_table("plain").schema
    assert repr(rows("lake/drop")) == repr(rows("plain")) == repr(loadonce.preview("load.yml").rows.to_pylist())
    assert is_declared in (None, "columns" in result.config["in"].get("parser", {}))
    assert loadonce.guess("load.yml").config == result.config


def test_the_seed_keeps_its_keys_and_templates():
    write("drop/a.csv", "at,n\n2027-01-02 09:00:00,1\n")
    write(
        "seed.yml",
        "in:\n  type: file\n  path_prefix: ${folder}/\n"
        "  parser: {default_timezone: Asia/Tokyo, delimiter: ','}\n"
        "out:\n  path: \"lake/${moment(session_time).format('YYYY')}\"\n",
    )
    printed = cli("guess", "seed.yml", "--var", "folder=drop").stdout
    config = yaml.safe_load(printed)
    assert config["in"]["path_prefix"] == "${folder}/"
    assert config["in"]["parser"]["default_timezone"] == "Asia/Tokyo"
    assert config["out"] == {"path": "lake/${moment(session_time).format('YYYY')}"}
    write("load.yml", printed)
    assert loadonce.preview("load.yml", variables={"folder": "drop"}).rows["at"][0].as_py().hour == 0


def test_a_secret_is_never_printed_and_is_saved_for_its_owner_alone():
    write("drop/a.csv", HITS)
    write("seed.yml", "in: {type: file, path_prefix: drop/}\nout: {path: lake/t, account_key: c2VjcmV0}\n")
    result = loadonce.guess("seed.yml")
    assert "c2VjcmV0" not in result.yaml + repr(result)
    assert result.config["out"]["account_key"] == "${secret:out.account_key}"
    done = cli("guess", "seed.yml", "-o", "load.yml")
    assert "c2VjcmV0" not in done.stdout + done.stderr
    assert "c2VjcmV0" in Path("load.yml").read_text()
    assert stat.S_IMODE(Path("load.yml").stat().st_mode) == 0o600


def test_what_is_undecided_or_unreadable_is_said():
    write("drop/a.csv", "day,n\n01/02/2027,1\n01/02/2027,1,2\n01/02/2027,1\n")
    write("drop/b.csv.gz", gzip.compress(HITS.encode())[:-12])
    notes = "\n".join(loadonce.guess("drop").notes)
    assert "date_order" in notes
    assert "a.csv, line 3" in notes
    assert "b.csv.gz was left out" in notes


def test_all_strings_on_request():
    write("drop/a.csv", HITS)
    seed = {"in": {"type": "file", "path_prefix": "drop/"}, "exec": {"guess_plugins": ["csv_all_strings"]}}
    assert {column["type"] for column in loadonce.guess(seed).config["in"]["parser"]["columns"]} == {"string"}


def test_an_empty_source_is_an_error():
    Path("drop").mkdir()
    with pytest.raises(loadonce.LoadonceError, match="No file matches"):
        loadonce.guess("drop")


def test_a_signed_url_is_guessed_without_showing_its_signature(azurite):
    from azure.storage.blob import generate_container_sas

    azurite.container("web").upload_blob("hits/a.csv.gz", gzip.compress(HITS.encode()))
    token = generate_container_sas(
        azurite.name, "web", account_key=azurite.key, permission="rl", expiry="2099-01-01T00:00:00Z"
    )
    result = loadonce.guess(f"{azurite.endpoint('blob')}/web/hits/?{token}")
    assert "sig=" not in result.yaml + repr(result)
    result.save("load.yml")
    assert loadonce.run("load.yml").rows_loaded == 2


@pytest.mark.parametrize(("choice", "names", "count"), [(0, ["c0", "c1"], 3), (1, ["Ann", "Oslo"], 2)])
def test_an_unclear_first_row_leads_to_a_config_with_that_choice_left_open(choice, names, count):
    write("drop/a.csv", "Ann,Oslo\nBo,Rome\nCy,Bern\n")
    [problem] = loadonce.run("drop", "lake/drop").problems
    assert "`loadonce guess" in problem.reason
    guessed = loadonce.guess("drop")
    assert "`skip_header_lines` to 0 if it is data" in guessed.notes[0]
    guessed.save("load.yml")
    assert loadonce.retry("load.yml").files_failed == 1
    Path("load.yml").write_text(guessed.yaml.replace("skip_header_lines: null", f"skip_header_lines: {choice}"))
    assert loadonce.retry("load.yml").rows_loaded == count
    assert read_table("lake/drop").column_names[:2] == names


def test_the_open_choice_is_the_only_failure_that_gives_a_config():
    write("drop/a.pdf", "%PDF-1.7\n")
    with pytest.raises(loadonce.LoadonceError, match="No sampled file can be read"):
        loadonce.guess("drop")
