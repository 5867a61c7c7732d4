import Glibc
import Synchronization

/// A home's log: a line of JSON for each use of a key, each read of a secret and each change.
package final class ActivityLog: Sendable {
    /// How the names of the log, of its rotated parts and of its switch begin.
    static let filePrefix: String = "activity."

    private let home: Home
    private let file: LogFile
    private let state: LogSwitch
    private let format: LogFormat = LogFormat()
    private let failures: FailureLimit = FailureLimit()
    private let ownPeer: Mutex<Peer?> = Mutex(nil)

    package init(_ home: Home) {
        self.home = home
        file = LogFile(path: "\(home.path)/\(Self.filePrefix)log")
        state = LogSwitch(path: "\(home.path)/\(Self.filePrefix)on")
    }

    deinit { reportOmissions() }

    package var path: String { file.path }

    package var isOn: Bool { state.isOn }

    /// Returns once every process follows. False if the log was on already.
    @discardableResult package func enable() throws -> Bool {
        try requireOwnKeychain()
        guard !state.isOnNow else {
            try requireWritable()
            return false
        }
        do {
            try LogTrail(self, by: thisProcess).changing(LogEntry("enable-log")) { try state.set(true) }
        } catch let error as KeychainError {
            throw error.recoded(as: error.code, nextStep: error.nextStep.replacing(Self.wayOut, with: ""))
        }
        return true
    }

    /// This is the way out of a log that cannot be written, so it goes ahead all the same, and returns that failure.
    package func disable() throws -> (wasOn: Bool, unlogged: KeychainError?) {
        try requireOwnKeychain()
        guard state.isOnNow else { return (false, nil) }
        let trail = LogTrail(self, by: thisProcess)
        trail.stage(LogEntry("disable-log"))
        var unlogged: KeychainError?
        try trail.ending {
            do {
                try trail.begin()
            } catch let error as KeychainError {
                unlogged = error
            }
            try state.set(false)
        }
        return (true, unlogged)
    }

    /// Logs an event that has happened, such as the daemon's `lock`, if the log is on. Failures are rate-limited.
    package func record(
        operation: String, by peer: Peer, details: KeyValuePairs<String, JSON> = [:],
        failure: KeychainError.Code? = nil
    ) throws {
        guard isOn else { return }
        let entry = LogEntry(operation, details: details)
        guard let failure else { return try append([entry], outcome: LogEntry.done, by: peer) }
        appendFailure(of: [entry], failure, by: peer)
    }

    /// Makes a change by running `body`, unless the log is on and cannot be written. With no `peer`, it is this process's.
    package func recording<Result>(
        operation: String, by peer: Peer? = nil, details: KeyValuePairs<String, JSON> = [:], _ body: () throws -> Result
    ) throws -> Result {
        guard isOn else { return try body() }
        return try LogTrail(self, by: peer ?? thisProcess).changing(LogEntry(operation, details: details), body)
    }

    /// Throws if the log is on and cannot be opened for writing.
    func requireWritable() throws {
        guard isOn else { return }
        try explainingFailure { _ = try file.open() }
    }

    @inline(__always) func trail(for caller: Caller) -> LogTrail? {
        isOn ? LogTrail(self, by: caller.visitor?.peer ?? thisProcess) : nil
    }

    func append(_ entries: [LogEntry], outcome: String, by peer: Peer, syncing: Bool = false) throws {
        guard !entries.isEmpty else { return }
        try explainingFailure { try file.append(format.lines(entries, outcome: outcome, by: peer), syncing: syncing) }
    }

    /// Nothing was released or changed, so the caller gets their own error even if this cannot be written.
    func appendFailure(of entries: [LogEntry], _ code: KeychainError.Code, by peer: Peer) {
        let (allowed, reportAfter) = failures.admit(entries.count, by: peer)
        try? append(Array(entries.prefix(allowed)), outcome: code.name, by: peer)
        guard let reportAfter else { return }
        // The count must reach the log even if nothing else ever happens.
        _ = startThread { [weak self] in
            var left = UInt32(clamping: reportAfter.components.seconds + 1)
            while left > 0 { left = sleep(left) }
            self?.reportOmissions(of: peer.user)
        }
    }

    /// Logs how many failures have been left out, of one user or of all.
    func reportOmissions(of user: uid_t? = nil) {
        for (peer, count) in failures.takeOmissions(of: user) where isOn {
            try? append([LogEntry("omit-failures", details: ["count": .number(count)])], outcome: "omitted", by: peer)
        }
    }

    private static let wayOut: String = "; or go on without a log, after `keyhold log disable`"

    private var thisProcess: Peer {
        ownPeer.withLock { known in
            // A server may open its keychain as root, and then become another user.
            if let known, known.isThisUser { return known }
            let peer = Peer.current
            known = peer
            return peer
        }
    }

    private func requireOwnKeychain() throws {
        try home.requireTrustworthy()
        guard !home.holdsKeychain, !state.isOnNow else { return }
        throw KeychainError(
            .keychainNotFound, "\(home.path.quoted) holds no keychain",
            nextStep: "name the right home, or run `keyhold init`")
    }

    private func explainingFailure(_ body: () throws -> Void) throws {
        do {
            try body()
        } catch let error as KeychainError {
            throw error.concerning("the log cannot be written").recoded(
                as: error.code == .invalidInput ? .systemFailure : error.code, nextStep: error.nextStep + Self.wayOut)
        }
    }
}
