import FoundationEssentials
import Keyhold

/// All that the server does with Keyhold. One keychain and one key serve every request.
struct SigningService: Sendable {
    private let keychain: Keychain
    private let key: PrivateKey

    init(keyNamed name: String) async throws {
        var options = Keychain.Options()
        options.isReadOnly = true
        options.timeout = .seconds(5)
        options.reconnectTimeout = .seconds(1)
        options.maximumQueuedCalls = 1_000
        options.onEvent = { event in
            log("\(event.operation) key=\(event.key ?? "-") outcome=\(event.failure?.name ?? "ok") \(event.duration)")
        }
        keychain = try await Keychain.open(options: options)
        guard let key = try await keychain.first(.privateKeys.named(name)) else {
            throw KeychainError(.itemNotFound, "there is no such key", nextStep: "make it with `keyhold key create`")
        }
        self.key = key
    }

    /// Answers `health`, `public-key` or `sign BASE64` with `ok [BASE64]` or `error CODE`.
    func reply(to request: String) async -> String {
        let words = request.split(whereSeparator: \.isWhitespace)
        do {
            switch (words.first, words.count) {
            case ("health", 1):
                try await keychain.checkHealth()
                return "ok"
            case ("public-key", 1):
                return try "ok " + key.publicKey.export(as: .der).base64EncodedString()
            case ("sign", 2):
                guard let message = Data(base64Encoded: String(words[1])) else { return "error invalid-input" }
                return try await "ok " + key.sign(message).base64EncodedString()
            default:
                return "error invalid-input"
            }
        } catch {
            // busy, timed-out and token-absent pass by themselves, so a client may try those again.
            return "error \((error as? KeychainError)?.code ?? .systemFailure)"
        }
    }

    func close() async { await keychain.close() }
}
