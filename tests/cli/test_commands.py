import json
import os
import pty
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

import loadonce
from tests.support.operating import command
from tests.support.product import LOADONCE, cli, cli_json, ids, write, write_ids

TABLE = "lake/events"


def test_status_files_and_rejects():
    write("drop/a.csv", "id,n\n1,1\n2,\x1b[31m,2\n3,3\n")
    write("drop/b.csv", b"\x00\x01\x02" * 100)
    loadonce.run("drop", TABLE)

    status = cli_json("status", TABLE)
    assert [status[name] for name in ("files_loaded", "files_failed", "rows_loaded", "rows_rejected")] == [1, 1, 2, 1]
    assert "Loaded       1 file, 2 rows" in cli("status", TABLE).stdout
    assert [(file["state"], file["rows"]) for file in cli_json("files", TABLE)] == [("loaded", 2), ("failed", 0)]
    assert "b.csv" not in cli("files", TABLE, "a.csv").stdout
    assert r"2,\x1b[31m,2" in cli("rejects", TABLE).stdout


def test_large_json_loads_through_sql_though_arrow_started_without_numpy():
    write("drop/a.jsonl", "".join(f'{{"id":{n},"at":"2027-01-02T00:00:00Z","ok":true}}\n' for n in range(5000)))
    config = "in: {type: file, path_prefix: drop/}\nfilters: [{type: sql, query: 'SELECT id * 2 AS id, ok FROM t'}]\n"
    write("load.yml", config + f"out: {{path: {TABLE}}}")

    assert cli_json("run", "load.yml")["rows_loaded"] == 5000
    assert cli_json("query", TABLE, "select sum(id)::bigint n, bool_and(ok) ok from t") == [
        {"n": 24_995_000, "ok": True}
    ]


def test_query_formats_keep_values_exact():
    write("drop/a.csv", 'Id,名前,big,day,ok\n1,"a,""b""",0.1234567890123456789012,2027-01-02,true\n2,,,,\n')
    loadonce.run("drop", TABLE)
    sql = "select id, 名前, big, day, ok from t order by id"

    assert cli("query", TABLE, sql, "--format", "csv").stdout.splitlines()[1:] == [
        '1,"a,""b""",0.1234567890123456789012,2027-01-02,true',
        "2,,,,",
    ]
    assert '"big": 0.1234567890123456789012' in cli("query", TABLE, sql, "--format", "jsonl").stdout
    odd = """select ok "100%s", day, 名前, -0.0::double z, id, _loaded_at at_ from t order by id"""
    first, second = cli_json("query", TABLE, odd)
    assert [*first.items()][:5] == [("100%s", True), ("day", "2027-01-02"), ("名前", 'a,"b"'), ("z", 0), ("Id", 1)]
    assert second == first | {"100%s": None, "day": None, "名前": None, "Id": 2}
    assert cli_json("query", TABLE, "select count(*) n from t a, t b") == [{"n": 4}]
    assert "_source_file" in cli("query", TABLE).stdout
    assert "nope" in cli("query", TABLE, "select nope from t", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["run", "."], 2, "name the table"),
        (["run", "missing.yml"], 1, "Cannot read the config missing.yml"),
        (["run", ".", "t", "--var", "x"], 2, "NAME=VALUE"),
        (["status", "nothing"], 1, "There is no table"),
    ],
)
def test_mistakes_are_explained(arguments, status, message):
    assert message in cli(*arguments, status=status).stderr


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("in:\n  type: file\n  path_prefx: drop/\n", r"line 3: in.path_prefx: unknown key.*`path_prefix`"),
        (
            "in:\n  type: file\n  path: a\n  parser:\n    delimeter: ';'\n",
            r"line 5: in.parser.delimeter: .*`delimiter`",
        ),
        ("in: {type: file, path: a}\nout:\n  path: t\n  on_chang: hold\n", r"line 4: out.on_chang: .*`on_change`"),
        ("in: {type: file, path: a}\nfilter: []\n", r"line 2: filter: .*`filters`"),
        ("in: {type: file, path: a}\nout:\n  mode: upsert\n", r"line 3: out.mode: .*'merge'"),
        ("in:\n  type: flie\n", r"line 2: in.type: unknown type 'flie'"),
        ("out: {}\n", r"the key `in` is missing"),
        ("in: {type: file, path: a}\n", r"names no table"),
        ("- a list\n", r"a config is a mapping"),
    ],
)
def test_a_config_error_names_its_line_and_the_nearest_key(config, message):
    with pytest.raises(loadonce.ConfigError, match=message):
        loadonce.run(write("load.yml", config))


def test_database_and_table_go_under_the_warehouse(monkeypatch):
    write_ids("drop/a.csv", [1])
    write("load.yml", "in: {type: file, path_prefix: '${folder}/'}\nout: {database: db, table: one}\n")
    cli("run", "load.yml", "--var", "folder=drop")
    monkeypatch.setenv("LOADONCE_WAREHOUSE", "elsewhere")
    cli("run", "load.yml", "--var", "folder=drop", "--table", "two")

    assert ids("warehouse/db/one") == ids("elsewhere/db/two") == [1]


def test_progress_goes_to_a_terminal_and_leaves_stdout_to_the_result():
    write_ids("drop/a.csv", [1])
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [LOADONCE, "run", "drop", TABLE, "--json"],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env={**os.environ, "TERM": "xterm"},
    )
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(screen, 4096):
            shown += chunk

    assert json.loads(process.communicate()[0])["rows_loaded"] == 1
    assert b"Loading" in shown and b"9/9 bytes" in shown


def test_hints_can_be_pasted():
    write("drop/a.csv", "id,n\n1,1\n")
    loadonce.run("drop", "my lake")
    write("drop/a.csv", "id,n\n22,2\n")
    write("drop/b.csv", b"\x00\x01\x02" * 100)
    said = command("run drop 'my lake'", status=3).stderr

    assert "`loadonce retry 'my lake' --on-change replace`" in said
    assert "`loadonce retry 'my lake'` reads failed files again" in said
    assert "No file matches" in command("run 'drop/*.json' other").stderr


def test_trouble_outside_loadonce_is_not_called_its_fault():
    write("drop/a.csv", "id,n\n" + "1,1\n" * 10_000)
    loadonce.run("drop", TABLE)
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([LOADONCE, "query", TABLE, "--format", "csv"], stdout=full, stderr=subprocess.PIPE)

    assert (done.returncode, done.stderr) == (1, b"error: No space left on device.\n")
    assert "VARCHAR" in cli("query", TABLE, "select 'infinity'::timestamp", status=1).stderr


def test_each_python_function_takes_variables():
    write("drop/a.csv", "id,n\n1,1\n")
    config, given = write("load.yml", "in: {type: file, path: drop}\nout: {path: '${to}'}"), {"variables": {"to": "t"}}
    loadonce.run(config, **given)

    assert loadonce.status(config, **given).rows_loaded == loadonce.query(config, **given).num_rows == 1
    assert [len(list(read(config, **given))) for read in (loadonce.files, loadonce.rejects)] == [1, 0]
    assert loadonce.reload(config, "a.csv", **given).is_complete
    assert loadonce.retry(config, **given).is_complete
    loadonce.maintain(config, **given)
    assert loadonce.verify(config, **given).is_sound
    assert loadonce.unload(config, "a.csv", **given).rows_removed == 1


def test_output_is_utf8_in_any_locale_and_a_warning_comes_once():
    write("drop/a.csv", "id,name\n1,東京\n")
    write("drop/_old/b.csv", "id,name\n2,大阪\n")
    loadonce.run("drop", TABLE)
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    assert "東京" in cli("query", TABLE, env=ascii_only, encoding="utf-8").stdout
    assert cli("guess", "drop").stderr.count("was left out") == 1


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["drop", TABLE], 3), (["drop", TABLE, "--json"], 3), (["load.yml"], 3), (["drop"], 2), (["nowhere", TABLE], 1)],
)
def test_a_plain_run_does_without_typer_just_what_it_does_with_it(arguments, status):
    write("drop/a.csv", "id,n\n1,1\n2,2\n3,3,3\n")
    write("load.yml", f"in: {{type: file, path_prefix: drop/}}\nout: {{path: {TABLE}}}")
    plain = cli("run", *arguments, status=status)
    shutil.rmtree(TABLE, ignore_errors=True)
    parsed = cli("run", "--poll", "30", *arguments, status=status)
    assert (plain.stdout, plain.stderr) == (parsed.stdout, parsed.stderr)
    imports = cli("run", *arguments, status=status if status < 3 else 0, env=os.environ | {"PYTHONVERBOSE": "1"}).stderr
    assert ("import 'typer'" in imports) == (status == 2)


@pytest.mark.parametrize(
    ("redirection", "status", "last_words"),
    [(">/dev/full", 1, "error: No space left on device."), (">&-", 3, "show them all."), ("2>&-", 3, "")],
)
def test_a_run_whose_output_goes_nowhere(redirection, status, last_words):
    write("drop/a.csv", "id,n\n1,1\n2,2\n3,3,3\n")
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    line = f'exec "$0" run drop {TABLE} {redirection}'
    done = subprocess.run(["sh", "-c", line, LOADONCE], capture_output=True, text=True, env=buffered)
    assert done.returncode == status and done.stderr.strip().endswith(last_words)


@pytest.mark.parametrize("table", ["b.csv", "b.csv/table"])
def test_a_file_in_the_tables_place_is_named(table):
    write("drop/a.csv", "id\n1\n")
    write("b.csv", "id\n2\n")
    assert "b.csv is a file, and a table needs a folder" in cli("run", "drop", table, status=1).stderr
