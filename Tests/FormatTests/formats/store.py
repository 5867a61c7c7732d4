"""A store or a backup: its slots, records, indexes, digest, epochs and intents."""

import re
import sqlite3
from collections import namedtuple
from pathlib import Path

from cryptography.exceptions import InvalidTag

from .notation import encode, hkdf, mac, number, parse, require, scrypt, sha256, u64, unseal, without_password
from .page import INDEXES, TABLES

Record = namedtuple("Record", "reference fields value")
# What is at hand to open slots and values with. Any of them may be None.
Ways = namedtuple("Ways", "token recovery_code passphrase application_password")


def recovery_bytes(text):
    text = re.sub(r"[^!-~]|[-_.,]", "", text).upper().translate(str.maketrans("OIL", "011"))
    code = 0
    for character in text:
        code = code * 32 + "0123456789ABCDEFGHJKMNPQRSTVWXYZ".index(character)
    require(len(text) == 40, "the recovery code has the wrong length")
    whole = code.to_bytes(25, "big")
    require(sha256(whole[:20])[:5] == whole[20:], "the recovery code does not match its checksum")
    return whole[:20]


class Store:
    def __init__(self, path, ways):
        self.ways = ways
        self.database = sqlite3.connect(Path(path).resolve().as_uri() + "?mode=ro", uri=True)
        require(self.column("PRAGMA application_id") == [0x4B484C44], "this is not a store")
        require(self.column("SELECT format FROM header WHERE id = 1") == [1], "the format is not 1")
        require(set(self.column("SELECT sql FROM sqlite_master WHERE type = 'table'")) == TABLES, "the tables differ")
        [(self.id, self.epoch, self.digest, self.proofs)] = self.database.execute(
            "SELECT store_id, epoch, digest, proofs FROM header"
        )
        self.slots = self.column("SELECT slot FROM slots ORDER BY id")
        self.slot, self.slot_key, self.root, self.device_root = self.unlock()

    def column(self, query):
        return [row[0] for row in self.database.execute(query)]

    def key(self, name, root=None):
        return hkdf(root or self.root, self.id, f"keyhold {name}")

    def open(self, sealed, purpose, subject, key=None):
        return unseal(key or self.key("attributes"), sealed, bytes([purpose]) + self.id + u64(subject))

    def material(self, slot):
        kind, ways = number(slot[110]), self.ways
        if kind == 1 and ways.token:
            return ways.token.sign(slot[114], b"keyhold unlock" + sha256(self.id + u64(self.epoch) + slot[112]))
        if kind == 2 and ways.recovery_code:
            return recovery_bytes(ways.recovery_code.decode())
        if kind == 3 and ways.passphrase and 14 <= number(slot[115]) <= 20:
            return scrypt(ways.passphrase, slot[112], number(slot[115]))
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
            return slot, key, root, unseal(key, slot[117], b"\7" + context) if 117 in slot else None
        raise SystemExit("reader: no slot opens")

    def value(self, record, fields, sealed):
        require(sha256(sealed) == fields[10], f"the value of record {record} does not match its hash")
        if 11 in fields and not (self.device_root and fields[11] == self.slot[111]):
            return None
        value = self.open(sealed, 2, record, self.key("values", self.device_root if 11 in fields else None))
        return without_password(value, fields, self.ways.application_password)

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
            records.append(Record(b"\1" + u64(record) + fields[9], fields, self.value(record, fields, sealed)))
        require(
            (accumulator, len(records)) == (number(digest[120]), number(digest.get(121, b""))), "the digest differs"
        )
        require(digest[123] == sha256(b"".join(sorted(map(sha256, self.slots)))), "the slots' hash differs")
        require(lookups == set(self.database.execute("SELECT hash, record FROM lookups")), "the indexes differ")
        return records

    def intents(self):
        """The fields of each intent. The proofs of those that belong to the open slot are checked."""
        for intent, sealed in self.database.execute("SELECT id, intent FROM intents"):
            fields = parse(self.open(sealed, 5, intent))
            if 103 in fields and fields[62] == self.slot[111]:
                context = b"\x08" + self.id + u64(intent) + encode(fields, [field for field in fields if field != 103])
                require(unseal(self.slot_key, fields[103], context) == b"", "an intent's proof seals something")
            yield fields

    def proofs_by_epoch(self):
        listed = self.open(self.proofs, 4, self.epoch) + u64(self.epoch) + self.key("proof")
        return {number(listed[at : at + 8]): listed[at + 8 : at + 40] for at in range(0, len(listed), 40)}
