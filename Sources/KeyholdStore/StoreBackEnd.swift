import KeyholdBase

package struct RecordRow: Sendable {
    let id: Int64
    let attributes: Bytes
    let value: Bytes?
}

package enum RowSelection: Sendable {
    case id(Int64)
    case primaryHash(Bytes)
    case indexHash(Bytes)
}

/// The store has been rekeyed, or the slot in use written anew, since the keys in use were derived.
struct StaleEpoch: Error {}

package protocol BackEndReader {
    func header() throws -> StoreHeader
    func slots() throws -> [Bytes]
    func intents() throws -> [(id: Int64, sealed: Bytes)]
    /// Visits rows in the order of their IDs until `visit` returns false. It is one statement, which also reads the
    /// epoch and throws `StaleEpoch` if that differs: stale keys would otherwise just find nothing.
    func scan(_ selection: RowSelection, withValues: Bool, epoch: UInt64, visit: (RecordRow) throws -> Bool) throws
    /// The row with the lowest ID above `id`, with its value.
    func row(after id: Int64) throws -> RecordRow?
    /// Visits the rows after `id` in their stored order, even if their IDs are damaged, until `visit` returns false.
    func forEachRow(after id: Int64, visit: (RecordRow) -> Bool) throws
    /// Whether a look-up by each of the hashes finds the record.
    func isFiled(id: Int64, primaryHash: Bytes, indexHashes: [Bytes]) throws -> Bool
    func indexEntryCount() throws -> Int
    /// What is wrong with the back end's own structure.
    func structuralFaults() throws -> [String]
}

package protocol BackEndWriter: BackEndReader {
    func setHeader(_ header: StoreHeader) throws
    func setSlots(_ slots: [Bytes]) throws
    /// With no bytes, removes the intent.
    func setIntent(id: Int64, sealed: Bytes?) throws
    func insert(_ row: RecordRow, primaryHash: Bytes, indexHashes: [Bytes]) throws
    func delete(id: Int64, indexHashes: [Bytes]) throws
    func deleteIndexes() throws
    /// Makes every later use of the store fail.
    func markMoved(_ mark: Int64) throws
    /// Undoes what `body` wrote if it throws, and leaves the transaction open.
    func atomically<Result>(_ body: () throws -> Result) throws -> Result
}

/// Where sealed bytes are kept. A back end never sees a key or a plaintext.
package protocol StoreBackEnd: Sendable {
    /// With `asSnapshot`, all that `body` reads is of one moment. Without it, each single call is.
    func read<Result>(asSnapshot: Bool, _ body: (any BackEndReader) throws -> Result) throws -> Result
    /// One writer at a time, all or nothing, and durable once it returns.
    func write<Result>(_ body: (any BackEndWriter) throws -> Result) throws -> Result
    /// A lock that lasts while the result lives, or dies with its process. `nil` if someone holds it.
    func lockIntent(id: Int64) throws -> (any Sendable)?
    /// Keeps a copy of the store as it is, and replaces it with what `fill` writes into an empty one. Nobody else reads
    /// or writes meanwhile. Returns where the copy is.
    func rebuild(_ fill: (any BackEndReader, any BackEndWriter) throws -> Void) throws -> String
    func close()
}

extension KeychainError {
    static func movedStore(mark: Int64) -> KeychainError {
        KeychainError(
            .storeUnavailable, "the store has been moved elsewhere, by move \(mark)",
            nextStep: "open the keychain again, with the settings of the machine that moved it")
    }

    package static var nestedWrite: KeychainError {
        KeychainError(
            .notPermitted, "a write was started inside another",
            nextStep: "write through the transaction that the closure is given")
    }

    static var transactionRolledBack: KeychainError {
        KeychainError(
            .storeUnavailable, "the transaction was rolled back after an earlier error", nextStep: "start it again")
    }
}
