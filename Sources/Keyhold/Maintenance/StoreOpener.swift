import KeyholdPKCS11
import KeyholdStore

/// Opens a store or a backup without its everyday unlock slot: with a credential, or with a token that has a slot.
struct StoreOpener {
    private let backEnd: any StoreBackEnd
    private let identity: StoreIdentity?
    private let setup: Keychain.Setup
    private(set) var opened: Store?
    /// Keeps a token that opened the store logged in.
    private var credentialToken: Enrolment?

    /// Tries the credential at once, so that a wrong one makes no token and no key.
    init(
        _ backEnd: any StoreBackEnd, credential: SlotCredential?, identity: StoreIdentity?, home: Home,
        setup: Keychain.Setup,
        options: Keychain.Options
    ) throws {
        self.backEnd = backEnd
        self.identity = identity
        self.setup = setup
        guard let credential else { return }
        let (secret, token) = try credential.resolved(against: backEnd, home: home, options: options)
        guard let store = try Store(backEnd, throughAnySlotWith: secret, identity: identity) else {
            throw KeychainError.opensNoSlot(secret.kind)
        }
        opened = store
        credentialToken = token
    }

    /// Throws if nothing has opened the store, and the token is a new one that cannot.
    func requireCredential() throws {
        guard opened == nil, try setup.tokenURI() == nil || setup.initializesToken else { return }
        throw KeychainError(
            .authenticationFailed, "nothing was given that opens the store",
            nextStep: "give a recovery code, a passphrase, or a token that has a slot and its PIN")
    }

    /// The home's private token, if it takes `pin` and only the settings or its slot are lost. A new token would
    /// strand its keys for nothing, and no URI could lead back to it.
    func survivingPrivateToken(in home: Home, settings: Settings?, pin: PINSource, options: Keychain.Options) throws
        -> Enrolment?
    {
        guard try setup.tokenURI() == nil else { return nil }
        for name in home.privateTokenNames() where settings == nil || settings?.privateToken == name {
            do {
                let candidate = try Enrolment(
                    setup: setup, pin: pin, home: home, privateTokenName: name, options: options)
                let hasSlot =
                    try candidate.login.token.openOwnSlot(in: backEnd, identity: try opened?.identity ?? self.identity)
                    != nil
                // With both its settings and its slot, the keychain works, and the caller wants to leave the token.
                if hasSlot == (settings == nil) { return candidate }
                // A keychain that opens with a passphrase has no slot to know its token by.
                if settings == nil, opened != nil, try !Store.slots(in: backEnd).contains(where: { $0.kind == .token })
                {
                    return candidate
                }
                candidate.login.close()
            } catch let error as KeychainError where error.mark == .pinNotTried && error.code == .systemFailure {
                // With more memory the token may well open.
                throw error
            } catch let error as KeychainError where ![.cancelled, .diskFull, .busy].contains(error.code) {
                continue
            }
        }
        return nil
    }

    /// The store, through the token's own slot if it has one: that slot alone holds its device root.
    func store(with enrolment: Enrolment) throws -> (Store, ownKey: Enrolment.Key?) {
        let wantsAnotherKey = opened != nil && (setup.usesPassphrase || setup.unlockKey != nil)
        if !wantsAnotherKey,
            let own = try enrolment.login.token.openOwnSlot(in: backEnd, identity: try opened?.identity ?? identity)
        {
            return (own.store, own.key)
        }
        guard let opened else { throw KeychainError.opensNoSlot(.token) }
        return (opened, nil)
    }
}
