"""Cuts a large fold into ranges of keys, which are folded one after another."""

import math
from collections.abc import Sequence
from functools import cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.changes.keys import has_key, key_values
from loadonce.engine.merging.history import History, Mask

SLICE_ROWS = 500_000
_SLICES_MAX = 16
"""Each slice reads the log's keys again, so beyond this they grow instead."""
_SAMPLES_A_SLICE = 100


def slices(history: History, numbers: Sequence[int]) -> list[Mask | None]:
    """They share out the rows of these files about evenly, and every row of the log is in one. None is all rows."""
    total = sum(history.files[number].rows for number in numbers)
    count = min(math.ceil(total / SLICE_ROWS), _SLICES_MAX)
    if count <= 1:
        return [None]
    step = max(1, total // (count * _SAMPLES_A_SLICE))
    samples = (rows.take(pa.arange(0, len(rows), step)) for number in numbers for rows in history.keys_of(number))
    sample = key_values(pa.concat_tables(samples), history.keys).drop_null().sort()
    bounds = [sample[len(sample) * number // count] for number in range(1, count) if len(sample)]
    # A row that changes its key ties two keys together, so all such keys are in the first slice.
    tied = history.keys_in(history.moves(range(len(history.files))))

    def slice_numbers(keys: pa.Table) -> pa.ChunkedArray:
        values, found = key_values(keys, history.keys), pa.repeat(pa.scalar(0, pa.int8()), len(keys))
        for bound in bounds:
            found = pc.add(found, pc.greater_equal(values, bound).fill_null(False).cast(pa.int8()))
        return pc.if_else(has_key(keys, tied), pa.scalar(0, pa.int8()), found) if len(tied) else found

    @cache
    def of_file(number: int) -> pa.Array:
        return pa.concat_arrays([slice_numbers(keys).combine_chunks() for keys in history.keys_of(number)])

    return [partial(lambda wanted, number: pc.equal(of_file(number), wanted), each) for each in range(len(bounds) + 1)]
