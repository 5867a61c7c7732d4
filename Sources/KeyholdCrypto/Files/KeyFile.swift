internal import COpenSSL
import FoundationEssentials
import KeyholdBase

/// The keys and certificates in a file, whatever its format.
package struct KeyFile {
    /// Called only when the file turns out to be encrypted.
    package typealias Passphrase = () throws -> Secret

    package static let sizeLimit: Int = 1 << 20

    package internal(set) var privateKeys: [KeyMaterial] = []
    package internal(set) var publicKeys: [KeyMaterial] = []
    package internal(set) var certificates: [CertificateContents] = []

    /// What the caller is after, so that it is not asked for the passphrase of a key that it does not need.
    package enum Interest {
        case privateKey
        case publicKey
        case certificates
    }

    package init(_ file: Secret, for interest: Interest, passphrase: Passphrase) throws {
        try Self.requireWithinLimit(file)
        if try read(binary: file, passphrase: passphrase) { return }
        let blocks = try PEMBlock.all(in: file) { label in
            ["PRIVATE KEY", "PUBLIC KEY", "CERTIFICATE"].contains(where: label.hasSuffix)
        }
        if blocks.isEmpty {
            if try read(sshOrWebKeys: file) { return }
            let decodings = try Self.decodings(ofText: file)
            for candidate in decodings where try read(binary: candidate, passphrase: passphrase) { return }
            throw Self.explainFailure(of: decodings.first ?? file, subject: "the input")
        }
        let privateBlocks = blocks.filter { $0.label.hasSuffix("PRIVATE KEY") }
        let publicBlocks = blocks.filter { $0.label.hasSuffix("PUBLIC KEY") }
        let certificateBlocks = blocks.filter { $0.label.hasSuffix("CERTIFICATE") }
        let wanted: [PEMBlock] =
            switch interest {
            case .privateKey: privateBlocks + certificateBlocks + (privateBlocks.isEmpty ? publicBlocks : [])
            case .publicKey: [publicBlocks, certificateBlocks, privateBlocks].first { !$0.isEmpty } ?? []
            case .certificates: certificateBlocks
            }
        for block in wanted { try read(block, for: interest, passphrase: passphrase) }
    }

    package static func requireWithinLimit(_ file: Secret) throws {
        guard file.count <= Self.sizeLimit else {
            throw KeychainError(
                .invalidInput, "the file is larger than the limit of \(describeSize(Self.sizeLimit))",
                nextStep: "check that it is the right file")
        }
    }

    /// The one private key in the file.
    package func onlyPrivateKey() throws -> KeyMaterial {
        guard privateKeys.isEmpty else { return try Self.only(privateKeys, called: "private keys") }
        let found = publicKeys.isEmpty ? (certificates.isEmpty ? "no key" : "only a certificate") : "only a public key"
        throw KeychainError(.invalidInput, "the input holds \(found)", nextStep: "give the file with the private key")
    }

    /// The one public key in the file, or else that of its first certificate or its private key.
    package func onlyPublicKey() throws -> KeyMaterial {
        if !publicKeys.isEmpty { return try Self.only(publicKeys, called: "public keys") }
        if !privateKeys.isEmpty { return try onlyPrivateKey().publicHalf() }
        if let certificate = certificates.first { return try certificate.publicKey() }
        throw KeychainError(.invalidInput, "the input holds no key", nextStep: "give a public key or a certificate")
    }

    private static func only(_ keys: [KeyMaterial], called name: String) throws -> KeyMaterial {
        let count = Set(keys.map(\.publicBytes)).count
        guard count == 1, let key = keys.first else {
            throw KeychainError(
                .invalidInput, "the input holds \(count) different \(name)", nextStep: "put each in its own file")
        }
        return key
    }

    private mutating func read(_ block: PEMBlock, for interest: Interest, passphrase: Passphrase) throws {
        if let header = block.legacyEncryption {
            try add(privateKey: EncryptedKeys.legacyPEM(block, header: header, passphrase: passphrase()))
        } else if block.label == "OPENSSH PRIVATE KEY" {
            let key = try OpenSSHKey.key(inPrivateFile: block.der, publicHalfOnly: interest == .publicKey)
            if interest == .publicKey { publicKeys.append(key) } else { try add(privateKey: key) }
        } else if try !read(binary: block.der, passphrase: passphrase) {
            throw Self.explainFailure(of: block.der, subject: "the \(block.label.quoted) block")
        }
    }

    /// Returns whether the file is a JWK, a JWKS or lines of OpenSSH public keys.
    private mutating func read(sshOrWebKeys file: Secret) throws -> Bool {
        var text = try SavedText.utf8(from: Bytes(copying: file))
        defer { text.wipe() }
        publicKeys = try OpenSSHKey.publicKeys(inLines: text)
        guard publicKeys.isEmpty, JSONReader.recognizes(text) else { return !publicKeys.isEmpty }
        for json in try WebKey.all(in: text) {
            if let key = try WebKey.privateKey(json) {
                try add(privateKey: key)
            } else {
                publicKeys.append(try WebKey.publicKey(json))
            }
        }
        return true
    }

    /// Tries each binary format, and returns whether one fitted.
    private mutating func read(binary bytes: Secret, passphrase: Passphrase) throws -> Bool {
        let first = bytes.withPointer(\.pointee)
        if first == 4, [97, 145, 199].contains(bytes.count) {
            // 97 bytes are a P-256 private key or a P-384 public key, and only one of them can be on its curve.
            if let key = try? KeyMaterial.publicKey(Bytes(copying: bytes), family: .ellipticCurve) {
                publicKeys.append(key)
            } else {
                try add(privateKey: .privateKey(bytes, family: .ellipticCurve))
            }
        } else if (first == 4 && [65, 133].contains(bytes.count))
            || ([2, 3].contains(first) && [33, 49, 67].contains(bytes.count))
        {
            publicKeys.append(try .publicKey(Bytes(copying: bytes), family: .ellipticCurve))
        } else {
            return try first == 0x30 && read(der: bytes, passphrase: passphrase)
        }
        return true
    }

    /// Asks OpenSSL about each structure in turn, since its general decoder takes a PKCS#1 public key for DH parameters.
    private mutating func read(der: Secret, passphrase: Passphrase) throws -> Bool {
        if let certificate = CertificateContents(der: der) {
            certificates.append(certificate)
        } else if let key = try KeyMaterial.decoded(der, by: { d2i_PUBKEY(nil, $0, $1) }) {
            publicKeys.append(try key.publicHalf())
        } else if let key = try KeyMaterial.decoded(der, by: { d2i_PublicKey(EVP_PKEY_RSA, nil, $0, $1) }) {
            publicKeys.append(key)
        } else if let key = try EncryptedKeys.pkcs8(der, passphrase: passphrase) {
            try add(privateKey: key)
        } else if let archive = try EncryptedKeys.pkcs12(der, passphrase: passphrase) {
            for part in archive { _ = try read(der: part, passphrase: passphrase) }
        } else if let key = try KeyMaterial.decoded(der, by: { d2i_AutoPrivateKey(nil, $0, $1) }) {
            try add(privateKey: key)
        } else {
            return false
        }
        return true
    }

    private mutating func add(privateKey key: KeyMaterial) throws {
        // Going through the bare form drops what a file may add, such as explicit curves or compressed points.
        let bare = try key.family.privateKey(key.privateBytes())
        try bare.checkPair()
        privateKeys.append(bare)
    }

    /// What a text with no PEM markers may stand for: hex, or base64.
    private static func decodings(ofText file: Secret) throws -> [Secret] {
        var text = try SavedText.utf8(from: Bytes(copying: file))
        defer { text.wipe() }
        return [Bytes(hex: text.filter { $0 > 0x20 }).map { Secret($0) }, LooseBase64.decode(text)].compactMap { $0 }
    }

    private static func explainFailure(of bytes: Secret, subject: String) -> KeychainError {
        if let declared = declaredLength(ofSequence: bytes) {
            if declared > bytes.count {
                return KeychainError(
                    .invalidInput, "\(subject) is truncated: it has \(bytes.count) of \(declared) bytes",
                    nextStep: "copy the whole file again")
            }
            if hasPointOffCurve(bytes) { return NISTCurveFamily.pointOffCurve }
        }
        return KeychainError(
            .invalidInput,
            bytes.isEmpty ? "\(subject) is empty" : "\(subject) is damaged, or is not a key or a certificate",
            nextStep: "give PKCS#8, PKCS#1, SEC1, SPKI, X.509, PKCS#12 or X9.63, as PEM or binary, or OpenSSH or JWK")
    }

    /// The length, with its header, that a DER sequence of less than 4 GiB claims to have.
    private static func declaredLength(ofSequence der: Secret) -> Int? {
        der.withPointer { start in
            var (cursor, length, tag, tagClass) = (Optional(start), 0, Int32(0), Int32(0))
            // OpenSSL wants a byte after the header, and a secret always ends in a spare zero.
            ASN1_get_object(&cursor, &length, &tag, &tagClass, der.count + 1)
            ERR_clear_error()
            let header = (cursor ?? start) - start
            return start.pointee == 0x30 && (2...6).contains(header) && header <= der.count ? header + length : nil
        }
    }

    /// OpenSSL does not say why it refuses a key. Both SPKI and SEC1 end with the point, in a BIT STRING.
    private static func hasPointOffCurve(_ der: Secret) -> Bool {
        KeyType.curves.contains { curve in
            let size = 1 + 2 * curve.byteCount
            guard der.count > size + 2 else { return false }
            let tail = Bytes(copying: der.slice(der.count - size - 2..<der.count))
            return tail.starts(with: [UInt8(size + 1), 0, 4])
                && (try? KeyMaterial.publicKey(Bytes(tail.dropFirst(2)), family: .ellipticCurve)) == nil
        }
    }
}
