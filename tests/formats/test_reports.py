"""Long preambles above a table, and subtotals within it."""

import re

import pytest

from loadonce.formats import limits
from tests.support.parsing import describe, parse

TABLE = "id,name,amount\n1,Ann,10.5\n2,Bo,20\n3,Cy,30\nbad\n"
SKIPPABLE = {"comments": '# about, "this\n', "rules": "#=====\n", "blank": "    \r\n", "padded": ",,,,,,\n"}
PROSE = {"plain": "setting {} is on\n", "commas": "setting {} is on, as it was\n", "padded": "setting {} is on,,\n"}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(limits, "HEAD_BYTES", 4000)
    monkeypatch.setattr(limits, "BLOCK_BYTES", 9000)


def assert_is_table(parsed, lines_above):
    assert (parsed.failure, parsed.names) == (None, ["id", "name", "amount"])
    assert [line for line, _ in parsed.places] == [lines_above + n for n in (2, 3, 4)]
    assert [(reject.line, reject.raw) for reject in parsed.rejects] == [(lines_above + 5, "bad")]


@pytest.mark.parametrize("kind", SKIPPABLE)
def test_megabytes_of_comments_or_empty_lines(kind):
    count = (6 << 20) // len(SKIPPABLE[kind])
    content = SKIPPABLE[kind] * count + TABLE
    assert_is_table(parse(content), count)
    assert describe(content)["parser"]["skip_header_lines"] == count + 1


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("charset", ["utf-8", "cp932", "utf-16"])
def test_a_table_may_start_anywhere_in_a_block(charset):
    for count in (*range(190, 202), *range(392, 402), *range(640, 652), *range(990, 1002)):
        content = ("# 東京の売上 no.12\n" * count + TABLE).encode(charset)
        assert_is_table(parse(content), count)
        assert_is_table(parse(content, skip_header_lines=count + 1), count)


@pytest.mark.parametrize("line", [*SKIPPABLE.values(), *PROSE.values()])
def test_more_lines_above_the_table_than_are_sampled(line):
    assert_is_table(parse("Sales,,\n" + "".join(map(line.format, range(900))) + "\n" + TABLE), 902)


@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize("kind", PROSE)
def test_prose_past_the_first_megabyte_is_refused_with_the_setting_that_reads_it(kind, delimiter):
    line = PROSE[kind].replace(",,", delimiter * 2)
    content = "".join(map(line.format, range(70_000))) + "\n" + TABLE.replace(",", delimiter)
    lines = int(re.search(r"`skip_header_lines: (\d+)`", parse(content).failure)[1])
    assert_is_table(parse(content, skip_header_lines=lines), 70_001)


@pytest.mark.usefixtures("small_blocks")
def test_a_long_narrow_table_is_no_preamble():
    lines = [f"note {n}" for n in range(900)] + [f"Lee, Ann; room {n}" for n in range(900)]
    parsed = parse("text\n" + "\n".join(lines))
    assert (parsed.failure, len(parsed.rows) + len(parsed.rejects)) == (None, 1800)


def report(*lines):
    return "\n".join(("region,shop,sales", *lines, ""))


EAST, WEST = ("East,a,10", "East,b,20.5"), ("West,c,5", "West,d,7")


@pytest.mark.parametrize(
    "lines",
    [
        (*EAST, "Subtotal,,30.5", *WEST, "Subtotal,,12", "Total,,42.5"),
        (*EAST, "East,Sub-total,30.5", *WEST, "West,Sub-total,12"),
        (*EAST, "East Total,,30.5", "", *WEST, "West Total,,12", "Grand Total,,42.5", "", "Source: tills"),
        (*EAST, ",小計,30.5", *WEST, ",小計,12", "合計,,42.5"),
        (*EAST, "東日本計,,30.5", *WEST, "西日本計,,12", "総計,,42.5"),
        (*EAST, "Total,,30.5", WEST[0], ",Total,5", WEST[1], ",Total,7", "Total,,42.5"),
        (*EAST, ",Total,30.5", "East Total,,30.5", *WEST, ",Total,12", "West Total,,12", "Grand Total,,42.5"),
        (*EAST, *WEST, "Subtotal,,42.5", "Total,,42.5"),
        (*EAST, *WEST, "Total,,42.5"),
    ],
)
def test_rows_that_sum_other_rows_are_skipped_and_told_of(lines, caplog):
    parsed = parse(report(*lines))
    assert ([",".join(row) for row in parsed.rows], parsed.rejects) == ([*EAST, *WEST], [])
    (warning,) = caplog.messages
    assert "`skip_closing_notes: false`" in warning
    kept = parse(report(*lines), skip_closing_notes=False)
    assert len(kept.rows) + len(kept.rejects) == len([line for line in lines if line])


def test_a_subtotal_that_does_not_add_up_is_rejected():
    parsed = parse(report(*EAST, "Subtotal,,30.5", *WEST, "Subtotal,,99", *EAST, "Subtotal,,30.5"))
    assert (len(parsed.rows), [reject.raw for reject in parsed.rejects]) == (6, ["Subtotal,,99"])


@pytest.mark.parametrize(
    "content",
    [
        "id,item,n\n1,Soap,4\n2,Comb,9\n3,Colgate Total,5\n4,Gel,1\n5,Listerine Total,1\n",
        "item,n\n鉛筆,1\n定規,2\n時計,3\n消しゴム,7\n体温計,2\n",
        "item,n\n鉛筆,1\n定規,1\n時計,2\n消しゴム,1\n体温計,1\n",
        "order,line,amount\n1,Subtotal,100\n1,Tax,10\n1,Total,110\n2,Subtotal,50\n2,Tax,5\n2,Total,55\n",
    ],
)
def test_names_that_only_look_like_totals_are_rows(content):
    parsed = parse(content)
    assert (len(parsed.rows), parsed.rejects) == (content.count("\n") - 1, [])


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("charset", ["utf-8", "cp932"])
def test_subtotals_across_blocks(charset):
    group = [f"東京,s{n},{n}" for n in range(37)] + ["小計,,666"]
    parsed = parse(report(*group * 90, f"合計,,{666 * 90}").encode(charset), threads=2)
    assert (len(parsed.rows), parsed.rejects) == (37 * 90, [])
