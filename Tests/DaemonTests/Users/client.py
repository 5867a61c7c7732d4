"""A client of Keyhold's daemon, written from docs/protocol.md and docs/format.md, whose tables it reads."""

import re
import socket
import struct
from pathlib import Path

DOCS = Path(__file__).resolve().parents[3] / "docs"
PROTOCOL = (DOCS / "protocol.md").read_text()
ROW = re.compile(r"\| (\d+) \| `(\w+)` \| (\w+) (?=\|)")
PARTS = {name: (int(number), kind) for number, name, kind in ROW.findall(PROTOCOL)}
FIELDS = {
    name: (int(number), kind)
    for number, name, kind in ROW.findall((DOCS / "format.md").read_text().split("\n## Records\n")[1])
}
LAST_FRAMES = {"done", "failure", "restart", "goodbye"}


def documented_kinds():
    """Every kind of frame that the page names: in the first column of a table, or in prose as a request."""
    cells = re.findall(r"^\| ((?:`[a-z-]+`(?:, )?)+) \|", PROTOCOL, re.MULTILINE)
    return {kind for cell in cells for kind in re.findall(r"`([a-z-]+)`", cell)} - {"kind"}


def encode_value(kind, value):
    if isinstance(value, bytes):
        return value
    if kind == "text":
        return value.encode()
    if kind == "fields":
        return encode(value, FIELDS)
    if kind == "list":
        entries = [entry if isinstance(entry, bytes) else entry.encode() for entry in value]
        return b"".join(struct.pack(">I", len(entry)) + entry for entry in entries)
    return int(value).to_bytes(8, "big").lstrip(b"\0")


def decode_value(kind, data):
    if kind == "text":
        return data.decode()
    if kind == "fields":
        return decode(data, FIELDS)
    if kind == "flag":
        return data != b""
    if kind in ("number", "time"):
        assert len(data) <= 8 and data[:1] != b"\0", data
        return int.from_bytes(data, "big")
    if kind == "list":
        entries = []
        while data:
            end = 4 + int.from_bytes(data[:4], "big")
            assert end <= len(data)
            entries.append(data[4:end])
            data = data[end:]
        return entries
    return data


def encode(values, table):
    numbered = sorted((table[name][0], encode_value(table[name][1], value)) for name, value in values.items())
    return b"".join(struct.pack(">HI", number, len(data)) + data for number, data in numbered)


def decode(data, table):
    """Unlike an ordinary reader, this fails on a number that the page lacks, so that the page stays complete."""
    names = {number: (name, kind) for name, (number, kind) in table.items()}
    values, last, offset = {}, 0, 0
    while offset < len(data):
        number, length = struct.unpack_from(">HI", data, offset)
        offset += 6 + length
        assert number > last and offset <= len(data)
        name, kind = names[number]
        values[name], last = decode_value(kind, data[offset - length : offset]), number
    return values


def frame(kind, **parts):
    body = encode({"kind": kind, **parts}, PARTS)
    return struct.pack(">I", len(body)) + body


def reference(item):
    return b"\1" + struct.pack(">Q", item["recordID"]) + item["attributes"]["nonce"]


class Client:
    """One connection. `replies` maps `ask` and `change` to what makes the reply, which is otherwise `decline`."""

    def __init__(self, connection):
        self.socket = connection
        self.stream = connection.makefile("rb")
        self.sent, self.received = set(), set()

    @classmethod
    def connect(cls, path, timeout=60):
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(str(path))
        except OSError:
            connection.close()
            raise
        connection.settimeout(timeout)
        return cls(connection)

    def hello(self):
        self.greeting = self.call("hello", version=1)
        return self

    def close(self):
        self.stream.close()
        self.socket.close()

    def send(self, kind, **parts):
        self.sent.add(kind)
        self.socket.sendall(frame(kind, **parts))

    def receive(self):
        head = self.stream.read(4)
        length = int.from_bytes(head, "big")
        body = self.stream.read(length)
        if len(head) < 4 or len(body) < length:
            raise ConnectionResetError("the daemon hung up")
        message = decode(body, PARTS)
        self.received.add(message["kind"])
        return message

    def request(self, kind, replies=None, **parts):
        """Returns every frame of the answer."""
        self.send(kind, **parts)
        frames = [self.receive()]
        while frames[-1]["kind"] not in LAST_FRAMES:
            if frames[-1]["kind"] in ("ask", "change"):
                reply = (replies or {}).get(frames[-1]["kind"], lambda _: {"kind": "decline"})
                self.send(**reply(frames[-1]))
            frames.append(self.receive())
        return frames

    def call(self, kind, replies=None, **parts):
        """Returns the `done` of a request that must succeed."""
        last = self.request(kind, replies, **parts)[-1]
        assert last["kind"] == "done", (kind, last)
        return last

    def find(self, **parts):
        *items, last = self.request("find", **parts)
        assert last["kind"] == "done", last
        return items

    def write(self, kind, replies=None, end="commit", **parts):
        """Makes one step in a transaction of its own, and returns every frame of the step's answer."""
        begun = self.request("begin")
        if begun[-1]["kind"] != "done":
            return begun
        frames = self.request(kind, replies, **parts)
        if not frames[-1].get("endsTransaction"):
            self.call(end)
        return frames
