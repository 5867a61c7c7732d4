import Synchronization

/// What one caller's operation writes to a log that is on.
///
/// A use is logged after it is made, and before its result is released. A change cannot be taken back, so it is logged
/// twice: as begun before it is committed, and then with how it ended.
final class LogTrail: Sendable {
    private let log: ActivityLog
    private let peer: Peer
    private let changes: Mutex<(entries: [LogEntry], haveBegun: Bool)> = Mutex(([], false))

    init(_ log: ActivityLog, by peer: Peer) { (self.log, self.peer) = (log, peer) }

    // MARK: Uses

    func using<Result>(_ entries: [LogEntry], _ body: () throws -> Result) throws -> Result {
        let result: Result
        do {
            result = try body()
        } catch let error as KeychainError {
            fail(entries, with: error)
            throw error
        }
        try log.append(entries, outcome: LogEntry.done, by: peer)
        return result
    }

    func fail(_ entries: [LogEntry], with error: KeychainError) { log.appendFailure(of: entries, error.code, by: peer) }

    // MARK: Changes

    var stagedCount: Int { changes.withLock { $0.entries.count } }

    /// Notes a change that may yet be rolled back.
    func stage(_ entry: LogEntry) {
        var entry = entry
        entry.details.append(("change", .text(Bytes(bigEndian: UInt64.random(in: 0 ... .max)).hex)))
        changes.withLock { [entry] in $0.entries.append(entry) }
    }

    func unstage(keeping count: Int) { changes.withLock { $0.entries = Array($0.entries.prefix(count)) } }

    /// Puts the staged changes on the disk. They must not be committed if this throws.
    func begin() throws {
        let entries = changes.withLock { changes in
            changes.haveBegun = true
            return changes.entries
        }
        try log.append(entries, outcome: LogEntry.begun, by: peer, syncing: true)
    }

    /// Runs `body`, which stages changes, calls ``begin()`` and commits, and then logs how those that were begun ended.
    func ending<Result>(_ body: () throws -> Result) throws -> Result {
        var outcome = LogEntry.done
        defer {
            let (entries, haveBegun) = changes.withLock { exchange(&$0, with: ([], false)) }
            // The change stands, and the caller must hear so. The log has its beginning in any case.
            if haveBegun { try? log.append(entries, outcome: outcome, by: peer) }
        }
        do {
            return try body()
        } catch {
            outcome = ((error as? KeychainError)?.code ?? .cancelled).name
            throw error
        }
    }

    /// Makes one change. `item` gives what it made, where that could not be known before.
    func changing<Result>(_ entry: LogEntry, item: (Result) -> Fields? = { _ in nil }, _ body: () throws -> Result)
        throws -> Result
    {
        try ending {
            stage(entry)
            try begin()
            let result = try body()
            if let made = item(result) { changes.withLock { $0.entries[0].item = made } }
            return result
        }
    }
}

// With the log off there is no trail, and these only run their bodies.
extension LogTrail? {
    @inline(__always) func using<Result>(_ entries: @autoclosure () throws -> [LogEntry], _ body: () throws -> Result)
        throws -> Result
    {
        guard let self else { return try body() }
        return try self.using(entries(), body)
    }

    func ending<Result>(_ body: () throws -> Result) throws -> Result {
        guard let self else { return try body() }
        return try self.ending(body)
    }

    func changing<Result>(_ entry: LogEntry, item: (Result) -> Fields? = { _ in nil }, _ body: () throws -> Result)
        throws -> Result
    {
        guard let self else { return try body() }
        return try self.changing(entry, item: item, body)
    }
}
