"""Saves a pipeline so that it means the same from any folder, and keeps its secrets out of sight."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from wcmatch import glob

from loadonce import clock
from loadonce.config.inputs import PATH_KEYS
from loadonce.config.loading import build_config, is_config_path
from loadonce.config.outputs import WAREHOUSE
from loadonce.config.pipeline import PipelineConfig
from loadonce.config.targets import DeltaTarget
from loadonce.config.templates import unexpanded
from loadonce.config.writing import escaped, to_yaml, without_secrets
from loadonce.engine.operations import runs, states
from loadonce.engine.operations.definitions import Definition, NotFoundError, config_paths, is_name, saved
from loadonce.errors import ConfigError
from loadonce.redaction import redact
from loadonce.registry import open_registry

_FILE_PATHS = (*PATH_KEYS, "last_path", "move_to")
_KEY_PATHS = ("json_keyfile", "secret_key_file", "profile_file", "known_hosts", "ssl_trusted_ca_cert_file")
_LINE_START = re.compile(r"(?<![\\\[])\^|(?<!\\)\\A")
_GLOBAL_FLAGS = re.compile(r"(\(\?[a-zA-Z]+\))*")


def create(
    name: str,
    text: str,
    folder: Path,
    *,
    label: str = "config",
    out: Mapping[str, Any] | None = None,
    schedule: Mapping[str, Any] | None = None,
    variables: Mapping[str, str] | None = None,
) -> Definition:
    """`out` and `schedule` override keys of those sections. Relative paths start at the working folder."""
    _check_free(name, folder)
    label = label if is_config_path(label) else "config"
    draft = Definition(name, "saved", label, text, dict(variables or {}))
    definition = _prepared(draft, out or {}, schedule or {})
    if not saved().add(name, definition):
        raise ConfigError(f"There is already a pipeline {name}. Update it, or choose another name.")
    states.STATES.put(name, states.fresh(definition.schedule))
    return definition


def update(
    name: str,
    folder: Path,
    *,
    text: str | None = None,
    label: str = "config",
    new_name: str | None = None,
    source: Mapping[str, Any] | None = None,
    out: Mapping[str, Any] | None = None,
    schedule: Mapping[str, Any] | None = None,
    variables: Mapping[str, str] | None = None,
) -> Definition:
    """A new text keeps the table and the schedule, where it does not name its own. None in `schedule` unsets a key."""
    old = _existing(name, folder)
    draft = replace(old, name=new_name or name, variables={**old.variables, **(variables or {})})
    if text is not None:
        draft = replace(draft, text=text, label=label if is_config_path(label) else "config")
        data, before = _data(draft), _data(old)
        own_out = data.get("out") or {}
        kept = ("time_column",) if {"path", "table"} & own_out.keys() else ("path", "database", "table", "time_column")
        is_same_kind = type(draft.outline.out) is type(old.outline.out)
        carried = {key: value for key, value in before["out"].items() if key in kept and is_same_kind}
        data |= {"out": carried | own_out, "schedule": before.get("schedule", {}) | (data.get("schedule") or {})}
        draft = replace(draft, text=to_yaml(data))
    if source:
        data = _data(draft)
        draft = replace(draft, text=to_yaml(data | {"in": {**data["in"], **source}}))
    definition = _prepared(draft, out or {}, schedule or {})
    if definition.name == name:
        saved().put(name, definition)
    else:
        _rename(name, definition, folder)
    states.follow(definition.name, definition.schedule)
    return definition


def delete(name: str, folder: Path) -> None:
    """Its history goes with it. Its table stays."""
    _existing(name, folder)
    saved().delete(name)
    states.STATES.delete(name)
    runs.prune(name, keep=0)


def shown(definition: Definition) -> str:
    """Its YAML, with a reference in place of each secret that it spells out."""
    return to_yaml(without_secrets(_data(definition), definition.outline))


def _existing(name: str, folder: Path) -> Definition:
    if path := config_paths(folder).get(name):
        raise ConfigError(f"{name} is the file {path}. Edit or remove that file.")
    if definition := saved().get(name):
        return definition
    raise NotFoundError(f"There is no saved pipeline {name}. `loadonce schedule list` shows them.")


def _check_free(name: str, folder: Path) -> None:
    if not is_name(name):
        raise ConfigError(f"'{name}' cannot name a pipeline. Use up to 100 letters, digits, '_', '-' and '.'.")
    if path := config_paths(folder).get(name):
        raise ConfigError(f"The name {name} is taken by {path}. Choose another.")


def _rename(old_name: str, definition: Definition, folder: Path) -> None:
    _check_free(definition.name, folder)
    if any(not run.is_finished for run in runs.history(old_name)):
        raise ConfigError(f"{old_name} is running. Rename it when that run has finished.")
    if saved().get(definition.name):
        raise ConfigError(f"There is already a pipeline {definition.name}. Choose another name.")
    # The old name goes last, so that a crash leaves both, and never neither.
    states.STATES.put(definition.name, states.STATES.get(old_name) or states.State(clock.now()))
    runs.copy_history(old_name, definition.name)
    saved().put(definition.name, definition)
    delete(old_name, folder)


def _data(definition: Definition) -> dict[str, Any]:
    _ = definition.outline  # Its messages name the line.
    return dict(unexpanded(definition.text, liquid=definition.is_liquid))


def _prepared(draft: Definition, out: Mapping[str, Any], schedule: Mapping[str, Any]) -> Definition:
    data = _data(draft)
    displaced = ("path",) if "table" in out else ("database", "table") if "path" in out else ()
    data["out"] = {key: value for key, value in (data.get("out") or {}).items() if key not in displaced} | escaped(out)
    timing = {**(data.pop("schedule", None) or {}), **schedule}
    if timing := {key: value for key, value in timing.items() if value is not None}:
        data["schedule"] = timing
    given = {key: value for key, value in schedule.items() if value is not None}
    build_config({"in": {"type": "file", "path": "."}, "schedule": given}, draft.name)
    draft = replace(draft, label=draft.name + ".liquid" * draft.is_liquid, text=to_yaml(data))
    config = replace(draft, warehouse=None).outline
    _make_absolute(data, config)
    warehouse = draft.warehouse or _warehouse()
    draft = replace(draft, text=to_yaml(data), warehouse=warehouse)
    target = draft.outline.out
    place = target.location() if isinstance(target, DeltaTarget) else getattr(target, "path", None) or "://"
    if open_registry().is_shared:
        _refuse_secrets(draft)
    return replace(draft, is_local=config.source.type == "file" or "://" not in place)


def _warehouse() -> str | None:
    place = os.environ.get(WAREHOUSE, "warehouse")
    if "://" not in place:
        return Path(place).expanduser().resolve().as_posix()
    # A signature is a secret, so such a URL stays in the environment.
    return None if "?" in place else place.rstrip("/")


def _make_absolute(data: dict[str, Any], config: PipelineConfig) -> None:
    here, source = Path.cwd().as_posix().rstrip("/") + "/", data["in"]

    def anchor(section: dict[str, Any], key: str, filled: Any, start: str = here) -> None:
        def absolute(written: Any, value: str) -> Any:
            is_relative = not (value.startswith(("/", "~")) or "://" in value or Path(value).is_absolute())
            return escaped(start) + str(written).removeprefix("./") if is_relative else written

        if isinstance(filled, list) and filled:
            section[key] = list(map(absolute, section[key], filled))
        elif isinstance(filled, str) and key in section:
            section[key] = absolute(section[key], filled)

    if config.source.type == "file":
        before = dict(source)
        for key in _FILE_PATHS:
            start = glob.escape(here) if key == "path_glob" else here
            anchor(source, key, getattr(config.source, key), start)
        if config.source.path_match_pattern and any(source.get(key) != before.get(key) for key in PATH_KEYS):
            source["path_match_pattern"] = _pattern_below(str(source["path_match_pattern"]), len(here))
    for section in filter(None, (source, source.get("jump_host"))):
        for key in section.keys() & _KEY_PATHS:
            holder, name = (section[key], "path") if isinstance(section[key], dict) else (section, key)
            # A key's own text, or a template, is no path.
            if not re.match(r"\s*(\$?\{|-----)", str(holder.get(name))):
                anchor(holder, name, holder.get(name))
    anchor(data["out"], "path", getattr(config.out, "path", None))


def _pattern_below(pattern: str, length: int) -> str:
    """A pattern that ignores the first characters of a path, which the config did not spell."""
    flags = next(_GLOBAL_FLAGS.finditer(pattern))[0]
    rest = _LINE_START.sub(f"(?<=^.{{{length}}})", pattern.removeprefix(flags))
    return f"{flags}(?<=.{{{length}}})(?:{rest})"


def _refuse_secrets(definition: Definition) -> None:
    data = _data(definition)
    references = list(_differences(data, without_secrets(data, definition.outline)))
    if references:
        keys = [reference.removeprefix("${secret:").removesuffix("}") for reference in references]
        settings = ["LOADONCE_SECRET_" + re.sub(r"\W", "_", key).upper() for key in keys]
        raise ConfigError(
            f"{', '.join(keys)}: a secret cannot be saved in shared storage. Write {', '.join(references)} in its "
            f"place, and set {', '.join(settings)} where the pipeline runs."
        )
    for name, value in definition.variables.items():
        spelled = unexpanded(
            re.sub(rf"\$\{{\s*{re.escape(name)}\s*\}}", "x", definition.text), liquid=definition.is_liquid
        )
        if redact(value) != value or spelled != without_secrets(spelled, definition.outline):
            raise ConfigError(
                f"The variable {name} holds a secret, which cannot be saved in shared storage. "
                f"Write ${{secret:{name}}} in its place."
            )


def _differences(written: Any, masked: Any) -> Iterator[str]:
    if isinstance(written, Mapping) and isinstance(masked, Mapping):
        for key in written:
            yield from _differences(written[key], masked[key])
    elif isinstance(written, list) and isinstance(masked, list):
        for pair in zip(written, masked, strict=True):
            yield from _differences(*pair)
    elif written != masked:
        yield masked
