import Foundation
import Harness
import Keyhold
import Testing

@Suite(.blocking) struct EncryptionTests {
    @Test(
        "What is encrypted to a public key file is decrypted by its token key", arguments: ["p256", "p521", "rsa2048"])
    func byDefault(type: String) throws {
        let user = try Workspace()
        try user.run(
            """
            keyhold key create k --type $1 --usage decrypt; keyhold key public k -o public.pem
            head -c 300000 /dev/urandom > large
            KEYHOLD_PIN= keyhold encrypt --home nowhere --public-key public.pem < large > sealed
            keyhold decrypt --key k sealed -o opened; cmp large opened; test "$(stat -c %a opened)" = 600
            """, type)
        try user.expectFailure("head -c -1 sealed | keyhold decrypt --key k", status: 1, saying: "cannot be decrypted")
        try user.expectFailure("keyhold sign --key k file", status: 9, saying: "sign")
    }

    @Test("A token key decrypts each RSA padding from OpenSSL, and OpenSSL ours") func rsaPaddings() throws {
        let user = try Workspace()
        try user.run(
            """
            keyhold key create k --type rsa2048; keyhold key public k -o public.pem
            openssl genrsa -out other.pem; head -c 246 /dev/zero | cat - file > block
            """)
        for name in Self.names(with: "rsaEncryption").filter({ !$0.hasSuffix("AESGCM") }) {
            let hash = name.firstMatch(of: /SHA\d+/).map { $0.0.lowercased() }
            let isRaw = name.hasSuffix("Raw")
            let padding = hash.map { "oaep -pkeyopt rsa_oaep_md:\($0)" } ?? (isRaw ? "none" : "pkcs1")
            try user.run(
                """
                openssl pkeyutl -encrypt -pubin -inkey public.pem -pkeyopt rsa_padding_mode:$2 -in $3 |
                    keyhold decrypt --key k --algorithm $1 | cmp - $3
                keyhold encrypt --public-key other.pem --algorithm $1 $3 |
                    openssl pkeyutl -decrypt -inkey other.pem -pkeyopt rsa_padding_mode:$2 | cmp - $3
                """, name, padding, isRaw ? "block" : "file")
        }
        try user.expectFailure("keyhold encrypt -k k --algorithm rsaEncryptionPKCS1 block", status: 2, saying: "245")
    }

    @Test(
        "Python's cryptography opens every hybrid scheme, which the openssl program cannot",
        arguments: [("p256", "eciesEncryption"), ("rsa2048", "rsaEncryption")])
    func hybridSchemes(type: String, family: String) throws {
        let user = try Workspace()
        let names = Self.names(with: family).filter { $0.hasSuffix("AESGCM") }
        try user.write(Self.opener, to: "open.py")
        let output = try user.run(
            """
            keyhold key create k --type $1 --exportable; keyhold key export k -o k.pem
            for name in $2; do
                keyhold encrypt --key k --algorithm $name file -o $name
                keyhold decrypt --key k --algorithm $name $name | cmp - file
            done
            python3 open.py $2
            """, type, names.joined(separator: " "))
        #expect(names.count >= 5)
        #expect(output == String(repeating: "a release\n", count: names.count))
    }

    @Test("Nothing is encrypted to a key that could never decrypt it") func signingKey() throws {
        try Workspace().expectFailure(
            "keyhold key create k --usage sign; keyhold encrypt --key k file", status: 9, saying: "could not decrypt")
    }

    private static func names(with prefix: String) -> [String] {
        KeyAlgorithm.allCases.map(\.name).filter { $0.hasPrefix(prefix) }
    }

    private static let opener = #"""
        import re, sys
        from cryptography.hazmat.primitives import hashes, serialization as forms
        from cryptography.hazmat.primitives.asymmetric import ec, padding
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        from cryptography.hazmat.primitives.kdf.x963kdf import X963KDF

        key = forms.load_pem_private_key(open("k.pem", "rb").read(), None)
        for name in sys.argv[1:]:
            sealed, hash = open(name, "rb").read(), getattr(hashes, re.search(r"SHA\d+", name)[0])()
            if name.startswith("ecies"):
                point, body, header = sealed[:65], sealed[65:], None
                shared = key.exchange(ec.ECDH(), ec.EllipticCurvePublicKey.from_encoded_point(key.curve, point))
                derived = X963KDF(hash, 32, point).derive(shared)
                secret, nonce = derived[:16], derived[16:] if "VariableIV" in name else bytes(16)
            else:
                secret = key.decrypt(sealed[:256], padding.OAEP(padding.MGF1(hash), hash, None))
                nonce, body = bytes(16), sealed[256:]
                header = key.public_key().public_bytes(forms.Encoding.DER, forms.PublicFormat.PKCS1)
            sys.stdout.buffer.write(AESGCM(secret).decrypt(nonce, body, header))
        """#
}
