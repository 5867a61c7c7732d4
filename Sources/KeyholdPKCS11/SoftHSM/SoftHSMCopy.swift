import Glibc
import KeyholdBase
import KeyholdCrypto
import Synchronization

/// A copy of SoftHSM in memory, loaded as a library of its own.
///
/// SoftHSM reads its configuration once, so each private token directory needs a copy, and the installed library stays
/// free for the user's own tokens. Libraries cannot safely be unloaded, so finished copies are kept for the next token.
final class SoftHSMCopy: Sendable {
    let library: ModuleLibrary
    private let original: String
    /// The loader knows a library by its path, which would pass to another file if this descriptor were closed.
    private let image: OpenFile
    private let tokenDirectory: Mutex<OpenFile?> = Mutex(nil)

    private static let spare: Mutex<[SoftHSMCopy]> = Mutex([])

    /// Loads the process's first copy, unless it has one. Whoever comes to take a copy meanwhile waits for this one.
    static func makeFirst(of path: String) throws {
        try spare.withLock { spare in
            if imageCount.load(ordering: .relaxed) == 0 { spare.append(try SoftHSMCopy(of: path)) }
        }
    }

    static func take(of path: String) throws -> SoftHSMCopy {
        // The copy cannot start before OpenSSL has, so that is done while a spare one may still be loading.
        _ = OpenSSL.isStarted
        return try spare.withLock { spare in
            try spare.firstIndex { $0.original == path }.map { spare.remove(at: $0) } ?? SoftHSMCopy(of: path)
        }
    }

    private init(of path: String) throws {
        let image = try OpenFile.inMemory(named: "libsofthsm2.so")
        (original, self.image) = (path, image)
        do {
            try OpenFile(path: path).forEachChunk(image.write)
        } catch let error as KeychainError where ![.cancelled, .timedOut, .diskFull].contains(error.code) {
            throw error.concerning("cannot load SoftHSM").recoded(
                as: .moduleUnavailable, nextStep: "install it, or correct KEYHOLD_SOFTHSM_MODULE")
        }
        // Binding every function of the C++ library, of which SoftHSM calls few, would double the time that this takes.
        library = try ModuleLibrary(
            path: Self.unique(image.pathInProcess), shownAs: path, mayUseSockets: false, binding: RTLD_LAZY)
    }

    func start(for token: PrivateSoftHSM) throws -> Bool {
        let directory = try OpenFile(path: token.tokenDirectory)
        tokenDirectory.withLock { $0 = directory }
        let path = SoftHSMConfiguration.canName(token.tokenDirectory) ? token.tokenDirectory : directory.pathInProcess
        let configuration = try OpenFile.inMemory(named: "softhsm2.conf")
        try configuration.write(Bytes(SoftHSMConfiguration.text(tokenDirectory: path).utf8))
        defer { withExtendedLifetime(configuration) {} }
        return try ModuleEnvironment.setting(["SOFTHSM2_CONF": configuration.pathInProcess]) {
            try library.start(initializationText: nil)
        }
    }

    func giveBack() {
        let wasRunning = library.isRunning
        // Finalizing changes OpenSSL's process-wide engine table, as starting does, so they take turns.
        guard ModuleEnvironment.unchanged({ library.stop(finalizing: wasRunning) }) else { return }
        tokenDirectory.withLock { $0 = nil }
        library.wrap(in: nil)
        Self.spare.withLock { $0.append(self) }
    }

    private static let imageCount: Atomic<Int> = Atomic(0)

    /// A copy that failed or was abandoned frees its descriptor but stays loaded, so no spelling is used twice.
    private static func unique(_ path: String) -> String {
        let digits = String(imageCount.add(1, ordering: .relaxed).newValue, radix: 2)
        return digits.reduce("") { $0 + ($1 == "1" ? "/." : "//") } + path
    }
}
