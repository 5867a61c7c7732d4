import KeyholdPKCS11
import KeyholdStore

/// A token that is being set up to unlock a store, from its first login to the settings that name it.
struct Enrolment {
    let login: TokenLogin
    private let setup: Keychain.Setup
    private let options: Keychain.Options
    private let uri: TokenURI?
    private let credential: Credential?
    private let privateTokenName: String
    private let hasMadeKey: Monitor<Bool> = Monitor(false)

    /// The token's PIN as it is to be used: read now if a new token is to take it, so that its absence changes nothing.
    static func pinReadInAdvance(_ pin: PINSource, setup: Keychain.Setup) throws -> PINSource {
        let uri = try setup.tokenURI()
        return uri == nil || setup.initializesToken ? .value(try pin.secret(for: .newPIN(uri: uri))) : pin
    }

    /// Makes the token if `setup` asks for a new one, and logs in. A private token is made unless its directory exists.
    init(
        setup: Keychain.Setup, pin: PINSource, home: Home, privateTokenName: String = Home.firstTokenName,
        options: Keychain.Options
    ) throws {
        let uri = try setup.tokenURI()
        let privateToken = home.privateToken(named: privateTokenName)
        if let uri, setup.initializesToken {
            try BlankToken.initialize(
                uri, officerPIN: options.managementKey.secret(for: .managementKey),
                pin: pin.secret(for: .newPIN(uri: uri)))
        } else if uri == nil, !FileSystem.exists("\(home.path)/\(privateTokenName)") {
            try privateToken.create(pin: pin.secret(for: .newPIN(uri: nil)), stretchingPIN: setup.stretchesPIN)
        }
        var credential: Credential?
        login = try TokenLogin(
            uri.map(TokenAddress.uri) ?? .privateSoftHSM(privateToken), policy: options.tokenPolicy(home: home)
        ) {
            let given = try pin.credential(for: $0, uri: uri)
            credential = given
            return given
        }
        self.setup = setup
        self.options = options
        self.uri = uri
        self.credential = credential
        self.privateTokenName = privateTokenName
    }

    /// What opens a slot, and how the settings remember it.
    struct Key {
        let unlock: UnlockMethod
        let secret: SlotSecret

        init(_ key: UnlockKey) throws { (unlock, secret) = (try UnlockMethod(key), key.slotSecret) }

        /// Takes the key that `uri` names, or else makes one.
        init(on token: Token, uri: String?, pivSlot: UInt8?, options: Keychain.Options) throws {
            guard let uri else {
                try self.init(
                    UnlockKey.create(on: token, pivSlot: pivSlot, managementKey: options.managementKeyAskedOnce()))
                return
            }
            // Marking the key is optional, so nobody is asked for the management key.
            let managementKey =
                try token.needsManagementKey ? options.managementKey.unattendedSecret(for: .managementKey) : nil
            try self.init(UnlockKey.existing(on: token, matching: TokenURI(uri), managementKey: managementKey))
        }

        init(passphrase: Secret) { (unlock, secret) = (UnlockMethod(kind: .passphrase), .passphrase(passphrase)) }
    }

    /// Takes or makes the unlock key that the setup asks for.
    func makeKey() throws -> Key {
        if setup.usesPassphrase {
            try requireRecognizableToken()
            return Key(passphrase: try options.passphrase.secret(for: .newPassphrase))
        }
        let key = try Key(on: login.token, uri: setup.unlockKey, pivSlot: setup.pivSlot, options: options)
        hasMadeKey.withLock { $0 = setup.unlockKey == nil }
        return key
    }

    /// Runs the rest of the job. If that fails, the error says what has been done to a token outside the home.
    func finishing<Result>(_ body: () throws -> Result) throws -> Result {
        do {
            return try body()
        } catch let error as KeychainError where uri != nil {
            let remarks = [
                error.nextStep, setup.initializesToken ? "the token is initialized by now, and has the PIN" : nil,
                hasMadeKey.withLock { $0 } ? "the unlock key that was made stays on the token" : nil,
            ]
            throw error.recoded(as: error.code, nextStep: remarks.compactMap { $0 }.joined(separator: "; "))
        }
    }

    private func requireRecognizableToken() throws {
        guard login.token.info.isAnonymous, try login.token.publicKeysBeforeLogin().isEmpty else { return }
        throw KeychainError(
            .notPermitted, "the card has no serial number and no key, so its PIN could be sent to any other such card",
            nextStep: "put a key on it first, or give it an identity with `yubico-piv-tool -a set-chuid`")
    }

    func settings(key: Key, database: PostgreSQLAddress?, identity: StoreIdentity) throws -> Settings {
        var tokenURI = uri.map { _ in login.token.info.uri }
        tokenURI?.values[.pinSource] = uri?.values[.pinSource]
        return Settings(
            token: tokenURI?.description, privateToken: uri == nil ? privateTokenName : nil, database: database,
            unlock: key.unlock, identity: identity, pinSalt: try PINSaltFile(of: login.token.info)?.read())
    }

    /// Opens the finished keychain, without asking for anything a second time.
    func open(_ home: Home, key: Key) throws -> OpenKeychain {
        defer { login.close() }
        var options = options
        if case .passphrase(let passphrase) = key.secret { options.passphrase = .value(passphrase) }
        try stretchPINOfUsedToken(in: home)
        return try OpenKeychain.open(home.path, pin: PINSource(reusing: credential), options: options)
    }

    /// A token that came from a backup, or that a recovery has stayed on, was not made with this setup.
    private func stretchPINOfUsedToken(in home: Home) throws {
        guard setup.stretchesPIN, login.token.isPINStretched == false, let pin = credential?.pin else { return }
        do {
            try PINChange(token: login.token).run(stretching: .value(pin), in: home)
        } catch let error as KeychainError {
            throw error.concerning("the keychain is in place, but stretching its PIN failed")
                .advising("what is left to do is `keyhold token change-pin --stretch-pin`")
        }
    }
}

extension Token {
    /// Opens the store through a slot whose unlock key is on this token, if it has one.
    func openOwnSlot(in backEnd: any StoreBackEnd, identity: StoreIdentity?) throws -> (
        store: Store, key: Enrolment.Key
    )? {
        for id in try Store.slots(in: backEnd).reversed().compactMap(\.unlockKeyID) {
            let pair = try key(withID: id)
            guard pair == nil || (pair?.publicKey?.type.family == .rsa && pair?.presence == TokenPresence.none) else {
                continue
            }
            let key = UnlockKey(token: self, id: id, publicKey: pair?.publicKey)
            do {
                if let store = try Store(backEnd, throughAnySlotWith: key.slotSecret, identity: identity) {
                    return (store, try Enrolment.Key(key))
                }
            } catch let error as KeychainError where error.code == .wrongToken {
                continue
            }
        }
        return nil
    }
}
