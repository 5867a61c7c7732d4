/// Writes to several classes that commit together. Unlike a ``KeychainTransaction``, they may ask for the user.
package struct JointWrites {
    fileprivate let edit: Edit

    package func add<Item: KeychainItem>(_ item: Item) throws -> Item { try edit.add(item) }

    package func updateAll<Item>(_ query: Query<Item>, _ change: (inout Item) throws -> Void) throws -> Int {
        try edit.update(query, allowsWholeClass: true, change)
    }

    package func deleteAll<Item>(_ query: Query<Item>) throws -> Int { try edit.delete(query, reach: .broad) }
}

extension Keychain {
    /// `body` starts again after the user has been asked, so it must do nothing but write, and catch no error.
    package func writeJointly<Result>(_ body: (JointWrites) throws -> Result) throws -> Result {
        try edit { try body(JointWrites(edit: $0)) }
    }
}
