"""Turns rows into the bytes of a file, a column at a time."""

import codecs
import io
import json
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from isal import isal_zlib

from loadonce.bytewise import contents, holds, holds_only
from loadonce.columns.arrays import per_distinct
from loadonce.config.files import FileFormat
from loadonce.errors import LoadonceError
from loadonce.jsontext.grammar import UNESCAPED
from loadonce.parallel import core_count, ordered_map
from loadonce.targets.texts import as_text, plain

_ROW_GROUP_BYTES = 16 << 20
_GZIP_WINDOW = 31
_THREADS_MAX = 2
"""Each holds several copies of a batch, and a load has a bound on its memory."""
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])"


class UnwritableError(LoadonceError):
    """A value cannot be written with these options."""


def encode(
    tables: Iterable[pa.Table], schema: pa.Schema, options: FileFormat, *, is_small: bool = False
) -> Iterator[bytes]:
    """The tables have the schema's columns. The same rows always give the same bytes."""
    if options.format == "parquet":
        return _parquet(tables, schema, options)
    chunks = _text(tables, schema, options, 1 if is_small else min(core_count(), _THREADS_MAX))
    return _gzipped(chunks) if options.compression == "gzip" else chunks


def unwritable(rows: pa.Table, options: FileFormat) -> dict[int, str]:
    """By position, why rows cannot be written exactly."""
    reasons: dict[int, str] = {}
    for name in rows.column_names if options.format != "parquet" else ():
        if options.header_line and (why := _flaws(pa.array([name]), options)):
            return dict.fromkeys(range(len(rows)), f"the column name {name} {why[0]}")
        if _is_free_text(rows[name].type) or (options.format != "jsonl" and not options.quote):
            flaws = _flaws(as_text(plain(rows[name])), options)
            reasons = {position: f"{name} {why}" for position, why in flaws.items()} | reasons
    return reasons


def _flaws(texts: pa.StringArray, options: FileFormat) -> dict[int, str]:
    flaws = {}
    if not options.charset.startswith("utf") and not _survives(_joined(texts.drop_null()), options.charset):
        for position, text in enumerate(texts.to_pylist()):
            if text and not _survives(text.encode(), options.charset):
                lost = next((each for each in text if not _survives(each.encode(), options.charset)), text[0])
                flaws[position] = f"holds {lost} (U+{ord(lost):04X}), which {options.charset} lacks"
    if options.format != "jsonl" and not (options.quote or options.escape):
        is_bad = _holds(texts, [options.separator, "\r", "\n"])
        why = "holds the delimiter or a line end, and there is no quote or escape"
        flaws |= dict.fromkeys(pc.indices_nonzero(is_bad).to_pylist(), why)
    if options.null_string and not options.quote:
        is_bad = pc.equal(_cells(texts, options), options.null_string)
        why = "would be read as null_string, and there is no quote"
        flaws |= dict.fromkeys(pc.indices_nonzero(is_bad).to_pylist(), why)
    return flaws


def _survives(utf8: bytes, charset: str) -> bool:
    # Some codecs write a look-alike, such as \ for ¥.
    text = utf8.decode()
    return text.encode(charset, "replace").decode(charset, "replace") == text


def _is_free_text(kind: pa.DataType) -> bool:
    return not (pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind))


def _text(tables: Iterable[pa.Table], schema: pa.Schema, options: FileFormat, threads: int) -> Iterator[bytes]:
    charset = "utf-8-sig" if options.spreadsheet and options.charset == "utf-8" else options.charset
    encoder, newline = codecs.getincrementalencoder(charset)(), "\r\n" if options.newline == "CRLF" else "\n"
    write_lines = _json_lines if options.format == "jsonl" else _delimited_lines

    def checked_lines(rows: pa.Table) -> tuple[int, dict[int, str], bytes]:
        reasons = unwritable(rows, options)
        return len(rows), reasons, b"" if reasons else bytes(contents(write_lines(rows, options, newline)))

    def encoded(utf8: bytes) -> bytes:
        return utf8 if charset == "utf-8" else encoder.encode(utf8.decode())

    if options.format != "jsonl" and options.header_line:
        _, reasons, header = checked_lines(pa.table([[name] for name in schema.names], schema.names))
        if reasons:
            raise UnwritableError(f"The header cannot be written: {reasons[0]}.")
        yield encoded(header)
    done = 0
    for count, reasons, lines in ordered_map(checked_lines, filter(len, tables), threads):
        if reasons:
            raise UnwritableError(f"Row {done + min(reasons) + 1:,} cannot be written: {reasons[min(reasons)]}.")
        yield encoded(lines)
        done += count
    yield encoder.encode("", final=True)


def _delimited_lines(rows: pa.Table, options: FileFormat, newline: str) -> pa.StringArray:
    cells = [_cells(plain(column), options) for column in rows.columns]
    lines = pc.binary_join_element_wise(
        *cells, options.separator, null_handling="replace", null_replacement=options.null_string
    )
    # Readers skip an empty line.
    lines = pc.if_else(pc.equal(lines, ""), (options.quote or "") * 2, lines) if len(cells) == 1 else lines
    return _between("", lines, newline)


def _cells(values: pa.Array, options: FileFormat) -> pa.StringArray:
    texts, quote = as_text(values), options.quote
    escape = options.escape if options.escape != quote else None
    if options.spreadsheet and _is_free_text(values.type):
        texts = pc.if_else(pc.match_substring_regex(texts, _FORMULA), _between("'", texts, ""), texts)
    marks = [mark for mark in (escape, quote, options.separator, "\r", "\n") if mark]
    present = [mark for mark in marks if holds(contents(texts), mark.encode())]
    needs_quotes = pc.equal(texts, options.null_string)
    needs_quotes = pc.or_(needs_quotes, _holds(texts, present)) if present else needs_quotes
    for mark in present:
        if mark in (escape, quote) or not quote:
            texts = pc.replace_substring(texts, mark, f"{escape or quote}{mark}")
    if not quote or not (options.quote_policy == "all" or needs_quotes.true_count):
        return texts
    quoted = _between(quote, texts, quote)
    return (
        quoted
        if options.quote_policy == "all" or not needs_quotes.false_count
        else pc.if_else(needs_quotes, quoted, texts)
    )


def _json_lines(rows: pa.Table, _: FileFormat, newline: str) -> pa.StringArray:
    parts: list[str | pa.StringArray] = []
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        parts += [f"{',' if parts else '{'}{json.dumps(name, ensure_ascii=False)}:", _json(plain(column))]
    return pc.binary_join_element_wise(*parts, "}" + newline, "", null_handling="replace", null_replacement="null")


def _json(values: pa.Array) -> pa.StringArray:
    kind, texts = values.type, as_text(values)
    if pa.types.is_floating(kind):
        odd = pc.if_else(pc.is_nan(values), '"NaN"', pc.if_else(pc.less(values, 0), '"-Infinity"', '"Infinity"'))
        return pc.if_else(pc.is_finite(values), texts, odd)
    if any(test(kind) for test in (pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean)):
        return texts
    if pa.types.is_nested(kind):
        return texts
    if kind == pa.string() and not holds_only(contents(texts), UNESCAPED):
        for mark, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n")):
            texts = pc.replace_substring(texts, mark, escaped)
        if pc.any(pc.match_substring_regex(texts, r"[\x00-\x1f]")).as_py():
            return per_distinct(values, lambda text: json.dumps(text, ensure_ascii=False), pa.string())
    return _between('"', texts, '"')


def _between(before: str, texts: pa.StringArray, after: str) -> pa.StringArray:
    return pc.binary_join_element_wise(before, texts, after, "")


def _holds(texts: pa.StringArray, marks: Iterable[str]) -> pa.BooleanArray:
    return pc.match_substring_regex(texts, "[" + "".join(f"\\x{{{ord(mark):x}}}" for mark in marks) + "]")


def _joined(texts: pa.StringArray) -> bytes:
    whole = pa.ListArray.from_arrays(pa.array([0, len(texts)], pa.int32()), texts)
    return bytes(pc.binary_join(whole, "")[0].as_buffer())


def _gzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    compressor = isal_zlib.compressobj(wbits=_GZIP_WINDOW)
    yield from map(compressor.compress, chunks)
    yield compressor.flush()


def _parquet(tables: Iterable[pa.Table], schema: pa.Schema, options: FileFormat) -> Iterator[bytes]:
    sink, group = io.BytesIO(), list[pa.Table]()
    compression = "gzip" if options.compression == "gzip" else "snappy"
    schema = pa.schema([(field.name, field.type) for field in schema])

    def written() -> bytes:
        # The writer counts its own position, so the sink can be emptied under it.
        content = sink.getvalue()
        sink.seek(0)
        sink.truncate()
        return content

    with pq.ParquetWriter(sink, schema, compression=compression) as writer:
        size = 0
        for rows in tables:
            group.append(rows.cast(schema))
            if (size := size + rows.nbytes) >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(group))
                group, size = [], 0
                yield written()
        if group:
            writer.write_table(pa.concat_tables(group))
    yield written()
