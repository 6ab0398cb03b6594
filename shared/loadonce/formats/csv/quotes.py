"""Checks the quoting of a chunk, and finds its last whole record.

Arrow drops misplaced quotes and lets an unclosed one run on, so it is given only well-formed records.
Most text passes a vector test of what stands beside each quote. Elsewhere a regular expression hops from
quote to quote, and the records that stop it are rewritten or replaced by a marker, line for line.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from loadonce import bytewise
from loadonce.formats import limits
from loadonce.formats.csv.dialect import SPACE, Dialect

COMMENT = "comment"
BAD_QUOTES = "quotes"

_LINE = re.compile(rb"[^\r\n]*+")
_WINDOW_BYTES = 2 << 20
_VECTOR_BYTES_MIN = 16 << 10


class Scanned(NamedTuple):
    text: bytes
    end: int
    """How much of the input `text` stands for. The rest is a record that goes on in the next chunk."""
    bad_records: int


class Scanner:
    def __init__(self, dialect: Dialect, width: int) -> None:
        self._dialect = dialect
        self._width = width
        self._quote = (dialect.quote or "").encode()
        self._escape = (dialect.escape or "").encode()
        self._comment = dialect.encode((dialect.comment or "").encode())

    def reads_plainly(self, data: bytes) -> bool:
        """Whether only RFC 4180's rules apply to this text."""
        dialect = self._dialect
        special = dialect.trim or dialect.stray_quotes or self._comment
        return not special and not (self._escape and self._escape in data)

    def is_well_formed(self, data: bytes, start: int, end: int) -> bool:
        """Whether quotes come in pairs, the first after a boundary and the second before one."""
        if not self._quote or data.find(self._quote, start, end) < 0:
            return True
        boundaries = self._dialect.separator + self._quote + b"\r\n"
        text = memoryview(data)[start:end]
        pieces = bytewise.split(text, self._quote)
        if (quotes := len(pieces) - 1) % 2:
            return False
        outer = pc.add(bytewise.offsets_of(pieces)[1:-1], _steps_outward(quotes.bit_length())[:quotes])
        inside = outer[int(text[0] == self._quote[0]) : quotes - (text[-1] == self._quote[0])]
        return bytewise.holds_only(bytewise.bytes_at(text, inside), boundaries)

    def scan(self, data: bytes, last: bool) -> Scanned:
        """`data` is whole lines, and starts a record."""
        if not self._comment and not (self._quote and self._quote in data):
            return Scanned(data, len(data), 0)
        escapes = bool(self._escape) and self._escape in data
        if escapes and (doubled := self._escapes_as_doubled_quotes(data)):
            return Scanned(doubled, len(data), 0)
        plain = not (escapes or self._dialect.trim or self._dialect.stray_quotes)
        grammar = _grammar(self._dialect, escapes)
        parts: list[bytes | memoryview] = []
        view = memoryview(data)
        position = copied = window = bad_records = 0
        comment = -1
        while position < len(data):
            if comment < position:
                comment = self._next_comment(data, position)
            if window <= position < comment:
                window = data.find(b"\n", position + _WINDOW_BYTES, comment) + 1 or comment
                if plain and window - position > _VECTOR_BYTES_MIN and self.is_well_formed(data, position, window):
                    position = window
                    continue
            if position < comment:
                position = self._next_irregular(grammar, data, position, window)
                if position == window:
                    continue
            start, end = position, _end(_LINE, data, position)
            if start == comment:
                replacement = self._dialect.marker(COMMENT, self._width)
            elif (found := grammar.record.match(data, start)) and found.end() - start <= limits.ROW_BYTES_MAX:
                end = found.end()
                replacement = grammar.quoted_field.sub(self._rewrite, found[0])
            elif not last and len(data) - start <= limits.ROW_BYTES_MAX and grammar.open.match(data, start):
                break
            else:
                replacement = self._dialect.marker(BAD_QUOTES, self._width)
                bad_records += 1
            if replacement != data[start:end]:
                parts += (view[copied:start], replacement)
                copied = end
            position = end
        text = b"".join([*parts, view[copied:position]]) if parts else data[:position]
        return Scanned(text, position, bad_records)

    def _escapes_as_doubled_quotes(self, data: bytes) -> bytes | None:
        """The whole text in RFC 4180, if every escape that has an effect is before a quote inside quotes."""
        dialect, escape, quote = self._dialect, self._escape, self._quote
        if dialect.trim or dialect.stray_quotes or self._comment or escape * 2 in data:
            return None
        # The pair would pass for a doubled quote after a closing one, and for an opening one before a field.
        pair, ends = re.escape(escape + quote), re.escape(dialect.separator) + b"\r\n"
        before_field = b"%b(?<![^%b]%b)(?![^%b%b])" % (pair, ends, pair, ends, pair)
        if quote + escape + quote in data or re.search(before_field, data):
            return None
        doubled = data.replace(escape + quote, quote * 2)
        return doubled if self.is_well_formed(doubled, 0, len(doubled)) else None

    def _next_comment(self, data: bytes, position: int) -> int:
        if not self._comment:
            return len(data)
        found = data.find(self._comment, position)
        while found > 0 and data[found - 1] not in b"\r\n":
            found = data.find(self._comment, _end(_LINE, data, found) + 1)
        return found if found >= 0 else len(data)

    def _next_irregular(self, grammar: "_Grammar", data: bytes, position: int, limit: int) -> int:
        """The start of the first record that Arrow would misread, or else `limit`."""
        if not self._quote:
            return limit
        quote = data.find(self._quote, _end(grammar.regular_quotes, data, position, limit), limit)
        if quote < 0:
            return limit
        line = max(data.rfind(b"\n", position, quote) + 1, position)
        line = max(data.rfind(b"\r", line, quote) + 1, line)
        if data.find(self._quote, line, quote) < 0:
            return line
        if grammar.regular_quotes.fullmatch(data, position, data.rfind(self._quote, position, line) + 1 or position):
            return line
        # The line starts inside a quoted value.
        return _end(grammar.regular_records, data, position, quote)

    def _rewrite(self, field: re.Match[bytes]) -> bytes:
        quote, escape = self._quote, self._escape
        value = field[1]
        if quote in value or (escape and escape in value):
            value = _unescaper(quote, escape).sub(_last_byte, value).replace(quote, quote * 2)
        if self._dialect.trim and value != value.strip(b" "):
            value = value.replace(b" ", SPACE)
        return quote + value + quote


@lru_cache(4)
def _steps_outward(bits: int) -> pa.Int32Array:
    """From a quote's place in the text without quotes, to the byte before it if it opens, and after it if it closes."""
    number = pa.arange(0, 1 << bits)
    return pc.add(number, pc.subtract(pc.multiply(pc.bit_wise_and(number, 1), 2), 1)).cast(pa.int32())


def _last_byte(pair: re.Match[bytes]) -> bytes:
    return pair[0][1:]


def _end(pattern: re.Pattern[bytes], data: bytes, start: int, limit: int | None = None) -> int:
    found = pattern.match(data, start, len(data) if limit is None else limit)
    return found.end() if found else start


class _Grammar(NamedTuple):
    regular_quotes: re.Pattern[bytes]
    regular_records: re.Pattern[bytes]
    record: re.Pattern[bytes]
    """Any record that the dialect allows."""
    quoted_field: re.Pattern[bytes]
    open: re.Pattern[bytes]
    """A record whose last quoted value runs to the end of the data."""


@lru_cache
def _grammar(dialect: Dialect, escapes: bool) -> _Grammar:
    q, s = re.escape(dialect.quote or '"'), re.escape(dialect.separator.decode())
    e = re.escape(dialect.escape or "") if escapes else ""
    at_start, at_end = rf"(?<![^{s}\r\n])", rf"(?![^{s}\r\n])"
    after = "" if dialect.separator == b" " else " *+"
    before = after if dialect.trim else ""

    doubled = "" if dialect.stray_quotes else f"(?:{q}[^{q}{e}]*+{q})*+"
    regular = f"{q}[^{q}{e}]*+{q}{doubled}"
    if dialect.trim:
        regular = f"(?={q}[^ ]){regular}(?<! {q})"
    literal = rf"(?<=[^{s}\r\n{' ' if before else ''}]){q}"
    quotes = f"(?:{at_start}{regular}{at_end}(?:{s}{regular}{at_end})*+|{literal})"

    escaped = f"|{e}[{q}{e}]?" if e else ""
    inside = f"(?:[^{q}{e}]++|{q}{q}{escaped})*+"
    value = inside
    if dialect.stray_quotes:
        stray = rf"(?:[^{q}{e}\r\n]++{escaped}|{q}{q}(?!{at_end})|{q}(?!{at_end}))*+"
        value = f"(?:{stray}|{inside})"
    field = rf"(?>{before}{q}{value}{q}{after}{at_end}|(?!{before}{q})[^{s}\r\n]*+)"
    patterns = (
        f"(?:[^{q}]*+{quotes})*+",
        rf"(?:(?:[^{q}\r\n]++|{quotes})*+[\r\n])*+",
        rf"{field}(?:{s}{field})*+(?![^\r\n])",
        f"{at_start}{before}{q}({value}){q}{after}{at_end}",
        rf"(?:{field}{s})*+{before}{q}{inside}\Z",
    )
    return _Grammar(*(re.compile(pattern.encode()) for pattern in patterns))


@lru_cache
def _unescaper(quote: bytes, escape: bytes) -> re.Pattern[bytes]:
    q, e = re.escape(quote), re.escape(escape)
    return re.compile(q + q + (b"|%b[%b%b]" % (e, q, e) if e else b""))


scanner = lru_cache(Scanner)
