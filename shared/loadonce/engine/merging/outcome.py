"""From changes in their order to the rows and the deleted keys that a target gets."""

from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.changes.fold import Changes, Folded, Source, fold
from loadonce.changes.keys import key_positions, key_values
from loadonce.engine.merging.history import MOVED, PLACE, History, Places
from loadonce.engine.merging.rows import DELETE, NAME_SEPARATOR, OP, PRESENT
from loadonce.engine.staging.partitioning import day_source
from loadonce.storage.parquet import aligned, filtered


class Outcome:
    def __init__(self, history: History, outline: pa.Table, schema: pa.Schema, counts: pa.Array) -> None:
        """`outline` is sorted. Rows that `counts` leaves out are withdrawn: only their keys matter."""
        self._history = history
        self._schema = schema
        self._keys = history.keys_in(outline).combine_chunks()
        # A key's number is the position where it first appears.
        values = key_values(self._keys, history.keys)
        self._numbers = pc.index_in(values, values).combine_chunks()
        self._is_first = pc.equal(self._numbers, pa.arange(0, len(self._numbers)))
        key, moved = self._numbers[: len(outline)], outline[MOVED].combine_chunks()
        old_key = pc.replace_with_mask(pa.nulls(len(key), key.type), moved, self._numbers[len(outline) :])
        self._groups, carries = _column_groups(outline[PRESENT].combine_chunks(), schema, history.keys)
        is_delete = pc.equal(outline[OP], DELETE).combine_chunks()
        self._changes = Changes(key, pc.if_else(pc.equal(old_key, key), None, old_key), is_delete, carries)
        self._places = outline[PLACE].combine_chunks().filter(counts)
        self._folded = fold(self._changes.filter(counts))

    def last_changes(self) -> pa.Array:
        """The place of the change that each surviving row takes its lineage from."""
        return self._places.take(self._folded.last_change)

    def touched_keys(self) -> pa.Table:
        return filtered(self._keys, self._is_first)

    def deleted_keys(self) -> pa.Table:
        if not len(self._keys):
            return self._keys
        has_row = pc.inverse_permutation(self._folded.key, max_index=len(self._keys) - 1).is_valid()
        return self._keys.filter(pc.and_not(self._is_first, has_row))

    def rows(self, find: Callable[[pa.Table], pa.Table] | None, applied: pa.Array, whole: Places) -> Iterator[pa.Table]:
        """The rows that are pieced together. Those that one change holds whole are added to `whole` instead.

        `find` looks in the table, which already shows the changes that `applied` marks.
        """
        folded, is_patched = self._folded, pa.repeat(False, len(self._folded.key))
        sources = (
            self._located(applied)
            if find
            else [Source(each.donor, pa.nulls(len(each.donor), pa.int32())) for each in folded.sources]
        )
        for donor, origin in sources:
            is_borrowed = pc.not_equal(donor, folded.last_change).fill_null(False)
            is_patched = pc.or_(is_patched, pc.or_(is_borrowed, origin.is_valid()))
        whole.add(self.last_changes().filter(pc.invert(is_patched)))
        if is_patched.true_count:
            patched = [Source(*(each.filter(is_patched) for each in source)) for source in sources]
            yield self._patched(folded.last_change.filter(is_patched), patched, find)

    def _located(self, applied: pa.Array) -> list[Source]:
        """Each origin as the key that its row has in the table now, if that still holds its old values."""
        earlier = self._changes.filter(applied)
        before: Folded = fold(earlier)
        touched = pa.concat_arrays([earlier.key, earlier.old_key.drop_null()])
        return [
            Source(
                donor,
                pc.if_else(
                    pc.is_in(origin, touched), before.key.take(pc.index_in(origin, was.origin, skip_nulls=True)), origin
                ),
            )
            for (donor, origin), was in zip(self._folded.sources, before.sources, strict=True)
        ]

    def _patched(self, last: pa.Array, sources: list[Source], find: Callable[[pa.Table], pa.Table] | None) -> pa.Table:
        needed = self._places.take(
            pc.unique(pa.concat_arrays([last, *(each.donor.drop_null() for each in sources)]))
        ).sort()
        stock = pa.concat_tables(self._history.rows(Places(self._history.files).add(needed)))
        origins = pc.unique(pa.concat_arrays([each.origin.drop_null() for each in sources]))
        wanted = self._keys.take(origins)
        plain = pa.schema([(field.name, field.type) for field in self._schema])
        found = aligned(find(wanted), plain) if find and len(origins) else plain.empty_table()
        found_at = key_positions(wanted, found, self._history.keys)
        rows = stock.take(pc.index_in(self._places.take(last), needed))
        for names, (donor, origin) in zip(self._groups, sources, strict=True):
            in_stock = pc.index_in(self._places.take(donor), needed)
            in_table = pc.add(found_at.take(pc.index_in(origin, origins)), len(stock)).cast(pa.int32())
            values = pa.concat_tables([stock.select(names), found.select(names)]).take(pc.coalesce(in_stock, in_table))
            for name in names:
                rows = rows.set_column(rows.column_names.index(name), name, values[name])
        return rows


def _column_groups(
    present: pa.DictionaryArray, schema: pa.Schema, keys: list[str]
) -> tuple[list[list[str]], list[pa.Array]]:
    """The columns that some change lacks, grouped where the same changes lack them, and who carries each group."""
    patterns = [set(each.split(NAME_SEPARATOR)) for each in present.dictionary.to_pylist()]
    groups: dict[tuple[bool, ...], list[str]] = {}
    for field in schema:
        name = day_source(field) or field.name
        signature = tuple(name in pattern for pattern in patterns)
        if name not in keys and not all(signature):
            groups.setdefault(signature, []).append(field.name)
    return list(groups.values()), [pa.array(signature).take(present.indices) for signature in groups]
