import KeyholdPKCS11
import KeyholdStore

/// Makes wrapped keys for one caller.
///
/// The token keeps nothing of such a key, so unlike ``TokenKeyLifecycle`` this needs no intent. Wrapping keys are
/// found on the token itself, so a crash leaves nothing at odds, and no request to a daemon can name one.
struct KeyWrapper {
    let core: OpenKeychain
    let policy: AccessPolicy

    /// Makes the key that `record` describes, and proves it by trial. The result is not stored yet.
    func make(_ record: KeyRecord, options: KeyOptions) throws -> Record {
        guard !options.requiresTouch, options.pivSlot == nil else {
            throw KeychainError(
                .invalidInput, "a wrapped key has no slot and no touch policy", nextStep: "leave those options out")
        }
        var record = record
        record.token = KeyRecord.TokenPlace(owner: core.owner, madeAt: KeyProvenance(core: core).placeAmongTwins)
        record = KeyRecord(try policy.placed(record.fields))
        try policy.requireStorable(record.fields)
        let uses = record.tokenUses
        let wrappingKey = try wrappingKey(demandingPIN: record.control.needsPresence && (uses.signs || uses.decrypts))
        let (publicKey, wrapped) = try wrappingKey.generateKey(record.type)
        try record.describe(publicKey)
        record.token?.wrappingKeyID = wrappingKey.id
        record.token?.presence = wrappingKey.demandsPIN ? .pin : .none

        var key = try record.key(on: wrappingKey.token)
        key.wrapped = WrappedForm(wrappingKeyID: wrappingKey.id, bytes: wrapped)
        let trial = try KeyTrial(key)
        guard try !wrappingKey.demandsPIN || trial.enforcesPINForEachUse(signs: uses.signs) else {
            throw KeychainError.presenceNotEnforced
        }
        try record.narrow(to: trial.abilities(for: uses, claimed: []), demanding: options.uses ?? [])

        var fields = record.fields
        let value = try ValueGuard(policy: policy).seal(wrapped, fields: &fields, deviceRoot: core.owner)
        if fields.needsPresenceKey { try Presence.key(of: core, options: policy.options) }
        return Record(unstored: fields, value: value)
    }

    /// Makes the key and lists it, in the same step that retires the version which it replaces.
    func makeAndStore(_ record: KeyRecord, options: KeyOptions) throws -> Record {
        try core.gate.requireWritable()
        let made = try make(record, options: options)
        return try policy.trail.changing(LogEntry("add", item: made.fields), item: { (key: Record) in key.fields }) {
            try core.store.write { writer in
                var fields = made.fields
                try KeyVersions(in: writer.reader).retire(replacedBy: &fields, with: writer)
                guard let stored = try writer.insertItem(fields, value: made.value ?? "") else {
                    throw KeychainError.duplicate("key", fields)
                }
                return stored
            }
        }
    }

    private func wrappingKey(demandingPIN demandsPIN: Bool) throws -> WrappingKey {
        let token = try core.token
        if let key = try WrappingKey.find(on: token, demandingPIN: demandsPIN) { return key }
        try core.gate.requireWritable()
        // Nothing is written. The store's lock has processes take turns, so that they all come to one key.
        return try core.store.write { _ in
            try WrappingKey.find(on: token, demandingPIN: demandsPIN)
                ?? WrappingKey.make(on: token, demandingPIN: demandsPIN)
        }
    }
}
