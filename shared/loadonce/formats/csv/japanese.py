"""Decodes Windows-31J after parsing, a column at a time.

Python's codec holds the GIL and is slower than the parser. Most of a file is ASCII, and much of the rest
repeats, so decoding only the distinct values of the other columns leaves it little to do.
"""

import pyarrow as pa
import pyarrow.compute as pc

from loadonce import bytewise
from loadonce.batch import Failed
from loadonce.errors import BadFileError
from loadonce.formats.csv import quotes
from loadonce.formats.csv.blocks import Block, Piece, read_records
from loadonce.formats.csv.dialect import Dialect
from loadonce.formats.text import Chunk

_PROBE_ROWS = 1000


def can_wait(dialect: Dialect, data: bytes) -> bool:
    """Bytes from 0x40 up can be the second half of a character, so no punctuation may be one."""
    scanner = quotes.scanner(dialect, 0)
    punctuation = dialect.delimiter + (dialect.quote or "")
    safe = not dialect.restorations and max(punctuation) < "@" and (dialect.null_string or "").isascii()
    if not safe or dialect.comment or dialect.stray_quotes:
        return False
    # An escape acts only before a quote or another escape.
    escape = (dialect.escape or "").encode()
    if escape and escape in data and (escape * 2 in data or escape + punctuation[-1].encode() in data):
        return False
    return scanner.is_well_formed(data, 0, len(data))


def parse(piece: Piece) -> Block:
    """Raises `ValueError` for a misfit or a bad byte, which `transcoded` text will then show."""
    table, _ = read_records(piece.text, piece.layout.dialect, piece.layout.width, pad=False, strict=True)
    columns = [_decode(column.combine_chunks()) for column in table.columns]
    return Block([piece], pa.table(columns, table.column_names), [])


def transcoded(piece: Piece) -> list[Piece] | Failed:
    try:
        data = Chunk(piece.text, piece.line, 0, piece.last, "cp932", "cp932").utf8()
    except BadFileError as error:
        return Failed(piece.file.number, str(error))
    return [piece._replace(original=data, text=data, japanese=False)]


def _decode(column: pa.StringArray) -> pa.StringArray:
    if bytewise.is_ascii(bytewise.contents(column)):
        return column
    if len(column[:_PROBE_ROWS].unique()) * 10 < _PROBE_ROWS * 9 or column.null_count:
        encoded = column.dictionary_encode()
        return _decode_each(encoded.dictionary).take(encoded.indices)
    return _decode_each(column)


def _decode_each(values: pa.StringArray) -> pa.StringArray:
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(values)], values), "\0")
    text = str(joined[0].as_buffer(), "cp932").encode()
    decoded = bytewise.split(text, b"\0").view(pa.string())
    if len(decoded) != len(values):
        raise ValueError("A value holds NUL")
    return decoded
