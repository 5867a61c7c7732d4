import Foundation
import Keyhold
import KeyholdTesting

/// A user who leaves each prompt open until told to answer.
struct SlowUser: Sendable {
    private let prompts = AsyncStream<Void>.makeStream()
    private let answers = DispatchSemaphore(value: 0)

    func open(_ test: TestKeychain, options: Keychain.Options = Keychain.Options()) throws -> Keychain {
        var options = options
        options.presencePrompt = { [pin = test.pin] _ in
            prompts.continuation.yield()
            return answers.wait(timeout: .now() + 100) == .success ? pin : nil
        }
        return try test.reopen(options: options)
    }

    func waitForPrompts(_ count: Int = 1) async { for await _ in prompts.stream.prefix(count) {} }

    func answer(_ count: Int = 1) { for _ in 0..<count { answers.signal() } }
}
