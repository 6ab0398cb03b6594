"""What a few values suggest that a column of text is. The whole column is checked afterwards."""

import re
from functools import lru_cache
from typing import Literal

from loadonce.columns.layouts import TimeRules, looks_like_time
from loadonce.columns.numbers import looks_like_number
from loadonce.columns.times import ISO

Family = Literal["boolean", "number", "time", "digit dates", "text"]

BOOLEAN_PAIRS = (("true", "false"), ("yes", "no"), ("y", "n"), ("t", "f"), ("on", "off"))
SURE_NULLS = frozenset({"NULL", "null", "Null", "\\N", "0000-00-00", "0000-00-00 00:00:00"})
USUAL_NULLS = SURE_NULLS | {"NA", "N/A", "n/a", "#N/A", "None", "-"}

_WORDS = {word for pair in BOOLEAN_PAIRS for word in pair}
_DIGIT_DATE = re.compile(r"(?:19|20|99)\d{6}(?:\d{4}|\d{6})?", re.ASCII)
_SHORT_YEAR = re.compile(r"\d\d?(?:/\d\d?/|-[A-Za-z]{3}-)\d\d(?: \d.*)?", re.ASCII)
_DATE_NAME = re.compile(r"date|time|\b(?:day|dt|ymd|dob|at|on|ts)\b|日|時")
_NUMBER_NAME = re.compile(
    r"id\b|\b(?:no|nr|num|nbr|cd|key|ref|sku|seq|zip|tel|qty|pin)\b|code|number|serial|phone|order|invoice"
    r"|ticket|account|customer|member|user|item|product|batch|version|amount|price|total|count|size|bytes"
    r"|sales|revenue|cost|value|番|コード|額|数|価"
)


def family_of(name: str, texts: list[str], rules: TimeRules) -> Family:
    if all(text.lower() in _WORDS for text in texts):
        return "boolean"
    if all(map(looks_like_number, texts)):
        return "digit dates" if are_digit_dates(texts) and not _names_a_number(name) else "number"
    if not rules.format and all(map(ISO.fullmatch, texts)):
        return "time"
    is_time = all(not text.isdigit() or are_digit_dates([text]) for text in texts)
    return "time" if is_time and all(looks_like_time(text, rules) for text in texts) else "text"


def are_digit_dates(texts: list[str]) -> bool:
    return all(map(_DIGIT_DATE.fullmatch, texts))


def have_short_years(texts: list[str]) -> bool:
    return all(map(_SHORT_YEAR.fullmatch, texts))


@lru_cache(maxsize=4096)
def _names_a_number(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower()
    if re.search(r"\b(?:id|no|number|code)$|番号$", words):
        return True
    return bool(_NUMBER_NAME.search(words) and not _DATE_NAME.search(words))
