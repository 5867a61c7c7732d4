import KeyholdBase

/// The one row that describes a store as a whole.
package struct StoreHeader: Sendable {
    /// The format that a new store gets.
    package static let currentFormat: Int64 = 1
    /// A store that has been moved has one of these in place of its format, picked at random to tell moves apart.
    package static let moveMarks: Range<Int64> = -(1 << 53) ..< -(1 << 52)

    /// Written back as it was read. A migration belongs in this type, as the only code that changes the number, in
    /// the same write that converts the records.
    var format: Int64 = currentFormat
    var storeID: Bytes
    /// Rises by one with each rekey.
    var epoch: UInt64
    var digest: Bytes
    /// The proofs of earlier epochs, sealed.
    var proofs: Bytes

    /// Returns `format` if this version can read it. Every read of a store passes here.
    @discardableResult static func require(format: Int64) throws -> Int64 {
        guard !(1...currentFormat).contains(format) else { return format }
        guard !moveMarks.contains(format) else { throw KeychainError.movedStore(mark: format) }
        guard format > currentFormat else { throw KeychainError.damagedStore("its format number is \(format)") }
        throw KeychainError(
            .newerFormat, "the store has format \(format), and this Keyhold reads format \(currentFormat)",
            nextStep: "upgrade Keyhold")
    }
}
