// swift-format-ignore-file: AlwaysUseLowerCamelCase

import Keyhold

/// Chooses the algorithm of the older calls, which work on buffers. The empty set is no padding.
public struct SecPadding: OptionSet, Hashable, Sendable {
    /// Apple's number for the padding.
    public let rawValue: UInt32

    /// The padding with this number.
    public init(rawValue: UInt32) { self.rawValue = rawValue }

    /// PKCS#1 v1.5, or for a key on a curve a DER signature.
    public static let PKCS1: Self = Self(rawValue: 1)
    /// OAEP with SHA-1.
    public static let OAEP: Self = Self(rawValue: 2)
    /// An ECDSA signature as r‖s.
    public static let sigRaw: Self = Self(rawValue: 0x4000)
    /// PKCS#1 v1.5 over a SHA-1 digest.
    public static let PKCS1SHA1: Self = Self(rawValue: 0x8002)
    /// PKCS#1 v1.5 over a SHA-224 digest.
    public static let PKCS1SHA224: Self = Self(rawValue: 0x8003)
    /// PKCS#1 v1.5 over a SHA-256 digest.
    public static let PKCS1SHA256: Self = Self(rawValue: 0x8004)
    /// PKCS#1 v1.5 over a SHA-384 digest.
    public static let PKCS1SHA384: Self = Self(rawValue: 0x8005)
    /// PKCS#1 v1.5 over a SHA-512 digest.
    public static let PKCS1SHA512: Self = Self(rawValue: 0x8006)

    fileprivate func encryption() throws -> SecKeyAlgorithm {
        try pick(from: [[]: .rsaEncryptionRaw, .PKCS1: .rsaEncryptionPKCS1, .OAEP: .rsaEncryptionOAEPSHA1])
    }

    fileprivate func signature(with key: SecKey) throws -> SecKeyAlgorithm {
        guard key.type.family == .rsa else {
            return self == .sigRaw ? .ecdsaSignatureRFC4754 : .ecdsaSignatureDigestX962
        }
        return try pick(from: [
            []: .rsaSignatureRaw, .PKCS1: .rsaSignatureDigestPKCS1v15Raw, .PKCS1SHA1: .rsaSignatureDigestPKCS1v15SHA1,
            .PKCS1SHA224: .rsaSignatureDigestPKCS1v15SHA224, .PKCS1SHA256: .rsaSignatureDigestPKCS1v15SHA256,
            .PKCS1SHA384: .rsaSignatureDigestPKCS1v15SHA384, .PKCS1SHA512: .rsaSignatureDigestPKCS1v15SHA512,
        ])
    }

    private func pick(from algorithms: [SecPadding: SecKeyAlgorithm]) throws -> SecKeyAlgorithm {
        guard let algorithm = algorithms[self] else {
            throw Failure.parameter("the padding does not suit this call", nextStep: "choose another")
        }
        return algorithm
    }
}

/// Encrypts with an RSA public key. `cipherTextLen` brings the buffer's size, and takes back the length used.
@discardableResult public func SecKeyEncrypt(
    _ key: SecKey, _ padding: SecPadding, _ plainText: UnsafePointer<UInt8>, _ plainTextLen: Int,
    _ cipherText: UnsafeMutablePointer<UInt8>, _ cipherTextLen: UnsafeMutablePointer<Int>
) -> OSStatus {
    status {
        try key.encrypt(Data(plainText, length: plainTextLen), using: padding.encryption())
            .fill(cipherText, length: cipherTextLen)
    }
}

/// Decrypts with an RSA private key. `plainTextLen` brings the buffer's size, and takes back the length used.
@discardableResult public func SecKeyDecrypt(
    _ key: SecKey, _ padding: SecPadding, _ cipherText: UnsafePointer<UInt8>, _ cipherTextLen: Int,
    _ plainText: UnsafeMutablePointer<UInt8>, _ plainTextLen: UnsafeMutablePointer<Int>
) -> OSStatus {
    status {
        let block = try key.decrypt(Data(cipherText, length: cipherTextLen), using: padding.encryption())
        // Unlike the newer call, this one gives an unpadded block without its leading zeros.
        try (padding.isEmpty ? block.drop { $0 == 0 } : block).fill(plainText, length: plainTextLen)
    }
}

/// Signs a digest. `sigLen` brings the buffer's size, and takes back the length used.
@discardableResult public func SecKeyRawSign(
    _ key: SecKey, _ padding: SecPadding, _ dataToSign: UnsafePointer<UInt8>, _ dataToSignLen: Int,
    _ sig: UnsafeMutablePointer<UInt8>, _ sigLen: UnsafeMutablePointer<Int>
) -> OSStatus {
    status {
        try key.sign(Data(dataToSign, length: dataToSignLen), using: padding.signature(with: key))
            .fill(sig, length: sigLen)
    }
}

/// Checks the signature of a digest.
public func SecKeyRawVerify(
    _ key: SecKey, _ padding: SecPadding, _ signedData: UnsafePointer<UInt8>, _ signedDataLen: Int,
    _ sig: UnsafePointer<UInt8>, _ sigLen: Int
) -> OSStatus {
    status {
        try key.verify(
            Data(sig, length: sigLen), for: Data(signedData, length: signedDataLen), using: padding.signature(with: key)
        )
    }
}

extension Data {
    fileprivate init(_ start: UnsafePointer<UInt8>, length: Int) throws {
        guard length >= 0 else { throw Failure.parameter("a length is negative", nextStep: "pass the input's size") }
        self.init(bytes: start, count: length)
    }

    fileprivate func fill(_ buffer: UnsafeMutablePointer<UInt8>, length: UnsafeMutablePointer<Int>) throws {
        guard count <= length.pointee else {
            throw Failure.parameter("the buffer is too small", nextStep: "give one of \(count) bytes")
        }
        copyBytes(to: buffer, count: count)
        length.pointee = count
    }
}
