import Foundation
import Keyhold
import Testing

/// One item as a reader sees it, with the attributes under the names that the format page gives them.
struct Entry: Codable, Equatable {
    let reference: String
    var attributes: [String: String]
    /// Hex. Empty for a token key that works, and `nil` for a value or a token key that is out of reach.
    var value: String?

    var isOnToken: Bool { attributes["isOnToken"] == "1" }
    var isDeviceOnly: Bool { Int(attributes["accessibility"] ?? "") ?? 0 >= 4 }

    /// The item as it is seen without its token.
    var elsewhere: Entry {
        Entry(reference: reference, attributes: attributes, value: isOnToken || isDeviceOnly ? nil : value)
    }
}

extension Keychain {
    /// Every item, oldest first, through the public API alone. Each private key is also put to use.
    func entries() throws -> [Entry] {
        let passwords =
            try entries(.genericPasswords, class: 1, value: \.value) {
                password($0) + [("service", $0.service), ("generic", $0.generic?.hex)]
            }
            + entries(.internetPasswords, class: 2, value: \.value) {
                password($0) + [
                    ("server", $0.server), ("securityDomain", $0.securityDomain), ("scheme", $0.scheme),
                    ("authenticationType", $0.authenticationType), ("port", "\($0.port)"), ("path", $0.path),
                ]
            }
        func der(of certificate: X509Certificate) -> Secret { Secret(certificate.derRepresentation) }
        let certificates = try entries(.certificates, class: 3, value: der) {
            [
                ("certificateVersion", "\($0.certificateVersion)"), ("subject", $0.subject.hex),
                ("issuer", $0.issuer.hex), ("serialNumber", $0.serialNumber.hex),
                ("subjectKeyID", $0.subjectKeyID?.hex), ("publicKeyHash", $0.publicKeyHash.hex),
            ]
        }
        let privateKeys = try entries(.privateKeys.includingRetired(), class: 4, value: use) {
            anyKey($0) + [
                ("name", $0.name), ("version", $0.version?.description), ("isRetired", flag($0.isRetired)),
                ("keyUses", "\($0.uses.rawValue)"), ("isOnToken", flag($0.location != .store)),
                ("isWrapped", flag($0.location == .wrapped)),
            ]
        }
        let otherKeys =
            try entries(.publicKeys, class: 5, value: { Secret($0.rawRepresentation) }, describe: anyKey)
            + entries(.secretKeys, class: 6, value: \.value, describe: anyKey)
        return (passwords + certificates + privateKeys + otherKeys).sorted { $0.reference < $1.reference }
    }

    private func entries<Item>(
        _ query: Query<Item>, class number: Int, value: (Item) throws -> Secret,
        describe: (ItemAttributes<Item>) -> Pairs
    ) throws -> [Entry] {
        let query = query.isSynchronizable(nil)
        return try attributes(of: query).map { item in
            let reference = try #require(item.persistentReference)
            let pairs = [("class", "\(number)")] + common(item) + describe(item)
            var entry = Entry(
                reference: reference.dataRepresentation.hex,
                attributes: Dictionary(uniqueKeysWithValues: pairs).compactMapValues { $0 }.filter {
                    !["", "0"].contains($0.value)
                })
            do {
                entry.value = try value(#require(try first(query.persistentReference(reference)))).revealData().hex
            } catch let error as KeychainError where error.code == (entry.isOnToken ? .itemNotFound : .wrongToken) {
                entry.value = nil
            }
            return entry
        }
    }
}

private typealias Pairs = [(String, String?)]

private let accessibilities: [Accessibility] = [
    .whenUnlocked, .afterFirstUnlock, .always, .whenUnlockedThisDeviceOnly, .afterFirstUnlockThisDeviceOnly,
    .alwaysThisDeviceOnly, .whenPasscodeSetThisDeviceOnly,
]

private func flag(_ isSet: Bool) -> String { isSet ? "1" : "0" }

private func time(_ date: Date?) -> String? { date.map { "\(Int(($0.timeIntervalSince1970 * 1e6).rounded()))" } }

private func common<Item>(_ item: ItemAttributes<Item>) -> Pairs {
    [
        ("accessGroup", item.accessGroup), ("synchronizable", flag(item.isSynchronizable)), ("label", item.label),
        ("accessibility", accessibilities.firstIndex(of: item.accessControl.accessibility).map { "\($0 + 1)" }),
        ("constraints", "\(item.accessControl.constraints.rawValue)"), ("created", time(item.creationDate)),
        ("modified", time(item.modificationDate)),
    ]
}

private func password<Item: PasswordItem>(_ item: ItemAttributes<Item>) -> Pairs {
    [
        ("account", item.account), ("description", item.itemDescription), ("comment", item.comment),
        ("creator", item.creator?.description), ("typeCode", item.typeCode?.description),
        ("isInvisible", flag(item.isInvisible)), ("isNegative", flag(item.isNegative)),
    ]
}

private func anyKey<Item: KeyItem>(_ item: ItemAttributes<Item>) -> Pairs {
    [
        ("keyFamily", item.type.family.description), ("keyBits", "\(item.type.bits)"),
        ("applicationLabel", item.applicationLabel.hex), ("tag", item.tag.hex),
    ]
}

/// Does all that the key is for, and gives its private form.
private func use(_ key: PrivateKey) throws -> Secret {
    let message = Data("a message".utf8)
    if key.attributes.uses.contains(.sign) { try key.publicKey.verify(key.sign(message), for: message) }
    if key.attributes.uses.contains(.decrypt) {
        #expect(try key.decrypt(key.publicKey.encrypt(message)) == Secret(message))
    }
    if key.attributes.uses.contains(.keyAgreement) {
        let peer = try PrivateKey(type: key.attributes.type)
        #expect(try key.sharedSecret(with: peer.publicKey) == peer.sharedSecret(with: key.publicKey))
    }
    return key.attributes.location == .store ? try key.export(as: .raw) : ""
}
