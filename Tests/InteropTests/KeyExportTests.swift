import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

@Suite(.blocking) struct KeyExportTests {
    @Test("OpenSSH signs with an exported key, which imports again unchanged", arguments: keyTypes)
    func openSSH(type: String) throws {
        try Workspace.withKeyTools().run(
            #"""
            keyhold key create k --type $1 --exportable; keyhold key export k -o k.key; keyhold key public k --format ssh > k.pub
            keyhold key export k --format ssh -o id; ssh-keygen -y -f id | cmp - k.pub
            ssh-keygen -Y sign -f id -n file phrase; echo "ada $(< k.pub)" > signers
            ssh-keygen -Y verify -f signers -I ada -n file -s phrase.sig < phrase
            keyhold key import plain id; same plain k.key
            keyhold key export k --format ssh --encrypt --file-passphrase-file phrase -o locked
            fails 255 'incorrect passphrase' ssh-keygen -y -P '' -f locked; ssh-keygen -y -P 'open sesame' -f locked | cmp - k.pub
            keyhold key import locked locked --file-passphrase-file phrase; same locked k.key
            """#, type)
    }

    @Test("Python reads an exported JWK, which imports again unchanged", arguments: keyTypes + ["x25519"])
    func webKey(type: String) throws {
        try Workspace.withKeyTools().run(
            #"""
            keyhold key create k --type $1 --exportable; keyhold key export k -o k.key; keyhold key export k --format jwk -o k.jwk
            keyhold key import again k.jwk; same again k.key
            /usr/bin/python3 - <<'END' | openssl pkey | cmp - k.key
            import json, jwt
            from cryptography.hazmat.primitives import serialization as s
            from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
            jwk = json.load(open("k.jwk"))
            if jwk.get("crv") == "X25519":
                key = X25519PrivateKey.from_private_bytes(jwt.utils.base64url_decode(jwk["d"]))
            else:
                key = jwt.PyJWK(jwk).key
            print(key.private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption()).decode(), end="")
            END
            """#, type)
    }

    @Test("OpenSSL and keytool read an identity and its chain, which import again", arguments: keyTypes + ["x25519"])
    func archive(type: String) throws {
        let output = try Workspace.withKeyTools().run(
            #"""
            certify root; certify middle -CA root.crt -CAkey root.key; certify other
            keyhold key create k --type $1 --exportable; keyhold key export k -o k.key; keyhold key public k -o k.pub
            openssl req -new -key other.key -subj /CN=leaf | openssl x509 -req -force_pubkey k.pub -CA middle.crt -CAkey middle.key -out k.crt
            cat root.crt other.crt k.crt middle.crt | keyhold cert import
            keyhold key export k --format pkcs12 --file-passphrase-file phrase -o k.p12; stat -c %a k.p12
            openssl pkcs12 -in k.p12 -passin file:phrase -nodes | sed -n '/^-----BEGIN/,/^-----END/p' | cmp - <(cat k.crt middle.crt root.crt k.key)
            java -list -rfc -keystore k.p12 -alias k | tr -d '\r' | sed -n '/^-----BEGIN/,/^-----END/p' | cmp - <(cat k.crt middle.crt root.crt)
            keyhold key import k k.p12 --file-passphrase-file phrase --group new; stored
            keyhold key export k --group new | cmp - k.key; keyhold cert export k --group new | cmp - k.crt
            """#, type)
        #expect(output == "600\n2 7\n")
    }

    @Test("An export that would lose its passphrase or a part of its key is refused") func refusals() throws {
        try Workspace.withKeyTools().run(
            #"""
            keyhold key create k --exportable; keyhold key create x --type x25519 --exportable; keyhold key create token
            fails 9 'with a passphrase' keyhold key export k --format jwk --encrypt
            fails 9 'SSH has no' keyhold key export x --format ssh
            fails 3 'takes a certificate' keyhold key export k --format pkcs12 --file-passphrase-file phrase
            keyhold cert self-sign --key k --subject CN=k | keyhold cert import
            fails 5 'no passphrase' keyhold key export k --format pkcs12
            fails 9 not-exportable keyhold key export token --format pkcs12
            printf 'two\nlines' > lines; fails 2 'one line' keyhold key export k --format ssh --file-passphrase-file lines
            openssl genrsa -primes 3 2048 | keyhold key import three
            for format in ssh jwk; do fails 9 'two primes' keyhold key export three --format $format; done
            """#)
    }

    @Test("The library gives every identity of a file, and writes one with its stored issuers") func library()
        async throws
    {
        let user = try Workspace.withKeyTools()
        try user.run(
            """
            certify root; certify a -CA root.crt -CAkey root.key -set_serial 1; certify b -CA root.crt -CAkey root.key -set_serial 1
            cat a.key b.key root.crt b.crt a.crt > both; keyhold cert import root.crt
            """)
        let (file, keychain) = try (user.read("both"), user.keychain)
        expectFailure(.invalidInput, "2 different private keys") { try Identity(importing: file) }
        let identities = try await Identity.all(in: file, passphrase: .value("unused"))
        #expect(identities.map(\.certificate.subjectName) == ["CN=a", "CN=b"])
        #expect(try PrivateKey.all(in: file).map(\.publicKey) == identities.map(\.privateKey.publicKey))
        let stored = try await keychain.add(identities[0])
        expectFailure(.duplicateItem, "issuer and serial number") { try keychain.add(identities[1]) }
        #expect(try await keychain.count(.privateKeys) == 1)

        let archive = try await stored.exportPKCS12(
            issuers: keychain.issuers(of: stored.certificate), passphrase: "pear")
        let chain = try await X509Certificate.all(in: archive, passphrase: .value("pear"))
        #expect(chain.map(\.subjectName) == ["CN=a", "CN=root"])
        #expect(try await PublicKey(importing: archive, passphrase: .value("pear")) == stored.privateKey.publicKey)
    }
}
