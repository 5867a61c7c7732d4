"""The age identity that names a key, in Bech32 (BIP 173)."""

from .notation import require

PREFIX = "age-plugin-keyhold-"
ALPHABET = "qpzry9x8gf2tvdw0s3jn54khce6mua7l"
GENERATOR = [0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3]
TYPES = {1: "X25519", 2: "P-256", 4: "Ed25519", 8: "RSA"}


def checksum(values):
    remainder = 1
    for value in values:
        top, remainder = remainder >> 25, (remainder & 0x1FFFFFF) << 5 ^ value
        for bit, term in enumerate(GENERATOR):
            remainder ^= term * (top >> bit & 1)
    return remainder


def identity(text):
    [line] = [line.lower() for line in text.splitlines() if line and not line.startswith("#")]
    require(line.startswith(PREFIX + "1"), "this is not an identity of Keyhold's")
    values = [ALPHABET.index(character) for character in line[len(PREFIX) + 1 :]]
    prefix = [ord(character) >> 5 for character in PREFIX] + [0] + [ord(character) & 31 for character in PREFIX]
    require(checksum(prefix + values) == 1, "the identity does not match its checksum")
    bits = "".join(f"{value:05b}" for value in values[:-6])
    data = bytes(int(bits[at : at + 8], 2) for at in range(0, len(bits) - 7, 8))
    require(data[0] == 1, "the identity has another version")
    group, name = data[2:].decode().split("\0")
    types = " or ".join(name for bit, name in TYPES.items() if data[1] & bit)
    yield f"the age identity is the {types} key {name} of the group {group or 'default'}"
