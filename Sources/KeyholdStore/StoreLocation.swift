import KeyholdBase

/// Where a store is kept.
package enum StoreLocation: Sendable {
    case file(String)
    case database(PostgreSQLAddress)

    package func open(isReadOnly: Bool, reconnectPatience: Duration) throws -> any StoreBackEnd {
        switch self {
        case .file(let path): try SQLiteBackEnd(path: path, isReadOnly: isReadOnly)
        case .database(let address):
            try PostgreSQLBackEnd(address, isReadOnly: isReadOnly, reconnectPatience: reconnectPatience)
        }
    }

    /// Makes an empty store here for `fill`, and takes it away again if that throws.
    package func create<Result>(_ fill: (any StoreBackEnd) throws -> Result) throws -> Result {
        let backEnd: any StoreBackEnd
        let discard: () throws -> Void
        switch self {
        case .file(let path):
            backEnd = try SQLiteBackEnd.create(path: path)
            discard = { try SQLiteBackEnd.removeFiles(at: path) }
        case .database(let address):
            let database = try PostgreSQLBackEnd(address, isReadOnly: false, reconnectPatience: .zero)
            try database.create()
            (backEnd, discard) = (database, database.discard)
        }
        defer { backEnd.close() }
        do {
            return try fill(backEnd)
        } catch {
            try? CallControl.uninterrupted(discard)
            throw error
        }
    }
}
