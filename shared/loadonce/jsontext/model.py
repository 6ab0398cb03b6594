"""Finds the record that most others in a block are laid out like."""

import json
import re
from collections import Counter
from typing import NamedTuple

import pyarrow as pa

from loadonce.jsontext import grammar

CUT = b'":'
VARIES = 0
ROWS_MIN = 2000
"""With fewer, the cost of each column outweighs the gain."""

_SAMPLE_RECORDS = 16
_KEY = re.compile(r'[ \t\r\n]*[{,][ \t\r\n]*("(?:[^"\\]|\\.)*"):[ \t]*')


class Model(NamedTuple):
    keys: list[str]
    nested: list[bool]
    gaps: list[bytes]
    """The text before each value, and then that after the last."""
    widths: list[int]
    """How many cuts each key and its value hold, or VARIES."""


def of_records(texts: pa.BinaryArray) -> Model | None:
    return _of_sample(texts.take(pa.arange(0, len(texts), -(-len(texts) // _SAMPLE_RECORDS))).to_pylist())


def of_lines(data: bytes) -> Model | None:
    """Its last gap holds the line end. None unless the whole sample is alike."""
    starts = (data.rfind(b"\n", 0, len(data) * n // _SAMPLE_RECORDS) + 1 for n in range(_SAMPLE_RECORDS))
    sample = [data[start : data.find(b"\n", start) + 1] for start in starts]
    return _of_sample(sample) if len({line.count(CUT) for line in sample}) == 1 else None


def _of_sample(sample: list[bytes]) -> Model | None:
    [(cuts, _)] = Counter(text.count(CUT) for text in sample).most_common(1)
    alike = [text for text in sample if text.count(CUT) == cuts]
    if not (model := _of_record(alike[len(alike) // 2])):
        return None
    if len(alike) < len(sample) and any(model.nested):
        return _with_varying_values(model, sample)
    is_usual = sum(all(gap in text for gap in model.gaps) for text in alike) * 2 > len(alike)
    return model if is_usual and len(alike) * 4 >= len(sample) * 3 else None


def _with_varying_values(model: Model, sample: list[bytes]) -> Model | None:
    likely = (text for text in sample if all(gap in text for gap in model.gaps))
    alike = [each for each in map(_of_record, likely) if each and each.gaps == model.gaps]
    if len(alike) * 4 < len(sample) * 3:
        return None
    by_key = zip(*(each.widths for each in alike), strict=True)
    return model._replace(
        nested=list(map(any, zip(*(each.nested for each in alike), strict=True))),
        widths=[widths[0] if len(set(widths)) == 1 else VARIES for widths in by_key],
    )


def _of_record(record: bytes) -> Model | None:
    text, end = record.decode("latin-1"), 0
    keys, spans = [], []
    try:
        while key := _KEY.match(text, end):
            end = grammar.decode_end(text, key.end())
            keys.append(json.loads(grammar.strict(record[slice(*key.span(1))].decode())))
            spans.append((key.end(), end))
        whole = text[:1] == "{" and grammar.decode_end(text, 0) == len(text.rstrip(" \t\r\n"))
    except ValueError:
        return None
    if not whole or not keys or len(set(keys)) < len(keys) or text[end:].strip(" \t\r\n") != "}":
        return None
    edges = [0, *(edge for span in spans for edge in span), len(record)]
    gaps = [record[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)]
    if any(gap.count(CUT) != 1 for gap in gaps[:-1]):
        return None
    widths = [record.count(CUT, start, stop) + 1 for start, stop in spans]
    return Model(keys, [text[start] in "[{" for start, _ in spans], gaps, widths)
