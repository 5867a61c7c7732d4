import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

@Suite(.alsoThroughDaemon) struct NamedKeyTests {
    let message = Data("ship it".utf8)

    @Test("Callers at once get one key, and later ones its current version") func findingOrCreating() async throws {
        try await withTestKeychain { keychain in
            for location in [KeyLocation.token, .store] {
                let name = "api-\(location)"
                let keys = try await withThrowingTaskGroup(of: PublicKey.self) { group in
                    for _ in 0..<6 {
                        group.addTask { try await keychain.findOrCreateKey(named: name, in: location).publicKey }
                    }
                    return try await group.reduce(into: Set<PublicKey>()) { $0.insert($1) }
                }
                #expect(keys.count == 1)
                try await keychain.rotateKey(named: name)
                #expect(try await keychain.findOrCreateKey(named: name, in: location).version == 2)
            }
        }
    }

    @Test("A key that is not what was asked for is refused and kept") func mismatches() throws {
        let test = try TestKeychain()
        defer { test.remove() }
        let keychain = test.keychain
        let key = try keychain.findOrCreateKey(named: "api", options: KeyOptions(uses: .sign))
        expectFailure(.duplicateItem, "its type") { try keychain.findOrCreateKey(named: "api", type: .p384) }
        expectFailure(.duplicateItem, "its place") { try keychain.findOrCreateKey(named: "api", in: .store) }
        expectFailure(.duplicateItem, "cannot agree") {
            try keychain.findOrCreateKey(named: "api", options: KeyOptions(uses: .keyAgreement))
        }
        let guarded = KeyOptions(accessControl: AccessControl(.whenUnlockedThisDeviceOnly, requiring: .userPresence))
        expectFailure(.duplicateItem, "guard") { try keychain.findOrCreateKey(named: "api", options: guarded) }
        for name in ["", "api@1"] { expectFailure(.invalidInput) { try keychain.findOrCreateKey(named: name) } }

        var options = Keychain.Options()
        options.isReadOnly = true
        let reader = try test.reopen(options: options)
        #expect(try reader.findOrCreateKey(named: "api").publicKey == key.publicKey)
        expectFailure(.readOnly) { try reader.findOrCreateKey(named: "other") }
    }

    @Test("A name is one access group's") func accessGroups() throws {
        try withTestKeychain { keychain in
            let web = try keychain.confined(to: ["web"])
            let theirs = try web.findOrCreateKey(named: "api")
            let followed = try keychain.followKey(named: "api")
            #expect(try keychain.findOrCreateKey(named: "api").publicKey != theirs.publicKey)
            #expect(try followed.refresh().publicKey == theirs.publicKey)
            expectFailure(.ambiguous) { try keychain.followKey(named: "api") }
            expectFailure(.ambiguous) { try keychain.deleteKey(named: "api") }
            #expect(try web.deleteKey(named: "api") == 1 && keychain.count(.privateKeys) == 1)
        }
    }

    @Test("A followed key sees a rotation, a deletion and a new key by itself") func following() async throws {
        try await withTestKeychain { keychain in
            await expectAsyncFailure(.itemNotFound) { try await keychain.followKey(named: "api") }
            try await keychain.createKey(named: "api", in: .store)
            await expectAsyncFailure(.invalidInput) { try await keychain.followKey(named: "api", every: .zero) }
            let followed = try await keychain.followKey(named: "api", every: .milliseconds(10))
            func reaches(_ key: PrivateKey?) async throws -> Bool {
                for _ in 0..<3_000 where (try? followed.current)?.publicKey != key?.publicKey {
                    try await Task.sleep(for: .milliseconds(10))
                }
                return (try? followed.current)?.publicKey == key?.publicKey
            }
            #expect(try await reaches(keychain.rotateKey(named: "api")))
            #expect(try await keychain.deleteKey(named: "api") == 2)
            #expect(try await reaches(nil))
            #expect(try await reaches(keychain.createKey(named: "api")))
        }
    }

    @Test("Signing looks nothing up, unless the version in hand has been destroyed") func signingWithCurrent() throws {
        let operations = Monitor<[KeychainEvent.Operation]>([])
        var options = Keychain.Options()
        options.onEvent = { event in operations.withLock { $0.append(event.operation) } }
        try withTestKeychain(options: options) { keychain in
            try keychain.createKey(named: "api")
            let followed = try keychain.followKey(named: "api", every: .seconds(3_600))
            let next = try keychain.rotateKey(named: "api")
            operations.withLock { $0 = [] }
            _ = try followed.withCurrent { try $0.sign(message) }
            #expect(try operations.withLock { $0 } == [.sign] && followed.current.version == 1)

            #expect(try keychain.deleteKey(named: "api@1") == 1)
            try next.publicKey.verify(followed.withCurrent { try $0.sign(message) }, for: message)
            try keychain.deleteKey(named: "api")
            expectFailure(.itemNotFound) { try followed.withCurrent { try $0.sign(message) } }
        }
    }

    @Test("Deleting a name destroys each version, and no other key") func deleting() throws {
        try withTestKeychain { keychain in
            let versions = [try keychain.createKey(named: "api"), try keychain.rotateKey(named: "api")]
            try keychain.createKey(named: "other")
            try keychain.createKey()
            #expect(try keychain.deleteKey(named: "") == 0)
            #expect(try keychain.deleteKey(named: "api") == 2 && keychain.deleteKey(named: "api") == 0)
            for key in versions { expectFailure(.itemNotFound) { try key.sign(message) } }
            #expect(try keychain.count(.privateKeys.includingRetired()) == 2)
        }
    }
}
