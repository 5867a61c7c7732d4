internal import COpenSSL
import KeyholdBase
import Synchronization

extension OpenSSL {
    private static let isStartingEarly: Atomic<Bool> = Atomic(false)

    /// Read this before the first use of OpenSSL, and before loading a module that shares it.
    package static let isStarted: Bool = {
        // OpenSSL's own exit handler frees tables that our threads, and SoftHSM's, may still be using.
        guard OPENSSL_init_crypto(UInt64(OPENSSL_INIT_NO_ATEXIT), nil) == 1 else { return false }
        if isStartingEarly.load(ordering: .relaxed) { buildTables() }
        // SoftHSM offers bare RDRAND as the whole process's generator. The first question settles the choice.
        return RAND_get_rand_method() != nil
    }()

    /// Starts OpenSSL on another core while the caller does other work. Whoever needs it waits until it is ready.
    package static func startEarly() {
        isStartingEarly.store(true, ordering: .relaxed)
        // The thread inherits the mask. Otherwise it would take a signal that the caller is holding off.
        _ = Signals.heldOff { startThread { _ = isStarted } }
    }

    /// The first fetch of each kind of algorithm builds a table of them all.
    private static func buildTables() {
        EVP_MD_free(EVP_MD_fetch(nil, "SHA256", nil))
        EVP_CIPHER_free(EVP_CIPHER_fetch(nil, "AES-256-GCM", nil))
    }
}
