import Glibc
import Keyhold

/// The person who runs cosign. The prompt for the login names cosign and the key, so it also stands for their presence
/// at the first signature, if that follows soon.
final class CosignUser: Person {
    /// cosign may talk to a registry between fetching the public key and signing.
    private static let presenceLasts: Duration = .seconds(30)

    private let summary: String
    private let pins: Monitor<(typed: Secret?, spare: (pin: Secret, until: Duration)?)> = Monitor((nil, nil))

    init(running cosign: pid_t, with keyName: String) {
        let peer = Peer(user: geteuid(), groups: [], process: cosign)
        summary = "\(peer.summary) wants to use the key \(keyName.quoted)."
    }

    func answer(_ request: SecretRequest) throws -> PersonsAnswer {
        let secret = try ask(request)
        if request.isForPIN { pins.withLock { $0.typed = secret } }
        return PersonsAnswer(secret: secret, wasTyped: true)
    }

    func approve(_ request: PresenceRequest) throws -> Secret? {
        if request.needsTouch { Report.note("touch the token") }
        guard request.needsPIN else { return nil }
        if let spare = pins.withLock({ $0.spare.take() }), Duration.sinceBoot < spare.until { return spare.pin }
        return try ask(.presencePIN(tokenLabel: request.tokenLabel))
    }

    /// Only now is the PIN known to be right, and so fit to be sent again.
    func didLogIn() { pins.withLock { $0 = (nil, $0.typed.map { ($0, .sinceBoot + Self.presenceLasts) }) } }

    private func ask(_ request: SecretRequest) throws -> Secret {
        var request = request
        request.summary = summary
        return try request.askOnTerminal()
    }
}
