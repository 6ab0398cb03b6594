"""Finds the charset of text that is not UTF-8. No other file pays for importing this."""

import re

import chardetng_py

from loadonce.config.charsets import python_charset

_NON_ASCII_TO_LINE_END = re.compile(rb"[\x80-\xff][^\r\n]*")
_JAPANESE = re.compile(
    r"[ぁ-ヶ　-〕！-～￥○●△▲□■※×]|[一-龠]{2}|(?<![A-Za-z])[①-⑳㈱一-龠髙﨑](?![A-Za-z])"
    # Half-width kana: voiced, or an odd run (no two-byte charset) that is not all Cyrillic capitals.
    r"|[ｶ-ﾄﾊ-ﾎ][ﾞﾟ]|(?<![ｦ-ﾟ])(?=[ｦ-ﾟ]*[ｦ-ｿ])(?:[ｦ-ﾟ]{2})+[ｦ-ﾟ](?![ｦ-ﾟ])"
)
_POUND = re.compile(rb"(?<![A-Za-z\x80-\xff])\xa3(?![A-Za-z\x80-\xff]{2}|\.)")


def detect(data: bytes) -> str:
    """The charset of text that is not valid UTF-8, from its first lines that are not ASCII."""
    lines: list[bytes] = []
    size = 0
    for found in _NON_ASCII_TO_LINE_END.finditer(data):
        lines.append(data[max(found.start() - 8, 0) : found.start()].rpartition(b"\n")[2] + found[0])
        if (size := size + len(lines[-1])) > 2048:
            break
    if sum("\ufffd" not in line.decode(errors="replace") for line in lines) * 3 >= len(lines):
        return "utf-8"
    sample = b"\n".join(lines) + b"\n"
    if _is_plainly_japanese(sample):
        return "cp932"
    found = chardetng_py.detect(sample)
    # The library weighs letters only, and takes the pound sign of a price for the Polish letter with that byte.
    return "cp1252" if found in ("windows-1250", "ISO-8859-2") and _POUND.search(sample) else python_charset(found)


def _is_plainly_japanese(sample: bytes) -> bool:
    """Detection libraries take a file with only a word or two of Windows-31J for Polish or Russian."""
    try:
        text = sample.decode("cp932")[:200]
    except UnicodeDecodeError:
        return False
    # Other charsets pass for half-width kana and rare kanji. Everyday characters start below 0x99.
    wide = re.findall(r"[^\0-\x7fｦ-ﾟ髙﨑]", text)
    rare = sum(character.encode("cp932")[0] >= 0x99 for character in wide)
    misplaced_mark = re.search(r"(?<![ｳｶ-ﾄﾊ-ﾎ])ﾞ|(?<![ﾊ-ﾎ])ﾟ", text)
    return rare * 2 <= len(wide) and not misplaced_mark and _JAPANESE.search(text) is not None
