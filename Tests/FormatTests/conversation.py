"""Records a conversation with Keyhold's daemon, or takes one side of a recorded one.

    conversation.py record FILE DAEMON-SOCKET DIRECTORY   passes frames on, until a client has stopped the daemon
    conversation.py be-client FILE DAEMON-SOCKET          sends the client's frames, and checks the daemon's answers
    conversation.py be-daemon FILE DIRECTORY              sends the daemon's frames, and checks the client's requests

Clients are awaited at DIRECTORY/socket.
"""

import fcntl
import select
import socket
import sys
from pathlib import Path

from formats.frames import Turn, frame_of, line_of, read_frame, turns_in
from formats.notation import number, parse, require
from formats.page import PARTS

PATIENCE = 300
[HOME_PART] = [part for part, (name, _) in PARTS.items() if name == "home"]
# What depends on the machine or on chance, and wording that is meant for people.
VARYING_PARTS = {"home", "process", "seconds", "sshSocket", "keyURI", "approval"}
VARYING_PARTS |= {"summary", "question", "cause", "nextStep"}
# What a write chooses anew each time.
VARYING_FIELDS = {"created", "modified", "nonce", "valueHash"}
VARYING_FIELDS |= {"publicKey", "publicKeyHash", "applicationLabel", "objectID"}


def connect(path):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(path)
    return connection


def receive(connection):
    """A whole frame, or no bytes if the other side has hung up."""
    require(select.select([connection], [], [], PATIENCE)[0], "no frame came")
    head = connection.recv(4, socket.MSG_WAITALL)
    return head and head + connection.recv(number(head), socket.MSG_WAITALL)


class Listener:
    """Where a client finds a daemon. The directory is its home, which must vouch for it before it is told a PIN."""

    def __init__(self, directory):
        self.home = Path(directory)
        self.claim = (self.home / "daemon.lock").open("w")
        fcntl.flock(self.claim, fcntl.LOCK_EX)
        print(self.home / "socket", end="", file=self.claim, flush=True)
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        # The socket gets its name only once it listens, so that a client can wait for the name.
        self.socket.bind(str(self.home / "unready"))
        self.socket.listen()
        (self.home / "unready").rename(self.home / "socket")

    def accept(self):
        return self.socket.accept()[0]

    def with_own_home(self, frame):
        parts = parse(frame[4:])
        return frame_of(parts | {HOME_PART: bytes(self.home)}) if HOME_PART in parts else frame


def record(file, daemon_socket, directory):
    listener, turns, routes, count, is_stopping = Listener(directory), [], {}, 0, False
    while not (is_stopping and turns[-1].sender == "daemon"):
        ready = select.select([*routes, listener.socket], [], [], PATIENCE)[0]
        require(ready, "no frame came")
        if ready[0] is listener.socket:
            client, daemon, count = listener.accept(), connect(daemon_socket), count + 1
            routes |= {client: (count, "client", daemon), daemon: (count, "daemon", client)}
            continue
        connection, sender, other = routes[ready[0]]
        if frame := receive(ready[0]):
            turns.append(Turn(connection, sender, frame))
            other.sendall(listener.with_own_home(frame))
            is_stopping = is_stopping or "stops" in read_frame(frame)
        else:
            del routes[ready[0]], routes[other]
    file.write_text("".join(map(line_of, turns)))


def differences(recorded, found, varying):
    """The names of what is gone or changed. A later release may say more."""
    for name, value in recorded.items():
        if name not in found:
            yield name
        elif isinstance(value, dict):
            yield from differences(value, found[name], varying)
        elif found[name] != value and name not in varying:
            yield name


def be_client(file, daemon_socket):
    connections, varying = {}, VARYING_PARTS
    for line, turn in enumerate(turns_in(file), 1):
        if turn.connection not in connections:
            connections[turn.connection] = connect(daemon_socket)
        connection, recorded = connections[turn.connection], read_frame(turn.frame)
        if recorded["kind"] in ("begin", "make-key"):
            varying = VARYING_PARTS | VARYING_FIELDS
        if turn.sender == "client":
            connection.sendall(turn.frame)
            continue
        found = read_frame(receive(connection))
        changed = list(differences(recorded, found, varying))
        require(not changed, f"the answer on line {line} differs in {', '.join(changed)}: {found}")


def be_daemon(file, directory):
    listener, connections = Listener(directory), {}
    for line, turn in enumerate(turns_in(file), 1):
        if turn.connection not in connections:
            connections[turn.connection] = listener.accept()
        connection = connections[turn.connection]
        if turn.sender == "daemon":
            connection.sendall(listener.with_own_home(turn.frame))
            continue
        found, recorded = read_frame(receive(connection)), read_frame(turn.frame)
        require(found["kind"] == recorded["kind"], f"the client sent {found['kind']} on line {line}")
        # A daemon refuses a part that it does not know, except in a hello.
        added = set() if found["kind"] == "hello" else found.keys() - recorded.keys()
        require(not added, f"the client added {', '.join(added)} on line {line}")


if __name__ == "__main__":
    role, path, *places = sys.argv[1:]
    {"record": record, "be-client": be_client, "be-daemon": be_daemon}[role](Path(path), *places)
