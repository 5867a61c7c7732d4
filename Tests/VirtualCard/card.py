"""The card as a reader meets it: commands in pieces, a choice of applets, and a log."""
import piv
from encoding import (
    FILE_NOT_FOUND, MORE_DATA, SUCCESS, UNKNOWN_CLASS, UNKNOWN_INSTRUCTION, WRONG_DATA, Refusal, field, number, require)
from memory import replace_file

SELECT, GET_RESPONSE = 0xA4, 0xC0
CHAINING = 0x10


class ManagementApplet:
    """Tells ykman what kind of device this is."""

    def __init__(self, options):
        self.options, self.commands = options, {0x1D: self.get_device_information}

    def select(self):
        return b"Virtual mgr - FW version %d.%d.%d" % self.options.firmware

    def get_device_information(self, p1, p2, data):
        only_piv = b"\0\x10"
        facts = {
            1: only_piv, 2: self.options.serial.to_bytes(4, "big"), 3: only_piv, 4: b"\1",
            5: bytes(self.options.firmware), 6: b"\0\0", 7: b"\0", 8: b"\0", 10: b"\0",
        }
        information = b"".join(field(tag, value) for tag, value in facts.items())
        return bytes([len(information)]) + information


class OTPApplet:
    """Before firmware 5, programs ask this applet for the serial number."""

    def __init__(self, options):
        self.options, self.commands = options, {0x01: self.get_serial}

    def select(self):
        return bytes(self.options.firmware) + bytes(3)

    def get_serial(self, p1, p2, data):
        require(p1 == 0x10, UNKNOWN_INSTRUCTION)
        return self.options.serial.to_bytes(4, "big")


class Card:
    def __init__(self, options, memory):
        self.options, self.notes, self.shown_login = options, [], None
        self.log_file = open(options.directory / "apdu.log", "a", buffering=1)
        self.applets = {
            piv.AID: lambda: piv.PIVApplet(options, memory, self.notes),
            bytes.fromhex("A000000527471117"): lambda: ManagementApplet(options),
            bytes.fromhex("A0000005272001"): lambda: OTPApplet(options),
        }
        self.lose_power("start")

    def lose_power(self, cause):
        self.aid = self.applet = None
        self.received = self.unsent = b""
        self.record(f"# {cause}")

    def exchange(self, apdu):
        """Answers one APDU, which may be a part of a command or may ask for the next part of an answer."""
        kind, instruction, p1, p2 = apdu[:4]
        is_extended = len(apdu) >= 7 and apdu[4] == 0
        status, room = SUCCESS, 65536 if is_extended else 256
        self.notes.clear()
        if instruction == GET_RESPONSE:
            if len(apdu) == 5:
                room = apdu[4] or 256
        else:
            self.unsent = b""
            self.received += apdu[7:][:number(apdu[5:7])] if is_extended else apdu[5:][:number(apdu[4:5])]
            if not kind & CHAINING:
                data, self.received = self.received, b""
                status, self.unsent = self.run(kind, instruction, p1, p2, data)
        answer, self.unsent = self.unsent[:room], self.unsent[room:]
        if self.unsent:
            status = MORE_DATA | (len(self.unsent) if len(self.unsent) < 256 else 0)
        self.record(" ".join([apdu[:4].hex(), "->", f"{status:04x}", *self.notes]))
        return answer + status.to_bytes(2, "big")

    def run(self, kind, instruction, p1, p2, data):
        if self.aid == piv.AID:
            self.applet.begin_command()
        commands = {SELECT: self.select, **(self.applet.commands if self.applet else {})}
        try:
            require(kind == 0, UNKNOWN_CLASS)
            require(instruction in commands, UNKNOWN_INSTRUCTION)
            return SUCCESS, commands[instruction](p1, p2, data) or b""
        except Refusal as refusal:
            return refusal.status, b""
        except (ValueError, KeyError, IndexError):
            return WRONG_DATA, b""

    def select(self, p1, p2, name):
        """Choosing PIV again keeps its login, and choosing another applet ends it."""
        aid = next((aid for aid in self.applets if p1 == 4 and name.startswith(aid)), None)
        require(aid, FILE_NOT_FOUND)
        if aid != self.aid:
            self.aid, self.applet = aid, self.applets[aid]()
        return self.applet.select()

    def record(self, line):
        print(line, file=self.log_file)
        in_piv = self.aid == piv.AID
        login = {
            "pin": in_piv and self.applet.pin_verified,
            "managementKey": in_piv and self.applet.management_key_verified,
        }
        if login != self.shown_login:
            replace_file(self.options.directory / "login.json", login)
            self.shown_login = login
