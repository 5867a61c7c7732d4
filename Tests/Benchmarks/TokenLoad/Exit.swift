import FoundationEssentials
import Glibc
import Keyhold

/// Calls `exit` with the keychain open and signatures in flight, which crashes an unguarded PKCS#11 module.
func exitWhileSigning(withKeyNamed name: String) async throws {
    guard let key = try await Keychain.open().first(.privateKeys.named(name)) else {
        throw KeychainError(.itemNotFound, "there is no key named \(name.quoted)", nextStep: "make it first")
    }
    let message = Data("in flight".utf8)
    for _ in 0..<64 { Task.detached { while true { _ = try await key.sign(message) } } }
    _ = try await key.sign(message)
    try await Task.sleep(for: .milliseconds(20))
    exit(0)
}
