// swift-format-ignore-file: AlwaysUseLowerCamelCase

import KeyholdSecurity
import Testing

// What a program may have written for itself before these names were Keyhold's.
private enum LAPolicy { case deviceOwnerAuthentication }

private struct SecPolicy { let host: String? }

private func SecPolicyCreateSSL(_ server: Bool, _ hostname: CFString?) -> SecPolicy {
    SecPolicy(host: hostname.map { $0 as String })
}

extension LAContext {
    fileprivate func canEvaluatePolicy(_ policy: LAPolicy, error: UnsafeMutablePointer<NSError?>?) -> Bool { true }
    fileprivate func evaluatePolicy(_ policy: LAPolicy, localizedReason: String) async throws -> Bool { true }
}

@Suite struct OwnNamesTests {
    @Test("A program's own stand-ins keep their calls") func standIns() async throws {
        let context = LAContext()
        context.invalidate()
        #expect(context.canEvaluatePolicy(.deviceOwnerAuthentication, error: nil))
        #expect(try await context.evaluatePolicy(.deviceOwnerAuthentication, localizedReason: "Sign in"))
        let policy = SecPolicyCreateSSL(true, "api.example")
        #expect(policy.host == "api.example")
    }
}
