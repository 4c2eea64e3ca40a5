"""Usage: ucxx_peers.py blocking|polling|thread|thread-polling

A UCXX client and listeners in separate processes, with host memory, in the given progress mode:
tags, active messages and streams; then a peer that closes, one that is killed, and none at all.
"""

import asyncio
import socket
import sys
from collections.abc import Awaitable, Callable
from multiprocessing.connection import Connection
from typing import Any

import ucxx  # type: ignore[import-not-found]
from pair import SIZES, TIMEOUT_SECONDS, expect, expect_clean_exit, payload, start_peer
from ucxx._lib.arr import Array  # type: ignore[import-not-found]

# UCXX has no type annotations.
Endpoint = Any

HOST = "127.0.0.1"
BURST = 100
DISCONNECTED = (
    ucxx.exceptions.UCXCanceledError,
    ucxx.exceptions.UCXConnectionResetError,
    ucxx.exceptions.UCXEndpointTimeoutError,
)


async def until(condition: Callable[[], bool]) -> None:
    while not condition():
        await asyncio.sleep(0.001)


async def expect_error(operation: Awaitable[object], kinds: tuple[type[Exception], ...]) -> None:
    try:
        await operation
    except kinds:
        return
    expect(False, f"one of {kinds}")


async def receive(ep: Endpoint, size: int, tag: int | None = None) -> bytearray:
    buffer = bytearray(size)
    await ep.recv(buffer, tag=tag)
    return buffer


# Only the lower of UCXX's two layers has streams. Its requests do not keep their buffers alive.
async def send_stream(ep: Endpoint, data: bytes) -> None:
    await ep._ep.stream_send(Array(data)).wait()


async def receive_stream(ep: Endpoint, size: int) -> bytearray:
    buffer = bytearray(size)
    await ep._ep.stream_recv(Array(buffer)).wait()
    return buffer


async def send_all_kinds(ep: Endpoint) -> None:
    for size in SIZES:
        await ep.send(payload(size, 1))
        await ep.am_send(payload(size, 2))
        await send_stream(ep, payload(size, 3))
    await ep.send_multi([payload(size, 4) for size in SIZES])
    await asyncio.gather(*(ep.send(payload(9000, tag), tag=tag) for tag in range(BURST)))
    await ep.send(payload(200, 5))


async def receive_all_kinds(ep: Endpoint) -> None:
    for size in SIZES:
        expect(await receive(ep, size) == payload(size, 1), f"a tagged message of {size} bytes")
        expect(bytes(await ep.am_recv()) == payload(size, 2), f"an active message of {size} bytes")
        data = bytearray()
        for length in filter(None, (size // 3, size - size // 3)):
            data += await receive_stream(ep, length)
        expect(data == payload(size, 3), f"{size} bytes of the stream")

    parts = [bytes(part) for part in await ep.recv_multi()]
    expect(parts == [payload(size, 4) for size in SIZES], "a message of several buffers")

    for tag in reversed(range(BURST)):
        expect(await receive(ep, 9000, tag) == payload(9000, tag), f"the message with tag {tag}")

    await until(lambda: bool(ep.tag_probe().matched))
    await expect_error(receive(ep, 100), (ucxx.exceptions.UCXMessageTruncatedError,))


async def serve(pipe: Connection, handler: Callable[[Endpoint], Awaitable[None]]) -> None:
    """Serves one client here: in the listener's callback, a failure would only be logged."""
    accepted: asyncio.Queue[Endpoint] = asyncio.Queue()
    listener = ucxx.create_listener(accepted.put, connect_timeout=TIMEOUT_SECONDS)
    pipe.send(listener.port)
    await handler(await accepted.get())
    listener.close()


async def converse_then_close(ep: Endpoint) -> None:
    await receive_all_kinds(ep)
    await send_all_kinds(ep)
    await receive(ep, 1)
    await ep.close()


async def await_kill(ep: Endpoint) -> None:
    await ep.send(b"!")
    await receive(ep, 1)


def run(mode: str, body: Awaitable[None]) -> None:
    async def in_loop() -> None:
        ucxx.init(progress_mode=mode)
        await asyncio.wait_for(body, 2 * TIMEOUT_SECONDS)

    asyncio.run(in_loop())
    ucxx.reset()


def partner(pipe: Connection, mode: str) -> None:
    run(mode, serve(pipe, converse_then_close))


def victim(pipe: Connection, mode: str) -> None:
    run(mode, serve(pipe, await_kill))


async def connect(port: int) -> tuple[Endpoint, list[bool]]:
    """Also returns a list that grows with each call of the close callback."""
    closes: list[bool] = []
    ep = await ucxx.create_endpoint(HOST, port, connect_timeout=TIMEOUT_SECONDS)
    ep.set_close_callback(lambda: closes.append(True))
    return ep, closes


async def expect_one_close(ep: Endpoint, closes: list[bool]) -> None:
    await until(lambda: bool(closes))
    expect(ep.closed, "the endpoint to count as closed")
    await ep.close()
    expect(len(closes) == 1, "one call of the close callback")


async def client(mode: str) -> None:
    process, pipe = start_peer(partner, mode)
    ep, closes = await connect(pipe.recv())
    await send_all_kinds(ep)
    await receive_all_kinds(ep)
    await ep.send(b"!")
    await expect_one_close(ep, closes)
    await asyncio.to_thread(expect_clean_exit, process)

    process, pipe = start_peer(victim, mode)
    ep, closes = await connect(pipe.recv())
    await receive(ep, 1)
    pending = asyncio.create_task(receive(ep, 1))
    await asyncio.sleep(0.1)
    process.kill()
    await expect_error(pending, DISCONNECTED)
    await expect_one_close(ep, closes)

    with socket.socket() as deaf:
        deaf.bind((HOST, 0))
        refusals = (ucxx.exceptions.UCXNotConnectedError, *DISCONNECTED)
        await expect_error(connect(deaf.getsockname()[1]), refusals)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    run(sys.argv[1], client(sys.argv[1]))
    print("ucxx_peers: ok")


if __name__ == "__main__":
    main()
