"""Repeats the figures of docs/performance.md for host memory, as Markdown with plots."""

from __future__ import annotations

import argparse
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import section_mpi
import section_scale
import section_sizes
import section_targets
from compare import (
    BUILD,
    CONTRIB,
    BenchError,
    Library,
    Setup,
    build_program,
    clean_environment,
    find_libraries,
    output_of,
    parse_cpus,
    parse_names,
    pick_cpus,
    print_conditions,
)
from section import Job

VERSION_SCRIPT = """
import ctypes, sys
version = ctypes.CDLL(sys.argv[1]).ucp_get_version_string
version.restype = ctypes.c_char_p
print(version().decode())
"""


def count_rdma(job: Job) -> str:
    further = [word for prefix in job.ucx_prefixes for word in ("--ucx", str(prefix))]
    return output_of([CONTRIB / "bench" / "rdma.sh", "--prefix", job.prefix, *further]) + "\n"


SECTIONS: dict[str, Callable[[Job], str]] = {
    "targets": section_targets.run,
    "sizes": section_sizes.run,
    "mpi": section_mpi.run,
    "scale": section_scale.run,
    "rdma": count_rdma,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="contrib/bench.sh --all", description=__doc__)
    add = parser.add_argument
    add("--prefix", type=Path, help="an installed Laneway (default: build this tree)")
    add("--ucx", type=Path, action="append", default=[], help="the prefix of a further UCX")
    add(
        "--sections",
        type=lambda text: parse_names(text, tuple(SECTIONS)),
        default=",".join(SECTIONS),
        help="default: %(default)s",
    )
    add(
        "--rounds",
        type=int,
        default=10,
        help="the targets take thrice as many, and the slower runs half; default: %(default)s",
    )
    add("--cpus", type=parse_cpus, help="default: the first two on different cores")
    add("--out", type=Path, default=BUILD / "report", help="default: build/report")

    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def name_by_version(ucx: Library) -> Library:
    command: list[str | Path] = [sys.executable, "-c", VERSION_SCRIPT, ucx.path]
    version = output_of(command, {**clean_environment(), **ucx.environment}).split()[-1]
    return replace(ucx, name=f"UCX {version}")


def report(arguments: argparse.Namespace) -> None:
    setup = Setup(build_program(), 0.04, arguments.cpus or pick_cpus(), 0, False)
    prefix = arguments.prefix or Path(output_of([CONTRIB / "build.sh"]))
    laneway, *others = find_libraries(setup.program, prefix, arguments.ucx)
    libraries = [laneway, *map(name_by_version, others)]
    if len({library.name for library in libraries}) != len(libraries):
        raise BenchError("two of the UCX libraries have the same version")
    job = Job(setup, prefix, libraries, arguments.ucx, arguments.rounds, arguments.out)

    print_conditions(setup, libraries, job.rounds)
    job.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.sections:
        text = SECTIONS[name](job)
        (job.folder / f"{name}.md").write_text(text)
        print(f"\n## {name}\n\n{text}", end="", flush=True)
    print(f"\nThe tables and plots are in {job.folder}")


if __name__ == "__main__":
    try:
        report(parse_arguments())
    except (BenchError, OSError, subprocess.SubprocessError) as failure:
        sys.exit(f"bench: {failure}")
