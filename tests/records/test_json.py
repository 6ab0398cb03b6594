import gzip
import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from loadonce.formats.records import detect
from tests.support.dropping import declared, load

RECORDS = [
    {"id": 1, "name": "髙橋 ①", "tags": ["a", {"b": None}]},
    {"id": 2, "name": 'x"},\n{y\\', "tags": []},
]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def test_every_layout_and_encoding_gives_the_same_rows():
    pretty = [json.dumps(record, indent=2) for record in RECORDS]
    files = {
        "lines": LINES,
        "crlf": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
        "cr": LINES.replace("\n", "\r"),
        "commas": LINES.replace("\n", ",\n"),
        "joined": LINES.replace("\n", ""),
        "pretty": "\n".join(pretty),
        "both": LINES.splitlines()[0] + "\n" + pretty[1],
        "array": json.dumps(RECORDS),
        "pretty-array": json.dumps(RECORDS, indent="\t", separators=(",", " : ")),
        "arrays": "\n".join(json.dumps([record]) for record in RECORDS),
        "utf-16": LINES.encode("utf-16"),
        "cp932": LINES.encode("cp932"),
        "gzip": gzip.compress(LINES.encode()),
    }
    loaded = load(files | {"none.json": "[]", "empty.jsonl": ""})
    expected = [record | {"tags": json.dumps(record["tags"], separators=(",", ":"))} for record in RECORDS]
    assert loaded == (expected * len(files), [], {})


def test_numbers_keep_every_digit():
    loaded = load(
        {
            "a.jsonl": '{"u":18446744073709551615,"id":12345678901234567890123,"f":0.1234567890123456789012,'
            '"n":{"x":1.10,"y":1e400},"m":9007199254740993}\n{"u":1,"id":2,"f":0.5,"m":0.5}'
        }
    )
    assert loaded.rows[0] == {
        "u": 18446744073709551615,
        "id": 12345678901234567890123,
        "f": Decimal("0.1234567890123456789012"),
        "n": '{"x":1.10,"y":1e400}',
        "m": 9007199254740993,
    }


@pytest.mark.parametrize("late", ["0.1234567890123456789012", "9007199254740993", "1e-400"])
@pytest.mark.parametrize("key", ["x", "金額"])
def test_a_long_number_between_the_sampled_records_is_exact(key, late):
    lines = [f"{{{json.dumps(key)}: {late if row == 501 else '0.5'}}}\n" for row in range(1000)]
    assert Decimal(load({"a.jsonl": "".join(lines)}).column(key)[501]) == Decimal(late)


def test_strings_stay_strings_and_a_varying_key_loses_nothing():
    values = ["1.50", '"007"', "true", '{"a": [1]}', "null", '"é\\n"']
    lines = "".join(f'{{"v":{value},"code":"12","at":"2027-01-02T03:04:05Z"}}\n' for value in values)
    loaded = load({"a.jsonl": lines})
    assert loaded.column("v") == ["1.50", "007", "true", '{"a":[1]}', None, "é\n"]
    assert loaded.rows[0] == {"v": "1.50", "code": "12", "at": datetime(2027, 1, 2, 3, 4, 5, tzinfo=UTC)}


def test_a_rare_key_keeps_the_spelling_of_what_looks_like_a_time():
    lines = ['{"id":1,"note":"2027-01-02 03:04"}' if row == 501 else '{"id":1}' for row in range(1000)]
    loaded = load({"a.jsonl": "\n".join(lines)}, {"columns": declared(id="long", note="string")})
    assert loaded.column("note")[501] == "2027-01-02 03:04"


def test_a_broken_line_is_rejected_and_the_rest_load():
    bad = [
        '{"id":',
        '{"id":"open',
        '{"id":1,}',
        "oops",
        "[INFO] up",
        "7",
        '{"id":1,"id":2}',
        '{"id":"\\ud800"}',
    ]
    lines = [line for number, text in enumerate(bad) for line in (text, "", f'{{"id":{number}}}')]
    loaded = load({"a.jsonl": "\n".join(lines), "b.jsonl": '{"id":8}\n{"id":9'})
    assert loaded.column("id") == list(range(9))
    assert [(reject.line, reject.raw) for reject in loaded.rejects] == [
        *((3 * number + 1, text) for number, text in enumerate(bad)),
        (2, '{"id":9'),
    ]
    assert loaded.row_numbers == [*range(2, 17, 2), 1]


def test_bytes_that_are_not_in_the_charset_reject_their_record():
    loaded = load({"a.jsonl": b'{"a":"x"}\n{"a":"\xff"}\n'}, {"charset": "utf-8"})
    assert loaded.column("a") == ["x"]
    assert (loaded.rejects[0].raw, "UTF-8" in loaded.rejects[0].reason) == ('{"a":"\\xff"}', True)


def test_a_cut_off_array_fails_whole():
    loaded = load({"a.json": '[{"a":1},\n{"a":2}', "b.json": '[{"a":1},\n{"a":', "c.json": '[{"a":3}]'})
    assert loaded.column("a") == [3]
    assert all("cut off" in loaded.failed[name] and "line 2" in loaded.failed[name] for name in ("a.json", "b.json"))


def test_a_misfit_in_an_array_names_its_line():
    text = json.dumps([{"a": 1}, {"a": "x"}], indent=1)
    loaded = load({"a.json": text}, {"type": "json", "columns": declared(a="long")})
    assert [(reject.line, json.loads(reject.raw)) for reject in loaded.rejects] == [(5, {"a": "x"})]


def test_the_json_type_alone_gives_one_column():
    assert load({"a": '{"a": 1.0, "b": "x y"}'}, {"type": "json"}).rows == [{"record": '{"a":1.0,"b":"x y"}'}]


def test_declared_columns_root_and_pointers():
    text = '{"d":{"rows":[{"a":1.50,"b":{"c/d":[5,6]},"j":"s","x":0},{"a":null},3]}}\n{"d":{}}\n'
    columns = [
        *declared(a="string", j="json", gone="long"),
        {"name": "n", "type": "long", "element_at": "/b/c~1d/1"},
    ]
    loaded = load({"a": text}, {"type": "json", "root": "/d/rows", "flatten_json_array": True, "columns": columns})
    assert loaded.rows == [
        {"a": "1.50", "j": '"s"', "gone": None, "n": 6},
        dict.fromkeys(["a", "j", "gone", "n"]),
    ]
    assert [(reject.line, reject.raw) for reject in loaded.rejects] == [(1, "3"), (2, '{"d":{}}')]


@pytest.mark.parametrize(("mode", "expected"), [("PASSTHROUGH", []), ("SKIP", ["ab\\"]), ("UNESCAPE", ["aqb\\"])])
def test_invalid_escapes(mode, expected):
    parser = {"type": "json", "invalid_string_escapes": mode, "columns": declared(a="string")}
    loaded = load({"a": '{"a":"x"}\n{"a":"a\\qb\\\\"}'}, parser)
    assert (loaded.column("a")[1:], len(loaded.rejects)) == (expected, 1 - len(expected))


def test_control_characters_and_nan_are_accepted():
    loaded = load({"a.jsonl": '{"a":"x\ty","b":NaN}\n{"a":"z","b":-Infinity}'})
    assert str(loaded.rows) == str([{"a": "x\ty", "b": float("nan")}, {"a": "z", "b": float("-inf")}])


def test_debezium_with_and_without_its_schema():
    change = {"before": None, "after": {"id": 1}, "op": "c"}
    wrapped = {"schema": {"type": "struct", "name": "db.orders.Envelope"}, "payload": change}
    loaded = load(
        {
            "a.json": f'{json.dumps(wrapped)}\n{{"schema":null,"payload":null}}\n',
            "b.json": f"{json.dumps(change)}\nnull\n",
        }
    )
    assert loaded == ([{"before": None, "after": '{"id":1}', "op": "c"}] * 2, [], {})


def test_limits_refuse_and_spare_the_neighbours():
    loaded = load(
        {
            "deep.jsonl": '{"a":1}\n{"a":' + "[" * 100_000 + "]" * 100_000 + "}\n",
            "endless.json": '[{"a":"' + "x" * (21 << 20),
            "wide.jsonl": json.dumps(dict.fromkeys(map(str, range(100_000)), 0)) + "\n",
            "z.jsonl": '{"a":2}\n',
        }
    )
    assert loaded.rows == [{"a": 1}, {"a": 2}]
    assert "100 levels" in loaded.rejects[0].reason
    assert "16 M" in loaded.failed["endless.json"] and "10,000" in loaded.failed["wide.jsonl"]


@pytest.mark.parametrize(
    "head",
    [
        b"[id],[name]\n1,a\n",
        b"<id>\t<name>\n1\t2\n",
        b'{"a":1},x\n',
        b"{guid},n\n",
        b"PAR1,PAR2\n",
        b"<b>x</b>,1\n",
        b"",
    ],
)
def test_delimited_text_is_not_taken_for_another_format(head):
    assert detect("export.txt", head) is None


@pytest.mark.parametrize("parser", [None, {"type": "json", "columns": declared(User_ID="long")}])
@pytest.mark.parametrize("more", ["", ',"n":{}'])
def test_files_may_spell_a_key_differently(parser, more):
    files = {f"{n}.jsonl": f'{{"{key}":{n}{more}}}\n' for n, key in enumerate(["User ID", "user_id", "USERID"])}
    assert load(files, parser).column("User_ID") == [0, 1, 2]


def test_two_spellings_in_one_record_are_two_columns():
    assert load({"a.jsonl": '{"a":1,"A":2}', "b.jsonl": '{"a":3,"A":4}'}).rows == [
        {"a": 1, "A_2": 2},
        {"a": 3, "A_2": 4},
    ]


def test_records_with_no_keys_are_rows():
    assert load({"a.jsonl": "{}\n{}\n", "b.json": '[{"a":1},{}]'}).column("a") == [None, None, 1, None]


@pytest.mark.parametrize(
    ("text", "remarks"),
    [
        ("// exported\n[A, B, C]", [(1, "// exported")]),
        ("```json\n[\n  A,\n  B,\n  C\n]\n```\n", [(1, "```json"), (7, "```")]),
        ("/* a\nb */\n[A,\n# two\r\nB, C]", [(1, "/* a\nb */"), (4, "# two")]),
        ('[A,\n// {"a": 9}\nB, C] // end', [(2, '// {"a": 9}'), (3, "// end")]),
    ],
)
def test_a_comment_or_code_fence_is_rejected_alone(text, remarks):
    for number, mark in enumerate("ABC"):
        text = text.replace(mark, json.dumps({"a": number, "b": 2}))
    loaded = load({"a.json": text})
    assert (loaded.column("a"), [(r.line, r.raw) for r in loaded.rejects]) == ([0, 1, 2], remarks)


def test_an_array_under_a_comment_is_still_found_to_be_cut_off():
    assert "cut off" in load({"a.json": '// exported\n[{"a": 1}, {"a": 2}, {"a": 3},'}).failed["a.json"]


def test_an_error_message_saved_as_json_is_not_an_empty_table():
    assert "not valid JSON" in load({"a.json": "Internal Server Error\n"}).failed["a.json"]
