"""Decides what each record of a block is: a row, a reject, or no data at all.

Python visits only the exceptions. The rows between them are numbered a run at a time.
"""

from bisect import bisect_left
from collections import defaultdict
from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.batch import Batch, Reject, numbering
from loadonce.columns import DELIMITER
from loadonce.config.parsers import CsvParser
from loadonce.formats.csv import blocks, misfits, notes
from loadonce.formats.csv.blocks import Block
from loadonce.formats.csv.tally import NOTHING, Tally, among
from loadonce.formats.text import UNDECODED, UNDECODED_REASON


def settle(block: Block, config: CsvParser) -> Batch:
    """Blocks must come in order: a file's row numbers run on."""
    tally = Tally(block, config)
    misfits.decide(tally)
    tally.table = blocks.finish_values(tally.table, tally.dialect)
    tally.mark(tally.every_cell(partial(_is_empty, tally)), None)
    skips_notes = not config.spelled_out if config.skip_closing_notes is None else config.skip_closing_notes
    if skips_notes and tally.layout.width > 1:
        notes.skip_repeated_headers(tally)
        notes.skip_closing_notes(tally)
    if any(piece.damaged for piece in block.pieces):
        marked = [pc.match_substring(column, UNDECODED) for column in tally.table.columns]
        tally.mark(reduce(pc.or_kleene, marked), UNDECODED_REASON)
    _check_unbound_fields(tally)
    if dropped := tally.fates.keys() - tally.absent:
        positions = [tally.position(record) for record in dropped]
        tally.table = tally.table.filter(pc.invert(among(len(tally.table), positions)))
    return _numbered(tally, _columns(tally))


def _is_empty(tally: Tally, index: int) -> pa.ChunkedArray:
    column = tally.table.column(index)
    if tally.layout.width == 1 and tally.dialect.null_string is None:
        return column.is_null()
    empty = pc.equal(column, NOTHING)
    return empty.fill_null(not tally.dialect.null_string) if empty.null_count else empty


def _check_unbound_fields(tally: Tally) -> None:
    """A value in a field that has no column is surplus."""
    bound = {index for _, index in tally.layout.columns}
    for index in range(tally.layout.width):
        if index in bound:
            continue
        has_value = pc.not_equal(tally.table.column(index), NOTHING)
        if not tally.config.allow_extra_columns:
            tally.mark(
                has_value,
                f"Field {index + 1} has a value and no column. "
                "Declare it in `columns`, or set `allow_extra_columns: true`.",
            )
        elif (position := pc.index(has_value, True).as_py()) >= 0:
            tally.warn_of_surplus(tally.record(position))


def _columns(tally: Tally) -> pa.Table:
    names, columns = [], []
    for name, index in tally.layout.columns:
        column = pa.nulls(len(tally.table), pa.string()) if index is None else tally.table.column(index)
        if index not in tally.layout.unnamed or pc.any(pc.not_equal(column, NOTHING)).as_py():
            names.append(name)
            columns.append(column)
    return pa.Table.from_arrays(columns, names, metadata={DELIMITER: tally.dialect.delimiter})


def _numbered(tally: Tally, table: pa.Table) -> Batch:
    block = tally.block
    runs = []
    # For each file, the first row and record of each run.
    starts: dict[int, list[tuple[int, int]]] = defaultdict(list)
    rejects = []
    record = piece = 0
    for stop in [*sorted(tally.fates), block.ends[-1]]:
        file = block.pieces[piece].file
        if stop > record:
            starts[file.number].append((file.rows + 1, record))
            runs.append((file.number, file.rows + 1, stop - record))
            file.rows += stop - record
        if reason := tally.fates.get(stop):
            file.rows += 1
            rejects.append(Reject(file.number, file.rows, *block.locate(stop), reason))
        piece += stop == block.ends[piece]
        record = stop + 1

    def locate(file: int, row: int) -> tuple[int, str]:
        first_row, first_record = starts[file][bisect_left(starts[file], (row + 1,)) - 1]
        return block.locate(first_record + row - first_row)

    return Batch(table, *numbering(runs), locate, rejects)
