"""Stands before a daemon, and spoils some of its answers. Usage: liar.py SEED DAEMON-SOCKET COMMAND..."""

import functools
import os
import random
import socket
import struct
import subprocess
import sys
import threading

dice = random.Random(int(sys.argv[1]))
ATTRIBUTES, ENDS = 40, (b"done", b"failure")


def framed(body):
    return struct.pack(">I", len(body)) + body


def read_frame(stream):
    return stream.read(int.from_bytes(stream.read(4), "big"))


def split(body):
    parts = []
    while body:
        number, size = struct.unpack_from(">HI", body)
        parts.append((number, body[6 : 6 + size]))
        body = body[6 + size :]
    return parts


def joined(parts):
    return b"".join(struct.pack(">H", number) + framed(value) for number, value in parts)


def spoil_bytes(data):
    at = dice.randrange(min(len(data), dice.choice([4, 12, 1 << 20])) + 1)
    byte = bytes([dice.choice([0, 1, 0x7F, 0x80, 0x81, 0x82, 0xFF, dice.randrange(256)])])
    return dice.choice([b"", data[:at], data[:at] + byte + data[at + 1 :], data + byte, data + byte * 70_000, data * 2])


def spoil_parts(body):
    """The frame stays readable, so that the damage reaches the code that interprets it."""
    parts = split(body)
    at = dice.choice([dice.randrange(len(parts)), len(parts) - 1, *(i for i, p in enumerate(parts) if p[0] in (40, 57))])
    number, value = parts[at]
    is_nested = number == ATTRIBUTES and parts[0] == (1, b"item") and dice.random() < 0.9
    parts[at : at + 1] = [] if dice.random() < 0.1 else [(number, (spoil_parts if is_nested else spoil_bytes)(value))]
    return joined(parts)


def spoil(bodies):
    bodies, at, way = list(bodies), dice.randrange(len(bodies)), dice.random()
    if way < 0.65:
        bodies[at] = spoil_parts(bodies[at])
    elif way < 0.75:
        bodies[at] = spoil_bytes(bodies[at])
    elif way < 0.85:
        kind = dice.choice([b"ask", b"goodbye", b"failure", b"done", b"item", b"restart"])
        bodies.insert(at, joined([(1, kind), (61, dice.randbytes(600))]))
    whole = b"".join(map(framed, bodies))
    return whole if way < 0.85 else spoil_bytes(whole)


@functools.cache
def true_answer(request):
    with socket.socket(socket.AF_UNIX) as daemon, daemon.makefile("rb") as stream:
        daemon.connect(sys.argv[2])
        if split(request)[0][1] != b"hello":
            daemon.sendall(framed(joined([(1, b"hello"), (2, b"\1")])))
            read_frame(stream)
        daemon.sendall(framed(request))
        bodies = [read_frame(stream)]
        while split(bodies[-1])[0][1] not in ENDS:
            bodies.append(read_frame(stream))
        return bodies


def serve(client):
    with client, client.makefile("rb") as stream:
        try:
            while request := read_frame(stream):
                if dice.random() < (0.02 if split(request)[0][1] == b"hello" else 0.4):
                    # Hanging up keeps the module from waiting for the rest of what was cut short.
                    return client.sendall(spoil(true_answer(request)))
                client.sendall(b"".join(map(framed, true_answer(request))))
        except (BrokenPipeError, ConnectionResetError):
            pass


def accept():
    while True:
        threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()


listener = socket.socket(socket.AF_UNIX)
listener.bind("liar.sock")
listener.listen()
threading.Thread(target=accept, daemon=True).start()
status = subprocess.run(sys.argv[3:], env=os.environ | {"KEYHOLD_DAEMON": "liar.sock"}).returncode
os.remove("liar.sock")
sys.exit(status)
