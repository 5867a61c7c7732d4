"""Tries to read a wrapped key with nothing but the PIN and raw PKCS#11 calls, and prints what came of each try.

Usage: unwrap.py MODULE WRAPPING-KEY-LABEL WRAPPED-KEY-FILE, with the PIN in KEYHOLD_PIN.
"""

import os
import sys
from ctypes import CDLL, Structure, addressof, byref, c_ulong, c_void_p, create_string_buffer

CLASS, TOKEN, PRIVATE, LABEL, VALUE, KEY_TYPE = 0, 1, 2, 3, 0x11, 0x100
SENSITIVE, DECRYPT, WRAP, UNWRAP, SIGN, DERIVE = 0x103, 0x105, 0x106, 0x107, 0x108, 0x10C
VALUE_LEN, EXTRACTABLE, MODIFIABLE, COPYABLE, ALWAYS_AUTHENTICATE = 0x161, 0x162, 0x170, 0x171, 0x202
PRIVATE_KEY, SECRET_KEY, EC, GENERIC_SECRET = 3, 4, 3, 0x10
AES_KEY_GEN, AES_ECB, AES_KEY_WRAP_PAD, ECDSA = 0x1080, 0x1081, 0x210A, 0x1041


class Entry(Structure):
    """An attribute or a mechanism, which are laid out alike."""

    _fields_ = [("type", c_ulong), ("value", c_void_p), ("length", c_ulong)]


module = CDLL(sys.argv[1])
buffers = []


def call(name, *arguments):
    return getattr(module, name)(*[c_ulong(a) if isinstance(a, int) else a for a in arguments]) == 0


def template(pairs):
    entries = (Entry * len(pairs))()
    for entry, (kind, value) in zip(entries, pairs):
        data = bytes([value]) if isinstance(value, bool) else bytes(c_ulong(value)) if isinstance(value, int) else value
        buffers.append(create_string_buffer(data))
        entry.type, entry.value, entry.length = kind, addressof(buffers[-1]), len(data)
    return entries, len(pairs)


def mechanism(kind):
    return byref(Entry(kind, None, 0))


def made(name, *arguments):
    handle = c_ulong()
    return handle.value if call(name, session, *arguments, byref(handle)) else None


def output(name, *arguments):
    data, length = create_string_buffer(4096), c_ulong(4096)
    return data.raw[: length.value] if call(name, session, *arguments, data, byref(length)) else None


def is_readable(key):
    return key is not None and call("C_GetAttributeValue", session, key, *template([(VALUE, bytes(4096))]))


def unwrap(key, blob, pairs):
    return made("C_UnwrapKey", mechanism(AES_KEY_WRAP_PAD), key, blob, len(blob), *template(pairs))


def signs(key):
    return bool(key and call("C_SignInit", session, mechanism(ECDSA), key) and output("C_Sign", bytes(32), 32))


def report(name, has_worked):
    print(f"{name}: {'worked' if has_worked else 'refused'}")


slots, count, pin = (c_ulong * 8)(), c_ulong(8), os.environb[b"KEYHOLD_PIN"]
session, wrapping_key = c_ulong(), c_ulong()
assert call("C_Initialize", None) and call("C_GetSlotList", 1, slots, byref(count))
assert call("C_OpenSession", slots[0], 6, None, None, byref(session)) and call("C_Login", session, 1, pin, len(pin))
assert call("C_FindObjectsInit", session, *template([(CLASS, SECRET_KEY), (LABEL, sys.argv[2].encode())]))
assert call("C_FindObjects", session, byref(wrapping_key), 1, byref(count)) and count.value == 1
assert call("C_FindObjectsFinal", session)
with open(sys.argv[3], "rb") as file:
    wrapped = file.read()

demands_pin = sys.argv[2].endswith("presence")
terms = {CLASS: PRIVATE_KEY, KEY_TYPE: EC, TOKEN: False, PRIVATE: True, SIGN: True, SENSITIVE: True, EXTRACTABLE: False}
terms |= {ALWAYS_AUTHENTICATE: demands_pin, COPYABLE: False, MODIFIABLE: False}
readable = {SENSITIVE: False, EXTRACTABLE: True}

# The same calls do read a key under a wrapping key that has no template.
own_key = made("C_GenerateKey", mechanism(AES_KEY_GEN), *template([(VALUE_LEN, 32), (WRAP, True), (UNWRAP, True)]))
sample = made("C_GenerateKey", mechanism(AES_KEY_GEN), *template([(VALUE_LEN, 32), (EXTRACTABLE, True)]))
own_blob = output("C_WrapKey", mechanism(AES_KEY_WRAP_PAD), own_key, sample)
as_secret = [(CLASS, SECRET_KEY), (KEY_TYPE, GENERIC_SECRET), *readable.items()]
report("read without a template", is_readable(unwrap(own_key, own_blob, as_secret)))

key = unwrap(wrapping_key, wrapped, list(terms.items()))
report("unwrap on its terms", key)
report("read it", is_readable(key))
report("wrap it under another key", output("C_WrapKey", mechanism(AES_KEY_WRAP_PAD), own_key, key))
guarded_secret = {k: v for k, v in terms.items() if k != ALWAYS_AUTHENTICATE} | {CLASS: SECRET_KEY, KEY_TYPE: GENERIC_SECRET}
report("unwrap as a readable secret", unwrap(wrapping_key, wrapped, as_secret))
report("unwrap as a secret to derive from", unwrap(wrapping_key, wrapped, [(DERIVE, True), *guarded_secret.items()]))
for kind, value in (readable | ({ALWAYS_AUTHENTICATE: False} if demands_pin else {})).items():
    report(f"unwrap with {kind:#x} changed", unwrap(wrapping_key, wrapped, list((terms | {kind: value}).items())))
    report(f"unwrap with {kind:#x} left out", unwrap(wrapping_key, wrapped, [p for p in terms.items() if p[0] != kind]))
    twice = list(terms.items())
    twice.insert(-1, (kind, value))
    report(f"unwrap with {kind:#x} twice", unwrap(wrapping_key, wrapped, twice))
    report(f"set {kind:#x}", call("C_SetAttributeValue", session, key, *template([(kind, value)])))
    report(f"copy with {kind:#x}", made("C_CopyObject", key, *template([(kind, value)])))
report("read the wrapping key", is_readable(wrapping_key))
report("wrap the wrapping key", output("C_WrapKey", mechanism(AES_KEY_WRAP_PAD), own_key, wrapping_key))
report("decrypt with it", call("C_DecryptInit", session, mechanism(AES_ECB), wrapping_key))
report("let it decrypt", call("C_SetAttributeValue", session, wrapping_key, *template([(DECRYPT, True)])))
report("copy it", made("C_CopyObject", wrapping_key, *template([(DECRYPT, True)])))
report("sign with no second PIN", signs(key))
