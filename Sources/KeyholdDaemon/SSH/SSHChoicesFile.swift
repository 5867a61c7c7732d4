import Glibc
import KeyholdFormats

/// The home's `ssh-keys.json`. It is not in the store, so that a locked daemon knows whether it has anything to offer,
/// and machines that share a store each choose for themselves.
package struct SSHChoicesFile {
    private static let format: Int = 1

    private let home: Home
    private var path: String { home.sshKeysPath }

    package init(in home: Home) { self.home = home }

    package func read() throws -> [SSHChoice] {
        guard let status = FileSystem.status(of: path) else { return [] }
        guard [0, geteuid()].contains(status.st_uid), status.st_mode & 0o022 == 0 else {
            throw KeychainError(
                .notPermitted, "\(path.quoted) can be written by another user, so no key is served",
                nextStep: "check what it says, then make it yours and run `chmod go-w` on it")
        }
        let bytes = try FileSystem.read(path, limit: 16 << 20)
        let json = (try? JSONReader.object(in: SavedText.utf8(from: bytes))) ?? .null
        if case .number(let format) = json["format"], format > Self.format {
            throw KeychainError(
                .newerFormat, "a newer Keyhold wrote \(path.quoted), so no key is served",
                nextStep: "upgrade Keyhold, and restart the daemon")
        }
        guard case .number(Self.format) = json["format"], let entries = json["keys"].items,
            case let choices = entries.compactMap(Self.choice), choices.count == entries.count
        else {
            throw KeychainError(
                .storeDamaged, "\(path.quoted) cannot be understood, so no key is served",
                nextStep: "correct it, or move it away and run `keyhold ssh add` again")
        }
        return choices
    }

    /// One change at a time across processes, so that none is lost.
    package func change<Result>(_ body: (inout [SSHChoice]) throws -> Result) throws -> Result {
        try home.takingTurn {
            var choices = try read()
            let result = try body(&choices)
            let lines = choices.map { "\n  \(Self.json(of: $0).serialized)" }.joined(separator: ",")
            try FileSystem.replace(path, with: Bytes("{\"format\": \(Self.format), \"keys\": [\(lines)\n]}\n".utf8))
            return result
        }
    }

    private static func json(of choice: SSHChoice) -> JSON {
        [
            "group": .text(choice.accessGroup), "name": .text(choice.name), "version": JSON(choice.version),
            "lineage": .text(choice.lineage.hex), "certificates": JSON(choice.certificates.map(\.text)),
        ]
    }

    private static func choice(_ json: JSON) -> SSHChoice? {
        let version: Int?
        switch json["version"] {
        case .number(let number): version = number
        case .null: version = nil
        default: return nil
        }
        guard let group = json["group"].string, let name = json["name"].string,
            let lineage = json["lineage"].string.flatMap({ Bytes(hex: $0.utf8) }),
            let lines = json["certificates"].items,
            let certificates = try? lines.map({ try SSHCertificateBlob(file: Bytes(($0.string ?? "").utf8)) })
        else { return nil }
        return SSHChoice(accessGroup: group, name: name, version: version, lineage: lineage, certificates: certificates)
    }
}
