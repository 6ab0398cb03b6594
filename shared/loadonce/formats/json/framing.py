"""Cuts a stream of JSON into pieces of whole records."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.bytewise import count
from loadonce.config.record_parsers import JsonParser
from loadonce.errors import BadFileError
from loadonce.formats import limits, text
from loadonce.jsontext.grammar import decode_end
from loadonce.jsontext.scan import marks
from loadonce.jsontext.values import Step, pointer_steps

_LINE_BEFORE_RECORD = re.compile(rb'(?m)^\{[ \t]*".*\}[ \t\r]*\n\s*\{')
_LAID_OUT = re.compile(rb"\s*(\[\s*[\[\]{]|\{[ \t\r]*\n)")
_GAP = re.compile(r"[\s,:]*")
REMARK = rb"(?://|#|```)[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)"
"""A comment or a code fence."""
_OPENING = re.compile(rb"(?:\s|(?>%s))*+(.?)" % REMARK)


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
            line += count_line_ends(done)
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
    closed = any(rest.rstrip().endswith(b"]") for rest in (data, re.sub(REMARK, b"", data)))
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


def count_line_ends(data: bytes) -> int:
    return text.count_lines(data) if b"\n" in data else 0
