import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

/// What programs for Apple's platforms commonly do with software keys, CryptoKit's among them.
@Suite(.alsoThroughDaemon) struct SoftwareKeyScenarioTests {
    let test: TestKeychain
    let keychain: Keychain

    init() throws {
        test = try TestKeychain()
        keychain = test.keychain
    }

    func tagged<Key: KeyItem>(_ key: Key, _ tag: String) -> Key { key.with { $0.tag = Data(text: tag) } }

    func storeSeveralUnderOneTag() throws -> (small: PublicKey, large: PublicKey) {
        let small = try keychain.add(tagged(PrivateKey.fromOpenSSL(.rsa(bits: 1024)), "shared")).publicKey
        let large = try keychain.add(tagged(PrivateKey.fromOpenSSL(.rsa2048), "shared")).publicKey
        try keychain.add(tagged(large, "shared"))
        return (small, large)
    }

    func x963(_ type: KeyType) throws -> Data { try PrivateKey(type: type).export(as: .x963).revealData() }

    @Test("A throw-away key pair works, and is not stored") func throwawayPair() throws {
        #expect(KeyType(name: "rsa2048") == .rsa(bits: 2048))
        let key = try PrivateKey(type: .rsa2048)
        #expect(try key.decrypt(key.publicKey.encrypt(message)).revealData() == message)
        #expect(try key.location == .memory && keychain.count(.privateKeys) + keychain.count(.publicKeys) == 0)
    }

    @Test("Both halves of a lasting key pair are found again by their tags") func lastingPair() throws {
        let made = try keychain.createKey(type: .rsa2048, in: .store, options: KeyOptions(tag: "private"))
        try keychain.add(tagged(made.publicKey, "public"))

        let later = try test.restart()
        let publicKey = try #require(try later.first(.publicKeys.family(.rsa).tag("public")))
        let privateKey = try #require(try later.first(.privateKeys.family(.rsa).tag("private")))
        #expect(try privateKey.decrypt(publicKey.encrypt(message)).revealData() == message)
        #expect(try later.first(.privateKeys.family(.rsa).tag("unknown")) == nil)
    }

    @Test("A key that was made elsewhere is stored, found and used") func keepAKeyFromElsewhere() throws {
        let key = try PrivateKey.fromOpenSSL(.rsa2048)
        try keychain.add(tagged(key, "kept"))
        let found = try #require(try keychain.first(.privateKeys.tag("kept").family(.rsa)))
        try found.proveBySigning(for: key.publicKey)
        #expect(try found.export(as: .raw) == key.export(as: .raw))
        #expect(try keychain.first(.privateKeys.tag("kept").family(.ellipticCurve)) == nil)
    }

    @Test("Of several keys under one tag, the oldest is found first") func oneTagSeveralKeys() throws {
        let oldest = try storeSeveralUnderOneTag().small
        #expect(try keychain.first(.privateKeys.tag("shared").family(.rsa))?.publicKey == oldest)
    }

    @Test("Keys under one tag are listed, private and public apart") func listThem() throws {
        let (small, large) = try storeSeveralUnderOneTag()
        #expect(try keychain.all(.privateKeys.tag("shared").family(.rsa)).map(\.publicKey) == [small, large])
        #expect(try keychain.all(.publicKeys.tag("shared").family(.rsa)) == [large])
    }

    @Test("One of several keys under a tag is picked by its size") func pickOne() throws {
        let large = try storeSeveralUnderOneTag().large
        #expect(try keychain.all(.privateKeys.tag("shared").bits(2048)).map(\.publicKey) == [large])
        #expect(try keychain.all(.publicKeys.tag("shared").bits(1024)).isEmpty)
    }

    @Test("A program that looks before it creates a key finds the one that it has") func lookBeforeCreating() throws {
        func keys(_ tag: String) throws -> [PublicKey] {
            try keychain.all(.privateKeys.tag(tag).type(.p256)).map(\.publicKey)
        }
        func create(_ tag: String) throws -> PublicKey {
            try keychain.createKey(in: .store, options: KeyOptions(tag: tag)).publicKey
        }
        let old = try create("app")
        #expect(try keys("app").first ?? create("app") == old)
        let beside = try create("app.2")
        #expect(try keys("app") == [old] && keys("app.2") == [beside])
        try keychain.delete(.privateKeys.tag("app").type(.p256))
        let new = try create("app")
        #expect(try keys("app") == [new] && keys("app.2") == [beside])
    }

    @Test("CryptoKit's NIST keys are stored and loaded by label") func storeAndLoadNISTKeys() throws {
        func roundTrip<Key: X963StorableKey & Equatable>(_: Key.Type, _ type: KeyType, label: String, size: Int) throws
        {
            let key = try Key(x963Representation: x963(type))
            try keychain.add(key, label: label, accessControl: AccessControl(.whenUnlocked))
            #expect(try keychain.key(Key.self, label: label) == key)
            #expect(
                try keychain.first(.privateKeys.applicationLabel(label).type(type))?.export(as: .x963).count == size)
            #expect(try keychain.key(Key.self, label: "unknown") == nil)
            expectFailure(.duplicateItem) { try keychain.add(Key(x963Representation: x963(type)), label: label) }
            expectFailure(.invalidInput, "X9.63") { try keychain.add(Key(x963Representation: message), label: "bad") }
        }
        try roundTrip(P256.Signing.PrivateKey.self, .p256, label: "signing", size: 97)
        try roundTrip(P384.Signing.PrivateKey.self, .p384, label: "signing", size: 145)
        try roundTrip(P521.Signing.PrivateKey.self, .p521, label: "signing", size: 199)
        try roundTrip(P256.KeyAgreement.PrivateKey.self, .p256, label: "agreement", size: 97)
        try roundTrip(P384.KeyAgreement.PrivateKey.self, .p384, label: "agreement", size: 145)
        try roundTrip(P521.KeyAgreement.PrivateKey.self, .p521, label: "agreement", size: 199)
    }

    @Test("Curve25519 and symmetric keys are kept as passwords") func otherKeysAsPasswords() throws {
        let (signer, agreer, peer) = try (
            PrivateKey(type: .ed25519), PrivateKey(type: .x25519), PrivateKey(type: .x25519)
        )
        let symmetric = SymmetricKey(data: try SecretKey().value)
        try keychain.add(Curve25519.Signing.PrivateKey(rawRepresentation: signer.export(as: .raw)), account: "sign")
        try keychain.add(
            Curve25519.KeyAgreement.PrivateKey(rawRepresentation: agreer.export(as: .raw)), account: "agree")
        try keychain.add(symmetric, account: "seal")

        let signing = try #require(try keychain.key(Curve25519.Signing.PrivateKey.self, account: "sign"))
        try PrivateKey(rawRepresentation: signing.rawRepresentation, family: .ed25519).proveBySigning(
            for: signer.publicKey)
        let agreement = try #require(try keychain.key(Curve25519.KeyAgreement.PrivateKey.self, account: "agree"))
        let rebuilt = try PrivateKey(rawRepresentation: agreement.rawRepresentation, family: .x25519)
        #expect(try rebuilt.sharedSecret(with: peer.publicKey) == peer.sharedSecret(with: agreer.publicKey))
        #expect(try keychain.key(SymmetricKey.self, account: "seal") == symmetric)
        #expect(try keychain.first(.genericPasswords.account("seal"))?.value == Secret(symmetric))
    }

    @Test("A key is not read back as another type") func wrongType() throws {
        let key = try PrivateKey()
        let publicKey = try P256.Signing.PublicKey(x963Representation: key.publicKey.rawRepresentation)
        try keychain.add(publicKey, label: "public")
        try keychain.add(P256.Signing.PrivateKey(x963Representation: key.export(as: .x963)), label: "private")
        try keychain.add(Curve25519.Signing.PrivateKey(rawRepresentation: Data(count: 32)), account: "raw")
        #expect(try keychain.key(P256.Signing.PublicKey.self, label: "public") == publicKey)

        expectFailure(.invalidInput, "stored as") { try keychain.key(P256.Signing.PrivateKey.self, label: "public") }
        expectFailure(.invalidInput, "stored as") {
            try keychain.key(P256.KeyAgreement.PrivateKey.self, label: "private")
        }
        expectFailure(.invalidInput, "stored as") { try keychain.key(P384.Signing.PrivateKey.self, label: "private") }
        expectFailure(.invalidInput, "stored as Curve25519.Signing.PrivateKey") {
            try keychain.key(SymmetricKey.self, account: "raw")
        }
        expectFailure(.invalidInput, "stored as") {
            try keychain.key(Curve25519.KeyAgreement.PrivateKey.self, account: "raw")
        }
        try keychain.update(.genericPasswords.account("raw")) { $0.value = "short" }
        expectFailure(.invalidInput, "not a valid") {
            try keychain.key(Curve25519.Signing.PrivateKey.self, account: "raw")
        }
        try keychain.upsert(GenericPassword(account: "raw", value: Secret(Data(count: 32))))
        expectFailure(.invalidInput, "ordinary item") {
            try keychain.key(Curve25519.Signing.PrivateKey.self, account: "raw")
        }
    }
}
