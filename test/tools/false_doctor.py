"""Usage: false_doctor.py hostile|newer|quitter

A doctor's server on loopback that misbehaves. Prints its port, and serves one client.
"""

from __future__ import annotations

import json
import socket
import struct
import sys

HEADER = struct.Struct(">4sHHI")
NASTY = "\x1b[2J\x9b1m\r\n\u202e\"'$(reboot);"


def say(client: socket.socket, message: object, version: int = 1) -> None:
    body = json.dumps(message).encode()
    client.sendall(HEADER.pack(b"LWDR", version, 1, len(body)) + body)


def hear(client: socket.socket) -> dict[str, object]:
    length = HEADER.unpack(client.recv(HEADER.size, socket.MSG_WAITALL))[3]
    return dict(json.loads(client.recv(length, socket.MSG_WAITALL)))


def play_hostile(client: socket.socket) -> None:
    texts = dict.fromkeys(("name", "version", "cma_refusal", "low_memlock", "gpu_refusal"), NASTY)
    port = {"lane": "rc", "device": NASTY, "address": NASTY, "reason": NASTY * 99, "mtu": -1}
    say(client, {**texts, "ports": [port, {**port, "lane": "ud", "usable": True}, 7]})
    while "trial" in hear(client):
        hear(client)
        say(client, {"error": NASTY})
        say(client, {"passed": 0, "reason": NASTY, "lane": NASTY, "latency": "soon"})
        hear(client)


def main(mode: str) -> None:
    socket.setdefaulttimeout(60)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        with listener.accept()[0] as client:
            hear(client)
            if mode == "hostile":
                play_hostile(client)
            elif mode == "newer":
                say(client, {}, version=99)


if __name__ == "__main__":
    main(sys.argv[1])
