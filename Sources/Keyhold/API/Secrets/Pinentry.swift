import Glibc

/// Asks the user through GnuPG's prompt program, which draws a window and speaks lines of text with us.
package struct Pinentry: Person {
    /// How long any prompt waits for its answer.
    static let patience: Duration = .seconds(120)
    private static let turn: InterruptibleLock = InterruptibleLock()
    /// The program that is asking. It has a session of its own, so no signal that ends this process would reach it.
    private static let showing: Monitor<pid_t?> = {
        let showing = Monitor<pid_t?>(nil)
        Termination.add { showing.withLock { if let child = $0 { kill(-child, SIGKILL) } } }
        return showing
    }()

    private let program: String

    package init(program: String) { self.program = program }

    /// The program that `KEYHOLD_PINENTRY` names.
    package static func named() throws -> Pinentry? {
        try ProcessEnvironment.path("KEYHOLD_PINENTRY").map(Pinentry.init)
    }

    package func answer(_ request: SecretRequest) throws -> PersonsAnswer {
        var settings = [("SETDESC", [request.summary, request.question].compactMap { $0 }.joined(separator: "\n\n"))]
        settings += [("SETPROMPT", "\(request.noun):")] + (request.complaint.map { [("SETERROR", $0)] } ?? [])
        let secret = try show("GETPIN", settings, failingAs: request.missingCode)
        guard
            try !request.isNew
                || secret == show("GETPIN", [("SETDESC", "Type it again")], failingAs: request.missingCode)
        else {
            throw KeychainError.entriesDiffer
        }
        return PersonsAnswer(secret: secret, wasTyped: true)
    }

    package func approve(_ request: PresenceRequest) throws -> Secret? {
        let action = request.needsPIN ? SecretRequest.presencePIN(tokenLabel: request.tokenLabel).question : nil
        let lines = [request.explanation, action, request.needsTouch ? "Then touch the token." : nil]
        let settings = [
            ("SETDESC", lines.compactMap { $0 }.joined(separator: "\n\n")), ("SETPROMPT", "PIN:"), ("SETOK", "Allow"),
        ]
        do {
            let pin = try show(request.needsPIN ? "GETPIN" : "CONFIRM", settings, failingAs: .interactionNotAllowed)
            return request.needsPIN ? pin : nil
        } catch let error as KeychainError where error.code == .interactionNotAllowed && !request.needsPIN {
            // With no screen to ask on, the touch itself is the approval.
            return nil
        }
    }

    /// Runs the program for one question. It ends with the call, so a client that leaves takes its prompt along.
    private func show(_ command: String, _ settings: [(String, String)], failingAs code: KeychainError.Code) throws
        -> Secret
    {
        do {
            return try Self.turn.holding {
                let (stream, child) = try start()
                Self.showing.withLock { $0 = child.id }
                defer {
                    // It leads a process group of its own, and may be a script that has started the real one.
                    kill(-child.id, SIGKILL)
                    Self.showing.withLock { $0 = nil }
                    _ = child.wait()
                }
                let deadline = Duration.sinceBoot + Self.patience
                @discardableResult func tell(_ line: String) throws -> Secret {
                    try stream.write(Bytes("\(line)\n".utf8), until: deadline)
                    return try reply(on: stream, until: deadline)
                }
                _ = try reply(on: stream, until: deadline)
                // With no terminal, this one would wait for the user's keys on our socket.
                if (try? tell("GETINFO flavor")) == "tty", try tell("GETINFO ttyinfo").slice(0..<2) == "- " {
                    throw KeychainError(.unsupported, "it needs a terminal too", nextStep: "")
                }
                for (name, text) in [("SETTITLE", "Keyhold")] + settings { try tell("\(name) \(Self.escaped(text))") }
                return try tell(command)
            }
        } catch SocketStream.Failure.late {
            throw KeychainError.promptUnanswered
        } catch let error as KeychainError where [.promptCancelled, .cancelled, .timedOut].contains(error.code) {
            throw error
        } catch {
            throw KeychainError(
                code,
                "there is no terminal to ask on, and \(program.quoted) cannot ask: \((error as? KeychainError)?.reason ?? "it ended")",
                nextStep:
                    "run this on a terminal, or name a pinentry that draws a window in KEYHOLD_PINENTRY; a daemon reads that only as it starts, so end it first with `keyhold lock --stop`"
            )
        }
    }

    private func start() throws -> (SocketStream, ChildProcess) {
        let (ownEnd, otherEnd) = try SocketStream.pairOfSockets(blocking: true)
        let stream = SocketStream(ownEnd)
        let files = [otherEnd, otherEnd, try OpenFile(path: "/dev/null", flags: O_WRONLY)]
        return (stream, try ChildProcess([program], environment: ChildProcess.withoutPIN, detachedWith: files))
    }

    /// The data that comes before the next `OK`.
    private func reply(on stream: SocketStream, until deadline: Duration) throws -> Secret {
        var data: [Secret] = []
        for _ in 0..<100 {
            var line = Bytes()
            line.reserveCapacity(Self.lineLimit)
            defer { line.wipe() }
            while line.count < Self.lineLimit, let byte = try stream.read(1, until: deadline).withUnsafeBytes(\.first),
                byte != 0x0A
            {
                line.append(byte)
            }
            if line.starts(with: "OK".utf8) { return Secret(joining: data) }
            if line.starts(with: "D ".utf8) { data.append(Self.unescaped(line.dropFirst(2))) }
            if line.starts(with: "ERR ".utf8) { throw Self.failure(String(decoding: line.dropFirst(4), as: UTF8.self)) }
        }
        throw SocketStream.Failure.ended
    }

    /// Assuan's limit, with the line's end.
    private static let lineLimit: Int = 1002

    /// The low half of the number is libgpg-error's code: 99 for a cancelled prompt, 114 for a "no", 62 for a timeout.
    private static func failure(_ line: String) -> KeychainError {
        switch UInt32(line.prefix(while: \.isNumber)).map({ $0 & 0xFFFF }) {
        case 99, 114: .dismissedPrompt
        case 62: .promptUnanswered
        default: KeychainError(.systemFailure, line.drop { $0 != " " }.dropFirst().description.printable, nextStep: "")
        }
    }

    /// Text that would overflow the line is cut, at the end of a character.
    private static func escaped(_ text: String) -> String {
        var line = ""
        for scalar in text.unicodeScalars {
            guard line.utf8.count < lineLimit - 32 else { return line + "…" }
            line += ["%", "\r", "\n"].contains(scalar) ? "%\([UInt8(scalar.value)].hex.uppercased())" : String(scalar)
        }
        return line
    }

    private static func unescaped(_ text: ArraySlice<UInt8>) -> Secret {
        Secret(capacity: text.count) { output in
            var (rest, count) = (text, 0)
            while let byte = rest.popFirst() {
                let escaped = byte == UInt8(ascii: "%") ? Bytes(hex: rest.prefix(2))?.first : nil
                if escaped != nil { rest = rest.dropFirst(2) }
                output[count] = escaped ?? byte
                count += 1
            }
            return count
        }
    }
}

extension KeychainError {
    static var promptUnanswered: KeychainError {
        KeychainError(.promptCancelled, "the prompt was not answered in time", nextStep: "try again, and answer it")
    }
}
