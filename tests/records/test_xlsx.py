import csv
import io
import random
from datetime import UTC, date, datetime, time, timedelta

import pytest
import xlsxwriter

from loadonce.formats.xlsx import spelling
from loadonce.formats.xlsx import workbook as workbooks
from tests.support.dropping import declared, load
from tests.support.parsing import parse

FORMATS = {date: "d/m/yy", datetime: "yyyy-mm-dd hh:mm", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}


def workbook(change=None, **sheets):
    sink = io.BytesIO()
    with xlsxwriter.Workbook(sink, {"in_memory": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                for column, value in enumerate(row):
                    style = FORMATS.get(type(value))
                    sheet.write(number, column, value, style and book.add_format({"num_format": style}))
        if change:
            change(sheet)
    return sink.getvalue()


def test_values_come_out_as_they_were_typed():
    cells = {
        "code": "007",
        "count": 123456789012345,
        "price": 1.234,
        "sum": 0.1 + 0.7,
        "day": date(2027, 2, 1),
        "at": datetime(2027, 2, 1, 3, 4, 5, 250_000),  # noqa: DTZ001
        "clock": time(9, 30),
        "took": timedelta(hours=25, seconds=1),
        "ok": True,
        "note": ' a,"b"\nc\\',
    }
    loaded = load({"a.xlsx": workbook(s=[list(cells), list(cells.values())])})
    changed = {"at": cells["at"].replace(tzinfo=UTC), "clock": "09:30:00", "took": "25:00:01"}
    assert loaded.rows == [cells | changed]


def test_titles_margins_and_empty_sheets_give_the_same_table():
    table = [["name", "n"], ["a", 1], ["b", 2]]
    titled = [[], [None, "Sales, June"], [], *([None, *row] for row in table)]
    loaded = load({"a.xlsx": workbook(s=table), "b": workbook(empty=[], s=titled), "c.xlsx": workbook(s=[])})
    assert loaded == ([{"name": "a", "n": 1}, {"name": "b", "n": 2}] * 2, [], {})


def test_several_sheets_need_a_choice():
    data = workbook(one=[["n"], [1]], two=[["n"], [2]])
    assert "one, two" in load({"a.xlsx": data}).failed["a.xlsx"]
    assert load({"b.xlsx": data}, {"type": "xlsx", "sheet": "Two"}).column("n")[-1] == 2


def test_a_sheet_about_the_workbook_is_left_out_with_a_warning(caplog):
    loaded = load({"a.xlsx": workbook(**{"Read me": [["Exported today"]], "Orders": [["n"], [1]]})})
    assert loaded == ([{"n": 1}], [], {})
    assert "only Orders is read" in caplog.text


def test_a_number_cell_is_never_read_as_thousands():
    assert load({"a.xlsx": workbook(s=[["id", "n"], [1, 1.234], [2, "2,5"]])}).column("n") == ["1.234", "2,5"]


def test_a_number_cell_keeps_its_value_after_files_with_decimal_commas():
    load({"a.csv": "id;n\n1;1,5\n"})
    assert load({"b.xlsx": workbook(s=[["id", "n"], [2, 1.234]])}).column("n") == [1.5, 1.234]


def test_a_number_cell_keeps_its_value_whatever_separator_its_column_declares():
    parser = {"type": "xlsx", "columns": [{"name": "n", "type": "double", "decimal_separator": ","}]}
    assert load({"a.xlsx": workbook(s=[["n"], [1.234]])}, parser).column("n") == [1.234]


def test_an_error_cell_is_rejected_with_its_row_of_the_sheet():
    rows = [[], ["title\nof two lines"], ["name", "n"], ["a\nb", 1], ["c"]]
    data = workbook(lambda sheet: sheet.write_formula("B5", "=1/0", None, "#DIV/0!"), s=rows)
    parser = {"type": "xlsx", "skip_header_lines": 3, "columns": declared(name="string", n="long")}
    loaded = load({"a.xlsx": data}, parser)
    assert (loaded.column("n"), [(r.line, r.raw) for r in loaded.rejects]) == ([1], [(5, "c,#DIV/0!")])


def test_what_cannot_be_read_fails_alone():
    table = [["n"], [1]]
    good = workbook(s=table)
    loaded = load(
        {
            "far.xlsx": workbook(lambda sheet: sheet.write("XFD1048576", 1), s=table),
            "formula.xlsx": workbook(lambda sheet: sheet.write_formula("A3", "=A2", None, ""), s=table),
            "cut.xlsx": good[:2000],
            "good.xlsx": good,
        }
    )
    assert loaded.rows == [{"n": 1}]
    for name, cause in {"far": "10,000,000 cells", "formula": "A3", "cut": "damaged"}.items():
        assert cause in loaded.failed[f"{name}.xlsx"]


def test_a_damaged_workbook_fails_or_loads_whole():
    data = workbook(s=[["n"], [1], [2]])
    places = random.Random(2).sample(range(len(data)), 150)
    loaded = load({f"{at}.xlsx": data[:at] + b"\x63" + data[at + 1 :] for at in places}, {"type": "xlsx"})
    assert loaded.failed
    assert loaded.column("n") == [1, 2] * (150 - len(loaded.failed))


def test_columns_are_spelt_as_python_spells_each_cell(monkeypatch):
    monkeypatch.setattr(spelling, "_ROWS_MIN", 4)
    rng = random.Random(4)
    makers = [
        lambda: rng.uniform(-1, 1) * 10.0 ** rng.randrange(-9, 20),
        lambda: float(rng.randrange(10 ** rng.randrange(1, 19))),
        lambda: round(rng.random(), rng.randrange(8)),
        lambda: "".join(rng.choices('a日 ,"\r\n.e', k=rng.randrange(4))),
        lambda: rng.random() < 0.5,
        lambda: date(rng.randrange(1900, 9999), 2, 3),
        lambda: datetime(2027, 1, 2, 3, 4, rng.randrange(60), rng.choice([0, 1000, 250_000])),  # noqa: DTZ001
        lambda: time(rng.randrange(24), 5),
    ]
    for _ in range(200):
        point = rng.choice(".,")
        columns = [rng.sample(makers, rng.randrange(1, 4)) for _ in range(rng.randrange(2, 5))]
        rows = [[rng.choice(column)() for column in columns] for _ in range(rng.randrange(1, 9))]
        plain = {
            float: lambda cell, point=point: repr(cell).removesuffix(".0").replace(".", point),
            bool: lambda cell: str(cell).lower(),
        }
        expected, speller = io.StringIO(), spelling.Speller(point)
        csv.writer(expected).writerows([plain.get(type(cell), str)(cell) for cell in row] for row in rows)
        assert "".join(speller.lines(rows).to_pylist()) == expected.getvalue()
        numbers = [repr(cell) for row in rows for cell in row if isinstance(cell, float)]
        assert speller.has_three_decimals == any(text[-4:-3] == "." for text in numbers)


@pytest.mark.parametrize("seed", range(3))
def test_the_limit_of_cells_holds_wherever_the_far_cell_is(seed, monkeypatch):
    monkeypatch.setattr(workbooks, "_SAMPLE_BYTES", 700)
    rng = random.Random(seed)
    for _ in range(15):
        width, row = rng.choice([1, 3, 26, 28]), rng.randrange(3, 130)
        column = max(1, width + rng.choice([-1, 0, 0, 1, 30]))
        is_over = rng.random() < 0.5
        monkeypatch.setattr(workbooks, "CELLS_MAX", row * max(width, column) - is_over)
        data = workbook(s=[[1] * width, *[[]] * (row - 2), [None] * (column - 1) + [1]])
        assert ("span more than" in (parse(data).failure or "")) == is_over


def test_the_text_of_all_cells_is_limited(monkeypatch):
    monkeypatch.setattr(spelling, "UNPACKED_BYTES_MAX", 1 << 20)
    assert "1 MB of text" in parse(workbook(s=[["x" * 30_000]] * 40)).failure
