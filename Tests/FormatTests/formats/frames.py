"""The daemon's frames, by the table of parts in docs/protocol.md, and the files that record them."""

from collections import namedtuple

from .notation import encode, list_entries, named, number, parse, require
from .page import PARTS

# `sender` is "client" or "daemon", and `connection` counts from 1.
Turn = namedtuple("Turn", "connection sender frame")


def frame_of(parts):
    body = encode(parts, parts)
    return len(body).to_bytes(4, "big") + body


def read_frame(frame):
    """The parts of a whole frame by their names. The fields of a record are given by their names too."""
    require(number(frame[:4]) == len(frame) - 4, "a frame has the wrong length")
    parts = {}
    for part, value in parse(frame[4:]).items():
        name, kind = PARTS.get(part, (f"unknown{part}", "bytes"))
        if kind == "fields":
            parts[name] = named(parse(value))
        elif kind == "list":
            parts[name] = list_entries(value)
        elif kind in ("number", "flag"):
            parts[name] = number(value)
        else:
            parts[name] = value.decode() if kind == "text" else value
    return parts


def line_of(turn):
    return f"{turn.connection} {turn.sender} {read_frame(turn.frame)['kind']} {turn.frame.hex()}\n"


def turns_in(file):
    for line in file.read_text().splitlines():
        connection, sender, _, frame = line.split()
        yield Turn(int(connection), sender, bytes.fromhex(frame))


def conversation(file, records):
    """Checks that the pages name all that was said, and that what the daemon first gave out is what the store holds."""
    stored = {number(reference[1:9]): (named(fields), value) for reference, fields, value in records}
    kinds = {"client": set(), "daemon": set()}
    for turn in turns_in(file):
        parts = read_frame(turn.frame)
        names = [*parts, *(name for value in parts.values() if isinstance(value, dict) for name in value)]
        require(not any(name.startswith("unknown") for name in names), "the pages lack a part or a field")
        if parts["kind"] == "item" and "begin" not in kinds["client"]:
            attributes, value = stored[parts["recordID"]]
            require(parts["attributes"].items() <= attributes.items(), "an item differs from its record")
            require(parts.get("value", value) == value, "an item's value differs from its record's")
        kinds[turn.sender].add(parts["kind"])
    return [f"the {sender} sent {', '.join(sorted(sent))}" for sender, sent in kinds.items()]
