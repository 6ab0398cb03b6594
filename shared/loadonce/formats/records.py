"""Recognises the formats whose files name their own fields, and imports their parsers on first use."""

import codecs
import json
import re
from typing import Literal

from loadonce.config.columns import TypingOptions
from loadonce.formats.base import Parser
from loadonce.redaction import reveal_aliases

Kind = Literal["json", "xml", "parquet", "xlsx"]

_LEADING = re.compile(rb"(?:\xef\xbb\xbf)?\s*(.?)")
_JSON_NAME = r"(?i)\.(json|jsonl|ndjson|geojson)(\.\w+)?$"
_JSON_OBJECT = r'(\[\s*)?\{\s*("([^"\\\n]|\\.)*"\s*:|\})'
_XML_NAME = r"(?i)\.xml(\.\w+)?$"
_XML_ELEMENT = r"<[^\W\d][^<>]*>\s*<[^\s<>]"


def detect(path: str, head: bytes) -> Kind | None:
    """The format that a file's name and first decoded bytes show. None leaves it to delimited text."""
    path = reveal_aliases(path)
    # A page header or the footer follows the magic, and neither starts with a printable byte.
    if head.startswith(b"PAR1") and head[4:5] < b" " and head[4:5] not in b"\t\r\n":
        return "parquet"
    if head.startswith(b"PK\x03\x04"):
        first_member = head[30:60]
        office = first_member.startswith((b"[Content_Types].xml", b"_rels/", b"docProps/", b"xl/"))
        return "xlsx" if office or path.lower().endswith((".xlsx", ".xlsm")) else None
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        head = head.decode("utf-16", "replace").encode()
    leading = _LEADING.match(head)
    first = leading[1] if leading else b""
    if first in (b"{", b"[", b"<"):
        text = head.decode("utf-8-sig", "replace").lstrip()
        if first == b"<":
            return "xml" if _is_xml(path, text) else None
        return "json" if re.search(_JSON_NAME, path) or _is_json(text) else None
    # A damaged first line, an error message or an empty file does not turn JSON into CSV.
    named_json = "json" in path[-16:].lower() and re.search(_JSON_NAME, path)
    return "json" if named_json and (not re.search(rb"[,;\t|]", head) or re.search(rb'\n[\s\[]*\{\s*"', head)) else None


def _is_json(text: str) -> bool:
    if not re.match(_JSON_OBJECT, text):
        return text.rstrip() == "[]"
    try:
        _, end = json.JSONDecoder(strict=False, parse_int=str).raw_decode(text)
    except (ValueError, RecursionError):
        return True
    # In a delimited file whose first field is JSON, a separator and another field follow.
    return re.match(r"\s*(,?\s*[\[{]|,?[ \t]*[\r\n]|$)", text[end:]) is not None


def _is_xml(path: str, text: str) -> bool:
    if text.startswith(("<?xml", "<!DOCTYPE", "<!--")) or re.search(_XML_NAME, path):
        return True
    return re.match(_XML_ELEMENT, text) is not None and ("</" in text or "/>" in text)


def open_parser(kind: Kind, config: TypingOptions) -> Parser:
    """`config` is the format's own section or, for a detected file, the section with no `type`."""
    if kind == "json":
        from loadonce.formats.json.parser import JsonReader

        return JsonReader(config)
    if kind == "xml":
        from loadonce.formats.xml.parser import XmlReader

        return XmlReader(config)
    if kind == "parquet":
        from loadonce.formats.parquet import ParquetReader

        return ParquetReader(config)
    from loadonce.formats.xlsx.parser import XlsxReader

    return XlsxReader(config)
