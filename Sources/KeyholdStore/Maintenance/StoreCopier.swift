import KeyholdBase

/// Writes every record again: into a backup, into another place, or over a damaged store.
package struct StoreCopier {
    let store: Store

    /// Copies the store as of one moment into an empty back end, without device roots, the values sealed under them,
    /// intents, or a token's files. It throws if anything is damaged.
    ///
    /// - Parameters:
    ///   - keepsTokenSlots: False for a restored copy, which must never open as the keychain that owns the token keys.
    ///   - added: Further records for the copy. It runs while the store is as it was copied.
    ///   - visit: Gets every record, also those that are left out.
    package func copy(
        to target: any StoreBackEnd, keepsTokenSlots: Bool, progress: ProgressReport,
        adding added: () throws -> [(fields: Fields, value: Secret)] = { [] },
        visit: (Record) throws -> Void
    ) throws {
        try store.read(asSnapshot: true) { source in
            let keys = source.keys
            var walk = try RecordWalk(source.backEnd, keys: keys)
            let slots = try source.backEnd.slots()
            guard try walk.expected?.covers(slots: slots) == true else {
                throw KeychainError.damagedStore("its slots or its digest have been changed")
            }
            try target.write { target in
                var digest = walk.expected?.emptied ?? RecordDigest()
                try walk.runVerifying(progress: progress) { record, row in
                    try visit(record)
                    guard record.fields.recordClass != .tokenFile else { return }
                    let copy =
                        try record.fields[.deviceRoot] == nil
                        ? (record: record, row: row) : keys.sealWithoutValue(record)
                    try target.file(copy.row, described: record.fields, keys: keys)
                    try digest.include(copy.record, keys: keys)
                }
                for (fields, value) in try added() {
                    digest.writeCount += 1
                    let sealed = try keys.seal(id: digest.writeCount, fields: fields, value: value)
                    try target.file(sealed.row, described: fields, keys: keys)
                    try digest.include(sealed.record, keys: keys)
                }
                let kept = slots.compactMap(Slot.init(encoded:)).filter { keepsTokenSlots || $0.kind != .token }
                try target.finish(
                    header: walk.header, digest: digest, slots: kept.map(\.withoutDeviceRoot.encoded), keys: keys)
            }
        }
    }

    /// Rebuilds the store from the records that are whole, with a new digest that covers just those.
    ///
    /// - Returns: Where the store as it was has been kept.
    package func salvage(progress: ProgressReport) throws -> String {
        try store.withCurrentKeys { keys in
            try store.backEnd.rebuild { source, target in
                var walk = try RecordWalk(source, keys: keys)
                var digest = walk.expected?.emptied ?? RecordDigest()
                // The header comes first, because a look-up reads the epoch from it.
                try target.setHeader(walk.header)
                let copied = StoreReader(keys: keys, backEnd: target)
                try walk.run(progress: progress, onDamage: { _ in }) { record, row in
                    let recordClass = try record.fields.knownClass()
                    // A deleted item that was put back gives way to the one that has taken its place since.
                    if let older = try copied.duplicate(of: record.fields, in: recordClass) {
                        try target.delete(
                            id: older.id, indexHashes: keys.indexHashes(of: older.fields, in: recordClass))
                        try digest.exclude(older, keys: keys)
                    }
                    try target.file(row, described: record.fields, keys: keys)
                    try digest.include(record, keys: keys)
                    digest.writeCount = max(digest.writeCount, record.id)
                }
                let intents = try unlessDamaged { try source.intents() } ?? []
                for (id, sealed) in intents where try keys.openFields(sealed, as: .intent, id) != nil {
                    try target.setIntent(id: id, sealed: sealed)
                }
                var header = walk.header
                if try keys.earlierProofs(in: header) == nil { header.proofs = try keys.seal(proofs: []) }
                // The digest goes on covering the slots as they should be. Others cannot be checked without their
                // secrets, and vouching for them would hide a recovery code that no longer works.
                header.digest = try digest.sealed(with: keys)
                try target.setSlots(source.slots())
                try target.setHeader(header)
            }
        }
    }

    /// Copies the whole store to `location`, checks the copy, and marks this one as moved, so that no process goes on
    /// using it. Writers wait meanwhile. `beforeMarking` runs once the copy is known to be good.
    package func move(
        to location: StoreLocation, mark: Int64, progress: ProgressReport, beforeMarking: () throws -> Void
    ) throws {
        try store.withCurrentKeys { keys in
            try store.backEnd.write { source in
                _ = try source.header(current: keys)
                try location.create { target in
                    try target.write { try $0.fill(from: source, keys: keys, progress: progress) }
                    let copy = try store.continued(in: target).inspect { done, total in
                        // Keeps the source's transaction busy, since a database ends one that is idle for long.
                        _ = try? source.header()
                        progress(done, total)
                    } visit: { _ in
                    }
                    guard copy.matchesDigest, copy.slotsMatchDigest, copy.damagedCount == 0, copy.unindexedCount == 0,
                        copy.structuralFaults.isEmpty
                    else {
                        throw KeychainError.damagedStore("its copy does not pass the checks, so nothing was moved")
                    }
                    try beforeMarking()
                }
                try source.markMoved(mark)
            }
        }
    }

    /// Makes the indexes anew. It changes no record, and throws unless all of them are right.
    package func rebuildIndexes(progress: ProgressReport) throws {
        try store.withCurrentKeys { keys in
            try store.backEnd.write { writer in
                var walk = try RecordWalk(writer, keys: keys)
                try writer.deleteIndexes()
                try walk.runVerifying(progress: progress) { record, row in
                    try writer.delete(id: record.id, indexHashes: [])
                    try writer.file(row, described: record.fields, keys: keys)
                }
            }
        }
    }
}

extension BackEndWriter {
    /// Takes over all that `source` holds, byte for byte. It throws if a record is damaged.
    func fill(from source: any BackEndReader, keys: StoreKeys, progress: ProgressReport) throws {
        var walk = try RecordWalk(source, keys: keys)
        try walk.runVerifying(progress: progress) { try file($1, described: $0.fields, keys: keys) }
        for (id, sealed) in try source.intents() { try setIntent(id: id, sealed: sealed) }
        try setSlots(source.slots())
        try setHeader(walk.header)
    }
}
