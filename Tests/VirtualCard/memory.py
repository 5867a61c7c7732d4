"""What the card keeps without power, in card.json."""
import dataclasses
import json
import os

import certificates
import keys
from encoding import field

PIN, PUK, MANAGEMENT_KEY, ATTESTATION_SLOT = 0x80, 0x81, 0x9B, 0xF9
FACTORY_SECRETS = {PIN: b"123456\xff\xff", PUK: b"12345678", MANAGEMENT_KEY: bytes(range(1, 9)) * 3}
TRIPLE_DES, AES192 = 0x03, 0x0A
ADMIN_DATA, PRINTED_INFORMATION = 0x5FFF00, 0x5FC109
# The data object that holds each slot's certificate.
CERTIFICATE_OBJECTS = {
    0x9A: 0x5FC105, 0x9C: 0x5FC10A, 0x9D: 0x5FC10B, 0x9E: 0x5FC101, ATTESTATION_SLOT: 0x5FFF01,
    **{0x82 + index: 0x5FC10D + index for index in range(20)},
}


def replace_file(path, value):
    """Tests read these files while the card runs, so none may be seen half written."""
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps(value, indent=1))
    os.replace(draft, path)


def written(table, encode):
    return {f"{tag:02x}": encode(value) for tag, value in table.items()}


def read(table, decode):
    return {int(tag, 16): decode(value) for tag, value in table.items()}


class Memory:
    def __init__(self, directory, firmware):
        self.path, self.firmware = directory / "card.json", firmware
        self.is_new = not self.path.exists()
        if self.is_new:
            self.manufacture(directory / "root.pem")
        else:
            self.load()

    def manufacture(self, root_path):
        root_key, card_key = keys.generate(keys.P256), keys.generate(keys.P256)
        root_path.write_bytes(certificates.root(root_key))
        self.keys = {ATTESTATION_SLOT: keys.Key.for_slot(ATTESTATION_SLOT, card_key, keys.P256, keys.IMPORTED)}
        self.objects = {}
        self.set_certificate(ATTESTATION_SLOT, certificates.of_card(card_key, root_key))
        self.erase()

    def erase(self):
        """Only the attestation key and its certificate outlast this."""
        kept = CERTIFICATE_OBJECTS[ATTESTATION_SLOT]
        self.keys, self.objects = {ATTESTATION_SLOT: self.keys[ATTESTATION_SLOT]}, {kept: self.objects[kept]}
        self.secrets = dict(FACTORY_SECRETS)
        self.tries, self.limit = {PIN: 3, PUK: 3}, {PIN: 3, PUK: 3}
        self.cipher = AES192 if self.firmware >= (5, 7) else TRIPLE_DES

    def set_certificate(self, slot, der):
        self.objects[CERTIFICATE_OBJECTS[slot]] = certificates.as_object(der)

    def protect_management_key(self):
        """Puts a random management key where the PIN can read it, and says so in the admin data."""
        self.secrets[MANAGEMENT_KEY] = os.urandom(24)
        self.objects[PRINTED_INFORMATION] = field(0x88, field(0x89, self.secrets[MANAGEMENT_KEY]))
        self.objects[ADMIN_DATA] = field(0x80, field(0x81, b"\2"))

    def load(self):
        saved = json.loads(self.path.read_text())
        self.keys = read(saved["keys"], lambda key: keys.Key(**key))
        self.objects, self.secrets = read(saved["objects"], bytes.fromhex), read(saved["secrets"], bytes.fromhex)
        self.tries, self.limit, self.cipher = read(saved["tries"], int), read(saved["limit"], int), saved["cipher"]

    def save(self):
        replace_file(self.path, {
            "keys": written(self.keys, dataclasses.asdict),
            "objects": written(self.objects, bytes.hex), "secrets": written(self.secrets, bytes.hex),
            "tries": written(self.tries, int), "limit": written(self.limit, int), "cipher": self.cipher,
        })
