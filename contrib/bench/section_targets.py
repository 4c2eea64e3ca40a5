"""The headline cases, beside their floors, and again with cold and with read buffers."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from compare import (
    BUILD,
    LANE_SETTINGS,
    Case,
    Library,
    Sample,
    Setup,
    build_program,
    compile_program,
    footprint_past_cache,
    format_figure,
    interleave,
    measure_sizes,
    output_of,
    run_on,
)
from section import Job, Lead, lead_over, table, verdict

KIB = 1 << 10
MIB = 1 << 20
TARGETS = {
    Case("shm", 8, "latency"): 1.15,
    Case("shm", 4 * KIB, "latency"): 1.15,
    Case("shm", 8, "stream"): 1.5,
    Case("shm", 64 * KIB, "stream"): 1.5,
    Case("shm", MIB, "stream"): 1.5,
    Case("tcp", 8, "latency"): 1.15,
    Case("tcp", 8, "stream"): 10,
    Case("tcp", 64 * KIB, "stream"): 1.5,
    Case("tcp", MIB, "stream"): 1.0,
}
START_TARGET = 1.5
STARTS_PER_ROUND = 4
FLOOR = "floor"
CLOSE_LINE = 120e-9  # a cache line moves faster than this between cores that share a cache


def measure_floor(setup: Setup, case: Case) -> float:
    numbers = [case.size, setup.seconds, *setup.cpus, setup.footprint]
    return float(output_of([BUILD / FLOOR, case.lane, case.test, *map(str, numbers)]))


def sample_case(job: Job, setup: Setup, case: Case, rounds: int) -> dict[str, list[Sample]]:
    def sample(library: Library) -> Sample:
        return measure_sizes(setup, library, case, [case.size])[0]

    runs: dict[str, Callable[[], Sample]] = {
        library.name: partial(sample, library) for library in job.libraries
    }
    if setup == job.setup:
        runs[FLOOR] = lambda: Sample(measure_floor(setup, case), 0, 0)
    return interleave([runs], rounds)


def times_of(samples: dict[str, list[Sample]]) -> dict[str, list[float]]:
    return {name: [sample.seconds for sample in rounds] for name, rounds in samples.items()}


def lead_by_placement(ours: list[Sample], theirs: list[Sample], close: bool) -> str:
    """Over the rounds in which the cores stayed so for both runs, and how many those were."""

    def stayed(sample: Sample) -> bool:
        return (sample.line_before < CLOSE_LINE) == (sample.line_after < CLOSE_LINE) == close

    ratios = [b.seconds / a.seconds for a, b in zip(ours, theirs) if stayed(a) and stayed(b)]
    return f"{statistics.median(ratios):.2f} [{len(ratios)}]" if ratios else ""


def lead_in(job: Job, times: dict[str, list[float]]) -> Lead:
    ours, *rivals = (library.name for library in job.libraries)
    return lead_over(times[ours], {name: times[name] for name in rivals})


def case_row(job: Job, case: Case) -> list[str]:
    cold = replace(job.setup, footprint=footprint_past_cache(job.setup.cpus[0]))
    variants = (cold, replace(job.setup, reads=True))
    samples = sample_case(job, job.setup, case, 3 * job.rounds)
    times = times_of(samples)
    lead = lead_in(job, times)
    # A copy of a few bytes says nothing about a stream between two cores.
    has_floor = case.test == "latency" or case.size >= KIB
    return [
        str(case),
        format_figure(case, times[job.libraries[0].name]),
        f"{format_figure(case, times[lead.rival])} ({lead.rival})",
        format_figure(case, times[FLOOR]) if has_floor else "",
        str(lead),
        verdict(lead.median >= TARGETS[case], TARGETS[case]),
        *(
            lead_by_placement(samples[job.libraries[0].name], samples[lead.rival], close)
            for close in (True, False)
        ),
        *(
            f"{lead_in(job, times_of(sample_case(job, setup, case, job.few_rounds))).median:.2f}"
            for setup in variants
        ),
    ]


def start_row(job: Job) -> list[str]:
    program = build_program("scale", ("scale.c", "node.c", "pair.c"))

    def measure_start(library: Library) -> float:
        command = [program, "start", 1, *job.setup.cpus]
        return float(run_on(library, LANE_SETTINGS["tcp"], command, 0)[0]["seconds"])

    runs: dict[str, Callable[[], float]] = {
        library.name: partial(measure_start, library) for library in job.libraries
    }
    times = interleave([runs], STARTS_PER_ROUND * job.rounds)
    lead = lead_in(job, times)
    ours, theirs = (statistics.median(times[name]) for name in (job.libraries[0].name, lead.rival))
    figures = [f"{ours * 1e3:.2f} ms", f"{theirs * 1e3:.2f} ms ({lead.rival})", "", str(lead)]
    met = lead.median >= START_TARGET
    return ["tcp, init to first reply", *figures, verdict(met, START_TARGET), *[""] * 4]


def run(job: Job) -> str:
    compile_program(BUILD / FLOOR, [], ("floor.c", "pair.c"))
    header = ["Case", "Laneway", "Better UCX", "Floor", "Ratio", "Target"]
    header += ["Close", "Apart", "Rotating", "Read"]
    return table(header, [*(case_row(job, case) for case in TARGETS), start_row(job)])
