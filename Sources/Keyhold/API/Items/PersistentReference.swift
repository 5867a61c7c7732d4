import FoundationEssentials

/// Names one stored item for as long as it exists, whatever becomes of its attributes. It holds no secret.
public struct PersistentReference: Hashable, Sendable {
    static let nonceSize: Int = 8
    private static let version: UInt8 = 1

    let recordID: Int64
    /// Record IDs repeat from one keychain to the next. This does not.
    let nonce: Bytes

    init(recordID: Int64, nonce: Bytes) {
        self.recordID = recordID
        self.nonce = nonce
    }

    init(_ attributes: StoredAttributes) {
        self.init(recordID: attributes.recordID, nonce: attributes.fields[.nonce] ?? [])
    }

    /// Reads what ``dataRepresentation`` gave.
    public init(dataRepresentation: some ContiguousBytes) throws {
        var reader = ByteReader(Bytes(copying: dataRepresentation))
        guard reader.integer(UInt8.self) == Self.version, let id = reader.integer(UInt64.self),
            let nonce = reader.bytes(Self.nonceSize), reader.isAtEnd
        else {
            throw KeychainError(
                .invalidInput, "the data is not a persistent reference", nextStep: "pass the bytes as they were given")
        }
        self.init(recordID: Int64(truncatingIfNeeded: id), nonce: nonce)
    }

    /// The reference as opaque bytes, to keep anywhere.
    public var dataRepresentation: Data { Data(bytes) }

    var bytes: Bytes { [Self.version] + Bytes(bigEndian: recordID) + nonce }
}
