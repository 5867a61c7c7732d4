import Foundation
import Keyhold

extension SecureEnclave.P256.KeyAgreement {
    /// The public half.
    public typealias PublicKey = SecureEnclave.P256.PublicKey

    /// A key-agreement key on the token. It stays there until ``destroy()`` is called.
    public struct PrivateKey: Sendable {
        private let enclave: EnclaveKey

        /// Makes a key. `compactRepresentable` has no effect.
        public init(
            compactRepresentable: Bool = true, accessControl: SecAccessControl? = nil,
            authenticationContext: LAContext? = nil
        ) throws {
            enclave = try EnclaveKey(for: .keyAgreement, accessControl: accessControl, context: authenticationContext)
        }

        /// Finds the key that gave `dataRepresentation`.
        public init(dataRepresentation: Data, authenticationContext: LAContext? = nil) throws {
            enclave = try EnclaveKey(
                for: .keyAgreement, dataRepresentation: dataRepresentation, context: authenticationContext)
        }

        /// The public half.
        public var publicKey: PublicKey { enclave.publicKey }

        /// A reference that only the same keychain and token turn back into the key. It holds no key material.
        public var dataRepresentation: Data { enclave.dataRepresentation }

        /// Removes the key from the token for good. CryptoKit has no such call, since its keys take up no room.
        public func destroy() throws { try enclave.destroy() }

        /// The ECDH secret that this key shares with the holder of `publicKeyShare`.
        public func sharedSecretFromKeyAgreement(with publicKeyShare: PublicKey) throws -> SharedSecret {
            SharedSecret(secret: try enclave.key.sharedSecret(with: publicKeyShare.key))
        }
    }

    /// The result of ECDH, to put through a key derivation. It wipes itself, and prints as redacted.
    public struct SharedSecret: ContiguousBytes, Equatable, Sendable {
        fileprivate let secret: Secret

        /// Lends the 32 bytes to `body`.
        public func withUnsafeBytes<Result>(_ body: (UnsafeRawBufferPointer) throws -> Result) rethrows -> Result {
            try secret.withUnsafeBytes(body)
        }
    }
}
