/// When an item can be read, and whether it can leave this token's keychain.
public struct Accessibility: Hashable, Sendable, CaseIterable, CustomStringConvertible {
    /// The name on the command line, such as `when-unlocked`.
    public let name: String
    private let code: UInt64

    /// Refused while the keychain is locked. The default, except for certificates.
    public static let whenUnlocked: Accessibility = Accessibility(name: "when-unlocked", code: 1)
    /// Usable from the time that the keychain opens until it closes.
    public static let afterFirstUnlock: Accessibility = Accessibility(name: "after-first-unlock", code: 2)
    /// The same as ``afterFirstUnlock``, since nothing can be read before the keychain opens.
    public static let always: Accessibility = Accessibility(name: "always", code: 3)
    /// As ``whenUnlocked``, and only this token can decrypt it.
    public static let whenUnlockedThisDeviceOnly: Accessibility = Accessibility(
        name: "when-unlocked-this-device-only", code: 4)
    /// As ``afterFirstUnlock``, and only this token can decrypt it.
    public static let afterFirstUnlockThisDeviceOnly: Accessibility = Accessibility(
        name: "after-first-unlock-this-device-only", code: 5)
    /// As ``always``, and only this token can decrypt it.
    public static let alwaysThisDeviceOnly: Accessibility = Accessibility(name: "always-this-device-only", code: 6)
    /// The same as ``whenUnlockedThisDeviceOnly``, since a token that unlocks a store always has a PIN.
    public static let whenPasscodeSetThisDeviceOnly: Accessibility = Accessibility(
        name: "when-passcode-set-this-device-only", code: 7)

    /// Every accessibility.
    public static var allCases: [Accessibility] {
        [
            .whenUnlocked, .afterFirstUnlock, .always, .whenUnlockedThisDeviceOnly, .afterFirstUnlockThisDeviceOnly,
            .alwaysThisDeviceOnly, .whenPasscodeSetThisDeviceOnly,
        ]
    }

    /// The same text as ``name``.
    public var description: String { name }

    package var isDeviceOnly: Bool { code >= 4 }

    var needsUnlock: Bool { [1, 4, 7].contains(code) }

    fileprivate static func stored(in fields: Fields) -> Accessibility {
        guard let code = fields[number: .accessibility] else {
            return fields.recordClass == .certificate ? .always : .whenUnlocked
        }
        // A class from a later release is treated as the strictest.
        return known[code] ?? .whenPasscodeSetThisDeviceOnly
    }

    package func write(to fields: inout Fields) { fields[number: .accessibility] = code }

    private static let known: [UInt64: Accessibility] = allCases.reduce(into: [:]) { $0[$1.code] = $1 }
}

/// What guards an item. A protection that the token cannot enforce is refused when the item is stored.
public struct AccessControl: Hashable, Sendable {
    /// What each reading of the item, or each use of the key, demands. All that are listed apply.
    public struct Constraints: OptionSet, Hashable, Sendable {
        /// The bits, which are stable across releases.
        public let rawValue: UInt32

        /// The constraints with these bits.
        public init(rawValue: UInt32) { self.rawValue = rawValue }

        /// A person gives the PIN or touches the token.
        public static let userPresence: Constraints = Constraints(rawValue: 1 << 0)
        /// A person gives the PIN. A touch will not do.
        public static let devicePasscode: Constraints = Constraints(rawValue: 1 << 1)
        /// A fingerprint or a face. Refused, unless ``Keychain/Options/treatsBiometryAsPresence`` is set.
        public static let biometry: Constraints = Constraints(rawValue: 1 << 2)
        /// The item's own password, given in ``Authentication/applicationPassword``.
        public static let applicationPassword: Constraints = Constraints(rawValue: 1 << 3)

        static let presence: Constraints = [.userPresence, .devicePasscode, .biometry]
        static let known: Constraints = [.presence, .applicationPassword]
    }

    /// When the item can be read, and whether it can leave this token's keychain.
    public var accessibility: Accessibility
    /// What each use demands.
    public var constraints: Constraints

    /// Joins an accessibility with constraints.
    public init(_ accessibility: Accessibility = .whenUnlocked, requiring constraints: Constraints = []) {
        self.accessibility = accessibility
        self.constraints = constraints
    }

    package var needsPresence: Bool { !constraints.isDisjoint(with: .presence) }

    var needsPassword: Bool { constraints.contains(.applicationPassword) }
}

extension Fields {
    /// A wrapped key has a constraint that callers never see. Version 1.0.0 does not know it, and so refuses the key.
    private var hiddenConstraints: UInt64 { self[flag: .isWrapped] ? 1 << 4 : 0 }

    package var accessControl: AccessControl {
        get {
            let shown = (self[number: .constraints] ?? 0) & ~hiddenConstraints
            return AccessControl(.stored(in: self), requiring: .init(rawValue: UInt32(clamping: shown)))
        }
        set {
            newValue.accessibility.write(to: &self)
            self[number: .constraints] = UInt64(newValue.constraints.rawValue) | hiddenConstraints
        }
    }
}
