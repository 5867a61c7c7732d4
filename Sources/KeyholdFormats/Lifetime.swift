import FoundationEssentials

/// The time for which something that is signed now stays valid.
struct Lifetime {
    let start: Date = Date(timeIntervalSince1970: Date().timeIntervalSince1970.rounded(.down))
    let end: Date

    init(_ duration: Duration) throws {
        guard (Duration.seconds(1)...Duration.seconds(36_525 * 86_400)).contains(duration) else {
            throw KeychainError(
                .invalidInput, "the lifetime is out of range", nextStep: "choose one from a second to 100 years")
        }
        end = start + Double(duration.components.seconds)
    }

    /// Certificates start a little early, for computers whose clocks are behind.
    var lenientStart: Date { start - 300 }
}
