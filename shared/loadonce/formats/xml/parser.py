"""Turns XML records into rows: a column for each attribute and child, and JSON for what nests or repeats."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any
from xml.etree.ElementTree import Element, tostring

import pyarrow as pa

from loadonce.batch import Batch, Failed
from loadonce.columns import JSON_TEXT
from loadonce.config.columns import TypingOptions
from loadonce.errors import BadFileError
from loadonce.formats import limits, whole_tables
from loadonce.formats.base import Input
from loadonce.formats.xml import flat, record_path
from loadonce.formats.xml.document import Document, Excerpt, Record, attributes, check_depth, local

_SAMPLE_BYTES = 256 << 10
_CELLS_MAX = 2 << 20
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class XmlReader:
    def __init__(self, config: TypingOptions) -> None:
        self._columns = config.columns
        self._record_path: str | None = getattr(config, "record_path", None)

    def describe(self, sample: Input) -> dict[str, Any]:
        path = self._path(Document(sample.stream))
        given = self._record_path or ("/" + "/".join(path) if path[-1] else None)
        return {"type": "xml"} | ({"record_path": given} if given else {})

    def parse(self, inputs: Iterable[Input], threads: int) -> Iterator[Batch | Failed]:
        return whole_tables.batches(inputs, self._parts)

    def _path(self, document: Document) -> list[str]:
        if self._record_path:
            return [local(name) for name in self._record_path.strip("/").split("/")]
        while not document.finished and (document.size < _SAMPLE_BYTES or not len(document.top)):
            document.read()
            document.check_size()
        if len(document.top) and local(document.top[0].tag).lower() == "html":
            raise BadFileError("It is a web page, as a failed download leaves. Fetch it again, or set `record_path`.")
        return record_path.find(document.top[0]) if len(document.top) else [""]

    def _parts(self, source: Input) -> Iterator[whole_tables.Part]:
        document = Document(source.stream)
        path = self._path(document)
        given = self._record_path
        anywhere = given is not None and (given.startswith("//") or not given.startswith("/"))
        rows: list[dict[str, Any]] = []
        starts: list[int] = []
        due, found_any = _SAMPLE_BYTES, False
        while True:
            records = document.take(path, anywhere, all_values=not given)
            rows += map(_row, records)
            starts += [record.start for record in records]
            if document.finished or document.size >= due:
                yield from self._tables(rows, starts, document.release(), path[-1])
                nests = any(isinstance(value, dict | list) for row in rows[-1:] for value in row.values())
                rows, starts, found_any = [], [], found_any or bool(rows)
                for (table, offsets), excerpt in () if nests else document.skim(flat.read):
                    found_any = True
                    yield whole_tables.declared(table, self._columns), partial(_locate_flat, excerpt, offsets)
                due = document.size + limits.BLOCK_BYTES
            if document.finished:
                break
            document.read()
        if not found_any and document.passed_list:
            raise BadFileError(f"None of its elements is at the `record_path` {given}. It has {document.passed_list}.")

    def _tables(
        self, rows: list[dict[str, Any]], starts: list[int], excerpt: Excerpt, tag: str
    ) -> Iterator[whole_tables.Part]:
        names = list(dict.fromkeys(chain.from_iterable(rows)))
        whole_tables.check_width(len(names))
        step = _CELLS_MAX // max(len(names), 1)
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            columns = [_column(name, [row.get(name) for row in some]) for name in names]
            table = pa.Table.from_arrays([c for _, c in columns], schema=pa.schema(f for f, _ in columns))
            if not columns:
                table = pa.table({tag: pa.nulls(len(some))})
            yield whole_tables.declared(table, self._columns), partial(_locate, excerpt, starts[start : start + step])


def _row(record: Record) -> dict[str, Any]:
    element = record.element
    row: dict[str, Any] = dict(record.context)
    if element.keys():
        for name, value in attributes(element).items():
            _add(row, local(name), value)
    # Most records are plain fields, which need no closer look.
    fields = {local(f.tag): f.text for f in element if not (len(f) or f.keys() or (f.tail and f.tail.strip()))}
    if len(fields) == len(element) and not (element.text or "").strip() and row.keys().isdisjoint(fields):
        return row | fields if row else fields
    if not len(element) or _is_mixed(element):
        _add(row, local(element.tag), _inner(element))
        return row
    for child in element:
        name = local(child.tag)
        if len(child):
            _add(row, name, _value(child, 1))
        else:
            _add(row, name, child.text)
            for key, value in attributes(child).items():
                _add(row, f"{name}_{local(key)}", value)
    return row


def _add(fields: dict[str, Any], name: str, value: Any) -> None:
    if name not in fields:
        fields[name] = value
    elif isinstance(fields[name], list):
        fields[name].append(value)
    else:
        fields[name] = [fields[name], value]


def _is_mixed(element: Element) -> bool:
    return bool((element.text or "").strip()) or any((child.tail or "").strip() for child in element)


def _inner(element: Element) -> str | None:
    """Text with markup in it stays markup, since its order is its meaning."""
    if not len(element):
        return element.text
    level, depth = [element], 0
    while level := [child for parent in level for child in parent]:
        check_depth(depth := depth + 1)
    return tostring(element, encoding="unicode").partition(">")[2].rpartition("</")[0]


def _value(element: Element, depth: int) -> Any:
    check_depth(depth)
    fields: dict[str, Any] = {f"@{local(name)}": value for name, value in attributes(element).items()}
    if not len(element) or _is_mixed(element):
        return fields | {"#text": _inner(element)} if fields else _inner(element)
    for child in element:
        _add(fields, local(child.tag), _value(child, depth + 1))
    return fields


def _column(name: str, values: list[Any]) -> tuple[pa.Field, pa.StringArray]:
    kinds = set(map(type, values)) - {type(None)}
    if kinds - {str}:
        values = [value if value is None or isinstance(value, str) else _to_json(value) for value in values]
    mark = JSON_TEXT if kinds and str not in kinds else None
    return pa.field(name, pa.string(), metadata=mark), pa.array(values, pa.string())


def _locate_flat(excerpt: Excerpt, offsets: pa.Int32Array, position: int) -> tuple[int, str]:
    return _locate(excerpt, [excerpt.start + offsets[position].as_py()], 0)


def _locate(excerpt: Excerpt, starts: list[int], position: int) -> tuple[int, str]:
    return excerpt.line_at(starts[position]), excerpt.element_at(starts[position])
