"""An unclosed quote can pair with a stray one further down. What gives it away is rows inside the record."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import pyarrow.compute as pc

from loadonce.formats.csv import blocks, cells, quotes
from loadonce.formats.csv.blocks import Block, Piece
from loadonce.formats.csv.recall import line_at

_SUSPECTS_MAX = 100
"""Of each sort in one block. Any more stay as they are."""


def free_rows(block: Block, trusts_quotes: bool) -> list[Piece] | None:
    """The block's pieces with the first line of each such record marked as bad, or None if there is none."""
    dialect, width = block.layout.dialect, block.layout.width
    broken = ((misfit.record, misfit.text) for misfit in block.misfits if "\n" in misfit.text or "\r" in misfit.text)
    pieces = None
    for number, text in chain(islice(broken, _SUSPECTS_MAX), () if trusts_quotes else rows_holding_rows(block)):
        record = text.encode()
        later = record[len(line_at(record, 0)) :]
        lines = later.split(b"\n" if b"\n" in later else b"\r")[1:]
        index = block.piece_of(number)
        if (
            record in block.pieces[index].original
            and len(lines) * (width - 1) > 1
            and all(len(dialect.split(line.decode())) == width for line in lines)
        ):
            pieces = pieces or list(block.pieces)
            freed = dialect.marker(quotes.BAD_QUOTES, width) + quotes.scanner(dialect, width).scan(later, True).text
            pieces[index] = pieces[index]._replace(text=pieces[index].text.replace(record, freed, 1))
    return pieces


def rows_holding_rows(block: Block) -> Iterator[tuple[int, str]]:
    """Where both quotes are in one column the record fits, but so does each of its lines, figures and all."""
    table, separator = block.table, block.layout.dialect.separator.decode()
    if table.num_columns < 2 or sum(piece.lines for piece in block.pieces) <= len(table) + len(block.misfits):
        return
    for place, column in enumerate(table.columns):
        if not blocks.holds(column, b"\n") or not blocks.holds(column, separator.encode()):
            continue
        gaps = pc.multiply(blocks.count_each(column, b"\n"), table.num_columns - 1)
        suspects = pc.and_(pc.greater(gaps, 1), pc.equal(gaps, blocks.count_each(column, separator.encode())))
        # The value's first line would have to end a row.
        positions = [
            position
            for position in pc.indices_nonzero(suspects)[:_SUSPECTS_MAX].to_pylist()
            if column[position].as_py().partition("\n")[0].count(separator) == table.num_columns - 1 - place
        ]
        if not positions:
            continue
        opening = zip(*(values[:8].to_pylist() for values in table.columns), strict=True)
        kinds = cells.column_kinds([[value or "" for value in row] for row in opening])
        kinds[place] = "text"
        for position in positions:
            record = block.record(position)
            text = block.locate(record)[1]
            lines = [block.layout.dialect.split(line) for line in text.splitlines()]
            if all(_fits(line, kinds) for line in lines):
                yield record, text


def _fits(row: Sequence[str], kinds: Sequence[str]) -> bool:
    typed = [(cells.kind(cell), kind) for cell, kind in zip(row, kinds, strict=False) if kind not in ("text", "empty")]
    alike = [own == kind or {own, kind} == {"year", "number"} for own, kind in typed if own != "empty"]
    return len(row) == len(kinds) and bool(alike) and all(alike)
