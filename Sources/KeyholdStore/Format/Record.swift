import KeyholdBase
import KeyholdCrypto

/// An opened record.
package struct Record: Sendable {
    /// IDs rise with each new record and are never reused, which gives queries their stable order.
    package let id: Int64
    package let fields: Fields
    /// `nil` if it was not asked for, or is sealed under the device root of another token.
    package internal(set) var value: Secret?
    let sealedAttributes: Bytes
}

extension Record {
    /// What a record would be, for a key that is guarded like any other and yet is in no store.
    package init(unstored fields: Fields, value: Secret) {
        self.init(id: 0, fields: fields, value: value, sealedAttributes: [])
    }
}

extension StoreKeys {
    func openAttributes(of row: RecordRow) throws -> Record {
        guard let fields = try openFields(row.attributes, as: .attributes, row.id) else { throw Self.damaged(row) }
        return Record(id: row.id, fields: fields, value: nil, sealedAttributes: row.attributes)
    }

    func openValue(of row: RecordRow, described fields: Fields) throws -> Secret? {
        guard let sealed = row.value else { return nil }
        guard try HashAlgorithm.sha256.digest(of: sealed) == fields[.valueHash] else { throw Self.damaged(row) }
        guard let sealer = valueSealer(for: fields) else { return nil }
        guard let value = try sealer.open(sealed, context: context(.value, row.id)) else { throw Self.damaged(row) }
        return value
    }

    func seal(id: Int64, fields: Fields, value: Secret) throws -> (record: Record, row: RecordRow) {
        guard let sealer = valueSealer(for: fields) else {
            throw KeychainError(
                .unsupported, "the keychain's slot has no device root to tie an item to this device",
                nextStep:
                    "if its token unlocks it, `keyhold rekey` makes one; with a passphrase, do without ThisDeviceOnly")
        }
        var sealed = try seal(id: id, fields: fields, sealedValue: sealer.seal(value, context: context(.value, id)))
        sealed.record.value = value
        return sealed
    }

    /// Seals new attributes for a value that is sealed already.
    func seal(id: Int64, fields: Fields, sealedValue: Bytes) throws -> (record: Record, row: RecordRow) {
        var fields = fields
        fields[.valueHash] = try HashAlgorithm.sha256.digest(of: sealedValue)
        let sealedAttributes = try seal(fields, as: .attributes, id)
        return (
            Record(id: id, fields: fields, value: nil, sealedAttributes: sealedAttributes),
            RecordRow(id: id, attributes: sealedAttributes, value: sealedValue)
        )
    }

    /// A `ThisDeviceOnly` record whose value is left behind. It names no device root, so none is tried on it.
    func sealWithoutValue(_ record: Record) throws -> (record: Record, row: RecordRow) {
        try seal(id: record.id, fields: record.fields.overlaid(with: Fields([.deviceRoot: []])), sealedValue: [])
    }

    private func valueSealer(for fields: Fields) -> Sealer? {
        guard let deviceRoot = fields[.deviceRoot] else { return values }
        return deviceRoot == slotID ? deviceValues : nil
    }

    private static func damaged(_ row: RecordRow) -> KeychainError {
        .damagedStore("record \(row.id) has been changed")
    }
}
