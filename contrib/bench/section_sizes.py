"""Every operation, from 1 byte to 64 MiB."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from compare import (
    LANE_SETTINGS,
    OPERATIONS,
    TESTS,
    Case,
    Sample,
    format_size,
    interleave,
    measure_sizes,
)
from section import Curves, Job, lead_over, plot_ratios, table

SIZES = [1 << shift for shift in (0, 3, *range(5, 21), 22, 24, 26)]
SECONDS_SHARE = 5  # of a headline case's time, for each size
LEAST_RATIO = 0.9


def list_cases(lane: str, test: str) -> dict[str, Case]:
    cases = {operation: Case(lane, 1, test, "host", operation) for operation in OPERATIONS}
    if lane == "shm":
        for operation in ("put", "get"):
            cases[f"{operation}, allocated"] = Case(lane, 1, test, "allocated", operation)
    return cases


def measure_curve(job: Job, case: Case) -> list[tuple[float, float]]:
    setup = replace(job.setup, seconds=job.setup.seconds / SECONDS_SHARE)
    runs: dict[str, Callable[[], list[Sample]]] = {
        library.name: partial(measure_sizes, setup, library, case, SIZES)
        for library in job.libraries
    }
    results = interleave([runs], job.rounds)

    points: list[tuple[float, float]] = []
    for index, size in enumerate(SIZES):
        times = {name: [run[index].seconds for run in rounds] for name, rounds in results.items()}
        ours = times.pop(job.libraries[0].name)
        points.append((size, lead_over(ours, times).median))
    return points


def summarise(points: list[tuple[float, float]]) -> list[str]:
    ratios = [ratio for _, ratio in points]
    behind = [f"{format_size(int(x))} ({ratio:.2f})" for x, ratio in points if ratio < LEAST_RATIO]
    return [f"{min(ratios):.2f} to {max(ratios):.2f}", ", ".join(behind)]


def run(job: Job) -> str:
    panels: dict[str, Curves] = {
        f"{lane} {test}": {
            name: measure_curve(job, case) for name, case in list_cases(lane, test).items()
        }
        for lane in LANE_SETTINGS
        for test in TESTS
    }
    plot_ratios(job.folder / "sizes.svg", panels, "lead over the better UCX")
    rows = [
        [title, name, *summarise(points)]
        for title, curves in panels.items()
        for name, points in curves.items()
    ]
    header = ["Test", "Operation", "Ratios", "More than 10% behind"]
    return f"![Ratios by size](sizes.svg)\n\n{table(header, rows)}"
