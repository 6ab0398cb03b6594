"""`in.parser` and `in.decoders`."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from loadonce.config.base import ByType, Section
from loadonce.config.charsets import Charset
from loadonce.config.columns import TypingOptions
from loadonce.config.record_parsers import JsonParser, ParquetParser, XlsxParser, XmlParser


def _one_character(text: str) -> str:
    if not re.fullmatch(r"[!-~]?", text):
        raise ValueError("use one ASCII character, or null for none")
    return text


_Character = Annotated[str, AfterValidator(_one_character)]
_LineEnd = Literal["CRLF", "LF", "CR"]


class Decoder(Section):
    type: Literal["gzip", "bzip2", "zstd", "xz", "zip"]
    """The compression. It is recognised from each file's first bytes, so this is optional."""


class TextParser(TypingOptions):
    """What the parsers of lines of text share."""

    charset: Charset | None = None
    """A Java or IANA name, decoded strictly. Unset, each file's charset is detected."""
    newline: _LineEnd | None = None
    """Accepted and not used: a line break inside a value stays as the file has it."""


class CsvParser(TextParser):
    type: Literal["csv"] | None = None
    """Unset, each file's format is detected."""
    delimiter: Annotated[str, Field(min_length=1)] | None = None
    """What separates fields: one character or several. Unset, it is guessed."""
    quote: _Character | None = '"'
    """The quote character, or null for none. Unset, it is guessed."""
    escape: _Character | None = "\\"
    """Inside quotes, makes a following quote or escape literal; null for none. Unset, it is guessed."""
    skip_header_lines: Annotated[int, Field(ge=0)] | None = None
    """The number of physical lines above the data. Unset, it is guessed."""
    header_line: bool | None = None
    """The older spelling of `skip_header_lines`: true is 1, false is 0."""
    null_string: str | None = None
    """The text, quoted or not, that means null. Unset, an empty unquoted field does."""
    trim_if_not_quoted: bool | None = None
    """Remove spaces around unquoted fields and before an opening quote. Unset, it is guessed."""
    quotes_in_quoted_fields: Literal[
        "ACCEPT_ONLY_RFC4180_ESCAPED", "ACCEPT_STRAY_QUOTES_ASSUMING_NO_DELIMITERS_IN_FIELDS"
    ] = "ACCEPT_ONLY_RFC4180_ESCAPED"
    """With the second choice, a quote closes its field only before a delimiter or a line end."""
    max_quoted_size_limit: int | None = None
    """Accepted and not used: a value may be as long as a row, 16 MiB."""
    comment_line_marker: str | None = None
    """Rows that start with this text are skipped; null for none. Unset, it is guessed."""
    allow_optional_columns: bool | None = None
    """Missing trailing fields are null; if false, their row is rejected. Unset, it is guessed."""
    allow_extra_columns: bool = False
    """Surplus fields are dropped, with a warning; if false, their row is rejected."""
    skip_closing_notes: bool | None = None
    """Skip notes and a totals row under the table, and repeats of its header. Unset, it is guessed."""
    line_delimiter_recognized: _LineEnd | None = None
    """The only line end that ends a row. Unset, all three do."""

    @property
    def spelled_out(self) -> bool:
        """With `type` and `columns`, unset options take Embulk's defaults in place of a guess."""
        return self.type == "csv" and bool(self.columns)

    @property
    def accepts_stray_quotes(self) -> bool:
        return self.quotes_in_quoted_fields != "ACCEPT_ONLY_RFC4180_ESCAPED"

    @property
    def lines_to_skip(self) -> int | None:
        return self.skip_header_lines if self.header_line is None else int(self.header_line)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.header_line is not None and self.skip_header_lines:
            raise ValueError("header_line and skip_header_lines say the same thing: remove header_line")
        if self.accepts_stray_quotes and self.trim_if_not_quoted:
            raise ValueError("trim_if_not_quoted cannot be combined with accepting stray quotes")
        quote = "" if self.quote is None else self.quote or '"'
        if set(self.delimiter or "") & {"\r", "\n", quote}:
            raise ValueError("delimiter cannot hold a line end or the quote character")
        return self


class LogParser(TextParser):
    type: Literal["apache", "nginx", "w3c", "cloudfront"]
    """The common or combined access log, or a log whose `#Fields` line names its columns."""


class RegexParser(TextParser):
    type: Literal["regex"]
    """One row for each line, with a column for each named group."""
    pattern: str
    """An RE2 expression with named groups, `(?P<name>...)`. A line that it does not match is rejected."""


ParserConfig = Annotated[
    CsvParser | JsonParser | XmlParser | ParquetParser | XlsxParser | RegexParser | LogParser, ByType("csv")
]
