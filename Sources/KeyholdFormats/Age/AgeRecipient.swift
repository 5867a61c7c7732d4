import FoundationEssentials

/// A public key to which an age file can be encrypted.
public struct AgeRecipient: Hashable, Sendable, CustomStringConvertible {
    /// The key: X25519, P-256, Ed25519 or RSA.
    public let publicKey: PublicKey
    /// The text that age takes: `age1…` for X25519, `age1tag1…` for P-256, and otherwise an SSH public key.
    public let description: String

    /// The recipient whose files the private half of `publicKey` opens.
    ///
    /// - Throws: `unsupported` for P-384, P-521, and RSA of fewer than 2048 bits.
    public init(_ publicKey: PublicKey) throws {
        try publicKey.requireCurrentStrength()
        (self.publicKey, description) = (publicKey, try AgeKey.recipient(of: publicKey.material))
        // A trial finds the keys that are off their curve or of low order, before any output is begun.
        _ = try stanza(wrapping: Secret(Bytes(repeating: 0, count: AgeWrapping.fileKeySize)))
    }

    /// Reads `age1…`, `age1tag1…`, `age1keyhold1…`, or the line of an `ssh-ed25519` or `ssh-rsa` public key.
    public init(_ text: String) throws {
        let line = try Line(text)
        guard line.count == 1 else {
            throw KeychainError(
                .invalidInput, line.count == 0 ? "the recipient is empty" : "the text holds \(line.count) recipients",
                nextStep: "give one recipient at a time")
        }
        self = try line.recipients()[0]
    }

    /// Reads a file of up to 1 MiB that has a recipient on each line, and perhaps blank lines and comments after `#`.
    ///
    /// - Parameter data: The file, such as a list for `age -R`, or `authorized_keys`.
    /// - Returns: At least one recipient, and at most 1,024.
    /// - Throws: `unsupported` if the file has an SSH key that age cannot use, such as an ECDSA key.
    public static func all(in data: some ContiguousBytes) throws -> [AgeRecipient] { try all(in: data) { throw $0 } }

    /// `onOtherSSHKey` gets the error for each SSH key that age cannot use. That key is left out, unless it throws.
    package static func all(in data: some ContiguousBytes, onOtherSSHKey: (KeychainError) throws -> Void) throws
        -> [AgeRecipient]
    {
        try KeyFile.requireWithinLimit(Secret(data))
        let lines = try SavedText.utf8(from: Bytes(copying: data)).split(
            separator: 0x0A, omittingEmptySubsequences: false)
        var (recipients, count): ([AgeRecipient], Int) = ([], 0)
        for (offset, bytes) in lines.enumerated() {
            for part in bytes.split(separator: 0x0D) {
                var isSSH = false
                do {
                    let line = try Line(String(decoding: part, as: UTF8.self))
                    (isSSH, count) = (line.isSSH, count + line.count)
                    try requireWithinLimit(count)
                    recipients += try line.recipients()
                } catch let error as KeychainError {
                    guard isSSH, error.code == .unsupported else { throw error.concerning("line \(offset + 1)") }
                    try onOtherSSHKey(error.concerning("line \(offset + 1)"))
                }
            }
        }
        guard recipients.isEmpty else { return recipients }
        throw KeychainError(.invalidInput, "the file holds no recipient that age can use", nextStep: Line.advice)
    }

    static func requireWithinLimit(_ count: Int) throws {
        guard count > AgeWrapping.recipientLimit else { return }
        throw KeychainError(
            .invalidInput, "there are more than the limit of \(AgeWrapping.recipientLimit) recipients",
            nextStep: "encrypt a copy for each part of them")
    }

    func stanza(wrapping fileKey: Secret) throws -> AgeStanza {
        let wrapping = try AgeWrapping(publicKey.material)
        let (share, body) = try wrapping.wrap(fileKey)
        let arguments = [try wrapping.tag(for: share) ?? [], share].filter { !$0.isEmpty }.map(\.unpaddedBase64)
        return AgeStanza(type: wrapping.kind.rawValue, arguments: arguments, body: body)
    }

    /// One line of text. No error repeats it, since a private key is easily given by mistake.
    private struct Line {
        static let advice: String = "give age1…, age1tag1…, or an ssh-ed25519 or ssh-rsa public key"

        let isSSH: Bool
        /// age's own recipients, or else the whole line of an SSH key.
        private let words: [String]

        var count: Int { words.count }

        init(_ text: String) throws {
            // `age-keygen` says this before the recipient, and a file that was joined to another keeps its mark.
            let line = String(text.trimmingPrefix("\u{FEFF}").trimmed.trimmingPrefix("Public key:"))
            // sops separates recipients with commas.
            let parts = line.prefix { $0 != "#" }.split { $0.isWhitespace || $0 == "," }.map(String.init)
            if parts.contains(where: { $0.firstRange(of: "AGE-SECRET-KEY-") != nil || $0.hasPrefix("AGE-PLUGIN-") }) {
                throw KeychainError(
                    .invalidInput, "this is an identity, which decrypts, and not a recipient",
                    nextStep: "`age-keygen -y FILE` or `keyhold key public NAME --format age` prints its recipient")
            }
            isSSH = !parts.allSatisfy { $0.lowercased().hasPrefix("age1") }
            guard !isSSH || parts.contains(where: { $0.hasPrefix("AAAA") }) else {
                throw KeychainError(.invalidInput, "this is not a recipient", nextStep: Self.advice)
            }
            words = isSSH ? text.split(whereSeparator: \.isNewline).map(String.init) : parts
        }

        func recipients() throws -> [AgeRecipient] {
            try words.map {
                try AgeRecipient(PublicKey(isSSH ? Self.sshKey(in: $0) : AgeKey.publicKey(ofRecipient: $0.utf8)))
            }
        }

        private static func sshKey(in line: String) throws -> KeyMaterial {
            guard let key = try OpenSSHKey.publicKeys(inLines: Bytes(line.trimmingPrefix("\u{FEFF}").utf8)).first else {
                throw KeychainError(.invalidInput, "this is not a recipient", nextStep: advice)
            }
            // P-256 would work, but its owner's age could not open the file with the SSH key.
            guard key.type.family != .ellipticCurve else {
                throw KeychainError(.unsupported, "age does not encrypt to SSH's ECDSA keys", nextStep: advice)
            }
            return key
        }
    }
}
