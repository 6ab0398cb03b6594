"""Writes down what a run with no settings would find, as a config to edit."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import ValidationError

from loadonce import formats
from loadonce.batch import Failed
from loadonce.columns import declare, header_of
from loadonce.config.loading import is_config_path, read_config_text
from loadonce.config.pipeline import PipelineConfig
from loadonce.config.templates import unexpanded
from loadonce.config.urls import source_options
from loadonce.config.writing import escaped, to_yaml, with_guesses, without_secrets
from loadonce.engine.operations.definitions import Options
from loadonce.engine.references import Reference, pipeline_to_run
from loadonce.engine.sampling import Sample, Sampler
from loadonce.errors import ConfigError, LoadonceError


@dataclass(frozen=True)
class GuessResult:
    config: dict[str, Any]
    """The seed with the guesses added. A secret that the seed spelled out is a `${secret:...}` here."""
    files: list[str]
    """Those that were sampled."""
    notes: list[str]
    _with_secrets: dict[str, Any] = field(repr=False)

    @property
    def yaml(self) -> str:
        return to_yaml(self.config)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a config that runs as it is. If it holds a secret, only its owner may read it."""
        file = Path(path)
        try:
            if self._with_secrets != self.config:
                file.touch(0o600)
                file.chmod(0o600)
            file.write_text(to_yaml(self._with_secrets), encoding="utf-8")
        except OSError as error:
            raise ConfigError(f"Cannot write {path}: {error.strerror}.") from error


def guess(seed: Reference, *, variables: Mapping[str, str] | None = None) -> GuessResult:
    """Complete a config, or write one for a folder, file, glob or URL, from samples of its files."""
    with pipeline_to_run(seed, None, Options(variables or {})) as pipeline:
        config, sampler = pipeline.config, Sampler(pipeline)
        plain = config.model_copy(update={"filters": []})
        sample = sampler.read(plain)
        notes = [f"{path} was left out: {reason}" for path, reason in sample.failures.items()]
        is_unread = not sample.schema and bool(notes)
        if is_unread and not sample.has_unclear_header:
            raise LoadonceError(f"No sampled file can be read. {notes[0]}")
        if rejects := sorted(reject for batch in sample.batches for reject in batch.rejects):
            first = rejects[0]
            place = f"{sampler.paths[first.file]}, line {first.line}"
            notes.append(f"{len(rejects):,} sampled rows would be rejected, first at {place}: {first.reason}")
        # Only the user can tell where the data starts, so they get the place to say it.
        guesses = {"parser": {"skip_header_lines": None}} if is_unread else _guesses(sampler, plain, sample, notes)
        if is_unread:
            notes.append("set `skip_header_lines` and check `out.path`, then `run` this config, or `retry` it")
    if "columns" in guesses.get("parser", ()) and sampler.is_partial:
        notes.append("the types come from a sample; to have them inferred from every row, remove `columns`")
    notes += [f"{note} in the seed, and guess again" if "stays text" in note else note for note in sample.notes()]
    data = _as_written(seed)
    data = {**data, "in": with_guesses(data["in"], escaped(guesses))}
    return GuessResult(without_secrets(data, config), sampler.paths, notes, data)


def _as_written(seed: Reference) -> dict[str, Any]:
    if isinstance(seed, Mapping):
        return dict(escaped(seed))
    text = os.fspath(seed)
    if is_config_path(text):
        return dict(unexpanded(read_config_text(text), liquid=text.endswith(".liquid")))
    source = source_options(text)
    place = next(source[key] for key in ("path", "path_prefix", "path_glob") if key in source)
    names = re.findall(r"(?:^|/)([\w-]+)(?=[/.]|$)", place) or ["data"]
    return dict(escaped({"in": source, "out": {"type": "delta", "path": f"lake/{names[-1]}", "mode": "append"}}))


def _guesses(sampler: Sampler, config: PipelineConfig, sample: Sample, notes: list[str]) -> dict[str, Any]:
    """The fullest settings under which the sample reads as it does with none."""
    found = _shared_settings(sampler, config, sample, notes)
    parser = found.get("parser", {})
    if config.source.parser.columns or not sample.schema:
        return found if _reads_alike(sampler, config, found, sample) else {}
    for columns in _declarations(sampler, config, sample):
        for settings in _settings(parser):
            guesses = found | {"parser": settings | {"columns": columns}}
            if _reads_alike(sampler, config, guesses, sample):
                if "csv_all_strings" in config.exec.guess_plugins:
                    columns[:] = [{"name": column["name"], "type": "string"} for column in columns]
                return guesses
    notes.append("one list of `columns` cannot describe these files, so each run infers them")
    return found if _reads_alike(sampler, config, found, sample) else {}


def _settings(parser: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if parser.get("skip_header_lines", 0) > 1:
        # A later file with a shorter preamble would lose rows to the count. The header is found by its names.
        yield {key: value for key, value in parser.items() if key != "skip_header_lines"}
    yield parser
    yield {key: parser[key] for key in parser.keys() & {"type"}}


def _shared_settings(sampler: Sampler, config: PipelineConfig, sample: Sample, notes: list[str]) -> dict[str, Any]:
    source = config.source
    with_rows = {batch.file[0].as_py() for batch in sample.batches if len(batch.file)}
    described = sampler.each(
        lambda file: (
            [formats.describe(file, source.parser, source.decoders)]
            if file.number in with_rows or not with_rows
            else []
        )
    )
    first, *others = [item for item in described if not isinstance(item, Failed)] or [{}]
    found: dict[str, Any] = {}
    if first.get("decoders") and all(other.get("decoders") == first["decoders"] for other in others):
        found["decoders"] = first["decoders"]
    parsers = [item.get("parser", {}) for item in (first, *others)]
    keys = dict.fromkeys(key for parser in parsers for key in parser)
    differing = [key for key in keys if any(p.get(key, ...) != parsers[0].get(key, ...) for p in parsers)]
    if differing:
        notes.append(f"the files differ in {', '.join(differing)}, which each run finds file by file")
    if "type" not in differing:
        found["parser"] = {key: parsers[0][key] for key in keys if key not in differing}
    return found


def _declarations(sampler: Sampler, config: PipelineConfig, sample: Sample) -> Iterator[list[dict[str, Any]]]:
    """The columns under the table's names, then under the files' own, by which JSON finds them."""
    parsed: dict[str, list[pa.ChunkedArray]] = {name: [] for name in sample.schema.names}
    for before, after in zip(sampler.parsed(config), sample.batches, strict=False):
        for name, values in zip(after.table.column_names, before.table.columns, strict=False):
            parsed[name].append(values)
    declared = [declare(column, parsed[column.name], config.source.parser) for column in sample.schema]
    columns = [column for column in declared if column]
    if len(columns) == len(declared):
        yield columns
        headers = [header_of(column) for column in sample.schema]
        if headers != sample.schema.names:
            yield [column | {"name": header} for column, header in zip(columns, headers, strict=True)]


def _reads_alike(sampler: Sampler, config: PipelineConfig, guesses: dict[str, Any], expected: Sample) -> bool:
    source = config.source
    settings = with_guesses(source.model_dump(exclude_unset=True, by_alias=True), guesses)
    try:
        found = sampler.read(config.model_copy(update={"source": type(source).model_validate(settings)}))
    except (ValidationError, ConfigError):
        return False
    rejected, before = (sum(len(batch.rejects) for batch in sample.batches) for sample in (found, expected))
    is_no_worse = rejected <= before and found.failures.keys() <= expected.failures.keys()
    return is_no_worse and _comparable(found) == _comparable(expected)


def _comparable(sample: Sample) -> pa.Table:
    """With doubles as their bits, since NaN equals nothing."""
    table = sample.table().combine_chunks()
    columns = (
        pa.chunked_array([chunk.view(pa.int64()) for chunk in values.chunks], pa.int64())
        if values.type == pa.float64()
        else values
        for values in table.columns
    )
    return pa.table(list(columns), [f"{column.name} {column.type}" for column in table.schema])
