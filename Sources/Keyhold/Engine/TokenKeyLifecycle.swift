import KeyholdPKCS11
import KeyholdStore

// Making or destroying a token key spans two systems. An intent is stored first, then the token acts, and then the
// store is brought up to date. Whoever next finds the intent abandoned finishes the job.
extension OpenKeychain {
    func tokenKey(_ fields: Fields) throws -> TokenKey {
        TokenKey(
            token: try token, id: fields[.objectID] ?? [], publicKey: try fields.publicKey(),
            presence: fields.tokenPresence)
    }

    /// Makes the key that `fields` describe, or puts `imported` on the token, and stores its record with `value`.
    func createTokenKey(_ fields: Fields, value: Secret, options keyOptions: KeyOptions, imported: KeyMaterial? = nil)
        throws -> Record
    {
        try requireWritable()
        try? settleAbandonedIntents()
        let token = try token
        let managementKey = options.managementKeyAskedOnce()
        var request = try request(for: fields, options: keyOptions, managementKey: managementKey)
        request.imported = imported
        var fields = fields
        fields.isOnToken = true
        fields[.owner] = owner
        fields.tokenPresence = request.presence
        fields[.objectID] = try token.uniqueID(for: request)
        if fields.needsPresenceKey { try presenceKey() }
        var intent = try store.makeIntent(
            .create, fields: fields.overlaid(with: Fields([.intentValue: Bytes(copying: value)])))
        try store.write { writer in
            var probe = fields
            if fields[.replacedKey] == nil { try writer.reader.assignVersion(in: &probe) }
            guard try imported == nil || !writer.reader.listsTokenKey(fields) else {
                throw KeychainError(
                    .duplicateItem, "this key is on the token already", nextStep: "use it under the name that it has")
            }
            try writer.begin(intent)
        }
        return try CallControl.uninterrupted {
            let made: TokenKeyInfo
            do {
                made = try token.create(request, id: fields[.objectID])
            } catch let error as KeychainError where error.code != .tokenAbsent {
                try? store.write { try $0.end(intent) }
                throw error
            }
            do {
                if made.id != fields[.objectID] {
                    // Only now is it known where the key is, which whoever finishes the job must know too.
                    (intent.fields[.objectID], intent.fields[.publicKey]) = (made.id, made.publicKey?.publicBytes)
                    try store.write { try $0.begin(intent) }
                }
                return try complete(intent, with: made, demanding: keyOptions.uses ?? [])
            } catch let error as KeychainError where error.condemnsNewKey {
                // Nobody has seen a key that is known not to be in the store. After other errors the intent stays.
                if let publicKey = made.publicKey, (try? isUnlisted(publicKey, of: intent)) == true {
                    let key = TokenKey(token: token, id: made.id, publicKey: publicKey, presence: made.presence)
                    try? finish(intent, leaving: key.destroy(managementKey: managementKey))
                }
                throw error
            }
        }
    }

    /// Destroys the keys whose records a transaction has just deleted.
    func finishDestructions(_ intents: [Intent], managementKey: () throws -> Secret) throws {
        try CallControl.uninterrupted {
            for intent in intents {
                do {
                    try perform(.destroyKey, key: intent.fields.keyIdentifier) {
                        try finishDestruction(intent, managementKey: managementKey)
                    }
                } catch let error as KeychainError {
                    throw error.concerning("the key has left the keychain, but may still be on the token")
                        .recoded(
                            as: error.code, nextStep: "mend that, and it is destroyed when the keychain next opens")
                }
            }
        }
    }

    /// Finishes what dead processes began. A key that was being made is recorded or passed over, never destroyed.
    func settleAbandonedIntents() throws {
        // Another token's intents wait for that token.
        for intent in try store.abandonedIntents() where intent.fields[.owner] == owner {
            guard intent.kind == .create else {
                try? finishDestruction(intent) {
                    guard let key = try options.managementKey.unattendedSecret(for: .managementKey) else {
                        throw KeychainError.promptCancelled
                    }
                    return key
                }
                continue
            }
            do {
                if let made = try keyMade(under: intent) {
                    _ = try complete(intent, with: made, demanding: nil)
                    continue
                }
            } catch let error as KeychainError where error.condemnsNewKey {
                // The key is half made, or its name has been taken since. It stays on the token, unlisted.
            }
            try store.write { try $0.end(intent) }
        }
    }

    /// An ID that was chosen for the key proves whose it is. Any other, such as a card's slot, may be anybody's by now.
    private func keyMade(under intent: Intent) throws -> TokenKeyInfo? {
        guard let id = intent.fields[.objectID], let made = try token.key(withID: id) else { return nil }
        guard let expected = intent.fields[.publicKey] else { return try token.needsManagementKey ? nil : made }
        return made.publicKey?.publicBytes == expected ? made : nil
    }

    private func request(
        for fields: Fields, options keyOptions: KeyOptions, managementKey: @escaping () throws -> Secret
    ) throws -> KeyPairRequest {
        let control = fields.accessControl
        let reservation: ReservedKey? = fields.recordClass == .presenceKey ? .presence : nil
        var request = KeyPairRequest(
            type: fields.keyType,
            label: reservation?.rawValue ?? fields[text: .name] ?? fields[text: .label] ?? "keyhold",
            uses: fields.tokenUses, managementKey: managementKey)
        let wantsPIN =
            control.constraints.contains(.devicePasscode) || (control.needsPresence && !keyOptions.requiresTouch)
        // A token guards only signing and RSA decryption with a PIN. For any other key, the presence key stands in.
        let takesPIN = fields.signsOnToken || fields.keyUses.contains(.decrypt)
        request.presence = TokenPresence(needsPIN: wantsPIN && takesPIN, needsTouch: keyOptions.requiresTouch)
        request.reservation = reservation
        request.pivSlot = keyOptions.pivSlot
        request.fillers = try store.read { try $0.all(.slotFiller) }.compactMap { $0.fields[.publicKey] }
        return request
    }

    /// When a database restarts, an intent's lock is lost, and another process may list the key before its maker does.
    private func isUnlisted(_ publicKey: KeyMaterial, of intent: Intent) throws -> Bool {
        var fields = intent.fields
        try fields.describe(publicKey)
        return try store.read { try !$0.listsTokenKey(fields) }
    }

    /// Proves the new key by trial, and stores its record. With nothing `demanded`, its maker is gone and cannot touch it.
    private func complete(_ intent: Intent, with made: TokenKeyInfo, demanding demanded: KeyUses?) throws -> Record {
        var fields = intent.fields.removing([.intentValue])
        guard let publicKey = made.publicKey, publicKey.type == fields.keyType, made.isSensitive, !made.isExtractable,
            fields[.publicKey] ?? publicKey.publicBytes == publicKey.publicBytes
        else {
            throw KeychainError(
                .unsupported, "the token made a key that could leave it, or one of another type",
                nextStep: "use another token")
        }
        try fields.describe(publicKey)
        // Some tokens choose the ID themselves.
        fields[.objectID] = made.id
        let key = try tokenKey(fields)
        let trial = try KeyTrial(key)
        let isEnforced =
            try !key.presence.needsPIN
            || (key.presence.needsTouch
                ? made.presence.needsPIN : trial.enforcesPINForEachUse(signs: fields.signsOnToken))
        guard isEnforced, made.presence.needsTouch == key.presence.needsTouch else {
            throw KeychainError(
                .unsupported, "the token does not enforce a PIN or a touch at each use",
                nextStep: "drop the presence constraint, or use another token")
        }
        let skipsTrial = demanded == nil && key.presence.needsTouch
        try fields.record(
            skipsTrial ? made.abilities : trial.abilities(for: fields.tokenUses, claimed: made.abilities),
            demanding: demanded ?? [])
        return try store.write { writer in
            try writer.end(intent)
            // When a database restarts, the intent's lock is lost, and another process may have finished the job.
            if let record = try writer.reader.entries(ofTokenKey: fields, withValues: true).first { return record }
            try writer.retireKey(replacedBy: &fields)
            guard let record = try writer.insertItem(fields, value: Secret(intent.fields[.intentValue] ?? [])) else {
                throw KeychainError.duplicate("key", fields)
            }
            return record
        }
    }

    private func finishDestruction(_ intent: Intent, managementKey: () throws -> Secret) throws {
        let isListedAgain = try store.read { try $0.listsTokenKey(intent.fields) }
        try finish(intent, leaving: isListedAgain ? nil : tokenKey(intent.fields).destroy(managementKey: managementKey))
    }

    private func finish(_ intent: Intent, leaving filler: KeyMaterial?) throws {
        try store.write { writer in
            try writer.end(intent)
            guard let filler else { return }
            var fields = intent.fields.keeping([.objectID, .owner])
            for older in try writer.reader.all(.slotFiller, where: fields) { try writer.delete(older) }
            fields.recordClass = .slotFiller
            try fields.describe(filler)
            _ = try writer.insertItem(fields, value: "")
        }
    }
}

extension KeychainError {
    /// Whether a key that has just been made is of no use, as against a lost token or store that may come back.
    fileprivate var condemnsNewKey: Bool {
        [.unsupported, .duplicateItem, .tokenFailed, .notPermitted, .itemNotFound].contains(code)
    }
}
