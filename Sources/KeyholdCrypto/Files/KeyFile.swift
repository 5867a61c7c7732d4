internal import COpenSSL
import FoundationEssentials
import KeyholdBase

/// The keys and certificates in a file, whatever its format.
package struct KeyFile {
    /// Called only when the file turns out to be encrypted.
    package typealias Passphrase = () throws -> Secret

    package static let sizeLimit: Int = 1 << 20

    private static let privateLabels: [String] = ["", "ENCRYPTED ", "RSA ", "EC ", "ECDSA ", "DSA ", "OPENSSH "].map {
        $0 + "PRIVATE KEY"
    }
    private static let archiveLabels: [String] = ["PKCS7", "CMS", "PKCS #7 SIGNED DATA", "PKCS12"]

    /// Each once, in the file's order.
    package private(set) var privateKeys: [KeyMaterial] = []
    package private(set) var publicKeys: [KeyMaterial] = []
    package private(set) var certificates: [CertificateContents] = []
    /// What the file calls each private key, which is empty if it has no name.
    package private(set) var names: [KeyMaterial: String] = [:]
    private var unread: [ForeignContent] = []
    private let interest: Interest

    /// What the caller is after, so that it is not asked for the passphrase of a key that it does not need.
    package enum Interest {
        case privateKey
        case publicKey
        case certificates
    }

    package init(_ file: Secret, for interest: Interest, passphrase: Passphrase) throws {
        self.interest = interest
        try Self.requireWithinLimit(file)
        if try read(binary: file, passphrase: passphrase) { return }
        let blocks = try PEMBlock.all(in: file) { label in
            let isRead =
                ["PRIVATE KEY", "PUBLIC KEY", "CERTIFICATE"].contains(where: label.hasSuffix)
                || Self.archiveLabels.contains(label)
            if !isRead, let content = ForeignContent.block(labelled: label) { unread.append(content) }
            return isRead
        }
        if blocks.isEmpty {
            if try read(textKeys: file) || !unread.isEmpty { return }
            let decodings = try Self.decodings(ofText: file)
            for candidate in decodings where try read(binary: candidate, passphrase: passphrase) { return }
            throw ([file] + decodings).lazy.compactMap { ForeignContent.recognized(in: $0)?.refusal }.first
                ?? Self.explainFailure(of: decodings.first ?? file, label: nil)
        }
        let privateBlocks = blocks.filter { $0.label.hasSuffix("PRIVATE KEY") }
        let publicBlocks = blocks.filter { $0.label.hasSuffix("PUBLIC KEY") }
        let certificateBlocks = blocks.filter { !$0.label.hasSuffix(" KEY") }
        let wanted: [PEMBlock] =
            switch interest {
            case .privateKey: blocks
            case .publicKey: [publicBlocks, certificateBlocks, privateBlocks].first { !$0.isEmpty } ?? []
            case .certificates: certificateBlocks + publicBlocks
            }
        unread += ForeignContent.keys(amid: file)
        if interest == .certificates { unread += privateBlocks.map { _ in .unneededKey } }
        for block in wanted {
            try readPart(isPrivate: block.label.hasSuffix("PRIVATE KEY")) { try $0.read(block, passphrase: passphrase) }
        }
    }

    package static func requireWithinLimit(_ file: Secret) throws {
        guard file.count <= Self.sizeLimit else {
            throw KeychainError(
                .invalidInput, "the file is larger than the limit of \(describeSize(Self.sizeLimit))",
                nextStep: "check that it is the right file")
        }
    }

    /// The private keys that can be read, of which there is at least one.
    package func readablePrivateKeys() throws -> [KeyMaterial] {
        guard privateKeys.isEmpty else { return privateKeys }
        let found = publicKeys.isEmpty ? (certificates.isEmpty ? nil : "only a certificate") : "only a public key"
        throw (unread.first { $0.kind != .other } ?? unread.first { _ in found == nil })?.refusal
            ?? KeychainError(
                .invalidInput, "the input holds \(found ?? "no key")", nextStep: "give the file with the private key")
    }

    /// Every private key in the file, of which there is at least one.
    package func allPrivateKeys() throws -> [KeyMaterial] {
        if let refusal = unread.first(where: { $0.kind == .privateKey })?.refusal { throw refusal }
        return try readablePrivateKeys()
    }

    /// The private key of a file that holds no other, and no secret key.
    package func onlyPrivateKey() throws -> KeyMaterial {
        let keys = try allPrivateKeys()
        let secret = unread.first { $0.kind == .secretKey }
        guard keys.count > 1 || secret != nil else { return keys[0] }
        let count = keys.count > 1 ? "\(keys.count) different private keys" : "a private key"
        throw KeychainError(
            .invalidInput, "the input holds \(count)\(secret.map { " and \($0.noun)" } ?? "")",
            nextStep: "take its private keys with PrivateKey.all(in:) or Identity.all(in:)")
    }

    /// The one public key in the file, or else that of its private key or its first certificate.
    package func onlyPublicKey() throws -> KeyMaterial {
        let keys = Set(publicKeys.isEmpty ? privateKeys : publicKeys)
        guard keys.count <= 1 else {
            throw KeychainError(
                .invalidInput,
                "the input holds \(keys.count) different \(publicKeys.isEmpty ? "private" : "public") keys",
                nextStep: "give a file with only the one that you mean, or with its certificate")
        }
        if let key = try keys.first?.publicHalf() ?? certificates.first?.publicKey() { return key }
        throw unread.first?.refusal
            ?? KeychainError(.invalidInput, "the input holds no key", nextStep: "give a public key or a certificate")
    }

    /// Every certificate in the file, of which there is at least one.
    package func allCertificates() throws -> [CertificateContents] {
        guard certificates.isEmpty else { return certificates }
        throw unread.first?.refusal
            ?? KeychainError(
                .invalidInput, "the input holds no certificate",
                nextStep: "give an X.509 certificate as PEM, DER, PKCS#7 or PKCS#12")
    }

    /// For each private key: its own certificates, then their issuers, and then those that belong with no key.
    package func certificatesOfEachKey() throws -> [[CertificateContents]] {
        let bySubject = Dictionary(grouping: certificates, by: \.subject)
        let byKey = Dictionary(grouping: certificates, by: \.publicKeyHash)
        let chains = try privateKeys.map { key in
            let own = try byKey[HashAlgorithm.sha1.digest(of: key.publicBytes)] ?? []
            return own + own.flatMap { $0.issuers { bySubject[$0] ?? [] } }
        }
        let claimed = Set(chains.joined().map(\.der))
        let unclaimed = certificates.filter { !claimed.contains($0.der) }
        return chains.map { chain in
            var seen: Set<Bytes> = []
            return (chain + unclaimed).filter { seen.insert($0.der).inserted }
        }
    }

    /// In words, all that the file holds beside its certificates and the keys in `taken`. `nil` if that is nothing.
    package func remainder(after taken: [KeyMaterial]) -> String? {
        let certified = publicKeys.isEmpty ? [] : certificates.compactMap { try? $0.publicKey() }
        let nouns =
            Set(privateKeys).subtracting(taken).map { _ in ForeignContent.unneededKey.noun }
            + Set(publicKeys).subtracting(privateKeys + certified).map { _ in "a public key" } + unread.map(\.noun)
        let counts = Dictionary(nouns.map { ($0, 1) }, uniquingKeysWith: +).sorted { $0.key < $1.key }
        return counts.isEmpty ? nil : counts.map { $1 > 1 ? "\($0) (\($1) of them)" : $0 }.joined(separator: " and ")
    }

    /// One key of a type that Keyhold does not hold must not stand in the way of the rest of the file.
    private mutating func readPart(isPrivate: Bool, _ read: (inout KeyFile) throws -> Void) throws {
        do {
            try read(&self)
        } catch let error as KeychainError where error.code == .unsupported && interest != .publicKey {
            let noun = "a key that cannot be imported (\(error.reason))"
            unread.append(ForeignContent(noun: noun, kind: isPrivate ? .privateKey : .other, refusal: error))
        }
    }

    private mutating func read(_ block: PEMBlock, passphrase: Passphrase) throws {
        if let header = block.legacyEncryption {
            try add(privateKey: EncryptedKeys.legacyPEM(block, header: header, passphrase: passphrase()))
        } else if block.label == OpenSSHKey.privateLabel, interest == .publicKey {
            publicKeys.append(try OpenSSHKey.publicKey(inPrivateFile: block.der))
        } else if block.label == OpenSSHKey.privateLabel {
            try add(privateKey: OpenSSHKey.privateKey(inFile: block.der, passphrase: passphrase))
        } else if try !read(binary: block.der, passphrase: passphrase) {
            let isStandard = (Self.privateLabels + ["PUBLIC KEY", "RSA PUBLIC KEY", "CERTIFICATE", "PKCS7"]).contains(
                block.label)
            guard
                let content = ForeignContent.recognized(in: block.der)
                    ?? (isStandard ? nil : .block(labelled: block.label))
            else { throw Self.explainFailure(of: block.der, label: block.label) }
            unread.append(content)
        }
    }

    /// Returns whether the file is a JWK, a JWKS, SSH public keys or age's keys.
    private mutating func read(textKeys file: Secret) throws -> Bool {
        var text = try SavedText.utf8(from: Bytes(copying: file))
        defer { text.wipe() }
        publicKeys = try OpenSSHKey.publicKeys(inLines: text)
        guard publicKeys.isEmpty, JSONReader.recognizes(text) else {
            let age = try AgeKey.keys(inLines: text)
            for key in age.pairs { try add(privateKey: key) }
            publicKeys += age.recipients
            unread += repeatElement(.otherAgeIdentity, count: age.foreign)
            return !publicKeys.isEmpty || !privateKeys.isEmpty
        }
        for json in try WebKey.all(in: text) {
            add(certificates: (json["x5c"].items ?? []).map { LooseBase64.decode(($0.string ?? "").utf8) ?? "" })
            if json["kty"].string == "oct" {
                unread.append(.secretKey(named: json["kid"].string))
            } else if WebKey.isPrivate(json) {
                try readPart(isPrivate: true) {
                    try $0.add(privateKey: WebKey.privateKey(json), named: json["kid"].string)
                }
            } else {
                try readPart(isPrivate: false) { $0.publicKeys.append(try WebKey.publicKey(json)) }
            }
        }
        return true
    }

    private mutating func read(_ archive: Archive) throws {
        unread += archive.others
        for (der, name) in archive.keys {
            try readPart(isPrivate: true) { file in
                guard let key = try PlainKeys.privateKey(in: der) else {
                    throw Self.explainFailure(of: der, label: "PRIVATE KEY")
                }
                try file.add(privateKey: key, named: name)
            }
        }
        let hashes = try Set(privateKeys.map { try HashAlgorithm.sha1.digest(of: $0.publicBytes) })
        add(certificates: archive.certificates, ofKeys: hashes)
    }

    /// An archive has no order of its own, and callers expect a key's certificate before its issuers.
    private mutating func add(certificates encodings: [Secret], ofKeys hashes: Set<Bytes> = []) {
        let all = encodings.compactMap { CertificateContents(der: $0) }
        if all.count < encodings.count { unread.append(.unknownEntry) }
        certificates +=
            all.filter { hashes.contains($0.publicKeyHash) } + all.filter { !hashes.contains($0.publicKeyHash) }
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
        } else if let archive = try Archive(pkcs12: der, passphrase: passphrase) ?? Archive(pkcs7: der) {
            try read(archive)
        } else if let key = try PlainKeys.privateKey(in: der) {
            try add(privateKey: key)
        } else {
            return false
        }
        return true
    }

    private mutating func add(privateKey key: KeyMaterial, named name: String? = nil) throws {
        // Going through the bare form drops what a file may add, such as explicit curves or compressed points.
        let bare = try key.family.privateKey(key.privateBytes())
        try bare.checkPair()
        if names.updateValue(name ?? "", forKey: bare) == nil { privateKeys.append(bare) }
    }

    /// What a text with no PEM markers may stand for: hex, or base64.
    private static func decodings(ofText file: Secret) throws -> [Secret] {
        var text = try SavedText.utf8(from: Bytes(copying: file))
        defer { text.wipe() }
        return [Bytes(hex: text.filter { $0 > 0x20 }).map { Secret($0) }, LooseBase64.decode(text)].compactMap { $0 }
    }

    /// `label` is that of the PEM block that held the bytes.
    private static func explainFailure(of bytes: Secret, label: String?) -> KeychainError {
        let subject = label.map { "the \($0.quoted) block" } ?? "the input"
        if bytes.count == 32, label == nil {
            return KeychainError(
                .invalidInput,
                "the input is 32 bare bytes, such as an Ed25519, X25519 or WireGuard key, and does not say which",
                nextStep:
                    "give them in binary as a raw key of that type: `key import --raw TYPE`, or init(rawRepresentation:family:)"
            )
        }
        if DER.tag(of: bytes) == 0x30, let declared = DER.contents(of: bytes)?.upperBound {
            if declared > bytes.count {
                return KeychainError(
                    .invalidInput, "\(subject) is truncated: it has \(bytes.count) of \(declared) bytes",
                    nextStep: "copy the whole file again")
            }
            if hasPointOffCurve(bytes) { return NISTCurveFamily.pointOffCurve }
            if declared < bytes.count, !DER.members(of: bytes.slice(0..<declared)).isEmpty {
                return KeychainError(
                    .invalidInput, "\(subject) goes on after its first \(declared) bytes, which are whole DER",
                    nextStep: "put each key or certificate in its own file, or join them as PEM")
            }
        }
        return KeychainError(
            .invalidInput,
            bytes.isEmpty
                ? "\(subject) is empty" : "\(subject) is not a key or a certificate in a form that Keyhold reads",
            nextStep:
                "give PKCS#8, PKCS#1, SEC1, SPKI, X.509, PKCS#7, PKCS#12 or X9.63, as PEM or binary, or OpenSSH, JWK or age"
        )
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
