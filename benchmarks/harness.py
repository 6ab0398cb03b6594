"""Runs the contenders of a case in turn, as whole processes, and checks what each wrote."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmarks import HERE, WORK
from benchmarks.digests import BenchmarkError, check
from benchmarks.inputs import Drop, Input, generate
from benchmarks.targets import PEERS, Figures, Target

LOADONCE = str(Path(sys.executable).with_name("loadonce"))
OUT = "out"
"""In a contender's folder: all that a run writes. It is put back before the next run."""
BEFORE = "before"
"""In a contender's folder: `OUT` as the setup left it."""
TABLE = f"{OUT}/table"
_HOPELESS = 1.5


@dataclass(frozen=True)
class Contender:
    name: str
    commands: list[list[str]]
    """Run one after another, in a folder of the contender's own, and timed together."""
    expected: Drop | None
    """The rows that `table` must hold afterwards."""
    table: str = TABLE
    files: dict[str, str] = field(default_factory=dict)
    """Texts to write into the folder first, by name."""
    environment: Callable[[], dict[str, str]] = dict
    """Asked before each run."""
    copies: int = 1
    status: int = 0
    setup: Callable[[Path], object] | None = None
    """Given the folder, once and untimed."""
    fetch: Callable[[Path], object] | None = None
    """Moves a table that was written elsewhere to the given path, for the check."""
    observe: Callable[[Path, str], dict[str, float]] | None = None
    """More figures, from the folder and the output of a run."""


class Bench(ExitStack):
    """What a case prepares with. Servers that it enters stop when the case ends."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale
        WORK.mkdir(exist_ok=True)
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="run-", dir=WORK)))

    def drop(self, spec: Input) -> Drop:
        return generate(spec.scaled(self.scale))


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    prepare: Callable[[Bench], list[Contender]]
    targets: Sequence[Target]
    repeats: int = 3


def run_case(case: Case, scale: float, repeats: int | None) -> dict[str, Any]:
    with Bench(scale) as bench:
        contenders = case.prepare(bench)
        folders = {each.name: bench.folder / str(number) for number, each in enumerate(contenders)}
        for contender in contenders:
            _set_up(contender, folders[contender.name])
        warm({contender.expected.folder for contender in contenders if contender.expected})
        runs = {contender.name: [] for contender in contenders}
        for _ in range(repeats or case.repeats):
            for contender in contenders:
                runs[contender.name].append(_run_checked(contender, folders[contender.name]))
            contenders = [each for each in contenders if not _is_hopeless(each.name, runs)]
        figures = {name: _summary(own) for name, own in runs.items()}
        result = {"figures": figures, "targets": [target.judge(figures) for target in case.targets]}
        allowed = [each.seconds_allowed(figures) for each in case.targets if _misses_speed(each, figures)]
        if allowed and _is_one_command(contenders[0]):
            steps = _profile(contenders[0], folders[contenders[0].name])
            # Start-up can use only one core.
            on_other_cores = max(min(allowed) - steps["Start-up"], 0) * (len(os.sched_getaffinity(0)) - 1)
            result["profile"] = {"steps": steps, "allowed": round(min(allowed) + on_other_cores, 4)}
    return result


def _misses_speed(target: Target, figures: Figures) -> bool:
    return target.is_speed and not target.judge(figures)["met"]


def _is_one_command(contender: Contender) -> bool:
    return contender.copies == len(contender.commands) == 1 and LOADONCE in contender.commands[0]


def _profile(contender: Contender, folder: Path) -> dict[str, float]:
    """CPU seconds by step, from one more run."""
    steps = folder / "steps.json"
    command = list(contender.commands[0])
    at = command.index(LOADONCE)
    command[at : at + 1] = sys.executable, str(HERE / "scripts/sample.py"), str(steps)
    _run_checked(replace(contender, commands=[command]), folder)
    return json.loads(steps.read_text())


def execute(contender: Contender, folder: Path) -> tuple[dict[str, float], str]:
    """One run's figures and output. Nothing of this machine's credentials or settings reaches it."""
    home = str(folder / OUT / "home")
    environment = {"PATH": os.defpath, "HOME": home, "LANG": "C.UTF-8", "TZ": "UTC"}
    environment |= {"AWS_EC2_METADATA_DISABLED": "true", **contender.environment()}
    job = json.dumps([contender.commands, contender.copies])
    launcher = [sys.executable, "-S", HERE / "scripts/launch.py", job]
    done = subprocess.run(launcher, cwd=folder, env=environment, capture_output=True, text=True)
    statuses, figures = json.loads(done.stdout or "[null, null]")
    if not statuses or set(statuses) != {contender.status}:
        raise BenchmarkError(f"{contender.name} ended with status {statuses}\n{done.stderr[-2000:]}")
    return figures, done.stderr


def _set_up(contender: Contender, folder: Path) -> None:
    (folder / OUT / "home").mkdir(parents=True)
    for name, text in contender.files.items():
        (folder / name).write_text(text)
    if contender.setup:
        contender.setup(folder)
    (folder / OUT).rename(folder / BEFORE)


def warm(folders: set[Path]) -> None:
    """So that the first contender does not pay for the disk."""
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass


def _run_checked(contender: Contender, folder: Path) -> dict[str, float]:
    shutil.copytree(folder / BEFORE, folder / OUT, copy_function=_link_if_immutable)
    figures, output = execute(contender, folder)
    if contender.fetch:
        contender.fetch(folder / contender.table)
    if expected := contender.expected:
        try:
            check(folder / contender.table, expected.columns, expected.digest)
        except BenchmarkError as error:
            raise BenchmarkError(f"{contender.name} wrote a wrong table: {error}") from None
    if contender.observe:
        figures |= contender.observe(folder, output)
    shutil.rmtree(folder / OUT)
    return figures


def _link_if_immutable(source: str, destination: str) -> None:
    (os.link if source.endswith(".parquet") else shutil.copy2)(source, destination)


def _is_hopeless(name: str, runs: dict[str, list[dict[str, float]]]) -> bool:
    """A peer that is far behind the fastest is not run again."""
    best = {peer: min(run["seconds"] for run in runs[peer]) for peer in (*PEERS, "dlt") if peer in runs}
    return name in best and best[name] > _HOPELESS * min(best.values())


def _summary(runs: list[dict[str, float]]) -> dict[str, float]:
    summary = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
    summary |= {"peak_mb": max(run["peak_mb"] for run in runs), "runs": len(runs)}
    return {name: round(value, 4) for name, value in summary.items()}
