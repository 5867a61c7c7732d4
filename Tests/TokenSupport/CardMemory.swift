/// What a ``VirtualCard`` keeps without power. Slots, such as "9a", and data objects are named in hexadecimal.
package struct CardMemory: Decodable, Sendable {
    package struct Key: Decodable, Equatable, Sendable {
        /// The private key, as PKCS#8 in hexadecimal.
        package let der: String
        private let pin: Int
        private let touch: Int
        private let origin: Int

        package var needsPINAtEachUse: Bool { pin == 3 }
        package var needsTouch: Bool { touch != 1 }
        package var wasImported: Bool { origin == 2 }
    }

    package let keys: [String: Key]
    package let objects: [String: String]
    private let tries: [String: Int]

    package var pinTries: Int? { tries["80"] }

    /// The slots and data objects that `earlier` had, and that are now gone or different.
    package func losses(since earlier: CardMemory) -> [String] {
        (earlier.keys.filter { keys[$0] != $1 }.map(\.key) + earlier.objects.filter { objects[$0] != $1 }.map(\.key))
            .sorted()
    }

    package func slotsFilled(since earlier: CardMemory) -> [String] {
        keys.keys.filter { earlier.keys[$0] == nil }.sorted()
    }
}

/// What a ``VirtualCard`` has verified since it was last reset.
package struct CardLogin: Decodable, Equatable, Sendable {
    package let pin: Bool
    package let managementKey: Bool

    package static let loggedOut: CardLogin = CardLogin(pin: false, managementKey: false)
}

/// Some lines of a ``VirtualCard``'s log, one for each command.
package struct CardLog: CustomStringConvertible, Sendable {
    let lines: [Substring]

    package var description: String { lines.joined(separator: "\n") }

    /// The number of commands that bear a note, such as "ECDH", "GENERATE", "PIN" or "WRONG-PIN".
    package func count(of note: String) -> Int { lines.count { $0.split(separator: " ").contains(note[...]) } }

    /// How often ykcs11 read the whole card. Nothing else reads the security object.
    package var scans: Int { count(of: "5fc106") }
}
