import Keyhold

extension Invocation {
    /// Lists what `items` finds in the keychain. Damaged items are left out, and then the command fails.
    func list(columns: [String], ifEmpty message: String, items: (Keychain) throws -> [JSON]) throws {
        let damage = Monitor<[KeychainError]>([])
        let keychain = try openKeychain(forListing: true).skippingDamagedItems { error in
            damage.withLock { $0.append(error) }
        }
        try report.list(items(keychain), columns: columns, ifEmpty: message)
        if let error = damage.withLock({ $0.first }) { throw error.concerning("the list is incomplete") }
    }
}
