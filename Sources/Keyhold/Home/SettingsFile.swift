import KeyholdPKCS11
import KeyholdStore

/// Reads and writes `settings.json`.
///
/// It does without `Codable`, which would drop the members that a later release has added. Foundation's
/// `JSONSerialization` would keep them, but is not part of FoundationEssentials, and loading the rest slows every start.
enum SettingsFile {
    /// Only settings with a salt have this format, so that a release that would send the PIN unstretched refuses them.
    private static let currentFormat: Int = 2

    /// Throws `storeDamaged`, with the line or the member at fault, if the file is damaged.
    static func read(_ path: String) throws -> Settings {
        let text = try SavedText.utf8(from: FileSystem.read(path, limit: 1 << 20), called: path.quoted)
        do {
            let json = try JSONReader.object(in: text)
            let format = try json.required("format") { $0.integer.flatMap { $0 > 0 ? $0 : nil } }
            guard format <= Self.currentFormat else {
                throw KeychainError(
                    .newerFormat,
                    "the settings have format \(format), and this Keyhold reads format \(Self.currentFormat)",
                    nextStep: "upgrade Keyhold")
            }
            return try settings(from: json)
        } catch let error as KeychainError where error.code != .newerFormat {
            throw error.concerning("the settings in \(path.quoted) are damaged").recoded(
                as: .storeDamaged,
                nextStep:
                    "undo the last edit, or run `keyhold recover` with this token's PIN, and its URI unless it is private"
            )
        }
    }

    static func text(of settings: Settings) -> Bytes {
        let (original, identity, cardKeys) = (settings.original, settings.identity, settings.cardKeys)
        let database = settings.database.map {
            original["database"].setting(["url": JSON($0.url), "keychain": .number(Int($0.keychain))])
        }
        let json = original.setting([
            "format": .number(settings.pinSalt == nil ? original["format"].integer ?? 1 : currentFormat),
            "token": JSON(settings.token),
            "privateToken": JSON(settings.privateToken), "pinSalt": JSON(settings.pinSalt?.hex),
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
            kind: try json.required("kind") { $0.string.flatMap(UnlockMethod.Kind.init) },
            keyID: try json.optional("keyID", \.hexBytes), publicKey: try json.optional("publicKey", \.hexBytes),
            isVisible: try json.optional("isVisible", \.flag), checkValue: try json.optional("checkValue", \.hexBytes))
    }

    private static func settings(from json: JSON) throws -> Settings {
        Settings(
            token: try json.optional("token", \.string), privateToken: try json.optional("privateToken", \.string),
            database: try json.optional("database") {
                PostgreSQLAddress(
                    url: try $0.required("url", \.string), keychain: Int64(try $0.required("keychain", \.integer)))
            },
            unlock: try unlockMethod(from: json["unlock"]), nextUnlock: try json.optional("nextUnlock", unlockMethod),
            identity: StoreIdentity(
                storeID: try json.required("storeID", \.hexBytes), slotID: try json.required("slotID", \.hexBytes),
                epoch: try json.required("epoch") { $0.integer.flatMap { UInt64(exactly: $0) } },
                proofHash: try json.required("proofHash", \.hexBytes)),
            move: try json.optional("move", \.integer).map { Int64($0) },
            cardKeys: try (json.optional("cardKeys", \.items) ?? []).map {
                KnownKey(id: try $0.required("id", \.hexBytes), publicKey: try $0.required("publicKey", \.hexBytes))
            },
            pinSalt: try json.optional("pinSalt") {
                $0.hexBytes.flatMap { $0.count == PINSaltFile.saltSize ? $0 : nil }
            },
            original: json)
    }
}

extension JSON {
    fileprivate var integer: Int? { if case .number(let value) = self { value } else { nil } }

    fileprivate var flag: Bool? { if case .bool(let value) = self { value } else { nil } }

    fileprivate var hexBytes: Bytes? { string.flatMap { Bytes(hex: $0.utf8) } }

    fileprivate func required<Value>(_ name: String, _ read: (JSON) throws -> Value?) throws -> Value {
        guard let value = try read(self[name]) else {
            throw KeychainError(
                .invalidInput, "\(name.quoted) is missing, or has no value of its kind", nextStep: "mend it")
        }
        return value
    }

    fileprivate func optional<Value>(_ name: String, _ read: (JSON) throws -> Value?) throws -> Value? {
        if case .null = self[name] { nil } else { try required(name, read) }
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
