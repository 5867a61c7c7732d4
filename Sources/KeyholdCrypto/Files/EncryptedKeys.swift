internal import COpenSSL
import KeyholdBase

/// The file formats that keep a private key under a passphrase. Each reader gives `nil` for another format.
enum EncryptedKeys {
    /// How often a passphrase is hashed in the files that Keyhold writes.
    static let rounds: Int32 = 600_000

    static func pkcs8(_ der: Secret, passphrase: KeyFile.Passphrase) throws -> KeyMaterial? {
        guard let envelope = OpenSSL.decoded(der, free: X509_SIG_free, by: { d2i_X509_SIG(nil, $0, $1) }) else {
            return nil
        }
        defer { X509_SIG_free(envelope) }
        let plain = try withText(of: passphrase()) { text, count in
            try withLegacyCiphers { contents(of: envelope, text, count) }
        }
        return try privateKey(in: plain ?? "")
    }

    /// The PKCS#8 in an `X509_SIG`, or `nil` if the passphrase is wrong. `PKCS8_decrypt` would refuse its second version.
    static func contents(of envelope: OpaquePointer?, _ text: UnsafePointer<CChar>?, _ count: Int32) -> Secret? {
        guard let plain = try? OpenSSL.encoded(by: { keyhold_open_envelope(envelope, text, count, $0) }) else {
            return nil
        }
        guard DER.members(of: plain).isEmpty else { return plain }
        // It may still be a key in BER, or one with padding after it.
        var info: OpaquePointer?
        defer { PKCS8_PRIV_KEY_INFO_free(info) }
        plain.withPointer { start in
            var cursor = Optional(start)
            info = d2i_PKCS8_PRIV_KEY_INFO(nil, &cursor, plain.count)
        }
        return info.flatMap { info in try? OpenSSL.encoded { i2d_PKCS8_PRIV_KEY_INFO(info, $0) } }
    }

    /// Other programs would take only a part of any other passphrase.
    static func requireOneLine(_ passphrase: Secret) throws {
        guard (1..<1024).contains(passphrase.count),
            !passphrase.withUnsafeBytes({ $0.contains { [0, 0x0A, 0x0D].contains($0) } })
        else {
            throw KeychainError(
                .invalidInput, "this format takes a passphrase of one line, with 1 to 1023 bytes",
                nextStep: "check the passphrase")
        }
    }

    static func legacyPEM(_ block: PEMBlock, header: String, passphrase: Secret) throws -> KeyMaterial {
        _ = OpenSSL.isStarted
        var cipher = EVP_CIPHER_INFO()
        var headers = Array("Proc-Type: 4,ENCRYPTED\n\(header)\n".utf8CString)
        guard PEM_get_EVP_CIPHER_INFO(&headers, &cipher) == 1 else {
            ERR_clear_error()
            throw KeychainError(.unsupported, "the key's cipher is unknown", nextStep: "convert it with `openssl pkey`")
        }
        let contents = try Secret(capacity: block.der.count) { buffer in
            var count = block.der.count
            block.der.withPointer { buffer.update(from: $0, count: count) }
            let status = try withLegacyCiphers {
                withText(of: passphrase) { text, _ in
                    PEM_do_header(&cipher, buffer, &count, nil, UnsafeMutableRawPointer(mutating: text))
                }
            }
            guard status == 1 else { throw wrongPassphrase }
            return count
        }
        return try privateKey(in: contents)
    }

    static func pkcs8Contents(of key: OpaquePointer) throws -> Secret {
        let info = try OpenSSL.require(EVP_PKEY2PKCS8(key), to: "encode a key")
        defer { PKCS8_PRIV_KEY_INFO_free(info) }
        return try OpenSSL.encoded { i2d_PKCS8_PRIV_KEY_INFO(info, $0) }
    }

    static func withText<Result>(of passphrase: Secret, _ body: (UnsafePointer<CChar>, Int32) throws -> Result) rethrows
        -> Result
    {
        try passphrase.withPointer {
            try body(UnsafeRawPointer($0).assumingMemoryBound(to: CChar.self), Int32(clamping: passphrase.count))
        }
    }

    private static func privateKey(in contents: Secret) throws -> KeyMaterial {
        if let key = try PlainKeys.privateKey(in: contents) { return key }
        throw wrongPassphrase
    }

    /// macOS and Windows export with RC2. A library context of its own keeps that cipher from the rest of the process.
    static func withLegacyCiphers<Result>(_ body: () throws -> Result) throws -> Result {
        let library = try OpenSSL.require(OSSL_LIB_CTX_new(), to: "read an encrypted key")
        let providers = ["default", "legacy"].compactMap { (name: String) in OSSL_PROVIDER_load(library, name) }
        let previous = OSSL_LIB_CTX_set0_default(library)
        defer {
            ERR_clear_error()
            OSSL_LIB_CTX_set0_default(previous)
            for provider in providers { OSSL_PROVIDER_unload(provider) }
            OSSL_LIB_CTX_free(library)
        }
        return try body()
    }

    static var wrongPassphrase: KeychainError {
        KeychainError(.authenticationFailed, "the passphrase does not open the file", nextStep: "check the passphrase")
    }
}
