import Glibc

/// A system library that is loaded only when it is first needed, so that other commands do not wait for it.
package struct SharedLibrary: @unchecked Sendable {
    private let name: String
    private let handle: UnsafeMutableRawPointer

    /// `nil` if it is not installed. It is never unloaded.
    package init?(_ name: String) {
        guard let handle = dlopen(name, RTLD_NOW | RTLD_LOCAL) else { return nil }
        self.name = name
        self.handle = handle
    }

    /// The caller's type must be the `@convention(c)` type that the library's header declares.
    package func function<Function>(_ symbol: String) throws -> Function {
        guard let address = dlsym(handle, symbol) else {
            throw KeychainError(.systemFailure, "\(name) has no function \(symbol)", nextStep: "upgrade that library")
        }
        return unsafeBitCast(address, to: Function.self)
    }
}
