import KeyholdStore

extension Keychain {
    /// What a new keychain is made on.
    public struct Setup: Sendable {
        /// The token: `yubikey` or `tpm` for the one such device, or a `pkcs11:` URI. With none, the keychain gets a
        /// SoftHSM token of its own in its home, which is software and only as strong as its PIN.
        public var token: String?
        /// A `postgresql://` URL to keep a new or restored store at, in place of an SQLite file in the home. libpq's
        /// conventions apply, except that the URL may hold no password.
        public var store: String?
        /// The URI of an HMAC or RSA key on the token to unlock the store with, for tokens that cannot make one.
        public var unlockKey: String?
        /// Unlock the store with ``Keychain/Options/passphrase``, for tokens that can hold no unlock key.
        public var usesPassphrase: Bool = false
        /// First initialize a blank token under the label in ``token``, with ``Keychain/Options/managementKey`` as
        /// its security officer's PIN. A token that is initialized already is never touched. With `tpm` for the
        /// token, the label is `keyhold`.
        public var initializesToken: Bool = false
        /// The PIV slot for the unlock key on a YubiKey, such as `0x82`. By default it is the first free retired slot.
        public var pivSlot: UInt8?
        /// Gets a new keychain's recovery code, once. With none, only the token opens the store until a slot is added.
        public var deliverRecoveryCode: (@Sendable (RecoveryCode) throws -> Void)?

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
        try home.requireUnused()
        let database = try PostgreSQLAddress(store: setup.store)
        let pin = try Enrolment.settledPIN(pin, setup: setup)
        let (enrolment, key) = try home.build {
            // The store comes first, so that a database that cannot be reached leaves the token alone.
            try StoreLocation(database, in: home).create { backEnd in
                let enrolment = try Enrolment(setup: setup, pin: pin, home: home, options: options)
                let key = try enrolment.makeKey()
                let store = try Store(creatingIn: backEnd, secret: key.secret)
                if let deliver = setup.deliverRecoveryCode { try store.addRecoveryCode(deliver) }
                return (
                    enrolment.settings(key: key, database: database, identity: try store.identity), (enrolment, key)
                )
            }
        }
        return try enrolment.open(home, key: key)
    }
}
