"""Debezium's change events: the schema that Kafka Connect wraps them in, and their envelope."""

from functools import reduce
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.formats.json.cleaning import sound_texts, with_columns
from loadonce.jsontext.scan import Objects
from loadonce.jsontext.values import members_of, select

if TYPE_CHECKING:
    from loadonce.jsontext.regular import Regular

CHANGE_COLUMNS = ("_loadonce_op", "_loadonce_before", "_loadonce_envelope")
UNAVAILABLE = pa.array([b'"__debezium_unavailable_value"', b'"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="'])
"""What stands for a large value that did not change, as text and as bytes."""

_WRAPPED = r'(?s)^\{\s*"schema"\s*:\s*\{.*\.Envelope".*\}\s*,\s*"payload"\s*:'
_TOMBSTONE = r'^\{\s*"schema"\s*:\s*null\s*,\s*"payload"\s*:\s*null\s*\}$'
_KEYS = ["op", "source", "ts_ms", "ts_us", "ts_ns", "transaction", "before", "after"]
_OPS = pa.array([b'"c"', b'"r"', b'"u"', b'"d"', b'"t"'])


def without_schema(records: pa.Table) -> pa.Table:
    """Kafka Connect repeats a schema beside each change. The `payload` is the record."""
    texts = sound_texts(records)
    if not pc.match_substring_regex(texts, r'^\{\s*"schema"').true_count:
        return records
    wrapped = pc.match_substring_regex(texts, _WRAPPED)
    (payloads,), _ = select(pc.if_else(wrapped, texts, b"{}"), [["payload"]])
    tombstone = pc.or_(pc.match_substring_regex(texts, _TOMBSTONE), pc.equal(payloads, b"null").fill_null(False))
    return with_columns(records, text=pc.coalesce(payloads, records["text"])).filter(pc.invert(tombstone))


def open_envelopes(records: pa.Table, shaped: "Regular | None") -> pa.Table:
    """Adds `row`, the changed row of each envelope, and CHANGE_COLUMNS. Other records are their own row.

    `shaped` is what `shape_of` gave for these records, if that is at hand.
    """
    texts = sound_texts(records)
    if shaped:
        shaped.add(texts)
        members: Objects = shaped
    elif (likely := pc.match_substring_regex(texts, r'"op"\s*:\s*"[crudt]"')).true_count:
        members = members_of(pc.if_else(likely, texts, b"{}"))
    else:
        return records
    found, _ = members.columns(_KEYS)
    op, source, *_, before, after = found
    has_source, has_before, has_after = (pc.starts_with(v, "{").fill_null(False) for v in (source, before, after))
    deletes, truncates, updates = (pc.equal(op, word).fill_null(False) for word in (b'"d"', b'"t"', b'"u"'))
    known = reduce(pc.add, (values.is_valid().cast(pa.int32()) for values in found))
    is_envelope = pc.and_(
        pc.and_(pc.is_in(op, _OPS), pc.equal(known, members.counts())),
        pc.if_else(truncates, has_source, pc.if_else(deletes, has_before, has_after)),
    )
    if not is_envelope.true_count:
        return records
    row = pc.if_else(truncates, b"{}", pc.if_else(deletes, before, after))
    rest = [
        pc.binary_join_element_wise(f',"{key}":'.encode(), values, b"").fill_null(b"")
        for key, values in zip(_KEYS[:-2], found, strict=False)
    ]
    changes = (
        pc.binary_slice(op, 1, -1),
        pc.if_else(pc.and_(updates, has_before), before, None),
        pc.binary_replace_slice(pc.binary_join_element_wise(*rest, b"}", b""), 0, 1, b"{"),
    )
    columns = {
        name: pc.if_else(is_envelope, values, None).view(pa.string())
        for name, values in zip(CHANGE_COLUMNS, changes, strict=True)
    }
    return with_columns(records, row=pc.if_else(is_envelope, row, texts), **columns)
