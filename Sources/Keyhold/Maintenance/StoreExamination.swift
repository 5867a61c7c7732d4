import KeyholdPKCS11
import KeyholdStore

/// The doctor's checks of an open keychain's store, and of what it says of the token.
struct StoreExamination {
    private static let salvageAdvice: String = "restore a backup, or keep what is whole with `keyhold doctor --salvage`"

    /// What the records say of tokens.
    private struct Catalogue {
        var tokenKeys: [Fields] = []
        var strandedValueCount: Int = 0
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
                try core.store.copier.rebuildIndexes(progress: progress)
                diagnosis.repairs.append("rebuilt the indexes")
            } catch let error as KeychainError where error.code == .storeDamaged {
                // Records that are filed under each other's keys cannot be moved one at a time.
                needsSalvage = true
            }
        }
        let expectedCount = inspection.expectedRecordCount
        if treatment == .salvage, needsSalvage {
            try core.gate.requireWritable()
            let keptPath = try core.store.copier.salvage(progress: progress)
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
            if record.fields.isOnToken || record.fields.recordClass == .pivFiller {
                catalogue.tokenKeys.append(record.fields)
            }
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
        let keys = try token.keys()
        let onToken = Set(keys.compactMap(\.publicKey?.publicBytes))
        for fields in catalogue.tokenKeys
        where !onToken.contains(fields[.publicKey] ?? []) && fields.recordClass != .pivFiller {
            guard fields[.owner] == core.owner else {
                if fields.recordClass == .privateKey {
                    diagnosis.note(
                        .catalogue, "the \(fields.itemInWords) is not on this token; only its public key is here",
                        nextStep: "rotate or delete it, unless its token may turn up")
                }
                continue
            }
            // It may have been deleted in the proper way since the store was read.
            guard try core.store.read({ try $0.lists(KeyRecord(fields)) }) else { continue }
            diagnosis.report(
                .catalogue,
                KeychainError(
                    .itemNotFound, "the \(fields.itemInWords) is gone from the token",
                    nextStep: "put back the token's own backup, or rotate or delete the key"))
        }
        let listed = Set(catalogue.tokenKeys.compactMap { $0[.publicKey] })
        let unlisted = keys.filter {
            !$0.isReserved && $0.id != core.settings.unlock.keyID
                && !listed.contains($0.publicKey?.publicBytes ?? [])
        }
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
                .catalogue, "the token holds \(leftovers) half key pairs, as an interrupted key generation leaves",
                nextStep: "they do no harm; the vendor's tool can remove them")
        }
        if hasPendingWork {
            diagnosis.note(
                .catalogue, "a key is being made or destroyed, or waits for its token or management key",
                nextStep: "run this again later, with --so-pin-file on a YubiKey")
        }
        guard catalogue.strandedValueCount > 0 else { return }
        diagnosis.note(
            .records, "\(catalogue.strandedValueCount) ThisDeviceOnly items cannot be opened with this token",
            nextStep: "set them anew or delete them, unless their token may turn up")
    }
}

extension StoreInspection {
    /// Whether all is well apart from the indexes and the slots, which can be written anew without loss.
    fileprivate var isWhole: Bool {
        structuralFaults.isEmpty && damagedCount == 0 && matchesDigest && !hasDamagedProofs && damagedIntentCount == 0
    }
}
