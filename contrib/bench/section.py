"""What the sections of the full report share: their surroundings, tables and plots."""

from __future__ import annotations

import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path

from compare import Library, Setup, ratios_of

# Points by the curve's name.
Curves = dict[str, list[tuple[float, float]]]


@dataclass(frozen=True)
class Job:
    setup: Setup
    prefix: Path
    libraries: list[Library]  # Laneway comes first
    ucx_prefixes: list[Path]
    rounds: int
    folder: Path

    @property
    def few_rounds(self) -> int:
        """For the slower runs."""
        return (self.rounds + 1) // 2


@dataclass(frozen=True)
class Lead:
    """Laneway against the rival that does best."""

    rival: str
    ratios: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.ratios)

    def __str__(self) -> str:
        return f"{self.median:.2f} ({min(self.ratios):.2f} to {max(self.ratios):.2f})"


def lead_over(ours: list[float], rivals: dict[str, list[float]]) -> Lead:
    leads = [Lead(name, ratios_of(ours, times)) for name, times in rivals.items()]
    return min(leads, key=lambda lead: lead.median)


def verdict(is_met: bool, target: object) -> str:
    return f"{target}" if is_met else f"{target}: **missed**"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) + "\n"


def plot_ratios(path: Path, panels: dict[str, Curves], label: str) -> None:
    """Draws ratios over message sizes, two panels in a row."""
    rows = (len(panels) + 1) // 2
    script = [
        f'set terminal svg size 1000,{330 * rows} font "sans,12" background "white"',
        f'set output "{path}"',
        f"set multiplot layout {rows},2",
        "set logscale x 2; set logscale y 2; set grid; set key top right opaque samplen 2",
        "set format x '%.0b%BB'; set xtics 1,16; set format y '%g'",
        f'set ylabel "{label}"',
        "set arrow from graph 0, first 1 to graph 1, first 1 nohead linewidth 2",
    ]
    for title, curves in panels.items():
        script.append(f'set title "{title}"')
        plots = (f'"-" with lines linewidth 2 title "{name}" noenhanced' for name in curves)
        script.append(f"plot {', '.join(plots)}")
        for points in curves.values():
            script += [*(f"{x} {y:.3f}" for x, y in points), "e"]
    script.append("unset multiplot")
    subprocess.run(["gnuplot"], input="\n".join(script), text=True, check=True)
