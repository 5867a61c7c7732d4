import Glibc
import KeyholdPKCS11
import KeyholdStore

extension Keychain {
    /// What a new keychain is made on.
    public struct Setup: Sendable {
        /// The `pkcs11:` URI of the token. With none, the keychain gets a SoftHSM token of its own in its home, which
        /// is software and only as strong as its PIN.
        public var token: String?
        /// The URI of an HMAC or RSA key on the token to unlock the store with, for tokens that cannot make one.
        public var unlockKey: String?
        /// Unlock the store with ``Keychain/Options/passphrase``, for tokens that can hold no unlock key.
        public var usesPassphrase: Bool = false
        /// First initialize a blank token under the label in ``token``, with ``Keychain/Options/managementKey`` as
        /// its security officer's PIN. A token that is initialized already is never touched.
        public var initializesToken: Bool = false
        /// The PIV slot for the unlock key on a YubiKey, such as `0x82`. By default it is the first free retired slot.
        public var pivSlot: UInt8?

        /// Describes a keychain on `token`.
        public init(token: String? = nil) { self.token = token }
    }

    /// Makes a keychain and opens it.
    ///
    /// - Parameters:
    ///   - home: The directory to make it in. By default `KEYHOLD_HOME`, or else `keyhold` in the XDG data directory.
    ///   - setup: The token, and how it unlocks the store.
    ///   - pin: The token's PIN, which a new token takes as its own.
    ///   - options: How the keychain behaves while it is open.
    /// - Returns: The open keychain.
    /// - Throws: `keychainExists` if the home holds a keychain or part of one. Nothing is ever overwritten.
    public static func create(
        home: String? = nil, setup: Setup = Setup(), pin: PINSource = .automatic, options: Options = Options()
    ) throws -> Keychain {
        let home = try Home(home)
        let creation = try KeychainCreation(home: home, setup: setup, options: options)
        let (login, credential, secret) = try creation.run(pin: pin)
        defer { login.close() }
        var options = options
        if case .passphrase(let passphrase) = secret { options.passphrase = .value(passphrase) }
        return try open(home: home.path, pin: PINSource(reusing: credential), options: options)
    }
}

/// Builds a home in an order that a crash cannot leave looking finished.
///
/// The settings are written under another name first, and renamed last. While that file is there, whatever lies beside
/// it has never been opened, and may be cleared away. Without it, nothing is ever removed.
package struct KeychainCreation {
    private let home: Home
    private let setup: Keychain.Setup
    private let options: Keychain.Options
    private let uri: TokenURI?
    private let unlockKeyURI: TokenURI?

    private var draftPath: String { "\(home.path)/settings.unfinished" }

    /// Fails for what can be known before anyone is asked for a PIN.
    package static func check(home: Home, setup: Keychain.Setup) throws {
        _ = try Self(home: home, setup: setup, options: Keychain.Options())
    }

    fileprivate init(home: Home, setup: Keychain.Setup, options: Keychain.Options) throws {
        self.home = home
        self.setup = setup
        self.options = options
        unlockKeyURI = try setup.unlockKey.map(TokenURI.init)
        uri = try setup.token.map(TokenURI.init) ?? unlockKeyURI?.filtered { ![.id, .object, .type].contains($0) }
        guard !(setup.usesPassphrase && setup.unlockKey != nil), !(setup.initializesToken && uri == nil) else {
            throw KeychainError(
                .invalidInput,
                setup.usesPassphrase
                    ? "a store is unlocked by a key or by a passphrase, not both" : "no token is named to initialize",
                nextStep: "leave one of the options out")
        }
        try requireUnused()
    }

    fileprivate func run(pin: PINSource) throws -> (TokenLogin, Credential?, SlotSecret) {
        // Asked first, so that a missing PIN leaves nothing behind.
        let newPIN = uri == nil || setup.initializesToken ? try pin.secret(for: .newPIN(uri: uri)) : nil
        try FileSystem.makeDirectory(home.path)
        if try FileSystem.entries(of: home.path).isEmpty { chmod(home.path, 0o700) }
        try home.requireTrustworthy()
        return try FileLock.holding(home.path, .exclusive) {
            try requireUnused()
            try clearUnfinished()
            try FileSystem.replace(draftPath, with: Bytes())
            do {
                return try build(pin: newPIN.map(PINSource.value) ?? pin, newPIN: newPIN)
            } catch {
                try? clearUnfinished()
                throw error
            }
        }
    }

    private func build(pin: PINSource, newPIN: Secret?) throws -> (TokenLogin, Credential?, SlotSecret) {
        if let newPIN {
            if let uri {
                try BlankToken.initialize(
                    uri, officerPIN: options.managementKey.secret(for: .managementKey), pin: newPIN)
            } else {
                try home.privateToken.create(pin: newPIN)
            }
        }
        var credential: Credential?
        let login = try TokenLogin(
            uri.map(TokenAddress.uri) ?? .privateSoftHSM(home.privateToken), policy: options.tokenPolicy(home: home)
        ) {
            let given = try pin.credential(for: $0, uri: uri)
            credential = given
            return given
        }
        let (unlock, secret) = try makeUnlock(on: login.token)
        let backEnd = try SQLiteBackEnd.create(path: home.storePath)
        defer { backEnd.close() }
        let storePin = try Store.create(in: backEnd, secret: secret)
        var tokenURI = uri.map { _ in login.token.info.uri }
        tokenURI?.values[.pinSource] = uri?.values[.pinSource]
        try Settings(token: tokenURI?.description, unlock: unlock, pin: storePin).write(to: draftPath)
        try FileSystem.move(draftPath, to: home.settingsPath)
        return (login, credential, secret)
    }

    private func makeUnlock(on token: Token) throws -> (Settings.Unlock, SlotSecret) {
        if setup.usesPassphrase {
            return (Settings.Unlock(kind: .passphrase), .passphrase(try options.passphrase.secret(for: .newPassphrase)))
        }
        let key =
            try unlockKeyURI.map { try UnlockKey.existing(on: token, matching: $0) }
            ?? UnlockKey.create(on: token, pivSlot: setup.pivSlot, managementKey: options.managementKeyAskedOnce())
        return (try Settings.Unlock(pinning: key), key.slotSecret)
    }

    private func requireUnused() throws {
        if home.holdsKeychain {
            throw KeychainError(
                .keychainExists, "\(home.path.quoted) holds a keychain already",
                nextStep: "use it, or name another home")
        }
        guard let remains = [home.storePath, home.tokenPath].first(where: FileSystem.exists),
            !FileSystem.exists(draftPath)
        else { return }
        throw KeychainError(
            .keychainExists, "\(remains.quoted) is part of a keychain whose settings are missing",
            nextStep: "put its settings.json back, or name another home")
    }

    private func clearUnfinished() throws {
        guard FileSystem.exists(draftPath), !home.holdsKeychain else { return }
        for path in [home.storePath, home.storePath + "-journal", home.tokenPath, draftPath] {
            try FileSystem.remove(path)
        }
    }
}
