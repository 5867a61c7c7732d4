import KeyholdPKCS11
import KeyholdStore

/// A key that lives on a token, and never leaves it.
final class ResidentKey: TokenBackEnd {
    let record: KeyRecord
    let gate: Gate
    private let key: TokenKey
    /// `key` again, so that the usual use need not copy it.
    private let unattended: any PrivateKeyPrimitives
    /// Keeps the token logged in.
    private let login: TokenLogin
    /// `nil` for a key that was named by its URI.
    private let listing: KeyListing?
    /// Set where the module would go on using a key that another process has destroyed.
    private let checksRecordAtEachUse: Bool

    var publicKey: KeyMaterial { key.publicKey }
    var workers: WorkerPool { key.token.workers }
    var uri: String? { TokenKeyInfo.uri(id: key.id, on: key.token.info).description }

    init(_ record: KeyRecord, login: TokenLogin, gate: Gate, listing: KeyListing? = nil) throws {
        self.record = record
        self.login = login
        self.gate = gate
        self.listing = listing
        var key = try record.key(on: login.token)
        key.absence = listing.flatMap { KeyProvenance(core: $0.core).otherToken(of: record.token) }
        self.key = key
        unattended = key
        checksRecordAtEachUse = login.token.info.profile.keepsDestroyedKeys
    }

    convenience init(_ record: KeyRecord, listing: KeyListing) throws {
        try self.init(record, login: listing.core.login, gate: listing.core.gate, listing: listing)
    }

    /// The key that `uri` names, on any token, with no keychain. What it can do is taken from its attributes, untried.
    convenience init(uri: String, pin: PINSource, home: String?, options: Keychain.Options) throws {
        let uri = try TokenURI(uri)
        let home = try? Home(home)
        let login = try TokenLogin(TokenAddress(uri, near: home), policy: options.tokenPolicy(home: home)) {
            try pin.credential(for: $0, uri: uri)
        }
        let (info, publicKey) = try login.token.onlyKey(matching: uri)
        guard home.flatMap({ try? Settings(in: $0) })?.unlock.publicKey != publicKey.publicBytes else {
            throw KeychainError.reservedKey
        }
        var record = try KeyRecord(foreign: info, publicKey: publicKey)
        try record.narrow(to: info.abilities, demanding: [])
        try self.init(record, login: login, gate: Gate(options))
    }

    func primitives(for algorithm: KeyAlgorithm, under policy: AccessPolicy) throws -> any PrivateKeyPrimitives {
        try listing?.passGuards(under: policy) { try presence(under: policy).prove(to: $0) }
        if checksRecordAtEachUse, try listing?.core.store.read({ try $0.lists(record) }) == false {
            throw KeychainError(
                .itemNotFound, "the key has been deleted", nextStep: "look its name up again, or make a new key")
        }
        let isResultChecked =
            switch algorithm.scheme {
            case .ecies, .age: true
            default: false
            }
        guard key.presence.needsPerson || isResultChecked else { return unattended }
        var key = try key.presence.needsPerson ? presence(under: policy).attend(key) : key
        key.isResultChecked = isResultChecked
        // The keychain may have been locked while the user thought.
        if listing != nil { try policy.requireAccessible(record.control) }
        return key
    }

    func exportableMaterial(under policy: AccessPolicy) throws -> KeyMaterial {
        throw KeychainError(
            .notExportable, "the key lives on the token and can never leave it",
            nextStep: "export its public key, or make keys that must move as exportable")
    }

    func value(forStoringAs fields: Fields, by writer: ItemWriter, under policy: AccessPolicy) throws -> Secret {
        try requireListable(key, from: listing, as: fields, by: writer, under: policy)
        return ""
    }

    func exists() throws -> Bool {
        try key.token.keys(matching: TokenKeyInfo.uri(id: key.id, on: key.token.info))
            .contains { $0.publicKey == nil || $0.publicKey == publicKey }
    }

    func attestation() throws -> KeyAttestation { try KeyAttestation(of: key) }

    func described(by record: KeyRecord) throws -> any KeyBackEnd {
        try ResidentKey(record, login: login, gate: gate, listing: listing)
    }
}

extension TokenAddress {
    /// A URI cannot say where a private SoftHSM token lives, so one that names the home's own token leads there.
    package init(_ uri: TokenURI, near home: Home?) {
        self = .uri(uri)
        guard let home, uri[text: .token] == PrivateSoftHSM.label, FileSystem.exists(home.tokenPath),
            let search = try? TokenSearch(.privateSoftHSM(home.privateToken)),
            search.tokens.contains(where: { $0.matches(uri) })
        else { return }
        self = .privateSoftHSM(home.privateToken)
    }
}
