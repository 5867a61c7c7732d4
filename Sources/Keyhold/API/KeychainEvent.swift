/// A finished operation, as ``Keychain/Options/observer`` or ``Keychain/Options/onEvent`` gets it.
///
/// It never holds a secret, a message or a query.
public struct KeychainEvent: Hashable, Sendable {
    /// A kind of operation. Later releases may add more.
    public struct Operation: Hashable, Sendable, CustomStringConvertible {
        /// Stable across releases, so it suits a metric's label.
        public let name: String

        /// The same text as ``name``.
        public var description: String { name }

        /// Opening the keychain.
        public static let open: Operation = Operation(name: "open")
        /// Ending a lock.
        public static let unlock: Operation = Operation(name: "unlock")
        /// Asking the user to be present ahead of any use, as `LAContext.evaluatePolicy` does.
        public static let approve: Operation = Operation(name: "approve")
        /// A query.
        public static let read: Operation = Operation(name: "read")
        /// An add, update, upsert, delete or transaction.
        public static let write: Operation = Operation(name: "write")
        /// Making a key.
        public static let createKey: Operation = Operation(name: "create-key")
        /// Destroying a key on the token.
        public static let destroyKey: Operation = Operation(name: "destroy-key")
        /// Exporting a private key.
        public static let exportKey: Operation = Operation(name: "export-key")
        /// One signature.
        public static let sign: Operation = Operation(name: "sign")
        /// One decryption.
        public static let decrypt: Operation = Operation(name: "decrypt")
        /// One key agreement.
        public static let keyAgreement: Operation = Operation(name: "key-agreement")
        /// Changing the token's PIN.
        public static let changePIN: Operation = Operation(name: "change-pin")
        /// Adding or removing an unlock slot.
        public static let changeSlots: Operation = Operation(name: "change-slots")
        /// Replacing the store's roots.
        public static let rekey: Operation = Operation(name: "rekey")
        /// Writing a backup.
        public static let backup: Operation = Operation(name: "backup")
        /// Moving the store.
        public static let moveStore: Operation = Operation(name: "move-store")
        /// A health check.
        public static let healthCheck: Operation = Operation(name: "health-check")
        /// Getting a name's key, whether or not it had to be made. Only the observer hears of it.
        public static let findOrCreateKey: Operation = Operation(name: "find-or-create-key")
        /// A ``FollowedKey``'s look-up in the background. Only the observer hears of it.
        public static let followKey: Operation = Operation(name: "follow-key")
        /// A lost token is back. Only the observer hears of it.
        public static let reconnectToken: Operation = Operation(name: "reconnect-token")
        /// A lost database is back. Only the observer hears of it.
        public static let reconnectStore: Operation = Operation(name: "reconnect-store")
        /// A lost daemon is back. Only the observer hears of it.
        public static let reconnectDaemon: Operation = Operation(name: "reconnect-daemon")
    }

    /// What was done.
    public let operation: Operation
    /// The name of the key that was used, or for one with no name the hex SHA-1 of its public key.
    public let key: String?
    /// How long it took, from when a thread took it up. For the observer it is from when the call was made, and for a
    /// reconnection from when the loss was noticed.
    public let duration: Duration
    /// Why it failed, or `nil` if it succeeded. An error of the program's own counts as `cancelled`.
    public let failure: KeychainError.Code?
}
