"""What a cell or a row looks like: the evidence that tells headers, titles and notes from data."""

import re
from collections import Counter
from collections.abc import Sequence

Row = Sequence[str]

_KIND = re.compile(
    r"(?P<empty>|-|(?i:n/?a|#n/a|null|none|nan)|\\N)"
    r"|(?P<year>(?:19|20)\d\d)"
    r"|(?P<date>\d{1,4}[-/年]\d{1,2}(?:[-/月日].{0,32})?|\d{1,4}\.\d\d?\.\d{2,4}(?: .{0,24})?|\d\d?:\d\d.{0,24}"
    r"|(?:\w{3,9}[.,]? )?(?:\d\d?[-/ ][A-Z][a-z]{2,8}|[A-Z][a-z]{2,8}\.? \d\d?)[-/., ]+\d\d.{0,32})"
    r"|(?P<number>[-+(−▲]?[$€£¥￥]?-?\.?\d[-\d.,' \xa0]*+(?:[eE][-+]?\d+)?[%€円)]?)"
    r"|(?P<boolean>(?i:true|false))"
    r"|(?P<code>(?=[-a-fA-F]*+\d)[-\da-fA-F]{16,}|[^@\s]++@\S+\.\w+|\w++://\S*|\{.*\})"
)
UNIT = r"[(\[].{1,16}[)\]]|[-%$€£¥円個件人]|°[CF]|[kmc]?[gmsl]|min|h|k?Wh?|USD|EUR|JPY|GBP|pcs"
_UNIT = re.compile(UNIT)
_USUAL_NAME = re.compile(
    r"(?i)\b(?:id|no|name|code|key|value|type|kind|date|day|time|year|month|status|title|label|text|note|comment"
    r"|description|category|tag|user|customer|product|item|shop|store|company|address|city|region|country|e?mail"
    r"|phone|url|path|amount|price|qty|quantity|count|total|sum|score)s?\b"
    r"|コード|(?:名|名前|名称|番号|日付|日時|住所|区分|種別|分類|備考|内容|金額|数量|単価|商品|店舗|地域)$"
)


def kind(cell: str) -> str:
    found = _KIND.fullmatch(cell.strip())
    return str(found.lastgroup) if found else "text"


def filled(row: Row) -> int:
    return len(row) - list(map(str.strip, row)).count("")


def is_labels(row: Row) -> bool:
    return all(kind(cell) in ("text", "empty") for cell in row)


def has_usual_name(row: Row) -> bool:
    """Whether a cell has one of the words that columns are often called by."""
    return any(_USUAL_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", cell)) for cell in row if len(cell) < 40)


def are_usual_names(row: Row) -> bool:
    """Whether each cell is just such a word. `Name,Value` heads a report's details, and does not count."""
    return all(_USUAL_NAME.fullmatch(cell) and cell.lower() != "value" for cell in row if cell)


def is_units(row: Row, below: Sequence[Row]) -> bool:
    """A row such as `,(kg),USD` between the header and numbers."""
    units = [(index, cell.strip()) for index, cell in enumerate(row) if cell.strip()]
    kinds = column_kinds(below)
    placeholders = len(units) == len(row) and all(cell == "-" for _, cell in units)
    return (
        bool(units)
        and not placeholders
        and all(_UNIT.fullmatch(cell) and index < len(kinds) and kinds[index] == "number" for index, cell in units)
    )


def column_kinds(rows: Sequence[Row]) -> list[str]:
    """The commonest kind of value in each column."""
    rows = [row for row in rows[:40] if any(row)][:8]
    kinds = []
    for index in range(max(map(len, rows), default=0)):
        counts = Counter(kind(row[index]) for row in rows if index < len(row))
        del counts["empty"]
        if counts["number"]:
            counts["number"] += counts.pop("year", 0)
        kinds.append(max(counts, key=counts.__getitem__, default="empty"))
    return kinds


def header_evidence(row: Row, below: Sequence[Row]) -> int:
    """Above zero if the row's cells differ in kind from their columns, below zero if they are alike."""
    own = [kind(cell) for cell in row]
    votes = 0
    for cell, column in zip(own, column_kinds(below), strict=False):
        if "empty" in (cell, column) or cell == column == "text":
            continue
        if cell == "text":
            votes += 2
        elif column == "number" and cell in ("year", "date") and own.count(cell) > 1:
            votes += 2 if all(other in (cell, "text", "empty") for other in own) else -2
        else:
            votes -= 1 if column == "text" else 2
    return votes
