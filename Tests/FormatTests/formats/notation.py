"""The page's notation, and its sections on fields and sealing."""

import hashlib
import hmac

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from .page import FIELDS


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


def list_entries(data):
    """The runs of bytes in `data`, each of which follows its `u32` length."""
    entries = []
    while data:
        end = 4 + number(data[:4])
        require(end <= len(data), "a list is cut short")
        entries.append(data[4:end])
        data = data[end:]
    return entries


def without_password(value, fields, password):
    """Takes off the layer of an application password, if the item has one."""
    if not number(fields.get(5, b"")) & 8:
        return value
    return unseal(scrypt(password, fields[12], 15), value, b"") if password else None
