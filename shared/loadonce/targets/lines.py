"""Rows as lines of CSV or JSON, built a column at a time."""

import json
from collections.abc import Callable, Iterable

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.bytewise import contents, followed, holds, holds_only, preceded, quoted
from loadonce.columns.arrays import per_distinct, whole
from loadonce.config.files import FileFormat
from loadonce.jsontext.grammar import UNESCAPED
from loadonce.targets.texts import as_text, plain

Spelling = Callable[[pa.Array], pa.StringArray]
JsonSpelling = Callable[[pa.Array], tuple[pa.StringArray, str]]
"""Gives the texts, and the quote that still has to go around each one. Adding it to the keys spares a copy."""

_FORMULA = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])"
_BARE_IN_JSON = (pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_nested)


def _as_in_files(values: pa.Array) -> pa.StringArray:
    return as_text(plain(values))


def _as_json_in_files(values: pa.Array) -> tuple[pa.StringArray, str]:
    return in_json(values, _as_in_files(values))


def is_free_text(kind: pa.DataType) -> bool:
    kind = _inner(kind)
    return not (pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind))


def _inner(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else getattr(kind, "storage_type", kind)


def delimited_lines(rows: pa.Table, options: FileFormat, end: str, spell: Spelling = _as_in_files) -> memoryview:
    *others, last = (cells(spell(whole(each)), options, is_free_text(each.type)) for each in rows.columns)
    last = last.fill_null(options.null_string)
    if not others:
        # Readers skip an empty line.
        last = pc.if_else(pc.equal(last, ""), (options.quote or "") * 2, last)
    joining = {"null_handling": "replace", "null_replacement": options.null_string}
    return contents(pc.binary_join_element_wise(*others, followed(last, end), options.separator, **joining))


def cells(texts: pa.StringArray, options: FileFormat, is_free: bool = True) -> pa.StringArray:
    """Escaped and quoted as far as they need it."""
    quote = options.quote
    escape = options.escape if options.escape != quote else None
    if options.spreadsheet and is_free:
        texts = pc.if_else(pc.match_substring_regex(texts, _FORMULA), preceded("'", texts), texts)
    marks = [mark for mark in (escape, quote, options.separator, "\r", "\n") if mark]
    present = [mark for mark in marks if holds(contents(texts), mark.encode())]
    needs_quotes = pc.equal(texts, options.null_string)
    needs_quotes = pc.or_(needs_quotes, holding(texts, present)) if present else needs_quotes
    for mark in present:
        if mark in (escape, quote) or not quote:
            texts = pc.replace_substring(texts, mark, f"{escape or quote}{mark}")
    if not quote or not (options.quote_policy == "all" or needs_quotes.true_count):
        return texts
    if options.quote_policy == "all" or not needs_quotes.false_count:
        return quoted(texts, quote)
    return pc.if_else(needs_quotes, quoted(texts, quote), texts)


def holding(texts: pa.StringArray, marks: Iterable[str]) -> pa.BooleanArray:
    return pc.match_substring_regex(texts, "[" + "".join(f"\\x{{{ord(mark):x}}}" for mark in marks) + "]")


def json_lines(rows: pa.Table, end: str, spell: JsonSpelling = _as_json_in_files, gap: str = "") -> memoryview:
    """`gap` follows each comma and colon."""
    parts: list[str | pa.StringArray] = []
    closing = ""
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        texts, quote = spell(whole(column))
        start = f"{closing},{gap}" if parts else "{"
        parts += [f"{start}{json.dumps(name, ensure_ascii=False)}:{gap}{quote}", texts]
        closing = quote
    joining = {"null_handling": "replace", "null_replacement": "null"}
    return contents(pc.binary_join_element_wise(*parts, f"{closing}}}{end}", "", **joining))


def in_json(values: pa.Array, texts: pa.StringArray) -> tuple[pa.StringArray, str]:
    """A `JsonSpelling`, given the values' texts."""
    kind = _inner(values.type)
    if pa.types.is_floating(kind):
        if pc.all(is_finite := pc.is_finite(values := plain(values)), min_count=0).as_py():
            return texts, ""
        odd = pc.if_else(pc.is_nan(values), '"NaN"', pc.if_else(pc.less(values, 0), '"-Infinity"', '"Infinity"'))
        return pc.if_else(is_finite, texts, odd), ""
    if any(test(kind) for test in _BARE_IN_JSON):
        return texts, ""
    if not holds_only(contents(texts), UNESCAPED):
        if pc.any(pc.match_substring_regex(texts, r"[\x00-\x09\x0b-\x1f]")).as_py():
            return per_distinct(texts, lambda text: json.dumps(text, ensure_ascii=False), pa.string()), ""
        for mark, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n")):
            texts = pc.replace_substring(texts, mark, escaped)
    return (quoted(texts, '"'), "") if texts.null_count else (texts, '"')
