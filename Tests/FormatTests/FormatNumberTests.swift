import Keyhold
import Testing

@testable import KeyholdStore

/// A later version will read several formats, and must not relabel an older store by writing to it.
@Suite struct FormatNumberTests {
    let directory: TemporaryDirectory
    let backEnd: SQLiteBackEnd
    let store: Store

    init() throws {
        directory = try TemporaryDirectory()
        backEnd = try SQLiteBackEnd.create(path: "\(directory.path)/store.db")
        store = try Store(creatingIn: backEnd, secret: .recoveryCode("first"))
    }

    @Test("The back end stores the header's own format number") func backEndKeepsNumber() throws {
        try backEnd.write { writer in
            var header = try writer.header()
            header.format = 7
            try writer.setHeader(header)
        }
        let error = #expect(throws: KeychainError.self) { try store.slots() }
        #expect(error?.reason == "the store has format 7, and this Keyhold reads format 1")
    }

    @Test("Every kind of write leaves the format number as it was read") func writesKeepNumber() throws {
        let store = try store.continued(in: Renumbered(base: backEnd))
        var fields = Fields([.account: [1]])
        fields.recordClass = .genericPassword
        #expect(try store.write { try $0.insert(fields, value: "value") } != nil)
        try store.slotEditor.remove(id: store.slotEditor.add(for: .recoveryCode("second")).slot.id)
        try Rekey(of: store, keeping: []).run(adding: nil, progress: { _, _ in }, beforeCommit: {})
        _ = try store.copier.salvage { _, _ in }
        let copy = Renumbered(base: try SQLiteBackEnd.create(path: "\(directory.path)/copy.db"))
        try store.copier.copy(to: copy, keepsTokenSlots: true, progress: { _, _ in }, visit: { _ in })
        for backEnd in [store.backEnd, copy] {
            #expect(try backEnd.read(asSnapshot: true) { try $0.header().format } == Renumbered.format)
        }
    }
}

/// Shows a real store under another format number, since only one can be read today.
private struct Renumbered: StoreBackEnd {
    static let format: Int64 = 7

    let base: SQLiteBackEnd

    func read<Result>(asSnapshot: Bool, _ body: (any BackEndReader) throws -> Result) throws -> Result {
        try write(body)
    }

    func write<Result>(_ body: (any BackEndWriter) throws -> Result) throws -> Result {
        try base.write { try body(Tables(base: $0)) }
    }

    func rebuild(_ fill: (any BackEndReader, any BackEndWriter) throws -> Void) throws -> String {
        try base.rebuild { try fill(Tables(base: #require($0 as? any BackEndWriter)), Tables(base: $1)) }
    }

    func lockIntent(id: Int64) throws -> (any Sendable)? { try base.lockIntent(id: id) }
    func close() { base.close() }

    struct Tables: BackEndWriter {
        let base: any BackEndWriter

        func header() throws -> StoreHeader {
            var header = try base.header()
            header.format = Renumbered.format
            return header
        }

        func setHeader(_ header: StoreHeader) throws {
            #expect(header.format == Renumbered.format)
            var header = header
            header.format = StoreHeader.currentFormat
            try base.setHeader(header)
        }

        func slots() throws -> [Bytes] { try base.slots() }
        func intents() throws -> [(id: Int64, sealed: Bytes)] { try base.intents() }
        func row(after id: Int64) throws -> RecordRow? { try base.row(after: id) }
        func forEachRow(after id: Int64, visit: (RecordRow) -> Bool) throws {
            try base.forEachRow(after: id, visit: visit)
        }
        func indexEntryCount() throws -> Int { try base.indexEntryCount() }
        func structuralFaults() throws -> [String] { try base.structuralFaults() }
        func setSlots(_ slots: [Bytes]) throws { try base.setSlots(slots) }
        func setIntent(id: Int64, sealed: Bytes?) throws { try base.setIntent(id: id, sealed: sealed) }
        func delete(id: Int64, indexHashes: [Bytes]) throws { try base.delete(id: id, indexHashes: indexHashes) }
        func deleteIndexes() throws { try base.deleteIndexes() }
        func markMoved(_ mark: Int64) throws { try base.markMoved(mark) }
        func atomically<Result>(_ body: () throws -> Result) throws -> Result { try base.atomically(body) }

        func scan(_ selection: RowSelection, withValues: Bool, epoch: UInt64, visit: (RecordRow) throws -> Bool) throws
        {
            try base.scan(selection, withValues: withValues, epoch: epoch, visit: visit)
        }

        func isFiled(id: Int64, primaryHash: Bytes, indexHashes: [Bytes]) throws -> Bool {
            try base.isFiled(id: id, primaryHash: primaryHash, indexHashes: indexHashes)
        }

        func insert(_ row: RecordRow, primaryHash: Bytes, indexHashes: [Bytes]) throws {
            try base.insert(row, primaryHash: primaryHash, indexHashes: indexHashes)
        }
    }
}
