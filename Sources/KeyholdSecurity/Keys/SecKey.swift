// swift-format-ignore-file: AlwaysUseLowerCamelCase

import Keyhold

/// A public or a private key: on the token, in the store or only in memory.
public final class SecKey: NSObject, @unchecked Sendable {
    let publicKey: PublicKey
    private let found: PrivateKey?
    let options: CallOptions

    init(_ key: PublicKey) {
        publicKey = key
        found = nil
        options = CallOptions()
    }

    init(_ key: PrivateKey, options: CallOptions) {
        publicKey = key.publicKey
        found = key
        self.options = options
    }

    /// The key's type and name, and nothing secret.
    public override var description: String { "SecKey(\(found?.description ?? publicKey.description))" }

    /// A hash of the public half.
    public override var hash: Int { publicKey.hashValue }

    /// Whether `object` is the same half of the same pair.
    public override func isEqual(_ object: Any?) -> Bool {
        (object as? SecKey).map { $0.publicKey == publicKey && ($0.found == nil) == (found == nil) } ?? false
    }

    /// `nil` for a public key.
    var privateKey: PrivateKey? { found.map(options.refreshing) }

    var item: any SecurityItem {
        if let privateKey { return privateKey }
        return publicKey
    }

    var type: KeyType { publicKey.attributes.type }

    func supports(_ operation: KeyOperation, _ algorithm: KeyAlgorithm) -> Bool {
        found?.supports(operation, algorithm) ?? publicKey.supports(operation, algorithm)
    }

    func sign(_ data: Data, using algorithm: SecKeyAlgorithm) throws -> Data {
        let (key, chosen) = try privateHalf(for: .sign, algorithm)
        return try key.sign(data, using: chosen)
    }

    func verify(_ signature: Data, for data: Data, using algorithm: SecKeyAlgorithm) throws {
        try publicKey.verify(signature, for: data, using: supported(algorithm, for: .verify))
    }

    func encrypt(_ plaintext: Data, using algorithm: SecKeyAlgorithm) throws -> Data {
        try publicKey.encrypt(plaintext, using: supported(algorithm, for: .encrypt))
    }

    func decrypt(_ ciphertext: Data, using algorithm: SecKeyAlgorithm) throws -> Data {
        let (key, chosen) = try privateHalf(for: .decrypt, algorithm)
        return try key.decrypt(ciphertext, using: chosen).revealData()
    }

    fileprivate func privateHalf(for operation: KeyOperation, _ algorithm: SecKeyAlgorithm) throws
        -> (PrivateKey, KeyAlgorithm)
    {
        guard let privateKey else { throw cannot(operation, algorithm) }
        return (privateKey, try supported(algorithm, for: operation))
    }

    private func supported(_ algorithm: SecKeyAlgorithm, for operation: KeyOperation) throws -> KeyAlgorithm {
        guard let chosen = algorithm.algorithm, supports(operation, chosen) else { throw cannot(operation, algorithm) }
        return chosen
    }

    private func cannot(_ operation: KeyOperation, _ algorithm: SecKeyAlgorithm) -> Failure {
        .parameter(
            "\(description) cannot \(operation) with \(algorithm.algorithm?.name ?? "an unknown algorithm")",
            nextStep: "ask SecKeyIsAlgorithmSupported, and use the public key to verify or encrypt")
    }
}

/// What `CFGetTypeID` gives for a key.
public func SecKeyGetTypeID() -> CFTypeID { CFTypeID(SecKey.self) }

/// The public half of a key, which needs neither the token nor the user.
public func SecKeyCopyPublicKey(_ key: SecKey) -> SecKey? { SecKey(key.publicKey) }

/// The size in bytes of an RSA key's modulus, or of one coordinate on a curve.
public func SecKeyGetBlockSize(_ key: SecKey) -> Int { key.type.byteCount }

/// The key as X9.63 on the NIST curves, or as PKCS#1 DER for RSA. It fails for a private key on the token.
public func SecKeyCopyExternalRepresentation(_ key: SecKey, _ error: UnsafeMutablePointer<Unmanaged<CFError>?>?)
    -> CFData?
{
    reporting(to: error) { NSData(data: try key.item.data()) }
}

/// The key's attributes, with its data if that can be read without passing a guard. It never prompts.
public func SecKeyCopyAttributes(_ key: SecKey) -> CFDictionary? {
    let found = FoundItem(key.item)
    var attributes = found.attributes
    // A search gives these two as numbers, but here they are the constants themselves.
    for name in [kSecAttrKeyType as String, kSecAttrKeyClass as String] {
        attributes[name] = (attributes[name] as? NSNumber)?.stringValue
    }
    if !found.fields.isOnToken, found.fields.accessControl.constraints.isEmpty, let data = try? key.item.data() {
        attributes[kSecValueData as String] = data
    }
    return attributes as NSDictionary
}

/// Whether this very key can do `operation` with `algorithm`. Only public keys verify and encrypt.
public func SecKeyIsAlgorithmSupported(_ key: SecKey, _ operation: SecKeyOperationType, _ algorithm: SecKeyAlgorithm)
    -> Bool
{
    algorithm.algorithm.map { key.supports(operation.operation, $0) } ?? false
}

/// Signs a message or a digest, as `algorithm` says. It blocks while the token works or the user is asked.
public func SecKeyCreateSignature(
    _ key: SecKey, _ algorithm: SecKeyAlgorithm, _ dataToSign: CFData,
    _ error: UnsafeMutablePointer<Unmanaged<CFError>?>?
) -> CFData? {
    reporting(to: error) { NSData(data: try key.sign(dataToSign as Data, using: algorithm)) }
}

/// Whether `signature` is right. If it is not, the error is `errSecVerifyFailed`.
public func SecKeyVerifySignature(
    _ key: SecKey, _ algorithm: SecKeyAlgorithm, _ signedData: CFData, _ signature: CFData,
    _ error: UnsafeMutablePointer<Unmanaged<CFError>?>?
) -> Bool {
    reporting(to: error) { try key.verify(signature as Data, for: signedData as Data, using: algorithm) } != nil
}

/// Encrypts to a public key.
public func SecKeyCreateEncryptedData(
    _ key: SecKey, _ algorithm: SecKeyAlgorithm, _ plaintext: CFData,
    _ error: UnsafeMutablePointer<Unmanaged<CFError>?>?
) -> CFData? {
    reporting(to: error) { NSData(data: try key.encrypt(plaintext as Data, using: algorithm)) }
}

/// Decrypts with a private key. Every bad ciphertext gives `errSecParam`.
public func SecKeyCreateDecryptedData(
    _ key: SecKey, _ algorithm: SecKeyAlgorithm, _ ciphertext: CFData,
    _ error: UnsafeMutablePointer<Unmanaged<CFError>?>?
) -> CFData? {
    reporting(to: error) { NSData(data: try key.decrypt(ciphertext as Data, using: algorithm)) }
}

/// The secret that `privateKey` shares with the holder of `publicKey`. Only the X9.63 forms use `parameters`.
public func SecKeyCopyKeyExchangeResult(
    _ privateKey: SecKey, _ algorithm: SecKeyAlgorithm, _ publicKey: SecKey, _ parameters: CFDictionary,
    _ error: UnsafeMutablePointer<Unmanaged<CFError>?>?
) -> CFData? {
    reporting(to: error) {
        var arguments = try Arguments(parameters)
        let size = try arguments.take(SecKeyKeyExchangeParameter.requestedSize.name)?.integer()
        let info = try arguments.take(SecKeyKeyExchangeParameter.sharedInfo.name)?.data() ?? Data()
        try arguments.requireAllTaken()
        let (key, chosen) = try privateKey.privateHalf(for: .keyAgreement, algorithm)
        let secret =
            try chosen == .ecdh
            ? key.sharedSecret(with: publicKey.publicKey, using: chosen)
            : key.sharedSecret(with: publicKey.publicKey, using: chosen, byteCount: size, sharedInfo: info)
        return NSData(data: secret.revealData())
    }
}
