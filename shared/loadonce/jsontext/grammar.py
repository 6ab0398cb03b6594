"""Which texts are JSON: patterns that check a whole array at once, and a closer look at a single text."""

import json
import re
from functools import cache
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.bytewise import contents, holds, is_ascii

NESTING_MAX = 100
UNESCAPED = bytes(range(32, 256)).translate(None, b'"\\')
"""The bytes that stand for themselves in a string."""

_SAMPLE_TEXTS, _SAMPLE_BYTES = 8, 2048
_BYTES_WORTH_A_LEVEL = 16 << 10
_SPACE = r"[ \t\r\n]*"
_HEX = "[0-9a-fA-F]"
_ESCAPE = (
    rf'\\(?:["\\/bfnrt]|u(?:[0-9a-cA-CefEF]{_HEX}{{3}}|[dD][0-7]{_HEX}{{2}}'
    rf"|[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}))"
)
_MULTIBYTE = (
    r"(?:[\xc2-\xdf]|\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|(?:[\xe1-\xec\xee\xef]"
    r"|\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf])[\x80-\xbf]"
)
_ASCII = r"[ !#-\[\]-\x7f]"
_STRING = rf'"(?:{_ASCII}|{_MULTIBYTE}|{_ESCAPE})*"'
_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|NaN|-?Infinity"
_SCALAR = rf"(?:{_STRING}|{_NUMBER}|true|false|null)"
_KEY = rf"{_STRING}{_SPACE}:{_SPACE}"
# For deep values, one pattern checks that tokens may follow each other, and another how they nest.
_LEAF = rf"(?:\{{{_SPACE}{_KEY}|\[{_SPACE})*(?:{_SCALAR}|\{{{_SPACE}\}}|\[{_SPACE}\])(?:{_SPACE}[\]}}])*{_SPACE}"
_TOKENS = rf"^{_LEAF}(?:,{_SPACE}(?:{_KEY})?{_LEAF})*$"
_ANY_STRING = r'"(?:[^"\\]|\\.)*"'


def well_formed(texts: pa.BinaryArray, known: pa.BooleanArray | None = None) -> pa.BooleanArray:
    """True where a trimmed text is certainly one JSON value. The others, deep ones too, need `decode_end`.

    `known` marks those that need no check.
    """
    if known is not None:
        rest = pc.invert(known)
        return pc.replace_with_mask(known, rest, well_formed(texts.filter(rest))) if rest.true_count else known
    data = contents(texts)
    characters = _ASCII, *[_MULTIBYTE] * (not is_ascii(data)), *[_ESCAPE] * holds(data, b"\\")
    good = pc.match_substring_regex(texts, _exactly(_usual_depth(texts), characters))
    if not good.false_count:
        return good
    rest = texts.filter(pc.invert(good))
    in_order = pc.match_substring_regex(rest, _TOKENS)
    if not in_order.true_count:
        return good
    nested = pc.and_(in_order, pc.match_substring_regex(rest, _nesting(2)))
    # A pattern doubles in size with each level, and is compiled for each call.
    for depth in (4, 6, 8):
        if (deeper := pc.and_not(in_order, nested)).true_count > 2**depth // 4:
            found = pc.match_substring_regex(rest.filter(deeper), _nesting(depth))
            nested = pc.replace_with_mask(nested, deeper, found)
    return pc.replace_with_mask(good, pc.invert(good), nested)


def _usual_depth(texts: pa.BinaryArray) -> int:
    """As far as compiling `_exactly` for it pays."""
    some = texts.take(pa.arange(0, len(texts), len(texts) // _SAMPLE_TEXTS + 1)).drop_null()
    depth = max((_depth(text[:_SAMPLE_BYTES].decode("latin-1")) for text in some.to_pylist()), default=0)
    return depth if depth <= 1 or (depth <= 3 and texts.nbytes > _BYTES_WORTH_A_LEVEL * 4**depth) else 0


@cache
def _exactly(depth: int, characters: tuple[str, ...]) -> str:
    """Values of at most this depth. It grows fourfold with each level."""
    string = f'"(?:{"|".join(characters)})*"'
    scalar = value = f"{string}|{_NUMBER}|true|false|null"
    for _ in range(depth):
        item = f"{_SPACE}(?:{value}){_SPACE}"
        member = f"{_SPACE}{string}{_SPACE}:{item}"
        value = rf"{scalar}|\{{(?:{member}(?:,{member})*|{_SPACE})\}}|\[(?:{item}(?:,{item})*|{_SPACE})\]"
    return f"^(?:{value})$"


@cache
def _nesting(depth: int) -> str:
    scalar = value = rf'{_ANY_STRING}|[^"\[\]{{}},:\s]+'
    for _ in range(depth):
        item = rf"(?:{value})[\s,]*"
        value = rf"{scalar}|\{{\s*(?:{_ANY_STRING}\s*:\s*{item})*\}}|\[\s*(?:{item})*\]"
    return f"^(?:{value})$"


_DECODER = json.JSONDecoder(strict=False, parse_int=len, parse_float=len)
_ANY_ESCAPE = re.compile(rf"({_ESCAPE})|\\(.)", re.DOTALL)


def decode_end(text: str, start: int) -> int:
    """Where the value at `start` ends. Raises ValueError with the cause if there is no such value."""
    too_deep = f"it is nested more than {NESTING_MAX} levels deep"
    try:
        _, end = _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise ValueError(f"{cause[0].lower()}{cause[1:]} at character {error.pos + 1}") from None
    except RecursionError:
        raise ValueError(too_deep) from None
    openings = text.count("[", start, end) + text.count("{", start, end)
    if openings > NESTING_MAX and _depth(text[start:end]) > NESTING_MAX:
        raise ValueError(too_deep)
    return end


def _depth(text: str) -> int:
    brackets = re.findall(r"[\[\]{}]", re.sub(_ANY_STRING, "", text))
    return max(accumulate((1 if bracket in "[{" else -1 for bracket in brackets), initial=0))


def strict(value: str) -> bytes:
    """A value that `decode_end` took, with its control characters escaped. Raises ValueError."""
    if "\\" in value and any(escape[2] for escape in _ANY_ESCAPE.finditer(value)):
        raise ValueError("a \\u escape holds half of a surrogate pair")
    if re.search(r"[\x00-\x1f]", value):
        value = re.sub(_ANY_STRING, lambda s: re.sub(r"[\x00-\x1f]", lambda c: f"\\u{ord(c[0]):04x}", s[0]), value)
    return value.encode()


def without_bad_escapes(text: str, keep_character: bool) -> str:
    return _ANY_ESCAPE.sub(lambda escape: escape[1] or (escape[2] if keep_character else ""), text)
