internal import CFaultyToken
import Keyhold
import KeyholdPKCS11

/// Owns one instance of the C module, which does its own locking.
final class FaultyModule: ModuleWrapper, @unchecked Sendable {
    private let instance: OpaquePointer

    init(stateFile: String?) throws {
        guard let instance = faulty_token_create() else { throw KeychainError.system("make a faulty token") }
        self.instance = instance
        if let stateFile, !faulty_token_share(instance, stateFile) {
            throw KeychainError.system("open \(stateFile.quoted)")
        }
    }

    deinit { faulty_token_destroy(instance) }

    subscript(name: String) -> Int {
        get { faulty_token_get(instance, name) }
        set {
            let isKnown = faulty_token_set(instance, name, newValue)
            precondition(isKnown, "the C module has no setting named \(name)")
        }
    }

    func functions(wrapping functions: UnsafeMutableRawPointer) -> UnsafeMutableRawPointer {
        faulty_token_select(instance, functions)
    }
}
