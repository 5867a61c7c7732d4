internal import COpenSSL
import FoundationEssentials
import KeyholdBase

/// AES-GCM with a 128- or 256-bit key and a 16-byte tag after the ciphertext.
package struct GaloisCounterMode {
    package static let tagSize: Int = 16

    private let key: Secret
    private let nonce: Bytes
    private let associatedData: Bytes

    package init(key: Secret, nonce: Bytes, associatedData: Bytes = []) {
        self.key = key
        self.nonce = nonce
        self.associatedData = associatedData
    }

    package func seal(_ plaintext: some ContiguousBytes) throws -> Bytes {
        try plaintext.withPointerAndCount { input, count in
            try Bytes(unsafeUninitializedCapacity: count + Self.tagSize) { buffer, written in
                try encrypt(input, count: count, into: OpenSSL.require(buffer.baseAddress, to: "encrypt"))
                written = count + Self.tagSize
            }
        }
    }

    /// Replaces the plaintext in `bytes` with `header`, the ciphertext and the tag.
    func seal(inPlace bytes: inout Bytes, after header: Bytes) throws {
        let count = bytes.count
        bytes.insert(contentsOf: header, at: 0)
        bytes += Bytes(repeating: 0, count: Self.tagSize)
        try bytes.withUnsafeMutableBufferPointer { buffer in
            let body = try OpenSSL.require(buffer.baseAddress, to: "encrypt") + header.count
            try encrypt(body, count: count, into: body)
        }
    }

    /// The plaintext, or `nil` if `sealed` is not authentic.
    package func open(_ sealed: ArraySlice<UInt8>) throws -> Secret? {
        let count = sealed.count - Self.tagSize
        guard count >= 0 else { return nil }
        var isAuthentic = false
        let plaintext = try Secret(capacity: count) { output in
            isAuthentic = try sealed.withPointerAndCount { input, _ in try decrypt(input, count: count, into: output) }
            return count
        }
        return isAuthentic ? plaintext : nil
    }

    /// Replaces `bytes` with their plaintext. If they are not authentic, it leaves them as they were and returns false.
    func open(inPlace bytes: inout Bytes, afterHeaderOf headerSize: Int) throws -> Bool {
        let count = bytes.count - headerSize - Self.tagSize
        guard count >= 0 else { return false }
        let isAuthentic = try bytes.withUnsafeMutableBufferPointer { buffer in
            let start = try OpenSSL.require(buffer.baseAddress, to: "decrypt")
            let body = start + headerSize
            guard try decrypt(body, count: count, into: body) else {
                // The same key stream, applied again, gives the ciphertext back.
                _ = try decrypt(body, count: count, into: body)
                return false
            }
            start.update(from: body, count: count)
            OPENSSL_cleanse(start + count, buffer.count - count)
            return true
        }
        if isAuthentic { bytes.removeLast(headerSize + Self.tagSize) }
        return isAuthentic
    }

    /// Writes the tag after the ciphertext.
    private func encrypt(_ input: UnsafePointer<UInt8>, count: Int, into output: UnsafeMutablePointer<UInt8>) throws {
        try withContext(encrypting: true) { context in
            try update(context, from: input, count: count, into: output)
            var unused: Int32 = 0
            try OpenSSL.require(EVP_CipherFinal_ex(context, output + count, &unused), to: "encrypt")
            let status = EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, Int32(Self.tagSize), output + count)
            try OpenSSL.require(status, to: "encrypt")
        }
    }

    /// Returns whether the tag after the ciphertext is right.
    private func decrypt(_ input: UnsafePointer<UInt8>, count: Int, into output: UnsafeMutablePointer<UInt8>) throws
        -> Bool
    {
        try withContext(encrypting: false) { context in
            try update(context, from: input, count: count, into: output)
            var (tag, unused) = (Bytes(UnsafeBufferPointer(start: input + count, count: Self.tagSize)), Int32(0))
            let isAuthentic =
                EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, Int32(Self.tagSize), &tag) == 1
                && EVP_CipherFinal_ex(context, output + count, &unused) == 1
            if !isAuthentic { ERR_clear_error() }
            return isAuthentic
        }
    }

    private func withContext<Result>(encrypting: Bool, _ body: (OpaquePointer) throws -> Result) throws -> Result {
        let action = "start AES-GCM"
        let cipher = try OpenSSL.require(Self.ciphers[key.count], to: action)
        let context = try OpenSSL.require(EVP_CIPHER_CTX_new(), to: action)
        defer { EVP_CIPHER_CTX_free(context) }
        let direction: Int32 = encrypting ? 1 : 0
        let hasUsualNonce = nonce.count == 12
        if !hasUsualNonce {
            try OpenSSL.require(EVP_CipherInit_ex2(context, cipher, nil, nil, direction, nil), to: action)
            try OpenSSL.require(
                EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_IVLEN, Int32(nonce.count), nil), to: action)
        }
        let status = key.withPointer {
            EVP_CipherInit_ex2(context, hasUsualNonce ? cipher : nil, $0, nonce, direction, nil)
        }
        try OpenSSL.require(status, to: action)
        try update(context, from: associatedData, count: associatedData.count, into: nil)
        return try body(context)
    }

    /// OpenSSL counts in 32 bits, so long input goes in pieces.
    private func update(
        _ context: OpaquePointer, from input: UnsafePointer<UInt8>, count: Int,
        into output: UnsafeMutablePointer<UInt8>?
    ) throws {
        for offset in stride(from: 0, to: count, by: 1 << 30) {
            var written: Int32 = 0
            let piece = Int32(min(count - offset, 1 << 30))
            let status = EVP_CipherUpdate(context, output.map { $0 + offset }, &written, input + offset, piece)
            try OpenSSL.require(status, to: "run AES-GCM")
        }
    }

    // Fetched algorithms are immutable.
    nonisolated(unsafe) private static let ciphers: [Int: OpaquePointer] = {
        _ = OpenSSL.isStarted
        return [16, 32].reduce(into: [:]) { $0[$1] = EVP_CIPHER_fetch(nil, "AES-\($1 * 8)-GCM", nil) }
    }()
}
