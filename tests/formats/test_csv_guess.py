"""Files as people send them, read with no settings."""

import pytest

from tests.support.parsing import describe, parse, parse_all, strings

NAMES = ["id", "name", "amount"]
ROWS = [["1", "Ann", "10.5"], ["2", "Bo, Jr", "20"], ["3", "Cy", "30"]]
BODY = '1,Ann,10.5\n2,"Bo, Jr",20\n3,Cy,30\n'
CLEAN = "id,name,amount\n" + BODY

SAME_TABLE = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no final line end": CLEAN.rstrip(),
    "bom": "\ufeff" + CLEAN,
    "semicolons": "id;name;amount\n1;Ann;10.5\n2;Bo, Jr;20\n3;Cy;30\n",
    "tabs": "id\tname\tamount\n1\tAnn\t10.5\n2\tBo, Jr\t20\n3\tCy\t30\n",
    "pipes": "id|name|amount\n1|Ann|10.5\n2|Bo, Jr|20\n3|Cy|30\n",
    "sep line": "sep=^\nid^name^amount\n1^Ann^10.5\n2^Bo, Jr^20\n3^Cy^30\n",
    "all quoted": '"id","name","amount"\n"1","Ann","10.5"\n"2","Bo, Jr","20"\n"3","Cy","30"\n"","",""\n',
    "single quotes": CLEAN.replace('"', "'"),
    "spaces after commas": 'id, name, amount\n1, Ann, 10.5\n2, "Bo, Jr", 20\n3, Cy, 30\n',
    "spaces in header": "id ,name ,amount \n" + BODY,
    "title": "Sales report\n" + CLEAN,
    "title with a comma": "Sales, January\n\n" + CLEAN,
    "title with an odd quote": '"Best sellers\n\n' + CLEAN,
    "padded title": "Sales report,,\n,,\n" + CLEAN,
    "details": "Account,Main\nFrom,2027-01-01\n\n" + CLEAN,
    "padded details": "Account,Main,\nFrom:,2027-01-01,\n,,\n" + CLEAN,
    "comments": '# one, two, three\n#"odd\n' + CLEAN,
    "long comments": "# about this file\n" * 20_000 + CLEAN,
    "long preamble": "".join(f"setting {n} is on\n" for n in range(5000)) + "\n" + CLEAN,
    "comment among rows": CLEAN.replace("3,Cy", "# checked\n3,Cy"),
    "group names": "Who,,Money\n" + CLEAN,
    "repeated group names": "Who,Who,Money\n" + CLEAN,
    "two rows of groups": "2026,,2027\nWho,Who,Money\n" + CLEAN,
    "names in two languages": "番号,氏名,金額\n" + CLEAN,
    "details as wide as the table": "Report,2027-01-01,Tokyo\n" + CLEAN,
    "types": "id,name,amount\nint,varchar(9),float\n" + BODY,
    "rule": "id,name,amount\n--,----,------\n" + BODY + "\n(3 rows affected)\n",
    "totals in the second column": CLEAN + ",Total,60.5\n",
    "rounded totals": CLEAN + "Total,,60.6\n",
    "margin and note": "".join(f",{line}\n" for line in (CLEAN + ",,\nSource: accounts,,").splitlines()),
    "units": "id,name,amount\n,,(USD)\n" + BODY,
    "empty rows": "\n\nid,name,amount\n\n" + BODY.replace("3,Cy", "\n,,\n   \n3,Cy") + ",,\n\n\x1a",
    "empty last column": CLEAN.replace("\n", ",\n"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "delimiter after header only": "id,name,amount,\n" + BODY,
    "delimiter after rows only": "id,name,amount\n" + BODY.replace("\n", ",\n"),
    "closing notes": CLEAN + "\nFigures are provisional\nSource: accounts, 2027\n",
    "padded closing note": CLEAN + ",,\nFigures are provisional,,\n",
    "row count": CLEAN + "(3 rows)\n",
    "totals": CLEAN + "Total,,60.5\n",
    "header again": CLEAN.replace("3,Cy", "id,name,amount\n3,Cy"),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_each_spelling_gives_the_same_table(name):
    parsed = parse(SAME_TABLE[name])
    assert (parsed.names, parsed.rows, parsed.numbers, parsed.rejects) == (NAMES, ROWS, [1, 2, 3], [])


@pytest.mark.parametrize("name", SAME_TABLE)
def test_the_described_options_read_what_no_options_read(name):
    options = describe(SAME_TABLE[name])["parser"]
    parsed = parse(SAME_TABLE[name], **options, columns=strings(*NAMES))
    assert (parsed.rows, parsed.rejects) == (ROWS, [])


def test_a_file_is_read_the_same_after_any_other():
    contents = [content for name, content in SAME_TABLE.items() if not name.startswith("long")]
    for parsed in parse_all([text for content in contents for text in (CLEAN, content, content)]):
        assert (parsed.names, parsed.rows, parsed.numbers, parsed.rejects) == (NAMES, ROWS, [1, 2, 3], [])


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("1,a\n2,b\n", ["c0", "c1"], [["1", "a"], ["2", "b"]]),
        ("1,a", ["c0", "c1"], [["1", "a"]]),
        ("A01,x\nA02,y\n", ["c0", "c1"], [["A01", "x"], ["A02", "y"]]),
        ("id,name", ["id", "name"], []),
        ("", [], []),
        ("\n\n", [], []),
        ("id\n1\n", ["id"], [["1"]]),
        ("7\n", ["c0"], [["7"]]),
        ("Export\n\nid\n1\n2\n", ["id"], [["1"], ["2"]]),
        ("name\nAnn\n\nBo\n", ["name"], [["Ann"], ["Bo"]]),
        ("name\nLee, Ann\nKim, Bo\n", ["name"], [["Lee, Ann"], ["Kim, Bo"]]),
        ("price\n1,5\n2,5\n", ["price"], [["1,5"], ["2,5"]]),
        ("1,5;2,5\n3,5;4,5\n", ["c0", "c1"], [["1,5", "2,5"], ["3,5", "4,5"]]),
        ("name,city\nAnn,Oslo\n", ["name", "city"], [["Ann", "Oslo"]]),
        ("People\nname,city\nAnn,Oslo\nBo,Rome\n", ["name", "city"], [["Ann", "Oslo"], ["Bo", "Rome"]]),
        ("id,tags\n1,a;b;c\n2,d;e;f\n", ["id", "tags"], [["1", "a;b;c"], ["2", "d;e;f"]]),
        ("land,2026,2027\nNA,5,6\n", ["land", "2026", "2027"], [["NA", "5", "6"]]),
        ("a,a\n007,0x1F\n", ["a", "a"], [["007", "0x1F"]]),
        ("#,name\n1,Ann\n", ["#", "name"], [["1", "Ann"]]),
        ("#f00,1\n#0f0,2\n", ["c0", "c1"], [["#f00", "1"], ["#0f0", "2"]]),
        ("tag,n\n#a,1\n#b,2\n", ["tag", "n"], [["#a", "1"], ["#b", "2"]]),
        ("k,In,,Out,\n,n,sum,n,sum\nx,1,2,3,4\n", ["k", "In n", "In sum", "Out n", "Out sum"], [list("x1234")]),
        ('id,path\n1,"C:\\temp\\new"\n2,"C:\\"\n', ["id", "path"], [["1", "C:\\temp\\new"], ["2", "C:\\"]]),
        ('id,say\n1,"a \\"b\\", c"\n', ["id", "say"], [["1", 'a "b", c']]),
        ('id,size\n1,5"\n2,7" x 2"\n', ["id", "size"], [["1", '5"'], ["2", '7" x 2"']]),
        ("id,s\n1,'007\n2,'tis\n3,'so'\n", ["id", "s"], [["1", "'007"], ["2", "'tis"], ["3", "'so'"]]),
        ("id,s\n1, a \n", ["id", "s"], [["1", " a "]]),
        ("firm,n\nEsso,1\nTotal,7\n", ["firm", "n"], [["Esso", "1"], ["Total", "7"]]),
        ("city,n\nOslo,1\n\nNew York,\n", ["city", "n"], [["Oslo", "1"], ["New York", None]]),
        ('1,"a (b; c)"\n2,"d (e; f)"\n', ["c0", "c1"], [["1", "a (b; c)"], ["2", "d (e; f)"]]),
        ("w\na\nb\nc\nd\ne,f\ng,h\n", ["w"], [["a"], ["b"], ["c"], ["d"], ["e,f"], ["g,h"]]),
        ("Ann,,\n\nBo,1,3\n", ["c0", "c1", "c2"], [["Ann", None, None], ["Bo", "1", "3"]]),
        ("id,n\n-,-\n1,2\n", ["id", "n"], [["-", "-"], ["1", "2"]]),
        ("Report\n\nname,city\n", ["name", "city"], []),
        ("A\nB\nC\nD\nE\n\nname,city\nAnn,Oslo\n", ["name", "city"], [["Ann", "Oslo"]]),
        (
            "A1,x,none yet\nA2,y,1\nA3,z,2\n",
            ["c0", "c1", "c2"],
            [["A1", "x", "none yet"], ["A2", "y", "1"], ["A3", "z", "2"]],
        ),
        ("Ann,oak,UK\nBo,elm,UK\n", ["c0", "c1", "c2"], [["Ann", "oak", "UK"], ["Bo", "elm", "UK"]]),
        ("name,n,m\nAnn,absent,ill\nBo,1,2\n", ["name", "n", "m"], [["Ann", "absent", "ill"], ["Bo", "1", "2"]]),
        (",n,m\nAnn,absent,ill\nBo,1,2\n", ["c0", "n", "m"], [["Ann", "absent", "ill"], ["Bo", "1", "2"]]),
        ("name,n\nAnn,\nname,n\nBo,1\n", ["name", "n"], [["Ann", None], ["Bo", "1"]]),
        ("In,In,Out,Out\nn,s,n,s\n1,2,3,4\n", ["In n", "In s", "Out n", "Out s"], [list("1234")]),
        (",2026,,2027,\nk,n,s,n,s\nx,1,2,3,4\n", ["k", "2026 n", "2026 s", "2027 n", "2027 s"], [list("x1234")]),
        ("Sales\n\nk,In,,Out,\n,n,s,n,s\nx,1,2,3,4\n", ["k", "In n", "In s", "Out n", "Out s"], [list("x1234")]),
        ("k;n\na;1.000,5\nb;(2)\nTotal;998,5\n", ["k", "n"], [["a", "1.000,5"], ["b", "(2)"]]),
        ("n,m\nn/a,unknown\n1,2\n", ["n", "m"], [["n/a", "unknown"], ["1", "2"]]),
        ("country,2027\nJP,1.5\n", ["country", "2027"], [["JP", "1.5"]]),
        ("shop,1,2,3\na,7,8,9\n", ["shop", "1", "2", "3"], [list("a789")]),
        ("item,n\npen,1\n3 rows of seats,\n", ["item", "n"], [["pen", "1"], ["3 rows of seats", None]]),
        ("title,n\nDune,1\nCopyright law,\n", ["title", "n"], [["Dune", "1"], ["Copyright law", None]]),
        ("firm,n,m\nBP,1,0\nTotal,7,0\n", ["firm", "n", "m"], [["BP", "1", "0"], ["Total", "7", "0"]]),
        (
            'id,to,n\n1,"Elm St, 4\nAda, OH",5\n2,x,6\n',
            ["id", "to", "n"],
            [["1", "Elm St, 4\nAda, OH", "5"], ["2", "x", "6"]],
        ),
        ("1,,\n2,b,3\n", ["c0", "c1", "c2"], [["1", None, None], ["2", "b", "3"]]),
        ("Ann,,\nBo,1,3\n", ["c0", "c1", "c2"], [["Ann", None, None], ["Bo", "1", "3"]]),
    ],
)
def test_layouts(content, names, rows):
    parsed = parse(content)
    assert (parsed.names, parsed.rows, parsed.rejects, parsed.failure) == (names, rows, [], None)


@pytest.mark.parametrize(
    ("content", "rejected"),
    [
        (CLEAN + "4,Di\n", ["4,Di"]),
        (CLEAN + "4", ["4"]),
        (CLEAN + "\n4\n", ["4"]),
        (CLEAN + "not a row\n", ["not a row"]),
        (CLEAN + "4,Di,Jr,\n", ["4,Di,Jr,"]),
        (CLEAN + "Total,,99\n", ["Total,,99"]),
        ("id,name,amount\nnot a row\n" + BODY, ["not a row"]),
        ("id,name,amount\n" + "x\n" * 9 + BODY, ["x"] * 9),
        ("id,name,amount\n" + "9,x\n" * 9 + BODY, ["9,x"] * 9),
        ("id,name,amount\n" + "9,x,y,z\n" * 9 + BODY, ["9,x,y,z"] * 9),
        ("0,Zed\n" + BODY, ["0,Zed"]),
        ("Zed\n" + BODY, ["Zed"]),
    ],
)
def test_a_line_that_may_be_data_is_rejected_not_skipped(content, rejected):
    parsed = parse(content)
    assert (parsed.rows, [reject.raw for reject in parsed.rejects]) == (ROWS, rejected)


@pytest.mark.parametrize(
    "content",
    [
        "name,city\nAnn,Oslo\n\n" + CLEAN,
        "city,n\nOslo,1\nRome,2\n\n" + CLEAN,
        "#f00,1\n#0f0\n#00f,3\n#fff,4\n",
        "a,b\n1,2\n\n" + CLEAN,
    ],
)
def test_rows_above_other_rows_are_never_a_preamble(content):
    parsed = parse(content)
    lines = [line for line in content.splitlines() if line]
    assert len(parsed.rows) + len(parsed.rejects) + (parsed.names[0] != "c0") == len(lines)


@pytest.mark.parametrize(
    ("content", "options", "warning"),
    [
        ("Ann,<5\nBo,7\n", {}, "line 1 is taken for the header"),
        ("Account,Main\n\n" + CLEAN, {}, "start on line 4"),
        ("# 1,Ann,3\n" + BODY, {}, "start on line 2"),
        ("item,n\npen,1\nNotes: A5 pad,\n", {}, "line 3 is skipped"),
        ("firm,n\nBP,7\nTotal,7\n", {}, "line 3 is skipped"),
        (BODY, {"skip_header_lines": 1}, "skips line 1, which looks like a row"),
        ("id,amount,who\n1,2,Ann\n", {"columns": strings(*NAMES)}, "has amount in another place"),
        ("Ann,Oslo\nBo,Rome\n", {"skip_header_lines": 1}, None),
        ("name,city\nAnn,Oslo\n", {}, None),
        ("Sales report\n" + CLEAN + "\nSource: accounts\n", {}, None),
        (CLEAN + "Total,,60.5\n", {}, "line 5 is skipped"),
    ],
)
def test_a_skipped_line_that_could_be_a_row_is_warned_of(content, options, warning, caplog):
    parse(content, **options)
    assert [warning in message for message in caplog.messages] == ([True] if warning else [])


def test_a_count_of_header_lines_keeps_the_names_of_a_header_of_several_rows():
    assert parse("In,In,Out\nn,s,n\n1,2,3\n", skip_header_lines=2).names == ["In n", "s", "Out n"]


@pytest.mark.parametrize(("total", "rejected"), [(sum(range(150_000)), 0), (7, 1)])
def test_a_totals_row_under_a_large_table(total, rejected):
    parsed = parse("shop,n\n" + "".join(f"shop,{n}\n" for n in range(150_000)) + f"Total,{total}\n")
    assert (len(parsed.rows), len(parsed.rejects)) == (150_000, rejected)


@pytest.mark.parametrize("charset", ["utf-8", "cp932"])
@pytest.mark.parametrize("rows_above", [0, 30_000])
def test_two_stray_quotes_in_one_column_swallow_no_rows(charset, rows_above):
    above = f"0,{'東京' * 10},0\n" * rows_above
    content = f'id,size,n\n{above}1,"big,5\n2,東京,6\n3,12",7\n'.encode(charset)
    parsed = parse(content)
    assert parsed.rows[rows_above:] == [["2", "東京", "6"], ["3", '12"', "7"]]
    assert [(reject.line, reject.raw) for reject in parsed.rejects] == [(rows_above + 2, '1,"big,5')]
    trusting = parse(content, quotes_in_quoted_fields="ACCEPT_ONLY_RFC4180_ESCAPED")
    assert trusting.rows[rows_above:] == [["1", "big,5\n2,東京,6\n3,12", "7"]]


SUBSCRIBERS = "site,kind,user,joined,status,left\n"
ACTIVE = "a.example,web,{},2027-01-01,on\n"
GONE = "a.example,web,{},2027-01-01,off,2027-01-02\n"


@pytest.mark.parametrize("pattern", ["a", "ag", "gag", "aaaa", "gaag" * 50, "a" * 99 + "g"])
def test_a_writer_that_omits_an_empty_last_field(pattern):
    lines = [(ACTIVE if letter == "a" else GONE).format(n) for n, letter in enumerate(pattern)]
    parsed = parse(SUBSCRIBERS + "".join(lines))
    assert parsed.rejects == []
    assert [(row[2], row[5]) for row in parsed.rows] == [
        (str(n), None if letter == "a" else "2027-01-02") for n, letter in enumerate(pattern)
    ]
    assert [raw + "\n" for _, raw in parsed.places] == lines


@pytest.mark.parametrize(
    "lines",
    [
        [GONE, GONE, "a.example,web,{},2027-01-01,off\n"],
        [GONE, "a.example,web,{},2027-01-01,o\n", GONE],
        [GONE, GONE, ACTIVE.rstrip()],
        [ACTIVE] * 5 + ["a.example,web,{},2027\n"],
    ],
)
def test_a_cut_row_is_not_taken_for_an_omitted_field(lines):
    parsed = parse(SUBSCRIBERS + "".join(line.format(n) for n, line in enumerate(lines)))
    assert (len(parsed.rows), len(parsed.rejects)) == (len(lines) - 1, 1)


REPORT = (
    "".join(f'# レポート {n}, "全体", a, b\n' if n % 3 else "#=====\n" for n in range(24))
    + "\n,contents,Instances,\n1.,shoes|s01|push,4820,6.1%\n2.,hats|s02|mail,12,0.2%\n"
)
REPORT_ROWS = [["1.", "shoes|s01|push", "4820", "6.1%"], ["2.", "hats|s02|mail", "12", "0.2%"]]


def test_a_report_with_a_long_preamble_and_unnamed_columns():
    parsed = parse(REPORT)
    assert (parsed.names, parsed.rows) == (["c0", "contents", "Instances", "c3"], REPORT_ROWS)
    assert describe(REPORT)["parser"]["skip_header_lines"] == 26
    columns = strings("rank", "contents", "instances", "share")
    assert parse(REPORT, type="csv", skip_header_lines=26, escape=None, columns=columns).rows == REPORT_ROWS


def test_describe_keeps_what_the_config_gave():
    found = describe("a;b\r\n1;2\r\n", quote=None, default_timezone="Asia/Tokyo")
    assert found == {
        "decoders": [],
        "parser": {
            "type": "csv",
            "charset": "UTF-8",
            "newline": "CRLF",
            "delimiter": ";",
            "quote": None,
            "escape": None,
            "trim_if_not_quoted": False,
            "skip_header_lines": 1,
            "default_timezone": "Asia/Tokyo",
        },
    }
