import Keyhold

/// The home's `grants.json`. It is not in the store, since a user's number means something on one machine only.
package struct GrantsFile {
    private let file: ListFile<Grant>

    package init(in home: Home) {
        file = ListFile(
            home: home, path: home.grantsPath, name: "grants", consequenceOfDoubt: "it grants nothing",
            command: "keyhold grant add",
            decode: Self.grant, encode: Self.json)
    }

    /// Throws unless it understands every word, since a word that it passed over might have narrowed a grant.
    package func read() throws -> [Grant] { try file.read() }

    /// `body` returns the grant that `operation` concerns.
    package func change(as operation: String, _ body: (inout [Grant]) throws -> Grant) throws -> Grant {
        try file.change { grants, write in
            var grants = grants
            let grant = try body(&grants)
            try ActivityLog(file.home).recording(operation: operation, details: ["grant": Self.json(of: grant)]) {
                try write(grants)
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
