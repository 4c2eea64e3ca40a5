"""What many endpoints, peers and tags cost Laneway."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from functools import partial

from compare import LANE_SETTINGS, Library, Report, build_program, interleave, ratios_of, run_on
from section import Job, table, verdict

COUNTS = (1000, 10000)
TAG_COUNTS = (1000, 100000)
LIMIT_SECONDS = 300


def run(job: Job) -> str:
    program = build_program("scale", ("scale.c", "node.c", "pair.c"))
    laneway = job.libraries[0]

    def ask(library: Library, lanes: str, test: str, count: int, *order: str) -> Report:
        command = [program, test, count, *job.setup.cpus, *order]
        return run_on(library, lanes, command, LIMIT_SECONDS)[0]

    def unused_row(count: int) -> list[str]:
        report = ask(laneway, ",".join(LANE_SETTINGS.values()), "unused", count)
        return [
            f"{count:,} endpoints that are never used",
            f"{report['bytes']:,} bytes and {report['descriptors']:g} descriptors each",
            verdict(report["bytes"] < 1024 and report["descriptors"] == 0, "under 1 KiB, and none"),
        ]

    def idle_row(lane: str, count: int) -> list[str]:
        report = ask(laneway, LANE_SETTINGS[lane], "idle", count)
        return [
            f"{count:,} idle peers on {lane}",
            f"latency {report['growth'] - 1:+.1%}; {report['bytes'] / 1024:.1f} KiB and "
            f"{report['descriptors']:g} descriptor each",
            verdict(report["growth"] < 1.1, "under +10%"),
        ]

    def time_match(library: Library, test: str, count: int, *order: str) -> float:
        return float(ask(library, "self", test, count, *order)["seconds"])

    def chase_row() -> list[str]:
        few, many = (time_match(laneway, "chase", count) * 1e9 for count in TAG_COUNTS)
        return ["floor: one load at random among as many", f"{few:.0f} and {many:.0f} ns", ""]

    def matching_row(test: str, *order: str) -> list[str]:
        runs: dict[tuple[str, int], Callable[[], float]] = {
            (library.name, count): partial(time_match, library, test, count, *order)
            for library in job.libraries
            for count in TAG_COUNTS
        }
        times = interleave([runs], job.few_rounds)
        medians = {key: statistics.median(value) * 1e9 for key, value in times.items()}
        few, many = TAG_COUNTS
        growth = statistics.median(ratios_of(times[laneway.name, few], times[laneway.name, many]))
        theirs = [min(medians[ucx.name, n] for ucx in job.libraries[1:]) for n in TAG_COUNTS]
        return [
            f"{few:,} and {many:,} {test} tags, {'at random' if order else 'in turn'}",
            f"{medians[laneway.name, few]:.0f} and {medians[laneway.name, many]:.0f} ns a message, "
            f"{growth:.2f} times (UCX: {theirs[0]:,.0f} and {theirs[1]:,.0f} ns)",
            verdict(growth <= 2, "at most 2 times"),
        ]

    rows = [
        *(unused_row(count) for count in COUNTS),
        *(idle_row(lane, count) for lane in LANE_SETTINGS for count in COUNTS),
        *(matching_row(test) for test in ("posted", "unexpected")),
        *(matching_row(test, "random") for test in ("posted", "unexpected")),
        chase_row(),
    ]
    return table(["Case", "Laneway", "Target"], rows)
