/// Stores the secrets of a file in one transaction.
package struct SecretImport {
    package enum Action: String {
        case add
        case replace
        /// The value is the same, and the file brings other attributes or a further protection.
        case update
        case keep
    }

    package struct Step {
        /// Where in the file the secret is.
        package let place: String
        package fileprivate(set) var record: SecretRecord
        package fileprivate(set) var action: Action = .add
        /// Whether its name got a number, because its own was taken.
        package let isNumbered: Bool
    }

    private struct Rehearsal: Error {
        let steps: [Step]
    }

    private let replaces: Bool
    private let keepsBoth: Bool
    private let isDryRun: Bool

    package init(replaces: Bool, keepsBoth: Bool = false, isDryRun: Bool = false) {
        (self.replaces, self.keepsBoth, self.isDryRun) = (replaces, keepsBoth, isDryRun)
    }

    package func run(_ file: SecretsFile, in keychain: Keychain) throws -> [Step] {
        do {
            return try keychain.restartableTransaction { transaction in
                let steps = try plan(file, group: keychain.firstAccessGroup, in: transaction)
                for step in steps where step.action != .keep { try write(step, in: transaction) }
                // A dry run does the same and takes it back, so it meets whatever would stop the import.
                if isDryRun { throw Rehearsal(steps: steps) }
                return steps
            }
        } catch let rehearsal as Rehearsal {
            return rehearsal.steps
        }
    }

    private func plan(_ file: SecretsFile, group: String, in transaction: borrowing KeychainTransaction) throws
        -> [Step]
    {
        var stored = StoredSecrets(group: group, reserving: file.entries.flatMap(\.records))
        var (steps, clashes): ([Step], [String]) = ([], [])
        var places: [Fields: String] = [:]
        // Counting on from the last number that a name got keeps many rows of one name linear.
        var lastNumbers: [Fields?: Int] = [:]
        var hasRivals = false
        for entry in file.entries {
            let key = entry.records.first?.fields.passwordKey
            var attempt: [Step]
            var clash: String?
            repeat {
                let number = keepsBoth ? lastNumbers[key, default: 0] + 1 : 1
                lastNumbers[key] = number
                attempt = []
                clash = nil
                for record in entry.records(numbered: number) where clash == nil {
                    var step = Step(place: entry.place, record: record, isNumbered: number > 1)
                    if let other = places[record.fields.passwordKey] {
                        (clash, hasRivals) = ("the secret \(record) is also that of \(other)", true)
                    } else if let old = try stored.counterpart(of: record, in: transaction) {
                        (step.record, step.action) = try merge(record, into: old, in: transaction)
                        if step.action == .replace, !replaces {
                            clash = "the secret \(record) exists with another value"
                        }
                    }
                    attempt.append(step)
                }
            } while keepsBoth && clash != nil
            if let clash { clashes.append("\(entry.place): \(clash)") }
            for record in entry.records(numbered: lastNumbers[key] ?? 1) {
                places[record.fields.passwordKey] = entry.place
            }
            steps += attempt
        }
        guard !clashes.isEmpty else { return steps }
        throw KeychainError(
            .duplicateItem, "\(clashes.listed), so nothing was imported",
            nextStep: "ask to keep both (--keep-both), which adds a number to the later name"
                + (hasRivals ? "" : ", or to replace what is stored (--replace)"))
    }

    /// The stored secret with what the file says of it. A file can add a protection, and never takes one away.
    private func merge(
        _ new: SecretRecord, into old: StoredSecrets.Found, in transaction: borrowing KeychainTransaction
    )
        throws -> (SecretRecord, Action)
    {
        var merged = new
        merged.fields = old.fields.overlaid(with: new.fields.removing(Fields.passwordKeyFields))
        var control = old.fields.accessControl
        let asked = new.fields.accessControl
        control.constraints.formUnion(asked.constraints)
        if asked.accessibility.isDeviceOnly, !control.accessibility.isDeviceOnly {
            control.accessibility = asked.accessibility
        }
        merged.fields.accessControl = control
        // Nobody is asked to be present only so that the report can say that the value was the same.
        guard !(replaces && old.fields.accessControl.needsPresence), try old.value(in: transaction) == new.value else {
            // The type of a stored key describes the old value alone.
            merged.fields[.contentType] = new.fields[.contentType]
            return (merged, .replace)
        }
        return (merged, merged.fields.removingEmptyValues == old.fields.removingEmptyValues ? .keep : .update)
    }

    private func write(_ step: Step, in transaction: borrowing KeychainTransaction) throws {
        var record = step.record
        if isDryRun, record.fields.accessControl.needsPresence {
            // The first secret that needs presence makes a key on the token, which could not be taken back.
            record.fields = record.fields.removing([.constraints])
        }
        do {
            if !record.isForInternet {
                try transaction.upsert(record.generic)
            } else if step.action == .add {
                // A file may hold one URL both with and without its default port, and an upsert would make one of them.
                try transaction.add(record.internet)
            } else {
                try transaction.upsert(record.internet)
            }
        } catch let error as KeychainError {
            throw error.concerning("nothing was imported: \(step.place)")
        }
    }
}

/// Finds what the keychain holds in a secret's place. Each name is looked up once, however many secrets share it.
private struct StoredSecrets {
    struct Found {
        let fields: Fields
        let reference: PersistentReference?

        /// `nil` if it is tied to another token.
        func value(in transaction: borrowing KeychainTransaction) throws -> Secret? {
            guard let reference else { return nil }
            do {
                return try transaction.first(.genericPasswords.persistentReference(reference))?.value
                    ?? transaction.first(.internetPasswords.persistentReference(reference))?.value
            } catch let error as KeychainError where error.code == .wrongToken {
                return nil
            }
        }
    }

    private let group: String
    /// What the file names to the letter, which no other spelling of a URL may stand for.
    private let reserved: Set<Fields>
    private var searched: Set<Bytes> = []
    private var exact: [Fields: Found] = [:]
    private var respelt: [Fields: Found] = [:]

    init(group: String, reserving records: [SecretRecord]) {
        (self.group, reserved) = (group, Set(records.map(\.fields.passwordKey)))
    }

    mutating func counterpart(of record: SecretRecord, in transaction: borrowing KeychainTransaction) throws -> Found? {
        let name = record.fields[.account] ?? []
        if searched.insert(name).inserted {
            try note(.genericPasswords, named: name, in: transaction)
            try note(.internetPasswords, named: name, in: transaction)
        }
        return exact[record.fields.passwordKey]
            ?? respelt.removeValue(forKey: record.fields.withCanonicalURL.passwordKey)
    }

    private mutating func note<Item>(
        _ all: Query<Item>, named name: Bytes, in transaction: borrowing KeychainTransaction
    )
        throws
    {
        let query = all.accessGroup(group).isSynchronizable(nil).narrowed { $0[.account] = name }
        for attributes in try transaction.attributes(of: query) {
            let found = Found(fields: attributes.fields, reference: attributes.persistentReference)
            exact[found.fields.passwordKey] = found
            if !reserved.contains(found.fields.passwordKey) {
                respelt[found.fields.withCanonicalURL.passwordKey] = found
            }
        }
    }
}

extension SecretsFile.Entry {
    /// With a number after the name, as in `ada (2)` and `ada (2)/notes`, unless that is 1.
    fileprivate func records(numbered number: Int) -> [SecretRecord] {
        guard number > 1 else { return records }
        let length = records.first?.fields[.account]?.count ?? 0
        let mark = Bytes("\(length == 0 ? "" : " ")(\(number))".utf8)
        return records.map { record in
            var (numbered, name) = (record, record.fields[.account] ?? [])
            name.insert(contentsOf: mark, at: min(length, name.count))
            numbered.fields[.account] = name
            return numbered
        }
    }
}
