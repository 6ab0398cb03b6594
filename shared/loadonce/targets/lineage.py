"""The two edits that any target makes to loaded rows: drop by lineage, and retype a column."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.model import SOURCE_FILE, SOURCE_VERSION
from loadonce.targets.base import InexactError


def among(lineages: Collection[tuple[str, str]]) -> Callable[[pa.Table], pa.ChunkedArray]:
    """A test for rows that came from one of these files and versions."""
    files = pa.array([file for file, _ in lineages], pa.string())
    wanted = pa.array([f"{file}\0{version}" for file, version in lineages], pa.string())

    def test(rows: pa.Table) -> pa.ChunkedArray:
        may_be = pc.is_in(rows[SOURCE_FILE], files)
        if not pc.any(may_be).as_py():
            return may_be
        file, version = (rows[name].filter(may_be).cast(pa.string()) for name in (SOURCE_FILE, SOURCE_VERSION))
        is_wanted = pc.is_in(pc.binary_join_element_wise(file, version, "\0"), wanted).combine_chunks()
        return pc.replace_with_mask(may_be, may_be.combine_chunks(), is_wanted)

    return test


def count_by_lineage(rows: pa.Table) -> Counter[tuple[str, str]]:
    groups = rows.drop_null().group_by([SOURCE_FILE, SOURCE_VERSION]).aggregate([([], "count_all")])
    return Counter({(file, version): count for file, version, count in zip(*groups.to_pydict().values(), strict=True)})


def retype(rows: pa.Table, fields: Sequence[pa.Field]) -> pa.Table:
    for field in fields:
        if field.name in rows.column_names and rows[field.name].type != field.type:
            values = rows[field.name]
            try:
                # Through text, 0.1 stays 0.1 and does not become its binary neighbour.
                values = pc.cast(values, pa.string()) if pa.types.is_decimal(field.type) else values
                values = pc.cast(values, field.type)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise InexactError(f"The column {field.name} cannot become {field.type}: {error}.") from error
            rows = rows.set_column(rows.column_names.index(field.name), field.name, values)
    return rows
