import KeyholdPKCS11
import KeyholdStore

extension TokenKey {
    /// The key, ready for one use: if it needs a person, they have been asked. No lock or session is held meanwhile.
    func attended(_ authentication: Authentication, options: Keychain.Options) throws -> TokenKey {
        guard presence != .none else { return self }
        try authentication.requireInteraction()
        let info = token.info
        let request = PresenceRequest(
            reason: authentication.reason, tokenLabel: info.label, needsPIN: presence.needsPIN && !info.hasPINPad,
            needsTouch: presence.needsTouch)
        var key = self
        if let prompt = options.presencePrompt {
            let pin = try prompt(request)
            guard pin != nil || !request.needsPIN else { throw KeychainError.promptCancelled }
            key.credential = Credential(pin: request.needsPIN ? pin : nil, isAttended: !request.needsPIN)
        } else {
            let terminal = Terminal()
            guard terminal != nil || !request.needsPIN else {
                throw KeychainError.needsPresence(
                    "there is no terminal to ask on", nextStep: "run it on a terminal, or set a presencePrompt")
            }
            if let reason = request.reason { try terminal?.say("\(reason.printable)\n") }
            key.credential = Credential(
                pin: request.needsPIN ? try SecretRequest.pin(for: info, uri: nil).askOnTerminal() : nil,
                isAttended: true)
            if request.needsTouch { try terminal?.say("Touch the token.\n") }
        }
        // The caller may have given up while the user thought.
        try CallControl.checkpoint()
        return key
    }
}

// PKCS#11 can demand a PIN only for signing and RSA decryption. Everything else that needs a person first signs with
// a key that is kept for this alone.
extension Keychain {
    func provePresence() throws {
        try authentication.requireInteraction()
        try core.presenceKey().attended(authentication, options: core.options).signChallenge()
    }
}

extension OpenKeychain {
    func presenceKeyRecord(in reader: StoreReader) throws -> Record? {
        try reader.all(.presenceKey, where: Fields([.owner: owner])).first
    }

    /// The presence key, which is made the first time that it is needed.
    @discardableResult func presenceKey() throws -> TokenKey {
        try presenceKeyCreation.holding {
            if let record = try store.read(presenceKeyRecord) { return try tokenKey(record.fields) }
            var fields = Fields()
            fields.recordClass = .presenceKey
            fields.keyType = .p256
            fields.keyUses = .sign
            fields.accessControl = AccessControl(requiring: .devicePasscode)
            return try tokenKey(createTokenKey(fields, value: "", options: KeyOptions()).fields)
        }
    }
}

extension Authentication {
    fileprivate func requireInteraction() throws {
        guard interaction == .allow else {
            throw KeychainError.needsPresence("the call may not ask for it", nextStep: "allow interaction")
        }
        guard !Edit.isRunningOnThisThread else { throw KeychainError.promptInTransaction }
    }
}

extension KeychainError {
    static var promptInTransaction: KeychainError {
        needsPresence("a transaction never prompts", nextStep: "make the call outside one")
    }

    fileprivate static func needsPresence(_ obstacle: String, nextStep: String) -> KeychainError {
        KeychainError(.interactionNotAllowed, "the item needs the user's presence, and \(obstacle)", nextStep: nextStep)
    }
}
