import Foundation
import Keyhold

extension SecureEnclave.P256.Signing {
    /// The public half.
    public typealias PublicKey = SecureEnclave.P256.PublicKey

    /// A signing key on the token. It stays there until ``destroy()`` is called.
    public struct PrivateKey: Sendable {
        private let enclave: EnclaveKey

        /// Makes a key. `compactRepresentable` has no effect.
        public init(
            compactRepresentable: Bool = true, accessControl: SecAccessControl? = nil,
            authenticationContext: LAContext? = nil
        ) throws {
            enclave = try EnclaveKey(for: .sign, accessControl: accessControl, context: authenticationContext)
        }

        /// Finds the key that gave `dataRepresentation`.
        public init(dataRepresentation: Data, authenticationContext: LAContext? = nil) throws {
            enclave = try EnclaveKey(for: .sign, dataRepresentation: dataRepresentation, context: authenticationContext)
        }

        /// The public half.
        public var publicKey: PublicKey { enclave.publicKey }

        /// A reference that only the same keychain and token turn back into the key. It holds no key material.
        public var dataRepresentation: Data { enclave.dataRepresentation }

        /// Removes the key from the token for good. CryptoKit has no such call, since its keys take up no room.
        public func destroy() throws { try enclave.destroy() }

        /// Signs the SHA-256 of `data`.
        public func signature(for data: some DataProtocol) throws -> ECDSASignature {
            try ECDSASignature(rawRepresentation: enclave.key.sign(data, using: .ecdsa(.sha256, encoding: .raw)))
        }

        /// Signs a digest, such as swift-crypto's. `Data` and arrays count as messages, as they do in CryptoKit.
        @_disfavoredOverload public func signature(for digest: some ContiguousBytes) throws -> ECDSASignature {
            try ECDSASignature(rawRepresentation: enclave.key.sign(digest: digest, using: .anyDigest))
        }
    }

    /// A P-256 signature.
    public struct ECDSASignature: Hashable, Sendable {
        /// The signature as r‖s.
        public let rawRepresentation: Data

        /// Reads r‖s, which is 64 bytes.
        public init(rawRepresentation: some DataProtocol) throws {
            guard rawRepresentation.count == 2 * KeyType.p256.byteCount else { throw Self.malformed }
            self.rawRepresentation = Data(rawRepresentation)
        }

        /// Reads the DER sequence of r and s.
        public init(derRepresentation: some DataProtocol) throws {
            guard let raw = KeyholdCrypto.ECDSASignature.raw(fromDER: Bytes(derRepresentation), curve: .p256) else {
                throw Self.malformed
            }
            rawRepresentation = Data(raw)
        }

        /// The signature as the DER sequence of r and s.
        public var derRepresentation: Data { Data(KeyholdCrypto.ECDSASignature.der(fromRaw: Bytes(rawRepresentation))) }

        private static var malformed: KeychainError {
            KeychainError(
                .invalidInput, "the data is not a P-256 signature", nextStep: "check whether it is DER or r‖s")
        }
    }
}

extension SecureEnclave.P256.PublicKey {
    /// Whether `signature` is this key's, over the SHA-256 of `data`.
    public func isValidSignature(_ signature: SecureEnclave.P256.Signing.ECDSASignature, for data: some DataProtocol)
        -> Bool
    {
        (try? key.verify(signature.rawRepresentation, for: data, using: .ecdsa(.sha256, encoding: .raw))) != nil
    }

    /// Whether `signature` is this key's, over a digest such as swift-crypto's.
    @_disfavoredOverload public func isValidSignature(
        _ signature: SecureEnclave.P256.Signing.ECDSASignature, for digest: some ContiguousBytes
    ) -> Bool {
        (try? key.verify(signature.rawRepresentation, forDigest: digest, using: .anyDigest)) != nil
    }
}

extension KeyAlgorithm {
    fileprivate static let anyDigest: KeyAlgorithm = KeyAlgorithm(.ecdsa(.digest(nil), .raw))
}
