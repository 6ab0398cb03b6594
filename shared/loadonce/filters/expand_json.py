"""`expand_json`: typed columns from the values inside a JSON column."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.batch import Batch
from loadonce.columns import convert
from loadonce.config.columns import Column, TypingOptions
from loadonce.config.filters import ExpandJsonFilter
from loadonce.errors import ConfigError
from loadonce.filters.tables import Columns, assemble, columns_of, reject, require
from loadonce.jsontext import grammar
from loadonce.jsontext.values import Step, only, repeated_key, select, shape_of, to_column

_STEP = re.compile(
    r"""\.*\[\s*(?:'(?P<single>[^']*)'|"(?P<double>[^"]*)"|(?P<index>-?\d{1,9})|\*)\s*\]|\.(?P<key>[^.\[\]*()]+)"""
)


class ExpandJson:
    def __init__(self, config: ExpandJsonFilter) -> None:
        self._config = config
        self._paths = [_steps(config.root, column.name) for column in config.expanded_columns]
        self._options = TypingOptions(
            default_timezone=config.default_timezone,
            default_timestamp_format=config.default_timestamp_format,
            default_date=config.default_date,
        )

    def __call__(self, batch: Batch, paths: Sequence[str]) -> Batch:
        config, columns = self._config, columns_of(batch.table)
        place = require(config.json_column_name, batch.table.column_names, "expand_json")
        field, documents = columns[place]
        found, misfits = values_at(field, documents.combine_chunks(), self._paths)
        expanded: Columns = []
        for column, raw in zip(config.expanded_columns, found, strict=True):
            field, values = to_column(column.name, raw, column.type)
            if column.type != "json":
                field, values, failed = convert(values, column, self._options)
                misfits = failed | misfits
            expanded.append((field, values))
        columns[place + config.keep_expanding_json_column : place + 1] = expanded
        return reject(batch.with_table(assemble(columns)), misfits)


def _steps(root: str, name: str) -> list[Step]:
    path = root.removeprefix("$").removesuffix(".") + "." + name.removeprefix("$.")
    steps: list[Step] = []
    at = 0
    while at < len(path):
        if not (step := _STEP.match(path, at)):
            raise ConfigError(
                f"The expand_json filter cannot follow the path ${path}. It takes keys (a.b or ['a b']), "
                "indexes ([0] or [-1]) and [*]. For more, use json_extract in a sql filter."
            )
        keys = [key for key in step.group("single", "double", "key") if key is not None]
        steps.append(int(step["index"]) if step["index"] else next(iter(keys), None))
        at = step.end()
    return steps


def values_at(
    field: pa.Field, documents: pa.Array, paths: Sequence[Sequence[Step]]
) -> tuple[list[pa.BinaryArray], dict[int, str]]:
    """The JSON at each path of each document, and the reasons for the documents that cannot be read."""
    if documents.type != pa.string():
        documents = convert(documents, Column(name=field.name, type="json"), TypingOptions()).values
    texts = pc.ascii_trim(documents.fill_null(""), " \t\r\n").view(pa.binary())
    texts = pc.if_else(pc.equal(texts, b""), b"null", texts)
    shaped = shape_of(texts)
    odd = pc.invert(grammar.well_formed(texts, shaped.fits if shaped else None))
    problems: dict[int, str] = {}
    mended = []
    for position, raw in zip(pc.indices_nonzero(odd).to_pylist(), texts.filter(odd).to_pylist(), strict=True):
        try:
            text = raw.decode()
            if (end := grammar.decode_end(text, 0)) < len(text):
                raise ValueError(f"more text follows the value at character {end + 1}")
            mended.append(grammar.strict(text))
        except ValueError as error:
            problems[position] = f"column {field.name} is not valid JSON: {error}"
            mended.append(b"null")
    texts = pc.replace_with_mask(texts, odd, pa.array(mended, pa.binary())) if mended else texts
    if shaped:
        shaped.add(only(texts, "{"))
    found, repeated = select(texts, paths, shaped)
    return found, problems | {place: f"column {field.name}: {repeated_key(key)}" for place, key in repeated.items()}
