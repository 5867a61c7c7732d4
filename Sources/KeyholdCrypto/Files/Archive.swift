internal import COpenSSL
import KeyholdBase

/// Everything in a PKCS#12 archive or a PKCS#7 bundle. OpenSSL's own PKCS#12 reader keeps one key and drops the rest.
package struct Archive {
    /// Each key's PKCS#8, and the name that the archive gives it.
    private(set) var keys: [(der: Secret, name: String?)] = []
    private(set) var certificates: [Secret] = []
    private(set) var others: [ForeignContent] = []

    /// `nil` for another format.
    init?(pkcs7 der: Secret) throws {
        guard let bundle = OpenSSL.decoded(der, free: PKCS7_free, by: { d2i_PKCS7(nil, $0, $1) }) else { return nil }
        defer { PKCS7_free(bundle) }
        guard OBJ_obj2nid(bundle.pointee.type) == NID_pkcs7_signed, let signed = bundle.pointee.d.sign?.pointee else {
            others = [.message]
            return
        }
        certificates = try Self.items(in: signed.cert).map { item in try OpenSSL.encoded { i2d_X509(item, $0) } }
        others = Self.items(in: signed.crl).map { _ in .revocationList }
        if OPENSSL_sk_num(signed.signer_info) > 0 { others.append(.message) }
    }

    /// `nil` for another format.
    init?(pkcs12 der: Secret, passphrase: KeyFile.Passphrase) throws {
        guard let file = OpenSSL.decoded(der, free: PKCS12_free, by: { d2i_PKCS12(nil, $0, $1) }) else { return nil }
        defer { PKCS12_free(file) }
        // Having no passphrase is written in two ways, which give different keys.
        if try EncryptedKeys.withLegacyCiphers({ (try? open(file, nil, 0)) != nil || (try? open(file, "", 0)) != nil })
        {
            return
        }
        try EncryptedKeys.withText(of: passphrase()) { text, count in
            try EncryptedKeys.withLegacyCiphers { try open(file, text, count) }
        }
    }

    /// An archive of a key and its chain, which starts with the key's own certificate.
    package static func pkcs12(
        of key: KeyMaterial, named name: String?, chain: [CertificateContents], passphrase: Secret
    )
        throws -> Secret
    {
        try EncryptedKeys.requireOneLine(passphrase)
        let stack = try OpenSSL.require(OPENSSL_sk_new_null(), to: "write PKCS#12")
        defer { keyhold_free_certificates(stack) }
        for certificate in chain {
            let copy = try certificate.withHandle { X509_dup($0) }
            try OpenSSL.require(OPENSSL_sk_push(stack, UnsafeRawPointer(copy)), to: "write PKCS#12")
        }
        let leaf = OpaquePointer(OPENSSL_sk_shift(stack))
        defer { X509_free(leaf) }
        let (cipher, rounds) = (NID_aes_256_cbc, EncryptedKeys.rounds)
        let file = EncryptedKeys.withText(of: passphrase) { text, _ in
            PKCS12_create(text, name, key.handle, leaf, stack, cipher, cipher, rounds, rounds, 0)
        }
        return try OpenSSL.using(file, free: PKCS12_free, to: "write PKCS#12") { file in
            try OpenSSL.encoded { i2d_PKCS12(file, $0) }
        }
    }

    private mutating func open(_ file: OpaquePointer, _ text: UnsafePointer<CChar>?, _ count: Int32) throws {
        (keys, certificates, others) = ([], [], [])
        let hasMAC = PKCS12_mac_present(file) == 1
        guard !hasMAC || PKCS12_verify_mac(file, text, count) == 1, let safes = PKCS12_unpack_authsafes(file) else {
            throw EncryptedKeys.wrongPassphrase
        }
        defer { OPENSSL_sk_pop_free(safes) { PKCS7_free($0?.assumingMemoryBound(to: PKCS7.self)) } }
        let failure = hasMAC ? Self.partlyOpened : EncryptedKeys.wrongPassphrase
        for safe in Self.items(in: safes).map({ UnsafeMutablePointer<PKCS7>($0) }) {
            let kind = OBJ_obj2nid(safe.pointee.type)
            guard kind == NID_pkcs7_data || kind == NID_pkcs7_encrypted else {
                others.append(.message)
                continue
            }
            let bags = kind == NID_pkcs7_data ? PKCS12_unpack_p7data(safe) : PKCS12_unpack_p7encdata(safe, text, count)
            defer { OPENSSL_sk_pop_free(bags) { PKCS12_SAFEBAG_free(OpaquePointer($0)) } }
            guard bags != nil else { throw failure }
            try read(bags: bags) { envelope in
                guard let contents = EncryptedKeys.contents(of: envelope, text, count) else { throw failure }
                return contents
            }
        }
    }

    private mutating func read(bags: OpaquePointer?, decrypt: (OpaquePointer?) throws -> Secret) throws {
        for bag in Self.items(in: bags) {
            let text = PKCS12_get_friendlyname(bag)
            defer { keyhold_clear_free(text, 0) }
            let name = text.map { String(cString: $0) }
            switch PKCS12_SAFEBAG_get_nid(bag) {
            case NID_keyBag:
                keys.append((try OpenSSL.encoded { i2d_PKCS8_PRIV_KEY_INFO(PKCS12_SAFEBAG_get0_p8inf(bag), $0) }, name))
            case NID_pkcs8ShroudedKeyBag: keys.append((try decrypt(PKCS12_SAFEBAG_get0_pkcs8(bag)), name))
            case NID_safeContentsBag: try read(bags: PKCS12_SAFEBAG_get0_safes(bag), decrypt: decrypt)
            case NID_secretBag: others.append(.secretKey(named: name))
            case NID_crlBag: others.append(.revocationList)
            default:
                guard let certificate = PKCS12_SAFEBAG_get1_cert(bag) else {
                    others.append(.unknownEntry)
                    continue
                }
                defer { X509_free(certificate) }
                certificates.append(try OpenSSL.encoded { i2d_X509(certificate, $0) })
            }
        }
    }

    private static func items(in stack: OpaquePointer?) -> [OpaquePointer] {
        (0..<max(OPENSSL_sk_num(stack), 0)).compactMap { OpaquePointer(OPENSSL_sk_value(stack, $0)) }
    }

    private static let partlyOpened: KeychainError = KeychainError(
        .unsupported, "a part of the PKCS#12 file has a second passphrase, or a cipher that this OpenSSL lacks",
        nextStep: "export it again with one passphrase and AES")
}
