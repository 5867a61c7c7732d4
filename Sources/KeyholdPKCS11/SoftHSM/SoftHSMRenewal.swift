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
    private let pinBlobsAtLogin: Mutex<[[Bytes]]?> = Mutex(nil)

    init(lock: ModuleLock) { self.lock = lock }

    var isDue: Bool { destroyed.load(ordering: .relaxed) >= Self.objectLimit }

    func noteDestruction() { destroyed.add(1, ordering: .relaxed) }

    func noteLogin() {
        let blobs = lock.pinBlobs
        pinBlobsAtLogin.withLock { $0 = blobs }
    }

    /// Whether to restart now. It takes a new login, so a process whose PIN another has changed keeps the one it has.
    func begin() -> Bool {
        guard isDue else { return false }
        destroyed.store(0, ordering: .relaxed)
        return lock.pinBlobs.map { now in pinBlobsAtLogin.withLock { $0 == now } } ?? false
    }
}
