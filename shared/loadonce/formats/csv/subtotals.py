"""The subtotals of a report, which would count its rows twice. A row is one only if its figures show it."""

import logging

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.formats.csv import sums
from loadonce.formats.csv.tally import Tally

_log = logging.getLogger(__name__)

_LABEL = r"(?i)^\s*(?:(?:sub[- ]?|grand )?totals?\b.*|.* (?:sub-?)?totals?:?|.*計[】)）]?)\s*$"
_SURE_ENDINGS = ("小計", "中計", "合計", "総計")
_LABEL_COLUMNS = 4
_LABELS_SAMPLED = 50
_GROUP_CELLS_MAX = 1_000_000
_WRONG_SUM = (
    "It looks like a subtotal, but is not the sum of the rows above it. To load it, set `skip_closing_notes: false`."
)


def skip(tally: Tally, piece: int) -> None:
    """Pieces must come in order. The first decides whether the file is such a report."""
    file = tally.block.pieces[piece].file
    table, first = tally.rows_of(piece), tally.position(tally.block.start(piece))
    places: dict[int, int] = {}
    for place, column in enumerate(table.columns[:_LABEL_COLUMNS] if len(table) else ()):
        for position in pc.indices_nonzero(pc.match_substring_regex(column, _LABEL)).to_pylist():
            places.setdefault(position, place)
    if not file.unsummed:
        opening = sorted(places)[:_LABELS_SAMPLED]
        if sum(_is_label(_row(table, position), places[position]) for position in opening) < 2:
            return
    levels = file.unsummed or [[]]
    fates: dict[int, str | None] = {}
    has_group = False
    for position, values in enumerate(zip(*(column.to_pylist() for column in table.columns), strict=True)):
        row, record = [value or "" for value in values], tally.record(first + position)
        if record in tally.fates:
            continue
        if position not in places or not _is_label(row, places[position]):
            if len(levels[0]) * len(row) < _GROUP_CELLS_MAX:
                levels[0].append(row)
            continue
        # A total straight after a subtotal sums the subtotals.
        depth = next((depth for depth, rows in enumerate(levels) if rows), 0)
        group, levels[depth] = levels[depth], []
        levels += [[]] * (depth + 1 == len(levels))
        levels[depth + 1].append(row)
        figures = [cell if place > places[position] else "" for place, cell in enumerate(row)]
        adds_up = bool(group) and sums.adds_up(figures, list(zip(*group, strict=True)))
        fates[record] = None if adds_up else _WRONG_SUM
        has_group |= adds_up and len(group) > 1
    if not file.unsummed:
        skipped = [record for record, fate in fates.items() if not fate]
        if not has_group or len(skipped) < 2 or len(skipped) * 2 <= len(fates):
            return
        _log.warning(
            "%s: subtotals and totals are skipped, first on line %d: %s (`skip_closing_notes: false` keeps them)",
            file.path,
            *tally.block.locate(skipped[0]),
        )
    file.unsummed, file.found["skip_closing_notes"] = levels, True
    tally.fates |= fates


def _row(table: pa.Table, position: int) -> list[str]:
    return [column[position].as_py() or "" for column in table.columns]


def _is_label(row: list[str], place: int) -> bool:
    """時計 is a watch. 東日本計 is a subtotal, and leaves the columns of detail empty."""
    label = row[place].strip()
    return not label.endswith("計") or label == "計" or label.endswith(_SURE_ENDINGS) or not all(row)
