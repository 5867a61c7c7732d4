import KeyholdBase
import KeyholdCrypto

/// A SoftHSM token that lives in a directory of Keyhold's own.
package struct PrivateSoftHSM: Hashable, Sendable {
    package static let label: String = "keyhold"

    private let directory: String

    package init(directory: String) { self.directory = FileSystem.absolute(directory) }

    var tokenDirectory: String { "\(directory)/tokens" }

    var files: SoftHSMTokenDirectory { SoftHSMTokenDirectory(path: tokenDirectory, lastingCopies: directory) }

    /// The file that other programs take in `SOFTHSM2_CONF` to reach this token.
    package var configurationPath: String { "\(directory)/softhsm2.conf" }

    /// Loads a copy of SoftHSM for the next private token to take.
    package static func loadLibrary() throws {
        try SoftHSMCopy.makeFirst(of: ModuleSource(path: SoftHSMConfiguration.libraryPath()).file)
    }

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
    package func create(pin: Secret, stretchingPIN: Bool = false) throws {
        try FileSystem.makeDirectory(tokenDirectory)
        try writeConfiguration()
        let officerPIN = Secret(try Randomness.bytes(count: 24).hex)
        try BlankToken.initialize(
            in: [source()], matching: TokenURI(), label: Self.label, officerPIN: officerPIN, pin: pin,
            stretchingPIN: stretchingPIN)
    }

    /// Points the configuration file at the directory's present place, as a moved home needs.
    package func writeConfiguration() throws {
        let text = Bytes(SoftHSMConfiguration.text(tokenDirectory: tokenDirectory).utf8)
        guard SoftHSMConfiguration.canName(tokenDirectory),
            (try? FileSystem.read(configurationPath, limit: 1 << 16)) != text
        else { return }
        try FileSystem.replace(configurationPath, with: text)
    }
}
