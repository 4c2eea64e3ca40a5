"""Under Open MPI: NetPIPE, with libfabric's fi_pingpong for reference, and a crowd of ranks."""

from __future__ import annotations

import re
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from compare import (
    BUILD,
    CONTRIB,
    LANE_SETTINGS,
    BenchError,
    clean_environment,
    compile_program,
    format_size,
    interleave,
)
from section import Curves, Job, lead_over, plot_ratios, table, verdict

# Launchers and fi_pingpong listen on every address, so they get a namespace with only loopback.
ISOLATED = str(CONTRIB.parent / "test" / "run-isolated.sh")
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--mca", "oob_tcp_if_include", "lo"]
OWN = "Open MPI's own"
OWN_TRANSPORTS = {"shm": "vader", "tcp": "tcp"}
FABRIC = "fi_pingpong"
FABRIC_OPTIONS = {"shm": "-p shm -e rdm", "tcp": "-p 'tcp;ofi_rxm' -e rdm"}
TABLE_SIZES = [8, 4 << 10, 64 << 10, 1 << 20]
RANKS = 8

# NetPIPE repeats every size equally often, so it runs once for each range: (from, to, repeats).
RANGES = {
    "shm": [(1, 8 << 10, 3000), (16 << 10, 256 << 10, 200), (512 << 10, 4 << 20, 15)],
    "tcp": [(1, 32 << 10, 200), (64 << 10, 4 << 20, 10)],
}

# One-way seconds by size.
Latencies = dict[int, float]


@dataclass(frozen=True)
class Transport:
    name: str
    options: list[str]  # of mpirun


def list_transports(job: Job, lane: str) -> list[Transport]:
    """Each choice is forced, so that a run fails rather than measure another."""

    def options(parameters: dict[str, str], variables: dict[str, str]) -> list[str]:
        pairs = [["--mca", name, value] for name, value in parameters.items()]
        pairs += [["-x", f"{name}={value}"] for name, value in variables.items()]
        return [word for pair in pairs for word in pair]

    ucx = {"pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any", "osc": "sm", "btl": "self"}
    lanes = {"UCX_TLS": LANE_SETTINGS[lane] + ",self", "UCX_NET_DEVICES": "lo"}
    own = {"pml": "ob1", "btl": f"self,{OWN_TRANSPORTS[lane]}", "btl_tcp_if_include": "lo"}
    return [
        *(Transport(it.name, options(ucx, {**lanes, **it.environment})) for it in job.libraries),
        Transport(OWN, options(own, {})),
    ]


def run_isolated(command: list[str]) -> str:
    result = subprocess.run(
        [ISOLATED, *command],
        env={**clean_environment(), "LANEWAY_TEST_TIMEOUT": "120"},
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        raise BenchError(f"{' '.join(command)} failed\n{result.stdout}{result.stderr}".strip())
    return result.stdout


def run_netpipe(job: Job, lane: str, transport: Transport) -> Latencies:
    launch = [*MPIRUN, "--bind-to", "none", *transport.options]
    latencies: Latencies = {}
    for first, last, repeats in RANGES[lane]:
        with tempfile.NamedTemporaryFile("r") as results:
            program = f"NPopenmpi -p 0 -l {first} -u {last} -n {repeats} -o {results.name}".split()
            ranks = [["-n", "1", "taskset", "-c", str(cpu), *program] for cpu in job.setup.cpus]
            # Options before the first colon would reach only the first rank.
            run_isolated([*launch, *ranks[0], ":", *transport.options, *ranks[1]])
            for line in results:
                # Its rate, in units of 2^20 bits per second, has more digits than its time.
                size, rate, _ = line.split()
                latencies[int(size)] = int(size) * 8 / (float(rate) * (1 << 20))
    return {size: seconds for size, seconds in latencies.items() if size & (size - 1) == 0}


def run_fabric(job: Job, lane: str) -> Latencies:
    latencies: Latencies = {}
    for size in TABLE_SIZES:
        repeats = next(10 * count for _, last, count in RANGES[lane] if size <= last)
        server, client = (
            f"taskset -c {cpu} {FABRIC} {FABRIC_OPTIONS[lane]} -m tagged -S {size} -I {repeats}"
            for cpu in job.setup.cpus
        )
        listening = "until ss -Hltn sport 47592 | grep -q .; do sleep 0.01; done"
        script = f"{server} >/dev/null & {listening}; {client} 127.0.0.1 && wait $!"
        latencies[size] = float(run_isolated(["sh", "-c", script]).split()[-2]) / 1e6
    return latencies


def compare_netpipe(job: Job, lane: str) -> tuple[Curves, list[list[str]]]:
    runs: dict[str, Callable[[], Latencies]] = {
        transport.name: partial(run_netpipe, job, lane, transport)
        for transport in list_transports(job, lane)
    }
    runs[FABRIC] = partial(run_fabric, job, lane)
    results = interleave([runs], job.few_rounds)
    ours = results.pop(job.libraries[0].name)

    def lead(name: str, size: int) -> float:
        theirs = [latencies[size] for latencies in results[name]]
        return lead_over([latencies[size] for latencies in ours], {name: theirs}).median

    curves: Curves = {
        name: [(size, lead(name, size)) for size in rounds[0]] for name, rounds in results.items()
    }
    rows = [
        [
            f"{lane} {format_size(size)}",
            f"{statistics.median(latencies[size] for latencies in ours) * 1e6:.3f} us",
            *(f"{lead(name, size):.2f}" for name in results),
        ]
        for size in TABLE_SIZES
    ]
    return curves, rows


def run_ranks(job: Job, transport: Transport) -> float:
    cpus = ",".join(map(str, job.setup.cpus))
    crowded = ["--oversubscribe", "--bind-to", "none", "--mca", "mpi_yield_when_idle", "1"]
    launch = ["taskset", "-c", cpus, *MPIRUN, *crowded, *transport.options, "-n", str(RANKS)]
    found = re.search(r"^seconds (\S+)", run_isolated([*launch, str(BUILD / "ranks")]), re.M)
    if found is None:
        raise BenchError(f"the ranks gave no result on {transport.name}")
    return float(found[1])


def ranks_row(job: Job, lane: str) -> list[str]:
    runs: dict[str, Callable[[], float]] = {
        transport.name: partial(run_ranks, job, transport)
        for transport in list_transports(job, lane)[: len(job.libraries)]
    }
    # Where the scheduler puts the ranks can change a run by half, so this takes many.
    times = interleave([runs], 5 * job.rounds)
    ours = times.pop(job.libraries[0].name)
    lead = lead_over(ours, times)
    return [
        f"{RANKS} ranks on 2 cores, {lane}",
        f"{statistics.median(ours) * 1e6:.0f} us a step",
        f"{statistics.median(times[lead.rival]) * 1e6:.0f} us ({lead.rival})",
        str(lead),
        verdict(lead.median >= 1, 1.0),
    ]


def run(job: Job) -> str:
    compile_program(BUILD / "ranks", [], ("ranks.c",), "mpicc.openmpi")
    panels: dict[str, Curves] = {}
    rows: list[list[str]] = []
    for lane in LANE_SETTINGS:
        panels[f"NetPIPE, {lane}"], lane_rows = compare_netpipe(job, lane)
        rows += lane_rows
    plot_ratios(job.folder / "netpipe.svg", panels, "Laneway's lead")

    rivals = [*(library.name for library in job.libraries[1:]), OWN, FABRIC]
    crowds = [ranks_row(job, lane) for lane in LANE_SETTINGS]
    return "\n".join(
        [
            "![NetPIPE's ratios by size](netpipe.svg)\n",
            table(["NetPIPE", "Laneway", *rivals], rows),
            table(["Case", "Laneway", "Better UCX", "Ratio", "Target"], crowds),
        ]
    )
