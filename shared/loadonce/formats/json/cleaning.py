"""From framed text to one well-formed object a row, or the reason why a row has none.

Tables here have the columns `text`, `file`, `line` and `problem`.
"""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.config.record_parsers import JsonParser
from loadonce.jsontext import grammar
from loadonce.jsontext.scan import elements
from loadonce.jsontext.values import only, pointer_steps, repeated_key, select

_NO_PROBLEM = pa.scalar(None, pa.string())


def column(records: pa.Table, name: str) -> pa.Array:
    chunks = records[name]
    return chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()


def sound_texts(records: pa.Table) -> pa.BinaryArray:
    """The texts, with an empty object in place of each that has a problem."""
    texts, problem = column(records, "text"), column(records, "problem")
    return texts if problem.null_count == len(problem) else pc.if_else(problem.is_null(), texts, b"{}")


def with_columns(records: pa.Table, **columns: pa.Array) -> pa.Table:
    return pa.table({name: records[name] for name in records.column_names} | columns)


def _blame(records: pa.Table, where: pa.BooleanArray, reason: str) -> pa.Table:
    if not where.true_count:
        return records
    return with_columns(records, problem=pc.coalesce(records["problem"], pc.if_else(where, reason, _NO_PROBLEM)))


def check(records: pa.Table, config: JsonParser, sound: pa.BooleanArray | None) -> pa.Table:
    """Only the texts that the patterns cannot vouch for are read one by one."""
    texts = column(records, "text")
    arrays_hold_records = not config.root
    good = grammar.well_formed(texts, sound)
    if arrays_hold_records:
        good = pc.and_not(good, pc.starts_with(texts, "["))
    if not good.false_count:
        return records
    odd = pc.indices_nonzero(pc.invert(good)).cast(pa.int64())
    found = [
        (position, *value)
        for position, text in zip(odd.to_pylist(), texts.take(odd).to_pylist(), strict=True)
        for value in _recover(text, config, arrays_hold_records)
    ]
    origin = pa.array([position for position, _, _ in found], pa.int64())
    recovered = with_columns(
        records.take(origin),
        text=pa.array([text for _, text, _ in found], pa.binary()),
        problem=pa.array([problem for _, _, problem in found], pa.string()),
    )
    kept = pc.indices_nonzero(good).cast(pa.int64())
    order = pc.sort_indices(pa.concat_arrays([kept, origin]))
    source = pa.concat_arrays([kept, pa.arange(len(records), len(records) + len(found))]).take(order)
    return pa.concat_tables([records, recovered]).take(source)


def _recover(raw: bytes, config: JsonParser, arrays_hold_records: bool) -> list[tuple[bytes, str | None]]:
    """The values in a text. One that is damaged is rejected whole, since its parts cannot be told apart."""
    try:
        text = raw.decode()
        if config.invalid_string_escapes != "PASSTHROUGH":
            text = grammar.without_bad_escapes(text, config.invalid_string_escapes == "UNESCAPE")
        values = list(_values(text, r"[ \t\r\n,\[\]]*" if arrays_hold_records else r"[ \t\r\n,]*"))
        if text.startswith("[") and not text.endswith("]"):
            raise ValueError("an array is never closed")
        return [(value, None) for value in values if value != b"null"]
    except UnicodeDecodeError:
        return [(raw, "the record is not valid UTF-8; set `charset` to the encoding of the file")]
    except ValueError as error:
        remedy = "; see `invalid_string_escapes`" if str(error).startswith("invalid \\escape") else ""
        return [(raw, f"the record is not valid JSON: {error}{remedy}")]


def _values(text: str, gap: str) -> Iterator[bytes]:
    skip, end = re.compile(gap).match, 0
    while (skipped := skip(text, end)) and (start := skipped.end()) < len(text):
        end = grammar.decode_end(text, start)
        yield grammar.strict(text[start:end])


def descend(records: pa.Table, config: JsonParser) -> pa.Table:
    """The values at `root`, or their elements, in place of the top-level values."""
    (values,), repeated = select(sound_texts(records), [pointer_steps(config.root or "")])
    for key in set(repeated.values()):
        positions = pa.array([position for position in repeated if repeated[position] == key], pa.int64())
        records = _blame(records, pc.is_in(pa.arange(0, len(records)), positions), repeated_key(key))
    records = _blame(records, values.is_null(), f"the record has nothing at the root {config.root}")
    sound = column(records, "problem").is_null()
    records = with_columns(records, text=pc.if_else(sound, values, records["text"]))
    if not config.flatten_json_array:
        return records
    arrays = pc.and_kleene(sound, pc.starts_with(values, "["))
    owner, items = elements(only(pc.if_else(arrays, values, b"[]"), "["))
    others = pc.indices_nonzero(pc.invert(arrays)).cast(pa.int32())
    origin = pa.concat_arrays([owner, others])
    texts = pa.concat_arrays([items, column(records, "text").take(others)])
    order = pc.sort_indices(origin)
    return with_columns(records.drop_columns("text").take(origin.take(order)), text=texts.take(order))


def require_objects(records: pa.Table) -> pa.Table:
    texts = column(records, "text")
    records = _blame(
        records, pc.starts_with(texts, "["), "the record is an array, not an object; see `flatten_json_array`"
    )
    return _blame(records, pc.invert(pc.starts_with(texts, "{")), "the record is not a JSON object")
