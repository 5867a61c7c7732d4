import KeyholdBase
import Synchronization

/// Decides when a private SoftHSM is started afresh for its memory's sake.
///
/// SoftHSM keeps about 200 bytes of each object that it destroys until it is stopped, and each key agreement makes and
/// destroys one. A server that decrypts all day would otherwise grow without end.
package final class SoftHSMRenewal: Sendable {
    package static let objectLimit: Int = 4_096

    private let lock: ModuleLock
    private let destroyed: Atomic<Int> = Atomic(0)
    private let knownPINBlobs: Mutex<[[Bytes]]?> = Mutex(nil)

    init(lock: ModuleLock) { self.lock = lock }

    var isDue: Bool { destroyed.load(ordering: .relaxed) >= Self.objectLimit }

    func noteDestruction() { destroyed.add(1, ordering: .relaxed) }

    /// SoftHSM checks a PIN against what it read as it started, or what it was last told to set.
    func notePIN() {
        let blobs = lock.pinBlobs
        knownPINBlobs.withLock { $0 = blobs }
    }

    /// Whether a login after a restart would work. A process that could not get its login back keeps the one it has.
    var isSafe: Bool {
        guard lock.canRewriteToken, let blobs = lock.pinBlobs else { return false }
        return knownPINBlobs.withLock { $0 == blobs }
    }

    /// Whether to renew now. If that is not safe, it is considered again after as many more objects.
    func begin() -> Bool {
        guard isDue else { return false }
        destroyed.store(0, ordering: .relaxed)
        return isSafe
    }
}
