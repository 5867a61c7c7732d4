import FoundationEssentials
import Keyhold
import KeyholdFormats

/// Apple's formats have one tag at the end, so nothing can be let out until all of the input has been read.
private let plaintextLimit: Int = 1 << 30

extension Option {
    fileprivate static let encryptionFormat: Option = Option(
        "format", "FORMAT", choices: ["apple", "age"],
        help: "The format, by default apple, which takes only one key and 1 GiB")
    fileprivate static let recipient: Option = Option(
        "recipient", "RECIPIENT", letter: "r", help: "For age: age1…, age1tag1…, or an SSH public key"
    ).repeating
    fileprivate static let recipientsFile: Option = Option(
        "recipients-file", "FILE", letter: "R", help: "For age: a file with a recipient on each line"
    ).repeating
    fileprivate static let armor: Option = Option("armor", letter: "a", help: "For age: write text")
}

extension Command {
    static let encrypt: Command = Command(
        name: "encrypt", summary: "Encrypt a file to a key as Apple's SecKey does, or to several as age does",
        operands: ["[FILE]"],
        options: [
            .key.repeating, .publicKey.repeating, .output, .algorithm, .encryptionFormat, .recipient, .recipientsFile,
            .armor,
        ],
        example: "keyhold encrypt --format age --key inbox --recipients-file team.txt notes.txt -o notes.age"
    ) { invocation in
        let inputs = [invocation.operand(0) ?? "-"] + invocation.all(.publicKey) + invocation.all(.recipientsFile)
        guard inputs.count(where: { $0 == "-" }) <= 1 else {
            throw invocation.usageError("only one input can be standard input")
        }
        let destination = try Destination(invocation[.output], for: invocation, sparing: inputs)
        try invocation[.encryptionFormat] == "age"
            ? invocation.encryptAsAge(to: destination) : invocation.encryptAsApple(to: destination)
        if !invocation.has(.encryptionFormat), !invocation.has(.json), destination.path?.hasSuffix(".age") == true {
            Report.note("this is Apple's format, which age cannot read; --format age writes age's")
        }
    }

    static let decrypt: Command = Command(
        name: "decrypt", summary: "Decrypt a file in Apple's format or in age's", operands: ["[FILE]"],
        options: [.key, .output, .algorithm], needs: [[.key]],
        example: "keyhold decrypt --key inbox notes.enc -o notes.txt"
    ) { invocation in
        let name = try invocation.required(.key)
        let algorithm = try invocation.algorithm()
        let destination = try Destination(invocation[.output], for: invocation, sparing: [invocation.operand(0)])
        let file = try Input.open(invocation.operand(0))
        let input = AgeInput(file)
        let head = try input.peek(AgeFile.headSize)
        guard !AgeFile.recognizes(head: head) else {
            guard algorithm == nil else { throw invocation.usageError("this is an age file, so leave out --algorithm") }
            let age = try AgeFile(input)
            let keys = try KeyResolver(invocation).keys(name, everyVersion: true)
            return try destination.stream(isSecret: true) { try age.decrypt(with: keys, to: $0) }
        }
        var bytes =
            try head.count < AgeFile.headSize
            ? head : file.readWhole(limit: plaintextLimit + KeyMaterial.encryptionOverhead, after: head)
        defer { bytes.wipe() }
        let keys = try KeyResolver(invocation).keys(name, everyVersion: true).preferring { key in
            try key.supports(.decrypt, KeyAlgorithm.resolve(algorithm, for: .decrypt, with: key.type))
        }
        // Raw RSA has nothing to check, and from OpenSSL 3.2 on, bad PKCS#1 v1.5 padding gives made-up bytes.
        if keys.count > 1, let algorithm, [.rsaEncryption(.raw), .rsaEncryption(.pkcs1)].contains(algorithm.scheme) {
            throw KeychainError(
                .ambiguous,
                "\(name.quoted) has \(keys.count) versions, and with \(algorithm) the wrong one gives wrong bytes, not an error",
                nextStep: "name the one that it was encrypted to as NAME@VERSION; `keyhold key list` shows them")
        }
        try TokenListing.shared {
            try keys.firstSuccess(passingOver: .decryptionFailed) { try $0.decrypt(inPlace: &bytes, using: algorithm) }
        }
        try destination.deliver(value: bytes)
    }
}

extension Invocation {
    fileprivate func encryptAsApple(to destination: Destination) throws {
        if let option = [Option.recipient, .recipientsFile, .armor].first(where: has) {
            throw usageError("--\(option.name) needs --format age")
        }
        let count = all(.key).count + all(.publicKey).count
        guard count == 1 else {
            throw usageError(
                count == 0
                    ? "--key or --public-key is missing" : "several keys can be used together only with --format age")
        }
        let algorithm = try algorithm()
        try destination.requireFitForBinary()
        let input = try Input.open(operand(0))
        func resolve(for type: KeyType) throws -> KeyAlgorithm {
            do {
                return try KeyAlgorithm.resolve(algorithm, for: .encrypt, with: type)
            } catch let error as KeychainError where !type.supports(.encrypt) {
                throw error.advising("or use --format age, which takes this one")
            }
        }
        let recipient: PublicKey
        if let name = self[.key] {
            let resolver = try KeyResolver(self)
            let key = try resolver.key(name)
            try resolver.requireAbleToDecrypt(key, named: name, using: resolve(for: key.type))
            recipient = key.publicKey
        } else {
            recipient = try KeyResolver.publicKeys(of: self, everyVersion: false)[0]
        }
        let resolved = try resolve(for: recipient.material.type)
        var bytes: Bytes
        do {
            bytes = try input.readWhole(limit: plaintextLimit, spare: KeyMaterial.encryptionOverhead)
        } catch let error as KeychainError where error.mark == .inputTooLarge {
            throw error.recoded(as: error.code, nextStep: "use --format age, which takes any size in little memory")
        }
        defer { bytes.wipe() }
        try recipient.material.encrypt(inPlace: &bytes, using: resolved)
        try destination.deliver(bytes)
    }

    fileprivate func encryptAsAge(to destination: Destination) throws {
        guard !has(.algorithm) else { throw usageError("age has no choice of algorithm, so leave out --algorithm") }
        guard [Option.key, .publicKey, .recipient, .recipientsFile].contains(where: has) else {
            throw usageError("--key, --public-key, --recipient or --recipients-file is missing")
        }
        if !has(.armor) { try destination.requireFitForBinary(alternative: ", or --armor") }
        let input = AgeInput(try Input.open(operand(0)))
        let recipients = try ageRecipients()
        try destination.stream { try AgeFile.encrypt(input, to: recipients, armored: has(.armor), output: $0) }
    }

    /// The keychain comes last, so that a mistake in the others costs no PIN.
    private func ageRecipients() throws -> [AgeRecipient] {
        var recipients = try all(.recipient).enumerated().map { offset, text in
            do {
                return try AgeRecipient(text)
            } catch let error as KeychainError {
                let named = error.concerning("recipient \(offset + 1)")
                throw error.code == .invalidInput
                    ? named.advising("a Keyhold key goes after --key, and a file after --recipients-file") : named
            }
        }
        for path in all(.recipientsFile) {
            recipients += try Input.parse(path) { contents in
                try AgeRecipient.all(in: contents) { Report.note("leaving out a key of \(path.quoted), \($0.reason)") }
            }
        }
        for path in all(.publicKey) {
            recipients.append(
                try Input.parse(path) { try AgeRecipient(PublicKey(importing: $0, passphrase: filePassphrase)) })
        }
        let resolver = try KeyResolver(self)
        return try recipients + all(.key).map { try resolver.ageRecipient(of: resolver.key($0), named: $0) }
    }
}

extension KeyResolver {
    /// What the key could never decrypt would be lost.
    func requireAbleToDecrypt(_ key: PrivateKey, named name: String, using algorithm: KeyAlgorithm) throws {
        guard key.supports(.decrypt, algorithm) else {
            let isForToken = key.location.needsToken && (key.type == .ed25519 || key.uses.contains(.decrypt))
            throw KeychainError(
                .unsupported, "this key could not decrypt what \(algorithm) gives",
                nextStep: isForToken && algorithm == .age
                    ? "the token cannot do that with a \(key.type) key, so use a P-256 key, or one in the store"
                    : "use a key that was made with --usage decrypt")
        }
        guard !TokenAdministration.isURI(name), let cause = try keychain().strandings(of: [key])[0] else { return }
        throw KeychainError(
            .itemNotFound,
            "\(name.quoted) is stranded (\(cause.rawValue)), so this keychain could not decrypt the result",
            nextStep: "run `keyhold doctor`; if the key is still held elsewhere, encrypt with --public-key")
    }

    func ageRecipient(of key: PrivateKey, named name: String) throws -> AgeRecipient {
        let recipient = try AgeRecipient(key.publicKey)
        try requireAbleToDecrypt(key, named: name, using: .age)
        return recipient
    }
}
