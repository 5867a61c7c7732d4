"""A virtual YubiKey for tests, which connects to vpcd. start-card runs it, and README.md describes it."""
import argparse
import pathlib
import select
import socket
import time

import certificates
import keys
from card import Card
from encoding import number
from memory import TRIPLE_DES, Memory

ANSWER_TO_RESET = bytes.fromhex("3BFD1300008131FE158073C021C057597562694B657940")
# vpcd sends a 16-bit length, and then an APDU or one of these bytes.
POWER_EVENTS = {b"\0": "off", b"\1": "on", b"\2": "reset"}
ATR_REQUEST = b"\4"


def parse_options():
    parser = argparse.ArgumentParser(prog="start-card", description=__doc__)
    parser.add_argument("directory", type=pathlib.Path)
    parser.add_argument("--firmware", default="5.4.3", type=lambda text: tuple(map(int, text.split("."))))
    parser.add_argument("--serial", type=int, default=12345678)
    parser.add_argument("--port", type=int, default=35963, help="vpcd's port; the next one is its second reader")
    parser.add_argument("--slow", action="store_true", help="take about as long as a real card")
    parser.add_argument("--strict", action="store_true", help="even an empty VERIFY uses up a PIN for one use")
    new = parser.add_argument_group("what the owner has done to a new card")
    new.add_argument("--key", action="append", default=[], metavar="SLOT,WORD...",
                     help="a P-256 key; the words are rsa, imported, certificate, touch, pin-never and pin-always")
    new.add_argument("--triple-des", action="store_true", help="a 3DES management key, even from firmware 5.7")
    new.add_argument("--protect-management-key", action="store_true", help="a random one, which the PIN can read")
    return parser.parse_args()


def add_owners_key(memory, slot_name, *words):
    slot, algorithm = int(slot_name, 16), keys.RSA2048 if "rsa" in words else keys.P256
    private = keys.generate(algorithm)
    memory.keys[slot] = keys.Key.for_slot(
        slot, private, algorithm, origin=keys.IMPORTED if "imported" in words else keys.GENERATED,
        pin=keys.PIN_NEVER if "pin-never" in words else keys.PIN_ALWAYS if "pin-always" in words else 0,
        touch=keys.TOUCH_ALWAYS if "touch" in words else 0)
    if "certificate" in words:
        memory.set_certificate(slot, certificates.of_owner(private))


def personalize(memory, options):
    for description in options.key:
        add_owners_key(memory, *description.split(","))
    if options.triple_des:
        memory.cipher = TRIPLE_DES
    if options.protect_management_key:
        memory.protect_management_key()
    memory.save()


def receive(link, count):
    # vpcd writes the length and the body apart, so a delayed acknowledgement would cost 40 ms for each APDU.
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
    data = link.recv(count, socket.MSG_WAITALL)
    if len(data) < count:
        raise ConnectionError
    return data


def answer(card, link):
    message = receive(link, number(receive(link, 2)))
    if message in POWER_EVENTS:
        card.lose_power(POWER_EVENTS[message])
        return
    reply = ANSWER_TO_RESET if message == ATR_REQUEST else card.exchange(message)
    if card.options.slow:
        time.sleep(0.003)
    link.sendall(len(reply).to_bytes(2, "big") + reply)


def main():
    options = parse_options()
    memory = Memory(options.directory, options.firmware)
    if memory.is_new:
        personalize(memory, options)
    card, unplugged = Card(options, memory), options.directory / "unplugged"
    while True:
        time.sleep(0.02)
        if unplugged.exists():
            continue
        try:
            with socket.create_connection(("127.0.0.1", options.port)) as link:
                while not unplugged.exists():
                    if select.select([link], [], [], 0.05)[0]:
                        answer(card, link)
        except ConnectionError:
            pass  # pcscd has not started yet, or has dropped the card.
        card.lose_power("out")


if __name__ == "__main__":
    main()
