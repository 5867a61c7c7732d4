import KeyholdStore

/// An item whose secret cannot come along to a backup or another token. Its attributes and its public key do.
public struct StrandedItem: Hashable, Sendable, CustomStringConvertible {
    /// Why an item cannot come along. Later releases may add more.
    public struct Reason: Hashable, Sendable, CustomStringConvertible {
        /// The name in the command line's reports.
        public let description: String

        /// It is a key that never leaves its token.
        public static let tokenKey: Reason = Reason(description: "token-key")
        /// Its accessibility is `ThisDeviceOnly`.
        public static let thisDeviceOnly: Reason = Reason(description: "this-device-only")
    }

    /// Why it cannot come along.
    public let reason: Reason
    /// The item's kind and the attributes that name it.
    public let description: String
    /// Finds its attributes, here and in any copy of the store.
    public let persistentReference: PersistentReference

    /// `nil` for an item that can come along, or that the keychain keeps for itself.
    init?(_ record: Record) {
        let fields = record.fields
        guard (fields.isOnToken && fields.recordClass == .privateKey) || fields[.deviceRoot] != nil else { return nil }
        reason = fields.isOnToken ? .tokenKey : .thisDeviceOnly
        description = fields.itemInWords
        persistentReference = PersistentReference(recordID: record.id, nonce: fields[.nonce] ?? [])
    }
}

extension Fields {
    var itemInWords: String {
        let nouns: [RecordClass?: String] = [
            .genericPassword: "password", .internetPassword: "internet password", .certificate: "certificate",
            .privateKey: "key",
            .publicKey: "public key", .secretKey: "symmetric key", .presenceKey: "presence key",
        ]
        let group = self[text: .accessGroup].flatMap { $0 == Keychain.defaultAccessGroup ? nil : "group \($0.quoted)" }
        let parts = [summary, self[integer: .version].map { "version \($0)" }, group].compactMap { $0 }.filter {
            !$0.isEmpty
        }
        return (nouns[recordClass] ?? "item") + (parts.isEmpty ? "" : " with " + parts.joined(separator: ", "))
    }
}
