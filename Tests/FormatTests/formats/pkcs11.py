"""The few PKCS#11 calls that the format needs, on the first token of a module."""

from ctypes import CDLL, Structure, addressof, byref, c_ulong, c_void_p, create_string_buffer

from .notation import require

CLASS, PRIVATE, VALUE, KEY_TYPE, ID, SENSITIVE, SIGN = 0, 2, 0x11, 0x100, 0x102, 0x103, 0x108
EXTRACTABLE, MODIFIABLE, COPYABLE, ALWAYS_AUTHENTICATE = 0x162, 0x170, 0x171, 0x202
PRIVATE_KEY, SECRET_KEY = 3, 4
RSA, EC, GENERIC_SECRET = 0, 3, 0x10
RSA_PKCS, SHA256_RSA_PKCS, SHA256_HMAC, ECDSA, AES_KEY_WRAP_PAD = 1, 0x40, 0x251, 0x1041, 0x210A
SERIAL_SESSION, USER, CONTEXT_SPECIFIC = 4, 1, 2


class Entry(Structure):
    """An attribute or a mechanism, which are laid out alike."""

    _fields_ = [("type", c_ulong), ("value", c_void_p), ("length", c_ulong)]


def mechanism(kind):
    return byref(Entry(kind, None, 0))


def template(attributes):
    entries = (Entry * len(attributes))()
    entries.buffers = []
    for entry, (kind, value) in zip(entries, attributes.items()):
        if isinstance(value, int):
            value = bytes([value] if isinstance(value, bool) else c_ulong(value))
        entries.buffers.append(create_string_buffer(value))
        entry.type, entry.value, entry.length = kind, addressof(entries.buffers[-1]), len(value)
    return entries, len(attributes)


class Token:
    def __init__(self, module, pin):
        self.module, self.pin, self.session = CDLL(module), pin, c_ulong()
        slots, count = (c_ulong * 8)(), c_ulong(8)
        self.call("C_Initialize", None)
        self.call("C_GetSlotList", 1, slots, byref(count))
        self.call("C_OpenSession", slots[0], SERIAL_SESSION, None, None, byref(self.session))
        self.call("C_Login", self.session, USER, pin, len(pin))

    def call(self, name, *arguments):
        status = getattr(self.module, name)(*[c_ulong(a) if isinstance(a, int) else a for a in arguments])
        require(status == 0, f"{name} gave {status:#x}")

    def handle_from(self, name, *arguments):
        handle = c_ulong()
        self.call(name, self.session, *arguments, byref(handle))
        return handle.value

    def output_of(self, name, *arguments):
        data, length = create_string_buffer(4096), c_ulong(4096)
        self.call(name, self.session, *arguments, data, byref(length))
        return data.raw[: length.value]

    def find(self, key_class, key_id):
        """The key's handle, or 0 if the token has none."""
        handle, count = c_ulong(), c_ulong()
        self.call("C_FindObjectsInit", self.session, *template({CLASS: key_class, ID: key_id}))
        self.call("C_FindObjects", self.session, byref(handle), 1, byref(count))
        self.call("C_FindObjectsFinal", self.session)
        return handle.value

    def signature(self, key, kind, message, demands_pin=False):
        self.call("C_SignInit", self.session, mechanism(kind), key)
        if demands_pin:
            self.call("C_Login", self.session, CONTEXT_SPECIFIC, self.pin, len(self.pin))
        return self.output_of("C_Sign", message, len(message))

    def sign(self, unlock_key_id, message):
        """Has an unlock key sign, in the way that its class calls for."""
        if key := self.find(SECRET_KEY, unlock_key_id):
            return self.signature(key, SHA256_HMAC, message)
        return self.signature(self.find(PRIVATE_KEY, unlock_key_id), RSA_PKCS, message)

    def wrap(self, wrapping_key_id, secret):
        attributes = {CLASS: SECRET_KEY, KEY_TYPE: GENERIC_SECRET, VALUE: secret, EXTRACTABLE: True}
        key = self.handle_from("C_CreateObject", *template(attributes))
        return self.output_of("C_WrapKey", mechanism(AES_KEY_WRAP_PAD), self.find(SECRET_KEY, wrapping_key_id), key)

    def unwrap(self, wrapping_key_id, wrapped, attributes):
        key = self.find(SECRET_KEY, wrapping_key_id)
        return self.handle_from(
            "C_UnwrapKey", mechanism(AES_KEY_WRAP_PAD), key, wrapped, len(wrapped), *template(attributes)
        )
