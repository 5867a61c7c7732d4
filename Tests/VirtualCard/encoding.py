"""Status words and tag-length-value data, as ISO 7816-4 defines them."""

SUCCESS = 0x9000
MORE_DATA = 0x6100
TRIES_LEFT = 0x63C0
NOT_AUTHORIZED = 0x6982
BLOCKED = 0x6983
CONDITIONS_NOT_MET = 0x6985
WRONG_DATA = 0x6A80
FILE_NOT_FOUND = 0x6A82
REFERENCE_NOT_FOUND = 0x6A88
WRONG_PARAMETERS = 0x6B00
UNKNOWN_INSTRUCTION = 0x6D00
UNKNOWN_CLASS = 0x6E00
UNEXPLAINED_ERROR = 0x6F00


class Refusal(Exception):
    """Ends a command with a status word."""

    def __init__(self, status):
        self.status = status


def require(condition, status):
    if not condition:
        raise Refusal(status)


def number(data):
    return int.from_bytes(data, "big")


def field(tag, value):
    size = len(value)
    if size < 0x80:
        length = bytes([size])
    elif size < 0x100:
        length = bytes([0x81, size])
    else:
        length = b"\x82" + size.to_bytes(2, "big")
    return tag.to_bytes(2 if tag > 0xFF else 1, "big") + length + value


def fields_of(data):
    """The values in `data`, by their one-byte tags."""
    found = {}
    while data:
        tag, size, data = data[0], data[1], data[2:]
        if size > 0x7F:
            width = size & 0x7F
            size, data = number(data[:width]), data[width:]
        found[tag], data = data[:size], data[size:]
    return found
