"""The PIV applet: NIST SP 800-73-4, part 2, and the commands that Yubico documents beside it."""
import os
import time

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

import certificates
import keys
from encoding import (
    BLOCKED, CONDITIONS_NOT_MET, FILE_NOT_FOUND, NOT_AUTHORIZED, REFERENCE_NOT_FOUND, TRIES_LEFT, UNEXPLAINED_ERROR,
    UNKNOWN_INSTRUCTION, WRONG_DATA, WRONG_PARAMETERS, Refusal, field, fields_of, number, require)
from memory import (
    ATTESTATION_SLOT, CERTIFICATE_OBJECTS, FACTORY_SECRETS, MANAGEMENT_KEY, PIN, PRINTED_INFORMATION, PUK, TRIPLE_DES)

AID = bytes.fromhex("A000000308")
DISCOVERY_OBJECT = 0x7E
OBJECTS_BEHIND_PIN = {0x5FC103, 0x5FC108, PRINTED_INFORMATION, 0x5FC121}
# The tags of GENERAL AUTHENTICATE.
TEMPLATE, WITNESS, CHALLENGE, RESPONSE, PEER_POINT = 0x7C, 0x80, 0x81, 0x82, 0x85
PIN_POLICY, TOUCH_POLICY = 0xAA, 0xAB
# What --slow adds. The time of an attestation is a guess.
SECONDS = {"RSA": 0.13, "ATTEST": 0.13, "ECDH": 0.07, "ECDSA": 0.07, "EDDSA": 0.07}


class PIVApplet:
    """A new one is made whenever the applet is entered, so its fields are what a reset forgets."""

    def __init__(self, options, memory, notes):
        self.options, self.memory, self.notes = options, memory, notes
        self.pin_verified = self.management_key_verified = False
        # A key that needs the PIN at each use works only in the command that follows VERIFY.
        self.follows_verify = self.next_follows_verify = False
        self.witness = None
        self.commands = {
            0x20: self.verify, 0x24: self.change_reference_data, 0x2C: self.reset_retry_counter,
            0x47: self.generate_key, 0x87: self.general_authenticate, 0xCB: self.get_data, 0xDB: self.put_data,
            0xF6: self.move_key, 0xF7: self.get_metadata, 0xF8: self.get_serial, 0xF9: self.attest,
            0xFA: self.set_pin_retries, 0xFB: self.reset, 0xFD: self.get_version, 0xFE: self.import_key,
            0xFF: self.set_management_key,
        }

    def begin_command(self):
        self.follows_verify, self.next_follows_verify = self.next_follows_verify, False

    def select(self):
        return field(0x61, field(0x4F, bytes.fromhex("000010000100")) + field(0x79, field(0x4F, AID)))

    def get_version(self, p1, p2, data):
        return bytes(self.options.firmware)

    def get_serial(self, p1, p2, data):
        return self.options.serial.to_bytes(4, "big")

    # The PIN, the PUK and the management key.

    def verify(self, p1, reference, pin):
        require(reference == PIN, REFERENCE_NOT_FOUND)
        if p1 == 0xFF:
            self.pin_verified = False
        elif not pin:
            self.next_follows_verify = self.follows_verify and not self.options.strict
            require(self.memory.tries[PIN], BLOCKED)
            require(self.pin_verified, TRIES_LEFT | self.memory.tries[PIN])
        else:
            require(len(pin) == 8, WRONG_DATA)
            self.spend_try(PIN, pin)
            self.pin_verified = self.next_follows_verify = True

    def change_reference_data(self, p1, reference, data):
        require(len(data) == 16, WRONG_DATA)
        self.spend_try(reference, data[:8])
        self.memory.secrets[reference] = data[8:]
        self.memory.save()

    def reset_retry_counter(self, p1, p2, data):
        self.spend_try(PUK, data[:8])
        self.memory.secrets[PIN], self.memory.tries[PIN] = data[8:], self.memory.limit[PIN]
        self.memory.save()

    def set_pin_retries(self, pin_tries, puk_tries, data):
        require(self.management_key_verified and self.pin_verified, NOT_AUTHORIZED)
        for reference, tries in ((PIN, pin_tries), (PUK, puk_tries)):
            self.memory.tries[reference] = self.memory.limit[reference] = tries
            self.memory.secrets[reference] = FACTORY_SECRETS[reference]
        self.memory.save()

    def reset(self, p1, p2, data):
        require(not any(self.memory.tries.values()), CONDITIONS_NOT_MET)
        self.memory.erase()
        self.memory.save()

    def set_management_key(self, p1, p2, data):
        require(self.management_key_verified, NOT_AUTHORIZED)
        require(data[0] == TRIPLE_DES or self.options.firmware >= (5, 4), WRONG_DATA)
        self.memory.cipher, self.memory.secrets[MANAGEMENT_KEY] = data[0], data[3:]
        self.memory.save()

    def spend_try(self, reference, given):
        tries = self.memory.tries
        require(tries[reference], BLOCKED)
        is_right = given == self.memory.secrets[reference]
        tries[reference] = self.memory.limit[reference] if is_right else tries[reference] - 1
        self.memory.save()
        self.note("PIN" if is_right else "WRONG-PIN")
        if not is_right:
            self.pin_verified = False
            raise Refusal(TRIES_LEFT | tries[reference])

    def authenticate_manager(self, algorithm, fields):
        """Two commands: the first asks for a witness or a challenge, and the second answers it."""
        require(algorithm == self.memory.cipher, WRONG_DATA)
        cipher = (algorithms.TripleDES if algorithm == TRIPLE_DES else algorithms.AES)(self.memory.secrets[MANAGEMENT_KEY])
        encrypt = Cipher(cipher, modes.ECB()).encryptor().update
        witness, self.witness, self.management_key_verified = self.witness, None, False
        for tag in (WITNESS, CHALLENGE):
            if fields == {tag: b""}:
                self.witness = os.urandom(cipher.block_size // 8)
                return field(TEMPLATE, field(tag, encrypt(self.witness) if tag == WITNESS else self.witness))
        require(witness and (fields.get(WITNESS) == witness or fields.get(RESPONSE) == encrypt(witness)), NOT_AUTHORIZED)
        self.management_key_verified = True
        return field(TEMPLATE, field(RESPONSE, encrypt(fields[CHALLENGE]))) if CHALLENGE in fields else b""

    # Data objects.

    def get_data(self, p1, p2, data):
        tag = number(fields_of(data)[0x5C])
        self.note(f"{tag:02x}")
        if tag == DISCOVERY_OBJECT:
            return bytes.fromhex("7e124f0ba0000003080000100001005f2f024000")
        require(tag != CERTIFICATE_OBJECTS.get(self.failing_slot()), UNEXPLAINED_ERROR)
        require(self.pin_verified or tag not in OBJECTS_BEHIND_PIN, NOT_AUTHORIZED)
        require(tag in self.memory.objects, FILE_NOT_FOUND)
        return field(0x53, self.memory.objects[tag])

    def put_data(self, p1, p2, data):
        require(self.management_key_verified, NOT_AUTHORIZED)
        fields = fields_of(data)
        tag, content = number(fields[0x5C]), fields[0x53]
        self.note(f"{tag:02x}")
        if content:
            self.memory.objects[tag] = content
        else:
            self.memory.objects.pop(tag, None)
        self.memory.save()

    # Keys.

    def generate_key(self, p1, slot, data):
        fields = fields_of(fields_of(data)[0xAC])
        algorithm = fields[0x80][0]
        self.require_writable(slot, algorithm)
        self.note("GENERATE")
        self.store(slot, keys.generate(algorithm), algorithm, keys.GENERATED, fields)
        return field(0x7F49, self.key(slot).public_fields())

    def import_key(self, algorithm, slot, data):
        self.require_writable(slot, algorithm)
        fields = fields_of(data)
        self.note("IMPORT")
        self.store(slot, keys.assemble(algorithm, fields), algorithm, keys.IMPORTED, fields)

    def move_key(self, target, source, data):
        """A target of FF deletes the key."""
        require(self.options.firmware >= (5, 7), UNKNOWN_INSTRUCTION)
        require(self.management_key_verified, NOT_AUTHORIZED)
        key = self.key(source)
        del self.memory.keys[source]
        if target != 0xFF:
            self.memory.keys[target] = key
        self.memory.save()

    def attest(self, slot, p2, data):
        require(slot != self.failing_slot(), UNEXPLAINED_ERROR)
        key = self.key(slot)
        require(key.origin == keys.GENERATED, WRONG_DATA)
        self.note("ATTEST")
        card_key = self.key(ATTESTATION_SLOT).private
        return certificates.attestation(slot, key, card_key, self.options.firmware, self.options.serial)

    def get_metadata(self, p1, slot, data):
        require(self.options.firmware >= (5, 3), UNKNOWN_INSTRUCTION)
        require(slot != self.failing_slot(), UNEXPLAINED_ERROR)
        if slot in FACTORY_SECRETS:
            is_default = field(5, bytes([self.memory.secrets[slot] == FACTORY_SECRETS[slot]]))
            if slot == MANAGEMENT_KEY:
                return field(1, bytes([self.memory.cipher])) + field(2, bytes([0, keys.TOUCH_NEVER])) + is_default
            return field(1, b"\xff") + is_default + field(6, bytes([self.memory.limit[slot], self.memory.tries[slot]]))
        key = self.key(slot)
        return (field(1, bytes([key.algorithm])) + field(2, bytes([key.pin, key.touch]))
                + field(3, bytes([key.origin])) + field(4, key.public_fields()))

    def general_authenticate(self, algorithm, slot, data):
        fields = fields_of(fields_of(data)[TEMPLATE])
        if slot == MANAGEMENT_KEY:
            return self.authenticate_manager(algorithm, fields)
        key = self.key(slot, if_missing=WRONG_DATA)
        require(algorithm == key.algorithm and slot != ATTESTATION_SLOT, WRONG_DATA)
        self.require_policies(key)
        if algorithm in keys.RSA_BITS:
            operation, result = "RSA", key.raw_rsa(fields[CHALLENGE])
        elif PEER_POINT in fields:
            operation, result = "ECDH", key.agree(fields[PEER_POINT])
        else:
            operation, result = "EDDSA" if algorithm == keys.ED25519 else "ECDSA", key.sign(fields[CHALLENGE])
        self.note(operation)
        return field(TEMPLATE, field(RESPONSE, result))

    def require_policies(self, key):
        allowed = {keys.PIN_NEVER: True, keys.PIN_ONCE: self.pin_verified, keys.PIN_ALWAYS: self.follows_verify}
        require(allowed[key.pin], NOT_AUTHORIZED)
        if key.touch != keys.TOUCH_NEVER:
            self.note("TOUCH")
            require(not (self.options.directory / "no-touch").exists(), NOT_AUTHORIZED)

    def require_writable(self, slot, algorithm):
        require(self.management_key_verified, NOT_AUTHORIZED)
        require(slot in CERTIFICATE_OBJECTS, WRONG_PARAMETERS)
        require(algorithm in keys.algorithms_of(self.options.firmware), WRONG_DATA)

    def store(self, slot, private, algorithm, origin, fields):
        if slot in self.memory.keys:
            self.note("OVERWROTE")
        pin, touch = (number(fields.get(tag, b"")) for tag in (PIN_POLICY, TOUCH_POLICY))
        self.memory.keys[slot] = keys.Key.for_slot(slot, private, algorithm, origin, pin, touch)
        self.memory.save()

    def key(self, slot, if_missing=REFERENCE_NOT_FOUND):
        require(slot in self.memory.keys, if_missing)
        return self.memory.keys[slot]

    def failing_slot(self):
        try:
            return int((self.options.directory / "failing-slot").read_text(), 16)
        except FileNotFoundError:
            return None

    def note(self, word):
        """Adds a word to the command's line in the log."""
        self.notes.append(word)
        if self.options.slow:
            time.sleep(SECONDS.get(word, 0))
