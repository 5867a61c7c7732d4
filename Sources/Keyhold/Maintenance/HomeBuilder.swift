import Glibc
import KeyholdStore

/// Builds a home in an order that a crash cannot leave looking finished.
///
/// The settings are written under another name first, and renamed last. While that file is there, whatever lies beside
/// it has never been opened, and may be cleared away. Without it, nothing is ever removed.
package struct HomeBuilder {
    private let home: Home

    private var draftPath: String { "\(home.path)/settings.unfinished" }

    package init(_ home: Home) { self.home = home }

    /// Makes a new, empty keychain.
    func create(_ setup: Keychain.Setup, pin: PINSource, options: Keychain.Options) throws -> OpenKeychain {
        try requireUnused()
        let database = try PostgreSQLAddress(store: setup.store)
        let pin = try Enrolment.pinReadInAdvance(pin, setup: setup)
        let (enrolment, key) = try build {
            // The store comes first, so that a database that cannot be reached leaves the token alone.
            try StoreLocation(database, in: home).create { backEnd in
                let enrolment = try Enrolment(setup: setup, pin: pin, home: home, options: options)
                return try enrolment.finishing {
                    let key = try enrolment.makeKey()
                    let store = try Store(creatingIn: backEnd, secret: key.secret)
                    if let deliver = setup.deliverRecoveryCode { try store.addRecoveryCode(deliver) }
                    let settings = try enrolment.settings(key: key, database: database, identity: store.identity)
                    return (settings, (enrolment, key))
                }
            }
        }
        return try enrolment.open(home, key: key)
    }

    /// Throws if the home holds a keychain, or any part of one.
    package func requireUnused(toRestore: Bool = false) throws {
        if home.holdsKeychain {
            throw KeychainError(
                .keychainExists, "\(home.path.quoted) holds a keychain already",
                nextStep: toRestore
                    ? "to mend its store and keep its token's keys, add --in-place; for a second keychain, name another home"
                    : "use it, or name another home")
        }
        guard let remains = [home.storePath, home.tokenPath].first(where: FileSystem.exists),
            !FileSystem.exists(draftPath)
        else {
            return
        }
        throw KeychainError(
            .keychainExists, "\(remains.quoted) is part of a keychain whose settings are missing",
            nextStep: "put its settings.json back, or run `keyhold recover`; for a second keychain, name another home")
    }

    /// Has `fill` make the token and the store, and then makes its settings the home's.
    func build<Result>(_ fill: () throws -> (Settings, Result)) throws -> Result {
        try FileSystem.makeDirectory(home.path)
        if try FileSystem.entries(of: home.path).isEmpty { chmod(home.path, 0o700) }
        try home.requireTrustworthy()
        return try home.takingTurn {
            try requireUnused()
            try clearUnfinished()
            try FileSystem.replace(draftPath, with: Bytes())
            do {
                let (settings, result) = try fill()
                try settings.write(to: draftPath)
                try FileSystem.move(draftPath, to: home.settingsPath)
                return result
            } catch {
                try? clearUnfinished()
                throw error
            }
        }
    }

    /// Makes `settings` the home's, and keeps those that it had. The caller holds the home's lock.
    func replaceSettings(with settings: Settings) throws -> String? {
        var keptPath: String?
        if home.holdsKeychain {
            let path = FileSystem.unusedPath { "\(home.path)/settings.before-recovery-\($0).json" }
            try FileSystem.create(path, with: FileSystem.read(home.settingsPath, limit: 1 << 20))
            keptPath = path
        }
        try FileSystem.remove(draftPath)
        try settings.write(to: home.settingsPath)
        return keptPath
    }

    private func clearUnfinished() throws {
        guard FileSystem.exists(draftPath), !home.holdsKeychain else { return }
        try SQLiteBackEnd.removeFiles(at: home.storePath)
        for path in [home.tokenPath, draftPath] { try FileSystem.remove(path) }
    }
}
