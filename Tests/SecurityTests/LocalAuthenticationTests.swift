import Foundation
import Harness
import Keyhold
import KeyholdSecurity
import KeyholdTesting
import Testing

private func failure(of context: LAContext, _ policy: LAPolicy = .deviceOwnerAuthentication) async -> LAError.Code? {
    do {
        #expect(try await context.evaluatePolicy(policy, localizedReason: "Sign in"))
        return nil
    } catch {
        return (error as? LAError)?.code ?? .userFallback
    }
}

private func storeGuarded(_ flags: SecAccessControlCreateFlags = .userPresence) throws {
    try store(password("ada") + [kSecValueData: message, kSecAttrAccessControl: control(flags)])
}

private func read(with context: LAContext, _ more: Entries = [:]) -> OSStatus {
    probe(password("ada") + [kSecReturnData: true, kSecUseAuthenticationContext: context] + more)
}

@Suite(.alsoThroughDaemon) struct LocalAuthenticationTests {
    @Test("One evaluation serves every later use of its context, and of no other") func reuse() async throws {
        try await withAppleTestKeychain { test in
            try storeGuarded()
            _ = try enclaveKey(tag: "device", flags: .userPresence)
            let context = LAContext()
            #expect(context.canEvaluatePolicy(.deviceOwnerAuthentication, error: nil))
            #expect(await failure(of: context) == nil)

            context.interactionNotAllowed = true
            #expect(await failure(of: context) == nil)
            #expect(read(with: context) == errSecSuccess)
            #expect(read(with: context, [kSecUseAuthenticationUI: kSecUseAuthenticationUISkip]) == errSecSuccess)
            try check(update(password("ada") + [kSecUseAuthenticationContext: context], [kSecValueData: utf8("new")]))
            let found = try key([kSecUseAuthenticationContext: context])
            for _ in 0..<2 { #expect(try found.half.accepts(found.signed())) }
            let enclave = try SecureEnclave.P256.KeyAgreement.PrivateKey(
                accessControl: control(.userPresence), authenticationContext: context)
            _ = try enclave.sharedSecretFromKeyAgreement(with: enclave.publicKey)
            #expect(test.presence.requests.map(\.reason) == ["Sign in"])

            test.presence.answer = .cancel
            #expect(read(with: LAContext()) == errSecUserCanceled)
            try withAppleTestKeychain { _ in
                try storeGuarded()
                #expect(read(with: context) == errSecInteractionNotAllowed)
            }
            context.invalidate()
            #expect(read(with: context) == errSecInteractionNotAllowed)
            #expect(osStatus { try found.signed() } == errSecInteractionNotAllowed)
            #expect(await failure(of: context) == .invalidContext)
        }
    }

    @Test("A failed evaluation says why, and approves nothing") func failures() async throws {
        try await withAppleTestKeychain { test in
            try storeGuarded()
            let context = LAContext()
            test.presence.answer = .fail
            #expect(await failure(of: context) == .authenticationFailed)
            test.presence.answer = .cancel
            do {
                try await context.evaluatePolicy(.deviceOwnerAuthentication, localizedReason: "Sign in")
                Issue.record("the cancelled prompt passed")
            } catch LAError.userCancel {
                #expect(read(with: context) == errSecUserCanceled)
            }
            context.interactionNotAllowed = true
            #expect(await failure(of: context) == .notInteractive)

            var error: NSError?
            #expect(!context.canEvaluatePolicy(.deviceOwnerAuthenticationWithBiometrics, error: &error))
            #expect(error?.domain == LAErrorDomain && error?.code == LAError.biometryNotAvailable.rawValue)
            #expect((error as? LAError)?.code == .biometryNotAvailable)
            #expect(context.biometryType == .none)
            #expect(await failure(of: context, .deviceOwnerAuthenticationWithBiometrics) == .biometryNotAvailable)
        }
        #expect(await failure(of: LAContext()) == .passcodeNotSet)
    }

    @Test("A biometric sign-in reads its item in the reply") func callback() async throws {
        var options = Keychain.Options()
        options.treatsBiometryAsPresence = true
        try await withAppleTestKeychain(options: options) { test in
            try storeGuarded(.biometryCurrentSet)
            let context = LAContext()
            context.localizedFallbackTitle = ""
            #expect(context.canEvaluatePolicy(.deviceOwnerAuthenticationWithBiometrics, error: nil))
            #expect(context.biometryType == .touchID)
            let status = await withCheckedContinuation { continuation in
                context.evaluatePolicy(.deviceOwnerAuthenticationWithBiometrics, localizedReason: "Sign in") {
                    success, error in
                    continuation.resume(returning: success && error == nil ? read(with: context) : errSecAuthFailed)
                }
            }
            #expect(status == errSecSuccess && test.presence.requests.count == 1)
        }
    }

    @Test("No approval stands in for a touch") func touch() async throws {
        let faults = try TokenFaults.yubiKey()
        let test = try TestKeychain(faults: faults)
        defer { test.remove() }
        var options = KeyOptions(accessControl: AccessControl(requiring: .userPresence))
        (options.requiresTouch, options.accessGroup) = (true, AppleKeychain.defaultAccessGroup)
        _ = try await test.keychain.createKey(options: options)
        try await AppleKeychain.using(test.keychain) {
            let context = LAContext()
            #expect(await failure(of: context) == nil)
            let found = try key([kSecUseAuthenticationContext: context])
            #expect(try found.half.accepts(found.signed()))
            #expect(test.presence.requests.last?.needsTouch == true)
            context.interactionNotAllowed = true
            #expect(osStatus { try found.signed() } == errSecInteractionNotAllowed)
        }
    }

    @Test("An approval ends when the daemon locks", .directOnly(because: "it starts a daemon itself"))
    func daemonLock() async throws {
        let test = try TestKeychain.withDaemon()
        defer { test.remove() }
        try await AppleKeychain.using(test.keychain) {
            try storeGuarded()
            let context = LAContext()
            #expect(await failure(of: context) == nil)
            let daemon = try DaemonControl(at: DaemonAddress(path: #require(test.daemonSocket)))
            try daemon.lock()
            try daemon.unlock(pin: .value(test.pin), for: nil)
            context.interactionNotAllowed = true
            #expect(read(with: context) == errSecInteractionNotAllowed)
            context.interactionNotAllowed = false
            #expect(await failure(of: context) == nil)
            #expect(read(with: context) == errSecSuccess && test.presence.requests.count == 2)
        }
    }

    @Test("A read-only keychain evaluates once it has a presence key", .directOnly(because: "a daemon makes the key"))
    func readOnly() async throws {
        try await withAppleTestKeychain { test in
            var options = Keychain.Options()
            options.isReadOnly = true
            let reader = try test.reopen(options: options)
            #expect(try await AppleKeychain.using(reader) { await failure(of: LAContext()) } == .systemCancel)
            try storeGuarded()
            #expect(try await AppleKeychain.using(reader) { await failure(of: LAContext()) } == nil)
        }
    }

    @Test("The PIN of an approval is tried once after it has been changed", .directOnly(because: "it changes the PIN"))
    func changedPIN() async throws {
        try await withAppleTestKeychain { test in
            _ = try enclaveKey(tag: "device", flags: .userPresence)
            let context = LAContext()
            #expect(await failure(of: context) == nil)
            let found = try key([kSecUseAuthenticationContext: context])
            try await test.keychain.changePIN(to: .value("pear orchard forty-two"))
            test.presence.answer = .cancel
            #expect(osStatus { try found.signed() } == errSecAuthFailed)
            #expect(osStatus { try found.signed() } == errSecUserCanceled)
        }
    }
}
