"""Compares keys of any number of columns, with null equal to null."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

_SPREAD_MAX = 4


def key_values(rows: pa.Table, keys: Sequence[str]) -> pa.ChunkedArray:
    """One value for each row, equal just where the keys are. Both sides must have the same types."""
    if len(keys) == 1:
        return rows[keys[0]]
    parts = []
    for name in keys:
        text = rows[name] if rows[name].type == pa.binary() else rows[name].cast(pa.string()).cast(pa.binary())
        # With its length in front, no value can run into the next or look like null.
        length = pc.binary_length(text).cast(pa.string()).cast(pa.binary())
        parts += [length.fill_null(b"null"), text.fill_null(b"")]
    return pc.binary_join_element_wise(*parts, b":")


def has_key(rows: pa.Table, keys: pa.Table) -> pa.ChunkedArray:
    """For each row, whether its key is one of `keys`."""
    values, wanted = key_values(rows, keys.column_names), key_values(keys, keys.column_names)
    if values.type == pa.int64() and len(values) and len(wanted) and not (values.null_count or wanted.null_count):
        low, high = pc.min_max(pa.chunked_array([*values.chunks, *wanted.chunks])).as_py().values()
        # Ids lie close together, and a bit for each is several times quicker than a hash.
        if high - low < _SPREAD_MAX * (len(values) + len(wanted)):
            marks = pc.inverse_permutation(pc.subtract(wanted, low), max_index=high - low, output_type=pa.int32())
            return pc.take(marks.is_valid(), pc.subtract(values, low))
    return pc.is_in(values, wanted)


def key_positions(rows: pa.Table, among: pa.Table, keys: Sequence[str]) -> pa.ChunkedArray:
    """For each row, the position of the first row of `among` with its key, or null."""
    return pc.index_in(key_values(rows, keys), key_values(among, keys))
