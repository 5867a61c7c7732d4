import Glibc
import KeyholdBase

/// Keeps Keyhold's threads and processes from tripping each other up inside a module.
///
/// SoftHSM empties a token's files and then writes them again, unlocked, at every login. So whatever reads them shares
/// a lock, and whatever writes them holds it alone. Signing needs none. Other modules need only start one at a time.
struct ModuleLock: Sendable {
    /// What is locked: SoftHSM's token directory, or else the module's own file, which every user of it can open.
    private let path: String?
    private let tokenDirectory: SoftHSMTokenDirectory?
    private let guardsSoftHSM: Bool

    init(for source: ModuleSource) {
        let shared =
            source.privateToken == nil && source.isLocalSoftHSM ? SoftHSMConfiguration.sharedTokenDirectory() : nil
        tokenDirectory =
            source.privateToken?.files ?? shared.map { SoftHSMTokenDirectory(path: $0, lastingCopies: nil) }
        path = tokenDirectory?.path ?? (source.path.contains("/") ? source.path : nil)
        // p11-kit's server runs one SoftHSM for each client, and those race just as local ones do.
        guardsSoftHSM = source.isLocalSoftHSM || source.fileName.hasPrefix("p11-kit-")
    }

    func whileStarting<Result>(_ body: () throws -> Result) throws -> Result {
        if let tokenDirectory = tokenDirectory?.path, access(tokenDirectory, W_OK) != 0, errno == EROFS {
            throw KeychainError(
                .readOnly,
                "SoftHSM writes to its token at every login, and \(tokenDirectory.quoted) is on a read-only file system",
                nextStep: "mount it writable, or reach the token through `p11-kit server`")
        }
        return try guardsSoftHSM ? whileReading(body) : holding(.exclusive, body)
    }

    func whileReading<Result>(_ body: () throws -> Result) throws -> Result {
        guard guardsSoftHSM else { return try body() }
        // A process that was killed in mid-login leaves the token to be mended, which takes the lock alone.
        let result: Result? = try holding(.shared) { tokenDirectory?.needsMending == true ? nil : try body() }
        return try result
            ?? holding(.exclusive) {
                try tokenDirectory?.mend()
                return try body()
            }
    }

    /// For logins as well as for changes to objects.
    func whileWriting<Result>(_ body: () throws -> Result) throws -> Result {
        guard guardsSoftHSM else { return try body() }
        return try holding(.exclusive) {
            try Signals.heldOff {
                guard let tokenDirectory else { return try body() }
                return try tokenDirectory.protectingTokenFiles(body)
            }
        }
    }

    /// As ``whileWriting(_:)``, and the objects that `body` made or removed are on the disk when it returns.
    func whileChangingObjects<Result>(_ body: () throws -> Result) throws -> Result {
        guard let tokenDirectory else { return try whileWriting(body) }
        return try whileWriting { try tokenDirectory.syncingNewFiles(body) }
    }

    /// Throws if SoftHSM may be hiding keys of the token with this serial number, because it cannot read their files.
    func requireReadableFiles(ofToken serial: String) throws {
        guard let root = tokenDirectory?.path else { return }
        // A token's serial number is the end of its directory's name.
        for name in try FileSystem.entries(of: root) where name.replacing("-", with: "").hasSuffix(serial) {
            try UnreadableFile.refuse(under: "\(root)/\(name)")
        }
    }

    func syncObjects() throws {
        if let tokenDirectory { try holding(.exclusive, tokenDirectory.syncAllFiles) }
    }

    /// Has changes of a PIN take turns. `body` takes the module's own lock several times, so this one is on its parent.
    func whileChangingPIN<Result>(_ body: () throws -> Result) throws -> Result {
        try Self.holding(path.map { FileSystem.parent(of: FileSystem.absolute($0)) }, .exclusive, body)
    }

    /// Whether a local SoftHSM could write its token, as it does at every login.
    var canRewriteToken: Bool {
        var disk = statvfs()
        guard let path = tokenDirectory?.path, access(path, W_OK) == 0, statvfs(path, &disk) == 0 else { return false }
        return disk.f_bavail > 0 && GuardedTokenFile.fitsUnderLimit
    }

    /// What a local SoftHSM's files check PINs against.
    var pinBlobs: [[Bytes]]? { try? holding(.shared) { tokenDirectory?.pinBlobs } }

    private func holding<Result>(_ mode: FileLock.Mode, _ body: () throws -> Result) throws -> Result {
        try Self.holding(path, mode, body)
    }

    private static func holding<Result>(_ path: String?, _ mode: FileLock.Mode, _ body: () throws -> Result) throws
        -> Result
    {
        // What cannot be opened cannot be locked, and the module will say better what is wrong.
        guard let path, let file = try? OpenFile(path: path) else { return try body() }
        let lock = try FileLock(on: file, mode)
        defer { lock.release() }
        return try body()
    }
}
