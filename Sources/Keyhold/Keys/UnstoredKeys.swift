import KeyholdStore

/// Makes and opens the wrapped keys that take no room: their programs keep them as ``KeyBlock``s, or not at all.
struct UnstoredKeys {
    private let core: OpenKeychain
    private let caller: Caller

    /// A request to a daemon never carries a wrapped key, since no grant could be checked against it.
    init(of keychain: Keychain) throws {
        guard let engine = keychain.engine as? LocalEngine, keychain.caller.visitor == nil else {
            throw KeychainError(
                .unsupported, "a daemon serves only the keys that its keychain lists, and this one is not stored",
                nextStep: "open the keychain with Keychain.open, or use a permanent key without wrapsEnclaveKeys")
        }
        (core, caller) = (engine.core, keychain.caller)
    }

    func make(_ type: KeyType, options: KeyOptions) throws -> PrivateKey {
        try core.gate.pass(.createKey, for: caller) { policy in
            try type.requireGenerable()
            var record = KeyRecord(type)
            try record.apply(options, name: nil)
            let made = try KeyWrapper(core: core, policy: policy).make(record, options: options)
            return try key(made, from: KeyBlock(sealing: made, on: core.token))
        }
    }

    func open(_ block: KeyBlock) throws -> PrivateKey {
        try core.gate.pass(.read, for: caller) { policy in
            let record = try block.open(on: core.token)
            try caller.requireAccess(to: record.fields[text: .accessGroup] ?? "")
            try policy.requireAccessible(record.fields.accessControl)
            return try key(record, from: block)
        }
    }

    private func key(_ record: Record, from block: KeyBlock) throws -> PrivateKey {
        try PrivateKey(KeyHandle(listedAs: record, in: core, for: caller), block: block)
    }
}
