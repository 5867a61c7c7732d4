extension Keychain {
    /// What `restoreInPlace` returns: a keychain whose store has been replaced by a backup's, and how it has changed.
    public struct InPlaceRecovery: Sendable {
        /// A reason to think twice before the store is replaced.
        public struct Risk: Hashable, Sendable, CustomStringConvertible {
            /// The kinds of risk. Later releases may add more.
            public struct Kind: Hashable, Sendable {
                private let name: String

                /// The store is sound and has more than the backup, or other machines may be using it.
                public static let storeInUse: Kind = Kind(name: "store-in-use")
                /// The backup is from before a rekey. Its slots have been revoked, and are all dropped.
                public static let backupBeforeRekey: Kind = Kind(name: "backup-before-rekey")
            }

            /// What kind it is. Match on this, not on the text.
            public let kind: Kind
            /// The risk in words, for a person.
            public let description: String
        }

        /// An item of the former store.
        public struct Item: Hashable, Sendable, CustomStringConvertible {
            /// The item's kind and the attributes that name it.
            public let description: String
            /// Finds it in the former store, and its older state, if it has one, in the new.
            public let persistentReference: PersistentReference
        }

        /// A key on the token that the backup does not list, such as one that was made after it.
        public struct UnlistedKey: Hashable, Sendable {
            /// Its label on the token, which for a key that Keyhold made is the name that it first had.
            public let label: String
            /// What `adoptKey(at:)` and `rotateKey(named:to:)` take to list it again.
            public let uri: String
        }

        /// The keychain, open.
        public let keychain: Keychain
        /// The items that it lists but cannot use.
        public let strandedItems: [StrandedItem]
        /// Where the store that was there is kept: a file, or a place in the database. `nil` if it was lost.
        public let formerStore: String?
        /// Where the former settings were kept, if the backup was from before a rekey.
        public let formerSettingsPath: String?
        /// Whether the slots went back to the backup's too, so that a recovery code made since opens nothing.
        public let hasSlotsOfBackup: Bool
        /// The items that could still be read in the former store, and that the backup lacks or has otherwise.
        public let itemsOnlyInFormerStore: [Item]
        /// The keys that stay on the token without a record.
        public let unlistedKeys: [UnlistedKey]
    }
}
