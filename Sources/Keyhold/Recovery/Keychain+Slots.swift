import KeyholdStore

extension Keychain {
    /// Gets the number of items done and the number in all. It runs inside the work, and must not use the keychain.
    public typealias ProgressHandler = @Sendable (_ done: Int, _ total: Int) -> Void

    /// The ways into the store, oldest first.
    public func slots() throws -> [UnlockSlot] {
        try core.perform(.read) { try core.store.slots().map { UnlockSlot($0, in: core) } }
    }

    /// Adds a slot for a new recovery code. `deliver` gets the code before the slot is stored, and can stop that by throwing.
    @discardableResult public func addRecoveryCode(deliver: (RecoveryCode) throws -> Void) throws -> UnlockSlot {
        try maintain(.changeSlots) { UnlockSlot(try core.store.addRecoveryCode(deliver), in: core) }
    }

    /// Adds a slot for a passphrase. Whoever has the store or a backup can guess at it, so it should be long.
    @discardableResult public func addPassphrase(_ passphrase: PINSource) throws -> UnlockSlot {
        try maintain(.changeSlots) {
            UnlockSlot(try core.store.addSlot(for: .passphrase(passphrase.secret(for: .newPassphrase))).slot, in: core)
        }
    }

    /// Adds a slot for another token, to which the keychain can later be moved without a recovery code.
    ///
    /// The spare opens everything but this token's keys and `ThisDeviceOnly` items.
    @discardableResult public func addSpareToken(_ setup: Setup, pin: PINSource) throws -> UnlockSlot {
        try maintain(.changeSlots) {
            guard try setup.tokenURI() != nil, !setup.usesPassphrase else {
                throw KeychainError(
                    .invalidInput, "a spare token needs a URI and an unlock key",
                    nextStep: "name the token, or add a passphrase instead")
            }
            let spare = try Enrolment(
                setup: setup, pin: Enrolment.settledPIN(pin, setup: setup), home: core.home, options: core.options)
            defer { spare.login.close() }
            guard try spare.openOwnSlot(in: core.store.backEnd, identity: core.settings.identity) == nil else {
                throw KeychainError(.duplicateItem, "that token has a slot already", nextStep: "name another token")
            }
            return UnlockSlot(try core.store.addSlot(for: spare.makeKey().secret).slot, in: core)
        }
    }

    /// Removes a slot other than the one in use, and with a token's slot the way to its `ThisDeviceOnly` items.
    ///
    /// This revokes nothing until a rekey: an older copy of the store still has the slot, and the same root.
    public func removeSlot(id: UnlockSlot.ID) throws {
        try maintain(.changeSlots) {
            guard let bytes = Bytes(hex: id.utf8) else {
                throw KeychainError(
                    .itemNotFound, "there is no slot \(id.quoted)", nextStep: "run `keyhold slot list` to see the slots"
                )
            }
            try core.store.removeSlot(id: bytes)
        }
    }

    /// Replaces the store's roots and seals everything again, all or nothing. Other processes follow by themselves.
    ///
    /// - Parameters:
    ///   - kept: What opens the slots to keep, besides the one in use. A slot cannot be kept without its secret.
    ///   - confirmDropping: Gets the other slots, if there are any, and agrees to their loss by returning true.
    ///   - deliverRecoveryCode: Gets a new recovery code, just before the change commits.
    ///   - progress: Told how far the work is.
    /// - Throws: `notPermitted` if slots would be dropped without consent, or `storeDamaged`; either way nothing changes.
    public func rekey(
        keeping kept: [SlotCredential] = [], confirmDropping: ([UnlockSlot]) throws -> Bool = { _ in false },
        deliverRecoveryCode: ((RecoveryCode) throws -> Void)?, progress: ProgressHandler? = nil
    ) throws {
        try maintain(.rekey) {
            let presented = try kept.map {
                try $0.resolved(against: core.store.backEnd, home: core.home, options: core.options)
            }
            defer { for credential in presented { credential.enrolment?.login.close() } }
            let plan = try core.store.planRekey(keeping: presented.map(\.secret))
            let dropped = plan.dropped.map { UnlockSlot($0, in: core) }
            guard try dropped.isEmpty || confirmDropping(dropped) else {
                throw KeychainError(
                    .notPermitted,
                    "a rekey would drop these slots: \(dropped.map { "\($0.id) (\($0.kind))" }.joined(separator: ", "))",
                    nextStep: "present their secrets to keep them, or agree to lose them")
            }
            let code = try deliverRecoveryCode.map { _ in try RecoveryCode.generate() }
            try core.store.rekey(plan, adding: code?.slotSecret, progress: progress ?? { _, _ in }) {
                if let code { try deliverRecoveryCode?(code) }
            }
        }
    }

    /// Work on the whole store reaches every item, so a handle that is kept from some of them may not do it.
    /// It takes as long as it takes: the keychain's timeout is meant for single items.
    func maintain<Result>(_ operation: KeychainEvent.Operation, writes: Bool = true, _ body: () throws -> Result) throws
        -> Result
    {
        try CallControl.$current.withValue(CallControl.current ?? CallControl(timeout: nil)) {
            try core.perform(operation) {
                if writes { try core.requireWritable() }
                try requireAccessible(AccessControl(.whenUnlocked))
                guard accessGroups == nil else {
                    throw KeychainError(
                        .notPermitted, "a confined keychain cannot work on the whole store",
                        nextStep: "use the keychain as it was opened")
                }
                return try body()
            }
        }
    }
}

extension Store {
    @discardableResult func addRecoveryCode(_ deliver: (RecoveryCode) throws -> Void) throws -> Slot {
        let code = try RecoveryCode.generate()
        return try addSlot(for: code.slotSecret) { try deliver(code) }.slot
    }
}
