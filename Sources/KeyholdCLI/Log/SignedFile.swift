import FoundationEssentials
import KeyholdFormats

/// Every hash that the log could hold for a signature of one file.
///
/// The gate sees only bytes or a digest, and never a format. So the message that each format would have signed is
/// built here.
struct SignedFile {
    enum Form: String {
        case file
        case digest
        case sshSignature = "ssh-signature"
        case gitObject = "git-object"
        case webToken = "jwt"
        case x509
        case sshCertificate = "ssh-certificate"
    }

    /// A larger file is only hashed, and not looked into.
    private static let largestDocument: Int = 1 << 20

    private var forms: [String: Form] = [:]

    init(_ file: OpenFile, namespaces: [String]) throws {
        var start = Bytes()
        let digests = try HashAlgorithm.digests(Set(HashAlgorithm.all)) { update in
            try file.forEachChunk { chunk in
                if start.count <= Self.largestDocument { start += chunk }
                try update(chunk)
            }
        }
        for (hash, digest) in digests {
            try add(digest, by: hash, as: .file)
            for namespace in namespaces { try addSSHMessage(of: digest, by: hash, in: namespace, as: .sshSignature) }
        }
        guard start.count <= Self.largestDocument else { return }
        for hash in HashAlgorithm.all where hash.digestSize == start.count { try add(start, by: hash, as: .digest) }
        if let payload = Self.gitPayload(of: start) {
            try addSSHMessage(of: HashAlgorithm.sha512.digest(of: payload), by: .sha512, in: "git", as: .gitObject)
        }
        let text = (try? SavedText.utf8(from: start)) ?? []
        let words = text.split { [0x09, 0x0A, 0x0D, 0x20].contains($0) }
        if words.count == 1, text.count(where: { $0 == 0x2E }) == 2, let dot = words[0].lastIndex(of: 0x2E) {
            try add(message: Bytes(words[0][..<dot]), as: .webToken)
        }
        if words.count > 1, words[0].reversed().starts(with: "-cert-v01@openssh.com".utf8.reversed()),
            let blob = LooseBase64.decode(words[1]), let body = Self.body(ofSSHCertificate: Bytes(copying: blob))
        {
            try add(message: body, as: .sshCertificate)
        }
        for der in [start] + ((try? PEMBlock.all(in: Secret(start))) ?? []).map({ Bytes(copying: $0.der) }) {
            if let body = Self.firstSequence(in: der) { try add(message: body, as: .x509) }
        }
    }

    /// What the file is, if it is what an entry says was `signed`.
    func form(signed: String) -> Form? { forms[signed] }

    /// An algorithm that takes any digest does not say which hash made it, so the log has the hash of the digest.
    private mutating func add(_ digest: Bytes, by hash: HashAlgorithm, as form: Form) throws {
        let whole = try HashAlgorithm.sha256.digest(of: digest)
        for text in [LogEntry.text(of: digest, by: hash), LogEntry.text(of: whole, by: .sha256)] {
            forms[text] = forms[text] ?? form
        }
    }

    private mutating func add(message: Bytes, as form: Form) throws {
        for hash in HashAlgorithm.all { try add(hash.digest(of: message), by: hash, as: form) }
    }

    private mutating func addSSHMessage(of digest: Bytes, by hash: HashAlgorithm, in namespace: String, as form: Form)
        throws
    {
        try add(
            message: SSHSignature.message(namespace: namespace.utf8, hashName: hash.name.lowercased(), digest: digest),
            as: form)
    }

    /// A commit without its `gpgsig` header, or a tag without the signature at its end.
    private static func gitPayload(of object: Bytes) -> Bytes? {
        if object.starts(with: "object ".utf8) {
            return object.ranges(of: Bytes("\n-----BEGIN SSH SIGNATURE-----".utf8)).last.map {
                Bytes(object[...$0.lowerBound])
            }
        }
        guard object.starts(with: "tree ".utf8), let end = object.firstRange(of: [0x0A, 0x0A])?.lowerBound else {
            return nil
        }
        var isSignature = false
        let headers = object[..<end].split(separator: 0x0A).filter { line in
            if line.first != 0x20 { isSignature = line.starts(with: "gpgsig".utf8) }
            return !isSignature
        }
        return Bytes(headers.joined(separator: [0x0A])) + object[end...]
    }

    /// All but the last string, which is the signature: its own length, and then two strings that fill it.
    private static func body(ofSSHCertificate blob: Bytes) -> Bytes? {
        blob.indices.suffix(4096).first { offset in
            var reader = ByteReader(Bytes(blob[offset...]))
            guard reader.integer(UInt32.self).map(Int.init) == reader.remaining.count else { return false }
            return (0..<2).allSatisfy { _ in reader.integer(UInt32.self).flatMap { reader.bytes($0) } != nil }
                && reader.isAtEnd
        }.map { Bytes(blob[..<$0]) }
    }

    /// Certificates, requests and revocation lists are each a DER sequence that starts with the sequence that is signed.
    private static func firstSequence(in der: Bytes) -> Bytes? {
        var reader = ByteReader(der)
        func length() -> Int? {
            guard reader.integer(UInt8.self) == 0x30, let first = reader.integer(UInt8.self), first <= 0x83 else {
                return nil
            }
            return first < 0x80 ? Int(first) : reader.bytes(first - 0x80)?.reduce(0) { $0 << 8 | Int($1) }
        }
        guard length() != nil, case let start = reader.remaining.startIndex, let count = length(),
            reader.bytes(count) != nil
        else { return nil }
        return Bytes(der[start..<reader.remaining.startIndex])
    }
}
