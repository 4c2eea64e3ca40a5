"""Runs one UCP program on Laneway and on UCX, interleaved, and prints how they compare."""

from __future__ import annotations

import argparse
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

CONTRIB = Path(__file__).resolve().parent.parent
BUILD = CONTRIB.parent / "build"
LANE_SETTINGS = {"shm": "sm,self", "tcp": "tcp"}
GPU_LANE_SETTINGS = {"shm": "sm,self,cuda_copy,cuda_ipc", "tcp": "tcp,cuda_copy"}
TESTS = ("latency", "stream")
OPERATIONS = ("tag", "am", "put", "get")
BENCH_SOURCES = ("ucp_bench.c", "buffers.c", "loops.c", "staged.c", "gpu.c", "node.c", "pair.c")
UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
CPU_FOLDER = Path("/sys/devices/system/cpu")
MIN_FOOTPRINT = 128 << 20
SPARE_SECONDS = 120  # for a run's set-up and its checked batches


class BenchError(Exception):
    """The comparison cannot go on, or would mislead."""


@dataclass(frozen=True)
class Library:
    name: str
    path: Path  # the libucp.so.0 that must answer
    environment: dict[str, str]


@dataclass(frozen=True)
class Case:
    lane: str
    size: int
    test: str
    memory: str = "host"
    operation: str = "tag"

    def __str__(self) -> str:
        test = self.test if self.operation == "tag" else f"{self.operation} {self.test}"
        name = f"{self.lane} {format_size(self.size)} {test}"
        return name if self.memory == "host" else f"{self.memory} {name}"


@dataclass(frozen=True)
class Setup:
    program: Path
    seconds: float
    cpus: list[int]
    footprint: int
    reads: bool


@dataclass(frozen=True)
class Sample:
    seconds: float  # per message
    # The time for a cache line to change cores, which tells where the host has put them.
    line_before: float
    line_after: float


Run = tuple[Case, Library]
Report = dict[str, Any]
Key = TypeVar("Key")
Value = TypeVar("Value")

# Seconds per message, round by round, for each case and library name.
Times = dict[tuple[Case, str], list[float]]


def parse_size(text: str) -> int:
    match = re.fullmatch(r"([1-9][0-9]*)([kmg]?)", text.strip().lower())
    if match is None:
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 8, 64k or 1M")
    return int(match[1]) * UNITS[match[2]]


def parse_sizes(text: str) -> list[int]:
    return [parse_size(word) for word in text.split(",")]


def parse_names(text: str, choices: tuple[str, ...]) -> list[str]:
    names = text.split(",")
    for name in names:
        if name not in choices:
            raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(choices)}")
    return names


def parse_cpus(text: str) -> list[int]:
    match = re.fullmatch(r"([0-9]+),([0-9]+)", text)
    if match is None or int(match[1]) == int(match[2]):
        raise argparse.ArgumentTypeError(f"'{text}' is not two different CPUs, such as 2,3")
    return [int(match[1]), int(match[2])]


def format_size(size: int) -> str:
    for unit, name in ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="contrib/bench.sh", description=__doc__)
    parser.epilog = "With --all first, it repeats every figure of docs/performance.md instead."
    add = parser.add_argument
    add("--prefix", type=Path, help="an installed Laneway (default: build this tree)")
    add("--ucx", type=Path, action="append", default=[], help="the prefix of a further UCX")
    add("--sizes", type=parse_sizes, default="8,1M", help="default: %(default)s")
    add(
        "--lanes",
        type=lambda text: parse_names(text, tuple(LANE_SETTINGS)),
        default=",".join(LANE_SETTINGS),
        help="default: %(default)s",
    )
    add(
        "--tests",
        type=lambda text: parse_names(text, TESTS),
        default=",".join(TESTS),
        help="default: %(default)s",
    )
    add(
        "--operations",
        type=lambda text: parse_names(text, OPERATIONS),
        default="tag",
        help=f"any of {','.join(OPERATIONS)}; default: %(default)s",
    )
    add("--rounds", type=int, default=8, help="default: %(default)s")
    add("--seconds", type=float, default=0.2, help="measured per run; default: %(default)s")
    add("--cpus", type=parse_cpus, help="default: the first two on different cores")
    add("--rotate", action="store_true", help="rotate through more memory than the cache holds")
    add("--read", action="store_true", help="the receiver reads every byte that it gets")

    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not 0.001 <= arguments.seconds <= 3600:
        parser.error("--seconds must be from 0.001 to 3600")
    return arguments


def pick_cpus() -> list[int]:
    def core(cpu: int) -> str:
        siblings = CPU_FOLDER / f"cpu{cpu}/topology/thread_siblings_list"
        return siblings.read_text() if siblings.exists() else str(cpu)

    first, *others = sorted(os.sched_getaffinity(0))
    if not others:
        raise BenchError("the benchmark needs two CPUs")
    return [first, next((cpu for cpu in others if core(cpu) != core(first)), others[0])]


def footprint_past_cache(cpu: int) -> int:
    sizes = [parse_size(path.read_text()) for path in CPU_FOLDER.glob(f"cpu{cpu}/cache/*/size")]
    return max(MIN_FOOTPRINT, 4 * max(sizes, default=0))


def output_of(command: list[str | Path], environment: dict[str, str] | None = None) -> str:
    result = subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, text=True, check=False
    )
    if result.returncode != 0:
        raise BenchError(f"{command[0]} failed")
    return result.stdout.strip()


def compile_program(
    program: Path,
    library_flags: list[str],
    sources: tuple[str, ...] = BENCH_SOURCES,
    compiler: str = "cc",
) -> None:
    flags = ["-std=c11", "-D_GNU_SOURCE", "-O3", "-Wall", "-Wextra"]
    paths = [CONTRIB / "bench" / name for name in sources]
    program.parent.mkdir(parents=True, exist_ok=True)
    output_of([compiler, *flags, *paths, "-o", program, *library_flags, "-ldl"])


def build_program(name: str = "ucp_bench", sources: tuple[str, ...] = BENCH_SOURCES) -> Path:
    program = BUILD / name
    compile_program(program, ["-lucp", "-lucs"], sources)
    return program


def clean_environment() -> dict[str, str]:
    """Drops what would override the choice of library or lane. Other settings pass through."""
    dropped = ("LD_PRELOAD", "LD_LIBRARY_PATH", "LANEWAY_TLS", "LANEWAY_NET_DEVICES")
    return {name: value for name, value in os.environ.items() if name not in dropped}


def find_under(prefix: Path, tail: str) -> Path:
    for pattern in ("lib", "lib64", "lib/*-linux-*"):
        for path in prefix.glob(f"{pattern}/{tail}"):
            return path.resolve()
    raise BenchError(f"there is no lib/{tail} under {prefix}")


def find_libraries(program: Path, prefix: Path, ucx_prefixes: list[Path]) -> list[Library]:
    """Laneway comes first."""
    laneway = find_under(prefix, "laneway/libucp.so.0")
    linked = re.search(r"libucp\.so\.0 => (/\S+)", output_of(["ldd", program], clean_environment()))
    if linked is None:
        raise BenchError("the system has no UCX")

    libraries = [
        Library("Laneway", laneway, {"LD_PRELOAD": str(laneway)}),
        Library("system UCX", Path(linked[1]).resolve(), {}),
    ]
    for ucx_prefix in dict.fromkeys(ucx_prefixes):
        # Not a preload: its libucs and libuct have to come along.
        path = find_under(ucx_prefix, "libucp.so.0")
        libraries.append(Library(str(ucx_prefix), path, {"LD_LIBRARY_PATH": str(path.parent)}))
    return libraries


def check_lane(lane: str, payload_bytes: int, tcp_bytes: int) -> None:
    """The kernel's count of TCP bytes shows which lane carried the payloads."""
    share = tcp_bytes / payload_bytes
    if share < 0.99 if lane == "tcp" else share > 0.01:
        raise BenchError(
            f"wrong lane: TCP carried {tcp_bytes} bytes for {payload_bytes} of payload"
        )


def run_on(library: Library, lanes: str, command: list[object], limit: float) -> list[Report]:
    """Runs one of our programs, and returns its lines of JSON."""
    settings = {"UCX_TLS": lanes, "UCX_NET_DEVICES": "lo"}
    result = subprocess.run(
        [str(word) for word in command],
        env={**clean_environment(), **settings, **library.environment},
        capture_output=True,
        text=True,
        timeout=limit + SPARE_SECONDS,
        check=False,
    )

    # UCX logs to stdout.
    reports = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
    if result.returncode != 0 or not reports:
        raise BenchError(f"exit status {result.returncode}\n{result.stdout}{result.stderr}".strip())
    answered = Path(reports[0]["library"]).resolve()
    if answered != library.path:
        raise BenchError(f"{answered} answered in place of {library.path}")
    return reports


def measure_sizes(setup: Setup, library: Library, case: Case, sizes: list[int]) -> list[Sample]:
    """One pair of processes takes the sizes in turn, in place of the case's own."""
    words = [case.operation, case.test, ",".join(map(str, sizes)), setup.seconds, *setup.cpus]
    modes = [setup.footprint, "read" if setup.reads else "ignore", case.memory]
    lanes = GPU_LANE_SETTINGS if case.memory == "cuda" else LANE_SETTINGS
    command = [setup.program, *words, *modes]
    try:
        reports = run_on(library, lanes[case.lane], command, 3 * setup.seconds * len(sizes))
        for report in reports:
            check_lane(case.lane, report["payload_bytes"], report["tcp_bytes"])
    except (BenchError, subprocess.TimeoutExpired) as error:
        raise BenchError(f"{case} on {library.name}: {error}") from error
    return [Sample(report["seconds_per_message"], *report["line_seconds"]) for report in reports]


def measure(setup: Setup, library: Library, case: Case) -> float:
    return measure_sizes(setup, library, case, [case.size])[0].seconds


def interleave(groups: list[dict[Key, Callable[[], Value]]], rounds: int) -> dict[Key, list[Value]]:
    """The runs of a group are back to back, in an order that each round reverses."""
    results: dict[Key, list[Value]] = {key: [] for group in groups for key in group}
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        step = 1 if number % 2 == 0 else -1
        for key, run in (item for group in groups for item in list(group.items())[::step]):
            results[key].append(run())
    return results


def run_rounds(setup: Setup, groups: list[list[Run]], rounds: int) -> Times:
    def name_runs(group: list[Run]) -> dict[tuple[Case, str], Callable[[], float]]:
        return {
            (case, library.name): partial(measure, setup, library, case) for case, library in group
        }

    return interleave([name_runs(group) for group in groups], rounds)


def ratios_of(ours: list[float], theirs: list[float]) -> list[float]:
    return [theirs[i] / our_time for i, our_time in enumerate(ours)]


def format_figure(case: Case, times: list[float]) -> str:
    seconds = statistics.median(times)
    if case.test == "latency":
        return f"{seconds * 1e6:.3f} us"
    if case.size < 1024:
        return f"{1e-6 / seconds:.3f} M msg/s"
    return f"{case.size / seconds / (1 << 20):.0f} MiB/s"


def print_comparison(ours: Library, theirs: Library, cases: list[Case], times: Times) -> None:
    row = "{:<26} {:>16} {:>16} {:>7}  {}"
    print()
    print(row.format("", ours.name, theirs.name, "ratio", "lowest to highest"))
    for case in cases:
        our_times, their_times = times[case, ours.name], times[case, theirs.name]
        ratios = ratios_of(our_times, their_times)
        figures = [format_figure(case, our_times), format_figure(case, their_times)]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(row.format(str(case), *figures, f"{statistics.median(ratios):.2f}", spread))


def print_conditions(setup: Setup, libraries: list[Library], rounds: int) -> None:
    for library in libraries:
        print(f"{library.name}: {library.path}")
    for name, value in sorted(clean_environment().items()):
        if name.startswith(("UCX_", "LANEWAY_")) and name not in ("UCX_TLS", "UCX_NET_DEVICES"):
            print(f"Setting: {name}={value}")

    buffers = f"rotate through {format_size(setup.footprint)}" if setup.footprint else "are reused"
    print(f"{rounds} rounds of {setup.seconds} s on CPUs {setup.cpus[0]} and {setup.cpus[1]}.")
    print(f"Buffers {buffers}; the receiver {'reads' if setup.reads else 'ignores'} payloads.")
    print("Ratios are medians over rounds; above 1, Laneway is faster.", flush=True)


def compare(arguments: argparse.Namespace) -> None:
    cpus = arguments.cpus or pick_cpus()
    footprint = footprint_past_cache(cpus[0]) if arguments.rotate else 0
    setup = Setup(build_program(), arguments.seconds, cpus, footprint, arguments.read)
    prefix = arguments.prefix or Path(output_of([CONTRIB / "build.sh"]))
    libraries = find_libraries(setup.program, prefix, arguments.ucx)
    combinations = itertools.product(
        arguments.lanes, arguments.sizes, arguments.tests, ["host"], arguments.operations
    )
    cases = [Case(*combination) for combination in dict.fromkeys(combinations)]

    print_conditions(setup, libraries, arguments.rounds)
    groups = [[(case, library) for library in libraries] for case in cases]
    times = run_rounds(setup, groups, arguments.rounds)
    for other in libraries[1:]:
        print_comparison(libraries[0], other, cases, times)


if __name__ == "__main__":
    try:
        compare(parse_arguments())
    except (BenchError, OSError) as failure:
        sys.exit(f"bench: {failure}")
