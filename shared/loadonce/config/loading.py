"""Reads a config, and turns its mistakes into messages that name the line."""

import difflib
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from loadonce import clock
from loadonce.config.base import KeyPath, type_names
from loadonce.config.pipeline import PipelineConfig
from loadonce.errors import ConfigError

CONFIG_SUFFIXES = (".yml", ".yaml", ".yml.liquid", ".yaml.liquid")


def is_config_path(text: str) -> bool:
    return text.lower().endswith(CONFIG_SUFFIXES)


def read_config_text(path: str | Path) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"Cannot read the config {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"The config {path} is not UTF-8. Save it as UTF-8.") from error


def parse_config(
    text: str,
    name: str,
    *,
    variables: Mapping[str, str] | None = None,
    scheduled: datetime | None = None,
    out: Mapping[str, Any] | None = None,
) -> PipelineConfig:
    """`name` is for messages; `out` overrides keys of that section."""
    from loadonce.config.templates import parse_config_text

    try:
        data, lines, secrets = parse_config_text(
            text,
            variables=variables or {},
            scheduled=scheduled or datetime.fromtimestamp(clock.now(), UTC),
            liquid=name.endswith(".liquid"),
        )
    except ConfigError as error:
        raise ConfigError(f"{name}: {error}") from None
    config = build_config(data, name, lines, out=out)
    config._secrets = secrets
    return config


def build_config(
    data: Any,
    name: str,
    lines: Mapping[KeyPath, int] | None = None,
    *,
    out: Mapping[str, Any] | None = None,
) -> PipelineConfig:
    if not isinstance(data, Mapping):
        raise ConfigError(f"{name}: a config is a mapping with the keys `in` and `out`.")
    data = dict(data)
    if out and isinstance(section := data.get("out") or {}, Mapping):
        data["out"] = _override(section, out)
    try:
        return PipelineConfig.model_validate(data)
    except ValidationError as error:
        problems = (_explain(problem, data, name, lines or {}) for problem in error.errors())
        raise ConfigError("\n".join(dict.fromkeys(problems))) from None


def _override(section: Mapping[str, Any], out: Mapping[str, Any]) -> dict[str, Any]:
    # A table is named by path or by database and table, and the override's way wins.
    displaced = ("path",) if "table" in out else ("database", "table") if "path" in out else ()
    return {**{key: value for key, value in section.items() if key not in displaced}, **out}


def _explain(problem: ErrorDetails, data: Any, name: str, lines: Mapping[KeyPath, int]) -> str:
    path = _key_path(problem["loc"], data)
    kind, context = problem["type"], problem.get("ctx", {})
    if kind == "extra_forbidden":
        nearest = difflib.get_close_matches(str(path[-1]), _known_keys(problem["loc"][:-1]), 1, 0)
        message = "unknown key" + (f". The nearest known key is `{nearest[0]}`" if nearest else "")
    elif kind == "missing":
        message = f"the key `{problem['loc'][-1]}` is missing"
    elif kind == "union_tag_not_found":
        message = "the key `type` is missing"
    elif kind == "union_tag_invalid":
        path = (*path, "type")
        message = f"unknown type '{context['tag']}'. Use one of {context['expected_tags']}"
    else:
        message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    line = next((lines[path[:end]] for end in range(len(path), 0, -1) if path[:end] in lines), None)
    place = f"{name}, line {line}" if line else name
    return ": ".join(filter(None, (place, ".".join(map(str, path)), message))) + "."


def _key_path(location: KeyPath, data: Any) -> KeyPath:
    """The location without the names of union members that pydantic puts in it."""
    path: list[str | int] = []
    for step in location:
        is_tag = isinstance(data, Mapping) and step == data.get("type") and step != location[-1]
        if (isinstance(data, Mapping) and step in data and not is_tag) or (
            isinstance(data, list) and isinstance(step, int)
        ):
            path.append(step)
            data = data[step]  # type: ignore[index]
    return tuple(path)


def _known_keys(location: KeyPath) -> list[str]:
    models: list[type[BaseModel]] = [PipelineConfig]
    for step in location:
        tagged = [model for model in models if step in type_names(model)]
        inside = [
            inner
            for model in models
            for name, field in model.model_fields.items()
            if step == (field.alias or name)
            for inner in models_in(field.annotation)
        ]
        models = (tagged if len(models) > 1 else []) or inside or models
    return [field.alias or name for model in models for name, field in model.model_fields.items()]


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)
