import KeyholdPKCS11
import KeyholdStore

/// The doctor's checks of an open keychain's store, and of what it says of the token.
struct StoreExamination {
    private static let salvageAdvice: String =
        "keep what is whole with `keyhold doctor --salvage`, or go back to a backup with `keyhold restore BACKUP --in-place`"

    /// What the records say of tokens.
    private struct Catalogue {
        var tokenKeys: [Fields] = []
        var strandedValueCount: Int = 0
        var hasTokenFiles: Bool = false
    }

    let core: OpenKeychain
    var diagnosis: Diagnosis

    mutating func run(treatment: Diagnosis.Treatment, progress: ProgressReport) throws {
        var (inspection, catalogue) = try Self.inspect(core, progress: progress)
        let needsIndexes = inspection.unindexedCount > 0 || inspection.hasStrayIndexEntries
        var needsSalvage = !inspection.isWhole
        if treatment != .reportOnly, needsIndexes, !needsSalvage {
            try core.gate.requireWritable()
            do {
                try ActivityLog(core.home).recording(operation: "repair") {
                    try core.store.copier.rebuildIndexes(progress: progress)
                }
                diagnosis.repairs.append("rebuilt the indexes")
            } catch let error as KeychainError where error.code == .storeDamaged {
                // Records that are filed under each other's keys cannot be moved one at a time.
                needsSalvage = true
            }
        }
        let expectedCount = inspection.expectedRecordCount
        if treatment == .salvage, needsSalvage {
            try core.gate.requireWritable()
            let keptPath = try ActivityLog(core.home).recording(operation: "salvage") {
                try core.store.copier.salvage(progress: progress)
            }
            diagnosis.repairs += inspection.damaged.map { "left out \(Self.describe($0))" }
            diagnosis.repairs.append(
                "rebuilt the store from its whole records, and kept the damaged one as \(keptPath.quoted)")
        }
        if treatment != .reportOnly, needsIndexes || needsSalvage {
            (inspection, catalogue) = try Self.inspect(core, progress: progress)
        }
        if treatment == .salvage, needsSalvage, let expectedCount, expectedCount > inspection.recordCount {
            diagnosis.repairs.append(
                "kept \(inspection.recordCount) of the \(expectedCount) records that there should be")
        }
        diagnosis.ran(.slots, .records, .indexes, .digest)
        report(inspection)
        try checkSlots(after: inspection)
        diagnosis.ran(.catalogue)
        try check(catalogue, hasPendingWork: inspection.intentCount > inspection.damagedIntentCount)
    }

    private static func inspect(_ core: OpenKeychain, progress: ProgressReport) throws -> (StoreInspection, Catalogue) {
        var catalogue = Catalogue()
        let inspection = try core.store.inspect(progress: progress) { record in
            if record.fields.isOnToken, record.fields.recordClass != .pivFiller {
                catalogue.tokenKeys.append(record.fields)
            }
            if record.fields.recordClass == .tokenFile { catalogue.hasTokenFiles = true }
            if record.value == nil { catalogue.strandedValueCount += 1 }
        }
        return (inspection, catalogue)
    }

    private static func describe(_ record: (id: Int64, fields: Fields?)) -> String {
        record.fields.map { "the \($0.itemInWords)" } ?? "record \(record.id)"
    }

    private mutating func damage(_ check: Diagnosis.Check, _ message: String, nextStep: String = salvageAdvice) {
        diagnosis.report(check, KeychainError(.storeDamaged, message, nextStep: nextStep))
    }

    private mutating func report(_ inspection: StoreInspection) {
        for fault in inspection.structuralFaults { damage(.records, "the store's file is damaged: \(fault.printable)") }
        for record in inspection.damaged { damage(.records, "\(Self.describe(record)) is damaged") }
        if inspection.damagedCount > inspection.damaged.count {
            damage(.records, "\(inspection.damagedCount - inspection.damaged.count) more records are damaged")
        }
        if inspection.damagedIntentCount > 0 { damage(.records, "the note of an unfinished key operation is damaged") }
        if inspection.hasDamagedProofs { damage(.digest, "the list of the store's earlier roots is damaged") }
        if inspection.unindexedCount > 0 {
            let advice =
                inspection.isWhole
                ? "run `keyhold doctor --repair`, and if that does not mend it, --salvage" : Self.salvageAdvice
            damage(.indexes, "look-ups would miss \(inspection.unindexedCount) of the items", nextStep: advice)
        } else if inspection.hasStrayIndexEntries {
            diagnosis.note(
                .indexes, "the indexes have entries that no item needs",
                nextStep: "they do no harm; `keyhold doctor --repair` removes them")
        }
        guard let expected = inspection.expectedRecordCount else {
            return damage(.digest, "the record digest is damaged")
        }
        guard !inspection.matchesDigest else { return }
        let cause =
            expected == inspection.recordCount
            ? "an item was put back to an older state"
            : "there should be \(expected) whole records, and there are \(inspection.recordCount)"
        damage(.digest, "the records do not add up to the digest: \(cause)")
    }

    private mutating func checkSlots(after inspection: StoreInspection) throws {
        if !inspection.slotsMatchDigest, inspection.expectedRecordCount != nil {
            damage(
                .slots, "the digest does not vouch for the slots, so one may have been changed, added or removed",
                nextStep: "run `keyhold rekey`, which writes every slot anew")
        }
        if !inspection.hasDeviceRoot, !core.settings.usesPassphrase {
            diagnosis.note(
                .slots, "the token's slot has no device root, as in a backup, so no ThisDeviceOnly item can be stored",
                nextStep: "run `keyhold rekey`, which makes one")
        }
        if try core.store.slots().count == 1 {
            diagnosis.note(
                .slots, "only one slot opens the store, so losing it loses everything",
                nextStep: "run `keyhold slot add recovery-code`")
        }
    }

    private mutating func check(_ catalogue: Catalogue, hasPendingWork: Bool) throws {
        let token = try core.token
        let stranding = try Stranding(core)
        for fields in catalogue.tokenKeys where try !stranding.tokenHolds(fields) {
            try reportAbsence(of: KeyRecord(fields))
        }
        let unlisted = try stranding.unlistedKeys()
        let adoptable = unlisted.count { $0.publicKey != nil }
        let leftovers = try unlisted.count - adoptable + token.lonePublicKeyCount()
        if adoptable > 0 {
            diagnosis.note(
                .catalogue, "the keychain does not list \(adoptable) of the token's keys",
                nextStep:
                    "see them with `keyhold token show`, and name any of your own with `keyhold key adopt`; another keychain may need the rest"
            )
        }
        if leftovers > 0 {
            diagnosis.note(
                .catalogue,
                "the token holds \(leftovers) half key pairs, or keys of a type that Keyhold does not handle",
                nextStep: "leave them: they do no harm, and another program may need them")
        }
        if catalogue.hasTokenFiles {
            diagnosis.note(
                .records, "the store was a backup, and still holds the token that was sealed in it",
                nextStep:
                    "if you need that token's keys, `keyhold restore` this store.db into another home; then run `keyhold rekey`, which drops it"
            )
        }
        if hasPendingWork {
            diagnosis.note(
                .catalogue, "a key is being made or destroyed, or waits for its token or management key",
                nextStep: "run this again later, with --so-pin-file on a YubiKey")
        }
        guard catalogue.strandedValueCount > 0 else { return }
        diagnosis.note(
            .records,
            "\(catalogue.strandedValueCount) ThisDeviceOnly items belong to another token, or came from a backup",
            nextStep: "read them with the token and the store that they were made with, or else give them new values")
    }

    /// No advice here is to delete the key: its record may be all that leads to it from another token or machine.
    private mutating func reportAbsence(of key: KeyRecord) throws {
        let item = key.fields.itemInWords
        // It may have been deleted in the proper way since the store was read.
        guard try core.store.read({ try $0.lists(key) }) else { return }
        try core.token.requireEveryKeyVisible()
        let rotation = "`keyhold key rotate` gives its name a new key"
        if let cause = KeyProvenance(core: core).otherToken(of: key.token) {
            guard key.attributes.recordClass == .privateKey else { return }
            diagnosis.note(.catalogue, "the \(item): \(cause.reason)", nextStep: cause.nextStep)
        } else if key.token?.owner == nil {
            diagnosis.note(
                .catalogue, "the adopted \(item) is not on this token; only its public key is here",
                nextStep: "use it where its token is; \(rotation)")
        } else {
            let twins = core.settings.mayHaveTwins ? "look for it on each other machine that shares the store, or " : ""
            diagnosis.report(
                .catalogue,
                KeychainError(
                    .itemNotFound, "the \(key.isWrapped ? "key that wraps the " : "")\(item) is gone from the token",
                    nextStep: "\(twins)restore a backup that has the token into another home; \(rotation)"))
        }
    }
}

extension StoreInspection {
    /// Whether all is well apart from the indexes and the slots, which can be written anew without loss.
    var isWhole: Bool {
        structuralFaults.isEmpty && damagedCount == 0 && matchesDigest && !hasDamagedProofs && damagedIntentCount == 0
    }
}
