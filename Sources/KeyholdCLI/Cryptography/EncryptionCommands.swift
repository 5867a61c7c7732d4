import FoundationEssentials
import Keyhold

/// Apple's formats have one tag at the end, so nothing can be let out until all of the input has been read.
private let plaintextLimit: Int = 1 << 30

extension Command {
    static let encrypt: Command = Command(
        name: "encrypt", summary: "Encrypt a file of up to 1 GiB to a key, as Apple's SecKey does",
        operands: ["[FILE]"],
        options: [.key, .publicKey, .output, .algorithm], needs: [[.key, .publicKey]],
        example: "keyhold encrypt --public-key inbox.pem notes.txt -o notes.enc"
    ) { invocation in
        let algorithm = try invocation.algorithm()
        let destination = try Destination(
            invocation[.output], for: invocation, sparing: [invocation.operand(0), invocation[.publicKey]])
        try destination.requireFitForBinary()
        guard invocation[.publicKey] != "-" || invocation.operand(0) ?? "-" != "-" else {
            throw invocation.usageError("only one input can be standard input")
        }
        let input = try Input.open(invocation.operand(0))
        let recipient: PublicKey
        if let name = invocation[.key] {
            let resolver = try KeyResolver(invocation)
            let key = try resolver.key(name)
            // What the key could never decrypt would be lost.
            let resolved = try KeyAlgorithm.resolve(algorithm, for: .encrypt, with: key.type)
            guard key.supports(.decrypt, resolved) else {
                throw KeychainError(
                    .unsupported, "this key could not decrypt what \(resolved) gives",
                    nextStep: "use a key that was made with --usage decrypt")
            }
            if !TokenAdministration.isURI(name), let cause = try resolver.keychain().strandings(of: [key])[0] {
                throw KeychainError(
                    .itemNotFound,
                    "\(name.quoted) is stranded (\(cause.rawValue)), so this keychain could not decrypt the result",
                    nextStep: "run `keyhold doctor`; if the key is still held elsewhere, encrypt with --public-key")
            }
            recipient = key.publicKey
        } else {
            recipient = try KeyResolver.publicKeys(of: invocation, everyVersion: false)[0]
        }
        let resolved = try KeyAlgorithm.resolve(algorithm, for: .encrypt, with: recipient.material.type)
        var bytes = try input.readWhole(limit: plaintextLimit, spare: KeyMaterial.encryptionOverhead)
        defer { bytes.wipe() }
        try recipient.material.encrypt(inPlace: &bytes, using: resolved)
        try destination.deliver(bytes)
    }

    static let decrypt: Command = Command(
        name: "decrypt", summary: "Decrypt a file", operands: ["[FILE]"], options: [.key, .output, .algorithm],
        needs: [[.key]],
        example: "keyhold decrypt --key inbox notes.enc -o notes.txt"
    ) { invocation in
        let name = try invocation.required(.key)
        let algorithm = try invocation.algorithm()
        let destination = try Destination(invocation[.output], for: invocation, sparing: [invocation.operand(0)])
        var bytes = try Input.open(invocation.operand(0)).readWhole(
            limit: plaintextLimit + KeyMaterial.encryptionOverhead)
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
