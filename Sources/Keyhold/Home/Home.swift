import Glibc
import KeyholdPKCS11

/// The directory that holds one keychain.
package struct Home: Sendable {
    static let firstTokenName: String = "softhsm"

    package let path: String

    /// `path`, or else `KEYHOLD_HOME`, or else `keyhold` in the XDG data directory.
    package init(_ path: String?) throws {
        let data =
            ProcessEnvironment["XDG_DATA_HOME"].flatMap { $0.hasPrefix("/") ? $0 : nil }
            ?? ProcessEnvironment["HOME"].map { "\($0)/.local/share" }
        guard let path = path ?? ProcessEnvironment["KEYHOLD_HOME"] ?? data.map({ "\($0)/keyhold" }), !path.isEmpty,
            !path.utf8.contains(0)
        else {
            throw KeychainError(
                .invalidInput, "no directory is named for the keychain",
                nextStep: "name one with --home or KEYHOLD_HOME")
        }
        self.path = FileSystem.absolute(path)
    }

    var settingsPath: String { "\(path)/settings.json" }
    package var storePath: String { "\(path)/store.db" }
    /// The private token's directory. A recovery makes another beside it, which the settings then name.
    package var tokenPath: String { "\(path)/\((try? Settings(in: self))?.privateToken ?? Self.firstTokenName)" }
    package var privateToken: PrivateSoftHSM { PrivateSoftHSM(directory: tokenPath) }
    package var holdsKeychain: Bool { FileSystem.exists(settingsPath) }

    func privateToken(named name: String) -> PrivateSoftHSM { PrivateSoftHSM(directory: "\(path)/\(name)") }

    /// The directories of the private tokens that the home has had, the newest first.
    package func privateTokenNames() -> [String] {
        ((try? FileSystem.entries(of: path)) ?? []).filter { $0.hasPrefix(Self.firstTokenName) }
            .sorted { ($0.utf8.count, $0) > ($1.utf8.count, $1) }
    }

    /// A name for a private token that is newer than `former` and all that are here.
    func unusedPrivateTokenName(after former: String) -> String {
        let numbers = (privateTokenNames() + [former]).compactMap {
            UInt32($0.dropFirst(Self.firstTokenName.count + 1))
        }
        return "\(Self.firstTokenName)-\(Int(numbers.max() ?? 1) + 1)"
    }

    /// Throws if a new file at `path` could be taken for one of the keychain's own, and be replaced or removed.
    package func requireForeign(_ path: String) throws {
        let name = path.split(separator: "/").last ?? ""
        guard owns("\(FileSystem.absolute(FileSystem.parent(of: path)))/\(name)") else { return }
        throw KeychainError(
            .notPermitted, "the keychain needs the name \(path.quoted) for itself", nextStep: "name another file")
    }

    /// Whether `path`, with its links resolved, is one of the keychain's own files.
    package func owns(_ path: String) -> Bool {
        path == settingsPath || path.hasPrefix(storePath) || path.hasPrefix("\(self.path)/\(Self.firstTokenName)")
    }

    /// The settings name a module to load, so whoever can write them can run code as this user.
    func requireTrustworthy() throws {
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
