import Foundation
import Harness
import TestSupport
import Testing

/// What a token offers beyond making P-256 and RSA keys.
@Suite(.blocking) struct TokenKeyTests {
    @Test("An Ed25519 key on the token makes signatures that OpenSSL accepts, and is gone when it is deleted")
    func ed25519() throws {
        let user = try Workspace()
        let verdict = try user.run(
            """
            keyhold key create release --type ed25519
            keyhold sign --key release file -o file.sig
            keyhold key public release -o public.pem
            openssl pkeyutl -verify -pubin -inkey public.pem -rawin -in file -sigfile file.sig
            """)
        #expect(verdict == "Signature Verified Successfully\n")
        try user.expectFailure("keyhold key export release", status: 9, saying: "never leave")
        try user.run("keyhold key delete release --yes")
        #expect(try !user.run("\(pkcs11Tool) --list-objects").contains("release"))
    }

    @Test(
        "A key that was made offline signs from the token, and is shown as imported",
        arguments: ["ec -pkeyopt group:P-256", "ec -pkeyopt group:P-521", "rsa"])
    func importing(algorithm: String) throws {
        let user = try Workspace()
        try user.run(
            """
            openssl genpkey -algorithm \(algorithm) -out offline.pem
            openssl pkey -in offline.pem -pubout -out public.pem
            keyhold key import release offline.pem --to-token
            """)
        let sha256 = algorithm == "rsa" ? "" : "--algorithm ecdsaSignatureMessageX962SHA256"
        try user.expectSigns("release", options: sha256)
        try user.expectFailure("keyhold key export release", status: 9, saying: "never leave")
        try user.expectFailure(
            "keyhold key import again offline.pem --to-token", status: 4, saying: "on the token already")
        try user.run("keyhold key rotate release")
        #expect(try user.listed("origin", by: "keyhold key list") == ["imported", "generated"])
    }

    @Test("An imported Ed25519 key makes the very signature that OpenSSL makes with its file")
    func importingEd25519() throws {
        try Workspace().run(
            """
            openssl genpkey -algorithm ed25519 -out offline.pem
            keyhold key import release offline.pem --to-token
            keyhold sign --key release file -o file.sig
            openssl pkeyutl -sign -inkey offline.pem -rawin -in file | cmp - file.sig
            """)
    }

    @Test("Options for a token key are refused on an import into the store")
    func importingWithoutToken() throws {
        try Workspace().expectFailure("keyhold key import release file --touch", status: 2, saying: "--to-token")
    }

    @Test("The test of a token leaves it as it was, and does not name it")
    func testing() throws {
        let user = try Workspace.withKey()
        let before = try user.run("\(pkcs11Tool) --list-objects")
        try user.expectFailure("keyhold token test", status: 2, saying: "--yes")
        let report = try user.run("keyhold token test --yes --json")
        let checks = try #require((json(report) as? [String: Any])?["checks"] as? [[String: Any]])
        let results = Dictionary(uniqueKeysWithValues: checks.map { ($0["check"] as? String, $0["result"] as? String) })
        for check in ["p256: sign", "p256: agree", "ed25519: sign", "x25519: agree", "rsa2048: sign", "p256: import"] {
            #expect(results[check] == "works", "\(check)")
        }
        #expect(results["p256: attest"] == "unsupported")
        let serial = try #require(user.object("keyhold token show --json")["serial"] as? String)
        #expect(!report.contains(serial) && !report.contains(Workspace.pin))
        #expect(
            try user.run("\(pkcs11Tool) --list-objects").split(separator: "\n").sorted()
                == before.split(separator: "\n").sorted())
    }

    @Test("A key that has been given to another keychain to unlock it cannot be deleted")
    func givenUnlockKey() throws {
        let user = try Workspace.withSharedSoftHSM()
        try user.run(
            """
            uri="pkcs11:token=shared?module-path=$MODULE"
            keyhold init --token "$uri" --new-token --so-pin-file so.pin
            keyhold key create tls --type rsa2048
            keyhold init --home second --token "$uri" --unlock-key pkcs11:object=tls
            """)
        try user.expectFailure("keyhold key delete tls --yes", status: 9, saying: "reserved")
        try user.run("keyhold secret list --home second")
    }

    @Test("A keychain opens after its module has been upgraded", arguments: ["libsofthsm2.so", "libsofthsm2.so.2.6.1"])
    func upgradingTheModule(named name: String) throws {
        let user = try Workspace.withSharedSoftHSM()
        try user.run(
            """
            mkdir lib; cp "$MODULE" lib/libsofthsm2.so.2.6.1; ln -s libsofthsm2.so.2.6.1 lib/libsofthsm2.so
            keyhold init --token "pkcs11:token=shared?module-path=$PWD/lib/\(name)" --new-token --so-pin-file so.pin
            mv lib/libsofthsm2.so.2.6.1 lib/libsofthsm2.so.2.7.0; ln -sf libsofthsm2.so.2.7.0 lib/libsofthsm2.so
            keyhold key create release
            """)
    }
}
