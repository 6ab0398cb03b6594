"""Turns results into the terminal's lines, and into the tables and chart of docs/performance.md."""

import re
from html import escape
from pathlib import Path
from typing import Any

from benchmarks.groups import GROUPS

Result = dict[str, Any]
_USUAL = ("seconds", "cpu_seconds", "peak_mb", "runs")
_MARKED = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- /\2 -->)", re.DOTALL)
CHART = "performance.svg"


def lines(name: str, result: Result) -> str:
    out = [f"{name}: {result['title']}"]
    if "error" in result:
        out.append(f"  FAILED: {result['error']}")
    for who, own in result["figures"].items():
        usage = f"{own['seconds']:7.2f} s {own['cpu_seconds']:7.2f} CPU-s {own['peak_mb']:6.0f} MB"
        out.append(f"  {who:18}{usage}  {_observed(own)}".rstrip())
    for target in result["targets"]:
        verdict = "met" if target["met"] else "MISSED"
        out.append(f"  {verdict:7}{target['label']}: {_value(target)} (target {target['goal']})")
    if profile := result.get("profile"):
        out.append(f"  CPU-s on one core: {_observed(profile['steps'])}; allowed {profile['allowed']:.2f}")
    return "\n".join(out)


def publish(results: dict[str, Result], page: Path) -> None:
    """Fill each `<!-- name -->` … `<!-- /name -->` of the page, and draw the chart beside it."""
    groups = {
        name: [results[case.name] for case in group.CASES if case.name in results] for name, group in GROUPS.items()
    }
    measured = [result for own in groups.values() for result in own]
    charted = [result for result in groups["main"] if result["figures"]]
    if charted:
        page.with_name(CHART).write_text(_chart(charted))
    sections = {
        "chart": f"![Seconds that each loader takes on the main inputs]({CHART})" if charted else "",
        "libraries": _libraries(groups.pop("libraries")),
        "profiles": _profiles(measured),
        "results": f"{_tally(measured)}\n\n{_results(groups)}",
        "machine": "\n".join(sorted({f"- {result['machine']}" for result in measured})),
    }
    page.write_text(_MARKED.sub(lambda mark: f"{mark[1]}{sections[mark[2]]}\n{mark[3]}", page.read_text()))


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"


def _value(target: Result) -> str:
    return _number(target["value"]) + target["unit"]


def _observed(figures: dict[str, float]) -> str:
    more = {name: value for name, value in figures.items() if name not in _USUAL}
    return ", ".join(f"{name.replace('_', ' ')} {_number(value)}" for name, value in more.items())


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _tally(results: list[Result]) -> str:
    met = [target["met"] for result in results for target in result["targets"]]
    return f"{sum(met)} of {len(met)} targets are met. Those that are missed are in bold."


def _results(groups: dict[str, list[Result]]) -> str:
    rows = []
    for name, results in groups.items():
        rows += [[f"*{GROUPS[name].__doc__}*", *[""] * 5], *map(_row, results)] if results else []
    return _table(["Work", "Seconds", "CPU-s", "MB", "Others, in seconds", "Result (target)"], rows)


def _row(result: Result) -> list[str]:
    def other(who: str, own: dict[str, float]) -> str:
        return f"{who} {own['seconds']:.2f}" + (f" ({_observed(own)})" if _observed(own) else "")

    def verdict(target: Result) -> str:
        text = f"{target['label']} {_value(target)} ({target['goal']})"
        return text if target["met"] else f"**{text}**"

    if "error" in result:
        return [result["title"], *[""] * 4, "**failed**"]
    (_, ours), *others = result["figures"].items()
    bounds = {target["label"]: target for target in result["targets"]}
    memory, megabytes = bounds.pop("peak memory", None), f"{ours['peak_mb']:,.0f}"
    if memory:
        megabytes = ("{}" if memory["met"] else "**{}**").format(f"{megabytes} ({memory['goal'].removesuffix(' MB')})")
    unjudged = {
        name: value
        for name, value in ours.items()
        if not any(value == each["value"] and name.split("_")[0] in label for label, each in bounds.items())
    }
    return [
        result["title"],
        f"{ours['seconds']:.2f}",
        f"{ours['cpu_seconds']:.1f}",
        megabytes,
        ", ".join(other(*each) for each in others),
        "; ".join(filter(None, (*map(verdict, bounds.values()), _observed(unjudged)))),
    ]


def _profiles(results: list[Result]) -> str:
    profiles = [(result["title"], result["profile"]) for result in results if "profile" in result]
    rows = []
    for title, profile in profiles:
        seconds = [*profile["steps"].values()]
        rows.append([title, *(f"{each:.2f}" for each in (*seconds, sum(seconds), profile["allowed"]))])
    return _table(["CPU seconds", *profiles[0][1]["steps"], "All", "Allowed"], rows) if rows else ""


def _libraries(results: list[Result]) -> str:
    figures = {who: own for result in results for who, own in result["figures"].items()}
    steps = list(dict.fromkeys(name for own in figures.values() for name in own if name not in _USUAL))
    rows = [[step, *(f"{own[step]:.2f}" if step in own else "" for own in figures.values())] for step in steps]
    return _table(["CPU seconds", *figures], rows) if rows else ""


def _chart(results: list[Result]) -> str:
    longest = max(own["seconds"] for result in results for own in result["figures"].values())
    marks, y = [], 0
    for result in results:
        y += 24
        marks.append(f'<text x="8" y="{y}" font-weight="bold">{escape(result["title"])}</text>')
        for who, own in result["figures"].items():
            y += 15
            width, colour = 440 * own["seconds"] / longest, "#0b6bcb" if who == "loadonce" else "#b4bcc6"
            marks.append(
                f'<text x="72" y="{y}" text-anchor="end">{escape(who)}</text>'
                f'<rect x="80" y="{y - 10}" width="{width:.0f}" height="12" fill="{colour}"/>'
                f'<text x="{85 + width:.0f}" y="{y}">{own["seconds"]:.2f} s</text>'
            )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="580" height="{y + 14}" font-family="sans-serif" '
        'font-size="12">\n<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(marks) + "\n</svg>\n"
    )
