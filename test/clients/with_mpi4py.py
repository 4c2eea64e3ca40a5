"""Checked mpi4py on 2 or more ranks: objects, threads and a window. Rank 0 prints "passed"."""

from array import array
from concurrent.futures import ThreadPoolExecutor

from mpi4py import MPI  # type: ignore[import-not-found]

THREADS = 3
ROUNDS = 10

world = MPI.COMM_WORLD
left = (world.rank - 1) % world.size
right = (world.rank + 1) % world.size


def exchange_objects(tag: int) -> None:
    for length in range(0, 300_000, 300_000 // ROUNDS):
        sent = (world.rank, bytes([tag]) * length)
        received = world.sendrecv(sent, right, tag, source=left, recvtag=tag)
        assert received == (left, bytes([tag]) * length)


def put_into_window() -> None:
    memory = array("l", [-1] * world.size)
    window = MPI.Win.Create(memory, memory.itemsize, comm=world)
    mine = array("l", [world.rank])
    window.Fence()
    for target in range(world.size):
        window.Put(mine, target, world.rank)
    window.Fence()
    assert list(memory) == list(range(world.size))
    window.Free()


assert MPI.Query_thread() == MPI.THREAD_MULTIPLE
with ThreadPoolExecutor(THREADS) as pool:
    list(pool.map(exchange_objects, range(THREADS)))
assert world.allgather(world.rank) == list(range(world.size))
assert world.allreduce([world.rank]) == list(range(world.size))
put_into_window()
if world.rank == 0:
    print("passed")
