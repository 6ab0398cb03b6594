"""Cuts a stream of JSON into pieces of whole records, and pieces into records."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.bytewise import count, cut, split
from loadonce.config.record_parsers import JsonParser
from loadonce.errors import BadFileError
from loadonce.formats import limits, text
from loadonce.jsontext.grammar import decode_end
from loadonce.jsontext.scan import marks
from loadonce.jsontext.values import Step, pointer_steps

_LINE_BEFORE_RECORD = re.compile(rb'(?m)^\{[ \t]*".*\}[ \t\r]*\n\s*\{')
_LAID_OUT = re.compile(rb"\s*(\[\s*[\[\]{]|\{[ \t\r]*\n)")
_GAP = re.compile(r"[\s,:]*")
_REMARK = rb"(?://|#|```)[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)"
"""A comment or a code fence."""
_REMARKS = re.compile(rb"(?:[\s,\[\]]*+(?>%s))++" % _REMARK)
_OPENING = re.compile(rb"(?:\s|(?>%s))*+(.?)" % _REMARK)
_AROUND_LINE = " \t\r,\x1e"
_ZERO = pa.array([0], pa.int32())


class Piece(NamedTuple):
    file: int
    data: bytes
    ends: pa.Int32Array | None = None
    """Where each record ends. None means that each line is a record."""
    at_root: bool = False
    """The records are the elements at `root` already."""
    lines: int = 0
    """How many, if each is a record."""


def _too_long() -> BadFileError:
    return BadFileError(
        f"A JSON record is longer than the limit of {limits.ROW_BYTES_MAX >> 20} MB, or a quote or brace is "
        "never closed. If the records are an array inside one object, set `root` and `flatten_json_array`."
    )


def pieces(file: int, stream: BinaryIO, config: JsonParser) -> Iterator[Piece]:
    """All the text of a file. Lines stand alone, so that a broken one cannot swallow the next."""
    chunks = text.chunks(stream, config.charset, b"\n", b"}")
    first = next(chunks)
    if _holds_lines(head := _utf8(first), first.last):
        return _lines(file, chain([first], chunks))
    return _values(file, chain([head], map(_utf8, chunks)), pointer_steps(config.root or ""), config.flatten_json_array)


def _utf8(chunk: text.Chunk) -> bytes:
    """Bytes that are not UTF-8 are put back, to be rejected with their records."""
    if chunk.damaged:
        return re.sub(f"{text.UNDECODED}(..)".encode(), lambda found: bytes([int(found[1], 16)]), chunk.data)
    return chunk.utf8()


def _holds_lines(head: bytes, whole: bool) -> bool:
    if _LAID_OUT.match(head):
        return False
    if _LINE_BEFORE_RECORD.search(head):
        return True
    lines = head.strip().split(b"\n")
    return _is_object(lines[0].strip()) or (whole and len(lines) > 1 and _is_object(lines[-1]))


def _is_object(line: bytes) -> bool:
    try:
        return line.startswith(b"{") and decode_end(line.decode("latin-1"), 0) == len(line)
    except ValueError:
        return False


def _lines(file: int, chunks: Iterator[text.Chunk]) -> Iterator[Piece]:
    """A piece ends before a line that starts a record, since one may be spread over several."""

    def piece(data: bytes, lines: int | None = None) -> Piece:
        return Piece(file, data, lines=count(data, b"\n") if lines is None else lines)

    rest = b""
    for chunk, following in pairwise(chain(chunks, [None])):
        assert chunk is not None
        data = rest + _utf8(chunk)
        if following is None:
            yield piece(data if data.endswith(b"\n") else data + b"\n")
        elif data.endswith(b"\n") and following.data.startswith(b"{"):
            yield piece(data, None if rest or b"\r" in data else chunk.lines)
            rest = b""
        else:
            is_long = len(data) > limits.ROW_BYTES_MAX
            if end := data.rfind(b"\n{") + 1 or (data.rfind(b"\n") + 1) * is_long:
                yield piece(data[:end])
            elif is_long:
                raise _too_long()
            rest = data[end:]


def _values(file: int, chunks: Iterator[bytes], root: Sequence[Step], flatten: bool) -> Iterator[Piece]:
    """Records that end where their braces close. Without a root, arrays around them are mere separators."""
    data, opening, line = b"", b"", 1
    wrapper = b""  # While a long array at the root is streamed: its document up to its opening bracket.
    unread = b""
    while chunk := unread or next(filter(None, chunks), b""):
        data, unread = data + chunk, b""
        opening = opening or next(_OPENING.finditer(data))[1]
        position, step, depth = marks(data, b"[]{}" if root else b"{}")
        surplus = pc.index(depth, pa.scalar(-1, pa.int32())).as_py()
        closing = pc.and_(pc.equal(depth, 0), pc.less(step, 0))
        ends = pc.add(position.filter(closing) if surplus < 0 else position[:surplus].filter(closing[:surplus]), 1)
        if surplus >= 0:
            stop = position[surplus].as_py()
            if not wrapper:
                line += data.count(b"\n", 0, stop)
                raise BadFileError(f"The JSON on line {line} closes a bracket that was never opened.")
            ends = pa.concat_arrays([ends, pa.array([stop], pa.int64())])
        if len(ends):
            done, data = data[: ends[-1].as_py()], data[ends[-1].as_py() :]
            line += _line_ends(done)
            yield Piece(file, done, ends.cast(pa.int32()), bool(wrapper))
        if surplus >= 0:
            # The document comes once more with its array emptied, so that the rest of it is checked too.
            data, unread, wrapper = b"", wrapper + data, b""
        elif flatten and not wrapper and len(data) > limits.BLOCK_BYTES // 2 and (start := _array_start(data, root)):
            lines = b"\n" * data.count(b"\n", 0, start)
            line += len(lines)
            yield Piece(file, lines, pa.array([len(lines)], pa.int32()), True)
            data, unread, wrapper = b"", data[start:], data[:start].replace(b"\n", b" ")
        if len(data) > limits.ROW_BYTES_MAX:
            raise _too_long()
    closed = any(rest.rstrip().endswith(b"]") for rest in (data, re.sub(_REMARK, b"", data)))
    if wrapper or (opening == b"[" and not root and not closed) or b"{" in data:
        line += data.count(b"\n", 0, max(data.find(b"{"), 0))
        raise BadFileError(
            f"The JSON is cut off, or a quote or bracket is never closed, from line {line} on. "
            "Send the whole file again."
        )
    if data.strip(b" \t\r\n,[]"):
        yield Piece(file, data, pa.array([len(data)], pa.int32()))


def _array_start(data: bytes, root: Sequence[Step]) -> int:
    """The offset just inside the array at `root`, or 0 if the start of this document does not lead to one."""
    head = data.decode("latin-1")

    def after_gap(at: int) -> int:
        return gap.end() if (gap := _GAP.match(head, at)) else at

    at = after_gap(0)
    try:
        for key in root:
            if head[at] != "{":
                return 0
            at = after_gap(at + 1)
            while data[at : (end := decode_end(head, at))] != f'"{key}"'.encode():
                at = after_gap(decode_end(head, after_gap(end)))
            at = after_gap(end)
        return at + 1 if root and head[at] == "[" else 0
    except (ValueError, IndexError):
        return 0


def value_records(block: Sequence[Piece], separators: str) -> tuple[pa.Table, list[int]]:
    """The records' `text`, `file` and `line`, counted from each piece's start; and each piece's line ends."""
    table = pa.concat_tables([_value_records(piece, separators) for piece in block]).combine_chunks()
    return table, [_line_ends(piece.data) for piece in block]


def _line_ends(data: bytes) -> int:
    return text.count_lines(data) if b"\n" in data else 0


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
    file = pa.concat_arrays([pa.repeat(pa.scalar(piece.file, pa.int32()), piece.lines) for piece in block])
    line = pa.concat_arrays([pa.arange(1, piece.lines + 1) for piece in block])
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
