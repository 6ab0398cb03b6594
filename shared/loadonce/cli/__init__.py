"""The `loadonce` command. Commands import the engine when they run, so that `--help` is quick."""

import io
import logging
import os
import sys
import traceback
from collections import deque

from loadonce.errors import LoadonceError
from loadonce.redaction import redact

EXIT_COULD_NOT_RUN = 1
EXIT_INCOMPLETE = 3

_recent_warnings: deque[str] = deque(maxlen=1000)


def main() -> None:
    from loadonce.cli.app import for_command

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
        for_command(sys.argv[1:2])(prog_name="loadonce")
    except LoadonceError as error:
        _give_up(f"error: {error}")
    except OSError as error:
        _give_up(f"error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
    except Exception as error:
        details = traceback.format_exc() if os.environ.get("LOADONCE_DEBUG") else ""
        _give_up(
            f"{details}error: {type(error).__name__}: {error}\n"
            "This is a fault in loadonce. No file was loaded in part. LOADONCE_DEBUG=1 shows where it happened."
        )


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
