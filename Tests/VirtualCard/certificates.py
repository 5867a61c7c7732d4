"""The attestation chain (a root, slot f9, a key's slot), and the owner's own certificates."""
import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding

from encoding import field

ROOT_NAME, CARD_NAME = "Virtual PIV Root", "Virtual PIV Attestation"
YUBICO_ARC = "1.3.6.1.4.1.41482.3"


def name(text):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def issue(subject, key, issuer, issuer_key, extensions=()):
    draft = x509.CertificateBuilder(
        name(issuer), name(subject), key.public_key(), x509.random_serial_number(),
        datetime.datetime(2016, 3, 14), datetime.datetime(2052, 4, 17))
    for extension in extensions:
        draft = draft.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
    return draft.sign(issuer_key, hashes.SHA256())


def root(key):
    return issue(ROOT_NAME, key, ROOT_NAME, key, [x509.BasicConstraints(True, 1)]).public_bytes(Encoding.PEM)


def of_card(key, root_key):
    return issue(CARD_NAME, key, ROOT_NAME, root_key, [x509.BasicConstraints(True, 0)]).public_bytes(Encoding.DER)


def of_owner(key):
    return issue("Owner", key, "Owner", key).public_bytes(Encoding.DER)


def attestation(slot, key, card_key, firmware, serial):
    facts = {
        3: bytes(firmware),
        7: field(0x02, serial.to_bytes(serial.bit_length() // 8 + 1, "big")),
        8: bytes([key.pin, key.touch]),
    }
    extensions = [
        x509.UnrecognizedExtension(x509.ObjectIdentifier(f"{YUBICO_ARC}.{arc}"), value) for arc, value in facts.items()]
    return issue(f"{CARD_NAME} {slot:02x}", key.private, CARD_NAME, card_key, extensions).public_bytes(Encoding.DER)


def as_object(der):
    """The data object that holds a certificate: not compressed, and with an empty checksum."""
    return field(0x70, der) + field(0x71, b"\0") + field(0xFE, b"")
