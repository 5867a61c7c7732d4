import Foundation
import Keyhold

/// CryptoKit's interface to the Secure Enclave, which here is the keychain's token. Its calls throw `KeychainError`.
public enum SecureEnclave {
    /// Whether there is a keychain that opens.
    public static var isAvailable: Bool { (try? AppleKeychain.current) != nil }

    /// Keys on NIST P-256.
    public enum P256 {
        /// Keys that sign.
        public enum Signing {}
        /// Keys that agree on secrets.
        public enum KeyAgreement {}
    }
}

extension SecureEnclave.P256 {
    /// The public half of a token key, or of a peer's key.
    public struct PublicKey: Hashable, Sendable {
        let key: Keyhold.PublicKey

        init(_ key: Keyhold.PublicKey) throws {
            guard key.attributes.type == .p256 else {
                throw KeychainError(.invalidInput, "the key is \(key.attributes.type)", nextStep: "use a P-256 key")
            }
            self.key = key
            derRepresentation = try key.export(as: .der)
            pemRepresentation = String(decoding: try key.export(as: .pem), as: UTF8.self).trimmingCharacters(
                in: .newlines)
        }

        /// Reads `04‖X‖Y`.
        public init(x963Representation: some ContiguousBytes) throws {
            try self.init(Keyhold.PublicKey(rawRepresentation: x963Representation, family: .ellipticCurve))
        }

        /// Reads `X‖Y`.
        public init(rawRepresentation: some ContiguousBytes) throws {
            try self.init(x963Representation: [4] + Bytes(copying: rawRepresentation))
        }

        /// Reads a SubjectPublicKeyInfo.
        public init(derRepresentation: some ContiguousBytes) throws {
            try self.init(Keyhold.PublicKey(importing: derRepresentation))
        }

        /// Reads a SubjectPublicKeyInfo in PEM.
        public init(pemRepresentation: String) throws { try self.init(derRepresentation: Data(pemRepresentation.utf8)) }

        /// The key as a SubjectPublicKeyInfo.
        public let derRepresentation: Data
        /// The key as a SubjectPublicKeyInfo in PEM.
        public let pemRepresentation: String

        /// The key as `04‖X‖Y`.
        public var x963Representation: Data { key.rawRepresentation }

        /// The key as `X‖Y`.
        public var rawRepresentation: Data { Data(x963Representation.dropFirst()) }
    }
}

/// What both kinds of private key are made of: a token key that `SecItem` calls do not list.
struct EnclaveKey: Sendable {
    let publicKey: SecureEnclave.P256.PublicKey
    let dataRepresentation: Data
    private let found: PrivateKey
    private let keychain: Keychain
    private let options: CallOptions

    init(for use: KeyUses, accessControl: SecAccessControl?, context: LAContext?) throws {
        guard let control = try? accessControl?.enforceable() ?? AccessControl(.afterFirstUnlockThisDeviceOnly) else {
            throw KeychainError(.unsupported, "there is no paired device to ask", nextStep: "require userPresence")
        }
        var keyOptions = KeyOptions(label: "SecureEnclave.P256", accessControl: control, uses: use)
        keyOptions.fields[flag: .isUnlisted] = true
        try self.init(context: context) { try $0.createKey(options: keyOptions) }
    }

    init(for use: KeyUses, dataRepresentation: Data, context: LAContext?) throws {
        try self.init(context: context) { try $0.key(dataRepresentation: dataRepresentation) }
        guard found.attributes.uses.contains(use) else {
            throw KeychainError(
                .invalidInput, "the key cannot \(use.verbs.joined())",
                nextStep: "load it as the kind that it was made as")
        }
    }

    private init(context: LAContext?, obtain: (Keychain) throws -> PrivateKey) throws {
        options = CallOptions(context: context)
        keychain = try AppleKeychain.current.authenticated(with: options.authentication)
        found = try obtain(keychain)
        publicKey = try SecureEnclave.P256.PublicKey(found.publicKey)
        dataRepresentation = found.dataRepresentation ?? Data()
    }

    var key: PrivateKey { options.refreshing(found) }

    func destroy() throws { try keychain.delete(.privateKeys.location(.token).publicKey(found.publicKey)) }
}
