"""Prints results. File names and values are users' text, so nothing in them may steer the terminal."""

import json
import re
import shlex
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import TYPE_CHECKING

from loadonce.cli import EXIT_INCOMPLETE
from loadonce.plain import plain, summary
from loadonce.redaction import redact

if TYPE_CHECKING:
    from loadonce.engine.results import Progress, RunResult

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_PROBLEMS_SHOWN = 10
_ROWS_MEASURED = 1000
_PADDED_WIDTH_MAX = 120


def printable(value: object) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(value))


def print_json(value: object) -> None:
    print(json.dumps(plain(value), ensure_ascii=False, default=str))


def print_json_list(values: Iterable[object]) -> None:
    """One array, written as it comes."""
    opening = "["
    for value in values:
        print(opening + json.dumps(plain(value), ensure_ascii=False, default=str), end="")
        opening = ",\n"
    print("[]" if opening == "[" else "]")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> int:
    """Columns are as wide as their first rows need; no value is cut. Returns the number of rows."""
    from rich.cells import cell_len

    remaining = iter(rows)
    first = list(islice(remaining, _ROWS_MEASURED))
    cells = [[_cell(value) for value in row] for row in (header, *first)]
    widths = [min(max(map(cell_len, column)), _PADDED_WIDTH_MAX) for column in zip(*cells, strict=True)]
    is_number = [any(type(row[n]) in (int, float) for row in first) for n in range(len(header))]
    count = -2
    for row in chain([header, ["-" * width for width in widths]], first, remaining):
        padded = (
            gap + text if right else text + gap
            for text, width, right in zip(map(_cell, row), widths, is_number, strict=True)
            for gap in [" " * (width - cell_len(text))]
        )
        print("  ".join(padded).rstrip())
        count += 1
    return count


def _cell(value: object) -> str:
    return "NULL" if value is None else printable(value)


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    from loadonce.engine.results import Progress

    if not sys.stderr.isatty():
        yield Progress()
        return
    from rich import progress
    from rich.console import Console

    columns = "Loading", progress.BarColumn(), progress.DownloadColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task, lock, totals = bar.add_task("", total=None), threading.Lock(), [0, 0]

        def add(found: int, read: int) -> None:
            with lock:
                totals[:] = totals[0] + found, totals[1] + read
                # A file that is read again would otherwise push the bar past its end.
                bar.update(task, total=max(totals), completed=totals[1])

        yield Progress(lambda size: add(size, 0), lambda size: add(0, size))


def print_problems(result: "RunResult", table: str = "TABLE") -> None:
    """`table` is how the user named it, so that a hint can be pasted."""
    table = printable(shlex.quote(redact(table)))
    for file, state, reason in result.problems[:_PROBLEMS_SHOWN]:
        reason = reason.rstrip(".").replace("`loadonce retry --", f"`loadonce retry {table} --")
        print(printable(f"{state}: {file}: {reason}."), file=sys.stderr)
    if result.files_failed:
        print(f"Once the cause is mended, `loadonce retry {table}` reads failed files again.", file=sys.stderr)
    if len(result.problems) > _PROBLEMS_SHOWN or result.rows_rejected:
        print(f"`loadonce files {table}` and `loadonce rejects {table}` show them all.", file=sys.stderr)
    for note in result.notes:
        print(printable(f"note: {note}"), file=sys.stderr)


def finish_run(result: "RunResult", as_json: bool, table: str, *, dry_run: bool = False) -> None:
    print_problems(result, table)
    if as_json:
        print_json(result)
    else:
        print(summary(result, dry_run=dry_run))
    if not result.is_complete:
        sys.exit(EXIT_INCOMPLETE)
