import Keyhold

extension Option {
    fileprivate static let sparePINFile: Option = Option(
        "spare-pin-file", "FILE", help: "Read the spare token's PIN from a file")
    fileprivate static let newPassphraseFile: Option = Option(
        "new-passphrase-file", "FILE",
        help: "Read the new passphrase from a file, where --passphrase-file is the keychain's")
    fileprivate static let keepRecoveryFile: Option = Option(
        "keep-recovery-file", "FILE", help: "Keep the slot of the recovery code in this file, and make no new code")
    fileprivate static let keepPassphraseFile: Option = Option(
        "keep-passphrase-file", "FILE", help: "Keep the slot of the passphrase in this file")
    fileprivate static let keepToken: Option = Option("keep-token", "URI", help: "Keep the slot of this spare token")
    fileprivate static let newUnlockKey: Option = Option(
        "new-unlock-key",
        help: "Replace the token's unlock key too, so that an old copy of the token opens no later store")
}

extension Command {
    static let slotList: Command = Command(
        name: "slot list", summary: "List the ways into the store", example: "keyhold slot list"
    ) { invocation in
        try invocation.report.list(
            KeychainAccess(invocation).openWhole().slots().map(JSON.init), columns: ["id", "kind", "inUse", "created"],
            ifEmpty: "there are no slots")
    }

    static let slotAdd: Command = Command(
        name: "slot add", summary: "Add a way into the store: KIND is recovery-code, passphrase or token",
        operands: ["KIND"],
        options: [.newRecoveryFile, .newPassphraseFile, .token, .sparePINFile, .unlockKey, .newToken, .slot],
        example: "keyhold slot add token --token 'pkcs11:token=spare' --spare-pin-file spare.pin"
    ) { invocation in
        let slot: UnlockSlot
        var delivery: RecoveryCodeDelivery?
        switch invocation.operands[0] {
        case "recovery-code", "recovery":
            let code = try RecoveryCodeDelivery(invocation)
            slot = try code.during { try KeychainAccess(invocation).openWhole().addRecoveryCode(deliver: code.deliver) }
            delivery = code
        case "passphrase":
            let keychain = try KeychainAccess(invocation).openWhole()
            let spare = try Settings(in: Home(keychain.home)).usesPassphrase ? nil : invocation[.passphraseFile]
            slot = try keychain.addPassphrase((invocation[.newPassphraseFile] ?? spare).map(PINSource.file) ?? .prompt)
        case "token":
            _ = try invocation.required(.token)
            slot = try KeychainAccess(invocation).openWhole().addSpareToken(
                invocation.tokenSetup(), pin: invocation.sparePIN)
        default:
            throw invocation.usageError("KIND is recovery-code, passphrase or token")
        }
        try invocation.report.done(
            "added the \(slot.kind) slot \(slot.id)", .object([("slot", JSON(slot))] + (delivery?.json ?? [])))
        delivery?.remind()
    }

    static let slotRemove: Command = Command(
        name: "slot remove", summary: "Remove a way into the store", operands: ["ID"], options: [.yes],
        example: "keyhold slot remove 3f9c0a7be1d24c58 --yes"
    ) { invocation in
        let keychain = try KeychainAccess(invocation).openWhole()
        let id = invocation.operands[0].lowercased()
        if let slot = try keychain.slots().first(where: { $0.id == id && !$0.isInUse }) {
            try invocation.confirm("Remove \(slot.lossInWords)?")
        }
        try keychain.removeSlot(id: id)
        try invocation.report.done(
            "removed the slot \(id); an older copy of the store still has it, so run `keyhold rekey` to revoke it",
            ["removed": JSON(id)])
    }

    static let rekey: Command = Command(
        name: "rekey", summary: "Encrypt the whole store under new keys, with a new recovery code",
        options: [
            .newRecoveryFile, .keepRecoveryFile, .keepPassphraseFile, .keepToken, .sparePINFile, .newUnlockKey,
            .unlockKey, .slot, .yes,
        ],
        example: "keyhold rekey --recovery-file new-recovery.txt --yes"
    ) { invocation in
        let kept: [SlotCredential?] = [
            try invocation[.keepRecoveryFile].map { .recoveryCode(try RecoveryCode(contentsOf: $0)) },
            invocation[.keepPassphraseFile].map { .passphrase(.file($0)) },
            try invocation[.keepToken].map {
                .token(try invocation.tokens.namingModule(in: $0), pin: invocation.sparePIN)
            },
        ]
        let delivery = try RecoveryCodeDelivery(invocation, replacesOtherCodes: !invocation.has(.keepRecoveryFile))
        var deliver: ((RecoveryCode) throws -> Void)?
        if invocation.has(.newRecoveryFile) || !invocation.has(.keepRecoveryFile) {
            deliver = { try delivery.deliver($0) }
        }
        var dropped: [UnlockSlot] = []
        func confirm(dropping slots: [UnlockSlot]) throws -> Bool {
            if !invocation.has(.json) {
                Report.note(
                    "these slots will no longer open the store:" + slots.map { "\n  \($0.lossInWords)" }.joined())
            }
            try invocation.confirm("Drop them?")
            dropped = slots
            return true
        }
        var unlockKey = NewUnlockKey(uri: invocation[.unlockKey])
        unlockKey.pivSlot = try invocation.pivSlot()
        let replacesKey = invocation.has(.newUnlockKey) || invocation.has(.unlockKey)
        guard replacesKey || unlockKey.pivSlot == nil else {
            throw invocation.usageError("--piv-slot is for --new-unlock-key")
        }
        let (keychain, progress) = (try KeychainAccess(invocation).openWhole(), ProgressLine.showing("rekeyed"))
        try delivery.during {
            try keychain.rekey(
                newUnlockKey: replacesKey ? unlockKey : nil, keeping: kept.compactMap { $0 }, confirmDropping: confirm,
                deliverRecoveryCode: deliver, progress: progress)
        }
        try invocation.report.done(
            "the store has new keys\(replacesKey ? " and a new unlock key" : ""); older backups still open only with the older slots, so make a new one",
            .object([("dropped", .list(dropped.map(JSON.init))), ("newUnlockKey", .bool(replacesKey))] + delivery.json))
        delivery.remind()
    }
}

extension Invocation {
    /// Never the keychain's own PIN: a guess would cost the spare a try.
    fileprivate var sparePIN: PINSource { self[.sparePINFile].map(PINSource.file) ?? .prompt }
}

extension UnlockSlot {
    fileprivate var lossInWords: String {
        "the \(kind) slot \(id)" + (kind == .token ? ", and with it any ThisDeviceOnly items of that token" : "")
    }
}

extension JSON {
    fileprivate init(_ slot: UnlockSlot) {
        self = [
            "id": JSON(slot.id), "kind": JSON(slot.kind.description), "inUse": .bool(slot.isInUse),
            "created": JSON(slot.creationDate),
        ]
    }
}
