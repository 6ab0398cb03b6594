"""Line logs: a regular expression with named groups, and the web servers' own formats."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from loadonce import bytewise
from loadonce.batch import Batch, Failed
from loadonce.columns import name_key
from loadonce.config.parsers import CsvParser, RegexParser, TextParser
from loadonce.errors import BadFileError, ConfigError
from loadonce.formats import access_log, limits, text
from loadonce.formats.base import Input
from loadonce.formats.csv import Csv
from loadonce.formats.csv.blocks import File, Piece
from loadonce.formats.csv.dialect import Dialect
from loadonce.formats.csv.layout import bind, holds_declared_names
from loadonce.formats.text import Chunk
from loadonce.parallel import ordered_map

_LINES_MAX = 200_000
_NULL = pa.scalar(None, pa.string())
_FIELDS_LINE = re.compile(rb"#Fields:(?<![^\r\n]#Fields:)([^\r\n]*)")


class W3c(Csv):
    """Delimited text whose columns are named, perhaps more than once, by a `#Fields` line."""

    def __init__(self, config: TextParser) -> None:
        super().__init__(
            CsvParser(
                charset=config.charset,
                columns=config.columns,
                escape=None,
                comment_line_marker="#",
                allow_optional_columns=False,
                skip_closing_notes=False,
            )
        )

    def describe(self, sample: Input) -> dict[str, Any]:
        return {"type": "cloudfront" if b"x-edge-location" in sample.stream.read(4096) else "w3c"}

    def _pieces(self, file: File, chunks: Iterator[Chunk]) -> Iterator[Piece]:
        names: list[str] = []
        for chunk in chunks:
            line = chunk.line
            for index, part in enumerate(_FIELDS_LINE.split(chunk.utf8())):
                if index % 2:
                    names = part.decode().split()
                    continue
                lines = text.count_lines(part)
                first_row = re.search(rb"(?m)^[^#\r\n].*", part)
                if first_row and not names:
                    raise BadFileError("It has rows before any #Fields line. Set `type: csv` to read it.")
                if names:
                    tabs = not first_row or b"\t" in first_row[0]
                    dialect = Dialect("\t" if tabs else " ", None if tabs else '"', comment="#", null_string="-")
                    layout = bind(self._config, dialect, names, [], b"")
                    # The end of the #Fields line would be an empty row, and cost a copy of the block.
                    body = part.removeprefix(b"\r").removeprefix(b"\n") if index else part
                    section = Chunk(body, line + bool(index), lines, True, "utf-8", chunk.charset, chunk.damaged)
                    yield from self._cut(file, layout, [section])
                line += lines


class _Lines(NamedTuple):
    file: File
    data: bytes
    line: int
    damaged: bool


class Regex:
    def __init__(self, config: TextParser) -> None:
        self._config = config
        self._built_in = not isinstance(config, RegexParser)
        self._pattern = _only_named_groups(config.pattern) if isinstance(config, RegexParser) else access_log.PATTERN
        try:
            self._groups: list[str] = pc.extract_regex(pa.array([""]), self._pattern).type.names
        except pa.ArrowInvalid as error:
            raise ConfigError(f"parser.pattern is not an RE2 expression: {error}") from None
        if not self._groups:
            raise ConfigError("parser.pattern needs a named group for each column, as in (?P<level>\\w+).")
        self._columns = self._bind()

    def _bind(self) -> list[tuple[str, str]]:
        declared = [column.name for column in self._config.columns or ()]
        groups = {name_key(group): group for group in self._groups}
        if holds_declared_names(self._groups, self._config) and len(declared) <= len(groups):
            return [(name, groups[name_key(name)]) for name in declared]
        if declared and len(declared) != len(self._groups):
            raise ConfigError(f"parser.columns must be among the log's fields: {', '.join(self._groups)}.")
        return list(zip(declared or self._groups, self._groups, strict=True))

    def describe(self, sample: Input) -> dict[str, Any]:
        return {"type": "apache" if self._built_in else "regex"}

    def parse(self, inputs: Iterable[Input], threads: int) -> Iterator[Batch | Failed]:
        for matched in ordered_map(self._match, self._runs(inputs), threads):
            yield matched if isinstance(matched, Failed) else self._batch(*matched)

    def _runs(self, inputs: Iterable[Input]) -> Iterator[list[_Lines] | Failed]:
        run: list[_Lines] = []
        size = 0
        for number, path, stream in inputs:
            file = File(number, path)
            try:
                chunks = text.chunks(stream, self._config.charset)
                for chunk in chain.from_iterable(whole.split(_LINES_MAX) for whole in chunks):
                    run.append(_Lines(file, chunk.utf8(), chunk.line, chunk.damaged))
                    size += max(len(chunk.data), chunk.lines * limits.BLOCK_BYTES // _LINES_MAX)
                    if size >= limits.BLOCK_BYTES or not chunk.last:
                        yield run
                        run, size = [], 0
            except BadFileError as error:
                run = [lines for lines in run if lines.file is not file]
                yield Failed(number, str(error))
        if run:
            yield run

    def _match(self, run: list[_Lines] | Failed) -> tuple[list[_Lines], pa.Array, pa.Array] | Failed:
        if isinstance(run, Failed):
            return run
        lines = _split_lines([part.data for part in run])
        if self._built_in:
            return run, lines, access_log.extract(lines.values)
        return run, lines, pc.extract_regex(lines.values, self._pattern)

    def _batch(self, run: list[_Lines], lines: pa.ListArray, groups: pa.StructArray) -> Batch:
        is_row = pc.and_not(pc.not_equal(lines.values, ""), pc.ascii_is_space(lines.values))
        places = pc.indices_nonzero(is_row)
        offsets = lines.offsets.to_pylist()
        counts = [is_row[start:end].true_count for start, end in pairwise(offsets)]
        files, rows, starts = [], [], {}
        for part, count, position in zip(run, counts, accumulate(counts, initial=0), strict=False):
            files.append(pa.repeat(pa.scalar(part.file.number, pa.int32()), count))
            rows.append(pa.arange(part.file.rows + 1, part.file.rows + 1 + count))
            starts[part.file.number] = position - part.file.rows - 1
            part.file.rows += count

        def locate(file: int, row: int) -> tuple[int, str]:
            place = places[starts[file] + row].as_py()
            part = bisect_right(offsets, place) - 1
            return run[part].line + place - offsets[part], text.readable(lines.values[place].as_py().encode())

        if is_row.false_count:
            groups = groups.filter(is_row)
        bad = dict.fromkeys(pc.indices_nonzero(groups.is_null()).to_pylist(), self._mismatch())
        if any(part.damaged for part in run):
            undecoded = pc.match_substring(lines.values.filter(is_row), text.UNDECODED)
            bad |= dict.fromkeys(pc.indices_nonzero(undecoded).to_pylist(), text.UNDECODED_REASON)
        batch = Batch(self._table(groups), pa.concat_arrays(files), pa.concat_arrays(rows), locate)
        return batch.reject(list(bad), list(bad.values()))

    def _mismatch(self) -> str:
        if self._built_in:
            return "It is not in the common or combined log format. For another, use `type: regex`."
        return "It does not match `pattern`."

    def _table(self, groups: pa.StructArray) -> pa.Table:
        nothing = pa.array(["", "-"] if self._built_in else [""])
        columns = {}
        for name, group in self._columns:
            values = groups.field(group)
            short = pc.min(pc.binary_length(values)).as_py() in (0, 1)
            columns[name] = pc.if_else(pc.is_in(values, nothing), _NULL, values) if short else values
        if self._built_in and not self._config.columns and columns["extra"].null_count == len(groups):
            del columns["extra"]
        return pa.table(columns)


def _split_lines(parts: list[bytes]) -> pa.ListArray:
    """What `splitlines` gives for each part."""
    parts = [part.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in part else part for part in parts]
    parts = [part + b"\n" if part and not part.endswith(b"\n") else part for part in parts]
    lines = bytewise.split(b"".join(parts), b"\n")[:-1].view(pa.string())
    starts = accumulate((bytewise.count(part, b"\n") for part in parts[:-1]), initial=0)
    return pa.ListArray.from_arrays([*starts, len(lines)], lines)


def _only_named_groups(pattern: str) -> str:
    """Arrow refuses a group without a name, so each becomes one that captures nothing."""
    tokens = r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\((?!\?)"
    return re.sub(tokens, lambda token: "(?:" if token[0] == "(" else token[0], pattern)
