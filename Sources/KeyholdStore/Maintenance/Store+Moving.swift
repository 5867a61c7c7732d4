import KeyholdBase

extension Store {
    /// Copies the whole store to `location`, checks the copy, and marks this one as moved, so that no process goes on
    /// using it. Writers wait meanwhile. `beforeMarking` runs once the copy is known to be good.
    package func move(
        to location: StoreLocation, mark: Int64, progress: ProgressReport, beforeMarking: () throws -> Void
    ) throws {
        try withCurrentKeys { keys in
            try backEnd.write { source in
                var walk = try RecordWalk(source, keys: keys)
                try location.create { target in
                    try target.write { target in
                        try walk.runVerifying(progress: progress) {
                            try target.file($1, described: $0.fields, keys: keys)
                        }
                        for (id, sealed) in try source.intents() { try target.setIntent(id: id, sealed: sealed) }
                        try target.setSlots(source.slots())
                        try target.setHeader(walk.header)
                    }
                    let copy = try continued(in: target).inspect { done, total in
                        // A database ends a transaction that it takes for abandoned.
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

    /// Whether the move with this mark took effect. Taking the writers' lock settles a commit that is on its way.
    package static func hasMoved(from backEnd: any StoreBackEnd, mark: Int64) throws -> Bool {
        do {
            _ = try backEnd.write { try $0.header() }
            return false
        } catch let error as KeychainError where error == .movedStore(mark: mark) {
            return true
        }
    }
}

extension KeychainError {
    static func movedStore(mark: Int64) -> KeychainError {
        KeychainError(
            .storeUnavailable, "the store has been moved elsewhere, by move \(mark)",
            nextStep: "open the keychain again, with the settings of the machine that moved it")
    }
}
