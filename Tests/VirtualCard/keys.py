"""The keys that a slot can hold, and their arithmetic."""
import functools
from dataclasses import dataclass

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa, utils, x25519
from cryptography.hazmat.primitives.serialization import (
    Encoding, NoEncryption, PrivateFormat, PublicFormat, load_der_private_key)

from encoding import WRONG_DATA, field, number, require

RSA1024, RSA2048, RSA3072, RSA4096, P256, P384, ED25519, X25519 = 0x06, 0x07, 0x05, 0x16, 0x11, 0x14, 0xE0, 0xE1
RSA_BITS = {RSA1024: 1024, RSA2048: 2048, RSA3072: 3072, RSA4096: 4096}
CURVES = {P256: ec.SECP256R1(), P384: ec.SECP384R1()}
CURVES_25519 = {ED25519: ed25519.Ed25519PrivateKey, X25519: x25519.X25519PrivateKey}
RSA_EXPONENT = 65537

PIN_NEVER, PIN_ONCE, PIN_ALWAYS = 1, 2, 3
TOUCH_NEVER, TOUCH_ALWAYS = 1, 2
GENERATED, IMPORTED = 1, 2


def algorithms_of(firmware):
    later = [RSA3072, RSA4096, ED25519, X25519] if firmware >= (5, 7) else []
    return [RSA1024, RSA2048, P256, P384] + later


def generate(algorithm):
    if algorithm in RSA_BITS:
        return rsa.generate_private_key(RSA_EXPONENT, RSA_BITS[algorithm])
    if algorithm in CURVES:
        return ec.generate_private_key(CURVES[algorithm])
    return CURVES_25519[algorithm].generate()


def assemble(algorithm, fields):
    """The key whose parts an IMPORT KEY command carries."""
    if algorithm in RSA_BITS:
        p, q, dp, dq, q_inverse = (number(fields[tag]) for tag in range(1, 6))
        d = pow(RSA_EXPONENT, -1, (p - 1) * (q - 1))
        return rsa.RSAPrivateNumbers(p, q, d, dp, dq, q_inverse, rsa.RSAPublicNumbers(RSA_EXPONENT, p * q)).private_key()
    if algorithm in CURVES:
        return ec.derive_private_key(number(fields[6]), CURVES[algorithm])
    return CURVES_25519[algorithm].from_private_bytes(fields[7 if algorithm == ED25519 else 8])


@functools.cache
def load(der):
    """Loading an RSA key checks its primes, which is too slow to do at each use."""
    return load_der_private_key(bytes.fromhex(der), None)


@dataclass
class Key:
    der: str
    algorithm: int
    pin: int
    touch: int
    origin: int

    @classmethod
    def for_slot(cls, slot, private, algorithm, origin, pin=0, touch=0):
        """A policy of 0 stands for the slot's default."""
        der = private.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption()).hex()
        pin = pin or {0x9C: PIN_ALWAYS, 0x9E: PIN_NEVER}.get(slot, PIN_ONCE)
        return cls(der, algorithm, pin, touch or TOUCH_NEVER, origin)

    @property
    def private(self):
        return load(self.der)

    def public_fields(self):
        public = self.private.public_key()
        if self.algorithm in RSA_BITS:
            modulus = public.public_numbers().n.to_bytes(public.key_size // 8, "big")
            return field(0x81, modulus) + field(0x82, RSA_EXPONENT.to_bytes(3, "big"))
        if self.algorithm in CURVES:
            return field(0x86, public.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint))
        return field(0x86, public.public_bytes(Encoding.Raw, PublicFormat.Raw))

    def raw_rsa(self, block):
        parts, size, value = self.private.private_numbers(), self.private.key_size // 8, number(block)
        require(len(block) == size and value < parts.p * parts.q, WRONG_DATA)
        modulo_p, modulo_q = pow(value, parts.dmp1, parts.p), pow(value, parts.dmq1, parts.q)
        return (modulo_q + parts.q * (parts.iqmp * (modulo_p - modulo_q) % parts.p)).to_bytes(size, "big")

    def agree(self, point):
        if self.algorithm == X25519:
            return self.private.exchange(x25519.X25519PublicKey.from_public_bytes(point))
        peer = ec.EllipticCurvePublicKey.from_encoded_point(CURVES[self.algorithm], point)
        return self.private.exchange(ec.ECDH(), peer)

    def sign(self, data):
        """Ed25519 takes the message itself, and ECDSA its digest."""
        if self.algorithm == ED25519:
            return self.private.sign(data)
        digest = {P256: hashes.SHA256(), P384: hashes.SHA384()}[self.algorithm]
        return self.private.sign(data.rjust(digest.digest_size, b"\0"), ec.ECDSA(utils.Prehashed(digest)))
