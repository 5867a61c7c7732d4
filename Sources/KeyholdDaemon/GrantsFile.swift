import Glibc
import Keyhold

/// The home's `grants.json`. It is not in the store, since a user's number means something on one machine only.
package struct GrantsFile {
    private static let format: Int = 1

    private let home: Home

    package init(in home: Home) { self.home = home }

    /// Throws unless it understands every word, since a word that it passed over might have narrowed a grant.
    package func read() throws -> [Grant] {
        guard let status = FileSystem.status(of: home.grantsPath) else { return [] }
        guard [0, geteuid()].contains(status.st_uid), status.st_mode & 0o022 == 0 else {
            throw KeychainError(
                .notPermitted, "\(home.grantsPath.quoted) can be written by another user, so it grants nothing",
                nextStep: "check what it says, then make it yours and run `chmod go-w` on it")
        }
        let bytes = try FileSystem.read(home.grantsPath, limit: 16 << 20)
        let json = (try? JSONReader.object(in: SavedText.utf8(from: bytes))) ?? .null
        if case .number(let format) = json["format"], format > Self.format {
            throw KeychainError(
                .newerFormat, "a newer Keyhold wrote \(home.grantsPath.quoted), so it grants nothing",
                nextStep: "upgrade Keyhold, and restart the daemon")
        }
        let grants = json["grants"].items?.map(Self.grant)
        guard case .number(Self.format) = json["format"], let grants, !grants.contains(nil) else {
            throw KeychainError(
                .storeDamaged, "\(home.grantsPath.quoted) cannot be understood, so it grants nothing",
                nextStep: "correct it, or move it away and add the grants again")
        }
        return grants.compactMap { $0 }
    }

    /// One change at a time across processes, so that none is lost. `body` returns the grant that `operation` concerns.
    package func change(as operation: String, _ body: (inout [Grant]) throws -> Grant) throws -> Grant {
        try home.takingTurn {
            var grants = try read()
            let grant = try body(&grants)
            let lines = grants.map { "\n  \(Self.json(of: $0).serialized)" }.joined(separator: ",")
            let text = "{\"format\": \(Self.format), \"grants\": [\(lines)\n]}\n"
            try ActivityLog(home).recording(operation: operation, details: ["grant": Self.json(of: grant)]) {
                try FileSystem.replace(home.grantsPath, with: Bytes(text.utf8))
            }
            return grant
        }
    }

    private static func json(of grant: Grant) -> JSON {
        var members: [(name: String, value: JSON)] =
            switch grant.holder {
            case .user(let id): [("user", .number(Int(id)))]
            case .group(let id): [("unixGroup", .number(Int(id)))]
            }
        members += [("group", .text(grant.accessGroup)), ("allow", JSON(grant.rights.names))]
        if let key = grant.key {
            members += [("key", .text(key.name)), ("lineages", JSON(key.lineages.map(\.hex).sorted()))]
        }
        return .object(members)
    }

    private static func grant(_ json: JSON) -> Grant? {
        func id(_ name: String) -> UInt32? { if case .number(let id) = json[name] { UInt32(exactly: id) } else { nil } }
        let key = json["key"].string.map { name in
            let lineages = json["lineages"].items?.compactMap { $0.string.flatMap { Bytes(hex: $0.utf8) } }
            return Grant.Key(name: name, lineages: Set(lineages ?? []))
        }
        guard case .object(let members) = json, members.count == (key == nil ? 3 : 5),
            let holder = id("user").map(Grant.Holder.user) ?? id("unixGroup").map(Grant.Holder.group),
            let group = json["group"].string, let names = json["allow"].items,
            let rights = Grant.Rights(names: names.map { $0.string ?? "" }), key == nil || !rights.contains(.write)
        else { return nil }
        return Grant(holder: holder, accessGroup: group, key: key, rights: rights)
    }
}
