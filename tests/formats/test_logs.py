import gzip
import random

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from loadonce.errors import ConfigError
from loadonce.formats import access_log
from tests.support.parsing import describe, parse, parse_all, strings

CLOUDFRONT = (
    "#Version: 1.0\n#Fields: date time x-edge-location cs(User-Agent) cs(Referer)\n"
    '2027-01-02\t15:00:01\tNRT57-C1\t"Bot%201\t-\n2027-01-02\t15:00:02\n'
)
COMBINED = '192.0.2.1 - ann [02/Jan/2027:15:00:01 +0900] "GET /a?q=\\"b\\" HTTP/1.1" 200 512 "-" "Bot/1 (x, y)"\n'


def test_cloudfront():
    for parsed in parse_all([gzip.compress(CLOUDFRONT.encode())] * 3):
        assert parsed.names == ["date", "time", "x-edge-location", "cs(User-Agent)", "cs(Referer)"]
        assert parsed.rows == [["2027-01-02", "15:00:01", "NRT57-C1", '"Bot%201', None]]
        assert [(reject.row, reject.line) for reject in parsed.rejects] == [(2, 4)]
    assert describe(CLOUDFRONT)["parser"] == {"type": "cloudfront"}


def test_w3c_fields_may_change_within_a_file():
    log = '#Software: IIS\r\n#Fields: a b\r\n1 "x y"\r\n#Date: 2027-01-02\r\n#Fields: b a\r\nz 2\r\n'
    parsed = parse(log, type="w3c", columns=strings("a", "b"))
    assert (parsed.rows, parsed.numbers) == ([["1", "x y"], ["2", "z"]], [1, 2])
    assert parsed.places == [(3, '1 "x y"'), (6, "z 2")]


def test_access_logs():
    common = '192.0.2.2 - - [02/Jan/2027:15:00:02 +0900] "-" 408 -\n'
    parsed = parse(COMBINED + "\nnoise\n" + common)
    assert dict(zip(parsed.names, parsed.rows[0], strict=True)) == {
        "remote_host": "192.0.2.1",
        "ident": None,
        "user": "ann",
        "time": "02/Jan/2027:15:00:01 +0900",
        "method": "GET",
        "path": '/a?q=\\"b\\"',
        "protocol": "HTTP/1.1",
        "status": "200",
        "size": "512",
        "referer": None,
        "user_agent": "Bot/1 (x, y)",
    }
    assert parsed.rows[1][4:9] == [None, None, None, "408", None]
    assert [(reject.row, reject.line, reject.raw) for reject in parsed.rejects] == [(2, 3, "noise")]


def test_ordinary_lines_give_what_the_pattern_gives():
    ordinary = COMBINED.replace('\\"', "")
    empty_fields = ordinary.replace('"-"', '""').replace("512", "-")
    for lines in ([ordinary] * 2, [ordinary, COMBINED, "noise\n", empty_fields, COMBINED, ordinary]):
        parsed, expected = parse("".join(lines)), parse("".join(lines), type="regex", pattern=access_log.PATTERN)
        assert parsed.rows == [[None if value == "-" else value for value in row[:-1]] for row in expected.rows]
        assert parsed.places == expected.places


@pytest.mark.parametrize("seed", range(5))
def test_damaged_lines_of_each_layout_give_what_the_pattern_gives(seed):
    rng = random.Random(seed)
    common = '192.0.2.1 - 安 [02/Jan/2027:15:00:01 +0900] "GET /a HTTP/1.1" 200 5'
    lines = []
    for _ in range(4000):
        line = common + rng.choice(["", ' "-" "Bot (x)"', ' "" ""', ' "a b" "c" "d" 0.5', ' "-" "日" ', " 12"])
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(line) + 1)
            line = line[:at] + rng.choice([*' "\\[]-é', "", " HTTP/2"]) + line[at + rng.randrange(2) :]
        lines.append(line)
    for some in (pa.array(lines), *(pa.array(lines[: at + 2])[at:] for at in range(40))):
        assert access_log.extract(some).to_pylist() == pc.extract_regex(some, access_log.PATTERN).to_pylist()


def test_lines_end_where_python_ends_them():
    rng = random.Random(1)
    files = ["".join(rng.choices(["a", " ", "\r", "\n", "\r\n"], k=rng.randrange(12))) for _ in range(300)]
    for content, parsed in zip(files, parse_all(files, type="regex", pattern="(?P<all>.*)"), strict=True):
        assert parsed.places == [(number, line) for number, line in enumerate(content.splitlines(), 1) if line.strip()]


def test_fields_after_the_combined_format_are_kept():
    parsed = parse(COMBINED.replace("\n", ' "198.51.100.1"\n'), type="nginx")
    assert (parsed.names[-1], parsed.rows[0][-1]) == ("extra", '"198.51.100.1"')


def test_a_regex_with_named_and_unnamed_groups():
    pattern = r"^(?<level>INFO|WARN)( [(](?P<code>\d+)\))? (?P<text>.*)"
    first, second = parse_all(["INFO 起動\r\n", "?\nWARN (7) low\n"], type="regex", pattern=pattern)
    assert (first.names, first.rows) == (["level", "code", "text"], [["INFO", None, "起動"]])
    assert (second.rows, second.numbers, second.places) == ([["WARN", "7", "low"]], [2], [(2, "WARN (7) low")])
    assert [reject.raw for reject in second.rejects] == ["?"]


def test_a_pathological_regex_ends():
    assert len(parse("a" * 100_000 + "!\n", type="regex", pattern="^(?P<x>(a+)+)$").rejects) == 1


@pytest.mark.parametrize("pattern", ["(?P<x>", r"\w+", r"(?P<x>a)\1"])
def test_a_bad_pattern_is_a_config_error(pattern):
    with pytest.raises(ConfigError, match=r"parser\.pattern"):
        parse("a\n", type="regex", pattern=pattern)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_fields_line_is_found_with_any_line_end(line_end):
    parsed = parse(line_end.join(["#Version: 1.0", "#Fields: date size", "2027-01-02\t-", "2027-01-03\t5", ""]))
    assert (parsed.names, parsed.rows) == (["date", "size"], [["2027-01-02", None], ["2027-01-03", "5"]])
