import KeyholdPKCS11
import KeyholdStore

extension PrivateKey.Custody {
    /// Whether this key came from `record`, and its guards have not changed since.
    func enforcesGuards(of record: Record) -> Bool {
        let guards: [Field] = [.nonce, .publicKey, .accessibility, .constraints, .passwordSalt]
        return fields.keeping(guards) == record.fields.keeping(guards)
    }

    /// What a record of this key holds as its value. Storing a key anew could shed its guards, so they are passed.
    func value(forStoringIn edit: Edit, fields: inout Fields) throws -> Secret {
        fields = fields.removing(Fields.keyFacts).overlaid(with: self.fields.keeping(Fields.keyFacts))
        let material = try admit(provingPresence: edit.requirePresence)
        guard let token = try token() else { return try material.privateBytes() }
        let core = edit.keychain.core
        guard try token === core.token else {
            throw KeychainError(
                .wrongToken, "the key lives on another token than this keychain's",
                nextStep: "add it to a keychain on that token")
        }
        try core.requireUnreserved(objectID, in: edit.reader)
        guard presence == .none || fields.accessControl.needsPresence else {
            throw KeychainError(
                .unsupported, "the token demands presence for this key, and always will",
                nextStep: "keep that constraint, or make a new key")
        }
        // Its URI, or a copy from before it was guarded, must not give a listed key a second, laxer entry.
        for listed in try edit.reader.entries(ofTokenKey: fields) where !enforcesGuards(of: listed) {
            if case .token = source { try edit.keychain.requireAccess(to: listed.fields[text: .accessGroup] ?? "") }
            try edit.passGuards(of: listed, changingTo: fields.accessControl)
        }
        guard try core.holdsOnToken(self.fields) else {
            throw KeychainError(.itemNotFound, "the token no longer holds this key", nextStep: "make a new one")
        }
        return ""
    }
}
