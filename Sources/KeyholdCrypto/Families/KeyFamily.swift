import KeyholdBase

/// Every family of key pairs, in the order in which help lists their types.
let keyFamilies: [any KeyFamily] = [NISTCurveFamily(), RSAFamily(), Ed25519Family(), X25519Family()]

/// What is particular to one family of key pairs. Each `handle` is an `EVP_PKEY`.
///
/// A family also adopts `SigningFamily`, `SSHKeyFamily` and `WebKeyFamily` where they apply.
protocol KeyFamily: Sendable {
    /// The name in the store, which must be OpenSSL's too.
    var name: KeyType.Family { get }
    var generable: [KeyType] { get }
    var decryptsDirectly: Bool { get }
    func name(of type: KeyType) -> String
    /// At most one for each operation.
    func defaultAlgorithms(for type: KeyType) -> [KeyAlgorithm]
    /// Throws for a curve or a size that Keyhold does not hold.
    func type(of handle: OpaquePointer) throws -> KeyType
    func configure(generator context: OpaquePointer, for type: KeyType) -> Bool
    // The bare forms that Apple's SecKey and CryptoKit use, which are also what the store holds.
    func publicBytes(of handle: OpaquePointer, type: KeyType) throws -> Bytes
    func privateBytes(of key: KeyMaterial) throws -> Secret
    func publicKey(_ bytes: Bytes) throws -> KeyMaterial
    func privateKey(_ bytes: Secret) throws -> KeyMaterial
}

protocol SigningFamily: KeyFamily {
    func sign(_ input: Bytes, with primitive: SignaturePrimitive, by key: KeyMaterial) throws -> Bytes
    func isValid(_ signature: Bytes, for input: Bytes, with: SignaturePrimitive, by key: KeyMaterial) throws -> Bool
    /// How X.509 names the default signature algorithm: OpenSSL's NID, and the ASN.1 type of its parameter.
    func x509Algorithm(for type: KeyType) -> (nid: Int32, parameter: Int32)
}

extension KeyFamily {
    var decryptsDirectly: Bool { false }

    func malformed(_ kind: String, count: Int, expected: String) -> KeychainError {
        KeychainError(
            .invalidInput, "these \(count) bytes are not \(kind), which is \(expected)",
            nextStep: "check that the key is complete and in that form")
    }
}
