import Glibc
import KeyholdBase
import KeyholdCrypto

/// The salt with which a private token's PIN is stretched. It lies among the token's files, where SoftHSM ignores it,
/// so that whatever copies the token copies it too.
package struct PINSaltFile: Sendable {
    package static let saltSize: Int = 32

    private let directory: String

    private var path: String { "\(directory)/keyhold.pin-salt" }

    /// `nil` unless `token` is a private one.
    package init?(of token: TokenInfo) {
        guard let directory = token.source.privateToken?.files.directory(ofToken: token.serial) else { return nil }
        self.directory = directory
    }

    /// `nil` if there is no file. Its hash tells damage from a wrong PIN.
    package func read() throws -> Bytes? {
        guard FileSystem.exists(path) else { return nil }
        guard let salt = try wholeSalt() else {
            throw KeychainError(
                .tokenFailed, "the salt of the token's PIN, in \(path.quoted), is damaged",
                nextStep: "put that file or the home's settings.json back from a copy")
        }
        return salt
    }

    /// Writes `salt` unless the file is whole, since the token's PIN may depend on the salt that is there.
    package func writeIfLost(_ salt: Bytes) throws {
        guard try !FileSystem.exists(path) || wholeSalt() == nil else { return }
        let contents = try salt + HashAlgorithm.sha256.digest(of: salt)
        try FileSystem.replace(path, with: contents)
        // Whoever may log in to the token must be able to read its salt.
        if let status = FileSystem.status(of: "\(directory)/token.object") {
            try OpenFile(path: path).giveAccess(like: status)
        }
    }

    /// A process that was killed may have left the file's name in memory only.
    func sync() throws { try FileSystem.sync(directory) }

    private func wholeSalt() throws -> Bytes? {
        guard FileSystem.status(of: path)?.st_size == 2 * Self.saltSize else { return nil }
        let contents = try FileSystem.read(path, limit: 1 << 16)
        let salt = Bytes(contents.prefix(Self.saltSize))
        return try contents == salt + HashAlgorithm.sha256.digest(of: salt) ? salt : nil
    }
}
