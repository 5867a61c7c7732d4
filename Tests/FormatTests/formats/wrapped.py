"""Wrapped keys and key blocks. Each is proved by a signature that its public half verifies."""

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, utils

from . import pkcs11
from .notation import hkdf, number, parse, require, sha256, unseal, without_password

CURVES = {256: ec.SECP256R1(), 384: ec.SECP384R1(), 521: ec.SECP521R1()}
MESSAGE = b"a message"


def prove(token, fields, wrapped):
    require(number(fields[5]) & 16 and 61 not in fields, "a wrapped key is not marked as one")
    require(fields[191].startswith(b"keyhold-wrapping-"), "a wrapping key's ID starts otherwise")
    is_rsa, demands_pin = fields[50] == b"rsa", number(fields.get(63, b"")) == 1
    terms = {pkcs11.CLASS: pkcs11.PRIVATE_KEY, pkcs11.KEY_TYPE: pkcs11.RSA if is_rsa else pkcs11.EC}
    terms |= dict.fromkeys([pkcs11.PRIVATE, pkcs11.SENSITIVE, pkcs11.SIGN], True)
    terms[pkcs11.ALWAYS_AUTHENTICATE] = demands_pin
    # SoftHSM sets attributes in their order, and takes no more once the key is not modifiable.
    terms |= dict.fromkeys([pkcs11.EXTRACTABLE, pkcs11.COPYABLE, pkcs11.MODIFIABLE], False)
    key = token.unwrap(fields[191], wrapped, terms)
    if is_rsa:
        signature = token.signature(key, pkcs11.SHA256_RSA_PKCS, MESSAGE, demands_pin)
        serialization.load_der_public_key(fields[57]).verify(signature, MESSAGE, padding.PKCS1v15(), hashes.SHA256())
    else:
        raw = token.signature(key, pkcs11.ECDSA, sha256(MESSAGE), demands_pin)
        signature = utils.encode_dss_signature(number(raw[: len(raw) // 2]), number(raw[len(raw) // 2 :]))
        public_key = ec.EllipticCurvePublicKey.from_encoded_point(CURVES[number(fields[51])], fields[57])
        public_key.verify(signature, MESSAGE, ec.ECDSA(hashes.SHA256()))


def wrapped_keys(token, records):
    noted = {record.fields[191] for record in records if number(record.fields[1]) == 10}
    for _, fields, value in records:
        if fields.get(190):
            require(fields[191] in noted, "a wrapping key has no note")
            prove(token, fields, value)
            yield f"the wrapped key {fields[54].decode()} signs"


def key_block(token, block, password):
    require(block.startswith(b"KHTK\2"), "this is not a key block")
    head, sealed = block[: 6 + block[5]], block[6 + block[5] :]
    key = hkdf(token.wrap(head[6:], bytes(32)), head[6:], "keyhold key block")
    fields = parse(unseal(key, sealed, head))
    require(fields[191] == head[6:], "a key block names two wrapping keys")
    prove(token, fields, without_password(fields[192], fields, password))
    yield f"the key block {fields[6].decode()} signs"
