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

    /// Makes the key that `fields` describe, and stores its record with `value`.
    func createTokenKey(_ fields: Fields, value: Secret, options keyOptions: KeyOptions) throws -> Record {
        try requireWritable()
        try? settleAbandonedIntents()
        let token = try token
        let managementKey = options.managementKeyAskedOnce()
        let request = try request(for: fields, options: keyOptions, managementKey: managementKey)
        var fields = fields
        fields.isOnToken = true
        fields[.owner] = owner
        fields.tokenPresence = request.presence
        fields[.objectID] = try token.newKeyID(
            for: request, prefix: fields.recordClass == .presenceKey ? request.label + "-" : "")
        let intent = try store.makeIntent(
            .create, fields: fields.overlaid(with: Fields([.intentValue: Bytes(copying: value)])))
        try store.write { writer in
            var probe = fields
            if fields[.replacedKey] == nil { try writer.reader.assignVersion(in: &probe) }
            try writer.begin(intent)
        }
        return try CallControl.uninterrupted {
            let made: TokenKeyInfo
            do {
                made = try token.generate(request, id: fields[.objectID] ?? [])
            } catch let error as KeychainError where error.code != .tokenAbsent {
                try? store.write { try $0.end(intent) }
                throw error
            }
            do {
                return try complete(intent, with: made, demanding: keyOptions.uses ?? [])
            } catch let error as KeychainError where [.unsupported, .duplicateItem].contains(error.code) {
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
                // In a PIV slot, the key that is there now may be anybody's.
                if !tokenInfo.profile.usesPIVSlots, let made = try token.key(withID: intent.fields[.objectID] ?? []) {
                    _ = try complete(intent, with: made, demanding: [])
                    continue
                }
            } catch let error as KeychainError where [.unsupported, .duplicateItem].contains(error.code) {
                // The key is half made, or its name has been taken since. It stays on the token, unlisted.
            }
            try store.write { try $0.end(intent) }
        }
    }

    private func request(
        for fields: Fields, options keyOptions: KeyOptions, managementKey: @escaping () throws -> Secret
    ) throws -> KeyPairRequest {
        let control = fields.accessControl
        let label =
            fields.recordClass == .presenceKey
            ? ReservedKey.presenceLabel : fields[text: .name] ?? fields[text: .label] ?? "keyhold"
        var request = KeyPairRequest(
            type: fields.keyType, label: label, uses: fields.tokenUses, managementKey: managementKey)
        let needsPIN =
            control.constraints.contains(.devicePasscode) || (control.needsPresence && !keyOptions.requiresTouch)
        request.presence = keyOptions.requiresTouch ? (needsPIN ? .pinAndTouch : .touch) : (needsPIN ? .pin : .none)
        request.pivSlot = keyOptions.pivSlot
        if tokenInfo.profile.usesPIVSlots {
            request.reusableKeys = try store.read { try $0.all(.slotFiller) }.compactMap { $0.fields[.publicKey] }
        }
        return request
    }

    /// When a database restarts, an intent's lock is lost, and another process may list the key before its maker does.
    private func isUnlisted(_ publicKey: KeyMaterial, of intent: Intent) throws -> Bool {
        var fields = intent.fields
        try fields.describe(publicKey)
        return try store.read { try !$0.listsTokenKey(fields) }
    }

    /// Proves the new key by trial, and stores its record.
    private func complete(_ intent: Intent, with made: TokenKeyInfo, demanding demanded: KeyUses) throws -> Record {
        var fields = intent.fields.removing([.intentValue])
        guard let publicKey = made.publicKey, publicKey.type == fields.keyType, made.isSensitive, !made.isExtractable
        else {
            throw KeychainError(
                .unsupported, "the token made a key that could leave it, or one of another type",
                nextStep: "use another token")
        }
        try fields.describe(publicKey)
        // Some tokens choose the ID themselves.
        fields[.objectID] = made.id
        let key = try tokenKey(fields)
        let isEnforced =
            try !key.presence.needsPIN || key.presence.needsTouch
            || key.enforcesPINForEachUse(signs: fields.signsOnToken)
        guard isEnforced, made.presence.needsTouch == key.presence.needsTouch else {
            throw KeychainError(
                .unsupported, "the token does not enforce a PIN or a touch at each use",
                nextStep: "drop the presence constraint, or use another token")
        }
        try fields.record(key.provenAbilities(uses: fields.tokenUses, claimed: made.abilities), demanding: demanded)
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
