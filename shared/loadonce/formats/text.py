"""Cuts a stream into chunks of whole lines, and finds their charset."""

import codecs
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from loadonce import bytewise
from loadonce.config.charsets import python_charset
from loadonce.errors import BadFileError
from loadonce.formats import limits
from loadonce.formats.decoders import read_fully, read_parts

UNDECODED = "\ufdd0\ufdef"
"""Precedes the hex digits of a byte that is not UTF-8. Unicode reserves both characters for such use."""
UNDECODED_REASON = "It has bytes that are not UTF-8. Correct the row, or set `charset` to the file's own."

_SIGNATURE = re.compile(
    rb"(?P<utf_8>\xef\xbb\xbf)|(?P<utf_32>\xff\xfe\0\0|\0\0\xfe\xff)|(?P<utf_16>\xff\xfe|\xfe\xff)"
    rb"|(?P<utf_16_le>(?:[\t-~]\0){4})|(?P<utf_16_be>(?:\0[\t-~]){4})"
)
# In these charsets a byte that looks like a line end may be part of a character, or depend on earlier ones.
_NOT_BY_LINE = re.compile(r"utf.(16|32|7)|iso2022|hz|cp(037|273|424|500|875|1026|1140)$")
_INNER_LINE_END = re.compile(rb"(?:\r\n?+|\n)(?!\Z)")
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r\f\x01\x1a\x1b\x1f"))
_JAVA_NAMES = {"cp932": "Windows-31J", "cp949": "MS949"}


class Chunk(NamedTuple):
    data: bytes
    """Whole lines, in `encoding`."""
    line: int
    """The number of the first."""
    lines: int
    last: bool
    encoding: str
    charset: str
    """That of the file, as far as it has been read."""
    damaged: bool = False
    """`data` holds `UNDECODED`."""

    def utf8(self) -> bytes:
        if self.encoding == "utf-8":
            return self.data
        try:
            return self.data.decode(self.encoding).encode()
        except UnicodeDecodeError as error:
            raise _not_in_charset(error, self.charset, self.line) from None

    def split(self, lines_max: int) -> Iterator["Chunk"]:
        """Halves, and halves of those, until each has few enough lines."""
        middle = len(self.data) // 2
        found = self.lines > lines_max and _INNER_LINE_END.search(self.data, middle)
        cut = found.end() if found else self.lines > lines_max and _after_last_line_end(self.data[:middle], None)
        if not cut:
            yield self
            return
        lines = count_lines(self.data[:cut])
        first = self._replace(data=self.data[:cut], lines=lines, last=False)
        second = self._replace(data=self.data[cut:], line=self.line + lines, lines=self.lines - lines)
        for half in (first, second):
            yield from half.split(lines_max)


def chunks(
    stream: BinaryIO, charset: str | None, line_end: bytes | None = None, or_else: bytes | None = None
) -> Iterator[Chunk]:
    """At least one chunk. `line_end` is the place to cut at, and `or_else` the only other. Unset, any line end does."""
    raw = read_fully(stream, limits.HEAD_BYTES)
    last = len(raw) < limits.HEAD_BYTES
    charset = _signed_charset(raw, charset)
    decoder = None
    if charset and _NOT_BY_LINE.match(charset):
        decoder = codecs.getincrementaldecoder(charset)()
    else:
        _refuse_binary(raw)
    rest, held, line = b"", list[bytes](), 1
    while True:
        if decoder:
            try:
                raw = decoder.decode(raw, last).encode()
            except UnicodeError as error:
                raise _not_in_charset(error, str(charset), line) from None
        if line == 1 and not (rest or held):
            raw = raw.removeprefix(codecs.BOM_UTF8)
        end = len(raw) if last else _after_last_line_end(raw, line_end)
        end = end or (_after_last_line_end(raw, or_else) if or_else else 0)
        if len(rest) + (len(raw) if not end else 0) > limits.ROW_BYTES_MAX:
            raise BadFileError(
                f"Line {line} is longer than {limits.ROW_BYTES_MAX >> 20} MiB, which is the limit. "
                "Check the file's format and its line ends."
            )
        if end or last:
            data = b"".join((rest, *held, raw[:end])) if rest or held else raw[:end]
            encoding, damaged = "utf-8", False
            if not decoder and not bytewise.is_ascii(data):
                valid = charset in (None, "utf-8") and _is_utf8(data)
                encoding = charset = charset or ("utf-8" if valid else _detect(data))
                if damaged := charset == "utf-8" and not valid:
                    data = data.decode(errors="loadonce.mark").encode()
            lines = count_lines(data)
            yield Chunk(data, line, lines, last, encoding, charset or "utf-8", damaged)
            if last:
                return
            rest = raw[end:]
            line += lines
        else:
            rest += raw
        # The cut falls in a short last part, so the block is copied once, by a call that frees the GIL.
        tail = limits.BLOCK_BYTES // 128
        *held, raw = [*read_parts(stream, limits.BLOCK_BYTES - tail), *read_parts(stream, tail)] or [b""]
        last = sum(map(len, held), len(raw)) < limits.BLOCK_BYTES
        if held and (decoder or (line_end or b"\n") not in raw):
            held, raw = [], b"".join((*held, raw))


def count_lines(data: bytes) -> int:
    lf = bytewise.count(data, b"\n")
    if b"\r" not in data:
        return lf
    return lf + bytewise.count(data, b"\r") - bytewise.count(data, b"\r\n")


def readable(raw: bytes) -> str:
    """Raw text as a reject shows it."""
    return raw.decode(errors="backslashreplace").replace(UNDECODED, "\\x")


def java_name(charset: str) -> str:
    return _JAVA_NAMES.get(charset) or re.sub(r"^CP(?=12)", "windows-", charset.upper().replace("_", "-"))


def _mark_undecoded(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "".join(f"{UNDECODED}{byte:02x}" for byte in error.object[error.start : error.end]), error.end


codecs.register_error("loadonce.mark", _mark_undecoded)


def _after_last_line_end(data: bytes, line_end: bytes | None) -> int:
    if line_end:
        found = data.rfind(line_end)
        return found + len(line_end) if found >= 0 else 0
    # A final CR may be the first half of a CRLF.
    return data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1


def _signed_charset(start: bytes, declared: str | None) -> str | None:
    """A byte order mark outranks the declared charset, since it cannot be text in any other."""
    signature = _SIGNATURE.match(start)
    if signature and (not declared or start[0] > 0x7F or declared.lower() in ("utf-16", "utf16")):
        return codecs.lookup(str(signature.lastgroup)).name
    if declared:
        return python_charset(declared)
    return "iso2022_jp" if b"\x1b" in start and b"\x1b$B" in start and start.isascii() else None


def _refuse_binary(start: bytes) -> None:
    sample = start[:1024]
    controls = len(sample) - len(sample.translate(None, _CONTROLS))
    if controls > 2 + len(sample) // 32 or sample.startswith(b"%PDF-"):
        raise BadFileError(
            "It is a binary file, in none of the formats that can be read. "
            "Leave it out with `path_match_pattern`, or set `charset` if it is UTF-16 text."
        )


def _is_utf8(data: bytes) -> bool:
    try:
        if len(data) < 1 << 14:
            data.decode()
        else:
            bytewise.as_one(data).cast(pa.string())
    except ValueError:
        return False
    return True


def _detect(data: bytes) -> str:
    from loadonce.formats.detection import detect

    return detect(data)


def _not_in_charset(error: UnicodeError, charset: str, first_line: int) -> BadFileError:
    place = f"Line {first_line} or a later one has bytes that are"
    if isinstance(error, UnicodeDecodeError):
        before = error.object[: error.start].decode(error.encoding, "replace")
        line = first_line + count_lines(before.encode())
        place = f"Line {line} has the byte 0x{error.object[error.start]:02X}, which is"
    return BadFileError(f"{place} not {java_name(charset)}. Set `charset` to the file's own, or correct it.")
