import KeyholdPKCS11

/// The two copies of a stretched PIN's salt: among the private token's files, and in the settings. Logins go by the
/// first, and either makes good the loss of the other.
struct PINSaltCopies {
    private let file: PINSaltFile
    private let home: Home

    /// `nil` unless `token` is a private one, which then must be the one that the home's settings name.
    init?(of token: TokenInfo, in home: Home) {
        guard let file = PINSaltFile(of: token) else { return nil }
        (self.file, self.home) = (file, home)
    }

    /// Comes before a login, which will say what is wrong if the token's copy is still of no use.
    func mend(from settings: Settings, isReadOnly: Bool) {
        if let salt = settings.pinSalt { try? file.writeIfLost(salt) }
        guard !isReadOnly, let salt = try? file.read(), salt != settings.pinSalt else { return }
        try? home.takingTurn {
            // A recovery may have taken the home to another token meanwhile.
            if try Settings(in: home).identity.slotID == settings.identity.slotID { try record() }
        }
    }

    /// Copies the token's salt into the settings. The caller has the home's turn.
    func record() throws {
        guard var settings = try Settings(surviving: home), let salt = try file.read(), salt != settings.pinSalt else {
            return
        }
        settings.pinSalt = salt
        try settings.write(to: home.settingsPath)
    }
}
