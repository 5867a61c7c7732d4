import Glibc
import KeyholdStore

// A home is built in an order that a crash cannot leave looking finished. The settings are written under another name
// first, and renamed last. While that file is there, whatever lies beside it has never been opened, and may be cleared
// away. Without it, nothing is ever removed.
extension Home {
    private var draftPath: String { "\(path)/settings.unfinished" }

    /// Throws if the home holds a keychain, or any part of one.
    package func requireUnused() throws {
        if holdsKeychain {
            throw KeychainError(
                .keychainExists, "\(path.quoted) holds a keychain already", nextStep: "use it, or name another home")
        }
        guard let remains = [storePath, tokenPath].first(where: FileSystem.exists), !FileSystem.exists(draftPath) else {
            return
        }
        throw KeychainError(
            .keychainExists, "\(remains.quoted) is part of a keychain whose settings are missing",
            nextStep: "put its settings.json back, run `keyhold recover`, or name another home")
    }

    /// Has `fill` make the token and the store, and then makes its settings the home's.
    func build<Result>(_ fill: () throws -> (Settings, Result)) throws -> Result {
        try FileSystem.makeDirectory(path)
        if try FileSystem.entries(of: path).isEmpty { chmod(path, 0o700) }
        try requireTrustworthy()
        return try FileLock.holding(path, .exclusive) {
            try requireUnused()
            try clearUnfinished()
            try FileSystem.replace(draftPath, with: Bytes())
            do {
                let (settings, result) = try fill()
                try settings.write(to: draftPath)
                try FileSystem.move(draftPath, to: settingsPath)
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
        if holdsKeychain {
            let path = FileSystem.unusedPath { "\(self.path)/settings.before-recovery-\($0).json" }
            try FileSystem.create(path, with: FileSystem.read(settingsPath, limit: 1 << 20))
            keptPath = path
        }
        try FileSystem.remove(draftPath)
        try settings.write(to: settingsPath)
        return keptPath
    }

    private func clearUnfinished() throws {
        guard FileSystem.exists(draftPath), !holdsKeychain else { return }
        try SQLiteBackEnd.removeFiles(at: storePath)
        for path in [tokenPath, draftPath] { try FileSystem.remove(path) }
    }
}
