"""Writes docs/commands.md and docs/config.md from the code."""

import ast
import inspect
import textwrap
import types
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo

from loadonce.cli.app import app
from loadonce.config.loading import models_in
from loadonce.config.pipeline import PipelineConfig

DOCS = Path(__file__).resolve().parent.parent / "docs"
_GENERATED = "<!-- Written by `make docs`. Edit the code, not this page. -->"
_TAGS = ("type", "rule")
# These take more forms than their types say, because a validator rewrites them first.
_FORMS = dict.fromkeys(("delay", "expect_every"), "duration") | dict.fromkeys(
    ("json_keyfile", "secret_key_file"), "path or section"
)
_FILLED_IN = {"storage"}
_INTERNAL = {"mark_absent", "known_names"}
_TYPE_NAMES = {str: "text", int: "integer", float: "number", bool: "true or false", SecretStr: "secret"}


def pages() -> dict[str, str]:
    return {"commands.md": "\n".join(_commands_page()), "config.md": "\n".join(_config_page())}


def _commands_page() -> Iterator[str]:
    yield from ("# Commands", "", _GENERATED, "")
    yield "Exit status: 0 all is in; 1 could not run; 2 usage; 3 a row was rejected, or a file is held or failed."
    yield "Results go to standard output, and progress and problems to standard error.\n"
    yield from _commands(typer.main.get_command(app), "loadonce")


def _commands(group: Any, path: str) -> Iterator[str]:
    for name, command in group.commands.items():
        if command.hidden:
            continue
        if hasattr(command, "commands"):
            yield from _commands(command, f"{path} {name}")
            continue
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        usage = " ".join([path, name, *(each.metavar or each.name.upper() for each in arguments)])
        yield f"## `{usage}`\n\n{inspect.cleandoc(command.help or '')}\n"
        records = filter(None, (each.get_help_record(typer.Context(command)) for each in command.params))
        rows = [(f"`{spelling}`", meaning) for spelling, meaning in records]
        yield from _table(("Argument", "Meaning"), rows)


def _config_page() -> Iterator[str]:
    yield from ("# Config reference", "", _GENERATED, "")
    yield "Paths are relative to the working directory. An unknown key is an error."
    yield "Values may hold [templates](templates.md).\n"
    yield from _sections([PipelineConfig], "", set())


def _sections(models: list[type[BaseModel]], path: str, seen: set[type[BaseModel]]) -> Iterator[str]:
    """The keys that all the types of a section share, then each type's own, then the sections inside."""
    models = [model for model in dict.fromkeys(models) if model not in seen]
    seen.update(models)
    rows = [_rows(model) for model in models]
    shared = [row for row in rows[0] if all(row in other for other in rows)] if rows else []
    for tag in _TAGS:
        if kinds := [_takes(model.model_fields[tag].annotation) for model in models if tag in model.model_fields]:
            shared = [row for row in shared if row[0] != f"`{tag}`"] if len(kinds) > 1 else shared
            shared[:0] = [(f"`{tag}`", ", ".join(kinds), "", "Which kind this is.")] if len(kinds) > 1 else []
    title = f"`{path}`" if path else "Top level"
    for heading, own in [(title, shared)] + [
        (f"{title}{_variant(model)}", [row for row in each if row not in shared])
        for model, each in zip(models, rows, strict=True)
    ]:
        if own:
            yield f"## {heading}\n"
            yield from _table(("Key", "Takes", "Default", "Meaning"), own)
    inside: dict[str, list[type[BaseModel]]] = {}
    for model in models:
        for name, field in model.model_fields.items():
            inside.setdefault(field.alias or name, []).extend(models_in(field.annotation))
    for name, inner in inside.items():
        yield from _sections(inner, f"{path}.{name}".lstrip("."), seen)


def _variant(model: type[BaseModel]) -> str:
    tags = (name for name in _TAGS if name in model.model_fields)
    return next((f", {name} {_takes(model.model_fields[name].annotation)}" for name in tags), "")


def _rows(model: type[BaseModel]) -> list[tuple[str, ...]]:
    meanings = _meanings(model)
    return [
        (
            f"`{field.alias or name}`",
            _FORMS.get(name) or _takes(field.annotation),
            "" if name in _FILLED_IN else _default(field),
            meanings.get(name, ""),
        )
        for name, field in model.model_fields.items()
        if name not in _INTERNAL and (name not in _TAGS or name in meanings)
    ]


def _meanings(model: type[BaseModel]) -> dict[str, str]:
    """The string under each field."""
    found = {}
    for base in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
        for first, second in pairwise(getattr(definition, "body", ())):
            if isinstance(first, ast.AnnAssign) and isinstance(second, ast.Expr):
                found[ast.unparse(first.target)] = " ".join(ast.literal_eval(second.value).split())
    return found


def _takes(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _takes(arguments[0])
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if origin in (Union, types.UnionType):
        return " or ".join(dict.fromkeys(_takes(each) for each in arguments if each is not type(None)))
    if origin in (list, dict):
        return "list" if origin is list else "mapping"
    return "section" if any(models_in(annotation)) else _TYPE_NAMES.get(annotation, "text")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.default
    return (
        f"`{str(default).lower()}`"
        if isinstance(default, bool)
        else f"`{default!r}`"
        if isinstance(default, str | int | float)
        else ""
    )


def _table(header: tuple[str, ...], rows: list[Any]) -> Iterator[str]:
    if rows:
        for row in (header, ["---"] * len(header), *rows):
            yield "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |"
        yield ""


if __name__ == "__main__":
    for page_name, text in pages().items():
        (DOCS / page_name).write_text(text, encoding="utf-8")
