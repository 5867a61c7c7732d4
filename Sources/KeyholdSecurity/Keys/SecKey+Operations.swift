// swift-format-ignore-file: AlwaysUseLowerCamelCase

import Foundation
import Keyhold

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

extension SecKey {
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
