import KeyholdStore

/// Lists, adds, removes and renews the ways into one store.
struct UnlockSlots {
    let core: OpenKeychain

    func all() throws -> [UnlockSlot] { try core.store.slots().map { UnlockSlot($0, in: core) } }

    func addRecoveryCode(_ deliver: (RecoveryCode) throws -> Void) throws -> UnlockSlot {
        UnlockSlot(try core.store.addRecoveryCode(deliver), in: core)
    }

    func addPassphrase(_ passphrase: PINSource) throws -> UnlockSlot {
        UnlockSlot(
            try core.store.slotEditor.add(for: .passphrase(passphrase.secret(for: .newPassphrase))).slot, in: core)
    }

    func addSpareToken(_ setup: Keychain.Setup, pin: PINSource) throws -> UnlockSlot {
        guard try setup.tokenURI() != nil, !setup.usesPassphrase else {
            throw KeychainError(
                .invalidInput, "a spare token needs a URI and an unlock key",
                nextStep: "name the token, or add a passphrase instead")
        }
        let spare = try Enrolment(
            setup: setup, pin: Enrolment.pinReadInAdvance(pin, setup: setup), home: core.home, options: core.options)
        defer { spare.login.close() }
        guard try spare.login.token.openOwnSlot(in: core.store.backEnd, identity: core.settings.identity) == nil else {
            throw KeychainError(.duplicateItem, "that token has a slot already", nextStep: "name another token")
        }
        return try spare.finishing {
            UnlockSlot(try core.store.slotEditor.add(for: spare.makeKey().secret).slot, in: core)
        }
    }

    func remove(id: UnlockSlot.ID) throws {
        guard let bytes = Bytes(hex: id.utf8) else {
            throw KeychainError(
                .itemNotFound, "there is no slot \(id.quoted)", nextStep: "run `keyhold slot list` to see the slots"
            )
        }
        try core.store.slotEditor.remove(id: bytes)
    }

    func rekey(
        newUnlockKey: NewUnlockKey?, keeping kept: [SlotCredential], confirmDropping: ([UnlockSlot]) throws -> Bool,
        deliverRecoveryCode: ((RecoveryCode) throws -> Void)?, progress: Keychain.ProgressHandler?
    ) throws {
        guard newUnlockKey == nil || !core.settings.usesPassphrase else {
            throw KeychainError(
                .unsupported, "the keychain opens with a passphrase, and has no unlock key to replace",
                nextStep: "rekey without a new unlock key")
        }
        let presented = try kept.map {
            try $0.resolved(against: core.store.backEnd, home: core.home, options: core.options)
        }
        defer { for credential in presented { credential.enrolment?.login.close() } }
        let plan = try Rekey(of: core.store, keeping: presented.map(\.secret))
        let dropped = plan.dropped.map { UnlockSlot($0, in: core) }
        guard try dropped.isEmpty || confirmDropping(dropped) else {
            throw KeychainError(
                .notPermitted,
                "a rekey would drop these slots: \(dropped.map { "\($0.id) (\($0.kind))" }.joined(separator: ", "))",
                nextStep: "present their secrets to keep them, or agree to lose them")
        }
        let replacement = try newUnlockKey.map(announce)
        do {
            try plan.run(
                deliveringCode: deliverRecoveryCode, replacement: replacement, progress: progress ?? { _, _ in })
        } catch let error as KeychainError where newUnlockKey != nil && newUnlockKey?.uri == nil {
            throw error.advising("the unlock key that was made stays on the token")
        }
    }

    /// Makes or finds the key, and puts it in the settings before the store depends on it.
    private func announce(_ wanted: NewUnlockKey) throws -> SlotSecret {
        let key = try Enrolment.Key(on: core.token, uri: wanted.uri, pivSlot: wanted.pivSlot, options: core.options)
        let keyInUse = try core.unlockKeyID()
        guard key.unlock.keyID != keyInUse else {
            throw KeychainError(.duplicateItem, "that is the unlock key already", nextStep: "name another key")
        }
        var settings = try Settings(in: core.home)
        settings.settle(onUnlockKey: keyInUse)
        settings.nextUnlock = key.unlock
        try settings.write(to: core.home.settingsPath)
        return key.secret
    }
}

extension Store {
    @discardableResult func addRecoveryCode(_ deliver: (RecoveryCode) throws -> Void) throws -> Slot {
        let code = try RecoveryCode.generate()
        return try slotEditor.add(for: code.slotSecret) { try deliver(code) }.slot
    }
}

extension Rekey {
    /// Rekeys with a new recovery code, if there is a `deliver` to take it.
    func run(
        deliveringCode deliver: ((RecoveryCode) throws -> Void)?, replacement: SlotSecret? = nil,
        after epoch: UInt64 = 0,
        progress: ProgressReport
    ) throws {
        let code = try deliver.map { _ in try RecoveryCode.generate() }
        try run(adding: code?.slotSecret, replacement: replacement, after: epoch, progress: progress) {
            if let code { try deliver?(code) }
        }
    }
}
