"""Streams an XML file into a tree, and takes the finished records out of it as it grows."""

import codecs
import re
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import BinaryIO, NamedTuple, NoReturn, TypeVar
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from loadonce import bytewise
from loadonce.config.charsets import python_charset
from loadonce.errors import BadFileError
from loadonce.formats import limits

# Elements that are dropped soon after they are made cost the garbage collector little.
_CHUNK_BYTES = 16 << 10
_SEARCHED_BYTES = 256 << 10
_ELEMENTS_MAX = 500_000
_DECLARED = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)""")
_TAG = re.compile(rb"""(?s)<!--.*?-->|<!\[CDATA\[.*?]]>|<\?.*?\?>|(?P<tag><(?:[^>"']++|"[^"]*+"|'[^']*+')++>)""")
_EXTERNAL_DTD = re.compile(
    r"""(?s)\A((?>\s|<\?.*?\?>|<!--.*?-->)*+<!DOCTYPE\s+\S+)(\s+(?:SYSTEM|PUBLIC)(?:\s*"[^"]*"|\s*'[^']*')+)"""
)
_Rows = TypeVar("_Rows")


class Record(NamedTuple):
    element: Element
    start: int
    """Its offset in the file's text."""
    context: dict[str, str]
    """The attributes of the elements around it."""


@dataclass(frozen=True)
class Excerpt:
    """A stretch of the file's text, kept to show the records that are rejected."""

    data: bytes
    start: int
    line: int

    @cached_property
    def _line_ends(self) -> list[int]:
        return [found.end() for found in re.finditer(b"\n", self.data)]

    def line_at(self, offset: int) -> int:
        return self.line + bisect_right(self._line_ends, offset - self.start)

    def element_at(self, offset: int) -> str:
        depth, start = 0, offset - self.start
        for tag in _TAG.finditer(self.data, start):
            if tag["tag"]:
                depth += -1 if tag[0].startswith(b"</") else not tag[0].endswith(b"/>")
                if not depth:
                    break
        return self.data[start : tag.end()].decode()


@lru_cache(maxsize=4096)
def local(name: str) -> str:
    return name.rpartition(":")[2]


def is_data(attribute: str) -> bool:
    """The others are XML's own bookkeeping."""
    return not attribute.startswith(("xmlns", "xsi:"))


def attributes(element: Element) -> dict[str, str]:
    return {name: value for name, value in element.items() if is_data(name)}


def _refuse_entities(*_: object) -> NoReturn:
    raise BadFileError("Its DTD declares an entity. Entities are not read: expand them first.")


class Document:
    def __init__(self, stream: BinaryIO) -> None:
        self._texts = map(str.encode, filter(None, _texts(stream)))
        self._put_back: deque[bytes] = deque()
        self.finished = False
        self.passed_list = ""
        """The path of the first element like a record that was passed over."""
        self.size = 0
        """The bytes read so far."""
        self._parser = parser = expat.ParserCreate("utf-8")
        self._excerpt = Excerpt(b"", 0, 1)
        self._fed: list[bytes] = []
        self._unfinished = 0
        """Where the text starts that no finished record holds."""
        self._last: Record | None = None
        """The record that starts there."""
        self._has_typed_attributes = False
        parser.buffer_text = True
        parser.specified_attributes = True
        parser.EntityDeclHandler = parser.NotStandaloneHandler = _refuse_entities
        parser.AttlistDeclHandler = lambda *_: setattr(self, "_has_typed_attributes", True)
        self._start_tree([])

    def _start_tree(self, still_open: list[Element]) -> None:
        builder, parser = TreeBuilder(), self._parser
        self.top = builder.start("", {})
        """Holds the root element, with what has been read of it and not yet taken."""
        open_element = builder.start
        self._starts = starts = {open_element(each.tag, each.attrib): self._unfinished for each in still_open}

        def start(tag: str, given: dict[str, str]) -> None:
            starts[open_element(tag, given)] = parser.CurrentByteIndex

        parser.StartElementHandler = start
        parser.EndElementHandler = builder.end
        parser.CharacterDataHandler = builder.data

    def _more(self, size: int) -> list[bytes]:
        found: list[bytes] = []
        while size > 0 and (text := self._put_back.popleft() if self._put_back else next(self._texts, b"")):
            found.append(text)
            size -= len(text)
        return found

    def _parse(self, data: bytes) -> None:
        self.size += len(data)
        try:
            if self.size:
                self._parser.Parse(data, self.finished)
        except expat.ExpatError as error:
            raise BadFileError(f"It is not well-formed XML: {error}.") from None

    def read(self) -> None:
        """Adds some more of the file to the tree: more inside a long record, which expat may scan anew."""
        data = b"".join(self._more(max(1, (self.size - self._unfinished) // 4)))
        self.finished = not data
        self._fed.append(data)
        self._parse(data)
        element, depth = self.top, 0
        while len(element):
            element, depth = element[-1], depth + 1
            check_depth(depth)

    def skim(self, read: Callable[[bytes, str, dict[str, str]], _Rows | None]) -> Iterator[tuple[_Rows, Excerpt]]:
        """Blocks of records that `read` can take as text. Expat checks them, and builds nothing. Follows `release`."""
        record = self._last
        if not record or self._has_typed_attributes:
            return
        around = [self.top[0]]
        while around[-1] is not record.element:
            around.append(around[-1][-1])
        while around[1:]:
            begun, texts = self._excerpt, self._more(limits.BLOCK_BYTES)
            data = b"".join([begun.data, *texts])
            end = max(data.rfind(f"<{record.element.tag}{after}".encode(), -_SEARCHED_BYTES) for after in "> \r\n")
            # Given less than it already has of a tag, expat may put it off until its next call.
            rows = read(data[:end], local(record.element.tag), record.context) if end > 2 * len(begun.data) else None
            if rows is None:
                self._put_back.extendleft(reversed(texts))
                return
            parser = self._parser
            parser.StartElementHandler = parser.EndElementHandler = parser.CharacterDataHandler = None
            self._parse(data[len(begun.data) : end])
            self._put_back.appendleft(data[end:])
            self._excerpt = Excerpt(b"", self.size, begun.line + bytewise.count(memoryview(data)[:end], b"\n"))
            self._unfinished = self.size
            self._start_tree(around[:-1])
            yield rows, replace(begun, data=data)

    def release(self) -> Excerpt:
        """The text of the records taken since the last call."""
        excerpt = replace(self._excerpt, data=b"".join([self._excerpt.data, *self._fed]))
        rest = excerpt.data[self._unfinished - excerpt.start :]
        line = excerpt.line + excerpt.data.count(b"\n", 0, self._unfinished - excerpt.start)
        self._excerpt, self._fed = Excerpt(rest, self._unfinished, line), []
        return excerpt

    def take(self, path: list[str], anywhere: bool, all_values: bool) -> list[Record]:
        """The finished records. With `all_values`, a value outside of them is an error."""
        records: list[Record] = []
        starts, self._last = self._starts, None
        unfinished = next(reversed(starts.values()), 0)

        def walk(parent: Element, above: list[str], context: dict[str, str], growing: bool) -> None:
            nonlocal unfinished
            check_depth(len(above))
            last = parent[-1] if growing and len(parent) else None
            at_level = (above[max(0, len(above) - len(path) + 1) :] if anywhere else above) == path[:-1]
            for child in parent:
                name = local(child.tag)
                if at_level and name == path[-1]:
                    if child is last:
                        unfinished = starts[child]
                        self._last = Record(child, unfinished, context)
                    else:
                        records.append(Record(child, starts[child], context))
                    continue
                own = {f"{name}_{local(key)}": value for key, value in attributes(child).items()}
                trail = [*above, name]
                aside = trail != path[: len(trail)]
                if all_values and ((child.text or "").strip() or (own and aside)):
                    raise BadFileError(
                        f"/{'/'.join(trail)} holds a value outside the records. "
                        f"Set `record_path: /{'/'.join(path)}` to load those alone."
                    )
                if above and aside and not self.passed_list and (len(child) or own):
                    self.passed_list = "/" + "/".join(trail)
                walk(child, trail, context | own, child is last)
            del parent[: len(parent) - (last is not None)]

        walk(self.top, [], {}, not self.finished)
        if unfinished > self._unfinished:
            self._unfinished = unfinished
            kept = {element: starts[element] for root in self.top for element in root.iter()}
            starts.clear()
            starts.update(kept)
        self.check_size()
        return records

    def check_size(self) -> None:
        if self.size - self._unfinished > limits.ROW_BYTES_MAX or len(self._starts) > _ELEMENTS_MAX:
            raise BadFileError(
                f"An XML record is over the limit of {limits.ROW_BYTES_MAX >> 20} MB or {_ELEMENTS_MAX:,} "
                "elements. Set `record_path` to the elements that are rows."
            )


def check_depth(depth: int) -> None:
    if depth > limits.NESTING_MAX:
        raise BadFileError(f"Its XML is nested more than the limit of {limits.NESTING_MAX} levels deep.")


def _texts(stream: BinaryIO) -> Iterator[str]:
    """Expat itself reads no multi-byte encoding but Unicode's."""
    chunk = stream.read(_CHUNK_BYTES)
    declared = _DECLARED.match(chunk.lstrip())
    charset = declared[1].decode() if declared else "utf-8"
    if chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        charset = "utf-16"
    elif charset.lower().startswith("utf-16"):
        charset = "utf-8"  # .NET's StringWriter declares UTF-16 whatever the file is then saved as.
    try:
        decoder = codecs.getincrementaldecoder(python_charset(charset))()
        start = decoder.decode(chunk).removeprefix("\ufeff").lstrip()
        # Given a DTD that it has not read, expat drops an unknown entity from an attribute in silence.
        yield _EXTERNAL_DTD.sub(lambda found: found[1] + "\n" * found[2].count("\n"), start, 1)
        while chunk := stream.read(_CHUNK_BYTES):
            yield decoder.decode(chunk)
        decoder.decode(b"", final=True)
    except ValueError as error:
        raise BadFileError(
            f"It cannot be read as {charset} ({error}). Its XML declaration must name its encoding."
        ) from None
