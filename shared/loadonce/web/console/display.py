"""How values look on a page. Jinja escapes whatever these return."""

import base64
import json
import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

from loadonce.columns.schemas import is_number, type_name
from loadonce.plain import plural, summary
from loadonce.redaction import redact

_CELL_LENGTH_MAX = 300
# Controls, marks that reorder the text around them, and the bytes of a name that is not UTF-8.
_UNSEEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LABELS = {
    "ok": "OK",
    "new": "Not run yet",
    "attention": "Needs attention",
    "success": "Succeeded",
    "no_files": "No new files",
}


def text(value: object, length_max: int | None = None) -> str:
    """For anything that comes from a file, a server or a config."""
    shown = redact(str(value))
    if length_max and len(shown) > length_max:
        shown = shown[:length_max] + "…"
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], shown)


def rows_of(table: pa.Table) -> list[tuple[str | None, ...]]:
    return list(zip(*(map(_cell, _values(column)) for column in table.columns), strict=True))


def _values(column: pa.ChunkedArray) -> list[Any]:
    # Arrow spells the years that Python's dates cannot hold.
    if pa.types.is_temporal(column.type):
        spelled = column.cast(pa.string()).to_pylist()
        return [each and re.sub(r"\.0+(?=Z|[+-]|$)", "", each) for each in spelled]
    return list(column.to_pylist())


def _cell(value: Any) -> str | None:
    if isinstance(value, list | dict | bool):
        value = json.dumps(value, ensure_ascii=False, default=str)
    elif isinstance(value, bytes):
        value = base64.b64encode(value).decode()
    elif isinstance(value, Decimal):
        value = f"{value:f}"
    return None if value is None else text(value, _CELL_LENGTH_MAX)


def short(count: float) -> str:
    for bound, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= bound:
            return f"{count / bound:g}{unit}"
    return f"{count:g}"


def ceiling(highest: int) -> int:
    """The top of a chart's axis: a round number whose half is whole."""
    power = 10 ** int(math.log10(max(highest, 1)))
    return int(next(step * power for step in (2, 4, 6, 8, 10) if step * power >= highest))


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes = int(seconds // 60)
    if minutes < 60:
        return f"{minutes} min {int(seconds % 60)} s"
    return f"{minutes // 60} h {minutes % 60} min" if minutes < 2880 else f"{minutes // 1440} days"


def in_utc(time: datetime | float) -> datetime:
    return time.astimezone(UTC) if isinstance(time, datetime) else datetime.fromtimestamp(time, UTC)


FILTERS: dict[str, Callable[..., Any]] = {
    "text": text,
    "number": "{:,}".format,
    "label": lambda word: _LABELS.get(word, word.capitalize()),
    **{each.__name__: each for each in (rows_of, is_number, short, ceiling, duration, in_utc)},
    **{each.__name__: each for each in (plural, summary, type_name)},
}
