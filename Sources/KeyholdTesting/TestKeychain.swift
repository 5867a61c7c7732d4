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

    /// Lets Keyhold's own tests run a second time, unchanged, through a daemon.
    @TaskLocal package static var alwaysUsesDaemon: Bool = false

    private let daemon: TestDaemon?
    private let directory: TemporaryDirectory
    private let tokenConfigurationPath: String
    private let faults: TokenFaults?

    /// Makes the token and the keychain.
    ///
    /// With `faults`, the token misbehaves on their orders within this process. It then reports another model, so
    /// Keyhold treats it as a device whose PIN can lock. An imitated YubiKey gets its management key, unless `options`
    /// supply one.
    public init(faults: TokenFaults? = nil, options: Keychain.Options = Keychain.Options()) throws {
        try self.init(faults: faults, options: options, withDaemon: Self.alwaysUsesDaemon)
    }

    /// Makes the token and the keychain, and starts a daemon for it on a private socket.
    ///
    /// ``keychain`` and ``reopen(options:)`` are then connected to that daemon, and so is a child process that gets
    /// ``environment``. The daemon runs in this process, and never shows a prompt.
    public static func withDaemon(faults: TokenFaults? = nil, options: Keychain.Options = Keychain.Options()) throws
        -> TestKeychain
    {
        try TestKeychain(faults: faults, options: options, withDaemon: true)
    }

    private init(faults: TokenFaults?, options: Keychain.Options, withDaemon: Bool) throws {
        self.faults = faults
        directory = try TemporaryDirectory()
        pin = Secret(try Randomness.bytes(count: faults?.isYubiKey == true ? 4 : 16).hex)
        presence = ScriptedPresence(pin: pin)
        let privateToken = try Home(directory.path).privateToken
        tokenConfigurationPath = privateToken.configurationPath
        try faults?.wrap(privateToken)
        let options = presence.answering(options).managing(faults)
        var makersOptions = withDaemon ? options.ofDaemon : options
        makersOptions.managementKey = options.managementKey
        let made = try Keychain.create(home: directory.path, pin: .value(pin), options: makersOptions)
        daemon = withDaemon ? try TestDaemon(home: directory.path, pin: pin, options: options.ofDaemon) : nil
        keychain = try daemon.map { try Keychain.connect(to: $0.socket, options: options) } ?? made
        keychain.keep(daemon, directory, faults)
    }

    static func make(faults: TokenFaults? = nil, options: Keychain.Options) async throws -> TestKeychain {
        try await WorkerPool.general.run(.awaitOutcome) { [withDaemon = alwaysUsesDaemon] in
            try TestKeychain(faults: faults, options: options, withDaemon: withDaemon)
        }
    }

    /// The keychain's directory.
    public var home: String { directory.path }

    /// Where the daemon listens, if the keychain has one.
    public var daemonSocket: String? { daemon?.socket }

    /// The variables with which a child process finds this keychain, or with other PKCS#11 tools its token.
    public var environment: [String: String] {
        [
            "KEYHOLD_HOME": home, "KEYHOLD_PIN": pin.revealString() ?? "",
            "SOFTHSM2_CONF": tokenConfigurationPath, "KEYHOLD_DAEMON": daemonSocket ?? DaemonAddress.forbidding,
        ]
    }

    /// Opens the keychain another time, as a later run of the program would.
    public func reopen(options: Keychain.Options = Keychain.Options()) throws -> Keychain {
        let options = presence.answering(options).managing(faults)
        let reopened =
            try daemon.map { try Keychain.connect(to: $0.socket, options: options) }
            ?? Keychain.open(home: home, pin: .value(pin), options: options)
        reopened.keep(daemon, directory, faults)
        return reopened
    }

    /// Closes the keychain and deletes it, token and all.
    public func remove() {
        faults?.resume()
        keychain.close()
        daemon?.stop()
        directory.remove()
    }
}

extension Keychain.Options {
    /// Those that concern the token. The others are each client's own.
    fileprivate var ofDaemon: Keychain.Options {
        var options = Keychain.Options()
        (options.reconnectTimeout, options.maximumSessions) = (reconnectTimeout, maximumSessions)
        return options
    }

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
    let test = try await TestKeychain.make(faults: faults, options: options)
    defer { test.remove() }
    return try await body(test.keychain)
}
