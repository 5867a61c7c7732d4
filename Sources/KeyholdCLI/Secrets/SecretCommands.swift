import FoundationEssentials
import Glibc
import Keyhold
import KeyholdFormats

extension Option {
    static let service: Option = Option(
        "service", "SERVICE", help: "The service that the secret is for (default: none)")
    static let url: Option = Option(
        "url", "URL", help: "An internet password for this URL, whose user may stand for NAME")
    fileprivate static let account: Option = Option("name", "NAME", help: "Only the secrets of this name")
    fileprivate static let noPresence: Option = Option(
        "no-presence", help: "Stop demanding the PIN at each use, if the secret did")
    fileprivate static let length: Option = Option("length", "N", help: "How many characters (default: 32)")
    fileprivate static let alphabet: Option = Option(
        "alphabet", "ALPHABET", choices: Alphabet.named.map(\.name), help: "What to choose from (default: alphanumeric)"
    )
    fileprivate static let characters: Option = Option(
        "characters", "TEXT", help: "Choose from exactly these characters, in place of --alphabet")
    fileprivate static let replaceValue: Option = Option("replace", help: "Replace the secret if it exists")
    fileprivate static let newService: Option = Option("to-service", "SERVICE", help: "Move it to this service")
    fileprivate static let newURL: Option = Option("to-url", "URL", help: "Move an internet password to this URL")
}

extension Command {
    static let secretSet: Command = Command(
        name: "secret set", summary: "Store a secret from standard input or a prompt, byte for byte",
        operands: ["[NAME]"],
        options: [.service, .url, .label, .presence, .noPresence, .accessible],
        example: "printf %s \"$TOKEN\" | keyhold secret set deploy --service ci"
    ) { invocation in
        let address = try SecretAddress(invocation)
        try invocation.refuseTogether(.presence, .noPresence)
        // The value is read first where it is piped in, so that the token is not kept waiting for another program.
        let piped = isatty(STDIN_FILENO) == 1 ? nil : try OpenFile.standardInput.readAll(limit: Limits.valueSize)
        let keychain = try KeychainAccess(invocation).open()
        let value =
            try piped
            ?? SecretRequest(noun: "value", question: "Value of \(address)", alternatives: "a pipe", isNew: true)
            .askOnTerminal()
        let json = try invocation.store(value, at: address, in: keychain, replacing: true)
        try invocation.report.done("stored the secret \(address)\(value.isEmpty ? ", which is empty" : "")", json)
    }

    static let secretGenerate: Command = Command(
        name: "secret generate", summary: "Store a random secret, without showing it", operands: ["[NAME]"],
        options: [.service, .url, .length, .alphabet, .characters, .replaceValue, .label, .presence, .accessible],
        example: "keyhold secret generate db --service shop --length 40"
    ) { invocation in
        let address = try SecretAddress(invocation)
        try invocation.refuseTogether(.alphabet, .characters)
        let named = Alphabet.named.first { $0.name == invocation[.alphabet] } ?? Alphabet.named[0]
        guard let alphabet = Alphabet(invocation[.characters] ?? named.characters) else {
            throw invocation.usageError("--characters takes 2 to 256 different characters")
        }
        let length = try invocation.number(.length, in: 1...65_536) ?? 32
        let json = try invocation.store(
            alphabet.randomText(length: length), at: address, in: KeychainAccess(invocation).open(),
            replacing: invocation.has(.replaceValue))
        try invocation.report.done(
            "stored the secret \(address): \(length) random characters, each one of \(alphabet.count)", json)
    }

    static let secretGet: Command = Command(
        name: "secret get", summary: "Print a secret, byte for byte", operands: ["[NAME]"],
        options: [.service, .url, .output],
        example: "keyhold secret get deploy --service ci"
    ) { invocation in
        let address = try SecretAddress(invocation)
        let destination = try Destination(invocation[.output], for: invocation)
        let keychain = try KeychainAccess(invocation).open()
        let value =
            try address.url.map { try keychain.first(address.internetQuery($0, in: keychain))?.value }
            ?? keychain.first(address.genericQuery)?.value
        guard let value else { throw address.notFound(in: keychain) }
        try destination.deliver(value: value)
    }

    static let secretRename: Command = Command(
        name: "secret rename", summary: "Give a secret another name, service or URL, and keep all else",
        operands: ["NAME", "[NEW-NAME]"], options: [.service, .url, .newService, .newURL],
        example: "keyhold secret rename deploy release --service ci"
    ) { invocation in
        let (old, new) = (try SecretAddress(invocation), try invocation.newAddress())
        let keychain = try KeychainAccess(invocation).open()
        let site = try old.url.map { try old.internetQuery($0, in: keychain) }
        let renamed = try keychain.restartableTransaction { transaction -> JSON? in
            let taken = new.taken(nextStep: "choose another name, or rename that secret first")
            guard let site else {
                guard try transaction.count(old.genericQuery) > 0 else { return nil }
                guard try transaction.count(new.genericQuery) == 0 else { throw taken }
                try transaction.update(old.genericQuery) { ($0.account, $0.service) = (new.name, new.service) }
                return try transaction.attributes(of: new.genericQuery).first.map(JSON.init)
            }
            guard let stored = try transaction.attributes(of: site).first else { return nil }
            let url = invocation.has(.newURL) ? new.url : nil
            if let target = url ?? stored.url,
                try new.occupant(of: target, search: { try transaction.attributes(of: $0) }) != nil
            {
                throw taken
            }
            try transaction.update(site) { password in
                if let url {
                    password.attributes.fields = password.attributes.fields.overlaid(with: try Fields(url: url))
                }
                password.account = new.name
            }
            return try transaction.attributes(of: site).first.map(JSON.init)
        }
        guard let renamed else { throw old.notFound(in: keychain) }
        try invocation.report.done("renamed the secret \(old) to \(new)", renamed)
    }

    static let secretDelete: Command = Command(
        name: "secret delete", summary: "Delete a secret", operands: ["[NAME]"], options: [.service, .url],
        example: "keyhold secret delete deploy --service ci"
    ) { invocation in
        let address = try SecretAddress(invocation)
        let keychain = try KeychainAccess(invocation).open()
        // A short URL may stand for a password with more to its address, and that is the one to name.
        let site = try address.url.map { try address.internetQuery($0, in: keychain) }
        let name =
            try site.flatMap { try keychain.attributes(of: $0).first }.map { "\(SecretRecord($0))" } ?? "\(address)"
        let count = try site.map { try keychain.delete($0) } ?? keychain.delete(address.genericQuery)
        guard count > 0 else { throw address.notFound(in: keychain) }
        try invocation.report.done("deleted the secret \(name)", ["deleted": .number(count)])
    }

    static let secretList: Command = Command(
        name: "secret list", summary: "List the secrets, without their values",
        options: [.service, .url, .account, .label], example: "keyhold secret list --service ci"
    ) { invocation in
        try invocation.refuseTogether(.service, .url)
        func filtered<Item: PasswordItem>(_ query: Query<Item>) -> Query<Item> {
            let named = invocation[.account].map(query.account) ?? query
            return (invocation[.label].map(named.label) ?? named).isSynchronizable(nil)
        }
        let generic = invocation[.service].map(Query.genericPasswords.service) ?? .genericPasswords
        let url = try invocation.parsedURL(.url)
        let columns = ["name", "service", "url", "label", "requires", "group", "modified"]
        try KeychainAccess(invocation).list(columns: columns, ifEmpty: "there are no such secrets") { keychain in
            if let url {
                return try SecretAddress.sites(under: url, narrowedBy: filtered) { try keychain.attributes(of: $0) }
                    .map(JSON.init)
            }
            return try keychain.attributes(of: filtered(generic)).map(JSON.init)
                + (invocation.has(.service) ? [] : keychain.attributes(of: filtered(.internetPasswords)).map(JSON.init))
        }
    }
}

extension Invocation {
    /// Stores a value under the label and the protections that the options name. Those that they do not name stay.
    fileprivate func store(_ value: Secret, at address: SecretAddress, in keychain: Keychain, replacing: Bool) throws
        -> JSON
    {
        func revised<Item: PasswordItem>(_ new: Item, after old: ItemAttributes<Item>?) throws -> Item {
            guard replacing || old == nil else {
                throw address.taken(nextStep: "choose another name, or add --replace")
            }
            var item = new
            if let old {
                item.attributes.fields = old.fields.keeping(Fields.passwordKeyFields + [.accessibility, .constraints])
            }
            item.label = self[.label]
            if has(.accessible), let named = accessControl { item.accessControl.accessibility = named.accessibility }
            if has(.presence) { item.accessControl.constraints.insert(.userPresence) }
            if has(.noPresence) {
                item.accessControl.constraints.subtract([.userPresence, .devicePasscode, .biometry])
            }
            return item
        }
        return try keychain.restartableTransaction { transaction in
            guard let url = address.url else {
                let new = GenericPassword(service: address.service, account: address.name, value: value)
                let old = try transaction.attributes(of: address.genericQuery).first
                return JSON(try transaction.upsert(revised(new, after: old)).attributes)
            }
            let new = try InternetPassword(url: url, account: address.name, value: value)
            let old = try address.occupant(of: url) { try transaction.attributes(of: $0) }
            return JSON(try transaction.upsert(revised(new, after: old)).attributes)
        }
    }

    fileprivate func newAddress() throws -> SecretAddress {
        var address = try SecretAddress(self)
        try refuseTogether(.url, .newService)
        guard has(.url) || !has(.newURL) else { throw usageError("--to-url needs --url") }
        guard operand(1) != nil || has(.newService) || has(.newURL) else { throw usageError("NEW-NAME is missing") }
        let url = try parsedURL(.newURL)
        address.name = operand(1) ?? url?.user(percentEncoded: false) ?? address.name
        address.service = self[.newService] ?? address.service
        address.url = url ?? address.url
        guard address.url != nil || !address.name.isEmpty else { throw usageError("NEW-NAME is empty") }
        return address
    }
}

extension JSON {
    fileprivate init(_ password: ItemAttributes<GenericPassword>) {
        self.init(
            [
                "name": JSON(password.account), "service": JSON(password.service), "url": .null,
                "comment": JSON(password.comment),
            ], password)
    }

    fileprivate init(_ password: ItemAttributes<InternetPassword>) {
        self.init(
            [
                "name": JSON(password.account), "service": .null,
                "url": JSON(password.url?.absoluteString ?? password.server), "comment": JSON(password.comment),
            ], password)
    }
}
