"""Two MPI ranks trade PyTorch tensors on the GPU and check them. Rank 0 prints what it sent."""

import sys

import torch  # type: ignore[import-not-found]
from mpi4py import MPI  # type: ignore[import-not-found]

# In 32-bit elements. The largest spans several of an expandable segment's mappings.
LENGTHS = (2, 1000, 100_003, 1 << 20, 3 << 23)
ROUNDS = 3

world = MPI.COMM_WORLD
peer = 1 - world.rank


def payload(length: int, rank: int, number: int) -> torch.Tensor:
    return torch.arange(length, dtype=torch.int32, device="cuda") * 7 + (1000 * number + rank)


def trade(length: int, number: int) -> int:
    sent = payload(length, world.rank, number)
    # A view that starts inside its allocation.
    block = torch.full((length + 2,), -1, dtype=torch.int32, device="cuda")
    received = block[1:-1]

    # MPI does not wait for PyTorch's stream.
    torch.cuda.synchronize()
    world.Sendrecv(sent, peer, number, received, peer, number)
    if not torch.equal(received, payload(length, peer, number)) or block[0] + block[-1] != -2:
        print(f"rank {world.rank}: tensor {number} of {length} elements is wrong", file=sys.stderr)
        world.Abort(1)
    return 4 * length


def allocator_in_use() -> str:
    if torch.cuda.get_allocator_backend() != "native":
        return str(torch.cuda.get_allocator_backend())
    segments = torch.cuda.memory_snapshot()
    return "expandable" if any(segment["is_expandable"] for segment in segments) else "native"


def main() -> None:
    total = 0
    for number in range(ROUNDS):
        # Gives the memory back to the driver, so that new allocations take the old addresses.
        torch.cuda.empty_cache()
        total += sum(trade(length, number) for length in LENGTHS)
    if world.rank == 0:
        print(f"sent {total} bytes from {allocator_in_use()}")


main()
