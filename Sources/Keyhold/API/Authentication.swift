/// What a call brings to items that are guarded by an ``AccessControl``.
public struct Authentication: Sendable {
    /// What happens when an item needs the user's presence.
    public struct Interaction: Hashable, Sendable {
        private let name: String

        /// Ask the user.
        public static let allow: Interaction = Interaction(name: "allow")
        /// Throw `interactionNotAllowed`.
        public static let fail: Interaction = Interaction(name: "fail")
        /// Leave such items out of a query's results, and otherwise throw `interactionNotAllowed`.
        public static let skip: Interaction = Interaction(name: "skip")
    }

    /// The text that tells the user why they are asked.
    public var reason: String?
    /// The password of items that require ``AccessControl/Constraints/applicationPassword``.
    public var applicationPassword: Secret?
    /// What happens when an item needs the user's presence.
    public var interaction: Interaction
    /// The ticket of an earlier proof of presence, which stands in for another while it lasts.
    package var approval: Secret?

    /// Collects what guarded items may ask for.
    public init(reason: String? = nil, applicationPassword: Secret? = nil, interaction: Interaction = .allow) {
        self.reason = reason
        self.applicationPassword = applicationPassword
        self.interaction = interaction
    }
}

/// A request that the user show that they are there, as ``Keychain/Options/presencePrompt`` gets it.
public struct PresenceRequest: Hashable, Sendable {
    /// Which program asks, and what it wants to do with which item, as a sentence that is safe to show.
    public let summary: String
    /// The caller's ``Authentication/reason``.
    public let reason: String?
    /// The label of the token that asks.
    public let tokenLabel: String
    /// Whether the prompt must return the PIN. If not, what it returns is ignored, and it declines by throwing.
    public let needsPIN: Bool
    /// Whether the user must touch the token once the prompt has returned.
    public let needsTouch: Bool
}
