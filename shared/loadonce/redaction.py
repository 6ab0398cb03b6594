"""Keeps secrets out of everything that is printed or stored."""

import re
from urllib.parse import quote, quote_plus

MASK = "***"
ALIAS = r"~\d{1,4}[a-p]{12}"
"""What stands for a secret in a file's name: its length, then a digest in letters, so that it never reads as a date."""
# Masking a value this short wherever it occurs would mangle ordinary words, and so give the value away.
_SECRET_LENGTH_MIN = 4

_secrets: frozenset[str] = frozenset()
aliased: dict[str, str] = {}
"""The text behind each alias that this process has worked out."""


def remember_secret(value: str) -> str:
    """Have `redact` hide `value` from now on, also in its URL spellings. Returns it."""
    global _secrets
    if len(value) >= _SECRET_LENGTH_MIN or value.strip("0123456789"):
        _secrets |= {value, quote(value), quote(value, safe=""), quote_plus(value)}
    return value


def remembered_secrets() -> frozenset[str]:
    return _secrets


def occurrences(secret: str) -> str:
    """A pattern for it. A short one counts only as a whole folder or as the user in a URL."""
    if len(secret) >= _SECRET_LENGTH_MIN:
        return re.escape(secret)
    return rf"(?<![^/]){re.escape(secret)}(?=[/@])"


def redact(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        if secret in text:
            text = re.sub(occurrences(secret), MASK, text)
    return text


def reveal_aliases(name: str) -> str:
    """A file's real name, for matching it. Never print or store the result."""
    return re.sub(ALIAS, lambda alias: aliased.get(alias[0], alias[0]), name) if aliased else name


def with_aliases_of(name: str, part: str) -> str:
    """Hides again what a text has taken from the revealed name."""
    aliases = {aliased[alias]: alias for alias in re.findall(ALIAS, name) if alias in aliased}
    patterns = [
        re.escape(text) if len(text) >= _SECRET_LENGTH_MIN else rf"(?<![^/]){re.escape(text)}(?![^/])"
        for text in sorted(aliases, key=len, reverse=True)
    ]
    return re.sub("|".join(patterns), lambda found: aliases[found[0]], part) if aliases else part
