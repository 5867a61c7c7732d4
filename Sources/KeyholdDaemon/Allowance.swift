import Keyhold

/// How much of the daemon one user may have at once. Whoever asks for more waits, and holds up only themselves.
final class Allowance: Sendable {
    /// Frames up to this size need no allowance, since the number of connections bounds them.
    static let smallFrame: Int = 1 << 16

    /// One person may have many user IDs, so all other users together have a limit too.
    private static let largeFramesOfOthers: Quota = Quota(12)

    let frameLimit: Int
    let connectionLimit: Int
    let results: ResultBudget?
    let requests: Quota
    /// Every other writer waits for a transaction, so each user has one place in the queue.
    let changes: Quota
    private let largeFrames: Quota
    private let largeFramesOfAll: Quota

    init(isOwner: Bool) {
        // Ed25519 signs a whole message, and an item has its attributes beside its value.
        frameLimit = (isOwner ? KeyAlgorithm.ed25519.wholeInputLimit : Limits.valueSize) + (2 << 20)
        connectionLimit = isOwner ? .max : 256
        largeFrames = Quota(isOwner ? .max : 4)
        requests = Quota(isOwner ? .max : 32)
        changes = Quota(isOwner ? .max : 1)
        (results, largeFramesOfAll) = isOwner ? (nil, Quota(.max)) : (ResultBudget(), Self.largeFramesOfOthers)
    }

    func holding<Result>(frameOf size: Int, _ body: () throws -> Result) throws -> Result {
        try size <= Self.smallFrame ? body() : largeFrames.holding { try largeFramesOfAll.holding(body) }
    }
}

struct Quota: Sendable {
    private let free: Monitor<Int>

    init(_ count: Int) { free = Monitor(count) }

    func holding<Result>(if isNeeded: Bool = true, _ body: () throws -> Result) throws -> Result {
        guard isNeeded else { return try body() }
        try free.wait { (free: inout Int) -> Void? in
            guard free > 0 else { return nil }
            free -= 1
            return ()
        }
        defer {
            free.withLock { $0 += 1 }
            free.wakeOne()
        }
        return try body()
    }
}
