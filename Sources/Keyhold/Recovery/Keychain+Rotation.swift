import FoundationEssentials
import KeyholdStore

extension Keychain {
    /// Points a name at a new key with the type, place, uses, attributes and guards of its current one.
    ///
    /// The older version is retired in the same step. It still verifies, decrypts and signs as `NAME@N` until it is deleted.
    ///
    /// - Throws: `itemNotFound` if no key has the name.
    @discardableResult public func rotateKey(named name: String) throws -> PrivateKey {
        try core.perform(.createKey, key: name) {
            try core.requireWritable()
            let current = try currentKey(named: name)
            try current.keyType.requireGenerable()
            let inherited: [Field] = [
                .recordClass, .accessGroup, .synchronizable, .accessibility, .constraints, .label, .tag, .name,
                .keyFamily, .keyBits, .keyUses, .isOnToken,
            ]
            var fields = current.keeping(inherited)
            fields[.replacedKey] = current[.nonce]
            try requireValid(fields)
            guard !fields.isOnToken else {
                var options = KeyOptions(uses: fields.keyUses)
                options.requiresTouch = current.tokenPresence.needsTouch
                let value = try guardedValue("", fields: &fields)
                return try PrivateKey(core.createTokenKey(fields, value: value, options: options), in: self)
            }
            let material = try KeyMaterial.generate(fields.keyType)
            try fields.describe(material)
            return try edit { edit in
                var fields = fields
                try edit.writer.retireKey(replacedBy: &fields)
                return try edit.add(PrivateKey(PrivateKey.Custody(.memory(material), fields: fields)))
            }
        }
    }

    private func currentKey(named name: String) throws -> Fields {
        let matches = try find(.privateKeys.narrowed { $0[text: .name] = name }.isSynchronizable(nil), withValues: true)
        guard let match = matches.first else {
            throw KeychainError(
                .itemNotFound, "there is no current key named \(name.quoted)",
                nextStep: "give a name without a version, or create the key")
        }
        guard matches.count == 1 else {
            throw KeychainError(
                .ambiguous, "several access groups have a key named \(name.quoted)",
                nextStep: "confine the keychain to one of them")
        }
        // The new version is sealed under the password that the caller brings, so it must be the key's own.
        if match.record.fields.accessControl.needsPassword { _ = try plainValue(of: match.record) }
        return match.record.fields
    }
}

extension StoreWriter {
    /// Retires the key that `fields` say they replace, if it is still the current one, and drops that note from them.
    func retireKey(replacedBy fields: inout Fields) throws {
        guard let nonce = fields[.replacedKey] else { return }
        fields[.replacedKey] = nil
        var changes = Fields()
        changes[flag: .isRetired] = true
        changes[date: .modified] = Date()
        for record in try reader.versions(ofNameIn: fields) where record.fields[.nonce] == nonce {
            try relabel(record, with: changes)
        }
    }
}
