"""In a table of text, whether the first row is a header, data, or for the user to say."""

# ruff: noqa: SIM905
import random

import pytest

import loadonce
from tests.support.parsing import parse, parse_all
from tests.support.product import rows, write

PEOPLE = "Ann,Oslo\nBo,Rome\nCy,Lima\n"
UNCLEAR = "Gryphon,Eyrie\nSphinx,Thebes\n"


def lines(content):
    return [line.split(",") for line in content.splitlines()]


@pytest.mark.parametrize(
    "header",
    [
        *"name,city Name,City NAME,CITY Vorname,Ort Nom,Ville Nombre,Ciudad 氏名,住所 担当,拠点 姓名,城市".split(),
        *"Owner,Branch Author,Birthplace who,whence firstName,homeTown Col1,Col2 a,b A,B Name,Haunt".split(),
        *("Pet Name,Haunt", "Sales Rep,Home Town", "WIZARD,HAUNT", "Given_By,Sent_To"),
    ],
)
def test_an_ordinary_header_needs_no_settings(header, caplog):
    parsed = parse(f"{header}\n{PEOPLE}")
    assert (parsed.names, parsed.rows, caplog.messages) == (header.split(","), lines(PEOPLE), [])


@pytest.mark.parametrize(
    "content",
    [
        "Fruit,Colour\nApple,Red\n",
        "都道府県,名物\n青森県,りんご\n",
        "Name,Description\nID,The key\nCity,Where they live\nAge,In years\n",
        "Wizard,Haunt\n" + "".join(f"{first} Lee,{first}ton\n" for first in "Al Bo Cy Di Ed Flo Gus Hal".split()),
        "Team,Mascot\n" + "".join(f"{first}ton,{first}\n" for first in "Al Bo Cy Di Ed Flo Gus Hal".split()),
        "Cities\nOslo\nRome\n",
        "name,missing\nAnn,1\n",
        "Name,City\n",
    ],
)
def test_other_headers(content):
    parsed = parse(content)
    assert [parsed.names, *parsed.rows] == lines(content)


@pytest.mark.parametrize(
    "content",
    [
        "Ann,Kansas City\nBo,Rome\nCy,Kansas City\n",
        "Acme Company,JP\nInitech,US\nHooli,DE\n",
        "Ann,ann@a.example\nBo,bo@b.example\n",
        "Ann,www.ann.example\nBo,shop.bo.example\nCy,www.cy.example\n",
        "Main Store,/srv/main\nDepot,/srv/depot\nYard,/srv/yard\n",
        "Ann,AB-12\nBo,CD-345\nCy,EF-6\n",
        "椎名,東京\n山田,大阪\n佐藤,東京\n",
        "Ann,Oslo\n" + "".join(f"B{'o' * n},Rome\n" for n in range(1, 30)) + "Cy,Oslo\n",
        "Ann,UK,absent\nBo,UK,1\n",
    ],
)
def test_a_first_row_that_is_like_the_others_is_data(content):
    parsed = parse(content)
    assert (parsed.rows, parsed.failure) == (lines(content), None)


@pytest.mark.parametrize(
    "content",
    [
        PEOPLE,
        UNCLEAR,
        "Ann,Oslo\n",
        "Ann\nBo\nCy\n",
        "apple,red\npear,green\n",
        "山田,東京\n佐藤,大阪\n",
        "Ann,Kansas City\nBo,Rome\n",
        "Manager,Ann\nWelder,Bo\n",
        "NYC,Ann\nBoston,Bo\nRome,Cy\n",
        "Ann,absent\nBo,1\n",
        "name,Ann\ncity,Oslo\nemail,unlisted\n",
    ],
)
def test_with_no_evidence_the_file_fails_and_names_both_choices(content):
    failure = parse(content).failure
    assert "Line 1 " in failure and "`skip_header_lines` to 0 if it is data, or to 1" in failure
    assert parse(content, skip_header_lines=0).rows == lines(content)
    assert parse(content, skip_header_lines=1).rows == lines(content)[1:]


def test_the_choices_count_the_titles():
    content = "Guests\n\n" + PEOPLE
    assert "to 2 if it is data, or to 3" in parse(content).failure
    assert parse(content, skip_header_lines=2).rows == lines(PEOPLE)
    assert parse(content, skip_header_lines=3).names == ["Ann", "Oslo"]


def test_a_headerless_file_settles_the_next():
    assert parse_all(["Di,Bonn\nEd,Bonn\n", PEOPLE])[1].rows == lines(PEOPLE)


@pytest.mark.parametrize(("skipped", "names"), [(0, ["c0", "c1"]), (1, ["Gryphon", "Eyrie"])])
def test_the_table_remembers_the_choice(skipped, names):
    write("drop/a.csv", UNCLEAR)
    assert loadonce.run("drop", "lake/t").files_failed == 1
    source = {"type": "file", "path_prefix": "drop/", "parser": {"skip_header_lines": skipped}}
    loadonce.retry({"in": source, "out": {"path": "lake/t"}})
    write("drop/b.csv", "Gryphon,Eyrie\nHydra,Lerna\n")
    assert loadonce.run("drop", "lake/t").rows_loaded == 2 - skipped
    assert [list(row) for row in rows("lake/t")] == [names] * (4 - 2 * skipped)


def test_random_headerless_files_lose_no_row():
    columns = [
        "Ann,Bo,Cy,Di,Zoë,Mary Jane,O'Neil,Jean-Luc,Grant,Page,Mark,Price Lee,Li".split(","),
        "Oslo,Kansas City,Mexico City,Rome,NYC,St. Louis,São Paulo,Cape Town,Bath,Lima".split(","),
        "Acme Company,Main Store,IBM,eBay,Initech,Body Shop,Hooli,Book Group,Target,Shell".split(","),
        "山田,佐藤,椎名,海老名,田中,さくら,林,名取,鈴木,高橋".split(","),
        "open,closed,on hold,new,paid,sent,lost,won,late,void".split(","),
    ]
    rng = random.Random(4)
    for _ in range(300):
        count = rng.randint(1, 10)
        table = list(zip(*(rng.sample(each, count) for each in rng.sample(columns, rng.randint(2, 4))), strict=True))
        parsed = parse("".join(",".join(row) + "\n" for row in table))
        assert parsed.failure or len(parsed.rows) == count, table
