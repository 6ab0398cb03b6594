"""Random records, in small blocks so that they meet every seam, against Python's own JSON reader."""

import io
import json
import random
import re
from decimal import Decimal

import pyarrow as pa
import pytest

from loadonce.batch import Failed
from loadonce.config.parsers import CsvParser
from loadonce.config.record_parsers import JsonParser
from loadonce.filters.expand_json import values_at
from loadonce.formats import limits
from loadonce.formats.base import Input
from loadonce.formats.records import open_parser
from loadonce.jsontext import grammar, model, text_at
from loadonce.jsontext.grammar import well_formed
from loadonce.jsontext.scan import marks

NUMBERS = ["0", "-7", "1.50", "2e3", "18446744073709551615", "0.12345678901234567890", "9007199254740993"]
KEYS = ["a", "b", "名", 'q":', "", "x,y"]


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 300)
    monkeypatch.setattr(limits, "HEAD_BYTES", 2000)


def spell(rng, depth, gap, kind=None):
    """The text of a random value."""
    kind = kind or rng.choice("snnl" + "oa" * (depth > 0))
    if kind == "s":
        text = "".join(rng.choices('ab \\"{}[],:\n日😀', k=rng.randrange(5)))
        return json.dumps(text, ensure_ascii=rng.random() < 0.5)
    if kind in "nl":
        return rng.choice(NUMBERS if kind == "n" else ["true", "false", "null"])
    if kind == "a":
        return "[" + f",{gap}".join(spell(rng, depth - 1, gap) for _ in range(rng.randrange(3))) + gap + "]"
    members = (f"{json.dumps(key)}:{gap}{spell(rng, depth - 1, gap)}" for key in rng.sample(KEYS, rng.randrange(1, 4)))
    return "{" + gap + f",{gap}".join(members) + gap + "}"


def exact(text):
    return json.loads(text, parse_float=Decimal, parse_int=Decimal, strict=False)


def parse(files, config, threads=1):
    inputs = (Input(number, "f", io.BytesIO(data)) for number, data in enumerate(files))
    found, rejects, failed = {}, [], set()
    for batch in open_parser("json", config).parse(inputs, threads):
        if isinstance(batch, Failed):
            failed.add(batch.file)
            continue
        batch.table.validate(full=True)
        rejects += batch.rejects
        places = zip(batch.file.to_pylist(), batch.row.to_pylist(), strict=True)
        for place, row in zip(places, batch.table.to_pylist(), strict=True):
            found[place] = row, *batch.locate(*place)
    return found, rejects, failed


def assert_same(row, record):
    assert {key for key, value in row.items() if value is not None} == {k for k in record if record[k] is not None}
    for key, value in record.items():
        if value is None or isinstance(value, str):
            assert row[key] == value
        else:
            assert exact(row[key] if isinstance(row[key], str) else json.dumps(row[key])) == value


@pytest.mark.parametrize("seed", range(40))
def test_records_come_back_with_their_values_rows_and_lines(seed):
    rng = random.Random(seed)
    layout = ["lines", "array", "joined", "rooted"][seed % 4]
    start, between, end = {
        "lines": ("", rng.choice(["\n", "\r\n", "\n\n"]), rng.choice(["", "\n"])),
        "array": ("[\n", ",\n", "]\n"),
        "joined": ("", rng.choice(["", " ", "\n"]), ""),
        "rooted": ('{"n":[{}],\n"d":[', ",", '],"z":{"y":1}}'),
    }[layout]
    gap = rng.choice(["", " "] + ["\n  "] * (layout != "lines"))
    depth = rng.choice([1, 1, 3, 10])
    files = [[spell(rng, depth, gap, "o") for _ in range(rng.choice([1, 5, 90]))] for _ in range(3)]
    options = {"root": "/d", "flatten_json_array": True} if layout == "rooted" else {}
    texts = [(start + between.join(records) + end).encode() for records in files]
    found, rejects, failed = parse(texts, JsonParser(columns_from_keys=True, **options), 1 + seed % 3)
    assert (rejects, failed, len(found)) == ([], set(), sum(map(len, files)))
    for number, records in enumerate(files):
        line = 1 + start.count("\n")
        for place, record in enumerate(records, 1):
            row, found_line, raw = found[number, place]
            assert_same(row, exact(record))
            assert exact(raw) == exact(record)
            assert found_line == line or (layout == "rooted" and found_line == 1)
            line += (record + between).count("\n")


def damage(rng, text):
    at = rng.randrange(len(text))
    return rng.choice([text[:at], text[:at] + text[at + 1 :], text[:at] + rng.choice('"\\{}[],:x1.') + text[at:]])


@pytest.mark.parametrize("seed", range(20))
def test_a_damaged_line_never_takes_a_good_one_with_it(seed):
    rng = random.Random(seed)
    good = [spell(rng, 1 + seed % 3, "", "o") for _ in range(80)]
    lines = [damage(rng, text) if place > 1 and place % 5 == 0 else text for place, text in enumerate(good)]
    found, rejects, failed = parse(["\n".join(lines).encode()], CsvParser())
    assert not failed
    loaded = {line: row for row, line, _ in found.values()}
    for number, (line, original) in enumerate(zip(lines, good, strict=True), 1):
        if line == original:
            assert_same(loaded[number], exact(line))
        elif line.strip(","):
            assert number in loaded or number in [reject.line for reject in rejects]
    assert sorted([row for _, row in found] + [r.row for r in rejects]) == list(range(1, len(found) + len(rejects) + 1))


@pytest.mark.parametrize("seed", range(30))
def test_a_damaged_document_never_crashes_and_what_loads_is_json(seed):
    rng = random.Random(seed)
    text = '{"d":[' + ",".join(spell(rng, 3, "\n", "o") for _ in range(rng.choice([2, 40]))) + "]}"
    options = {"root": "/d", "flatten_json_array": True} if seed % 2 else {}
    found, rejects, failed = parse(
        [damage(rng, text if options else text[5:-1]).encode() for _ in range(4)], JsonParser(**options)
    )
    assert found or rejects or failed
    assert all(exact(row["record"]) == exact(raw) for row, _, raw in found.values())


SAME_KIND = {
    "int": ["0", "12", "9223372036854775807"],
    "signed": ["-3", "40"],
    "fraction": ["1.5", "2", "-0.25"],
    "flag": ["true", "false"],
    "名": ['""', '"a,b"', '"日"'],
    "escaped": ['"\\n"', '"\\\\"'],
    "n": ['{"a": [1, "x y"]}', '{"b":{}}'],
    "list": ["[]", '[{"a":1}]', '[{"a":1,"int":2},{"a":"\\":"}]'],
    "varied": ["null", '{"a":1,"list":[]}', '{"a":{"b":1,"varied":2},"flag":true}'],
}
STRAYS = ["null"] * 6 + [*NUMBERS, "007", "0x1F", "1.", "", '"', '"a"b"', '"x":1', "tru", '"s"', "[1}", '1,"z"', "[]"]
STRAYS += [".5", "-.5", "-", "1-2", "-01", "1.2.3"]


@pytest.mark.parametrize("seed", range(60))
def test_a_line_like_its_neighbours_loads_only_if_it_is_json(seed, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 4000)
    monkeypatch.setattr(model, "ROWS_MIN", 4)
    rng = random.Random(seed)
    keys, gap = rng.sample(list(SAME_KIND), rng.randrange(1, 6)), rng.choice(["", " "])
    lines = []
    for place in range(300):
        values = [rng.choice(STRAYS if place > 1 and rng.random() < 0.02 else SAME_KIND[key]) for key in keys]
        line = "{" + f",{gap}".join(f'"{key}":{gap}{value}' for key, value in zip(keys, values, strict=True)) + "}"
        if place > 1 and rng.random() < 0.02:
            line = rng.choice([line.replace(keys[-1], "other"), line.replace(keys[0], "other"), line[:-1], line + '"'])
        lines.append(line)
    found, rejects, failed = parse(["\n".join(lines).encode()], CsvParser())
    assert not failed and len(found) + len(rejects) == len(lines)
    for row, line, _ in found.values():
        assert_same(row, exact(lines[line - 1]))
    for reject in rejects:
        with pytest.raises(ValueError):
            exact(lines[reject.line - 1])


@pytest.mark.parametrize("seed", range(300))
def test_one_damaged_line_among_like_ones_reads_as_it_does_without_the_fast_path(seed, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 1 << 20)
    rng = random.Random(seed)
    keys, gap, end = rng.sample(list(SAME_KIND), rng.randrange(1, 5)), rng.choice(["", " "]), rng.choice(["\n", "\r\n"])

    def line():
        values = (rng.choice([*SAME_KIND[key] * 3, "null"]) for key in keys)
        return "{" + f",{gap}".join(f'"{key}":{gap}{value}' for key, value in zip(keys, values, strict=True)) + "}"

    lines = [line() + end for _ in range(20)]
    place = rng.choice([2, 9, 19])
    at, removed = rng.randrange(len(lines[place])), rng.randrange(2) * (seed % 10 > 0)
    lines[place] = lines[place][:at] + rng.choice(["", *'"\\{}:,\n\r 0.-e', '":']) + lines[place][at + removed :]

    def read(rows_min):
        monkeypatch.setattr(model, "ROWS_MIN", rows_min)
        found, rejects, failed = parse(["".join(lines).encode()], CsvParser())
        return {place: (exact(raw), line) for place, (_, line, raw) in found.items()}, sorted(rejects), failed, found

    *fast, rows = read(4)
    assert fast == list(read(1000)[:3])
    for row, _, raw in rows.values():
        assert_same(row, exact(raw))


@pytest.mark.parametrize("depth", [0, 1, 2, 3])
def test_the_patterns_vouch_only_for_what_is_json(depth, monkeypatch):
    monkeypatch.setattr(grammar, "_usual_depth", lambda _: depth)
    rng = random.Random(1)
    texts = [damage(rng, spell(rng, rng.randrange(7), rng.choice(["", " "]))).strip() for _ in range(20_000)]
    vouched = well_formed(pa.array([text.encode() for text in texts])).to_pylist()
    assert 1000 < sum(vouched) < 15_000
    for text, good in zip(texts, vouched, strict=True):
        if good:
            json.loads(text)


class Marking(CsvParser):
    mark_absent: bool = True


@pytest.mark.parametrize("seed", range(40))
def test_change_events_read_as_they_do_without_the_fast_path(seed, monkeypatch):
    rng = random.Random(seed)

    def event(number):
        op = rng.choice("uuuuuucd" if seed % 2 else "u")
        row = {"id": number, "after": rng.choice(["a", "b", "__debezium_unavailable_value"]), "n": rng.random()}
        sides = {"before": None if op == "c" else {"id": number}, "after": None if op == "d" else row}
        text = json.dumps({**sides, "source": {"lsn": number}, "op": op}, separators=(",", ":"))
        odd = [damage(rng, text), text[:-1] + ',"more":1}', text[:-1] + ',"op":"d"}', json.dumps(row)]
        return rng.choice(odd) if number > 1 and seed % 4 > 1 and rng.random() < 0.05 else text

    data = "\n".join(map(event, range(60))).encode()

    def read(rows_min):
        monkeypatch.setattr(model, "ROWS_MIN", rows_min)
        return parse([data], Marking())

    assert read(4) == read(1000)


@pytest.mark.parametrize("seed", range(40))
def test_paths_find_the_same_values_in_documents_that_are_alike(seed, monkeypatch):
    rng = random.Random(seed)
    keys = rng.sample(list(SAME_KIND), 4)

    def document():
        values = (rng.choice(STRAYS if rng.random() < 0.02 else SAME_KIND[key]) for key in keys)
        inner = "{" + ",".join(f'"{key}":{value}' for key, value in zip(keys, values, strict=True)) + "}"
        return rng.choice([f'{{"a":{inner},"b":1}}'] * 30 + [None, "[1]", "7", '{"a":1,"a":2}', '{"c":1}'])

    documents = pa.array([document() for _ in range(60)], pa.string())
    paths = [["b"], ["c"], ["0"], ["a"], *(["a", key] for key in keys), ["a", "list", None, "a"]]

    def read(rows_min):
        monkeypatch.setattr(model, "ROWS_MIN", rows_min)
        return values_at(pa.field("doc", pa.string()), documents, paths)

    assert read(4) == read(1000)


def test_absent_keys_are_told_from_nulls():
    found, _, _ = parse([b'{"id":1,"a":null,"b":2}\n{"id":2}\n{"id":3,"b":null}\n'], Marking())
    assert [row["_loadonce_absent"] for row, _, _ in found.values()] == [None, '["a","b"]', '["a"]']


def test_a_merge_gets_the_rows_inside_debezium_envelopes():
    source = {"source": {"lsn": 7}}
    events = [
        {"before": {"id": 1}, "after": {"id": 2, "doc": "__debezium_unavailable_value"}, "op": "u"} | source,
        {
            "schema": {"name": "a.Envelope"},
            "payload": {"before": {"id": 2, "doc": "x"}, "after": None, "op": "d"},
        },
        None,
        {"op": "t"} | source,
        {"id": 3, "op": "u", "after": {"id": 4}},
    ]
    found, rejects, _ = parse(["\n".join(map(json.dumps, events)).encode()], Marking())
    table = pa.Table.from_pylist([row for row, _, _ in found.values()])
    assert (rejects, table["id"].to_pylist()) == ([], [2, 2, None, 3])
    assert table["doc"].to_pylist() == [None, "x", None, None]
    assert table["_loadonce_op"].to_pylist() == ["u", "d", "t", None]
    assert "doc" in json.loads(table["_loadonce_absent"][0].as_py())
    assert text_at(table["_loadonce_before"].chunk(0), ["id"]).to_pylist() == ["1", None, None, None]
    assert text_at(table["_loadonce_envelope"].chunk(0), ["source", "lsn"]).to_pylist() == [
        "7",
        None,
        "7",
        None,
    ]


def test_marks_are_the_brackets_outside_strings():
    rng = random.Random(5)
    for _ in range(300):
        data = spell(rng, rng.randrange(6), rng.choice(["", " "])).encode()
        tokens = re.finditer(rb'"(?:[^"\\]|\\.)*"|([][{}])', data)
        assert marks(data, b"[]{}").position.to_pylist() == [token.start() for token in tokens if token[1]]
