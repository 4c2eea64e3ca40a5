"""Usage: nixl_agents.py caller|thread|pool

NIXL agents in separate processes write, read and notify each other, with host memory. The argument
says who makes progress: the caller, NIXL's progress thread, or its pool of threads as well.
"""

import ctypes
import sys
from multiprocessing.connection import Connection

import nixl_cu12 as nixl  # type: ignore[import-not-found]
from pair import SIZES, expect, expect_clean_exit, payload, poll_until, start_peer

# Offsets and lengths within a region. The pool splits only batches of over a thousand.
Pieces = list[tuple[int, int]]
TRANSFERS = [[(3, size)] for size in SIZES] + [[(i * 1000, 600) for i in range(3000)]]
REGION_SIZE = max(SIZES) + 100


def expected_region(pieces: Pieces, seed: int) -> bytearray:
    region = bytearray(REGION_SIZE)
    for offset, length in pieces:
        region[offset : offset + length] = payload(length, seed + offset)
    return region


class Agent:
    """An agent with one registered region, connected to the one at the other end of the pipe."""

    def __init__(self, name: str, pipe: Connection, mode: str) -> None:
        config = nixl.nixl_agent_config(
            enable_prog_thread=mode != "caller", num_threads=2 if mode == "pool" else 0
        )
        self.agent = nixl.nixl_agent(name, config)
        self.pipe = pipe
        self.inbox: list[bytes] = []
        self.region = bytearray(REGION_SIZE)
        self.base = ctypes.addressof(ctypes.c_char.from_buffer(self.region))
        self.registration = self.agent.register_memory([(self.base, REGION_SIZE, 0, "")], "DRAM")

        pipe.send((self.agent.get_agent_metadata(), self.base))
        metadata, self.remote_base = pipe.recv()
        self.peer = self.agent.add_remote_agent(metadata).decode()

    def progress(self) -> None:
        self.inbox += self.agent.get_new_notifs().get(self.peer, [])

    def notify(self, message: bytes) -> None:
        self.agent.send_notif(self.peer, message)

    def await_notification(self, message: bytes) -> None:
        def has_one() -> bool:
            self.progress()
            return bool(self.inbox)

        poll_until(has_one, "a notification")
        expect(self.inbox.pop(0) == message, f"the notification {message[:20]!r}")

    def barrier(self) -> None:
        def peer_is_here() -> bool:
            self.progress()
            return self.pipe.poll()

        self.pipe.send(None)
        poll_until(peer_is_here, "the peer at the barrier")
        self.pipe.recv()

    def transfer(self, operation: str, pieces: Pieces) -> None:
        local, remote = (
            self.agent.get_xfer_descs([(base + at, length, 0) for at, length in pieces], "DRAM")
            for base in (self.base, self.remote_base)
        )
        handle = self.agent.initialize_xfer(operation, local, remote, self.peer, operation.encode())
        try:
            self.agent.transfer(handle)
            poll_until(lambda: self.agent.check_xfer_state(handle) != "PROC", "the transfer to end")
            expect(self.agent.check_xfer_state(handle) == "DONE", f"{operation} to succeed")
        finally:
            handle.release()

    def close(self) -> None:
        self.barrier()
        self.agent.remove_remote_agent(self.peer)
        self.agent.deregister_memory(self.registration)


def move_data(agent: Agent, initiates: bool) -> None:
    """The whole region is checked, so stray bytes show. The target waits for nothing but NIXL."""
    for operation in ("WRITE", "READ"):
        for seed, pieces in enumerate(TRANSFERS):
            expected = expected_region(pieces, seed)
            is_source = initiates == (operation == "WRITE")
            agent.region[:] = expected if is_source else bytes(REGION_SIZE)
            agent.barrier()
            if initiates:
                agent.transfer(operation, pieces)
            else:
                agent.await_notification(operation.encode())
            expect(agent.region == expected, f"the data of {operation} {pieces[0]}")


def converse(agent: Agent, first: bool) -> None:
    move_data(agent, initiates=first)
    move_data(agent, initiates=not first)

    notifications = [payload(size, 0) for size in SIZES] + [payload(50, i) for i in range(200)]
    agent.barrier()
    for message in notifications:
        agent.notify(message)
    for message in notifications:
        agent.await_notification(message)
    agent.close()


def partner(pipe: Connection, mode: str) -> None:
    converse(Agent("partner", pipe, mode), first=False)


def victim(pipe: Connection, mode: str) -> None:
    agent = Agent("victim", pipe, mode)
    agent.await_notification(b"WRITE")
    agent.barrier()
    agent.await_notification(b"nothing comes before the kill")


def outlive_peer(mode: str) -> None:
    process, pipe = start_peer(victim, mode)
    agent = Agent("survivor", pipe, mode)
    agent.transfer("WRITE", TRANSFERS[0])
    agent.barrier()
    process.kill()
    process.join()

    def is_disconnected() -> bool:
        try:
            agent.transfer("WRITE", TRANSFERS[0])
        except nixl._bindings.nixlRemoteDisconnectError:
            return True
        return False

    poll_until(is_disconnected, "a killed peer to count as disconnected")


def main() -> None:
    if len(sys.argv) != 2 or sys.argv[1] not in ("caller", "thread", "pool"):
        sys.exit(__doc__)
    mode = sys.argv[1]

    process, pipe = start_peer(partner, mode)
    converse(Agent("main", pipe, mode), first=True)
    expect_clean_exit(process)
    outlive_peer(mode)
    print("nixl_agents: ok")


if __name__ == "__main__":
    main()
