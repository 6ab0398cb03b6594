"""Column names: valid for Spark and Databricks, unique, and the same from file to file."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache

import pyarrow as pa

from loadonce.columns.marks import HEADER, mark
from loadonce.errors import ConfigError
from loadonce.model import LINEAGE_COLUMNS

# Unity Catalog allows 255, and a suffix may follow.
NAME_LENGTH_MAX = 240


@lru_cache(maxsize=16384)
def _clean(header: str) -> str:
    if header.isascii() and header.isidentifier():
        return header[:NAME_LENGTH_MAX]
    letters = (
        letter if letter == "_" or unicodedata.category(letter)[0] in "LNM" else " "
        for letter in unicodedata.normalize("NFC", header)
    )
    return "_".join("".join(letters).split())[:NAME_LENGTH_MAX]


@lru_cache(maxsize=16384)
def name_key(name: str) -> str:
    """What stays of a name without case, width, spacing and punctuation. `_id` and `q1_1` keep their `_`."""
    folded = _clean(unicodedata.normalize("NFKC", name)).casefold()
    return folded[:1] + re.sub(r"(?<!\d)_+|_+(?!\d)", "", folded[1:])


def find_column(names: Sequence[str], wanted: str) -> str | None:
    """The column that a config's name means. It may be spelled as the file does, or as the table does."""
    if wanted in names:
        return wanted
    alike = [name for name in names if name_key(name) == name_key(wanted)]
    if len(alike) > 1:
        raise ConfigError(f"The config's {wanted!r} could mean {' or '.join(alike)}. Spell it as one of those.")
    return alike[0] if alike else None


def _symbols(header: str) -> set[str]:
    normal = unicodedata.normalize("NFKC", header)
    return {letter for letter in normal if letter in "%#" or unicodedata.category(letter) in ("Sc", "Sm")}


def header_of(field: pa.Field) -> str:
    """The header that a field was named after. A filter may have renamed it since."""
    name: str = field.name
    header = (mark(field, HEADER) or b"").decode()
    return header if header and _clean(header) in (name, name.rpartition("_")[0]) else name


def match(headers: Sequence[str], known: Sequence[pa.Field]) -> list[int | None]:
    """For each header, the place of the known column that it means. Closer spellings choose first."""
    known_headers = [header_of(field) for field in known]
    if list(headers) == known_headers:
        return list(range(len(known)))
    names = [field.name for field in known]
    places: list[int | None] = [None] * len(headers)
    rounds: list[tuple[list[str], Callable[[str], Hashable]]] = [
        (known_headers, str),
        (names, str),
        (known_headers, lambda header: (name_key(header), frozenset(_symbols(header)))),
        (names, lambda name: _clean(name).casefold()),
        (names, name_key),
    ]
    for spellings, key in rounds:
        if None not in places:
            break
        taken = set(places)
        free: dict[Hashable, list[int]] = {}
        for place, spelling in enumerate(spellings):
            if place not in taken:
                free.setdefault(key(spelling), []).append(place)
        for index, header in enumerate(headers):
            if places[index] is None and (candidates := free.get(key(header))):
                ours, theirs = _symbols(header), _symbols(known_headers[candidates[0]])
                # `price ($)` is not `price (€)`.
                if not ours or not theirs or ours == theirs:
                    places[index] = candidates.pop(0)
    return places


def fill_blanks(headers: Iterable[str]) -> list[str]:
    return [header if _clean(header) else f"c{index}" for index, header in enumerate(headers)]


def unique(names: Sequence[str], taken: Iterable[str]) -> list[str]:
    """`names`, with `_2`, `_3` and so on added to those that are taken or repeat, whatever their case."""
    used = {name.casefold() for name in taken}
    wanted = {name.casefold() for name in names}
    numbers: dict[str, int] = {}
    result = []
    for name in names:
        folded, chosen = name.casefold(), name
        while chosen.casefold() in used or (chosen != name and chosen.casefold() in wanted):
            numbers[folded] = numbers.get(folded, 1) + 1
            chosen = f"{name}_{numbers[folded]}"
        used.add(chosen.casefold())
        result.append(chosen)
    return result


def clean_names(headers: Iterable[str], taken: Iterable[str] = LINEAGE_COLUMNS) -> list[str]:
    """Valid, unique names for these headers."""
    return unique([_clean(header) for header in fill_blanks(headers)], taken)
