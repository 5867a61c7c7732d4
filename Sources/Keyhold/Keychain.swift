/// A token and its encrypted store, behind one query API.
///
/// One keychain serves any number of threads and tasks. It closes when `close()` is called, or when the last copy of
/// it and the last key that came from it are gone. Every call that can block also has an `async` form.
public struct Keychain: Sendable {
    /// The access group of items that name none, unless the keychain is confined to others.
    public static let defaultAccessGroup: String = "default"

    package let core: OpenKeychain
    /// `nil` for all groups.
    private(set) var accessGroups: [String]?
    private(set) var authentication: Authentication = Authentication()
    private(set) var onDamagedItem: (@Sendable (KeychainError) -> Void)?

    /// Logs in to a keychain's token and unlocks its store.
    ///
    /// With a private SoftHSM token, this sets an environment variable for a moment. Other threads may read the
    /// environment meanwhile but must not change it, so a server should open its keychain as it starts.
    ///
    /// - Parameters:
    ///   - home: The keychain's directory. By default `KEYHOLD_HOME`, or else `keyhold` in the XDG data directory.
    ///   - pin: Where the token's PIN comes from.
    ///   - options: How the keychain behaves while it is open.
    /// - Returns: The open keychain.
    /// - Throws: ``KeychainError``, with code `keychainNotFound`, `tokenAbsent` or `incorrectPIN` most often.
    public static func open(home: String? = nil, pin: PINSource = .automatic, options: Options = Options()) throws
        -> Keychain
    {
        try options.observing(.open) { Keychain(core: try OpenKeychain(home: Home(home), pin: pin, options: options)) }
    }

    /// The directory that holds the keychain.
    public var home: String { core.home.path }

    /// Wipes the store's keys and gives up the token's login. Every later call fails, on keys that came from it too.
    public func close() { core.close() }

    /// Whether ``lock()`` is in force.
    public var isLocked: Bool { core.isLocked }

    /// Refuses the items whose accessibility is `whenUnlocked` until `unlock(pin:)`. Other processes are unaffected.
    public func lock() { core.isLocked = true }

    /// Ends a ``lock()``, if the PIN is the one that the token accepted.
    public func unlock(pin: PINSource = .automatic) throws {
        try core.perform(.unlock) {
            let token = try core.token
            if token.info.needsLogin {
                try token.compareWithAcceptedPIN(pin.credential(for: token.info, uri: core.tokenURI))
            }
            core.isLocked = false
        }
    }

    /// The same keychain, seeing only the items of these access groups. New items go to the first.
    ///
    /// A confined keychain cannot be widened again. It keeps parts of one program apart, not processes.
    public func confined(to accessGroups: [String]) throws -> Keychain {
        guard !accessGroups.isEmpty, !accessGroups.contains("") else {
            throw KeychainError(
                .invalidInput, "no access group is named", nextStep: "name at least one, and none that is empty")
        }
        for group in accessGroups { try requireAccess(to: group) }
        var confined = self
        confined.accessGroups = accessGroups
        return confined
    }

    /// The same keychain, using `authentication` for the items and keys that ask for it.
    public func authenticated(with authentication: Authentication) -> Keychain {
        var authenticated = self
        authenticated.authentication = authentication
        return authenticated
    }

    /// The same keychain, whose queries tell `report` of each damaged item and go on, where they would throw.
    ///
    /// It is for listing and rescuing what is whole. A damaged item looks absent to it, so do not use it to decide
    /// whether to make a new one. Writes and transactions still throw.
    public func skippingDamagedItems(report: @escaping @Sendable (KeychainError) -> Void) -> Keychain {
        var skipping = self
        skipping.onDamagedItem = report
        return skipping
    }

    func canAccess(_ group: String) -> Bool { accessGroups?.contains { $0.utf8.elementsEqual(group.utf8) } ?? true }

    func requireAccess(to group: String) throws {
        guard !canAccess(group) else { return }
        throw KeychainError(
            .notPermitted, "the access group \(group.quoted) is outside those that the keychain is confined to",
            nextStep: "use a keychain that includes it")
    }
}
