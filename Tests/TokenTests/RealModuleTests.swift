import Harness
import KeyholdBase
import KeyholdCrypto
import KeyholdPKCS11
import Testing
import TokenSupport

@Suite(.serialized) struct RealModuleTests {
    typealias Kind = RealToken.Kind

    @Test("An unlock key signs the same way in each login", arguments: Kind.allCases)
    func anUnlockKeySignsTheSameWayInEachLogin(kind: Kind) throws {
        let first = try TokenLogin(.shared(kind))
        let key = try first.makeUnlockKey()
        let message = Bytes("a message that unlocks".utf8)
        let signature = try key.signature(of: message)
        #expect((key.publicKey != nil) == (kind == .tpm))
        first.close()

        let second = try TokenLogin(.shared(kind))
        defer { second.close() }
        #expect(
            try UnlockKey(token: second.token, id: key.id, publicKey: key.publicKey).signature(of: message) == signature
        )
        let uri = TokenKeyInfo.uri(id: key.id, on: second.token.info)
        #expect(
            failure { try second.token.onlyKey(matching: uri) }?.code == (kind == .tpm ? .notPermitted : .itemNotFound))
    }

    @Test("An elliptic-curve key does what its trials found", arguments: Kind.allCases, [KeyType.p256, .p384, .p521])
    func anEllipticCurveKeyDoesWhatItsTrialsFound(kind: Kind, type: KeyType) throws {
        let login = try TokenLogin(.shared(kind))
        defer { login.close() }
        let key = try login.makeKey(type)
        let info = try #require(try login.token.key(withID: key.id))
        #expect(info.isSensitive && !info.isExtractable)

        let abilities = try key.provenAbilities(uses: .all, claimed: info.abilities)
        #expect(abilities.canSign == (kind != .tpm || type != .p521))
        if abilities.canSign {
            #expect(try key.signsCorrectly())
        } else {
            #expect(failure { try key.signsCorrectly() }?.reason.contains("size of key") == true)
        }
        #expect(abilities.contains(.agreement) == (kind == .softHSM || kind == .nss))
        if abilities.contains(.agreement) {
            #expect(try key.agreesWithOpenSSL())
        } else {
            #expect(failure { try key.agreesWithOpenSSL() }?.code == .unsupported)
        }

        try key.checkDestructible { factoryManagementKey }
        try key.destroy { factoryManagementKey }
        #expect(try login.token.key(withID: key.id) == nil)
        #expect(failure { try key.signsCorrectly() }?.code == .itemNotFound)
        #expect(failure { try key.destroy { factoryManagementKey } } == nil)
    }

    @Test("An RSA key signs and decrypts", arguments: Kind.allCases) func anRSAKeySignsAndDecrypts(kind: Kind) throws {
        let login = try TokenLogin(.shared(kind))
        defer { login.close() }
        let key = try login.makeKey(.rsa2048)
        let abilities = try key.provenAbilities(uses: .all, claimed: [])
        for algorithm in [KeyAlgorithm.rsaPKCS1Signature(.sha256), .rsaPSS(.sha256), .rsaOAEP(.sha256)] {
            #expect(abilities.allows(algorithm), "\(algorithm)")
        }
        #expect(try key.signsCorrectly())
        let digest = try Randomness.bytes(count: 32)
        #expect(
            try key.publicKey.isValid(key.sign(digest, with: .rsaPSS(.sha256)), for: digest, with: .rsaPSS(.sha256)))
        for padding in [EncryptionPadding.pkcs1, .oaep(.sha1), .oaep(.sha256)] {
            #expect(try key.decryptsCorrectly(padding), "\(padding)")
            if padding != .pkcs1 { #expect(try key.decrypt(Bytes(repeating: 1, count: 256), padding: padding) == nil) }
        }
        #expect(try key.decryptsCorrectly(.oaep(.sha256)))
        try key.destroy { factoryManagementKey }
        #expect(try login.token.key(withID: key.id) == nil)
    }

    @Test("A PIN for each use is proven by trial", arguments: Kind.allCases) func aPINForEachUseIsProvenByTrial(
        kind: Kind
    ) throws {
        let real = try RealToken.shared(kind)
        let login = try TokenLogin(real)
        defer { login.close() }
        let key = try login.makeKey(presence: .pin)
        #expect(key.presence == .pin)
        #expect(try key.enforcesPINForEachUse(signs: true) == (kind != .nss))
        if kind != .nss {
            #expect(try key.presenting(Secret(real.pin)).signsCorrectly())
            #expect(failure { try key.presenting(wrongPIN).signsCorrectly() }?.code == .incorrectPIN)
            #expect(try key.presenting(Secret(real.pin)).signsCorrectly())
        }
        try key.destroy { factoryManagementKey }
        #expect(try login.token.key(withID: key.id) == nil)
    }

    @Test("What a module lacks is refused", arguments: Kind.allCases) func whatAModuleLacksIsRefused(kind: Kind) throws
    {
        let login = try TokenLogin(.shared(kind))
        defer { login.close() }
        if kind == .tpm || kind == .nss {
            #expect(failure { try login.makeKey(.ed25519) }?.code == .unsupported)
        }
        #expect(failure { try login.makeKey(presence: .touch) }?.code == .unsupported)
    }

    @Test("Many keys are made and used at once", arguments: Kind.allCases) func manyKeysAreMadeAndUsedAtOnce(kind: Kind)
        async throws
    {
        let login = try TokenLogin(.shared(kind))
        defer { login.close() }
        // More than the 14 that a TPM holds in one login.
        let outcomes = try await concurrently(16) {
            let key = try login.makeKey()
            let signs = try key.signsCorrectly()
            try key.destroy { factoryManagementKey }
            return signs
        }
        #expect(outcomes.allSatisfy { $0 })
    }

    @Test("A missing module and an absent token are told apart") func aMissingModuleAndAnAbsentTokenAreToldApart()
        throws
    {
        var uri = try TokenURI(RealToken.shared(.softHSM).uri)
        uri[text: .token] = "another"
        #expect(failure { try TokenLogin(.uri(uri), pin: rightPIN) }?.code == .tokenAbsent)
        uri[text: .modulePath] = "/nonexistent/module.so"
        #expect(failure { try TokenLogin(.uri(uri), pin: rightPIN) }?.code == .moduleUnavailable)
    }
}
