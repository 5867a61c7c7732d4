import Glibc
import KeyholdPKCS11
import KeyholdStore

/// A keychain's `settings.json`: which token and which store to trust. It holds no secret.
package struct Settings: Sendable {
    /// The token's URI, unless it is a private SoftHSM token.
    let token: String?
    /// The private token's directory within the home.
    let privateToken: String?
    /// Where the store is, unless it is the SQLite file in the home.
    var database: PostgreSQLAddress?
    var unlock: UnlockMethod
    /// The unlock key that a rekey is bringing in. It is written first, so that the store opens on either side of a crash.
    var nextUnlock: UnlockMethod?
    var identity: StoreIdentity
    /// The mark that the move which wrote these settings leaves on the old store.
    var move: Int64?
    /// The public keys last seen on a card that has no serial number and no unlock key to be known by.
    var cardKeys: [KnownKey] = []
    /// A second copy of the salt with which the private token's PIN is stretched.
    var pinSalt: Bytes?
    /// The file as it was read, so that members which this version does not know are written back.
    var original: JSON = [:]

    package var usesPassphrase: Bool { unlock.kind == .passphrase }

    package var hasPrivateToken: Bool { token == nil }

    /// Whether other copies of the home may share the store, each with keys on a private token of its own.
    package var mayHaveTwins: Bool { hasPrivateToken && database != nil }

    package func tokenAddress(in home: Home) throws -> TokenAddress {
        try token.map { .uri(try TokenURI($0)) }
            ?? .privateSoftHSM(home.privateToken(named: privateToken ?? Home.firstTokenName))
    }

    /// The public keys by which the right token can be known before it is sent the PIN.
    package var knownKeys: [KnownKey] {
        guard unlock.isVisible == true, let keyID = unlock.keyID, let publicKey = unlock.publicKey else {
            return cardKeys
        }
        return [KnownKey(id: keyID, publicKey: publicKey)]
    }

    /// Logs in to the token, unless what it shows before login proves that it is another.
    func logIn(from home: Home, pin: PINSource, options: Keychain.Options) throws -> TokenLogin {
        var policy = options.tokenPolicy(home: home)
        policy.knownKeys = knownKeys
        let address = try tokenAddress(in: home)
        return try explainingAbsence(in: home) {
            try TokenLogin(address, policy: policy) { token in
                PINSaltCopies(of: token, in: home)?.mend(from: self, isReadOnly: options.isReadOnly)
                return try pin.credential(for: token, uri: address.uri)
            }
        }
    }

    /// A private token cannot be plugged in again, but a backup may have it.
    func explainingAbsence<Result>(in home: Home, _ findToken: () throws -> Result) throws -> Result {
        do {
            return try findToken()
        } catch let error as KeychainError where error.code == .tokenAbsent && hasPrivateToken {
            throw error.recoded(
                as: error.code,
                nextStep:
                    "put \(home.tokenPath.quoted) back from a copy; or restore a backup made --with-token into another home, and put its softhsm directory in that one's place"
            )
        }
    }

    func storeLocation(in home: Home) -> StoreLocation { StoreLocation(database, in: home) }

    func openBackEnd(in home: Home, options: Keychain.Options) throws -> any StoreBackEnd {
        try storeLocation(in: home).open(isReadOnly: options.isReadOnly, reconnectPatience: options.reconnectTimeout)
    }

    func write(to path: String) throws { try FileSystem.replace(path, with: SettingsFile.text(of: self)) }

    func remember(cardKeys keys: [KnownKey], in home: Home) throws {
        guard !keys.isEmpty, Set(keys) != Set(cardKeys) else { return }
        try home.takingTurn {
            var settings = try Settings(in: home)
            guard settings.identity.slotID == identity.slotID else { return }
            settings.cardKeys = keys
            try settings.write(to: home.settingsPath)
        }
    }

    /// Makes the next unlock key the present one, if the store's slot has it by now.
    mutating func settle(onUnlockKey id: Bytes?) {
        guard let nextUnlock, nextUnlock.keyID == id else { return }
        (unlock, self.nextUnlock) = (nextUnlock, nil)
    }
}

extension Settings {
    package init(in home: Home) throws {
        guard home.holdsKeychain else {
            if FileSystem.exists(home.path), access(home.path, X_OK) != 0 {
                throw KeychainError.system("open \(home.path.quoted)", errno: EACCES)
            }
            throw KeychainError(
                .keychainNotFound, "there is no keychain in \(home.path.quoted)",
                nextStep: home.hasRemains && !FileSystem.exists("\(home.path)/settings.unfinished")
                    ? "its settings.json is missing, so put that back, or run `keyhold recover`"
                    : "run `keyhold init`, or name the right home")
        }
        try home.requireTrustworthy()
        self = try SettingsFile.read(home.settingsPath)
    }
}

extension StoreLocation {
    init(_ database: PostgreSQLAddress?, in home: Home) {
        self = database.map(StoreLocation.database) ?? .file(home.storePath)
    }
}

extension PostgreSQLAddress {
    /// A new place in the database that `store` names, or `nil` for the home's SQLite file.
    init?(store: String?) throws {
        guard let store, !["sqlite", "sqlite:"].contains(store.lowercased()) else { return nil }
        try self.init(url: store)
    }
}
