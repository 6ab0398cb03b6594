"""Turns rows into the bytes of a file, or says why they cannot be written."""

import codecs
import io
from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from isal import isal_zlib

from loadonce.columns.times import is_in_range
from loadonce.config.files import FileFormat
from loadonce.errors import LoadonceError
from loadonce.parallel import ahead, core_count, ordered_map
from loadonce.storage.parquet import repeats
from loadonce.targets.lines import cells, delimited_lines, holding, is_free_text, json_lines
from loadonce.targets.texts import as_text, plain

_ROW_GROUP_BYTES = 16 << 20
_GZIP_WINDOW = 31
_THREADS_MAX = 2
"""Each holds several copies of a batch, and a load has a bound on its memory."""


class UnwritableError(LoadonceError):
    """A value cannot be written with these options."""


def encode(
    tables: Iterable[pa.Table], schema: pa.Schema, options: FileFormat, *, is_small: bool = False
) -> Iterator[bytes]:
    """The tables have the schema's columns. The same rows always give the same bytes."""
    if options.format == "parquet":
        return _parquet(tables if is_small else ahead(tables, 3), schema, options)
    chunks = _text(tables, schema, options, 1 if is_small else min(core_count(), _THREADS_MAX))
    return _gzipped(chunks) if options.compression == "gzip" else chunks


def unwritable(rows: pa.Table, options: FileFormat) -> dict[int, str]:
    """By position, why rows cannot be written exactly."""
    reasons: dict[int, str] = {}
    for name in rows.column_names if options.format != "parquet" else ():
        if options.header_line and (why := _flaws(pa.array([name]), options)):
            return dict.fromkeys(range(len(rows)), f"the column name {name} {why[0]}")
        if is_free_text(rows[name].type) or (options.format != "jsonl" and not options.quote):
            flaws = _flaws(as_text(plain(rows[name])), options)
            reasons = {position: f"{name} {why}" for position, why in flaws.items()} | reasons
        if _is_moment(rows[name].type) and not is_in_range(times := plain(rows[name])):
            # Arrow writes a remark in angle brackets in their place.
            endless = pc.indices_nonzero(pc.starts_with(as_text(times), "<")).to_pylist()
            reasons = dict.fromkeys(endless, f"{name} is infinite, or too far off to have a spelling") | reasons
    return reasons


def _is_moment(kind: pa.DataType) -> bool:
    return bool(kind == pa.date32() or (pa.types.is_timestamp(kind) and kind.unit == "us"))


def _flaws(texts: pa.StringArray, options: FileFormat) -> dict[int, str]:
    flaws = {}
    if not options.charset.startswith("utf") and not _survives(_joined(texts.drop_null()), options.charset):
        for position, text in enumerate(texts.to_pylist()):
            if text and not _survives(text.encode(), options.charset):
                lost = next((each for each in text if not _survives(each.encode(), options.charset)), text[0])
                flaws[position] = f"holds {lost} (U+{ord(lost):04X}), which {options.charset} lacks"
    if options.format != "jsonl" and not (options.quote or options.escape):
        is_bad = holding(texts, [options.separator, "\r", "\n"])
        why = "holds the delimiter or a line end, and there is no quote or escape"
        flaws |= dict.fromkeys(pc.indices_nonzero(is_bad).to_pylist(), why)
    if options.null_string and not options.quote:
        is_bad = pc.equal(cells(texts, options), options.null_string)
        why = "would be read as null_string, and there is no quote"
        flaws |= dict.fromkeys(pc.indices_nonzero(is_bad).to_pylist(), why)
    return flaws


def _survives(utf8: bytes, charset: str) -> bool:
    # Some codecs write a look-alike, such as \ for ¥.
    text = utf8.decode()
    return text.encode(charset, "replace").decode(charset, "replace") == text


def _text(tables: Iterable[pa.Table], schema: pa.Schema, options: FileFormat, threads: int) -> Iterator[bytes]:
    charset = "utf-8-sig" if options.spreadsheet and options.charset == "utf-8" else options.charset
    encoder, newline = codecs.getincrementalencoder(charset)(), "\r\n" if options.newline == "CRLF" else "\n"

    def lines_of(rows: pa.Table) -> memoryview:
        return json_lines(rows, newline) if options.format == "jsonl" else delimited_lines(rows, options, newline)

    def checked_lines(rows: pa.Table) -> tuple[int, dict[int, str], bytes]:
        reasons = unwritable(rows, options)
        return len(rows), reasons, b"" if reasons else bytes(lines_of(rows))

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


def _joined(texts: pa.StringArray) -> bytes:
    whole = pa.ListArray.from_arrays(pa.array([0, len(texts)], pa.int32()), texts)
    return bytes(pc.binary_join(whole, "")[0].as_buffer())


def _gzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    compressor = isal_zlib.compressobj(wbits=_GZIP_WINDOW)
    yield from map(compressor.compress, chunks)
    yield compressor.flush()


def _parquet(tables: Iterable[pa.Table], schema: pa.Schema, options: FileFormat) -> Iterator[bytes]:
    sink = io.BytesIO()
    compression = "gzip" if options.compression == "gzip" else "snappy"
    schema = pa.schema([(field.name, field.type) for field in schema])

    def written() -> bytes:
        # The writer counts its own position, so the sink can be emptied under it.
        content = sink.getvalue()
        sink.seek(0)
        sink.truncate()
        return content

    groups = _row_groups(rows.cast(schema) for rows in tables)
    first = next(groups, schema.empty_table())
    repeating = [name for name in schema.names if repeats(first[name])]
    with pq.ParquetWriter(sink, schema, compression=compression, use_dictionary=repeating) as writer:
        for group in filter(len, chain([first], groups)):
            writer.write_table(group)
            yield written()
    yield written()


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    group, size = list[pa.Table](), 0
    for rows in tables:
        group.append(rows)
        if (size := size + rows.nbytes) >= _ROW_GROUP_BYTES:
            yield pa.concat_tables(group)
            group, size = [], 0
    if group:
        yield pa.concat_tables(group)
