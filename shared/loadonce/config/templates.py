"""Reads a config's YAML and fills in its templates.

Templates are masked before the YAML is parsed and filled in afterwards, so that neither their own
quotes nor their values can change the structure.
"""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

import yaml

from loadonce.config.base import KeyPath
from loadonce.config.expressions import evaluate, evaluate_liquid
from loadonce.config.inputs import PATH_KEYS
from loadonce.errors import ConfigError
from loadonce.redaction import remember_secret, remembered_secrets

_TEMPLATE = r"\$\$\{|\$\{[^{}\n]*\}"
_LIQUID = r"|\{\{[^{}\n]*\}\}|\{%[^\n]*?%\}"
_PLAIN, _TEXT = "plain", "tag:yaml.org,2002:str"
_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {spelling: word == "true" for word in ("true", "false") for spelling in (word, word.title(), word.upper())}
_NUMBER = re.compile(r"-?\d{1,18}(\.\d{1,18})?")
# Aliases can make a few lines stand for billions of values.
_VALUES_MAX = 200_000
# A file's path would show the parts of such a secret, but not the whole, by which it is found.
_NOT_LITERAL = re.compile(r"[*?\[{\\]|^~|//|(^|/)\.\.?(/|$)")


def parse_config_text(
    text: str, *, variables: Mapping[str, str], scheduled: datetime, liquid: bool = False
) -> tuple[Any, dict[KeyPath, int], frozenset[str]]:
    """The data with its templates filled in as text, the line of each key, and the secrets as a path may hold them."""

    def fill(template: str) -> str:
        if template == "$${":
            return "${"
        # Inside a quoted scalar, careful authors and YAML writers escape the template's quotes.
        template = re.sub(r"''(.+?)''", r"'\1'", template.replace('\\"', '"'))
        if template.startswith("$"):
            return evaluate(template[2:-1].strip(), variables, scheduled)
        return evaluate_liquid(template)

    document = _Document(text, _TEMPLATE + _LIQUID if liquid else _TEMPLATE, fill)
    data = document.data()
    for path, secret in document.secrets:
        if len(path) > 1 and path[0] == "in" and path[1] in PATH_KEYS and _NOT_LITERAL.search(secret):
            raise ConfigError(
                f"line {document.lines[path]}: a secret in {path[1]} must be names alone, with no wildcard, '.', '..' "
                "or '~', or it cannot be kept out of _source_file. Write those outside the ${secret:...}."
            )
    names = frozenset(remember_secret(secret.strip("/")) for _, secret in document.secrets)
    return data, document.lines, names & remembered_secrets()


def unexpanded(text: str, *, liquid: bool = False) -> Any:
    """The data with its templates as written."""
    return _Document(text, _TEMPLATE + _LIQUID if liquid else _TEMPLATE, lambda template: template).data()


class _Composer(yaml.BaseLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        return _PLAIN if kind is yaml.ScalarNode and implicit[0] else _TEXT


class _Document:
    def __init__(self, text: str, template_pattern: str, fill: Callable[[str], str]) -> None:
        self.lines: dict[KeyPath, int] = {}
        self.secrets: list[tuple[KeyPath, str]] = []
        self._fill = fill
        self._templates: list[tuple[str, int]] = []
        self._value_count = 0
        self._mark = "TEMPLATE"
        while self._mark in text:
            self._mark += "X"
        self._masked = "\n".join(
            self._mask(line, number, template_pattern) for number, line in enumerate(text.split("\n"), 1)
        )

    def data(self) -> Any:
        # The library's own messages quote the line, which may hold a password.
        try:
            root = yaml.compose(self._masked, _Composer)
            return None if root is None else self._value(root, ())
        except yaml.MarkedYAMLError as error:
            problem = re.sub(r" '[^'<]{2,}'", "", error.problem or "")
            unclosed = "quoted scalar" in (error.context or "") or "simple key" in (error.context or "")
            mark = error.context_mark if unclosed else error.problem_mark
            raise ConfigError(
                f"line {mark.line + 1 if mark else 1}: this is not valid YAML: {problem}. "
                "Check the indentation, and put quotes around a value that holds punctuation."
            ) from None
        except yaml.reader.ReaderError as error:
            line = self._masked.count("\n", 0, error.position) + 1
            raise ConfigError(f"line {line}: YAML allows no control character. Remove it.") from None
        except RecursionError:
            raise ConfigError("line 1: the config is nested too deeply, or an alias holds itself.") from None

    def _mask(self, line: str, number: int, pattern: str) -> str:
        def mask(found: re.Match[str]) -> str:
            if found[0].startswith("{%") and not line.lstrip().startswith("#"):
                raise ConfigError(f"line {number}: Liquid tags are not supported. Write the result in place.")
            self._templates.append((found[0], number))
            return f"{self._mark}_{len(self._templates) - 1}_"

        return re.sub(pattern, mask, line)

    def _value(self, node: yaml.Node, path: KeyPath) -> Any:
        self._value_count += 1
        if self._value_count > _VALUES_MAX:
            raise ConfigError(f"line {_line(node)}: the config has over {_VALUES_MAX:,} values.")
        if node.tag not in (_PLAIN, _TEXT):
            raise ConfigError(f"line {_line(node)}: put quotes around a value that starts with '!'.")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path)
        if isinstance(node, yaml.SequenceNode):
            self.lines.update({(*path, index): _line(item) for index, item in enumerate(node.value)})
            return [self._value(item, (*path, index)) for index, item in enumerate(node.value)]
        if "${" in node.value:
            raise ConfigError(f"line {_line(node)}: a '${{' is never closed. For that very text, write '$${{'.")
        if self._mark in node.value:
            return re.sub(rf"{self._mark}_(\d+)_", lambda mask: self._filled(mask, path), node.value)
        return _typed(node.value) if node.tag == _PLAIN else node.value

    def _mapping(self, node: yaml.MappingNode, path: KeyPath) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        lines: dict[KeyPath, int] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode) or self._mark in key.value:
                raise ConfigError(
                    f"line {_line(key)}: a key must be plain text. Templates belong in values, "
                    "and {{ env.X }} works only in a file named *.yml.liquid."
                )
            if key.value == "<<" and key.tag == _PLAIN:
                for base in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(base, yaml.MappingNode):
                        raise ConfigError(f"line {_line(key)}: '<<' takes a mapping, or a list of them.")
                    merged = self._value(base, path) | merged
            elif key.value in own:
                raise ConfigError(
                    f"line {_line(key)}: '{key.value}' is already set on line {lines[*path, key.value]}. "
                    "Remove one of them."
                )
            else:
                lines[*path, key.value] = _line(key)
                own[key.value] = self._value(value, (*path, key.value))
        self.lines.update(lines)
        return merged | own

    def _filled(self, mask: re.Match[str], path: KeyPath) -> str:
        template, line = self._templates[int(mask[1])]
        try:
            value = self._fill(template)
        except ConfigError as error:
            raise ConfigError(f"line {line}: {error}") from None
        if re.match(r"\$\{\s*secret:", template):
            self.secrets.append((path, value))
        return value


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _typed(text: str) -> Any:
    """Unlike YAML 1.1, leaves as text whatever would not be written back the same: `0123`, `no`, a date."""
    if text in _NULLS:
        return None
    if digits := _NUMBER.fullmatch(text):
        number = float(text) if digits[1] else int(text)
        return number if str(number) == text else text
    return _BOOLEANS.get(text, text)
