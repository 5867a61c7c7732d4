import Glibc
import KeyholdPKCS11
import Synchronization

/// Does on a second thread what a short command would otherwise wait for in turn.
///
/// Loading SoftHSM takes milliseconds, and so does OpenSSL's first use of each kind of algorithm. Together they are more
/// than all of the command's own work. Nothing waits for the thread, and whatever fails on it fails again, and is
/// reported, when it is really needed.
package struct WarmUp: Sendable {
    /// P-256's generator, compressed (SEC 2 §2.4.2). It serves as a public key that belongs to nobody.
    private static let generator: String = "036b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c296"
    private static let hasStarted: Atomic<Bool> = Atomic(false)

    /// `nil` for a command that goes through a daemon.
    private let home: Home?
    private let usesKeys: Bool

    package init(opening home: Home?, usesKeys: Bool) { (self.home, self.usesKeys) = (home, usesKeys) }

    /// Only a process's first does anything.
    package func start() {
        // A thread reserves far more address space than it uses, which a command under `ulimit -v` may need.
        var limit = rlimit()
        guard home != nil || usesKeys, getrlimit(Int32(RLIMIT_AS.rawValue), &limit) == 0, limit.rlim_cur == .max
        else { return }
        guard !Self.hasStarted.exchange(true, ordering: .relaxed) else { return }
        _ = Signals.heldOff { startThread(onAnotherCore: true) { try? run() } }
    }

    /// In the order in which a command comes to need things.
    private func run() throws {
        if let home {
            if FileSystem.exists("\(home.path)/\(Home.firstTokenName)") { try PrivateSoftHSM.loadLibrary() }
            let key = try KeyDerivation.hkdf(Randomness.secret(count: 32), salt: [0], info: "warm-up")
            _ = try GaloisCounterMode(key: KeyedHash(key: key).key(from: []), nonce: Bytes(repeating: 0, count: 12))
                .seal(key)
        }
        guard usesKeys else { return }
        let key = try KeyMaterial.publicKey(Bytes(hex: Self.generator.utf8) ?? [], family: .ellipticCurve)
        if home != nil { _ = try key.isValid(Bytes(repeating: 0, count: 64), for: [0], with: .ecdsa) }
    }
}
