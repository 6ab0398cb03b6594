"""Puts aliases in place of the secrets in files' names, as of the user name in `/home/acme/a.csv`.

A table lists the aliases that its keys use. Every config that loads the table follows that list, also one that
spells the same text plainly, so a file has one key there whatever is a secret to whom.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

from loadonce.model import FileInfo
from loadonce.redaction import ALIAS, aliased, occurrences, reveal_aliases
from loadonce.sources.base import Link, MissingSourceError, Source, as_link

_LETTERS = str.maketrans("0123456789", "ghijklmnop")


def hide(name: str, aliases: Iterable[str]) -> str:
    """Takes the aliases in order, so that adding one to a list is the same as applying it to the earlier results."""
    for alias in aliases:
        if (text := _text_of(alias, name)) and text in name:
            pattern = rf"(^\w+://|{ALIAS})|{occurrences(text)}"
            name = re.sub(pattern, lambda found: found[1] or alias, name)  # noqa: B023
    return name


def aliases_in(names: Iterable[str]) -> list[str]:
    """The longest texts first, since they may hold the others."""
    found = {alias for name in names for alias in re.findall(ALIAS, name)}
    return sorted(found, key=lambda alias: (-_length(alias), alias))


def learn_from_settings(aliases: Sequence[str]) -> None:
    """For commands that match or order a table's files with no config, or with no listing."""
    if not aliased.keys() >= set(aliases):
        texts = (value.strip("/") for name, value in os.environ.items() if name.startswith("LOADONCE_SECRET_"))
        aliased.update({alias: text for text in texts if (alias := _alias_of(text)) in aliases})


def _alias_of(text: str) -> str:
    return f"~{len(text)}{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12].translate(_LETTERS)}"


def _length(alias: str) -> int:
    return int(alias[1:-12])


def _text_of(alias: str, clue: str) -> str | None:
    """A config that lacks the secret still meets its text, in the real names of its files."""
    if alias not in aliased:
        length = _length(alias)
        for start in range(len(clue) - length + 1):
            if _alias_of(text := clue[start : start + length]) == alias:
                aliased[alias] = text
    return aliased.get(alias)


class AliasedSource:
    """A source as the engine sees it. It takes a path with any aliases or none, and gives it with the present ones."""

    def __init__(self, real: Source, secrets: Iterable[str], of_table: Sequence[str], clue: Callable[[], str]) -> None:
        """`clue` gives real text that is likely to hold the secrets of other configs."""
        self.real = real
        self.of_table = of_table
        self._clue = clue
        own = {_alias_of(secret): secret for secret in secrets}
        aliased.update(own)
        self._own = aliases_in(own)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    @property
    def store(self) -> str:
        return self.hide(self.real.store)

    def hide(self, name: str, aliases: Sequence[str] | None = None) -> str:
        """By default with the table's aliases, then those that this config will add."""
        return hide(self.reveal(name), (*self.of_table, *self._own) if aliases is None else aliases)

    def hide_file(self, file: FileInfo) -> FileInfo:
        hidden = file._replace(path=self.hide(file.path))
        return as_link(hidden, self.hide(file.target)) if isinstance(file, Link) else hidden

    def reveal(self, name: str) -> str:
        """As far as can be told without asking the source."""
        for alias in re.findall(ALIAS, name):
            if alias not in aliased:
                _text_of(alias, self._clue())
        return reveal_aliases(name)

    def real_path(self, path: str) -> str:
        for alias in re.findall(ALIAS, self.reveal(path)):
            if alias in self.of_table:
                self._look_for(alias, reveal_aliases(path).partition(alias)[0])
        return reveal_aliases(path)

    def stat(self, path: str) -> FileInfo | None:
        file = self.real.stat(self.real_path(path))
        return file and self.hide_file(file)

    def read(self, file: FileInfo) -> bytes:
        return self.real.read(self._real_file(file))

    def open(self, file: FileInfo) -> BinaryIO:
        return self.real.open(self._real_file(file))

    def move(self, file: FileInfo, destination: str) -> None:
        self.real.move(self._real_file(file), self.real_path(destination))

    def delete(self, file: FileInfo) -> None:
        self.real.delete(self._real_file(file))

    def upload(self, path: str, chunks: Iterable[bytes]) -> None:
        self.real.upload(self.real_path(path), chunks)

    def _real_file(self, file: FileInfo) -> FileInfo:
        return file._replace(path=self.real_path(file.path))

    def _look_for(self, alias: str, prefix: str) -> None:
        """For a worker that has neither the secret nor the listing."""
        with suppress(MissingSourceError):
            for file in self.real.list(prefix, lambda folder: not _text_of(alias, folder)):
                if _text_of(alias, file.path):
                    return
