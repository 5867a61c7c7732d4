import FoundationEssentials

/// A secret as named texts: the members of an object in Keyhold's own JSON, or the cells of a row in its own CSV.
enum ExportedSecret {
    static let columns: [String] = [
        "name", "service", "url", "value", "base64", "label", "comment", "accessible", "requires", "attributes",
    ]

    /// The constraints that a file can name. A secret with any other cannot be read for an export.
    static let constraints: [(name: String, value: AccessControl.Constraints)] = [
        ("user-presence", .userPresence), ("device-passcode", .devicePasscode),
    ]

    /// What `attributes` may set. The rest belongs to the keychain, or to other classes of item.
    private static let attributes: [Field] =
        Fields.passwordKeyFields + [
            .label, .comment, .generic, .itemDescription, .creator, .typeCode, .isInvisible, .isNegative, .contentType,
            .otherForms, .toleratesDeviceOnly, .lookupAttributes, .mediaType,
        ]

    static func members(of record: SecretRecord) throws -> [String: String] {
        let control = record.fields.accessControl
        let site = record.url.flatMap(SecretRecord.site).flatMap { $0.isWhole ? $0.record.fields.passwordKey : nil }
        var members = [
            "service": record.service, "label": record.fields[text: .label], "comment": record.fields[text: .comment],
            "url": site.map(record.fields.satisfies) == true ? record.url : nil,
            "accessible": control.accessibility.name,
            "requires": constraints.filter { control.constraints.contains($0.value) }.map(\.name).joined(
                separator: " "),
        ].compactMapValues { $0?.isEmpty == false ? $0 : nil }
        members["name"] = record.name
        // Whatever the texts above do not bring back is written as the store's own numbered fields.
        let named = try Self.record(from: members).fields
        var rest = Fields()
        for (field, value) in record.fields.keeping(attributes).all where named[field] != value {
            if !value.isEmpty || !Fields.passwordKeyFields.contains(field) { rest[field] = value }
        }
        if !rest.isEmpty { members["attributes"] = Data(rest.encoded).base64EncodedString() }
        if let text = record.value.revealString(), !text.utf8.contains(where: { $0 < 0x20 && $0 != 0x09 && $0 != 0x0A })
        {
            members["value"] = text
        } else {
            members["base64"] = record.value.revealData().base64EncodedString()
        }
        return members
    }

    /// An empty text counts as absent, since CSV cannot tell the two apart.
    static func record(from members: [String: String]) throws -> SecretRecord {
        let members = members.filter { !$0.value.isEmpty }
        guard members.keys.allSatisfy(columns.contains) else {
            throw failure("it has a field other than \(columns.joined(separator: ", "))")
        }
        for (first, second) in [("service", "url"), ("value", "base64")]
        where members[first] != nil && members[second] != nil {
            throw failure("it has both \(first) and \(second)")
        }
        var record = SecretRecord(service: members["service"] ?? "", name: "", value: "")
        if let url = members["url"] {
            guard let site = SecretRecord.site(url), site.isWhole else {
                throw failure("its url is not a scheme, a host, a port and a path alone")
            }
            record = site.record
        }
        record.value = try members["base64"].map { Secret(try decoded($0)) } ?? Secret(members["value"] ?? "")
        record.fields[text: .account] = members["name"] ?? ""
        record.fields[text: .label] = members["label"]
        record.fields[text: .comment] = members["comment"]
        record.fields.accessControl = try control(accessible: members["accessible"], requires: members["requires"])
        guard let encoded = members["attributes"] else { return record }
        guard let rest = Fields(encoded: Bytes(try decoded(encoded))), rest.keeping(attributes) == rest,
            [.genericPassword, .internetPassword].contains(record.fields.overlaid(with: rest).recordClass)
        else { throw failure("its attributes are not those of a password") }
        record.fields = record.fields.overlaid(with: rest)
        return record
    }

    private static func control(accessible: String?, requires: String?) throws -> AccessControl {
        let names = (requires ?? "").split(separator: " ")
        let required = names.compactMap { name in constraints.first { $0.name == name }?.value }
        guard required.count == names.count,
            let accessibility = Accessibility.allCases.first(where: { $0.name == accessible ?? "when-unlocked" })
        else { throw failure("it names a protection that this Keyhold does not know") }
        return AccessControl(accessibility, requiring: AccessControl.Constraints(required))
    }

    private static func decoded(_ base64: String) throws -> Data {
        guard let data = Data(base64Encoded: base64) else { throw failure("its base64 is malformed") }
        return data
    }

    static func failure(_ reason: String) -> KeychainError {
        KeychainError(.invalidInput, reason, nextStep: "write it as `keyhold secret export` does")
    }
}
