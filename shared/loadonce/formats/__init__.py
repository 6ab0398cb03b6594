"""Turns files into batches of rows: undoes compression, finds each file's format, and calls its parser."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple, cast

import pyarrow.compute as pc

from loadonce.batch import Batch, Failed
from loadonce.config.parsers import CsvParser, Decoder, ParserConfig, TextParser
from loadonce.errors import BadFileError
from loadonce.formats import records
from loadonce.formats.base import Input, Parser
from loadonce.formats.decoders import Content, contents
from loadonce.redaction import redact

_LOG = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:(?P<w3c>(?=#(?:Version|Software|Fields|Date):)(?:#[^\r\n]*+[\r\n]++)*?#Fields:)"
    rb'|(?P<apache>(?:[^\n]*+\n)??[^\s,"]++ \S++ \S++ \[\d\d/\w{3}/\d{4}:[\d:]{8} [-+]\d{4}\] "))'
)
_ARCHIVE = "archive"


class _Opened(NamedTuple):
    kind: str
    number: int
    content: Content | Iterator[Content]


def read(
    inputs: Iterable[Input], parser: ParserConfig, decoders: list[Decoder] | None, threads: int
) -> Iterator[Batch | Failed]:
    """The rows of all inputs. Compression is told by each file's bytes, whatever `decoders` says."""
    parsers = _Parsers(parser)
    failures: list[Failed] = []
    for kind, run in groupby(_opened(inputs, parser, failures), key=lambda opened: opened.kind):
        if kind == _ARCHIVE:
            for _, number, members in run:
                yield from _read_members(number, cast(Iterator[Content], members), parsers, threads)
        else:
            like_files = (_input(number, cast(Content, content)) for _, number, content in run)
            yield from parsers[kind].parse(like_files, threads)
    yield from failures


def describe(sample: Input, parser: ParserConfig, decoders: list[Decoder] | None) -> dict[str, Any]:
    """The `decoders` and the `parser` options, without `columns`, that `read` finds for this file."""
    content = contents(sample.path, sample.stream)
    if not isinstance(content, Content):
        if (first := next(content, None)) is None:
            raise BadFileError("It is a zip archive with no files in it.")
        content = first
    found = _Parsers(parser)[_kind(content, parser)].describe(_input(sample.number, content))
    given = parser.model_dump(exclude_unset=True, exclude={"columns"})
    if given.get("type") is None:
        given.pop("type", None)
    return {"decoders": [{"type": kind} for kind in content.decoders], "parser": found | given}


def _opened(inputs: Iterable[Input], parser: ParserConfig, failures: list[Failed]) -> Iterator[_Opened]:
    """A file that cannot be opened is set aside, so that its neighbours still share a batch."""
    for number, path, stream in inputs:
        try:
            content = contents(path, stream)
        except BadFileError as error:
            failures.append(Failed(number, str(error)))
        else:
            yield _Opened(_kind(content, parser) if isinstance(content, Content) else _ARCHIVE, number, content)


def _input(number: int, content: Content) -> Input:
    return Input(number, content.path, content.stream)


def _kind(content: Content, parser: ParserConfig) -> str:
    if parser.type:
        return parser.type
    if kind := records.detect(content.path, content.head):
        return kind
    log = _LOG.match(content.head)
    return str(log.lastgroup) if log and not parser.delimiter else "csv"


class _Parsers(dict[str, Parser]):
    """Each format's parser, imported on first use."""

    def __init__(self, config: ParserConfig) -> None:
        self.config = config

    def __missing__(self, kind: str) -> Parser:
        parser: Parser
        if kind == "csv":
            from loadonce.formats.csv import Csv

            parser = Csv(cast(CsvParser, self.config))
        elif kind in ("w3c", "cloudfront", "apache", "nginx", "regex"):
            from loadonce.formats.logs import Regex, W3c

            parser = (W3c if kind in ("w3c", "cloudfront") else Regex)(cast(TextParser, self.config))
        else:
            parser = records.open_parser(cast(records.Kind, kind), self.config)
        self[kind] = parser
        return parser


def _read_members(number: int, members: Iterator[Content], parsers: _Parsers, threads: int) -> Iterator[Batch | Failed]:
    """An archive is one file: its rows are numbered straight through, and one bad member fails it."""
    rows = 0
    try:
        for member in members:
            name = redact(member.path.rpartition("/")[2])
            rows_before = rows
            for batch in parsers[_kind(member, parsers.config)].parse([_input(number, member)], threads):
                if isinstance(batch, Failed):
                    yield batch._replace(reason=f"In {name}: {batch.reason}")
                    return
                batch = _shifted(batch, rows_before, name)
                rows = max(rows, pc.max(batch.row).as_py() or 0, *(reject.row for reject in batch.rejects))
                yield batch
    except BadFileError as error:
        yield Failed(number, str(error))


def _shifted(batch: Batch, rows: int, member: str) -> Batch:
    return replace(
        batch,
        row=pc.add(batch.row, rows),
        locate=lambda file, row: batch.locate(file, row - rows),
        rejects=[
            reject._replace(row=reject.row + rows, reason=f"In {member}: {reject.reason}") for reject in batch.rejects
        ],
    )
