"""Reads and checks a Keyhold store by docs/format.md alone, and prints its contents as JSON.

    reader.py STORE (--recovery-file FILE | --passphrase-file FILE | --module LIBRARY)
              [--application-password-file FILE] [--settings FILE]

With --module, pkcs11-tool has the token sign, with the PIN in KEYHOLD_PIN. The output holds every secret.
The numbers, names and types of fields, and the tables' definitions, are read from the page itself.
"""

import argparse
import hashlib
import hmac
import json
import re
import sqlite3
import subprocess
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

PAGE = (Path(__file__).resolve().parents[2] / "docs/format.md").read_text(encoding="utf-8")
FIELDS = {int(n): (name, kind) for n, name, kind in re.findall(r"^\| (\d+) \| `(\w+)` \| (\w+) \|", PAGE, re.M)}
TABLES = set(re.findall(r"^CREATE TABLE .*", PAGE, re.M))


def numbers_in(text):
    return [int(digits) for digits in re.findall(r"\d+", text)]


# For each class, its primary key and its indexes.
INDEXES = {
    record_class: (numbers_in(primary), [numbers_in(index) for index in re.findall(r"\(.*?\)", indexes)])
    for classes, primary, indexes in re.findall(r"^\| ([\d, ]+) \| (2, 3[\d, ]+) \| (.*) \|", PAGE, re.M)
    for record_class in numbers_in(classes)
}


def require(condition, fault):
    if not condition:
        raise SystemExit(f"reader: {fault}")


def sha256(data):
    return hashlib.sha256(data).digest()


def mac(key, message):
    return hmac.digest(key, message, "sha256")


def hkdf(secret, salt, info):
    return HKDF(hashes.SHA256(), 32, salt, info.encode()).derive(secret)


def scrypt(password, salt, cost):
    return hashlib.scrypt(password, salt=salt, n=2**cost, r=8, p=1, dklen=32, maxmem=2**31 - 1)


def u64(value):
    return value.to_bytes(8, "big")


def number(data):
    return int.from_bytes(data, "big")


def parse(data):
    fields = {}
    while data:
        field, end = number(data[:2]), 6 + number(data[2:6])
        require(field > max(fields, default=0) and end <= len(data), "a list of fields is damaged")
        fields[field], data = data[6:end], data[end:]
    return fields


def encode(fields, order):
    values = [(field, fields.get(field, b"")) for field in order]
    return b"".join(field.to_bytes(2, "big") + len(value).to_bytes(4, "big") + value for field, value in values)


def named(fields):
    result = {}
    for field, value in fields.items():
        name, kind = FIELDS.get(field, (f"unknown{field}", "bytes"))
        if kind in ("text", "bytes"):
            result[name] = value.decode() if kind == "text" else value.hex()
        else:
            require(len(value) <= 8 and not value.startswith(b"\0"), f"{name} is not a number")
            result[name] = str(number(value))
    return result


def unseal(key, sealed, context):
    padded = AESGCM(mac(key, sealed[:32])).decrypt(bytes(12), sealed[32:], context)
    end = 4 + number(padded[:4])
    size = 128
    while size < end:
        size += min(size, 65536)
    require(padded[end:] == bytes(size - end), "the padding is not as specified")
    return padded[4:end]


def recovery_bytes(text):
    text = re.sub(r"[^!-~]|[-_.,]", "", text).upper().translate(str.maketrans("OIL", "011"))
    code = 0
    for character in text:
        code = code * 32 + "0123456789ABCDEFGHJKMNPQRSTVWXYZ".index(character)
    require(len(text) == 40, "the recovery code has the wrong length")
    whole = code.to_bytes(25, "big")
    require(sha256(whole[:20])[:5] == whole[20:], "the recovery code does not match its checksum")
    return whole[:20]


def token_signature(module, key_id, message):
    tool = ["pkcs11-tool", "--module", module, "--login", "--pin", "env:KEYHOLD_PIN", "--sign", "--id", key_id.hex()]
    for mechanism in ("SHA256-HMAC", "RSA-PKCS"):
        result = subprocess.run(tool + ["--mechanism", mechanism], input=message, capture_output=True, check=False)
        if result.returncode == 0:
            return result.stdout
    raise SystemExit(f"reader: the token did not sign: {result.stderr.decode()}")


def secret_in(path):
    return Path(path).read_bytes().rstrip(b"\r\n")


class Store:
    def __init__(self, options):
        self.options = options
        self.database = sqlite3.connect(Path(options.store).resolve().as_uri() + "?mode=ro", uri=True)
        require(self.column("PRAGMA application_id") == [0x4B484C44], "this is not a store")
        require(self.column("SELECT format FROM header WHERE id = 1") == [1], "the format is not 1")
        require(set(self.column("SELECT sql FROM sqlite_master WHERE type = 'table'")) == TABLES, "the tables differ")
        [(self.id, self.epoch, self.digest, self.proofs)] = self.database.execute(
            "SELECT store_id, epoch, digest, proofs FROM header"
        )
        self.slots = self.column("SELECT slot FROM slots ORDER BY id")
        self.slot, self.root, self.device_root = self.unlock()

    def column(self, query):
        return [row[0] for row in self.database.execute(query)]

    def key(self, name, root=None):
        return hkdf(root or self.root, self.id, f"keyhold {name}")

    def open(self, sealed, purpose, subject, key=None):
        return unseal(key or self.key("attributes"), sealed, bytes([purpose]) + self.id + u64(subject))

    def material(self, slot):
        kind, options = number(slot[110]), self.options
        if kind == 1 and options.module:
            message = b"keyhold unlock" + sha256(self.id + u64(self.epoch) + slot[112])
            return token_signature(options.module, slot[114], message)
        if kind == 2 and options.recovery_file:
            return recovery_bytes(secret_in(options.recovery_file).decode())
        if kind == 3 and options.passphrase_file and 14 <= number(slot[115]) <= 20:
            return scrypt(secret_in(options.passphrase_file), slot[112], number(slot[115]))
        return None

    def unlock(self):
        for slot in map(parse, self.slots):
            material = number(slot[113]) == self.epoch and self.material(slot)
            if not material:
                continue
            key = hkdf(material, slot[112], "keyhold slot")
            context = self.id + encode(slot, [field for field in slot if field not in (116, 117)])
            try:
                root = unseal(key, slot[116], b"\6" + context)
            except InvalidTag:
                continue
            return slot, root, unseal(key, slot[117], b"\7" + context) if 117 in slot else None
        raise SystemExit("reader: no slot opens")

    def value(self, record, fields, sealed):
        require(sha256(sealed) == fields[10], f"the value of record {record} does not match its hash")
        if 11 in fields and not (self.device_root and fields[11] == self.slot[111]):
            return None
        value = self.open(sealed, 2, record, self.key("values", self.device_root if 11 in fields else None))
        if not number(fields.get(5, b"")) & 8:
            return value
        path = self.options.application_password_file
        return unseal(scrypt(secret_in(path), fields[12], 15), value, b"") if path else None

    def index_hash(self, kind, fields, order):
        return mac(self.key("index"), bytes([kind]) + fields[1] + encode(fields, order))[:16]

    def records(self):
        """Every record, once the indexes and the digest have been recomputed and found equal."""
        records, lookups, accumulator = [], set(), 0
        digest = parse(self.open(self.digest, 3, self.epoch))
        for record, primary_hash, attributes, sealed in self.database.execute("SELECT * FROM records ORDER BY id"):
            fields = parse(self.open(attributes, 1, record))
            primary_key, indexes = INDEXES[number(fields[1])]
            require(primary_hash == self.index_hash(1, fields, primary_key), "a primary hash differs")
            require(record <= number(digest[122]), "a record's ID is above the write count")
            for index in indexes + [[]]:
                if all(fields.get(field) for field in index):
                    lookups.add((self.index_hash(2, fields, index), record))
            accumulator ^= number(mac(self.key("digest"), u64(record) + attributes))
            value = self.value(record, fields, sealed)
            records.append(
                {
                    "reference": (b"\1" + u64(record) + fields[9]).hex(),
                    "attributes": named(fields),
                    "value": None if value is None else value.hex(),
                }
            )
        require(
            (accumulator, len(records)) == (number(digest[120]), number(digest.get(121, b""))), "the digest differs"
        )
        require(digest[123] == sha256(b"".join(sorted(map(sha256, self.slots)))), "the slots' hash differs")
        require(lookups == set(self.database.execute("SELECT hash, record FROM lookups")), "the indexes differ")
        return records

    def intents(self):
        rows = self.database.execute("SELECT id, intent FROM intents")
        return [named(parse(self.open(sealed, 5, intent))) for intent, sealed in rows]

    def proofs_by_epoch(self):
        listed = self.open(self.proofs, 4, self.epoch) + u64(self.epoch) + self.key("proof")
        return {number(listed[at : at + 8]): listed[at + 8 : at + 40] for at in range(0, len(listed), 40)}

    def check_settings(self, settings):
        require(settings["format"] in (1, 2) and settings["storeID"] == self.id.hex(), "the settings are another store's")
        proof = self.proofs_by_epoch().get(settings["epoch"], b"")
        require(sha256(proof).hex() == settings["proofHash"], "the root does not descend from the pinned one")
        unlock = settings["unlock"]
        if self.options.module:
            pinned = (settings["slotID"], unlock["keyID"])
            require(pinned == (self.slot[111].hex(), self.slot[114].hex()), "the settings name another slot")
            if unlock["kind"] == "hmac":
                signature = token_signature(self.options.module, self.slot[114], b"keyhold check")
                require(sha256(signature).hex() == unlock["checkValue"], "the check value differs")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    for option in ("recovery-file", "passphrase-file", "module", "application-password-file", "settings"):
        parser.add_argument(f"--{option}")
    options = parser.parse_args()
    store = Store(options)
    if options.settings:
        store.check_settings(json.loads(Path(options.settings).read_bytes()))
    contents = {
        "epochs": list(store.proofs_by_epoch()),
        "slots": [named(parse(slot)) for slot in store.slots],
        "records": store.records(),
        "intents": store.intents(),
    }
    print(json.dumps(contents, indent=1))


if __name__ == "__main__":
    main()
