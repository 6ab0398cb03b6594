"""The `loadonce` command. Commands import the engine when they run, so that `--help` is quick."""

import io
import logging
import os
import sys
import traceback
from collections import deque
from contextlib import suppress
from pathlib import Path

from loadonce.errors import LoadonceError
from loadonce.redaction import redact

EXIT_COULD_NOT_RUN = 1
EXIT_INCOMPLETE = 3

_recent_warnings: deque[str] = deque(maxlen=1000)


def main() -> None:
    # A stream that was closed before the start is None.
    sys.stdout, sys.stderr = (stream or Path(os.devnull).open("w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    # Our JSON events are for the worker's log. The other warnings, such as a skipped folder, are for anyone.
    warnings = logging.StreamHandler()
    warnings.setLevel(logging.WARNING)
    warnings.addFilter(lambda record: record.name != "loadonce")
    warnings.addFilter(_is_new)
    warnings.setFormatter(_Warning())
    logging.getLogger("loadonce").addHandler(warnings)
    try:
        _run(sys.argv[1:])
    except LoadonceError as error:
        _give_up(f"error: {error}")
    except BrokenPipeError:
        sys.exit(EXIT_COULD_NOT_RUN)
    except OSError as error:
        _give_up(f"error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
    except Exception as error:
        details = traceback.format_exc() if os.environ.get("LOADONCE_DEBUG") else ""
        _give_up(
            f"{details}error: {type(error).__name__}: {error}\n"
            "This is a fault in loadonce. No file was loaded in part. LOADONCE_DEBUG=1 shows where it happened."
        )


def _run(arguments: list[str]) -> None:
    try:
        _run_if_plain(arguments)
        from loadonce.cli.app import for_command

        for_command(arguments[:1])(prog_name="loadonce")
    except SystemExit:
        # Output that cannot be written is an error, whatever the status would have been.
        sys.stdout.flush()
        raise


def _run_if_plain(arguments: list[str]) -> None:
    """Typer takes a tenth of a short load's time, and `run SOURCE [TABLE] [--json]` has nothing for it to do."""
    as_json = arguments[-1:] == ["--json"]
    words = arguments[:-1] if as_json else arguments
    # On Windows, Typer also does the shell's expansions.
    if words[:1] != ["run"] or len(words) not in (2, 3) or any(w.startswith("-") for w in words) or os.name == "nt":
        return
    from loadonce.cli.running import NoTableError, load

    with suppress(NoTableError):
        load(*words[1:], as_json=as_json)
        sys.exit(0)


def _is_new(record: logging.LogRecord) -> bool:
    """A source may be listed several times in one command."""
    if is_new := record.getMessage() not in _recent_warnings:
        _recent_warnings.append(record.getMessage())
    return is_new


class _Warning(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        from loadonce.cli.output import printable

        return printable(redact(f"warning: {record.getMessage()}"))


def _give_up(message: str) -> None:
    print(redact(message), file=sys.stderr)
    sys.exit(EXIT_COULD_NOT_RUN)
