internal import CPKCS11
import Glibc
import KeyholdBase
import KeyholdCrypto
import Synchronization

/// A loaded PKCS#11 library, and the one gate through which it is called. It is never unloaded.
final class ModuleLibrary: @unchecked Sendable {
    typealias Functions = UnsafeMutablePointer<CK_FUNCTION_LIST>

    /// The module's own table, which it never changes.
    private let functions: Functions
    private let mayUseSockets: Bool
    private let callsInFlight: Atomic<Int> = Atomic(0)
    /// Raised whenever the module is stopped or started, which voids every handle. It is odd while calls may enter.
    private let currentGeneration: Atomic<Int> = Atomic(0)
    private let wrapper: Mutex<(any ModuleWrapper)?> = Mutex(nil)
    private let isRefusingCalls: Atomic<Bool> = Atomic(false)

    private static let loaded: Mutex<[ModuleLibrary]> = Mutex([])
    private static let isProcessEnding: Atomic<Bool> = Atomic(false)
    private static let hasDrained: Atomic<Bool> = Atomic(false)

    /// With `RTLD_NOW` for `binding`, a module that lacks a function is refused here, and does not crash later.
    init(path: String, shownAs name: String, mayUseSockets: Bool, binding: Int32 = RTLD_NOW) throws {
        _ = OpenSSL.outlivesExit
        let nextStep = "install the module, or correct module-path in the URI or the keychain's settings"
        guard let handle = dlopen(path, binding | RTLD_LOCAL | RTLD_NODELETE) else {
            let detail = dlerror().map { String(cString: $0).printable } ?? "unknown error"
            throw KeychainError(
                .moduleUnavailable, "cannot load the PKCS#11 module \(name.quoted): \(detail)", nextStep: nextStep)
        }
        var functions: Functions?
        guard let symbol = dlsym(handle, "C_GetFunctionList"),
            unsafeBitCast(symbol, to: CK_C_GetFunctionList.self)(&functions) == CKR_OK, let functions
        else { throw KeychainError(.moduleUnavailable, "\(name.quoted) is not a PKCS#11 module", nextStep: nextStep) }
        self.functions = functions
        self.mayUseSockets = mayUseSockets
        Self.loaded.withLock { $0.append(self) }
    }

    var generation: Int { currentGeneration.load(ordering: .sequentiallyConsistent) }

    var isRunning: Bool { !generation.isMultiple(of: 2) }

    /// Only while the module is stopped.
    func wrap(in wrapper: (any ModuleWrapper)?) { self.wrapper.withLock { $0 = wrapper } }

    /// Calls the module, unless it has been stopped since `generation`, when the handles in use were issued.
    func status(in generation: Int, of call: (Functions) -> CK_RV?) -> CK_RV {
        guard !generation.isMultiple(of: 2) else { return CKR_CRYPTOKI_NOT_INITIALIZED }
        return enter { generation == self.generation ? call($0) : CKR_CRYPTOKI_NOT_INITIALIZED }
    }

    /// Returns false if another library in the process had started the module already.
    func start(initializationText: String?) throws -> Bool {
        _ = OpenSSL.isStarted
        var arguments = CK_C_INITIALIZE_ARGS()
        arguments.flags = CKF_OS_LOCKING_OK
        let status = (initializationText ?? "").withCString { text in
            if initializationText != nil { arguments.pReserved = UnsafeMutableRawPointer(mutating: text) }
            return enter { $0.pointee.C_Initialize?(&arguments) }
        }
        guard status == CKR_OK || status == CKR_CRYPTOKI_ALREADY_INITIALIZED else {
            throw KeychainError(status: status, from: "C_Initialize")
        }
        if generation == 0 {
            // Exit handlers run in reverse, so this one comes before the destructors that the module has just set up.
            atexit { ModuleLibrary.drainBeforeExit() }
            // A forked child shares the parent's sessions and sockets, and using them would break both.
            pthread_atfork(nil, nil) {
                ModuleLibrary.isProcessEnding.store(true, ordering: .sequentiallyConsistent)
                ModuleLibrary.hasDrained.store(true, ordering: .sequentiallyConsistent)
            }
        }
        currentGeneration.add(1, ordering: .sequentiallyConsistent)
        return status == CKR_OK
    }

    /// Voids every handle. Returns false, and does not finalize, if a call will not come back: that would crash.
    @discardableResult func stop(finalizing: Bool) -> Bool {
        if isRunning { currentGeneration.add(1, ordering: .sequentiallyConsistent) }
        guard drain() else { return false }
        if finalizing { _ = enter { $0.pointee.C_Finalize?(nil) } }
        return true
    }

    /// For the end of the process, so that no thread logs in again behind the last logout.
    func refuseFurtherCalls() { isRefusingCalls.store(true, ordering: .sequentiallyConsistent) }

    private func enter(_ call: (Functions) -> CK_RV?) -> CK_RV {
        callsInFlight.add(1, ordering: .sequentiallyConsistent)
        defer { callsInFlight.subtract(1, ordering: .sequentiallyConsistent) }
        guard !Self.isProcessEnding.load(ordering: .sequentiallyConsistent),
            !isRefusingCalls.load(ordering: .sequentiallyConsistent)
        else { return CKR_CRYPTOKI_NOT_INITIALIZED }
        let wrapper = wrapper.withLock { $0 }
        defer { withExtendedLifetime(wrapper) {} }
        let functions =
            wrapper?.functions(wrapping: functions).assumingMemoryBound(to: CK_FUNCTION_LIST.self) ?? functions
        let status = mayUseSockets ? Signals.discardingBrokenPipe { call(functions) } : call(functions)
        return status ?? CKR_FUNCTION_NOT_SUPPORTED
    }

    private func drain() -> Bool {
        let limit = ContinuousClock.now + .seconds(3)
        while callsInFlight.load(ordering: .sequentiallyConsistent) > 0 {
            guard ContinuousClock.now < limit else { return false }
            usleep(500)
        }
        return true
    }

    /// A module that is torn down under a running call crashes the process.
    private static func drainBeforeExit() {
        // Logging a card out takes its module, whose own exit handler may come after this one.
        Termination.runTasks()
        isProcessEnding.store(true, ordering: .sequentiallyConsistent)
        guard !hasDrained.exchange(true, ordering: .sequentiallyConsistent) else { return }
        for library in loaded.withLock({ $0 }) { _ = library.drain() }
    }
}
