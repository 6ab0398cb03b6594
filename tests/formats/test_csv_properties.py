"""Random tables and random damage, read in blocks so small that every boundary is crossed."""

import csv
import gzip
import io
import random

import pytest

from loadonce.formats import limits
from loadonce.formats.csv import blocks, quotes
from tests.support.parsing import describe, parse, parse_all, strings

PARTS = ["a", "bc", "7", " ", ",", ";", "\t", "|", '"', "'", "\\", "\n", "\r\n", "#", "表", "ソ", "東京", "ポ"]


def use_small_blocks(monkeypatch, rng, head=100):
    monkeypatch.setattr(limits, "HEAD_BYTES", head + rng.randrange(99))
    monkeypatch.setattr(limits, "BLOCK_BYTES", rng.randrange(20, 900))
    monkeypatch.setattr(quotes, "_WINDOW_BYTES", rng.randrange(200))
    monkeypatch.setattr(quotes, "_VECTOR_BYTES_MIN", rng.choice([0, 50]))
    monkeypatch.setattr(blocks, "_STRETCH_BYTES", rng.randrange(200))


def random_rows(rng, width, count, parts=PARTS):
    return [
        [str(n), *("".join(rng.choices(parts, k=rng.randrange(5))) or None for _ in range(width - 1))]
        for n in range(count)
    ]


def written(row, delimiter, quote, escape, always):
    def field(value):
        if value is None:
            return ""
        plain = not set(value) & {*delimiter, "\r", "\n"} and value.strip() == value and value[0] != quote
        if plain and not always:
            return value
        if escape:
            value = value.replace(escape, escape * 2)
        return quote + value.replace(quote, (escape or quote) + quote) + quote

    return delimiter.join(map(field, row))


@pytest.mark.parametrize("seed", range(150))
def test_any_declared_dialect_reads_back_equal(seed, monkeypatch):
    rng = random.Random(seed)
    use_small_blocks(monkeypatch, rng)
    dialect = {
        "delimiter": rng.choice([",", ";", "\t", "|", "||", " "]),
        "quote": rng.choice("\"'"),
        "escape": rng.choice([None, "\\"]),
    }
    charset, line_end = rng.choice(["utf-8", "cp932", "utf-16", "euc_jp"]), rng.choice(["\n", "\r\n", "\r"])
    names = ["id", "a", "b", "c"][: rng.randint(2, 4)]
    tables = [random_rows(rng, len(names), rng.choice([0, 1, 3, 60])) for _ in range(4)]
    records = [[written(row, **dialect, always=seed % 3 == 0) for row in [names, *rows]] for rows in tables]
    files = [(line_end.join(lines) + rng.choice([line_end, ""])).encode(charset) for lines in records]
    options = {"charset": charset, "skip_header_lines": 1, "trim_if_not_quoted": seed % 5 == 0, **dialect}
    results = parse_all(files, rng.randint(1, 2), type="csv", columns=strings(*names), **options)
    for parsed, rows, lines in zip(results, tables, records, strict=True):
        assert (parsed.rows, parsed.rejects, parsed.failure) == (rows, [], None)
        assert parsed.numbers == list(range(1, len(rows) + 1))
        starts = [len((line_end.join(lines[:n]) + ".").encode().splitlines()) + 1 for n in parsed.numbers]
        assert parsed.places == list(zip(starts, lines[1:], strict=True))


@pytest.mark.parametrize("seed", range(150))
def test_what_pythons_writer_writes_is_guessed(seed, monkeypatch):
    rng = random.Random(seed)
    use_small_blocks(monkeypatch, rng, head=600)
    names = ["id", "名前", "note", "memo"][: rng.randint(2, 4)]
    rows = random_rows(rng, len(names), rng.choice([1, 2, 5, 80]), [part for part in PARTS if part != "'"])
    text = io.StringIO()
    text.write(rng.choice(["", "", "Monthly report\n\n", "# made today\n"]))
    csv.writer(text, delimiter=rng.choice(",;\t|")).writerows([names, *rows])
    content = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "cp932", "utf-16"]))
    parsed = parse(rng.choice([bytes, gzip.compress])(content))
    assert (parsed.names, parsed.rows, parsed.rejects) == (names, rows, [])


@pytest.mark.parametrize("seed", range(150))
def test_each_row_of_a_damaged_file_is_loaded_or_rejected(seed, monkeypatch):
    rng = random.Random(seed)
    use_small_blocks(monkeypatch, rng)
    rows = random_rows(rng, 3, 60, ["a", "7", ",", '"', "東"])
    lines = [written(row, ",", '"', None, always=True) for row in rows]
    damaged = sorted(rng.sample(range(len(rows)), rng.randint(1, 12)))
    for index in damaged:
        lines[index] = rng.choice(["{},x", "{}", "{},x,y,z", '{},x,"open', '{},"open,y', '{},"x"y,z']).format(index)
    parsed = parse("id,a,b\n" + "\n".join(lines) + "\n", threads=rng.randint(1, 2))
    assert parsed.rows == [row for index, row in enumerate(rows) if index not in damaged]
    assert [(reject.row, reject.line, reject.raw) for reject in parsed.rejects] == [
        (index + 1, index + 2, lines[index]) for index in damaged
    ]


NOISE = [",", ",", ",", ";", "\t", '"', '"', "'", "\\", "\n", "\n", "\r", "\r\n", " ", "#", "a", "1", "é", "\0"]


def noise(rng):
    return "".join(rng.choices(NOISE, k=rng.choice([3, 12, 40, 400])))


@pytest.mark.parametrize("seed", range(20))
def test_no_line_of_noise_is_lost_and_blocks_make_no_difference(seed, monkeypatch):
    rng = random.Random(seed)
    options = {"type": "csv", "delimiter": ",", "skip_header_lines": 0, "columns": strings("a", "b")}
    options |= {"escape": rng.choice([None, "\\"]), "trim_if_not_quoted": seed % 4 == 0, "charset": "UTF-8"}
    contents = ["0,0\n" + noise(rng).replace("\0", "") for _ in range(25)]
    whole = parse_all(contents, **options)
    use_small_blocks(monkeypatch, rng, head=5)
    for content, parsed in zip(contents, whole, strict=True):
        cut = parse(content, **options)
        assert (cut.rows, cut.numbers, cut.places) == (parsed.rows, parsed.numbers, parsed.places)
        kept = sorted([*parsed.places, *((reject.line, reject.raw) for reject in parsed.rejects)])
        assert significant("".join(raw for _, raw in kept)) == significant(content)


def significant(text):
    return [character for character in text if character not in ', \t"\r\n']


@pytest.mark.parametrize("seed", range(20))
def test_the_guess_survives_noise(seed):
    rng = random.Random(seed)
    contents = [noise(rng).encode(rng.choice(["utf-8", "cp1252"])) for _ in range(40)]
    for content, parsed in zip(contents, parse_all(contents), strict=True):
        if not parsed.failure:
            numbers = sorted(parsed.numbers + [reject.row for reject in parsed.rejects])
            assert numbers == list(range(1, len(numbers) + 1))
        if not parse(content).failure:
            assert describe(content)["parser"]["type"] == "csv"
