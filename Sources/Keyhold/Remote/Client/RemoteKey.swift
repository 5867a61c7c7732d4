import FoundationEssentials

/// A key that a daemon holds, on its token or in its store. Each use names it, and the daemon checks it all again.
final class RemoteKey: KeyBackEnd {
    let record: KeyRecord
    let publicKey: KeyMaterial
    let uri: String?
    let link: DaemonLink
    let reference: PersistentReference

    var gate: Gate { link.gate }
    var workers: WorkerPool { link.workers }

    convenience init(_ attributes: StoredAttributes, uri: String?, link: DaemonLink) throws {
        try self.init(KeyRecord(attributes.fields), reference: PersistentReference(attributes), uri: uri, link: link)
    }

    private init(_ record: KeyRecord, reference: PersistentReference, uri: String?, link: DaemonLink) throws {
        (self.record, self.reference, self.uri, self.link) = (record, reference, uri, link)
        publicKey = try record.publicKey()
    }

    static func strandings(of keys: [PersistentReference], on link: DaemonLink, for caller: Caller) throws -> [Stranding
        .Cause?]
    {
        let request = Message(.checkKeys) { $0.put(list: keys.map { $0.bytes }, in: .list) }
        guard let causes = try link.call(request, for: caller).list(in: .list), causes.count == keys.count else {
            throw KeychainError.malformedMessage("it leaves out a key")
        }
        return causes.map { $0.isEmpty ? nil : Stranding.Cause(rawValue: String(decoding: $0, as: UTF8.self)) ?? .gone }
    }

    func performs(_ algorithm: KeyAlgorithm) -> Bool { record.token?.abilities.allows(algorithm) ?? true }

    func signature(for request: SignatureRequest, using algorithm: KeyAlgorithm, under policy: AccessPolicy) throws
        -> Data
    {
        try use(.sign, algorithm, for: policy.caller) { $0[secret: .value] = Secret(request.prepared) }.revealData()
    }

    func primitives(for algorithm: KeyAlgorithm, under policy: AccessPolicy) -> any PrivateKeyPrimitives {
        Primitives(key: self, algorithm: algorithm, caller: policy.caller)
    }

    func exportableMaterial(under policy: AccessPolicy) throws -> KeyMaterial {
        try .privateKey(use(.export, nil, for: policy.caller), family: record.type.family)
    }

    func value(forStoringAs fields: Fields, by writer: ItemWriter, under policy: AccessPolicy) throws -> Secret {
        guard record.token == nil else {
            throw KeychainError(
                .wrongToken, "the key lives on a daemon's token", nextStep: "add it to that daemon's keychain")
        }
        return try use(.export, nil, for: policy.caller)
    }

    func exists() throws -> Bool { try Self.strandings(of: [reference], on: link, for: Caller()) == [nil] }

    func attestation() throws -> KeyAttestation {
        try KeyAttestation(certificates: link.call(request(.attest), for: Caller()).list(in: .list) ?? [])
    }

    func described(by record: KeyRecord) throws -> any KeyBackEnd {
        try RemoteKey(record, reference: reference, uri: uri, link: link)
    }

    private func request(_ kind: Message.Kind) -> Message {
        Message(kind) { $0[.key] = reference.bytes }
    }

    private func use(
        _ kind: Message.Kind, _ algorithm: KeyAlgorithm?, for caller: Caller, _ fill: (inout Message) -> Void = { _ in }
    ) throws -> Secret {
        var request = request(kind)
        request[text: .algorithm] = algorithm?.name
        fill(&request)
        return try link.call(request, for: caller)[secret: .value] ?? ""
    }

    /// Only the step that takes the private key goes to the daemon. A long ciphertext stays here.
    private struct Primitives: PrivateKeyPrimitives {
        let key: RemoteKey
        let algorithm: KeyAlgorithm
        let caller: Caller

        func sign(_ input: Bytes, with primitive: SignaturePrimitive) throws -> Bytes {
            throw KeychainError(
                .unsupported, "a daemon signs only with a whole algorithm",
                nextStep: "report this as a fault in Keyhold")
        }

        func decrypt(_ ciphertext: Bytes, padding: EncryptionPadding) throws -> Secret? {
            try decrypt(ciphertext, using: KeyAlgorithm(.rsaEncryption(padding)))
        }

        func ageFileKey(in candidates: Bytes, for publicKey: KeyMaterial) throws -> Secret? {
            try decrypt(candidates, using: .age)
        }

        private func decrypt(_ ciphertext: Bytes, using step: KeyAlgorithm) throws -> Secret? {
            do {
                return try key.use(.decrypt, step, for: caller) { $0[secret: .value] = Secret(ciphertext) }
            } catch let error as KeychainError where error.code == .decryptionFailed {
                return nil
            }
        }

        func sharedSecret(with peer: KeyMaterial) throws -> Secret {
            // The key derivation follows in this process.
            let step: KeyAlgorithm = if case .ecdh = algorithm.scheme { .ecdh } else { algorithm }
            return try key.use(.agree, step, for: caller) { $0[.peerKey] = peer.publicBytes }
        }
    }
}
