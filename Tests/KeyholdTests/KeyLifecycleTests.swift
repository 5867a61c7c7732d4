import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

@Suite(.alsoThroughDaemon) struct KeyLifecycleTests {
    let test: TestKeychain
    let keychain: Keychain

    init() throws {
        test = try TestKeychain()
        keychain = test.keychain
    }

    @Test("One query finds token and stored keys") func oneQueryFindsTokenAndStoredKeys() throws {
        for location in [KeyLocation.token, .store] {
            try keychain.createKey(in: location, options: KeyOptions(tag: "app"))
        }
        #expect(try keychain.all(.privateKeys.tag("app")).map(\.attributes.location) == [.token, .store])
        #expect(try keychain.attributes(of: .privateKeys.location(.store)).map(\.location) == [.store])
    }

    @Test("A name belongs to one key, which nothing replaces", arguments: [KeyLocation.token, .store])
    func names(location: KeyLocation) throws {
        let key = try keychain.createKey(named: "release", in: location)
        let other = try keychain.createKey(named: "other", in: location)
        expectFailure(.duplicateItem, "\"release\"") { try keychain.createKey(named: "release") }
        expectFailure(.duplicateItem) { try keychain.upsert(PrivateKey().with { $0.name = "release" }) }
        expectFailure(.duplicateItem) { try keychain.update(.privateKeys.named("other")) { $0.name = "release" } }
        expectFailure(.notPermitted, "lose it") { try keychain.update(.privateKeys.named("release")) { $0 = other } }
        for name in ["", "a@1", "pkcs11:x", "two\nlines", String(repeating: "x", count: 256)] {
            expectFailure(.invalidInput, "name") { try keychain.createKey(named: name, in: location) }
        }
        try keychain.update(.privateKeys.named("release")) { $0.name = "renamed" }
        try #require(try keychain.first(.privateKeys.named("renamed@1"))).proveBySigning(for: key.publicKey)
        #expect(try test.privateKeyCountOnToken() == (location == .token ? 2 : 0))
    }

    @Test("Rotations at once each make a version", arguments: [KeyLocation.token, .store])
    func simultaneousRotations(location: KeyLocation) async throws {
        let keychain = keychain
        try await keychain.createKey(named: "release", in: location)
        let versions = try await withThrowingTaskGroup(of: Int?.self) { group in
            for _ in 1...4 { group.addTask { try await keychain.rotateKey(named: "release").attributes.version } }
            return try await group.reduce(into: Set()) { $0.insert($1) }
        }
        #expect(versions == [2, 3, 4, 5])
        #expect(try test.privateKeyCountOnToken() == (location == .token ? 5 : 0))
    }

    @Test("Renaming all versions of a key keeps their numbers, and the old ones retired") func renamingVersions() throws
    {
        try keychain.createKey(named: "old")
        for _ in 0..<2 { try keychain.rotateKey(named: "old") }
        try keychain.delete(.privateKeys.named("old@1"))
        #expect(try keychain.update(.privateKeys.named("old").includingRetired()) { $0.name = "new" } == 2)
        let versions = try keychain.attributes(of: .privateKeys.named("new").includingRetired())
        #expect(versions.map(\.version) == [2, 3] && versions.map(\.isRetired) == [true, false])
    }

    @Test("An empty name does not pick the keys that have none", arguments: ["", "@0", "@"]) func emptyName(
        name: String
    ) throws {
        let key = try keychain.createKey()
        #expect(try keychain.delete(.privateKeys.named(name)) == 0)
        try key.proveBySigning()
    }

    @Test("Changing a whole class, or destroying several token keys, takes its own call") func bulkChanges() throws {
        let keys = try (0..<2).map { _ in try keychain.createKey(options: KeyOptions(tag: "app")) }
        expectFailure(.notPermitted, "every key") { try keychain.delete(.privateKeys) }
        expectFailure(.notPermitted, "every key") {
            try keychain.delete(.privateKeys.accessGroup("default").includingRetired())
        }
        expectFailure(.notPermitted, "every key") { try keychain.update(.privateKeys) { $0.label = "all" } }
        expectFailure(.notPermitted, "2 token keys") { try keychain.delete(.privateKeys.tag("app")) }
        expectFailure(.notPermitted, "2 token keys") {
            try keychain.transaction { try $0.delete(.privateKeys.tag("app")) }
        }
        expectFailure(.ambiguous) { try keychain.destroy(.privateKeys.tag("app")) }
        for key in keys { try key.proveBySigning() }

        #expect(try keychain.updateAll(.privateKeys) { $0.label = "all" } == 2)
        #expect(try keychain.deleteAll(.privateKeys.label("all")) == 2)
        #expect(try test.privateKeyCountOnToken() == 0)
        expectFailure(.itemNotFound) { try keys[0].sign(message) }
        expectFailure(.itemNotFound) { try keychain.add(keys[0]) }
    }

    @Test("A transaction destroys a token key only if it commits without it") func transactions() throws {
        let key = try keychain.createKey(named: "old")
        #expect(throws: CancellationError.self) {
            try keychain.transaction { transaction in
                try transaction.delete(.privateKeys.named("old"))
                throw CancellationError()
            }
        }
        try keychain.transaction { transaction in
            try transaction.delete(.privateKeys.named("old"))
            try transaction.add(key.with { $0.name = "new" })
        }
        expectFailure(.notPermitted) { try keychain.transaction { _ in try keychain.createKey() } }
        try #require(try keychain.first(.privateKeys.named("new"))).proveBySigning(for: key.publicKey)
        _ = try keychain.transaction { try $0.delete(.privateKeys.named("new")) }
        #expect(try test.privateKeyCountOnToken() == 0)
    }

    @Test("A token key lives until its last entry goes, and only on its own token") func severalEntries() throws {
        let key = try keychain.createKey(named: "first")
        try keychain.add(key.with { $0.name = "second" })
        expectFailure(.wrongToken) { try TestKeychain().keychain.add(key) }
        expectFailure(.notPermitted, "more than once") { try keychain.destroy(.privateKeys.named("first")) }
        try keychain.delete(.privateKeys.named("first"))
        try #require(try keychain.first(.privateKeys.named("second"))).proveBySigning(for: key.publicKey)
        // A daemon's key stands for its entry.
        if test.daemonSocket == nil {
            try key.proveBySigning()
        } else {
            expectFailure(.itemNotFound) { try key.sign(message) }
        }
        try keychain.delete(.privateKeys.named("second"))
        #expect(try test.privateKeyCountOnToken() == 0)
    }

    @Test(
        "Deleting an adopted key forgets it, and only destroying takes it off the token",
        .directOnly(because: "adopting is maintenance")) func adoption() throws
    {
        try test.pkcs11Tool("--keypairgen --key-type EC:prime256v1 --usage-sign --label theirs --id 0a")
        let key = try keychain.adoptKey(at: "pkcs11:object=theirs", named: "adopted")
        #expect(key.isAdopted && key.uses == .sign)
        #expect(try !keychain.createKey(in: .store).isAdopted)
        try keychain.update(.privateKeys.named("adopted")) { $0.label = "still theirs" }
        #expect(try keychain.deleteAll(.privateKeys) == 2)

        try keychain.adoptKey(at: "pkcs11:id=%0a", named: "again").proveBySigning(for: key.publicKey)
        expectFailure(.itemNotFound) { try keychain.adoptKey(at: "pkcs11:object=absent") }
        #expect(try keychain.destroy(.privateKeys.named("again")) == 1)
        #expect(try test.privateKeyCountOnToken() == 0)
    }

    @Test("An identity that a transaction refuses leaves no key behind") func refusedIdentity() throws {
        let twins = try [KeyType.p256, .p384].map { type in
            let key = try OpenSSLProgram.key(type)
            let certificate = try OpenSSLProgram(files: ["key": key]).run(
                "req -x509 -key key -set_serial 7 -subj /CN=twin")
            return try Identity(importing: certificate + key)
        }
        try keychain.add(twins[0].certificate)
        #expect(try keychain.transaction { (try? $0.add(twins[1])) == nil })
        #expect(try keychain.count(.privateKeys) == 0)
    }

    @Test("An identity adds its missing parts, and its key goes with its last certificate") func identities() throws {
        let key = try OpenSSLProgram.key(.p256)
        let both = try ["one", "two"].map {
            try Identity(importing: OpenSSLProgram.certificate(for: key, name: $0) + key)
        }
        try keychain.add(both[0].certificate)
        #expect(try keychain.count(.identities) == 0)
        for identity in both { try keychain.add(identity) }
        expectFailure(.duplicateItem) { try keychain.add(both[1]) }
        #expect(
            try keychain.count(.privateKeys) == 1
                && keychain.count(.identities.privateKey(.privateKeys.type(.p256))) == 2)
        #expect(
            try keychain.first(.certificates.issuer(both[1].issuer).serialNumber(both[1].serialNumber))?.label == "two")

        try keychain.delete(.identities.label("one"))
        try #require(try keychain.first(.identities)).privateKey.proveBySigning(for: both[1].certificate.publicKey)
        try keychain.delete(.identities.label("two"))
        #expect(try keychain.count(.privateKeys) + keychain.count(.certificates) == 0)
    }

    @Test("Symmetric keys are found again by tag and size, and odd sizes are refused") func symmetricKeys() throws {
        let keys = try [128, 256, 256].map { try keychain.add(SecretKey(bits: $0).with { $0.tag = Data(text: "app") }) }
        #expect(try test.restart().all(.secretKeys.tag("app").bits(256)) == Array(keys[1...]))
        for bits in [0, -8, 64, 129, Int.max, Int.min] { expectFailure(.invalidInput) { try SecretKey(bits: bits) } }
    }
}
