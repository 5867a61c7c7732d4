import Glibc
import KeyholdBase

/// The directory in which SoftHSM keeps its tokens, and what keeps them whole while it writes.
///
/// Every login empties a token's `token.object` and writes it again, and a kill or a failed write in between loses all
/// the token's keys. So SoftHSM writes only while a durable copy exists, which goes back if the file is found damaged.
/// Callers hold the directory's lock: shared for ``needsMending``, and alone for the rest.
struct SoftHSMTokenDirectory: Sendable {
    let path: String
    /// Where a private token's copy stays between writes. A shared token's copy lasts for one write only, since
    /// another program may change the PIN at any time, and an older copy would bring the old PIN back.
    let lastingCopies: String?

    var needsMending: Bool { tokens.contains(where: \.needsMending) }

    var pinBlobs: [[Bytes]] { tokens.compactMap(\.pinBlobs) }

    /// A token's serial number is the end of its directory's name, unless the directory has been renamed.
    func directory(ofToken serial: String) -> String? {
        let names = tokenNames
        return (names.first { $0.replacing("-", with: "").hasSuffix(serial) } ?? names.first).map { "\(path)/\($0)" }
    }

    /// Deals with whatever a process that was killed in mid-write left behind.
    func mend() throws {
        for token in tokens where token.needsMending { try token.finishWrite() }
    }

    /// Runs `body`, in which SoftHSM may rewrite any token's file, unless that could lose a token.
    func protectingTokenFiles<Result>(_ body: () throws -> Result) throws -> Result {
        try mend()
        let result = Swift.Result {
            for token in tokens { try token.prepareForWrite() }
            return try body()
        }
        // SoftHSM reports success even when its write failed, so the files have the last word.
        let written = tokens
        let restored = try written.filter { try $0.finishWrite() }
        guard restored.isEmpty else { throw failedWrite }
        let marks = written.map(\.mendedMark).filter(FileSystem.exists)
        if case .failure(let error as KeychainError) = result, error.code == .incorrectPIN, !marks.isEmpty {
            throw error.concerning(
                "the token's damaged file was put back from a copy, so if its PIN had just changed, use the former one")
        }
        if case .success = result { for mark in marks { unlink(mark) } }
        return try result.get()
    }

    /// SoftHSM never syncs, so a key that it has just reported would not survive a power cut.
    func syncingNewFiles<Result>(_ body: () throws -> Result) throws -> Result {
        let before = Set(try files())
        replaceLostLocks(among: before)
        let counters = tokenNames.map { SoftHSMChangeCounter(inTokenDirectory: "\(path)/\($0)") }
        defer { for counter in counters { counter.advanceIfChanged() } }
        let result = try body()
        let made = try files().filter { !before.contains($0) }
        guard !made.contains(where: { $0.hasSuffix(".object") && FileSystem.status(of: $0)?.st_size == 0 }) else {
            throw failedWrite
        }
        try sync(made)
        return result
    }

    /// For what a killed process made or removed, and did not get to sync.
    func syncAllFiles() throws { try sync(files().filter { access($0, R_OK) == 0 }) }

    /// SoftHSM fails to destroy an object that has no lock file, which a power cut or a copy may have left out.
    private func replaceLostLocks(among files: Set<String>) {
        for object in files where object.hasSuffix(".object") {
            let lockPath = "\(object.dropLast("object".count))lock"
            guard !files.contains(lockPath), let status = FileSystem.status(of: object),
                let lock = try? OpenFile(path: lockPath, flags: O_WRONLY | O_CREAT | O_EXCL)
            else { continue }
            lock.giveAccess(like: status)
        }
    }

    private func sync(_ files: [String]) throws {
        for file in files where !file.hasSuffix(".lock") { try FileSystem.sync(file) }
        for name in tokenNames { try FileSystem.sync("\(path)/\(name)") }
        try FileSystem.sync(path)
    }

    private var failedWrite: KeychainError {
        KeychainError(
            .diskFull, "SoftHSM could not write to \(path.quoted)", nextStep: "free some disk space, then try again")
    }

    /// Other users' tokens are left out, as SoftHSM leaves them out.
    private var tokenNames: [String] {
        ((try? FileSystem.entries(of: path)) ?? []).sorted().filter { access("\(path)/\($0)/.", R_OK) == 0 }
    }

    private var tokens: [GuardedTokenFile] {
        tokenNames.map { name in
            // Within a token's directory SoftHSM reads only `*.object`, and deleting the token takes the copy along.
            GuardedTokenFile(
                path: "\(path)/\(name)/token.object",
                copyPath: lastingCopies.map { "\($0)/\(name).token-copy" } ?? "\(path)/\(name)/keyhold.token-copy",
                keepsCopy: lastingCopies != nil)
        }
    }

    private func files() throws -> [String] {
        try tokenNames.flatMap { name in
            try FileSystem.entries(of: "\(path)/\(name)").map { "\(path)/\(name)/\($0)" }
        }
    }
}
