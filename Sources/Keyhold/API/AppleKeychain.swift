import Synchronization

/// Chooses the keychain and the access groups that the calls of `KeyholdSecurity` use.
///
/// With nothing installed, they use the daemon that `KEYHOLD_DAEMON` names, or else open the default keychain at
/// their first use. They see only the group `apple`.
public enum AppleKeychain {
    /// The one access group that Apple's calls see, unless the program names others.
    public static let defaultAccessGroup: String = "apple"

    private struct Installation {
        var keychain: Keychain?
        var accessGroups: [String] = [AppleKeychain.defaultAccessGroup]
        var mayOpenDefault: Bool = true
    }

    @TaskLocal private static var scoped: Keychain?
    private static let installation: Mutex<Installation> = Mutex(Installation())

    /// The keychain that Apple's calls use here, confined as they see it. It opens the default one if need be.
    public static var current: Keychain {
        get throws {
            if let scoped { return scoped }
            return try installation.withLock { installation in
                if let keychain = installation.keychain { return keychain }
                guard installation.mayOpenDefault else {
                    throw KeychainError(
                        .keychainNotFound, "this process uses test keychains, and the call is outside their scope",
                        nextStep: "make it in the test's own task, or wrap it in AppleKeychain.using")
                }
                let keychain = try (DaemonAddress.named() == nil ? Keychain.open() : Keychain.connect()).confined(
                    to: installation.accessGroups)
                installation.keychain = keychain
                return keychain
            }
        }
    }

    /// Makes Apple's calls use `keychain` throughout the process.
    ///
    /// New items go to the first of `accessGroups`. By default the groups are those that `keychain` is confined to, or
    /// else `apple`.
    public static func install(_ keychain: Keychain, accessGroups: [String]? = nil) throws {
        let confined = try confine(keychain, to: accessGroups)
        installation.withLock { $0.keychain = confined }
    }

    /// Makes Apple's calls use these groups of the default keychain, which still opens at their first use.
    public static func install(accessGroups: [String]) {
        installation.withLock { ($0.keychain, $0.accessGroups) = (nil, accessGroups) }
    }

    /// Makes Apple's calls use `keychain` inside `body` and its child tasks. Other threads and queues are unaffected.
    public static func using<Result>(_ keychain: Keychain, accessGroups: [String]? = nil, _ body: () throws -> Result)
        throws -> Result
    {
        try $scoped.withValue(confine(keychain, to: accessGroups), operation: body)
    }

    /// Makes Apple's calls use `keychain` inside `body` and its child tasks. Other threads and queues are unaffected.
    public static func using<Result>(
        _ keychain: Keychain, accessGroups: [String]? = nil, isolation: isolated (any Actor)? = #isolation,
        _ body: () async throws -> Result
    ) async throws -> Result {
        try await $scoped.withValue(confine(keychain, to: accessGroups)) { try await body() }
    }

    /// `body`, made to use the keychain of this scope on whichever thread runs it.
    package static func keepingScope(_ body: @escaping @Sendable () -> Void) -> @Sendable () -> Void {
        let keychain = scoped
        return { $scoped.withValue(keychain, operation: body) }
    }

    /// A test's call that strays onto another thread must not reach the developer's own keychain.
    package static func forbidOpeningDefault() { installation.withLock { $0.mayOpenDefault = false } }

    private static func confine(_ keychain: Keychain, to accessGroups: [String]?) throws -> Keychain {
        try keychain.confined(to: accessGroups ?? keychain.caller.accessGroups ?? [defaultAccessGroup])
    }
}
