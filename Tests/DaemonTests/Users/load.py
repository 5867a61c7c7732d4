"""Puts the real daemon under load, and prints the figures. Usage: load.py PROGRAMS crowd|kills|requests COUNT"""

import collections
import errno
import hashlib
import itertools
import json
import multiprocessing
import os
import random
import resource
import select
import socket
import statistics
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

from client import frame, reference
from machine import OWNER, Daemon, Machine, User

ORDINARY, NUISANCE = User(OWNER.id + 1), User(OWNER.id + 2)
DIGEST = hashlib.sha256(b"message").digest()
HELLO = frame("hello", version=1)


def password(account, group="team"):
    return {"class": 1, "accessGroup": group, "service": "load", "account": account}


def search(account, group="team"):
    return {"recordClass": 1, "conditions": password(account, group)}


def new_key(name, source):
    return {"source": source, "attributes": {"accessGroup": "team", "name": name, "keyFamily": "ec", "keyBits": 256}}


def prepare(daemon):
    """Returns the reference of a token key."""
    daemon.grant(ORDINARY, "team", "use,read,write")
    daemon.grant(NUISANCE, "theirs", "use,read,write")
    with closing(daemon.connect(OWNER)) as owner:
        owner.write("store", attributes=password("small"), value=b"value")
        owner.write("store", attributes=password("large", "theirs"), value=bytes(1 << 19))
        return reference(owner.call("make-key", **new_key("signer", "token")))


def usage(daemon):
    """Memory in KiB, threads and descriptors."""
    path = Path(f"/proc/{daemon.process.pid}")
    status = dict(line.split(":", 1) for line in (path / "status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]), int(status["Threads"]), len(os.listdir(path / "fd"))


# A crowd. Each kind of nuisance is the bytes that it sends, a piece at each tick.


def silent(_):
    return []


def idle(_):
    return [HELLO]


def dribbling(_):
    return [HELLO] + [bytes([byte]) for byte in frame("find", reason="x" * 1000, **search("small"))]


def stalling(_):
    return [HELLO + (1 << 24).to_bytes(4, "big") + bytes(1000)]


def deaf(_):
    return [HELLO + frame("find", withValues=True, **search("large", "theirs")) * 4]


def malformed(dice):
    whole = bytearray(frame("find", **search("small")))
    whole[dice.randrange(4, len(whole))] ^= 0xFF
    junk = dice.choice([dice.randbytes(64), b"\xff" * 4, bytes(4), bytes(whole), b"GET / HTTP/1.1\r\n\r\n"])
    return [dice.choice([b"", HELLO]) + junk]


def holding(_):
    return [HELLO + frame("begin") + frame("store", replaces=True, attributes=password("held", "theirs"), value=b"x")]


def be_crowd(daemon, members, is_ready):
    """Whoever is dropped comes back within about a second."""
    dice, poll, live = random.Random(1), select.poll(), {}
    absent, parent = list(members), os.getppid()
    for tick in itertools.count():
        if os.getppid() != parent:
            return
        if tick % 10 == 0:
            for user, kind in absent:
                client = daemon.dial(user)
                client.socket.setblocking(False)
                poll.register(client.socket, select.POLLHUP)
                live[client.socket.fileno()] = client, (user, kind), iter(kind(dice))
            absent = []
        for client, _, pieces in live.values():
            try:
                for piece in itertools.islice(pieces, 1):
                    client.socket.send(piece, socket.MSG_NOSIGNAL)
            except OSError:
                pass
        for descriptor, _ in poll.poll(0):
            client, member, _ = live.pop(descriptor)
            poll.unregister(descriptor)
            client.close()
            absent.append(member)
        if tick == 5:
            is_ready.set()
        time.sleep(0.1)


@contextmanager
def crowded(daemon, members):
    is_ready = multiprocessing.Event()
    process = multiprocessing.Process(target=be_crowd, args=(daemon, members, is_ready), daemon=True)
    process.start()
    try:
        assert is_ready.wait(120), "the crowd could not connect"
        yield
        assert process.is_alive()
    finally:
        process.kill()
        process.join()


def crowd(daemon, count):
    key, is_full = prepare(daemon), count >= 1000
    jobs = {
        "read": lambda client: client.request("find", withValues=True, **search("small")),
        "sign": lambda client: client.request("sign", key=key, value=DIGEST),
        "write": lambda client: client.write("store", replaces=True, attributes=password("new"), value=b"value"),
    }

    def measure(title, names, seconds, limit):
        """Each sample is a new connection, its hello and one job."""
        times, end = collections.defaultdict(list), time.monotonic() + seconds
        while not times or time.monotonic() < end:
            for user, name in itertools.product([ORDINARY, OWNER], names):
                start = time.monotonic()
                with closing(daemon.connect(user)) as client:
                    last = jobs[name](client)[-1]
                assert last["kind"] == "done", (title, user, name, last)
                times[user, name].append(1000 * (time.monotonic() - start))
        print("{}: {} KiB, {} threads, {} descriptors".format(title, *usage(daemon)))
        for (user, name), samples in times.items():
            who = "the owner" if user == OWNER else "a third user"
            median, worst = statistics.median(samples), max(samples)
            print(f"  {who:12} {name:5} median {median:8.1f} ms, worst {worst:8.1f} ms, of {len(samples)}")
        assert max(map(max, times.values())) < 1000 * limit, f"somebody waited for over {limit} seconds"

    def members(holders):
        # Deaf clients would take all of their user's places for requests, and no transaction of theirs would begin.
        kinds = [silent, idle, dribbling, stalling, malformed]
        users = [OWNER, NUISANCE]
        mixes = [[(user, kind) for kind in kinds + [holding if user in holders else deaf]] for user in users]
        return [member for mix in mixes for member in itertools.islice(itertools.cycle(mix), count // 2)]

    # The full run outlasts the daemon's patience with a hello, a frame and another user's transaction.
    seconds = 35 if is_full else 0.5
    measure("alone", jobs, min(seconds, 3), 8)
    with crowded(daemon, members([])):
        measure(f"among {count} idle, slow and malformed clients", jobs, seconds, 8)
    with crowded(daemon, members([OWNER, NUISANCE])):
        measure("with some of both users' holding transactions open", ["read", "sign"], seconds, 8)
    if is_full:
        # There is one writer at a time, and another user may be that one for ten seconds.
        with crowded(daemon, members([NUISANCE])):
            measure("with some of the other user's holding transactions open", ["write"], seconds, 15)
    with closing(daemon.connect(OWNER)) as owner:
        assert not owner.find(**search("held", "theirs")), "a transaction that was never committed was stored"


# Kills


def kills(daemon, count):
    dice, writers = random.Random(1), []
    for group, user, patience in [("patient", ORDINARY, 60), ("hasty", NUISANCE, 0), ("owner", OWNER, 60)]:
        daemon.grant(user, group, "write")
        log = daemon.machine.path / f"{group}.log"
        with open(log, "wb") as output:
            process = daemon.machine.start(user, ["DaemonWriter", daemon.socket, group, patience], {}, stdout=output)
        writers.append((group, process, log))

    def await_a_write_of_each():
        deadline = time.monotonic() + 60
        for (group, process, log), size in [(writer, writer[2].stat().st_size) for writer in writers]:
            while b" ok\n" not in log.read_bytes()[size:]:
                assert process.poll() is None and time.monotonic() < deadline, f"{group} does not carry on"
                time.sleep(0.01)

    def knock():
        """Until the daemon is back it must look absent to others, since a client that is refused does not wait."""
        deadline = time.monotonic() + 60
        with ORDINARY.acting(), socket.socket(socket.AF_UNIX) as connection:
            while failure := connection.connect_ex(str(daemon.socket)):
                assert failure in (errno.ENOENT, errno.ECONNREFUSED) and time.monotonic() < deadline, failure

    for _ in range(count):
        await_a_write_of_each()
        time.sleep(dice.uniform(0, 0.15))
        assert daemon.process.poll() is None
        daemon.kill()
        daemon.start(meanwhile=knock)
    await_a_write_of_each()
    for _, process, _ in writers:
        process.communicate(timeout=120)
        assert process.returncode == 0
    outcomes = collections.Counter()
    with closing(daemon.connect(OWNER)) as owner:
        for group, _, log in writers:
            stored = collections.defaultdict(list)
            for item in owner.find(recordClass=1, accessGroups=[group], withValues=True):
                name = item["attributes"]["account"]
                assert item["value"] == f"value of {name}".encode(), item
                stored[name].append(item["attributes"]["service"])
            for key in owner.find(recordClass=4, accessGroups=[group]):
                owner.call("sign", key=reference(key), value=DIGEST)
                stored[key["attributes"]["name"]].append("key")
            for kind, name, outcome in map(str.split, log.read_text().splitlines()):
                whole, found = ["first", "second"] if kind == "pair" else [kind], stored.pop(name, [])
                allowed = {"ok": [whole], "outcome-unknown": [whole, []], "daemon-unavailable": [[]]}
                assert found in allowed.get(outcome, []), (group, kind, name, outcome, found)
                outcomes[f"{outcome}, {'stored' if found else 'absent'}"] += 1
            assert not stored, stored
    daemon.kill()
    report = json.loads(daemon.keyhold("doctor", "--json"))
    assert report["healthy"] and not any(finding["problem"] for finding in report["findings"]), report
    print(f"{count} kills: no acknowledged write was lost, and doctor finds no problem")
    for outcome, number in sorted(outcomes.items()):
        print(f"  {number:7} {outcome}")
    for finding in report["findings"]:
        print("  doctor notes:", finding["message"])


# Many requests


def make_requests(daemon, key, user, count, seed):
    dice, name = random.Random(seed), f"of {user.id}"

    def mistaken(client):
        client.request("sign", key=b"\1" + dice.randbytes(16), value=DIGEST)
        client.request(dice.randbytes(8).hex())
        client.request("find", recordClass=9)
        return 3

    def writing(client, end):
        assert client.write("store", end=end, replaces=True, attributes=password(name), value=dice.randbytes(99))
        return 3

    def short_lived_key(client):
        made = client.call("make-key", **new_key(name, dice.choice(["store"] * 9 + ["token"])))
        client.call("sign", key=reference(made), value=DIGEST)
        assert client.write("delete", recordClass=4, conditions={"name": name})[-1]["count"] == 1
        return 5

    def leaving(_):
        with closing(daemon.connect(user)) as other:
            other.socket.sendall(dice.choice([frame("begin"), frame("find", recordClass=1), b"\0\0\0\1x", b"\0\0\1"]))
        return 2

    jobs = {
        lambda client: len(client.find(withValues=True, **search("small"))): 300,
        lambda client: 1 + len(client.find(**search(dice.randbytes(8).hex()))): 100,
        lambda client: client.call("count", recordClass=1) and 1: 100,
        lambda client: client.call("sign", key=key, value=DIGEST, reason=dice.randbytes(8).hex()) and 1: 300,
        lambda client: client.call("status") and 1: 50,
        lambda client: client.call("check-keys", list=[key]) and 1: 10,
        lambda client: writing(client, "rollback"): 20,
        lambda client: writing(client, "commit"): 4,
        mistaken: 20,
        leaving: 10,
        short_lived_key: 1,
    }
    while count > 0:
        with closing(daemon.connect(user)) as client:
            count -= 1 + sum(job(client) for job in dice.choices(list(jobs), jobs.values(), k=50))


def requests(daemon, count):
    key, rounds, figures, start = prepare(daemon), 10, [], time.monotonic()
    print("  requests       KiB  threads  descriptors")
    for number in range(rounds):
        workers = [
            multiprocessing.Process(target=make_requests, args=(daemon, key, user, count // rounds // 2, number))
            for user in (OWNER, ORDINARY)
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
            assert worker.exitcode == 0
        time.sleep(1)
        figures.append(usage(daemon))
        print("{:10} {:9} {:8} {:12}".format((number + 1) * count // rounds, *figures[-1]), flush=True)
    print(f"{count} requests in {time.monotonic() - start - rounds:.0f} seconds")
    # Caches and the allocator's arenas fill during the first rounds.
    early, late = ([max(column) for column in zip(*part)] for part in (figures[:3], figures[-3:]))
    assert late[0] <= 1.1 * early[0] and late[1] <= early[1] + 2 and late[2] <= early[2] + 2, "the daemon grows"


if __name__ == "__main__":
    programs, part, count = sys.argv[1:]
    multiprocessing.set_start_method("fork")
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    names = ["keyhold"] + ["DaemonWriter"] * (part == "kills")
    with Machine(*[f"{programs}/{name}" for name in names]) as machine:
        {"crowd": crowd, "kills": kills, "requests": requests}[part](Daemon(machine, "daemon").start(), int(count))
