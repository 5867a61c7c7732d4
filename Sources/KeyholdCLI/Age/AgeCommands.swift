import Keyhold
import KeyholdFormats

extension Option {
    fileprivate static let conversation: Option = Option(
        "age-plugin", "PROTOCOL", choices: ["identity-v1", "recipient-v1"], help: "What age asks for")
}

extension Command {
    static let ageIdentity: Command = Command(
        name: "age identity", summary: "Print an identity file, with which age and sops use a key through the plug-in",
        operands: ["NAME"], options: [.output], example: "keyhold age identity inbox -o inbox.identity"
    ) { invocation in
        let destination = try Destination(invocation[.output], for: invocation)
        let (resolver, name) = (try KeyResolver(invocation), invocation.operands[0])
        let keys = try resolver.keys(name, everyVersion: true)
        let recipient = try resolver.ageRecipient(of: keys[0], named: name)
        let older = AgeKey.pluginRecipient(of: recipient.publicKey.material)
        let identity = AgePluginIdentity(key: name, accessGroup: invocation[.group], versions: keys.map(\.publicKey))
        let home = try invocation[.home].map { "# needs: KEYHOLD_HOME=\(try Home($0).path.printable)" }
        let lines = [
            "# Keyhold's key \(name.quoted). This file holds no secret.", home, "# recipient: \(recipient)",
            older.map { "# recipient for sops, and age before 1.3: \($0)" }, identity.text,
        ]
        try destination.deliver(
            lines.compactMap { $0 }.joined(separator: "\n") + "\n",
            about: [
                ("identity", JSON(identity.text)), ("recipient", JSON(recipient.description)),
                ("pluginRecipient", JSON(older)),
            ])
    }

    static let agePlugin: Command = Command(
        name: "age plugin", summary: "Lend keys to age, which runs this as age-plugin-keyhold",
        options: [.conversation], needs: [[.conversation]],
        example: "keyhold age plugin --age-plugin identity-v1 < messages"
    ) { invocation in
        let client = AgeClient(input: AgeInput(OpenFile.standardInput)) { try OpenFile.standardOutput.write($0) }
        let access = try KeychainAccess(invocation).asking(client)
        func resolver(for identity: AgePluginIdentity) -> KeyResolver {
            var access = access
            access.accessGroup = identity.accessGroup ?? access.accessGroup
            return KeyResolver(access)
        }
        let plugin = AgePlugin(client: client) { identity in
            let resolver = resolver(for: identity)
            return try identity.key.map { try resolver.keys($0, everyVersion: true) }
                ?? resolver.keychain().all(Query.privateKeys.includingRetired()).reversed()
        } recipient: { identity in
            guard let name = identity.key else {
                throw KeychainError(
                    .invalidInput, "no key is named to encrypt to",
                    nextStep: "give age a recipient, or the file that `keyhold age identity NAME` prints")
            }
            let resolver = resolver(for: identity)
            return try resolver.ageRecipient(of: resolver.key(name), named: name)
        }
        try invocation[.conversation] == "identity-v1" ? plugin.unwrapFileKeys() : plugin.wrapFileKeys()
    }
}
