// swift-format-ignore-file: AlwaysUseLowerCamelCase

import Keyhold

/// What reading an item, or using a key, demands.
public struct SecAccessControlCreateFlags: OptionSet, Hashable, Sendable {
    /// The bits, which are Apple's.
    public let rawValue: CFOptionFlags

    /// The flags with these bits.
    public init(rawValue: CFOptionFlags) { self.rawValue = rawValue }

    /// A person gives the token's PIN, or touches it.
    public static let userPresence: Self = Self(rawValue: 1 << 0)
    /// A fingerprint or a face. Refused, unless the keychain's options treat biometry as presence.
    public static let biometryAny: Self = Self(rawValue: 1 << 1)
    /// The same here as ``biometryAny``.
    public static let biometryCurrentSet: Self = Self(rawValue: 1 << 3)
    /// The older name of ``biometryAny``.
    public static let touchIDAny: Self = .biometryAny
    /// The older name of ``biometryCurrentSet``.
    public static let touchIDCurrentSet: Self = .biometryCurrentSet
    /// A person gives the token's PIN.
    public static let devicePasscode: Self = Self(rawValue: 1 << 4)
    /// A paired device. Refused, unless it is one of several alternatives.
    public static let companion: Self = Self(rawValue: 1 << 5)
    /// The older name of ``companion``.
    public static let watch: Self = .companion
    /// One of the constraints is enough.
    public static let or: Self = Self(rawValue: 1 << 14)
    /// All of the constraints apply, which is the default.
    public static let and: Self = Self(rawValue: 1 << 15)
    /// Accepted without effect: token keys can always be used.
    public static let privateKeyUsage: Self = Self(rawValue: 1 << 30)
    /// The item's own password, given through an ``LAContext``.
    public static let applicationPassword: Self = Self(rawValue: 1 << 31)

    fileprivate static let biometry: Self = [.biometryAny, .biometryCurrentSet]

    fileprivate var isValid: Bool {
        let others = subtracting([.privateKeyUsage, .applicationPassword])
        return others == .userPresence
            || (others.isSubset(of: [.biometry, .devicePasscode, .companion, .or, .and])
                && !isSuperset(of: .biometry) && !isSuperset(of: [.or, .and]))
    }
}

/// An accessibility joined with constraints, for `kSecAttrAccessControl`.
public final class SecAccessControl: NSObject, @unchecked Sendable {
    private let control: AccessControl
    private let needsCompanion: Bool

    init(_ control: AccessControl) {
        self.control = control
        needsCompanion = false
    }

    fileprivate init(_ accessibility: Accessibility, flags: SecAccessControlCreateFlags) {
        var flags = flags
        // Demanding just one of the alternatives admits nobody whom the caller would refuse.
        if flags.contains(.or), flags.contains(.devicePasscode) { flags.subtract([.biometry, .companion]) }
        if flags.contains(.or), !flags.isDisjoint(with: .biometry) { flags.remove(.companion) }
        let meanings: [(SecAccessControlCreateFlags, AccessControl.Constraints)] = [
            (.userPresence, .userPresence), (.biometry, .biometry), (.devicePasscode, .devicePasscode),
            (.applicationPassword, .applicationPassword),
        ]
        let constraints = meanings.filter { !flags.isDisjoint(with: $0.0) }.map(\.1)
        control = AccessControl(accessibility, requiring: AccessControl.Constraints(constraints))
        needsCompanion = flags.contains(.companion)
    }

    /// Whether `object` guards an item in the same way.
    public override func isEqual(_ object: Any?) -> Bool {
        (object as? SecAccessControl).map { $0.control == control && $0.needsCompanion == needsCompanion } ?? false
    }

    /// A hash of the guards.
    public override var hash: Int { control.hashValue }

    /// Throws when an item is stored and not earlier, since wrappers store it unguarded if creating the control fails.
    func enforceable() throws -> AccessControl {
        guard needsCompanion else { return control }
        throw Failure(errSecUnimplemented, "there is no paired device to ask", nextStep: "require userPresence")
    }
}

/// Joins one of the `kSecAttrAccessible…` constants with `flags`. It fails on the combinations that Apple forbids.
public func SecAccessControlCreateWithFlags(
    _ allocator: CFAllocator?, _ protection: CFTypeRef, _ flags: SecAccessControlCreateFlags,
    _ error: UnsafeMutablePointer<Unmanaged<CFError>?>?
) -> SecAccessControl? {
    reporting(to: error) {
        guard flags.isValid else {
            throw Failure.parameter(
                "the access control flags cannot be combined",
                nextStep: "use userPresence by itself, at most one biometry flag, and at most one of `or` and `and`")
        }
        return SecAccessControl(try Accessibility(Argument(name: "protection", value: protection)), flags: flags)
    }
}

/// What `CFGetTypeID` gives for an access control.
public func SecAccessControlGetTypeID() -> CFTypeID { CFTypeID(SecAccessControl.self) }

extension Accessibility {
    private static let constants: [String: Accessibility] = [
        "ak": .whenUnlocked, "ck": .afterFirstUnlock, "dk": .always, "aku": .whenUnlockedThisDeviceOnly,
        "cku": .afterFirstUnlockThisDeviceOnly, "dku": .alwaysThisDeviceOnly, "akpu": .whenPasscodeSetThisDeviceOnly,
    ]

    init(_ argument: Argument) throws {
        guard let known = Self.constants[try argument.text()] else {
            throw argument.mismatch("a kSecAttrAccessible constant")
        }
        self = known
    }

    var constant: String? { Self.constants.first { $0.value == self }?.key }
}
