internal import COpenSSL
import KeyholdBase

/// ChaCha20-Poly1305 (RFC 8439) under one key, with no associated data, and the tag after the ciphertext.
///
/// One OpenSSL context serves every message, so it is for one thread at a time.
package final class ChaChaPoly {
    package static let tagSize: Int = 16
    package static let nonceSize: Int = 12

    private let context: OpaquePointer

    package init(key: Secret) throws {
        let action = "start ChaCha20-Poly1305"
        _ = OpenSSL.isStarted
        let cipher = try OpenSSL.require(
            key.count == 32 ? EVP_CIPHER_fetch(nil, "ChaCha20-Poly1305", nil) : nil, to: action)
        defer { EVP_CIPHER_free(cipher) }
        context = try OpenSSL.require(EVP_CIPHER_CTX_new(), to: action)
        try OpenSSL.require(key.withPointer { EVP_CipherInit_ex2(context, cipher, $0, nil, 1, nil) }, to: action)
    }

    deinit { EVP_CIPHER_CTX_free(context) }

    /// `output` has room for `count` bytes and the tag.
    package func seal(_ input: UnsafePointer<UInt8>, count: Int, nonce: Bytes, into output: UnsafeMutablePointer<UInt8>)
        throws
    {
        try run(encrypting: true, input, count: count, nonce: nonce, into: output)
        var unused: Int32 = 0
        try OpenSSL.require(EVP_CipherFinal_ex(context, output + count, &unused), to: "encrypt")
        let status = EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, Int32(Self.tagSize), output + count)
        try OpenSSL.require(status, to: "encrypt")
    }

    /// The tag follows the `count` bytes of `input`. Unless it returns true, `output` must not be used.
    package func open(_ input: UnsafePointer<UInt8>, count: Int, nonce: Bytes, into output: UnsafeMutablePointer<UInt8>)
        throws -> Bool
    {
        try run(encrypting: false, input, count: count, nonce: nonce, into: output)
        var unused: Int32 = 0
        let tag = UnsafeMutablePointer(mutating: input + count)
        let isAuthentic =
            EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, Int32(Self.tagSize), tag) == 1
            && EVP_CipherFinal_ex(context, output + count, &unused) == 1
        if !isAuthentic { ERR_clear_error() }
        return isAuthentic
    }

    func seal(_ plaintext: Secret, nonce: Bytes) throws -> Bytes {
        var sealed = Bytes(repeating: 0, count: plaintext.count + Self.tagSize)
        try plaintext.withPointer { try seal($0, count: plaintext.count, nonce: nonce, into: &sealed) }
        return sealed
    }

    /// The plaintext, or `nil` if `sealed` is not authentic.
    func open(_ sealed: Bytes, nonce: Bytes) throws -> Secret? {
        let count = sealed.count - Self.tagSize
        guard count >= 0 else { return nil }
        var isAuthentic = false
        let plaintext = try Secret(capacity: count) { output in
            isAuthentic = try open(sealed, count: count, nonce: nonce, into: output)
            return count
        }
        return isAuthentic ? plaintext : nil
    }

    private func run(
        encrypting: Bool, _ input: UnsafePointer<UInt8>, count: Int, nonce: Bytes,
        into output: UnsafeMutablePointer<UInt8>
    ) throws {
        var written: Int32 = 0
        guard nonce.count == Self.nonceSize, let count = Int32(exactly: count),
            EVP_CipherInit_ex2(context, nil, nil, nonce, encrypting ? 1 : 0, nil) == 1,
            EVP_CipherUpdate(context, output, &written, input, count) == 1
        else { throw OpenSSL.failure("run ChaCha20-Poly1305") }
    }
}
