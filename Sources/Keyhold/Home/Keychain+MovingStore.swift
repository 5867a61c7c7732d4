import KeyholdStore

extension Keychain {
    /// Moves the store between the home's SQLite file and PostgreSQL, or to another database, and closes the keychain.
    ///
    /// The copy is checked before it is used. The old store is kept, but refuses every process from then on, so other
    /// machines need this home's new settings.
    ///
    /// - Parameters:
    ///   - store: A `postgresql://` URL, or `sqlite`.
    ///   - progress: Told how far the copying is, and then the checking.
    /// - Throws: `storeDamaged` or `storeUnavailable`, and then the old store stays in use.
    public func moveStore(to store: String, progress: Progress? = nil) throws {
        try maintain(.moveStore) {
            let home = core.home
            let database = try PostgreSQLAddress(store: store)
            try FileLock.holding(home.path, .exclusive) {
                var settings = try Settings(in: home)
                guard settings.database == core.settings.database else { throw KeychainError.closed }
                guard settings.database?.url != database?.url else {
                    throw KeychainError(.duplicateItem, "the store is there already", nextStep: "name another place")
                }
                // A file left by an earlier move is not in use, but it is not ours to remove.
                if database == nil { try home.setStoreFileAside() }
                settings.database = database
                try core.store.move(to: settings.storeLocation(in: home), progress: progress ?? { _, _ in }) {
                    try settings.write(to: home.movedSettingsPath)
                }
                try home.adoptMovedSettings()
            }
        }
        close()
    }

    /// Moves the store between the home's SQLite file and PostgreSQL, or to another database, and closes the keychain.
    public func moveStore(to store: String, progress: Progress? = nil) async throws {
        try await WorkerPool.general.run(.awaitOutcome) { try moveStore(to: store, progress: progress) }
    }
}

// The new settings are written beside the old, then the old store is marked as moved, and then they are renamed. So a
// crash never leaves two stores that both take writes, or none that can be found.
extension Home {
    fileprivate var movedSettingsPath: String { "\(path)/settings.moved" }

    /// Finishes a move that was cut short after the old store had been marked.
    func finishInterruptedMove(options: Keychain.Options) throws {
        guard FileSystem.exists(movedSettingsPath) else { return }
        try FileLock.holding(path, .exclusive) {
            guard FileSystem.exists(movedSettingsPath) else { return }
            let backEnd = try Settings(in: self).openBackEnd(in: self, options: options)
            defer { backEnd.close() }
            // Otherwise the mark may still be on its way to a database, so the new settings stay where they are.
            if try Store.hasMoved(from: backEnd) { try adoptMovedSettings() }
        }
    }

    fileprivate func adoptMovedSettings() throws {
        try FileSystem.move(movedSettingsPath, to: settingsPath)
        if try Settings(in: self).database != nil { try setStoreFileAside() }
    }

    fileprivate func setStoreFileAside() throws {
        let aside = FileSystem.unusedPath { "\(storePath).moved-\($0)" }
        for suffix in ["-journal", ""] where FileSystem.exists(storePath + suffix) {
            try FileSystem.move(storePath + suffix, to: aside + suffix)
        }
    }
}
