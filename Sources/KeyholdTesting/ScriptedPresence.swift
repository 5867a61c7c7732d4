import Keyhold
import Synchronization

/// Plays the user at presence prompts. It approves until told otherwise.
public final class ScriptedPresence: Sendable {
    /// What the user does.
    public struct Answer: Hashable, Sendable {
        private let name: String

        /// Gives the right PIN.
        public static let approve: Answer = Answer(name: "approve")
        /// Gives a wrong PIN, so the call throws `incorrectPIN`.
        public static let fail: Answer = Answer(name: "fail")
        /// Dismisses the prompt, so the call throws `promptCancelled`.
        public static let cancel: Answer = Answer(name: "cancel")
    }

    private let pin: Secret
    private let script: Mutex<(answer: Answer, requests: [PresenceRequest])> = Mutex((.approve, []))

    init(pin: Secret) { self.pin = pin }

    /// What the user does at each prompt from now on.
    public var answer: Answer {
        get { script.withLock { $0.answer } }
        set { script.withLock { $0.answer = newValue } }
    }

    /// The prompts so far, oldest first.
    public var requests: [PresenceRequest] { script.withLock { $0.requests } }

    func answering(_ options: Keychain.Options) -> Keychain.Options {
        var options = options
        if options.presencePrompt == nil { options.presencePrompt = { try self.respond(to: $0) } }
        return options
    }

    private func respond(to request: PresenceRequest) throws -> Secret {
        script.withLock { $0.requests.append(request) }
        switch answer {
        case .approve: return pin
        case .fail where request.needsPIN: return "not-it"
        default:
            throw KeychainError(
                .promptCancelled, "the prompt was dismissed", nextStep: "set the scripted answer to approve")
        }
    }
}
