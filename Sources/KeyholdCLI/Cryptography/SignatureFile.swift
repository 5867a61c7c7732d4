import FoundationEssentials
import KeyholdFormats

/// A signature in any of the forms that `verify` reads.
enum SignatureFile {
    case bare(Bytes)
    case ssh(SSHSignature)

    /// No signature is all base64 by chance: DER starts with bytes that are not, and 64 random ones almost never are.
    init(_ file: Secret) throws {
        guard !file.isEmpty else {
            throw KeychainError(.verificationFailed, "the signature is empty", nextStep: "check that signing succeeded")
        }
        let blocks = try PEMBlock.all(in: file) { $0 == "SSH SIGNATURE" }
        let text = try SavedText.utf8(from: Bytes(copying: file))
        let others = [
            ("PGP", "an OpenPGP", "gpg --verify"), ("PKCS7", "a CMS", "openssl cms -verify"),
            ("CMS", "a CMS", "openssl cms -verify"),
        ]
        if let (_, kind, command) = others.first(where: { text.contains("-----BEGIN \($0.0)".utf8) }) {
            throw KeychainError(
                .unsupported, "this is \(kind) signature, which is not read", nextStep: "check it with `\(command)`")
        }
        guard blocks.count <= 1 else {
            throw KeychainError(
                .invalidInput, "the input holds \(blocks.count) signatures", nextStep: "put each in its own file")
        }
        let bytes = Bytes(copying: blocks.first?.der ?? LooseBase64.decode(text) ?? file)
        self = try SSHSignature(bytes).map(Self.ssh) ?? .bare(bytes)
    }
}
