import KeyholdBase

@testable import Keyhold
@testable import KeyholdStore

extension FuzzTarget {
    /// Fields, as such and as a record or a slot; and sealed blobs.
    static let storeBlobs: FuzzTarget = FuzzTarget(name: "store-blobs", seeds: blobSeeds) { input in
        let keys = try fixedKeys.get()
        let sealed = try keys.values.seal(Secret(input), context: [1])
        try check(keys.values.open(sealed, context: [1]) == Secret(input), "any bytes survive sealing")
        try check(keys.values.open(input, context: [1]) == nil, "what was never sealed does not open")
        // Only the holder of a key can get past the tag, so the padding's parser is reached by sealing it here.
        let salt = Bytes(repeating: 0, count: 32)
        let cipher = GaloisCounterMode(
            key: try KeyedHash(key: root).key(from: salt), nonce: Bytes(repeating: 0, count: 12))
        if let plain = try Sealer(key: root).open(salt + cipher.seal(input), context: []) {
            try check(input.starts(with: Bytes(bigEndian: UInt32(plain.count)) + Bytes(copying: plain)), "unpadding")
        }

        guard let fields = Fields(encoded: input) else { return false }
        try check(fields.encoded == input, "fields have one encoding")
        _ = (
            fields.summary, fields.accessControl, fields.keyType.name, KeyRecord(fields).tokenUses,
            fields[date: .created]
        )
        _ = try accepted(KeyRecord(fields).publicKey)
        if let recordClass = fields.recordClass { _ = try keys.indexHashes(of: fields, in: recordClass) }
        guard let slot = Slot(encoded: input) else { throw BrokenPromise(promise: "any fields make a slot") }
        _ = slot.created
        // A passphrase is left out: one scrypt takes as long as thousands of other runs.
        for secret in slotSecrets {
            let opened = try slot.keys(opening: secret, storeID: keys.storeID)
            try check(opened.map { $0.roots.portable == root } ?? true, "a slot gives its root or nothing")
        }
        return true
    }

    private static let root: Secret = Secret(Bytes(repeating: 1, count: 32))

    private static let fixedKeys: Result<StoreKeys, any Error> = Result {
        try StoreKeys(portable: root, storeID: Bytes(repeating: 2, count: 16), epoch: 1, for: .token)
    }

    // Not stored: the enum's tag shares a word with its pointer, which the leak checker then takes for lost.
    private static var slotSecrets: [SlotSecret] {
        [.recoveryCode("twenty bytes of code"), .token(unlockKeyID: [3]) { Secret($0) }]
    }

    private static func blobSeeds() throws -> [Bytes] {
        let slots = try slotSecrets.map { try Slot(wrapping: fixedKeys.get(), under: $0).encoded }
        let keys = try [KeyType.p256, .ed25519, .rsa2048].map { type in
            try KeyRecord(KeyMaterial.generate(type)).fields.overlaid(with: Fields([.name: "release".bytes])).encoded
        }
        return slots + keys + [GenericPassword(service: "db", account: "app", value: "").attributes.fields.encoded]
    }
}
