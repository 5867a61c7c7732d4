import KeyholdPKCS11

/// Where a PIN, a management key or a passphrase comes from. It is read only when it is needed.
public struct PINSource: Sendable, CustomStringConvertible, CustomReflectable {
    private enum Origin: Sendable {
        case automatic
        case file(String)
        case command(String)
        case prompt
        case callback(@Sendable () throws -> Secret)
        case credential(Credential?)
        indirect case remembering(Origin, Monitor<Secret?>)
    }

    private static let sizeLimit: Int = 1 << 16

    /// Who is asked in place of the terminal, and what they are told.
    private struct Asking {
        let person: any Person
        let peer: Peer?
        let complaint: Monitor<String?> = Monitor(nil)

        func answer(_ request: SecretRequest) throws -> PersonsAnswer {
            var request = request
            (request.summary, request.complaint) = (
                peer.map { "\($0.summary) needs the keychain." }, complaint.withLock { $0.take() }
            )
            return try person.answer(request)
        }
    }

    private var origin: Origin
    private var asking: Asking?

    private init(_ origin: Origin) { self.origin = origin }

    init(reusing credential: Credential?) {
        var credential = credential
        credential?.announceRetry = nil
        origin = .credential(credential)
    }

    /// For a PIN, the first that there is of: `KEYHOLD_PIN`, the file that `KEYHOLD_PIN_FILE` names, the systemd
    /// credential `keyhold-pin`, the token URI's `pin-source`, and a prompt on the terminal.
    ///
    /// For a management key or the keychain's passphrase: the systemd credential `keyhold-so-pin` or
    /// `keyhold-passphrase`, or else a prompt.
    public static let automatic: PINSource = PINSource(.automatic)

    /// Asks on the process's terminal, and fails at once if it has none.
    public static let prompt: PINSource = PINSource(.prompt)

    /// A file's contents, without a byte-order mark or the final line end.
    ///
    /// One that starts or ends with a line of blanks, or looks like UTF-32 or unmarked UTF-16, is refused before any try
    /// is spent on it, unless `KEYHOLD_PIN_VERBATIM` is `1`.
    public static func file(_ path: String) -> PINSource { PINSource(.file(path)) }

    /// What a shell command prints, without the final line end.
    public static func command(_ command: String) -> PINSource { PINSource(.command(command)) }

    /// A value that the program has already.
    public static func value(_ value: Secret) -> PINSource { callback { value } }

    /// Whatever `provide` returns. It counts as unattended, so it is never allowed to spend a token's last try.
    public static func callback(_ provide: @escaping @Sendable () throws -> Secret) -> PINSource {
        PINSource(.callback(provide))
    }

    /// Whatever `provide` returns, which may await a secrets manager. It counts as unattended, as ``callback(_:)`` does.
    ///
    /// It runs in a task of its own, which is cancelled if the call that wants the PIN is cancelled or late. A blocking
    /// call holds its thread meanwhile, so `provide` must not need that caller's actor.
    public static func asyncCallback(_ provide: @escaping @Sendable () async throws -> Secret) -> PINSource {
        callback {
            let answer = Monitor<Result<Secret, any Error>?>(nil)
            let task = Task.detached {
                let result: Result<Secret, any Error>
                do { result = .success(try await provide()) } catch { result = .failure(error) }
                answer.withLock { $0 = result }
                answer.wakeAll()
            }
            defer { task.cancel() }
            return try answer.wait { try $0?.get() }
        }
    }

    /// Says nothing of the value.
    public var description: String { "PINSource" }

    /// Shows nothing, since a command may hold a secret.
    public var customMirror: Mirror { Mirror(self, children: [:]) }

    /// The same source, read at most once: a pipe cannot be read twice. What a person types is not remembered.
    package func remembering() -> PINSource {
        var source = self
        source.origin = .remembering(origin, Monitor(nil))
        return source
    }

    /// The same source, which turns to `person` where it would ask on the terminal. They are told that `peer` wants it.
    package func asking(_ person: any Person, for peer: Peer? = nil) -> PINSource {
        var source = self
        source.asking = Asking(person: person, peer: peer)
        return source
    }

    /// Whether ``automatic`` finds a PIN in this process's environment. Nothing is read.
    package static func isPINInEnvironment() throws -> Bool {
        try ProcessEnvironment.secret("KEYHOLD_PIN") != nil || path(of: SecretRequest(.pin, question: "")) != nil
    }

    package func secret(for request: SecretRequest) throws -> Secret {
        let secret = try unattendedSecret(for: request) ?? asking?.answer(request).secret ?? request.askOnTerminal()
        guard !secret.isEmpty else {
            throw KeychainError(
                request.missingCode, "the \(request.noun) is empty",
                nextStep: "check the file, variable or command that supplies it")
        }
        return secret
    }

    package func credential(for token: TokenInfo, uri: TokenURI?) throws -> Credential {
        if case .credential(let credential?) = origin { return credential }
        let request = SecretRequest.pin(for: token, uri: uri)
        if let pin = try unattendedSecret(for: request) { return Credential(pin: pin, isAttended: false) }
        guard !token.hasPINPad else { return Credential(pin: nil, isAttended: true) }
        let answer = try asking?.answer(request) ?? PersonsAnswer(secret: request.askOnTerminal(), wasTyped: true)
        var typed = Credential(pin: answer.secret, isAttended: answer.wasTyped)
        guard answer.wasTyped else { return typed }
        typed.wasWarnedOfLastTry = token.isOnFinalTry
        typed.announceRetry = { [complaint = asking?.complaint] text in
            if let complaint { complaint.withLock { $0 = text.trimmed } } else { try Terminal()?.say(text) }
        }
        return typed
    }

    /// `nil` when only a person can supply it.
    package func unattendedSecret(for request: SecretRequest) throws -> Secret? {
        switch origin {
        case .prompt: return nil
        case .credential(let credential): return credential?.pin
        case .remembering(let origin, let memory):
            return try memory.withLock { memory in
                if memory == nil { memory = try PINSource(origin).unattendedSecret(for: request) }
                return memory
            }
        case .callback(let provide): return try provide()
        case .file(let path):
            return try reading(request) { try OpenFile(path: path).readAll(limit: Self.sizeLimit) }
        case .command(let command):
            return try reading(request) { try ChildProcess.output(ofShellCommand: command, limit: Self.sizeLimit) }
        case .automatic:
            if request.subject == .pin, let pin = ProcessEnvironment.secret("KEYHOLD_PIN") {
                return try reading(request) { pin }
            }
            return try Self.path(of: request).flatMap { try PINSource.file($0).unattendedSecret(for: request) }
        }
    }

    /// The file that the environment or the token's URI names for the secret.
    private static func path(of request: SecretRequest) throws -> String? {
        let credential = try request.subject.flatMap { subject in
            try ProcessEnvironment.path("CREDENTIALS_DIRECTORY").map { "\($0)/\(subject.credentialName)" }
        }
        let paths = [
            try request.subject == .pin ? ProcessEnvironment.path("KEYHOLD_PIN_FILE") : nil,
            credential.flatMap { FileSystem.exists($0) ? $0 : nil },
            request.uri?[text: .pinSource].map { String($0.trimmingPrefix("file://").trimmingPrefix("file:")) },
        ]
        return paths.compactMap { $0 }.first
    }

    private func reading(_ request: SecretRequest, _ read: () throws -> Secret) throws -> Secret {
        do {
            return try SavedText.singleValue(in: read())
        } catch let error as KeychainError {
            throw error.concerning("cannot get the \(request.noun)").recoded(as: request.missingCode)
        }
    }
}
