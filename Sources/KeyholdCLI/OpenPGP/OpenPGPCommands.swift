import FoundationEssentials
import KeyholdFormats

extension Option {
    fileprivate static let userID: Option = Option(
        "user-id", "TEXT", help: "Whose key it is, by custom a name and then an address in angle brackets")
    fileprivate static let binary: Option = Option("binary", help: "Write bare packets, with no ASCII armor")
    fileprivate static let clear: Option = Option(
        "clear", help: "Write the text with its signature below it, as in apt's InRelease")
    fileprivate static let fingerprint: Option = Option(
        "fingerprint", "HEX", help: "Refuse to sign unless the key has this OpenPGP fingerprint, the published one")
}

extension Command {
    static let pgpPublic: Command = Command(
        name: "pgp public", summary: "Print a key's public half as gpg, apt and rpm import it",
        options: [.key, .userID, .binary, .output], needs: [[.key], [.userID]],
        example: "keyhold pgp public --key release --user-id 'Example <releases@example.com>' -o release.asc"
    ) { invocation in
        let (name, userID) = try (invocation.required(.key), invocation.required(.userID))
        try OpenPGPSigner.requireValid(userID: userID)
        let destination = try Destination(invocation[.output], for: invocation)
        if invocation.has(.binary) { try destination.requireFitForBinary(alternative: ", or leave out --binary") }
        let key = try KeyResolver(invocation).key(name)
        let fingerprint = try key.publicKey.openPGPFingerprint
        try destination.deliver(
            key.openPGPPublicKey(userID: userID, armored: !invocation.has(.binary)),
            about: [("fingerprint", JSON(fingerprint))])
        if !invocation.has(.json) { Report.note("the OpenPGP fingerprint is \(fingerprint)") }
    }

    static let pgpSign: Command = Command(
        name: "pgp sign", summary: "Make a file's OpenPGP signature, or those of several, each to FILE.asc or FILE.sig",
        operands: ["[FILE...]"], options: [.key, .clear, .binary, .fingerprint, .output, .beside], needs: [[.key]],
        example: "keyhold pgp sign --key release app.tar -o app.tar.asc"
    ) { invocation in
        try invocation.refuseTogether(.clear, .binary)
        let (name, published) = try (invocation.required(.key), invocation.publishedFingerprint())
        let batch = try SigningBatch(invocation, of: .openPGP, suffix: invocation.has(.binary) ? ".sig" : ".asc")
        if invocation.has(.binary) {
            try batch.onlyDestination?.requireFitForBinary(alternative: ", or leave out --binary")
        }
        let key = try KeyResolver(invocation).key(name)
        let (signer, fingerprint) = try (OpenPGPSigner(key), key.publicKey.openPGPFingerprint)
        if let published, published != fingerprint {
            throw KeychainError(
                .itemNotFound, "the key \(name.quoted) has the OpenPGP fingerprint \(fingerprint), not \(published)",
                nextStep: "after a rotation, sign with NAME@VERSION until this key is published by `keyhold pgp public`"
            )
        }
        let signatures = try batch.signatures { file in
            try invocation.has(.clear)
                ? signer.signed(cleartext(in: file, goingTo: batch.onlyDestination))
                : signer.detachedSignature(encoding: invocation.openPGPEncoding, reading: file.forEachChunk)
        }
        try batch.deliver(
            signatures,
            about: [("key", JSON(key.name)), ("version", JSON(key.version)), ("fingerprint", JSON(fingerprint))])
        // The same command made signatures for another fingerprint before the rotation.
        guard published == nil, !invocation.has(.json), name == key.name, let version = key.version, version > 1 else {
            return
        }
        Report.note("signed with version \(version) of \(name.quoted), whose OpenPGP fingerprint is \(fingerprint)")
    }

    private static func cleartext(in file: OpenFile, goingTo destination: Destination?) throws -> OpenPGPCleartext {
        let bytes = try file.readWhole(limit: OpenPGPCleartext.sizeLimit)
        do {
            let text = try OpenPGPCleartext(bytes)
            let scalars = String(decoding: bytes, as: UTF8.self).unicodeScalars
            if scalars.contains(where: { $0.isUnsafeToShow && $0 != "\n" && $0 != "\r" && $0 != "\t" }) {
                try destination?.requireFitForBinary()
            }
            return text
        } catch let error as KeychainError {
            throw error.concerning(file.name)
        }
    }
}

extension Invocation {
    fileprivate var openPGPEncoding: OpenPGPEncoding { has(.binary) ? .binary : .armored }

    /// gpg shows a fingerprint in groups, or after `0x`.
    fileprivate func publishedFingerprint() throws -> String? {
        try self[.fingerprint].map { text in
            let digits = text.filter { !$0.isWhitespace }.uppercased().trimmingPrefix("0X")
            guard Bytes(hex: digits.utf8)?.count == 20 else {
                throw usageError("--fingerprint takes the 40 hex digits that `keyhold pgp public` shows")
            }
            return String(digits)
        }
    }
}
