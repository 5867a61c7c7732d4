import Synchronization

/// Stands between Keyhold and a private SoftHSM token, so that tests can inject faults.
package protocol ModuleWrapper: AnyObject, Sendable {
    /// The `CK_FUNCTION_LIST` to use in place of the module's own. It is asked before each call, on the same thread.
    func functions(wrapping functions: UnsafeMutableRawPointer) -> UnsafeMutableRawPointer
}

extension PrivateSoftHSM {
    private static let wrappers: Mutex<[PrivateSoftHSM: any ModuleWrapper]> = Mutex([:])

    /// Takes effect when the token is next opened, once nobody in the process has it open.
    package func wrap(in wrapper: (any ModuleWrapper)?) { Self.wrappers.withLock { $0[self] = wrapper } }

    var wrapper: (any ModuleWrapper)? { Self.wrappers.withLock { $0[self] } }
}
