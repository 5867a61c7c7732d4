import KeyholdPKCS11
import KeyholdStore

/// A wrapped key that no store lists, as bytes for its program to keep.
///
/// Wrapping binds no attributes, so the key is sealed together with its public half, its access group and its guards.
/// The seal's key comes from the token, so a block outlasts every rekey and restore of the store.
struct KeyBlock {
    static let prefix: Bytes = Bytes("KHTK".utf8) + [2]
    private static let sizeLimit: Int = 1 << 20

    let bytes: Bytes

    init(_ bytes: Bytes) { self.bytes = bytes }

    init(sealing record: Record, on token: Token) throws {
        let id = record.fields[.wrappingKeyID] ?? []
        var fields = record.fields
        fields[.wrappedValue] = record.value.map(Bytes.init(copying:))
        let head = Self.prefix + [UInt8(clamping: id.count)] + id
        bytes = try head + Self.sealer(forWrappingKey: id, on: token).seal(Secret(fields.encoded), context: head)
    }

    func open(on token: Token) throws -> Record {
        var reader = ByteReader(bytes)
        guard bytes.count <= Self.sizeLimit, reader.bytes(Self.prefix.count) == Self.prefix,
            let size = reader.integer(UInt8.self), size > 0, let id = reader.bytes(size),
            let opened = try Self.sealer(forWrappingKey: id, on: token).open(
                Bytes(reader.remaining), context: Self.prefix + [size] + id),
            let fields = Fields(encoded: Bytes(copying: opened)), let value = fields[.wrappedValue]
        else {
            throw KeychainError(
                .invalidInput, "the key's data has been changed or cut short",
                nextStep: "pass a key's dataRepresentation as it was given")
        }
        return Record(unstored: fields.removing([.wrappedValue]), value: Secret(value))
    }

    private static func sealer(forWrappingKey id: Bytes, on token: Token) throws -> Sealer {
        let secret = try WrappingKey.derivedSecret(ofKeyWithID: id, on: token)
        return try Sealer(key: KeyDerivation.hkdf(secret, salt: id, info: "keyhold key block"))
    }
}
