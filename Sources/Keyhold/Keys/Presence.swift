import KeyholdPKCS11
import KeyholdStore

/// Asks the user to show that they are there, on one caller's behalf.
///
/// PKCS#11 can demand a PIN only for signing and RSA decryption. So everything else that needs a person first signs
/// with the *presence key*, which a keychain keeps for this alone.
struct Presence {
    let policy: AccessPolicy
    /// The attributes of what the user is asked about.
    let items: [Fields]

    private var caller: Caller { policy.caller }

    static func keyRecord(of core: OpenKeychain, in store: StoreReader) throws -> KeyRecord? {
        try store.all(.presenceKey, where: Fields([.owner: core.owner])).first.map { KeyRecord($0.fields) }
    }

    /// The presence key, which is made the first time that it is needed.
    @discardableResult static func key(of core: OpenKeychain, options: Keychain.Options) throws -> TokenKey {
        try core.presenceKeyCreation.holding {
            if let record = try core.store.read({ try keyRecord(of: core, in: $0) }) {
                return try record.key(on: core.token)
            }
            var record = KeyRecord(.p256, as: .presenceKey)
            record.uses = .sign
            record.attributes.accessControl = AccessControl(requiring: .devicePasscode)
            let made = try TokenKeyLifecycle(core: core, options: options).create(record, value: "")
            return try KeyRecord(made.fields).key(on: core.token)
        }
    }

    func prove(to core: OpenKeychain) throws {
        if core.gate.approvals.held(by: caller) == nil { try proveAnew(to: core) }
    }

    /// Returns the PIN that the user gave, which the token has accepted.
    @discardableResult func proveAnew(to core: OpenKeychain) throws -> Secret? {
        try requireInteraction()
        return try WorkerPool.waitingForPerson {
            let key = try ask(for: Self.key(of: core, options: policy.options))
            try key.signChallenge()
            return key.credential?.pin
        }
    }

    /// The key, ready for one use that needs a person. No lock or session is held while they are asked.
    func attend(_ key: TokenKey) throws -> TokenKey {
        // Nothing can stand in for a touch, so the user must be told of each.
        guard !key.presence.needsTouch, let pin = policy.gate.approvals.held(by: caller)?.pin else {
            return try ask(for: key)
        }
        var key = key
        key.credential = Credential(pin: pin, isAttended: false)
        return key
    }

    private func ask(for key: TokenKey) throws -> TokenKey {
        try requireInteraction()
        let info = key.token.info
        let request = PresenceRequest(
            summary: summary, reason: caller.authentication.reason, tokenLabel: info.label,
            needsPIN: key.presence.needsPIN && !info.hasPINPad,
            needsTouch: key.presence.needsTouch)
        var key = key
        if let prompt = policy.options.presencePrompt {
            let pin = try WorkerPool.waitingForPerson { try prompt(request) }
            guard pin != nil || !request.needsPIN else { throw KeychainError.dismissedPrompt }
            key.credential = Credential(pin: request.needsPIN ? pin : nil, isAttended: !request.needsPIN)
        } else {
            key.credential = Credential(
                pin: try WorkerPool.waitingForPerson { try request.askOnTerminal(with: .pin(for: info, uri: nil)) },
                isAttended: true)
        }
        // The caller may have given up while the user thought.
        try CallControl.checkpoint()
        return key
    }

    private var summary: String {
        let program = (caller.visitor?.peer ?? .current).summary
        guard policy.operation != .approve else { return "\(program) wants to use guarded items without asking again" }
        let verbs: [KeychainEvent.Operation: String] = [
            .sign: "sign with", .decrypt: "decrypt with", .keyAgreement: "agree on a secret with", .exportKey: "export",
            .read: "read",
        ]
        let first = items.first ?? Fields()
        let noun = first.recordClass == .privateKey ? "key" : "item"
        let item =
            first[text: .name].map { "the key \($0.quoted)" }
            ?? (first.summary.isEmpty ? "an unnamed \(noun)" : "the \(noun) with \(first.summary)")
        let others = items.count > 1 ? ", and \(items.count - 1) more" : ""
        return "\(program) wants to \(verbs[policy.operation] ?? "change") \(item)\(others)"
    }

    private func requireInteraction() throws {
        guard caller.authentication.interaction == .allow else {
            throw KeychainError.needsPresence("the call may not ask for it", nextStep: "allow interaction")
        }
        guard !LocalTransaction.isRunningOnThisThread else { throw KeychainError.promptInTransaction }
    }
}

extension PresenceRequest {
    /// The reason is the caller's own claim, so it is set apart from what is known.
    package var explanation: String { "\(summary)." + (reason.map { "\nIt says: \($0.printable)" } ?? "") }

    /// `question` is how the PIN is asked for.
    func askOnTerminal(with question: SecretRequest) throws -> Secret? {
        guard let terminal = Terminal() else {
            if let pinentry = try Pinentry.named() { return try pinentry.approve(self) }
            guard needsPIN else { return nil }
            throw KeychainError.needsPresence(
                "there is no terminal to ask on", nextStep: "run it on a terminal, or set a presencePrompt")
        }
        return try terminal.inOneTurn {
            try terminal.say("\(explanation)\n")
            let pin = needsPIN ? try question.askOnTerminal() : nil
            if needsTouch { try terminal.say("Touch the token.\n") }
            return pin
        }
    }
}

extension KeychainError {
    static var promptInTransaction: KeychainError {
        needsPresence("a transaction never prompts", nextStep: "make the call outside one")
    }

    static func needsPresence(_ obstacle: String, nextStep: String) -> KeychainError {
        KeychainError(.interactionNotAllowed, "the item needs the user's presence, and \(obstacle)", nextStep: nextStep)
    }
}
