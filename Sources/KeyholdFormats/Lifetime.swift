import FoundationEssentials

/// The time for which something that is signed now stays valid.
struct Lifetime {
    private static let limit: Double = 36_525 * 86_400
    private static let leniency: Double = 300

    let start: Date = Date(timeIntervalSince1970: Date().timeIntervalSince1970.rounded(.down))
    let end: Date

    init(_ duration: Duration) throws {
        guard (Duration.seconds(1)...Duration.seconds(Self.limit)).contains(duration) else {
            throw KeychainError(
                .invalidInput, "the lifetime is out of range", nextStep: "choose one from a second to 100 years")
        }
        end = start + Double(duration.components.seconds)
    }

    /// The lifetime of an earlier certificate, whose early start must not add up from one renewal to the next.
    init(asLongAs first: Date, until last: Date) {
        end = start + min(max(last.timeIntervalSince(first) - Self.leniency, 1), Self.limit)
    }

    /// Certificates start a little early, for computers whose clocks are behind.
    var lenientStart: Date { start - Self.leniency }

    /// The time from a certificate's start to its end, unless its issuer ends sooner.
    var span: TimeInterval { end.timeIntervalSince(lenientStart) }
}
