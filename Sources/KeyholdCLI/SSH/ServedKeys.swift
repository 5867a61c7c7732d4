import KeyholdFormats

/// The keys that `ssh agent` was told to serve, as they are at each request. It logs in once their token is there.
final class ServedKeys: Sendable {
    private struct Logins {
        var keychain: Keychain?
        var keysByURI: [String: PrivateKey] = [:]
    }

    private let access: KeychainAccess
    private let logins: Monitor<Logins> = Monitor(Logins())
    /// Apart from `logins`, which is held during a prompt, when the agent must still be able to end.
    private let ending: Monitor<(failure: (any Error)?, stop: @Sendable () -> Void)> = Monitor((nil, {}))

    init(_ invocation: Invocation) throws { access = try KeychainAccess(invocation, servesOthers: true) }

    /// Why a login failed, other than for want of the token. It is never tried again, since that could lock the PIN.
    var failure: (any Error)? { ending.withLock { $0.failure } }

    func onFailure(_ stop: @escaping @Sendable () -> Void) { ending.withLock { $0.stop = stop } }

    /// Throws for a name that has no key that can sign, which is most likely a mistake.
    func atStart() throws -> [PrivateKey] {
        try access.invocation.operands.compactMap { name in
            do {
                guard let key = try key(name) else {
                    throw KeychainError(
                        .itemNotFound, "there is no key named \(name.quoted)",
                        nextStep: "run `keyhold key list` to see the keys")
                }
                try key.requireFitForSSHAgent()
                return key
            } catch let error as KeychainError where error.isAbsence {
                if !access.invocation.has(.json) { Report.note("waiting for the token: \(error.reason)") }
                return nil
            }
        }
    }

    func current() -> [PrivateKey] {
        access.invocation.operands.compactMap { name in
            do {
                return try key(name)
            } catch {
                // A client learns no reason.
                Report.note("a key is not served for now: \(error)")
                return nil
            }
        }
    }

    private func key(_ name: String) throws -> PrivateKey? {
        guard TokenAdministration.isURI(name) else {
            return try login(\.keychain) { try access.open() }.first(.privateKeys.named(name))
        }
        return try login(\.keysByURI[name]) { try KeyResolver(access).key(name) }
    }

    private func login<Value>(_ place: WritableKeyPath<Logins, Value?>, by open: () throws -> Value) throws -> Value {
        try logins.withLock { logins in
            if let failure { throw failure }
            do {
                let value = try logins[keyPath: place] ?? open()
                logins[keyPath: place] = value
                return value
            } catch let error where (error as? KeychainError)?.isAbsence != true {
                ending.withLock {
                    $0.failure = error
                    $0.stop()
                }
                throw error
            }
        }
    }
}

extension KeychainError {
    /// A module that loads and then cannot start has not found its device or its server.
    fileprivate var isAbsence: Bool { code == .tokenAbsent || (code == .moduleUnavailable && tokenStatus != nil) }
}
