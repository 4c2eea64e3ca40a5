"""What the Python clients share: processes joined by a pipe, payloads and checks."""

import multiprocessing
import random
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

TIMEOUT_SECONDS = 60

# Both sides of the usual eager limits, and one that takes many fragments.
SIZES = (1, 100, 8191, 8193, 70_001, (4 << 20) + 1)


def payload(size: int, seed: int) -> bytes:
    return random.Random(size * 1000 + seed).randbytes(size)


def expect(condition: bool, what: str) -> None:
    if not condition:
        raise AssertionError(f"expected {what}")


def poll_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        expect(time.monotonic() < deadline, f"{what} within {TIMEOUT_SECONDS} seconds")
        time.sleep(0.0001)


def start_peer(
    role: Callable[[Connection, str], None], mode: str
) -> tuple[BaseProcess, Connection]:
    """Runs role(pipe, mode) in a fresh interpreter, which ends with this one at the latest."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    peer = context.Process(target=role, args=(theirs, mode), daemon=True)
    peer.start()
    theirs.close()
    return peer, ours


def expect_clean_exit(peer: BaseProcess) -> None:
    peer.join(TIMEOUT_SECONDS)
    expect(peer.exitcode == 0, f"the peer to exit with 0, not {peer.exitcode}")
