"""Relays a Unix socket to PostgreSQL's, counts round trips, and cuts a commit short when told to.

Usage: relay.py DIRECTORY SERVER_DIRECTORY. It ends when DIRECTORY goes, or after five minutes. In DIRECTORY, each
round trip adds a byte to `trips`; a file `cut` that says before, after or for-good says how the next COMMIT is cut.
"""

import os
import select
import socket
import sys
import threading
import time

directory, server_directory = sys.argv[1:]
SOCKET = "/.s.PGSQL.5432"


def take_order():
    try:
        with open(directory + "/cut") as file:
            order = file.read()
    except FileNotFoundError:
        return None
    os.remove(directory + "/cut")
    return order


def relay(client):
    with client, socket.socket(socket.AF_UNIX) as server:
        server.connect(server_directory + SOCKET)
        last_speaker = None
        while True:
            speaker = select.select([client, server], [], [])[0][0]
            data = speaker.recv(1 << 16)
            if not data:
                return
            if speaker is client and last_speaker is not client:
                with open(directory + "/trips", "ab") as trips:
                    trips.write(b".")
            last_speaker = speaker
            order = take_order() if speaker is client and data.endswith(b"COMMIT\0") else None
            if order == "before":
                return
            (server if speaker is client else client).sendall(data)
            if order:
                server.recv(1 << 16)
                if order == "for-good":
                    os.remove(directory + SOCKET)
                return


listener = socket.socket(socket.AF_UNIX)
listener.bind(directory + "/unready")
listener.listen()
listener.settimeout(0.2)
os.rename(directory + "/unready", directory + SOCKET)
if os.fork():
    os._exit(0)
end = time.monotonic() + 300
while os.path.isdir(directory) and time.monotonic() < end:
    try:
        threading.Thread(target=relay, args=(listener.accept()[0],), daemon=True).start()
    except TimeoutError:
        pass
