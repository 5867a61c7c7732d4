import KeyholdPKCS11
import KeyholdStore

/// A key that is kept outside its token, encrypted, and that only the token can unwrap and use.
final class WrappedKey: TokenBackEnd {
    let record: KeyRecord
    private let listing: KeyListing
    /// Without its wrapped form, which its guards release for each use.
    private let key: TokenKey
    private let wrappingKeyID: Bytes

    var publicKey: KeyMaterial { key.publicKey }
    var gate: Gate { listing.core.gate }
    var workers: WorkerPool { key.token.workers }
    var uri: String? { nil }

    init(_ record: KeyRecord, listing: KeyListing) throws {
        self.record = record
        self.listing = listing
        var key = try record.key(on: listing.core.login.token)
        key.absence = KeyProvenance(core: listing.core).otherToken(of: record.token)
        self.key = key
        wrappingKeyID = record.token?.wrappingKeyID ?? []
    }

    func primitives(for algorithm: KeyAlgorithm, under policy: AccessPolicy) throws -> any PrivateKeyPrimitives {
        try listing.passGuards(under: policy) { try presence(under: policy).prove(to: $0) }
        var key = key
        key.wrapped = WrappedForm(wrappingKeyID: wrappingKeyID, bytes: try listing.value(under: policy))
        guard key.presence.needsPerson else { return key }
        key = try presence(under: policy).attend(key)
        // The keychain may have been locked while the user thought.
        try policy.requireAccessible(record.control)
        return key
    }

    func exportableMaterial(under policy: AccessPolicy) throws -> KeyMaterial {
        throw KeychainError(
            .notExportable, "the key is wrapped, and only its token can use it",
            nextStep: "export its public key, or make keys that must move as exportable")
    }

    func value(forStoringAs fields: Fields, by writer: ItemWriter, under policy: AccessPolicy) throws -> Secret {
        try requireListable(key, from: listing, as: fields, by: writer, under: policy)
        return try listing.value(under: policy)
    }

    func exists() throws -> Bool { try WrappingKey.identifiers(on: key.token).contains(wrappingKeyID) }

    func attestation() throws -> KeyAttestation {
        throw KeychainError(.unsupported, "a wrapped key cannot be attested", nextStep: "make the key on a YubiKey")
    }

    func described(by record: KeyRecord) throws -> any KeyBackEnd { try WrappedKey(record, listing: listing) }
}
