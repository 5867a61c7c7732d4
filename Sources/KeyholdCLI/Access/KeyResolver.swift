import Keyhold

/// Finds the keys that a command line names, as `NAME`, `NAME@VERSION` or a URI. It opens the keychain at most once.
final class KeyResolver {
    private let access: KeychainAccess
    private lazy var opened: Result<Keychain, any Error> = Result { try access.open(forKeys: true) }

    init(_ access: KeychainAccess) { self.access = access }

    convenience init(_ invocation: Invocation) throws { self.init(try KeychainAccess(invocation)) }

    func keychain() throws -> Keychain { try opened.get() }

    func key(_ name: String) throws -> PrivateKey { try keys(name, everyVersion: false)[0] }

    /// At least one key, the newest first.
    func keys(_ name: String, everyVersion: Bool) throws -> [PrivateKey] {
        guard !TokenAdministration.isURI(name) else {
            let uri = try access.invocation.tokens.namingModule(in: name)
            return [try PrivateKey(uri: uri, pin: access.pin, home: access.invocation[.home], options: access.options)]
        }
        let query = Query.privateKeys.named(name)
        let keys =
            try everyVersion ? keychain().all(query.includingRetired()) : keychain().first(query).map { [$0] } ?? []
        guard keys.isEmpty else { return keys.reversed() }
        throw KeychainError(
            .itemNotFound, "there is no key named \(name.quoted)", nextStep: "run `keyhold key list` to see the keys")
    }

    /// What `--public-key` or `--key` names, the newest first.
    static func publicKeys(of invocation: Invocation, everyVersion: Bool) throws -> [PublicKey] {
        if let path = invocation[.publicKey] {
            return [try Input.parse(path) { try PublicKey(importing: $0, passphrase: invocation.filePassphrase) }]
        }
        return try KeyResolver(invocation).keys(invocation.required(.key), everyVersion: everyVersion).map(\.publicKey)
    }
}
