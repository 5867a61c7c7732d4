internal import COpenSSL
import KeyholdBase

/// The file formats that keep a private key under a passphrase. Each reader gives `nil` for another format.
enum EncryptedKeys {
    static func pkcs8(_ der: Secret, passphrase: KeyFile.Passphrase) throws -> KeyMaterial? {
        guard let envelope = OpenSSL.decoded(der, free: X509_SIG_free, by: { d2i_X509_SIG(nil, $0, $1) }) else {
            return nil
        }
        defer { X509_SIG_free(envelope) }
        let contents = try withText(of: passphrase()) { text, count in
            try withLegacyCiphers {
                guard let info = PKCS8_decrypt(envelope, text, count) else { throw wrongPassphrase }
                defer { PKCS8_PRIV_KEY_INFO_free(info) }
                return try OpenSSL.encoded { i2d_PKCS8_PRIV_KEY_INFO(info, $0) }
            }
        }
        return try privateKey(in: contents)
    }

    /// The DER of the archive's key and certificates, the key's own certificate first.
    static func pkcs12(_ der: Secret, passphrase: KeyFile.Passphrase) throws -> [Secret]? {
        guard let probe = OpenSSL.decoded(der, free: PKCS12_free, by: { d2i_PKCS12(nil, $0, $1) }) else { return nil }
        PKCS12_free(probe)
        if let parts = try parts(ofArchive: der, passphrase: "") { return parts }
        guard let parts = try parts(ofArchive: der, passphrase: passphrase()) else { throw wrongPassphrase }
        return parts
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

    private static func parts(ofArchive der: Secret, passphrase: Secret) throws -> [Secret]? {
        try withLegacyCiphers {
            guard let archive = OpenSSL.decoded(der, free: PKCS12_free, by: { d2i_PKCS12(nil, $0, $1) }) else {
                return nil
            }
            var key: OpaquePointer?
            var leaf: OpaquePointer?
            var others: OpaquePointer?
            defer {
                PKCS12_free(archive)
                EVP_PKEY_free(key)
                X509_free(leaf)
                keyhold_free_certificates(others)
            }
            guard withText(of: passphrase, { text, _ in PKCS12_parse(archive, text, &key, &leaf, &others) }) == 1 else {
                return nil
            }
            var parts: [Secret] = []
            if let key { parts.append(try pkcs8Contents(of: key)) }
            if let leaf { parts.append(try OpenSSL.encoded { i2d_X509(leaf, $0) }) }
            while let other = keyhold_shift_certificate(others) {
                defer { X509_free(other) }
                parts.append(try OpenSSL.encoded { i2d_X509(other, $0) })
            }
            return parts
        }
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
        if let key = try KeyMaterial.decoded(contents, by: { d2i_AutoPrivateKey(nil, $0, $1) }) { return key }
        throw wrongPassphrase
    }

    /// macOS and Windows export with RC2. A library context of its own keeps that cipher from the rest of the process.
    private static func withLegacyCiphers<Result>(_ body: () throws -> Result) throws -> Result {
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

    private static var wrongPassphrase: KeychainError {
        KeychainError(.authenticationFailed, "the passphrase does not open the file", nextStep: "check the passphrase")
    }
}
