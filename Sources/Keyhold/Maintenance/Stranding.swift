import KeyholdPKCS11
import KeyholdStore

/// Compares what a store lists with what its token holds.
package struct Stranding {
    /// Why a key that is listed cannot be used. The command line reports these names.
    package enum Cause: String, Sendable {
        case otherToken = "on-another-token"
        case gone = "not-on-token"
        case otherDevice = "for-another-device"
    }

    private let core: OpenKeychain
    private let keysOnToken: [TokenKeyInfo]
    /// A key is looked for under its ID, so the same key in another PIV slot is of no use.
    private let places: Set<[Bytes?]>
    private let wrappingKeys: WrappingKeys

    /// The token's wrapping keys, which are looked for only once a wrapped key has been met.
    private final class WrappingKeys {
        private let core: OpenKeychain
        private var ids: Set<Bytes>?

        init(_ core: OpenKeychain) { self.core = core }

        func contain(_ id: Bytes) throws -> Bool {
            if ids == nil { ids = try WrappingKey.identifiers(on: core.token) }
            return ids?.contains(id) == true
        }
    }

    /// With an `id`, only the token's keys that have it are looked at.
    init(_ core: OpenKeychain, id: Bytes? = nil) throws {
        var uri = TokenURI()
        uri.values[.id] = id
        self.core = core
        wrappingKeys = WrappingKeys(core)
        keysOnToken = try core.token.keys(matching: uri)
        places = Set(keysOnToken.map { [$0.id, $0.publicKey?.publicBytes] })
    }

    /// For each key, why it cannot be used here, or `nil` if it can.
    static func causes(for keys: [Fields], in core: OpenKeychain) throws -> [Cause?] {
        let ids = keys.compactMap { $0[.objectID] }
        let stranding = try ids.isEmpty ? nil : Stranding(core, id: ids.count == 1 ? ids[0] : nil)
        let wrappingKeys = WrappingKeys(core)
        let causes = try keys.map { fields -> Cause? in
            guard fields.isOnToken else { return fields[.deviceRoot] ?? core.owner == core.owner ? nil : .otherDevice }
            let isHeld = try fields.wrappingKeyID.map(wrappingKeys.contain) ?? stranding?.tokenHolds(fields)
            guard isHeld == false else { return nil }
            return KeyProvenance(core: core).otherToken(of: KeyRecord(fields).token) == nil ? .gone : .otherToken
        }
        if causes.contains(where: { $0 == .gone || $0 == .otherToken }) { try core.token.requireEveryKeyVisible() }
        return causes
    }

    /// Whether the token has the key that `fields` describe, or the one that wraps it. A key still signs if only its
    /// public half is gone.
    func tokenHolds(_ fields: Fields) throws -> Bool {
        if let id = fields.wrappingKeyID { return try wrappingKeys.contain(id) }
        return places.contains([fields[.objectID], fields[.publicKey]]) || places.contains([fields[.objectID], nil])
    }

    /// The items that are listed and cannot be used. Damage is for the doctor to report, and is passed over.
    func items() throws -> [StrandedItem] {
        var stranded: [StrandedItem] = []
        try forEachRecord(of: RecordClass.allCases) { record in
            let isUsable =
                try record.fields.isOnToken ? tokenHolds(record.fields) : record.fields[.deviceRoot] == core.owner
            if !isUsable, let item = StrandedItem(record) { stranded.append(item) }
        }
        return stranded
    }

    /// The keys on the token that the store does not list, apart from those that Keyhold keeps for itself.
    func unlistedKeys() throws -> [TokenKeyInfo] {
        var (publicKeys, ids) = (Set<Bytes?>(), Set<Bytes?>())
        try forEachRecord(of: [.privateKey, .presenceKey, .pivFiller]) { record in
            guard record.fields[.objectID] != nil else { return }
            publicKeys.insert(record.fields[.publicKey])
            ids.insert(record.fields[.objectID])
        }
        let unlockKeyID = try core.unlockKeyID()
        return keysOnToken.filter { key in
            let isListed = key.publicKey.map { publicKeys.contains($0.publicBytes) } ?? ids.contains(key.id)
            return !isListed && !key.isReserved && key.id != unlockKeyID
        }
    }

    private func forEachRecord(of classes: [RecordClass], visit: (Record) throws -> Void) throws {
        for recordClass in classes {
            _ = try unlessDamaged {
                try core.store.read { reader in
                    try reader.forEach(recordClass, withValues: false, onDamage: { _ in }) { record in
                        try visit(record)
                        return true
                    }
                }
            }
        }
    }
}

extension Keychain.Recovery {
    init(_ core: OpenKeychain, formerSettingsPath: String?) throws {
        self.init(
            keychain: Keychain(core), strandedItems: try Stranding(core).items(), formerSettingsPath: formerSettingsPath
        )
    }
}
