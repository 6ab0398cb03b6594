"""What a case aims at: a figure worked out from its contenders, and a bound for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

PEERS = ("DuckDB", "Polars", "pyarrow")

Figures = dict[str, dict[str, float]]
"""By contender, then by name: `seconds`, `cpu_seconds`, `peak_mb`, and whatever the contender observes."""


@dataclass(frozen=True)
class Target:
    label: str
    figure: Callable[[Figures], float]
    bound: float
    unit: str = ""
    is_floor: bool = False
    is_speed: bool = False
    """The figure is a ratio of loadonce's time and another's."""

    def judge(self, figures: Figures) -> dict[str, Any]:
        value = self.figure(figures)
        return {
            "label": self.label,
            "value": round(value, 4),
            "unit": self.unit,
            "goal": f"{'≥' if self.is_floor else '≤'} {self.bound:g}{self.unit}",
            "met": value >= self.bound if self.is_floor else value <= self.bound,
        }

    def seconds_allowed(self, figures: Figures) -> float:
        """For a target on speed: the time in which loadonce would just meet it."""
        ratio = self.figure(figures) / self.bound
        return figures["loadonce"]["seconds"] * (ratio if self.is_floor else 1 / ratio)


def faster(times: float, than: str | None = None, who: str = "loadonce") -> Target:
    """Than one contender, or else than the fastest of `PEERS`."""

    def speed(figures: Figures) -> float:
        rivals = [than] if than else [peer for peer in PEERS if peer in figures]
        return min(figures[rival]["seconds"] for rival in rivals) / figures[who]["seconds"]

    return Target(
        _about(who, f"speed against {than or 'the fastest peer'}"), speed, times, "x", True, who == "loadonce"
    )


def within(times: float, of: str, who: str = "loadonce") -> Target:
    def cost(figures: Figures) -> float:
        return figures[who]["seconds"] / figures[of]["seconds"]

    return Target(_about(who, f"time against {of}"), cost, times, "x", is_speed=who == "loadonce")


def at_most(bound: float, name: str, label: str = "", unit: str = "", who: str = "loadonce") -> Target:
    return Target(_about(who, label or name.replace("_", " ")), lambda all_: all_[who][name], bound, unit)


def memory(megabytes: int = 512, who: str = "loadonce") -> Target:
    return at_most(megabytes, "peak_mb", "peak memory", " MB", who)


def _about(who: str, label: str) -> str:
    return label if who == "loadonce" else f"{who}: {label}"
