import FoundationEssentials
import Keyhold

/// All that the server does with Keyhold. One keychain and one followed key serve every request.
struct SigningService: Sendable {
    private let keychain: Keychain
    private let key: FollowedKey

    init(keyNamed name: String) async throws {
        var options = Keychain.Options()
        options.timeout = .seconds(20)
        options.reconnectTimeout = .seconds(1)
        options.maximumQueuedCalls = 1_000
        options.observer = { event in
            guard event.operation != .followKey || event.failure != nil else { return }
            let (request, outcome) = (Server.request.map(String.init) ?? "-", event.failure?.name ?? "ok")
            log("request=\(request) \(event.operation) key=\(event.key ?? "-") outcome=\(outcome) \(event.duration)")
        }
        if ["", "none"].contains(ProcessInfo.processInfo.environment["KEYHOLD_DAEMON"] ?? "") {
            keychain = try await Keychain.open(options: options)
        } else {
            keychain = try await Keychain.connect(options: options)
        }
        try await keychain.findOrCreateKey(named: name)
        key = try await keychain.followKey(named: name, every: .milliseconds(250))
    }

    /// Answers `health`, `public-key` or `sign BASE64` with `ok [KEY-VERSION BASE64]` or `error CODE`.
    func reply(to request: String) async -> String {
        let words = request.split(whereSeparator: \.isWhitespace)
        do {
            switch (words.first, words.count) {
            case ("health", 1):
                try await keychain.checkHealth()
                return "ok"
            case ("public-key", 1):
                let key = try key.current
                return try success(key.publicKey.export(as: .der), from: key)
            case ("sign", 2):
                guard let message = Data(base64Encoded: String(words[1])) else { return "error invalid-input" }
                return try await key.withCurrent { key in success(try await key.sign(message), from: key) }
            default:
                return "error invalid-input"
            }
        } catch {
            // busy, timed-out and token-absent pass by themselves, so a client may try those again.
            return "error \((error as? KeychainError)?.code ?? .systemFailure)"
        }
    }

    func close() async throws {
        guard await keychain.close(within: .seconds(10)) else {
            throw KeychainError(.timedOut, "the keychain did not close in time", nextStep: "check the token")
        }
    }

    private func success(_ result: Data, from key: PrivateKey) -> String {
        "ok \(key.version ?? 1) \(result.base64EncodedString())"
    }
}
