import Foundation
import Harness
import Keyhold
import KeyholdTesting
import TestSupport
import Testing

@Suite(.blocking) struct SafeDefaultTests {
    @Test(
        "Only a certificate that names a host serves TLS",
        arguments: [
            ("ada@example.com", false), ("spiffe://example.com/api", false), ("example.com", true), ("192.0.2.1", true),
        ])
    func serverPurpose(name: String, serves: Bool) throws {
        let script = """
            keyhold key create a
            keyhold cert self-sign --key a --subject CN=bank.example.com --san \(name) | openssl x509 -noout -ext extendedKeyUsage
            """
        let usage = try Workspace(sharing: TestKeychain()).attempt(script).text
        #expect(usage.contains("Client"))
        #expect(usage.contains("Server") == serves)
    }

    @Test("A weak key is no authority") func weakAuthority() throws {
        let script =
            "openssl genrsa 1024 | keyhold key import old; keyhold cert self-sign --key old --subject CN=root --ca"
        let refused = try Workspace(sharing: TestKeychain()).attempt(script)
        #expect(refused.status == 9 && refused.errors.contains("too weak"))
    }

    @Test("Wrapped base64 is not imported as two secrets", arguments: ["Xk3abcQw9z==", "Xk3abcQw9zA="])
    func wrappedValue(tail: String) throws {
        let test = try TestKeychain()
        let script =
            "printf 'KEY=%s\\n%s\\n' \(String(repeating: "Ab3d", count: 16)) \(tail) > .env; keyhold secret import .env"
        let refused = try Workspace(sharing: test).attempt(script)
        #expect(refused.status == 2 && refused.errors.contains("line 2") && !refused.errors.contains("Xk3"))
        #expect(try test.keychain.count(.genericPasswords) == 0)
    }

    @Test("An identity's guard is not dropped because its key is stored already") func identityGuard() throws {
        let test = try TestKeychain()
        var key = try test.keychain.createKey(named: "a", in: .store)
        let pem = try Workspace(sharing: test).attempt("keyhold cert self-sign --key a --subject CN=a").output
        key.accessControl = AccessControl(requiring: .userPresence)
        let identity = try Identity(certificate: X509Certificate(importing: pem), privateKey: key)
        let error = #expect(throws: KeychainError.self) { try test.keychain.add(identity) }
        #expect(error?.code == .unsupported)
    }
}
