"""Splits pieces of JSON into records, each with its file and line."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.batch import numbering
from loadonce.bytewise import cut, split
from loadonce.formats.json.framing import REMARK, Piece, count_line_ends

_REMARKS = re.compile(rb"(?:[\s,\[\]]*+(?>%s))++" % REMARK)
_AROUND_LINE = " \t\r,\x1e"
_ZERO = pa.array([0], pa.int32())


def value_records(block: Sequence[Piece], separators: str) -> tuple[pa.Table, list[int]]:
    """The records' `text`, `file` and `line`, counted from each piece's start; and each piece's line ends."""
    table = pa.concat_tables([_value_records(piece, separators) for piece in block]).combine_chunks()
    return table, [count_line_ends(piece.data) for piece in block]


def _trimmed(texts: pa.BinaryArray, characters: str) -> pa.BinaryArray:
    return pc.ascii_trim(texts.view(pa.string()), characters).view(pa.binary())


def _filled(texts: pa.BinaryArray, file: pa.Int32Array, line: pa.Int64Array) -> pa.Table:
    """Empty lines hold no record, and nor does `null`, which is Kafka's tombstone."""
    table = pa.table({"text": texts, "file": file, "line": line})
    empty = pc.or_(pc.equal(texts, b""), pc.equal(texts, b"null"))
    return table.filter(pc.invert(empty)) if empty.true_count else table


def _value_records(piece: Piece, separators: str) -> pa.Table:
    def texts_before(ends: pa.Int32Array) -> pa.BinaryArray:
        spans = cut(piece.data, pa.concat_arrays([_ZERO, ends]))
        return pc.ascii_ltrim(spans.view(pa.string()), separators).view(pa.binary())

    texts = texts_before(ends := piece.ends)
    if remarks := _remark_ends(piece.data, texts, ends):
        texts = texts_before(ends := pa.concat_arrays([ends, pa.array(remarks, pa.int32())]).sort())
    line = pa.repeat(1, len(texts))
    if b"\n" in piece.data:
        line_ends = pc.cumulative_sum(pc.add(pc.binary_length(split(piece.data, b"\n")), 1))
        starts = pc.subtract(ends, pc.binary_length(texts)).cast(pa.int64())
        line = pc.add(pc.search_sorted(line_ends, starts, side="right").cast(pa.int64()), 1)
    if remarks or piece.data[-1:].isspace():
        texts = _trimmed(texts, " \t\r\n")
    return _filled(texts, pa.repeat(pa.scalar(piece.file, pa.int32()), len(texts)), line)


def _remark_ends(data: bytes, texts: pa.BinaryArray, ends: pa.Int32Array) -> list[int]:
    """Where to cut, so that a remark is rejected without the record under it."""
    odd = pc.invert(pc.starts_with(texts, "{"))
    spans = zip(pc.binary_length(texts).filter(odd).to_pylist(), ends.filter(odd).to_pylist(), strict=True)
    found = (_REMARKS.match(data, end - length, end) for length, end in spans)
    return [remarks.end() for remarks in found if remarks and remarks.end() < remarks.endpos]


def line_records(block: Sequence[Piece], joined: bytes | pa.BinaryArray) -> tuple[pa.Table, list[int]]:
    """As `value_records`. `joined` is the pieces' data, or their lines if each is known to be a record."""
    lines = split(joined, b"\n")[:-1] if isinstance(joined, bytes) else joined
    counts = [piece.lines for piece in block]
    file, line = numbering([(piece.file, 1, piece.lines) for piece in block])
    if lines is joined:
        return pa.table({"text": lines, "file": file, "line": line}), counts
    if pc.starts_with(lines, "{").false_count:
        texts = _join_continued(lines, _trimmed(lines, _AROUND_LINE), line)
    else:
        texts = _trimmed(lines, _AROUND_LINE) if pc.ends_with(lines, "}").false_count else lines
    return _filled(texts, file, line), counts


def _join_continued(lines: pa.BinaryArray, texts: pa.BinaryArray, line: pa.Int64Array) -> pa.BinaryArray:
    """Moves the further lines of a record that is spread over several into its first."""
    further = pc.and_(pc.match_substring_regex(lines, r'^[ \t"\]}]'), pc.greater(line, 1))
    if not further.true_count:
        return texts
    unfinished = pc.and_not(pc.starts_with(lines, "{"), pc.ends_with(texts, "}"))
    changed: dict[int, bytes] = {}
    for first in pc.indices_nonzero(pc.and_(unfinished[:-1], further[1:])).to_pylist():
        end = first + 1
        while end < len(lines) and further[end].as_py():
            end += 1
        changed |= dict.fromkeys(range(first, end), b"")
        changed[first] = b"\n".join(lines[first:end].to_pylist()).rstrip(b" \t\r,")
    mask = pc.is_in(pa.arange(0, len(lines)), pa.array(list(changed), pa.int64()))
    return pc.replace_with_mask(texts, mask, pa.array(list(changed.values()), pa.binary()))
