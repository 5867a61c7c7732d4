import Glibc
import KeyholdPKCS11

/// The directory that holds one keychain.
package struct Home: Sendable {
    static let firstTokenName: String = "softhsm"
    /// How the names of a keychain's files and directories begin.
    private static let ownPrefixes: [String] = [
        "settings.json", "settings.moved", "settings.unfinished", "settings.before-", "store.db", firstTokenName,
        "pin-rejections-", ActivityLog.filePrefix, DaemonClaim.fileName, "grants.json", "ssh-keys.json",
    ]
    /// The turn that this thread has, so that a job can write the settings without waiting for itself.
    private static let turn: ThreadLocal<Turn> = ThreadLocal()

    package let path: String

    /// `path`, or else `KEYHOLD_HOME`, or else `keyhold` in the XDG data directory.
    package init(_ path: String?) throws {
        func usual() throws -> String? {
            try ProcessEnvironment.path("XDG_DATA_HOME").flatMap { $0.hasPrefix("/") ? "\($0)/keyhold" : nil }
                ?? ProcessEnvironment.path("HOME").map { "\($0)/.local/share/keyhold" }
        }
        guard let path = try path ?? ProcessEnvironment.path("KEYHOLD_HOME") ?? usual(), !path.isEmpty,
            !path.utf8.contains(0)
        else {
            throw KeychainError(
                .invalidInput, "no directory is named for the keychain",
                nextStep: "name one with --home or KEYHOLD_HOME")
        }
        self.path = FileSystem.absolute(path)
        // Swift has replaced the bytes that are not UTF-8, so this would be another directory.
        guard self.path.contains("\u{FFFD}"), !path.contains("\u{FFFD}") else { return }
        throw KeychainError(
            .invalidInput, "\(path.quoted) leads through a directory whose name is not UTF-8",
            nextStep: "rename that directory, or keep the keychain elsewhere")
    }

    package var lockMarkPath: String { "\(path)/daemon.locked" }
    package var grantsPath: String { "\(path)/grants.json" }
    package var sshKeysPath: String { "\(path)/ssh-keys.json" }
    package var settingsPath: String { "\(path)/settings.json" }
    package var storePath: String { "\(path)/store.db" }
    /// The private token's directory. A recovery makes another beside it, which the settings then name.
    package var tokenPath: String { "\(path)/\((try? Settings(in: self))?.privateToken ?? Self.firstTokenName)" }
    package var privateToken: PrivateSoftHSM { PrivateSoftHSM(directory: tokenPath) }
    /// Whether it has a store or a private token, with or without the settings.
    var hasRemains: Bool { FileSystem.exists(storePath) || !privateTokenNames().isEmpty }
    package var holdsKeychain: Bool { FileSystem.exists(settingsPath) }

    func privateToken(named name: String) -> PrivateSoftHSM { PrivateSoftHSM(directory: "\(path)/\(name)") }

    /// The directories of the private tokens that the home has had, the newest first.
    package func privateTokenNames() -> [String] {
        ((try? FileSystem.entries(of: path)) ?? []).filter { $0.hasPrefix(Self.firstTokenName) }
            .sorted { ($0.utf8.count, $0) > ($1.utf8.count, $1) }
    }

    /// The files and directories that the keychain has here.
    func ownPaths() -> [String] {
        ((try? FileSystem.entries(of: path)) ?? []).filter { Self.ownPrefixes.contains(where: $0.hasPrefix) }.sorted()
            .map { "\(path)/\($0)" }
    }

    /// A name for a private token that is newer than `former` and all that are here.
    func unusedPrivateTokenName(after former: String) -> String {
        let numbers = (privateTokenNames() + [former]).compactMap {
            UInt32($0.dropFirst(Self.firstTokenName.count + 1))
        }
        return "\(Self.firstTokenName)-\(Int(numbers.max() ?? 1) + 1)"
    }

    /// Throws if a new file at `path` could be taken for one of a keychain's own, and be replaced or removed.
    package func requireForeign(_ path: String) throws {
        guard reserves(path) else { return }
        throw KeychainError(
            .notPermitted, "the keychain needs the name \(path.quoted) for itself", nextStep: "name another file")
    }

    /// Whether this keychain, or any other, uses `path` or may come to. Neither need exist yet.
    package func reserves(_ path: String) -> Bool {
        let own = Self.canonical(self.path)
        var child = Self.canonical(path)
        guard child != own else { return true }
        while case let directory = FileSystem.parent(of: child), directory != child {
            let name = child.utf8.dropFirst(directory == "/" ? 1 : directory.utf8.count + 1)
            if Self.ownPrefixes.contains(where: { name.starts(with: $0.utf8) }),
                directory == own || (try? SettingsFile.read("\(directory)/settings.json")) != nil
            {
                return true
            }
            child = directory
        }
        return false
    }

    /// `path` with the links and dots resolved that would be once its directories were made.
    private static func canonical(_ path: String) -> String {
        FileSystem.absolute(path).utf8.split(separator: UInt8(ascii: "/")).reduce("/") { directory, bytes in
            let name = String(decoding: bytes, as: UTF8.self)
            guard name != ".", name != ".." else { return name == "." ? directory : FileSystem.parent(of: directory) }
            return FileSystem.absolute("\(directory == "/" ? "" : directory)/\(name)")
        }
    }

    /// Runs `body` while no other thread or process does maintenance on this home, or writes its settings.
    package func takingTurn<Result>(_ body: () throws -> Result) throws -> Result {
        guard Self.turn.value?.path != path else { return try body() }
        return try FileLock.holding(path, .exclusive) { try Self.turn.holding(Turn(path: path), body) }
    }

    /// The settings name a module to load, so whoever can write them can run code as this user.
    package func requireTrustworthy() throws {
        guard ProcessEnvironment["KEYHOLD_TRUST_HOME"] != "1" else { return }
        for path in [path, settingsPath] {
            guard let status = FileSystem.status(of: path) else { continue }
            let isForeign = status.st_uid != geteuid() && status.st_uid != 0
            guard isForeign || status.st_mode & 0o022 != 0 else { continue }
            throw KeychainError(
                .notPermitted,
                "\(path.quoted) \(isForeign ? "belongs to another user" : "can be written by other users")",
                nextStep:
                    "\(isForeign ? "run as that user" : "run `chmod go-w` on it"), or set KEYHOLD_TRUST_HOME=1 for a container volume"
            )
        }
    }
}

private final class Turn {
    let path: String

    init(path: String) { self.path = path }
}
