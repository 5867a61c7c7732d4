import Foundation
import Keyhold
import TestSupport

/// The other end of each algorithm, written with Python's cryptography from Apple's descriptions.
enum PythonPeer {
    struct Request: Encodable {
        let operation: String
        let algorithm: String
        /// SPKI to verify or encrypt, and otherwise PKCS#8.
        let key: Data
        let input: Data
        /// The signature to verify, or the shared info of a key agreement.
        let extra: Data

        init(_ operation: KeyOperation, _ algorithm: KeyAlgorithm, key: Data, input: Data, extra: Data = Data()) {
            self.operation = operation.description
            self.algorithm = algorithm.name
            self.key = key
            self.input = input
            self.extra = extra
        }
    }

    static let derivedSize = 70
    static let accepted = Data(text: "accepted")

    static func answers(to requests: [Request]) throws -> [Data] {
        let python = try Program.run(["/usr/bin/python3", "-c", script], input: JSONEncoder().encode(requests))
        return try JSONDecoder().decode([Data].self, from: python.output)
    }

    private static let script = #"""
        import base64, functools, json, os, re, sys
        from cryptography.hazmat.primitives import hashes, serialization as forms
        from cryptography.hazmat.primitives.asymmetric import ec, padding, utils
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        from cryptography.hazmat.primitives.kdf.x963kdf import X963KDF

        public = functools.cache(forms.load_der_public_key)
        private = functools.cache(lambda der: forms.load_der_private_key(der, None))
        width = lambda key: (key.key_size + 7) // 8
        number = lambda data: int.from_bytes(data, "big")

        def hash_of(name):
            found = re.search(r"SHA\d+", name)
            return getattr(hashes, found[0] if found else "SHA256")()

        def raw_rsa(key, data):
            if hasattr(key, "private_numbers"):
                exponent, modulus = key.private_numbers().d, key.public_key().public_numbers().n
            else:
                exponent, modulus = key.public_numbers().e, key.public_numbers().n
            return pow(number(data), exponent, modulus).to_bytes(width(key), "big")

        def raw_block(name, key, data):
            if "PKCS1" in name:
                data = b"\0\1" + b"\xff" * (width(key) - 3 - len(data)) + b"\0" + data
            return data.rjust(width(key), b"\0")

        def signing(name):
            digest = hash_of(name)
            given = utils.Prehashed(digest) if "Digest" in name else digest
            if name.startswith("ecdsa"): return [ec.ECDSA(given)]
            if "PSS" in name: return [padding.PSS(padding.MGF1(digest), digest.digest_size), given]
            return [padding.PKCS1v15(), given] if name.startswith("rsa") else []

        def sign(name, der, data, _):
            key = private(der)
            if name.endswith("Raw"): return raw_rsa(key, raw_block(name, key, data))
            signature = key.sign(data, *signing(name))
            if "RFC4754" not in name: return signature
            return b"".join(half.to_bytes(width(key), "big") for half in utils.decode_dss_signature(signature))

        def verify(name, der, data, signature):
            key = public(der)
            if name.endswith("Raw"):
                assert raw_rsa(key, signature) == raw_block(name, key, data)
                return b"accepted"
            if "RFC4754" in name:
                assert len(signature) == 2 * width(key)
                signature = utils.encode_dss_signature(number(signature[:width(key)]), number(signature[width(key):]))
            key.verify(signature, data, *signing(name))
            return b"accepted"

        def rsa_padding(name):
            if "PKCS1" in name: return padding.PKCS1v15()
            return padding.OAEP(padding.MGF1(hash_of(name)), hash_of(name), None)

        def ecies(name, own, other, point):
            size = 16 if own.key_size <= 256 else 32
            derived = X963KDF(hash_of(name), size + 16, point).derive(own.exchange(ec.ECDH(), other))
            return AESGCM(derived[:size]), derived[size:] if "VariableIV" in name else bytes(16)

        pkcs1 = lambda key: key.public_bytes(forms.Encoding.DER, forms.PublicFormat.PKCS1)

        def encrypt(name, der, data, _):
            key = public(der)
            if name.startswith("ecies"):
                sender = ec.generate_private_key(key.curve)
                point = sender.public_key().public_bytes(forms.Encoding.X962, forms.PublicFormat.UncompressedPoint)
                cipher, iv = ecies(name, sender, key, point)
                return point + cipher.encrypt(iv, data, None)
            if name.endswith("Raw"): return raw_rsa(key, data)
            if "AESGCM" not in name: return key.encrypt(data, rsa_padding(name))
            secret = os.urandom(32 if key.key_size >= 4096 else 16)
            return key.encrypt(secret, rsa_padding(name)) + AESGCM(secret).encrypt(bytes(16), data, pkcs1(key))

        def decrypt(name, der, data, _):
            key = private(der)
            if name.startswith("ecies"):
                point = data[:1 + 2 * width(key)]
                cipher, iv = ecies(name, key, ec.EllipticCurvePublicKey.from_encoded_point(key.curve, point), point)
                return cipher.decrypt(iv, data[len(point):], None)
            if name.endswith("Raw"): return raw_rsa(key, data)
            if "AESGCM" not in name: return key.decrypt(data, rsa_padding(name))
            secret = key.decrypt(data[:width(key)], rsa_padding(name))
            assert len(secret) == (32 if key.key_size >= 4096 else 16)
            return AESGCM(secret).decrypt(bytes(16), data[width(key):], pkcs1(key.public_key()))

        def agree(name, der, other, info):
            if name == "x25519": return private(der).exchange(public(other))
            secret = private(der).exchange(ec.ECDH(), public(other))
            return X963KDF(hash_of(name), \#(derivedSize), info).derive(secret) if "X963" in name else secret

        def answer(request):
            print(request["operation"], request["algorithm"], file=sys.stderr)
            arguments = [base64.b64decode(request[name]) for name in ("key", "input", "extra")]
            return base64.b64encode(globals()[request["operation"]](request["algorithm"], *arguments)).decode()

        json.dump([answer(request) for request in json.load(sys.stdin)], sys.stdout)
        """#
}
