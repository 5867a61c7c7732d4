import FoundationEssentials
import KeyholdStore

/// One caller's hold on a private key. Each use passes the gate, and then goes to the key's back end.
///
/// It goes by what was stored, never by attributes that the caller has changed since.
final class KeyHandle: Sendable {
    let backEnd: any KeyBackEnd
    let caller: Caller
    let publicKey: KeyMaterial
    let lane: Lane
    private let gate: Gate
    private let eventName: String?
    /// What a signature uses by default. It is worked out once, since every signature asks.
    private let usualSignature: KeyAlgorithm?

    init(_ backEnd: any KeyBackEnd, for caller: Caller = Caller()) {
        self.backEnd = backEnd
        self.caller = caller
        publicKey = backEnd.publicKey
        gate = backEnd.gate
        eventName = backEnd.record.eventName
        lane = Lane(pool: backEnd.workers, interruption: .abandon, timeout: gate.options.timeout)
            .tracked(by: gate.calls, as: .sign, key: eventName)
        usualSignature = try? backEnd.algorithm(nil, for: .sign)
    }

    convenience init(listedAs record: Record, in core: OpenKeychain, for caller: Caller) throws {
        let (listing, key) = (KeyListing(record, in: core), KeyRecord(record.fields))
        let backEnd: any KeyBackEnd =
            if key.token == nil {
                try StoredKey(key, listing: listing)
            } else if key.isWrapped {
                try WrappedKey(key, listing: listing)
            } else {
                try ResidentKey(key, listing: listing)
            }
        self.init(backEnd, for: caller)
    }

    /// The input is checked first, so that nobody is asked for a PIN to sign what cannot be signed.
    func sign(using chosen: KeyAlgorithm?, _ request: (KeyAlgorithm) throws -> SignatureRequest) throws -> Data {
        try pass(.sign) { policy in
            let algorithm = try (chosen == nil ? usualSignature : nil) ?? backEnd.algorithm(chosen, for: .sign)
            let request = try request(algorithm)
            if caller.visitor != nil { try policy.requireUse(of: backEnd.record, with: algorithm, signing: request) }
            return try policy.trail.using([LogEntry(signing: request, using: algorithm, with: backEnd.record)]) {
                try backEnd.signature(for: request, using: algorithm, under: policy)
            }
        }
    }

    func decrypt(inPlace bytes: inout Bytes, using chosen: KeyAlgorithm?) throws {
        try pass(.decrypt) { policy in
            let algorithm = try backEnd.algorithm(chosen, for: .decrypt)
            try policy.requireUse(of: backEnd.record, with: algorithm)
            var isPlain = false
            // The plain text is not released unless its decryption has been logged.
            defer { if isPlain { bytes.wipe() } }
            try logging(algorithm, under: policy) {
                try publicKey.decrypt(
                    inPlace: &bytes, using: algorithm, by: backEnd.primitives(for: algorithm, under: policy))
                isPlain = true
            }
            isPlain = false
        }
    }

    /// The part of an ECIES decryption that takes the private key, for a caller who keeps the ciphertext.
    func secret(sharedWithSender sender: KeyMaterial, using chosen: KeyAlgorithm) throws -> Secret {
        try pass(.decrypt) { policy in
            let algorithm = try backEnd.algorithm(chosen, for: .decrypt)
            try policy.requireUse(of: backEnd.record, with: algorithm)
            try requireOwnType(of: sender)
            return try logging(algorithm, under: policy) {
                try backEnd.primitives(for: algorithm, under: policy).sharedSecret(with: sender)
            }
        }
    }

    func sharedSecret(with peer: KeyMaterial, using chosen: KeyAlgorithm?, byteCount: Int?, sharedInfo: Bytes) throws
        -> Secret
    {
        try pass(.keyAgreement) { policy in
            let algorithm = try backEnd.algorithm(chosen, for: .keyAgreement)
            try policy.requireUse(of: backEnd.record, with: algorithm)
            try requireOwnType(of: peer)
            func agree() throws -> Secret {
                try logging(algorithm, under: policy) {
                    try backEnd.primitives(for: algorithm, under: policy).sharedSecret(with: peer)
                }
            }
            guard case .ecdh(let hash?) = algorithm.scheme else {
                guard byteCount != nil || !sharedInfo.isEmpty else { return try agree() }
                throw KeychainError(
                    .invalidInput, "\(algorithm) takes no size and no shared info",
                    nextStep: "leave them out, or use .ecdhX963")
            }
            guard let byteCount, (1...1 << 16).contains(byteCount) else {
                throw KeychainError(
                    .invalidInput, "\(algorithm) needs the size of its result",
                    nextStep: "pass a byteCount from 1 to 65536")
            }
            return try KeyDerivation.x963(agree(), hash: hash, sharedInfo: sharedInfo, count: byteCount)
        }
    }

    func export(by encode: (KeyMaterial) throws -> Secret) throws -> Secret {
        try pass(.exportKey) { policy in
            try policy.require(.read, to: backEnd.record.attributes)
            return try logging(nil, under: policy) { try encode(backEnd.exportableMaterial(under: policy)) }
        }
    }

    /// The key's bytes, for an operation of another gate that stores them elsewhere.
    func exportedMaterial() throws -> KeyMaterial {
        let policy = try AccessPolicy.admitting(self)
        return try policy.trail.using([LogEntry("copy-key", item: backEnd.record.fields)]) {
            try backEnd.exportableMaterial(under: policy)
        }
    }

    /// For work around the key that takes long, and must not hold one of the token's threads.
    var slowLane: Lane { Lane.slowReading.limited(to: lane.timeout).tracked(by: gate.calls, as: .sign, key: eventName) }

    func attestation() throws -> KeyAttestation { try pass(.read) { _ in try backEnd.attestation() } }

    private func logging<Result>(_ algorithm: KeyAlgorithm?, under policy: AccessPolicy, _ use: () throws -> Result)
        throws -> Result
    {
        try policy.trail.using([LogEntry(policy.operation, of: backEnd.record, using: algorithm)], use)
    }

    private func requireOwnType(of peer: KeyMaterial) throws {
        guard peer.type != publicKey.type else { return }
        throw KeychainError(
            .invalidInput, "the peer's key is \(peer.type), and this one is \(publicKey.type)",
            nextStep: "use keys of one type")
    }

    @inline(__always) private func pass<Result>(
        _ operation: KeychainEvent.Operation, _ body: (AccessPolicy) throws -> Result
    ) throws
        -> Result
    {
        try gate.pass(operation, for: caller, key: eventName, body)
    }
}
