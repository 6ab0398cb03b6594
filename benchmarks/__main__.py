"""Time loadonce beside other loaders. The exit status is 1 if a run failed or wrote a wrong table."""

import argparse
import json
import os
import platform
import re
import sys
import time
from importlib import metadata
from pathlib import Path

from benchmarks import HERE, WORK, report
from benchmarks.contenders import PEERS_PYTHON
from benchmarks.digests import BenchmarkError
from benchmarks.groups import GROUPS
from benchmarks.harness import Case, run_case, warm


def main() -> int:
    cases = {case.name: [case] for group in GROUPS.values() for case in group.CASES}
    named = cases | {name: group.CASES for name, group in GROUPS.items()}
    listing = (f"{name}: {' '.join(case.name for case in group.CASES)}" for name, group in GROUPS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="\n".join(listing),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="GROUP|CASE", help="default: all")
    parser.add_argument("--scale", type=float, default=1, help="a share of each input's size, such as 0.05")
    parser.add_argument("--repeats", type=int, help="runs of each contender; default: the case's own")
    parser.add_argument("--publish", action="store_true", help="update these cases in docs/performance.md")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in named]:
        parser.error(f"{unknown[0]} is not a group or a case. --help lists them.")
    if options.publish and options.scale != 1:
        parser.error("only figures at full scale can be published")
    if not PEERS_PYTHON.exists():
        parser.error("the peers are not installed. `make bench` installs them.")

    chosen = {case.name: case for name in options.names or GROUPS for case in named[name]}
    path = (HERE if options.publish else WORK) / "results.json"
    kept = json.loads(path.read_text()) if options.publish and path.exists() else {}
    results = {name: result for name, result in kept.items() if name in cases}
    # A slow peer runs only once, so that run must not be the one that reads its libraries from the disk.
    warm({PEERS_PYTHON.parents[1]})
    for name, case in chosen.items():
        results[name] = _result(case, options.scale, options.repeats)
        print(report.lines(name, results[name]), end="\n\n", flush=True)
        path.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n")
        if options.publish:
            report.publish(results, HERE.parent / "docs/performance.md")
    return int(any("error" in results[name] for name in chosen))


def _result(case: Case, scale: float, repeats: int | None) -> report.Result:
    result = {"title": case.title, "scale": scale, "machine": _machine(), "figures": {}, "targets": []}
    try:
        return result | run_case(case, scale, repeats)
    except BenchmarkError as error:
        # The rest of the message is a program's output, with this machine's paths.
        cause, _, output = str(error).partition("\n")
        print(output, file=sys.stderr)
        return result | {"error": cause}


def _machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    folders = [str(folder) for folder in PEERS_PYTHON.parents[1].glob("lib/*/site-packages")]
    installed = {each.name: each.version for each in metadata.distributions(path=folders)}
    peers = ", ".join(f"{name} {installed[name]}" for name in ("duckdb", "polars", "pyarrow", "deltalake", "dlt"))
    return (
        f"{time.strftime('%B %Y')}: {os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"{gigabytes:.0f} GB, {platform.system()}, Python {platform.python_version()}; {peers}"
    )


sys.exit(main())
