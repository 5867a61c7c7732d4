import Keyhold
import KeyholdPKCS11

/// A keychain on a SoftHSM token of its own, in a temporary directory, for one test.
///
/// Any number can exist at once. None needs root, reads the `KEYHOLD_` variables for its home or PIN, or touches the
/// user's tokens. The directory goes when ``remove()`` is called, or when this value and all that came from it are gone.
public struct TestKeychain: Sendable {
    /// The open keychain.
    public let keychain: Keychain
    /// The token's PIN, which is random.
    public let pin: Secret
    /// Answers the presence prompts of every keychain that this opens, unless its options have a prompt of their own.
    public let presence: ScriptedPresence
    private let directory: TemporaryDirectory
    private let faults: TokenFaults?

    /// Makes the token and the keychain.
    ///
    /// With `faults`, the token misbehaves on their orders within this process. It then reports another model, so
    /// Keyhold treats it as a device whose PIN can lock. An imitated YubiKey gets its management key, unless `options`
    /// supply one.
    public init(faults: TokenFaults? = nil, options: Keychain.Options = Keychain.Options()) throws {
        self.faults = faults
        directory = try TemporaryDirectory()
        pin = Secret(try Randomness.bytes(count: faults?.isYubiKey == true ? 4 : 16).hex)
        presence = ScriptedPresence(pin: pin)
        try faults?.wrap(Home(directory.path).privateToken)
        keychain = try Keychain.create(
            home: directory.path, pin: .value(pin), options: presence.answering(options).managing(faults))
        keepToken(for: keychain)
    }

    /// The keychain's directory.
    public var home: String { directory.path }

    /// The variables with which a child process finds this keychain, or with other PKCS#11 tools its token.
    public var environment: [String: String] {
        [
            "KEYHOLD_HOME": home, "KEYHOLD_PIN": pin.revealString() ?? "",
            "SOFTHSM2_CONF": keychain.core.home.privateToken.configurationPath,
        ]
    }

    /// Opens the keychain another time, as a later run of the program would.
    public func reopen(options: Keychain.Options = Keychain.Options()) throws -> Keychain {
        let reopened = try Keychain.open(
            home: home, pin: .value(pin), options: presence.answering(options).managing(faults))
        keepToken(for: reopened)
        return reopened
    }

    /// Closes the keychain and deletes it, token and all.
    public func remove() {
        faults?.resume()
        keychain.close()
        directory.remove()
    }

    private func keepToken(for keychain: Keychain) { keychain.core.attachments.withLock { $0 += [directory, faults] } }
}

extension Keychain.Options {
    fileprivate func managing(_ faults: TokenFaults?) -> Keychain.Options {
        guard faults?.isYubiKey == true else { return self }
        var options = self
        options.managementKey = .callback { [managementKey] in
            try managementKey.unattendedSecret(for: .managementKey) ?? TokenFaults.yubiKeyManagementKey
        }
        return options
    }
}

/// Gives `body` a keychain of its own on a throw-away token, and removes both afterwards.
public func withTestKeychain<Result>(
    faults: TokenFaults? = nil, options: Keychain.Options = Keychain.Options(), _ body: (Keychain) throws -> Result
) throws -> Result {
    let test = try TestKeychain(faults: faults, options: options)
    defer { test.remove() }
    return try body(test.keychain)
}

/// Gives `body` a keychain of its own on a throw-away token, and removes both afterwards.
public func withTestKeychain<Result>(
    faults: TokenFaults? = nil, options: Keychain.Options = Keychain.Options(),
    isolation: isolated (any Actor)? = #isolation,
    _ body: (Keychain) async throws -> Result
) async throws -> Result {
    let test = try await WorkerPool.general.run(.awaitOutcome) { try TestKeychain(faults: faults, options: options) }
    defer { test.remove() }
    return try await body(test.keychain)
}
