import Keyhold

/// How much of the daemon one user may have at once. Whoever asks for more waits, and holds up only themselves.
final class Allowance: Sendable {
    /// Frames up to this size need no allowance, since the number of connections bounds them.
    static let smallFrame: Int = 1 << 16

    let frameLimit: Int
    let connectionLimit: Int
    let largeFrames: Quota
    let requests: Quota
    /// Every other writer waits for a transaction, so each user has one place in the queue.
    let changes: Quota

    init(isOwner: Bool) {
        // Ed25519 signs a whole message, and an item has its attributes beside its value.
        frameLimit = (isOwner ? KeyAlgorithm.ed25519.wholeInputLimit : Limits.valueSize) + (2 << 20)
        connectionLimit = isOwner ? .max : 256
        largeFrames = Quota(isOwner ? .max : 4)
        requests = Quota(isOwner ? .max : 32)
        changes = Quota(isOwner ? .max : 1)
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
