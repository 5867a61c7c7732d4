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
    public func moveStore(to store: String, progress: ProgressHandler? = nil) throws {
        try maintain(.moveStore) {
            let home = core.home
            let database = try PostgreSQLAddress(store: store)
            // Following another machine's rekey writes the settings, so it must come before their lock is taken.
            _ = try core.store.read(core.presenceKeyRecord)
            try FileLock.holding(home.path, .exclusive) {
                var settings = try Settings(in: home)
                guard settings.database == core.settings.database else { throw KeychainError.closed }
                guard settings.database?.url != database?.url else {
                    throw KeychainError(.duplicateItem, "the store is there already", nextStep: "name another place")
                }
                // A file left by an earlier move is not in use, but it is not ours to remove.
                if database == nil { try home.setStoreFileAside() }
                let mark = Int64.random(in: StoreHeader.moveMarks)
                (settings.database, settings.move) = (database, mark)
                try core.store.move(to: settings.storeLocation(in: home), mark: mark, progress: progress ?? { _, _ in })
                {
                    try settings.write(to: home.movedSettingsPath)
                }
                try home.adoptMovedSettings()
            }
        }
        close()
    }

    /// Moves the store between the home's SQLite file and PostgreSQL, or to another database, and closes the keychain.
    public func moveStore(to store: String, progress: ProgressHandler? = nil) async throws {
        try await WorkerPool.general.run(.awaitOutcome) { try moveStore(to: store, progress: progress) }
    }
}

// The new settings are written beside the old, then the old store is marked as moved, and then they are renamed. So a
// crash never leaves two stores that both take writes, or none that can be found.
extension Home {
    fileprivate var movedSettingsPath: String { "\(path)/settings.moved" }

    /// Finishes a move that was cut short after the old store had been marked.
    func finishInterruptedMove(options: Keychain.Options) throws {
        guard !options.isReadOnly, FileSystem.exists(movedSettingsPath) else { return }
        try FileLock.holding(path, .exclusive) {
            guard FileSystem.exists(movedSettingsPath) else { return }
            let current = try Settings(in: self)
            let backEnd = try current.openBackEnd(in: self, options: options)
            defer { backEnd.close() }
            // Otherwise that move failed, and its copy lacks whatever has been written since.
            guard let moved = try Settings(fileAt: movedSettingsPath),
                moved.identity.epoch >= current.identity.epoch,
                let mark = moved.move, try Store.hasMoved(from: backEnd, mark: mark)
            else { return try FileSystem.remove(movedSettingsPath) }
            try adoptMovedSettings()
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
