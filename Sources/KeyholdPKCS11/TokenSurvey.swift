internal import CPKCS11
import KeyholdBase
import KeyholdCrypto

/// Tries what a token can do, with keys of its own that it removes again. It uses no other key, and sends no other PIN
/// than the one that logged in.
package struct TokenSurvey {
    /// What came of trying one thing. It names neither the token nor its serial number.
    package struct Finding: Sendable {
        package enum Outcome: String, Sendable {
            case works
            /// The token says that it cannot, which Keyhold works round or refuses.
            case unsupported
            case failed
        }

        package let subject: String
        package let outcome: Outcome
        package var duration: Duration?
        package var detail: String?

        package init(subject: String, outcome: Outcome, duration: Duration? = nil, detail: String? = nil) {
            self.subject = subject
            self.outcome = outcome
            self.duration = duration
            self.detail = detail
        }
    }

    private static let label: String = "keyhold-test"
    private static let types: [KeyType] = [.p256, .p384, .p521, .rsa2048, .ed25519, .x25519]

    private let token: Token
    private let managementKey: () throws -> Secret
    private let report: (Finding) throws -> Void

    package init(
        of token: Token, managementKey: @escaping () throws -> Secret, report: @escaping (Finding) throws -> Void
    ) {
        self.token = token
        self.managementKey = managementKey
        self.report = report
    }

    /// Throws if the token is lost, or keeps a key that was made here.
    package func run() throws {
        try attempt("list the keys") { "\(try token.keys().count) private keys" }
        try attempt("show public keys before login") {
            guard try !token.publicKeysBeforeLogin().isEmpty else { throw Self.lacking("it shows none, or has none") }
            return nil
        }
        try attempt("unlock with an HMAC key") {
            guard try Signals.heldOff({ try UnlockKey.canUseHMAC(on: token) }) else {
                throw Self.lacking("an RSA key or a passphrase is used instead")
            }
            return nil
        }
        var hasSigned = false
        for type in Self.types {
            try withOwnKey("\(type): make", request(type)) { if try tryUses(of: $0).canSign { hasSigned = true } }
        }
        if !hasSigned {
            try report(Finding(subject: "sign", outcome: .unsupported, detail: "no key was made that could sign"))
        }

        var guarded = request(.p256)
        guarded.presence = .pin
        try withOwnKey("PIN at each use: make", guarded) { key in
            try attempt("PIN at each use: enforce") {
                guard try KeyTrial(key).enforcesPINForEachUse(signs: true) else {
                    throw Self.lacking("the key signs without it")
                }
                return nil
            }
        }

        var imported = request(.p256)
        imported.imported = try KeyMaterial.generate(.p256)
        try withOwnKey("p256: import", imported) { key in try timeSigning("p256: sign with an imported key", key) }
    }

    private func tryUses(of key: TokenKey) throws -> TokenKeyAbilities {
        let (type, family) = (key.publicKey.type, try key.publicKey.type.onToken)
        var abilities: TokenKeyAbilities = []
        let isTried = try attempt("\(type): try every use") {
            abilities = try KeyTrial(key).abilities(for: .all, claimed: [])
            guard !abilities.isEmpty else { throw Self.lacking("the token makes such a key, but cannot use it") }
            return nil
        }
        guard isTried else { return [] }
        if abilities.canSign { try timeSigning("\(type): sign", key) }
        var uses = family.signatures.map { ("sign with \($0.name)", TokenKeyAbilities($0)) }
        uses += family.paddings.map { ("decrypt with \($0.name)", TokenKeyAbilities($0)) }
        if family.agrees { uses.append(("agree", .agreement)) }
        for (use, ability) in uses where !(abilities.canSign && family.signatures.count == 1 && use.hasPrefix("sign")) {
            try report(
                Finding(subject: "\(type): \(use)", outcome: abilities.contains(ability) ? .works : .unsupported))
        }
        guard type == .p256 else { return abilities }
        try attempt("p256: attest") { try key.attestation().statement.firmware.map { "firmware \($0)" } }
        return abilities
    }

    /// The first signature also finds the key, so the second is the one that is timed.
    private func timeSigning(_ subject: String, _ key: TokenKey) throws {
        try? key.signChallenge()
        try attempt(subject) {
            try key.signChallenge()
            return nil
        }
    }

    private func request(_ type: KeyType) -> KeyPairRequest {
        KeyPairRequest(type: type, label: Self.label, uses: .all, managementKey: managementKey)
    }

    /// Ctrl-C waits until the key has been removed.
    private func withOwnKey(_ subject: String, _ request: KeyPairRequest, use: (TokenKey) throws -> Void) throws {
        try Signals.heldOff {
            var made: TokenKeyInfo?
            try attempt(subject) {
                made = try token.create(request, id: token.uniqueID(for: request))
                return nil
            }
            guard let made, let publicKey = made.publicKey else { return }
            let key = TokenKey(token: token, id: made.id, publicKey: publicKey, presence: made.presence)
            let outcome = Result { try use(key) }
            do {
                try key.destroy(managementKey: managementKey)
            } catch let error as KeychainError {
                throw error.concerning("the test's own key, with the ID \(made.id.hex), is still on the token")
            }
            try outcome.get()
        }
    }

    /// Reports how `body` went, with the detail that it gives. Returns whether it worked.
    @discardableResult private func attempt(_ subject: String, _ body: () throws -> String?) throws -> Bool {
        let start = ContinuousClock.now
        var finding: Finding
        do {
            let detail = try body()
            finding = Finding(subject: subject, outcome: .works, duration: start.duration(to: .now), detail: detail)
        } catch let error as KeychainError
            where [.unsupported, .notPermitted, .readOnly, .tokenFailed, .itemNotFound].contains(error.code)
        {
            let isFailure = error.code == .tokenFailed || error.code == .itemNotFound
            finding = Finding(
                subject: subject, outcome: isFailure ? .failed : .unsupported,
                detail: token.info.anonymizing(error.reason))
        }
        try report(finding)
        return finding.outcome == .works
    }

    private static func lacking(_ reason: String) -> KeychainError { KeychainError(.unsupported, reason, nextStep: "") }
}

extension TokenInfo {
    /// `text` without the token's label and serial number.
    package func anonymizing(_ text: String) -> String {
        [label.quoted, serial].filter { $0.count > 2 }.reduce(text) { $0.replacing($1, with: "…") }
    }
}

extension SignaturePrimitive {
    fileprivate var name: String {
        switch self {
        case .ecdsa: "ECDSA"
        case .ed25519: "Ed25519"
        case .rsaRaw: "raw RSA"
        case .rsaPKCS1: "PKCS#1"
        case .rsaPSS(let hash): "PSS and \(hash)"
        }
    }
}

extension EncryptionPadding {
    fileprivate var name: String {
        switch self {
        case .raw: "raw RSA"
        case .pkcs1: "PKCS#1"
        case .oaep(let hash): "OAEP and \(hash)"
        }
    }
}
