import KeyholdBase
import KeyholdCrypto

/// A SoftHSM token that lives in a directory of Keyhold's own.
///
/// Every login rewrites the token's `token.object` in place, and a kill or a full disk at that moment empties it. So a
/// durable copy lies beside the token, and goes back whenever the file is found damaged.
package struct PrivateSoftHSM: Hashable, Sendable {
    package static let label: String = "keyhold"

    private let directory: String

    package init(directory: String) { self.directory = FileSystem.absolute(directory) }

    /// Spares the next private token its own copy of SoftHSM. It is for a process that reaches no other token.
    package static func skipCopyingLibrary() { SoftHSMCopy.mayTakeOriginal.store(true, ordering: .relaxed) }

    package static var usesInstalledLibrary: Bool { SoftHSMCopy.hasTakenOriginal.load(ordering: .relaxed) }

    var tokenDirectory: String { "\(directory)/tokens" }

    /// The file that other programs take in `SOFTHSM2_CONF` to reach this token.
    package var configurationPath: String { "\(directory)/softhsm2.conf" }

    package func source() throws -> ModuleSource {
        guard FileSystem.exists(tokenDirectory) else {
            throw KeychainError(
                .tokenAbsent, "the keychain's SoftHSM token is missing from \(tokenDirectory.quoted)",
                nextStep: "put that directory back from a copy")
        }
        return ModuleSource(path: try SoftHSMConfiguration.libraryPath(), privateToken: self)
    }

    /// Makes the directory and the token. The security officer's PIN is random and thrown away: it could only be a
    /// second way in.
    package func create(pin: Secret) throws {
        try FileSystem.makeDirectory(tokenDirectory)
        try writeConfiguration()
        let officerPIN = Secret(try Randomness.bytes(count: 24).hex)
        try BlankToken.initialize(
            in: [source()], matching: TokenURI(), label: Self.label, officerPIN: officerPIN, pin: pin)
    }

    /// Points the configuration file at the directory's present place, as a moved home needs.
    package func writeConfiguration() throws {
        let text = Bytes(SoftHSMConfiguration.text(tokenDirectory: tokenDirectory).utf8)
        guard SoftHSMConfiguration.canName(tokenDirectory),
            (try? FileSystem.read(configurationPath, limit: 1 << 16)) != text
        else { return }
        try FileSystem.replace(configurationPath, with: text)
    }

    var needsMending: Bool {
        tokenNames.contains { SoftHSMTokenFile(path: tokenFile($0)) == nil && FileSystem.exists(copyOfTokenFile($0)) }
    }

    /// Refreshes the copy after a PIN change, or puts it back after damage. The caller holds the lock alone.
    func protectTokenFile() throws {
        for name in tokenNames {
            let copy = SoftHSMTokenFile(path: copyOfTokenFile(name))
            if let live = SoftHSMTokenFile(path: tokenFile(name)) {
                guard live.pinBlobs != copy?.pinBlobs else { continue }
                try FileSystem.replace(copyOfTokenFile(name), with: live.contentsWithNewCounter)
            } else if let copy {
                try FileSystem.replace(tokenFile(name), with: copy.contentsWithNewCounter)
            }
        }
    }

    /// SoftHSM never syncs, so a key that it has just reported would not survive a power cut.
    func syncingNewFiles<Result>(_ body: () throws -> Result) throws -> Result {
        let before = Set(try files())
        let result = try body()
        for path in try files() where !before.contains(path) && !path.hasSuffix(".lock") {
            // Nor does it notice that a write failed.
            guard !path.hasSuffix(".object") || FileSystem.status(of: path)?.st_size != 0 else {
                throw KeychainError(
                    .diskFull, "SoftHSM could not write to \(tokenDirectory.quoted)",
                    nextStep: "free some disk space, then try again")
            }
            try FileSystem.sync(path)
        }
        for name in tokenNames { try FileSystem.sync("\(tokenDirectory)/\(name)") }
        try FileSystem.sync(tokenDirectory)
        return result
    }

    private var tokenNames: [String] {
        ((try? FileSystem.entries(of: tokenDirectory)) ?? []).filter {
            FileSystem.status(of: "\(tokenDirectory)/\($0)")?.isDirectory == true
        }
    }

    private func files() throws -> [String] {
        try tokenNames.flatMap { name in
            try FileSystem.entries(of: "\(tokenDirectory)/\(name)").map { "\(tokenDirectory)/\(name)/\($0)" }
        }
    }

    private func tokenFile(_ name: String) -> String { "\(tokenDirectory)/\(name)/token.object" }

    private func copyOfTokenFile(_ name: String) -> String { "\(directory)/\(name).token-copy" }
}
