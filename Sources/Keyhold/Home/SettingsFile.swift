import KeyholdPKCS11
import KeyholdStore

/// Reads and writes `settings.json`.
///
/// It does without `Codable`, which would drop the members that a later release has added. Foundation's
/// `JSONSerialization` would keep them, but is not part of FoundationEssentials, and loading the rest slows every start.
enum SettingsFile {
    private static let currentFormat: Int = 1

    /// `nil` if the file is damaged.
    static func read(_ path: String) throws -> Settings? {
        let text = try SavedText.utf8(from: FileSystem.read(path, limit: 1 << 20), called: path.quoted)
        guard let json = try? JSONReader.object(in: text), let format = json["format"].integer, format > 0 else {
            return nil
        }
        guard format <= Self.currentFormat else {
            throw KeychainError(
                .newerFormat, "the settings have format \(format), and this Keyhold reads format \(Self.currentFormat)",
                nextStep: "upgrade Keyhold")
        }
        return try? settings(from: json)
    }

    static func text(of settings: Settings) -> Bytes {
        let (original, identity, cardKeys) = (settings.original, settings.identity, settings.cardKeys)
        let database = settings.database.map {
            original["database"].setting(["url": JSON($0.url), "keychain": .number(Int($0.keychain))])
        }
        let json = original.setting([
            "format": .number(original["format"].integer ?? currentFormat), "token": JSON(settings.token),
            "privateToken": JSON(settings.privateToken),
            "database": database ?? .null, "move": JSON(settings.move.map { Int($0) }),
            "unlock": member(settings.unlock, over: original["unlock"]),
            "nextUnlock": settings.nextUnlock.map { member($0, over: .null) } ?? .null,
            "cardKeys": cardKeys.isEmpty
                ? .null : .list(cardKeys.map { ["id": JSON($0.id.hex), "publicKey": JSON($0.publicKey.hex)] }),
            "storeID": JSON(identity.storeID.hex), "slotID": JSON(identity.slotID.hex),
            "epoch": .number(Int(clamping: identity.epoch)), "proofHash": JSON(identity.proofHash.hex),
        ])
        return Bytes((json.indented() + "\n").utf8)
    }

    private static func member(_ unlock: UnlockMethod, over original: JSON) -> JSON {
        original.setting([
            "kind": JSON(unlock.kind.rawValue), "keyID": JSON(unlock.keyID?.hex),
            "publicKey": JSON(unlock.publicKey?.hex), "isVisible": unlock.isVisible.map(JSON.bool) ?? .null,
            "checkValue": JSON(unlock.checkValue?.hex),
        ])
    }

    private static func unlockMethod(from json: JSON) throws -> UnlockMethod {
        UnlockMethod(
            kind: try json["kind"].required { $0.string.flatMap(UnlockMethod.Kind.init) },
            keyID: try json["keyID"].optional(\.hexBytes), publicKey: try json["publicKey"].optional(\.hexBytes),
            isVisible: try json["isVisible"].optional(\.flag), checkValue: try json["checkValue"].optional(\.hexBytes))
    }

    private static func settings(from json: JSON) throws -> Settings {
        Settings(
            token: try json["token"].optional(\.string), privateToken: try json["privateToken"].optional(\.string),
            database: try json["database"].optional {
                PostgreSQLAddress(
                    url: try $0["url"].required(\.string), keychain: Int64(try $0["keychain"].required(\.integer)))
            },
            unlock: try unlockMethod(from: json["unlock"]), nextUnlock: try json["nextUnlock"].optional(unlockMethod),
            identity: StoreIdentity(
                storeID: try json["storeID"].required(\.hexBytes), slotID: try json["slotID"].required(\.hexBytes),
                epoch: try json["epoch"].required { $0.integer.flatMap { UInt64(exactly: $0) } },
                proofHash: try json["proofHash"].required(\.hexBytes)),
            move: try json["move"].optional(\.integer).map { Int64($0) },
            cardKeys: try (json["cardKeys"].optional(\.items) ?? []).map {
                KnownKey(id: try $0["id"].required(\.hexBytes), publicKey: try $0["publicKey"].required(\.hexBytes))
            }, original: json)
    }
}

private struct MalformedMember: Error {}

extension JSON {
    fileprivate var integer: Int? { if case .number(let value) = self { value } else { nil } }

    fileprivate var flag: Bool? { if case .bool(let value) = self { value } else { nil } }

    fileprivate var hexBytes: Bytes? { string.flatMap { Bytes(hex: $0.utf8) } }

    fileprivate func required<Value>(_ read: (JSON) throws -> Value?) throws -> Value {
        guard let value = try read(self) else { throw MalformedMember() }
        return value
    }

    fileprivate func optional<Value>(_ read: (JSON) throws -> Value?) throws -> Value? {
        if case .null = self { nil } else { try required(read) }
    }

    /// The object with these members in place of any that it had. One that is `null` is left out.
    fileprivate func setting(_ changes: KeyValuePairs<String, JSON>) -> JSON {
        let given = changes.filter { if case .null = $0.value { false } else { true } }.map { ($0.key, $0.value) }
        guard case .object(let members) = self else { return .object(given) }
        return .object(given + members.filter { member in !changes.contains { $0.key == member.name } })
    }

    fileprivate func indented(by margin: String = "") -> String {
        guard case .object(let members) = self, !members.isEmpty else { return serialized }
        let inner = margin + "  "
        let lines = members.map { "\(inner)\(JSON.text($0.name).serialized): \($0.value.indented(by: inner))" }
        return "{\n\(lines.joined(separator: ",\n"))\n\(margin)}"
    }
}
