"""Reads JSON files in blocks, on threads, and numbers their rows and lines."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.batch import Batch, Failed, numbering, rows_by_file
from loadonce.config.columns import TypingOptions
from loadonce.config.record_parsers import JsonParser
from loadonce.errors import BadFileError
from loadonce.formats import limits
from loadonce.formats.base import Input
from loadonce.formats.json import framing, splitting
from loadonce.formats.json.cleaning import column
from loadonce.formats.json.framing import Piece
from loadonce.formats.json.table import MixedSpellingsError, Rows, Tabulator
from loadonce.parallel import ordered_map


class _Parsed(NamedTuple):
    rows: Iterable[Rows]
    line_ends: dict[int, int]
    """How many lines of each file the block held."""


class JsonReader:
    def __init__(self, config: TypingOptions) -> None:
        self._config = (
            config
            if isinstance(config, JsonParser)
            else JsonParser.model_construct(
                columns=config.columns, charset=getattr(config, "charset", None), columns_from_keys=True
            )
        )
        self._tabulator = Tabulator(self._config, getattr(config, "mark_absent", False))

    def describe(self, sample: Input) -> dict[str, Any]:
        options = {"root", "flatten_json_array", "invalid_string_escapes", "columns_from_keys", "charset"}
        return {"type": "json", **self._config.model_dump(include=options, exclude_defaults=True)}

    def parse(self, inputs: Iterable[Input], threads: int) -> Iterator[Batch | Failed]:
        rows_before: Counter[int] = Counter()
        lines_before: Counter[int] = Counter()
        failed: set[int] = set()
        for results in ordered_map(self._parse_block, self._blocks(inputs, failed), threads):
            for result in results:
                if isinstance(result, Failed):
                    if result.file not in failed:
                        yield result
                    failed.add(result.file)
                    continue
                if not result.line_ends.keys() <= failed:
                    for rows in result.rows:
                        batch = _batch(rows, rows_before, lines_before)
                        if late := failed.intersection(result.line_ends):
                            batch = batch.keep(pc.invert(pc.is_in(batch.file, pa.array(late, pa.int32()))))
                        yield batch
                lines_before.update(result.line_ends)

    def _blocks(self, inputs: Iterable[Input], failed: set[int]) -> Iterator[list[Piece] | Failed]:
        """Pieces of one kind, a file at most once in each block."""
        block: list[Piece] = []
        size = 0
        for number, _, stream in inputs:
            try:
                for piece in framing.pieces(number, stream, self._config):
                    if number in failed:
                        break
                    if block and not _may_follow(block[-1], piece):
                        yield block
                        block, size = [], 0
                    block.append(piece)
                    size += len(piece.data)
                    if size >= limits.BLOCK_BYTES * 3 // 4:
                        yield block
                        block, size = [], 0
            except BadFileError as error:
                block = [piece for piece in block if piece.file != number]
                yield Failed(number, str(error))
        if block:
            yield block

    def _parse_block(self, block: list[Piece] | Failed) -> list[_Parsed | Failed]:
        if isinstance(block, Failed):
            return [block]
        shaped = None
        if block[0].ends is None:
            data = b"".join(piece.data for piece in block)
            shaped = self._tabulator.regular_lines(data, sum(piece.lines for piece in block))
            records, counts = splitting.line_records(block, shaped.texts if shaped else data)
        else:
            records, counts = splitting.value_records(block, " \t\r\n," if self._config.root else " \t\r\n,[]")
        try:
            rows = self._tabulator.rows(records, block[0].at_root, shaped)
        except (BadFileError, MixedSpellingsError) as error:
            if len(block) == 1:
                return [Failed(block[0].file, str(error))]
            return [result for piece in block for result in self._parse_block([piece])]
        return [_Parsed(rows, {piece.file: count for piece, count in zip(block, counts, strict=True)})]


def _may_follow(last: Piece, piece: Piece) -> bool:
    return last.file != piece.file and (last.ends is None, last.at_root) == (
        piece.ends is None,
        piece.at_root,
    )


def _batch(rows: Rows, rows_before: Counter[int], lines_before: Counter[int]) -> Batch:
    file, line, text = (column(rows.records, name) for name in ("file", "line", "text"))
    shifts: dict[int, int] = {}
    runs, start = [], 0
    for number, count in rows_by_file(file).items():
        runs.append((number, rows_before[number] + 1, count))
        shifts[number] = rows_before[number] + 1 - start
        rows_before[number] += count
        start += count
    first_lines = {number: lines_before[number] for number in shifts}

    def locate(number: int, row: int) -> tuple[int, str]:
        position = row - shifts[number]
        raw = text[position].as_py().rstrip(b" \t\r\n")
        return first_lines[number] + line[position].as_py(), raw.decode(errors="backslashreplace")

    batch = Batch(rows.table, *numbering(runs), locate)
    positions = sorted(rows.problems)
    return batch.reject(positions, [rows.problems[position] for position in positions])
