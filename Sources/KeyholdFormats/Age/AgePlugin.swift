/// The two conversations of an age plug-in (C2SP's `age-plugin.md`). Commands that it does not know are passed over.
package struct AgePlugin {
    private let client: AgeClient
    private let keys: (AgePluginIdentity) throws -> [PrivateKey]
    private let recipient: (AgePluginIdentity) throws -> AgeRecipient

    /// `keys` gives every key that an identity stands for, and `recipient` the one to encrypt to.
    package init(
        client: AgeClient, keys: @escaping (AgePluginIdentity) throws -> [PrivateKey],
        recipient: @escaping (AgePluginIdentity) throws -> AgeRecipient
    ) {
        (self.client, self.keys, self.recipient) = (client, keys, recipient)
    }

    /// `recipient-v1`: wraps each file's key for each recipient.
    package func wrapFileKeys() throws {
        try converse { commands in
            let recipients =
                try values("add-recipient", in: commands, blaming: "recipient") { try AgeRecipient($0) }
                + values("add-identity", in: commands, blaming: "identity") { try recipient(AgePluginIdentity($0)) }
            for (file, command) in commands.filter({ $0.type == "wrap-file-key" }).enumerated() {
                guard command.body.count == AgeWrapping.fileKeySize else {
                    throw client.malformed("a file key is of the wrong size")
                }
                for recipient in recipients {
                    let stanza = try recipient.stanza(wrapping: Secret(command.body))
                    try client.send("recipient-stanza", ["\(file)", stanza.type] + stanza.arguments, body: stanza.body)
                }
            }
        }
    }

    /// `identity-v1`: gives the key of each file that is for one of the identities.
    package func unwrapFileKeys() throws {
        try converse { commands in
            let identities = try values("add-identity", in: commands, blaming: "identity") { try AgePluginIdentity($0) }
            var files = try stanzasOfEachFile(in: commands)
            for (index, identity) in identities.enumerated() {
                let types = identity.kinds.map(\.rawValue)
                let fitting = files.filter { $0.value.contains { types.contains($0.type) } }.sorted { $0.key < $1.key }
                guard !fitting.isEmpty else { continue }
                try blaming(["identity", "\(index)"]) {
                    let keys = try keysIfPresent(of: identity)
                    for (file, stanzas) in fitting {
                        guard let fileKey = try AgeUnwrapping(stanzas: stanzas).fileKey(with: keys) else { continue }
                        try client.send("file-key", ["\(file)"], body: Bytes(copying: fileKey))
                        files[file] = nil
                    }
                }
            }
        }
    }

    /// An error that the client is told of, with what it concerns.
    private struct Failure: Error {
        let subject: [String]
        let cause: KeychainError
    }

    private func converse(_ answer: ([AgeStanza]) throws -> Void) throws {
        let commands = try client.commands()
        do {
            try blaming(["internal"]) { try answer(commands) }
        } catch let failure as Failure {
            try client.send("error", failure.subject, body: Bytes(failure.cause.description.utf8))
        }
        try client.finish()
    }

    private func blaming<Result>(_ subject: [String], _ body: () throws -> Result) throws -> Result {
        do {
            return try body()
        } catch let error as KeychainError {
            throw Failure(subject: subject, cause: error)
        }
    }

    /// What `read` makes of the one argument of each command of a type.
    private func values<Result>(
        _ type: String, in commands: [AgeStanza], blaming noun: String, _ read: (String) throws -> Result
    ) throws -> [Result] {
        try commands.filter { $0.type == type }.enumerated().map { index, command in
            guard command.arguments.count == 1 else { throw client.malformed("\(type) takes one argument") }
            return try blaming([noun, "\(index)"]) { try read(command.arguments[0]) }
        }
    }

    private func stanzasOfEachFile(in commands: [AgeStanza]) throws -> [UInt: [AgeStanza]] {
        try commands.filter { $0.type == "recipient-stanza" }.reduce(into: [:]) { files, command in
            guard command.arguments.count >= 2, let file = UInt(command.arguments[0]) else {
                throw client.malformed("a stanza has no file or no type")
            }
            files[file, default: []].append(
                AgeStanza(type: command.arguments[1], arguments: Array(command.arguments[2...]), body: command.body))
            try AgeRecipient.requireWithinLimit(files[file]?.count ?? 0)
        }
    }

    /// An error would stop age before it tried its other identities, and this one may be for another machine.
    private func keysIfPresent(of identity: AgePluginIdentity) throws -> [PrivateKey] {
        do {
            return try keys(identity)
        } catch let error as KeychainError where [.itemNotFound, .keychainNotFound].contains(error.code) {
            try client.show(error.description)
            return []
        }
    }
}
