import KeyholdStore

/// Moves a home's store to another place.
///
/// The new settings are written beside the old, then the old store is marked as moved, and then they are renamed. So a
/// crash never leaves two stores that both take writes, or none that can be found.
struct StoreMove {
    let home: Home

    private var movedSettingsPath: String { "\(home.path)/settings.moved" }

    func run(_ core: OpenKeychain, to store: String, progress: Keychain.ProgressHandler?) throws {
        let database = try PostgreSQLAddress(store: store)
        try core.takingTurn {
            // Following another machine's rekey writes the settings, so it must come before they are read.
            try core.checkStore()
            var settings = try Settings(in: home)
            guard settings.database?.url != database?.url else {
                throw KeychainError(.duplicateItem, "the store is there already", nextStep: "name another place")
            }
            // A file left by an earlier move is not in use, but it is not ours to remove.
            if database == nil { try setStoreFileAside() }
            let mark = Int64.random(in: StoreHeader.moveMarks)
            (settings.database, settings.move) = (database, mark)
            try core.store.copier.move(
                to: settings.storeLocation(in: home), mark: mark, progress: progress ?? { _, _ in }
            ) {
                try settings.write(to: movedSettingsPath)
            }
            try adoptMovedSettings()
        }
    }

    /// Finishes a move that was cut short after the old store had been marked.
    func finishInterrupted(options: Keychain.Options) throws {
        guard !options.isReadOnly, FileSystem.exists(movedSettingsPath) else { return }
        try home.takingTurn {
            guard FileSystem.exists(movedSettingsPath) else { return }
            let current = try Settings(in: home)
            let backEnd = try current.openBackEnd(in: home, options: options)
            defer { backEnd.close() }
            // Otherwise that move failed, and its copy lacks whatever has been written since.
            guard let moved = try unlessDamaged({ try SettingsFile.read(movedSettingsPath) }),
                moved.identity.epoch >= current.identity.epoch,
                let mark = moved.move, try Store.hasMoved(from: backEnd, mark: mark)
            else { return try FileSystem.remove(movedSettingsPath) }
            try adoptMovedSettings()
        }
    }

    private func adoptMovedSettings() throws {
        try FileSystem.move(movedSettingsPath, to: home.settingsPath)
        if try Settings(in: home).database != nil { try setStoreFileAside() }
    }

    private func setStoreFileAside() throws {
        let aside = FileSystem.unusedPath { "\(home.storePath).moved-\($0)" }
        for suffix in ["-journal", ""] where FileSystem.exists(home.storePath + suffix) {
            try FileSystem.move(home.storePath + suffix, to: aside + suffix)
        }
    }
}
