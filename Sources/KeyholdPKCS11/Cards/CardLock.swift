import Glibc
import KeyholdBase
import Synchronization

/// Lets one Keyhold thread or process at a time work with the machine's smart cards.
///
/// A card has one login for all programs, and a module resets the card as it stops. So a second process would end the
/// first one's login in the middle of its work, or make its list of the card's keys come out short.
final class CardLock: Sendable {
    static let shared: CardLock = CardLock()

    private let threads: InterruptibleLock = InterruptibleLock()
    /// When the present run of uses with no pause between them began, and when the last one ended.
    private let run: Mutex<(start: ContinuousClock.Instant, end: ContinuousClock.Instant)> = Mutex((.now, .now))

    /// A thread that holds the lock may take it again.
    func holding<Result>(_ body: () throws -> Result) throws -> Result {
        guard !threads.isHeldByThisThread else { return try body() }
        return try threads.holding {
            pauseIfGreedy()
            defer { run.withLock { $0.end = .now } }
            // With no such directory pcscd is not running, and the module will say so.
            guard let directory = try? OpenFile(path: CardReader.serviceDirectory) else { return try body() }
            let lock = try FileLock(on: directory, .exclusive)
            defer { lock.release() }
            return try body()
        }
    }

    /// Those who wait for a file lock only try it now and then, so a process that signs without a break would starve them.
    private func pauseIfGreedy() {
        let pause = Duration.milliseconds(10)
        let (start, end) = run.withLock { $0 }
        if end.duration(to: .now) < pause {
            guard start.duration(to: .now) > .milliseconds(500) else { return }
            usleep(useconds_t(pause / .microseconds(1)))
        }
        run.withLock { $0.start = .now }
    }
}
