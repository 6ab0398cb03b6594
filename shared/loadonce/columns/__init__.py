"""Column names and types: from what a parser gives to what a table stores.

A parser says what a string column holds through its field's metadata:

- nothing: text with no type of its own (CSV, XML, logs), which may become any type;
- `QUOTED`: strings of a format that has numbers and booleans but no dates (JSON). They may become dates or
  timestamps, and are never inferred to be numbers or booleans;
- `LITERAL`: strings of a fully typed format (Parquet), which stay strings;
- `JSON_TEXT`: each value is a JSON document.

For example, `pa.field("id", pa.string(), metadata=QUOTED)`. A declared or settled type overrides the mark.
"""

from loadonce.columns.declaring import declare
from loadonce.columns.goals import Converted
from loadonce.columns.marks import DELIMITER, JSON_TEXT, LITERAL, NOTE, POINT, QUOTED
from loadonce.columns.names import clean_names, find_column, header_of, name_key
from loadonce.columns.schemas import outdated, settle, type_name, unify
from loadonce.columns.typer import Typer, convert

__all__ = [
    "DELIMITER",
    "JSON_TEXT",
    "LITERAL",
    "NOTE",
    "POINT",
    "QUOTED",
    "Converted",
    "Typer",
    "clean_names",
    "convert",
    "declare",
    "find_column",
    "header_of",
    "name_key",
    "outdated",
    "settle",
    "type_name",
    "unify",
]
