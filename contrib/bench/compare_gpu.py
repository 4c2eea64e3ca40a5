"""Compares Laneway with UCX, raw copies and its own host rate, for two processes on one GPU."""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from compare import (
    BenchError,
    Case,
    Library,
    Run,
    Setup,
    Times,
    compile_program,
    find_under,
    format_figure,
    parse_cpus,
    pick_cpus,
    print_conditions,
    ratios_of,
    run_rounds,
)

KIB = 1 << 10
MIB = 1 << 20


@dataclass(frozen=True)
class Comparison:
    ours: Run
    theirs: Run
    rival: str
    target: float | None  # the least ratio that the project aims for


def list_comparisons(laneway: Library, ucx: Library) -> list[Comparison]:
    def with_ucx(case: Case, target: float | None) -> Comparison:
        return Comparison((case, laneway), (case, ucx), "UCX", target)

    comparisons = [
        with_ucx(Case("shm", size, "latency", "cuda"), target)
        for size, target in ((8, 1.0), (64 * KIB, 2.0), (MIB, 2.0))
    ]
    for size, target in ((MIB, None), (64 * MIB, 0.95)):
        case = Case("shm", size, "stream", "cuda")
        raw = (replace(case, test="copy"), laneway)
        comparisons += [Comparison((case, laneway), raw, "IPC copy", target), with_ucx(case, None)]
    for size in (MIB, 16 * MIB):
        case = Case("tcp", size, "stream", "cuda")
        host = (replace(case, memory="host"), laneway)
        raw = (replace(case, test="staged"), laneway)
        comparisons += [
            Comparison((case, laneway), host, "host", 0.8),
            Comparison((case, laneway), raw, "bare", None),
            with_ucx(case, 2.0),
        ]
    return comparisons


def group_runs(comparisons: list[Comparison]) -> list[list[Run]]:
    """Laneway runs once for each case, between its rivals."""
    groups: dict[Case, list[Run]] = {}
    for comparison in comparisons:
        case = comparison.ours[0]
        if case in groups:
            groups[case].append(comparison.theirs)
        else:
            groups[case] = [comparison.theirs, comparison.ours]
    return list(groups.values())


def print_comparison(comparison: Comparison, times: Times) -> bool:
    """Returns whether it meets its target."""
    case = comparison.ours[0]
    ours, theirs = (times[run[0], run[1].name] for run in (comparison.ours, comparison.theirs))
    ratios = ratios_of(ours, theirs)
    ratio = statistics.median(ratios)
    met = comparison.target is None or ratio >= comparison.target

    line = (
        f"{case!s:<24}{format_figure(case, ours):>14}  {comparison.rival:<9}"
        f"{format_figure(case, theirs):>14} {ratio:6.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    )
    if comparison.target is None:
        print(f"{'':<7}{line}")
    else:
        print(f"{'ok' if met else 'not ok':<7}{line}, target {comparison.target}")
    return met


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--prefix", type=Path, required=True, help="an installed Laneway")
    add("--ucx", type=Path, required=True, help="the prefix of a UCX that has CUDA support")
    add("--only", default="", help="only cases whose name has this text, such as 'tcp'")
    add("--rounds", type=int, default=5, help="default: %(default)s")
    add("--seconds", type=float, default=0.3, help="measured per run; default: %(default)s")
    add("--cpus", type=parse_cpus, help="default: the first two on different cores")

    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def compare(arguments: argparse.Namespace, program: Path) -> bool:
    paths = {
        "Laneway": find_under(arguments.prefix, "laneway/libucp.so.0"),
        "UCX": find_under(arguments.ucx, "libucp.so.0"),
    }
    # The caller's path may be what leads to the CUDA driver.
    inherited = [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    laneway, ucx = (
        Library(name, path, {"LD_LIBRARY_PATH": ":".join([str(path.parent), *inherited])})
        for name, path in paths.items()
    )
    comparisons = [c for c in list_comparisons(laneway, ucx) if arguments.only in str(c.ours[0])]
    if not comparisons:
        raise BenchError(f"no case has '{arguments.only}' in its name")

    # It asks only for libucp.so.0, so each library runs without any part of the other.
    include = arguments.prefix / "include" / "laneway"
    compile_program(program, [f"-I{include}", str(laneway.path), "-Wl,--allow-shlib-undefined"])
    setup = Setup(program, arguments.seconds, arguments.cpus or pick_cpus(), 0, False)

    print_conditions(setup, [laneway, ucx], arguments.rounds)
    times = run_rounds(setup, group_runs(comparisons), arguments.rounds)
    verdicts = [print_comparison(comparison, times) for comparison in comparisons]
    return all(verdicts)


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory() as folder:
            sys.exit(0 if compare(parse_arguments(), Path(folder) / "ucp_bench") else 1)
    except (BenchError, OSError) as failure:
        sys.exit(f"bench: {failure}")
