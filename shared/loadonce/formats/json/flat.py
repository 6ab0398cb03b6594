"""The fast path: flat records whose keys each keep one type go straight through Arrow's reader.

Arrow is told every key and type. Left to infer, it would respell times, round long numbers, and fill memory
with a column for each key that it meets.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.bytewise import as_one, contents
from loadonce.columns import QUOTED
from loadonce.jsontext.scan import Members
from loadonce.jsontext.values import LONG_NUMBER, read_objects

_SAMPLE_RECORDS = 32
_SAMPLE_BYTES = 64 << 10
_CELLS_MAX = 4 << 20
_KEYS_MAX = 2000
_SEARCHED_KEYS_MAX = 4
_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_OPENINGS = {b'"': pa.string(), b"t": pa.bool_(), b"f": pa.bool_()} | dict.fromkeys([b"n", b"[", b"{"], pa.null())


class FlatReader:
    def __init__(self) -> None:
        self._learned: dict[str, pa.DataType] = {}

    def learn(self, members: Members) -> None:
        """Remembers the keys of records that took the slow path: they may be too rare for a sample."""
        learned = dict(self._learned)
        for key, value in members.examples().items() if len(members.keys) <= _KEYS_MAX else ():
            kind = _OPENINGS.get(value[:1], pa.int64() if value.lstrip(b"-").isdigit() else pa.float64())
            if learned.get(key, pa.null()) == pa.null() or kind == pa.float64():
                learned[key] = kind
        self._learned = learned if len(learned) <= _KEYS_MAX else {}

    def read(self, records: pa.BinaryArray, as_digits: Callable[[str], bool]) -> pa.Table | None:
        """One row a record, or None if a record is broken or a value would not come out exactly.

        `as_digits` picks the keys whose fractions are given as they are written.
        """
        if pc.starts_with(records, "{").false_count or pc.ends_with(records, "}").false_count:
            return None
        if not (sampled := _sample(records)):
            return None
        learned = self._learned
        types = {key: learned.get(key, pa.null()) if kind is None else kind for key, kind in sampled.items()}
        types |= {key: kind for key, kind in learned.items() if key not in sampled}
        if len(types) > _KEYS_MAX or len(types) * len(records) > _CELLS_MAX:
            return None
        try:
            table = read_objects(records, pa.schema(types))
        except (pa.ArrowException, UnicodeError):
            return None
        if len(table) != len(records):
            return None
        columns = {
            key: values if values.null_count < len(values) else pa.nulls(len(values))
            for key, values in zip(types, table.columns, strict=True)
            if key in sampled or values.null_count < len(values)
        }
        fields = {key: pa.field(key, values.type, metadata=QUOTED) for key, values in columns.items()}
        fractions = [key for key, values in columns.items() if values.type == pa.float64()]
        for key in {*_with_long_numbers(records, fractions), *filter(as_digits, fractions)}:
            if (digits := _digits(records, key, columns[key])) is None:
                return None
            columns[key], fields[key] = digits, pa.field(key, pa.string())
        return pa.Table.from_arrays(list(columns.values()), schema=pa.schema(fields.values()))


def _sample(records: pa.BinaryArray) -> dict[str, pa.DataType | None]:
    """The keys of some records, each with its type if it has one. Empty if they do not suit this path."""
    count = min(len(records), _SAMPLE_RECORDS, _SAMPLE_BYTES * len(records) // len(contents(records)) + 2)
    kinds: dict[str, set[type[Any]]] = {}
    for text in records.take(pa.arange(0, len(records), len(records) // count)).to_pylist():
        with suppress(ValueError, RecursionError):
            for key, value in json.loads(text).items():
                kinds.setdefault(key, set()).add(type(value))
    types: dict[str, pa.DataType | None] = {}
    for key, found in kinds.items():
        found -= {type(None), int if float in found else type(None)}
        if len(found) > 1 or not found <= _TYPES.keys():
            return {}
        types[key] = _TYPES[found.pop()] if found else None
    return types


def _is_plain(key: str) -> bool:
    """No writer escapes these characters, so the key can be searched for."""
    return re.fullmatch(r"\w+", key, re.ASCII) is not None


def _with_long_numbers(records: pa.BinaryArray, keys: list[str]) -> list[str]:
    data = contents(records)
    whole = as_one(data)

    def follows(start: str) -> bool:
        return bool(pc.match_substring_regex(whole, rf"{start}\s*:\s*{LONG_NUMBER}").true_count)

    # A search that starts with a key skips ahead, and is four times as quick as one for any number.
    if (len(keys) > _SEARCHED_KEYS_MAX or not all(map(_is_plain, keys))) and not follows('"'):
        return []
    if len(keys) > 4 * _SEARCHED_KEYS_MAX:
        return keys
    return [key for key in keys if not _is_plain(key) or follows(f'{key}"')]


def _digits(records: pa.BinaryArray, key: str, doubles: pa.ChunkedArray) -> pa.StringArray | None:
    if not _is_plain(key) or len(contents(records)) > 1000 * len(records):
        return None
    found = pc.extract_regex(records, rf'"{key}"\s*:\s*(?P<digits>-?[0-9][-+.0-9eE]*)').flatten()[0]
    digits = found.view(pa.string())
    return digits if pa.chunked_array([digits.cast(pa.float64())]).equals(doubles) else None
