import KeyholdFormats

/// The home's `ssh-keys.json`. It is not in the store, so that a locked daemon knows whether it has anything to offer,
/// and machines that share a store each choose for themselves.
package struct SSHChoicesFile {
    private let file: ListFile<SSHChoice>

    package init(in home: Home) {
        file = ListFile(
            home: home, path: home.sshKeysPath, name: "keys", consequenceOfDoubt: "no key is served",
            command: "keyhold ssh add",
            decode: Self.choice, encode: Self.json)
    }

    package func read() throws -> [SSHChoice] { try file.read() }

    package func change<Result>(_ body: (inout [SSHChoice]) throws -> Result) throws -> Result {
        try file.change { choices, write in
            var choices = choices
            let result = try body(&choices)
            try write(choices)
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
