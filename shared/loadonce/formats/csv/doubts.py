"""What users are warned of, where a file's first lines could be read in another way."""

from collections.abc import Sequence

from loadonce.columns import name_key
from loadonce.config.parsers import CsvParser
from loadonce.formats.csv import cells, first_row
from loadonce.formats.csv.cells import Row
from loadonce.formats.csv.layout import Layout


def about(layout: Layout, rows: Sequence[Row], config: CsvParser) -> str | None:
    """`rows` are the first rows of data."""
    above = [layout.dialect.split(line.decode()) for line in layout.prefix.splitlines()]
    if not above:
        return None
    if config.columns and (moved := _moved_name(layout)):
        return f"its header has {moved} in another place than `columns`. The names differ, so they bind by position."
    if config.lines_to_skip is not None:
        last = above[-1]
        if len(last) == layout.width and cells.header_evidence(last, rows) < 0 and not first_row.is_header(last, rows):
            return f"`skip_header_lines` skips line {len(above)}, which looks like a row of data."
    elif any(_may_be_row(row, layout) for row in (above[:-1] if layout.header else above)):
        return f"the data is taken to start on line {len(above) + 1}. If it starts higher, set `skip_header_lines`."
    elif layout.header and not config.columns and len(above) == 1 and _is_doubtful_header(layout.header, rows):
        return (
            "line 1 is taken for the header, though it looks like the rows. "
            "Set `skip_header_lines` to 0 if it is data, or to 1 if it is not."
        )
    return None


def _is_doubtful_header(row: Row, below: Sequence[Row]) -> bool:
    """Whether all that tells this header from the rows is one cell such as `<5` or `4 kg` over numbers."""
    kinds = cells.column_kinds(below)
    odd = [cell for cell, kind in zip(row, kinds, strict=False) if cell and kind not in ("text", "empty")]
    is_figure = len(odd) == 1 and odd[0].lstrip("<>~ ")[:1].isdigit() and cells.kind(odd[0]) == "text"
    return is_figure and not cells.has_usual_name(row)


def _moved_name(layout: Layout) -> str | None:
    keys = [name_key(name) for name in layout.header or ()]
    for name, index in layout.columns:
        if index is not None and name_key(name) in keys and keys[index : index + 1] != [name_key(name)]:
            return name
    return None


def _may_be_row(row: Row, layout: Layout) -> bool:
    if row[0].startswith(("#", '"#', "//")):
        return not layout.header and len(row) == layout.width > 1
    return cells.filled(row) > 1 and not row[0].rstrip().endswith(":")
