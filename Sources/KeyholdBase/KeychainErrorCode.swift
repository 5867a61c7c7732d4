extension KeychainError {
    /// A kind of failure. Later releases may add codes, so give a `switch` a `default`.
    public struct Code: Hashable, Sendable, CustomStringConvertible {
        /// Stable across releases, so scripts can match on it.
        public let name: String

        package init(name: String) { self.name = name }

        /// The same text as ``name``.
        public var description: String { name }

        /// A signature does not match the message and the key.
        public static let verificationFailed: Code = Code(name: "verification-failed")
        /// A ciphertext cannot be decrypted. On purpose, it never says why.
        public static let decryptionFailed: Code = Code(name: "decryption-failed")
        /// An argument or a file is malformed, unreadable or past a limit.
        public static let invalidInput: Code = Code(name: "invalid-input")
        /// An item that the call needs does not exist.
        public static let itemNotFound: Code = Code(name: "item-not-found")
        /// The home holds no keychain.
        public static let keychainNotFound: Code = Code(name: "keychain-not-found")
        /// An item with the same primary key, or a key with the same name, exists.
        public static let duplicateItem: Code = Code(name: "duplicate-item")
        /// The home, the token or the Secret Service's name on the bus is in use already.
        public static let keychainExists: Code = Code(name: "keychain-exists")
        /// Several tokens, keys or items match where one is needed.
        public static let ambiguous: Code = Code(name: "ambiguous")
        /// The token rejected the PIN.
        public static let incorrectPIN: Code = Code(name: "incorrect-pin")
        /// No PIN was supplied and nobody can be asked for one.
        public static let missingPIN: Code = Code(name: "missing-pin")
        /// An application password or a passphrase is wrong or missing.
        public static let authenticationFailed: Code = Code(name: "authentication-failed")
        /// The item needs the user's presence, and the call may not ask for it.
        public static let interactionNotAllowed: Code = Code(name: "interaction-not-allowed")
        /// The user dismissed a prompt.
        public static let promptCancelled: Code = Code(name: "prompt-cancelled")
        /// The PIN is locked, or so near to locking that only a person may try it.
        public static let pinLocked: Code = Code(name: "pin-locked")
        /// The item is not accessible between `lock()` and `unlock(pin:)`.
        public static let keychainLocked: Code = Code(name: "keychain-locked")
        /// The keychain has been closed.
        public static let keychainClosed: Code = Code(name: "keychain-closed")
        /// The PKCS#11 module cannot be loaded or started.
        public static let moduleUnavailable: Code = Code(name: "module-unavailable")
        /// The token is not in any slot, or the connection to it is lost.
        public static let tokenAbsent: Code = Code(name: "token-absent")
        /// The token is not the one that the keychain or the key belongs to.
        public static let wrongToken: Code = Code(name: "wrong-token")
        /// The token reported a fault.
        public static let tokenFailed: Code = Code(name: "token-failed")
        /// The store cannot be reached, read or written.
        public static let storeUnavailable: Code = Code(name: "store-unavailable")
        /// The daemon, the session bus or its keyring cannot be reached, or the connection is lost.
        public static let daemonUnavailable: Code = Code(name: "daemon-unavailable")
        /// The database or the daemon went away during a commit, so the write may or may not be stored.
        public static let outcomeUnknown: Code = Code(name: "outcome-unknown")
        /// The store or the settings are damaged, forged or rolled back.
        public static let storeDamaged: Code = Code(name: "store-damaged")
        /// A newer version of Keyhold wrote this keychain.
        public static let newerFormat: Code = Code(name: "newer-format")
        /// The key, the token or Keyhold cannot do this.
        public static let unsupported: Code = Code(name: "unsupported")
        /// The key never leaves its token.
        public static let notExportable: Code = Code(name: "not-exportable")
        /// The call is refused to protect a key or an item.
        public static let notPermitted: Code = Code(name: "not-permitted")
        /// The keychain or the file system cannot be written.
        public static let readOnly: Code = Code(name: "read-only")
        /// The disk, a quota or a file size limit is exhausted.
        public static let diskFull: Code = Code(name: "disk-full")
        /// Too many calls are waiting, or another process holds a lock for too long.
        public static let busy: Code = Code(name: "busy")
        /// The call passed its deadline.
        public static let timedOut: Code = Code(name: "timed-out")
        /// The task was cancelled. A write that throws this did not commit.
        public static let cancelled: Code = Code(name: "cancelled")
        /// The operating system or OpenSSL failed.
        public static let systemFailure: Code = Code(name: "system-failure")
    }
}
