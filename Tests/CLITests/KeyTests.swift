import Foundation
import Harness
import Testing

@Suite(.blocking) struct KeyTests {
    @Test("Token keys and stored keys are listed together, and filtered") func listing() throws {
        let user = try Workspace()
        try user.run(
            """
            keyhold key create a --tag web --label Alpha --accessible after-first-unlock
            keyhold key create b --tag web --type p384 --exportable
            keyhold key create a --group staff --presence
            """)
        for (filter, names) in [
            ("", ["a", "b", "a"]), ("--tag web", ["a", "b"]), ("--location store", ["b"]), ("--type P384", ["b"]),
            ("--label Alpha", ["a"]), ("--group staff", ["a"]), ("--tag none", []),
        ] {
            #expect(try user.listed("name", by: "keyhold key list \(filter)") == names, "\(filter)")
        }
        #expect(try user.object("keyhold key show a --json")["accessible"] as? String == "after-first-unlock")
        #expect(
            try user.object("keyhold key show a --group staff --json")["requires"] as? [String] == ["user-presence"])
        try user.run("keyhold key public a --group staff -o public.pem")
        try user.expectSigns("a", options: "--group staff")
        try user.expectFailure("keyhold key show b --group staff", status: 3, saying: "no key named")
    }

    @Test("A deleted key is gone from the token, and deleting needs a yes") func deleting() throws {
        let user = try Workspace.withKey()
        try user.expectFailure("keyhold key delete release", status: 2, saying: "--yes")
        try user.expectSigns("release")
        #expect(try user.run("keyhold key delete release --yes; \(pkcs11Tool) --list-objects --type privkey") == "")
        #expect(try user.listed("name", by: "keyhold key list") == [])
    }

    @Test("A bare name verifies, decrypts and deletes with every version, and signs with the newest") func versions()
        throws
    {
        let user = try Workspace.withKey()
        try user.run(
            """
            keyhold sign --key release file -o old.sig; keyhold encrypt --key release file -o sealed
            keyhold key rotate release; keyhold key public release@1 | cmp - public.pem
            keyhold verify --key release --signature old.sig file; keyhold decrypt --key release sealed | cmp - file
            keyhold key public release@2 -o public.pem
            """)
        try user.expectSigns("release")
        try user.expectFailure("keyhold verify --key release@2 --signature old.sig file", status: 1, saying: "match")
        #expect(try (user.object("keyhold key delete release --yes --json")["keys"] as? [Any])?.count == 2)
    }

    @Test(
        "Each format of a key is byte for byte what OpenSSL writes",
        arguments: [
            (
                "EC -pkeyopt ec_paramgen_curve:P-256",
                [
                    "export k --format sec1-pem": "openssl ec -in k.pem",
                    "export k --format sec1-der": "openssl ec -in k.pem -outform der",
                    "export k --format x963": "point; openssl ec -in k.pem -outform der | tail -c +8 | head -c 32",
                    "public k --format x963": "point", "public k --format raw": "point",
                ]
            ),
            (
                "RSA",
                [
                    "export k --format pkcs1-pem": "openssl rsa -in k.pem -traditional",
                    "export k --format pkcs1-der": "openssl rsa -in k.pem -traditional -outform der",
                    "export k --format raw": "openssl rsa -in k.pem -traditional -outform der",
                    "public k --format pkcs1-pem": "openssl rsa -in k.pem -RSAPublicKey_out",
                    "public k --format pkcs1-der": "openssl rsa -in k.pem -RSAPublicKey_out -outform der",
                ]
            ),
            ("ED25519", ["export k --format raw": "openssl pkey -in k.pem -outform der | tail -c 32"]),
            ("X25519", ["public k --format raw": "openssl pkey -in k.pem -pubout -outform der | tail -c 32"]),
        ])
    func formats(algorithm: String, own: [String: String]) throws {
        let user = try Workspace()
        try user.run("openssl genpkey -algorithm $1 -out k.pem; keyhold key import k k.pem", algorithm)
        let common = [
            "export k": "cat k.pem", "export k --format der": "openssl pkcs8 -topk8 -nocrypt -in k.pem -outform der",
            "public k": "openssl pkey -in k.pem -pubout",
            "public k --format der": "openssl pkey -in k.pem -pubout -outform der",
        ]
        for (ours, theirs) in own.merging(common, uniquingKeysWith: { $1 }) {
            try user.run(
                """
                point() { openssl pkey -in k.pem -pubout -outform der | tail -c 65; }
                keyhold key \(ours) | cmp - <(\(theirs))
                """)
        }
    }

    @Test(
        "key import recognizes the format by itself",
        arguments: [
            "openssl ec -in k.pem -outform der", "openssl ec -in k.pem -text | sed 's/$/\\r/'",
            "openssl pkcs8 -topk8 -in k.pem -passout file:phrase", "cat cert.pem k.pem | iconv -t UTF-16",
            "openssl pkcs12 -export -inkey k.pem -in cert.pem -passout file:phrase",
        ])
    func importing(convert: String) throws {
        let user = try Workspace()
        try user.run(
            """
            echo 'open sesame' > phrase; \(CertificateTests.make("k.pem", "cert.pem"))
            openssl pkey -in k.pem -pubout -out public.pem
            \(convert) | keyhold key import k --passphrase-file phrase
            """)
        try user.expectSigns("k")
    }

    @Test("An exported key never gets the keychain's own passphrase") func exportFromPassphraseKeychain() throws {
        let user = try Workspace(initialized: false)
        try user.run(
            """
            echo 'the passphrase of the keychain' > own; echo 'open sesame' > phrase
            keyhold init --use-passphrase --passphrase-file own; keyhold key create k --exportable --passphrase-file own
            keyhold key export k --passphrase-file own --file-passphrase-file phrase | openssl pkey -passin file:phrase
            """)
        try user.expectFailure(
            "keyhold key export k --encrypt --passphrase-file own", status: 5, saying: "--file-passphrase-file")
    }

    @Test("A passphrase protects an exported key") func encryptedExport() throws {
        let user = try Workspace()
        try user.run(
            """
            echo 'open sesame' > phrase; head -c 32 /dev/urandom > seed; keyhold key import k seed --raw ed25519
            keyhold key export k --passphrase-file phrase -o k.pem; test "$(stat -c %a k.pem)" = 600
            grep 'BEGIN ENCRYPTED' k.pem; openssl pkey -in k.pem -passin file:phrase -outform der | tail -c 32 | cmp - seed
            """)
        try user.expectFailure("keyhold key import l k.pem --passphrase-file file", status: 5, saying: "passphrase")
        try user.expectFailure("keyhold key export k --encrypt", status: 5, saying: "no passphrase")
        try user.expectFailure("keyhold key export k --file-passphrase-file phrase -o phrase", status: 2, saying: "own")
        try user.expectFailure("keyhold key public k | keyhold key import l", status: 2, saying: "private key")
    }
}
