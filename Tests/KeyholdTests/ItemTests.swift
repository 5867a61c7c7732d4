import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

@Suite(.alsoThroughDaemon) struct ItemTests {
    let test: TestKeychain
    let keychain: Keychain

    init() throws {
        test = try TestKeychain()
        keychain = test.keychain
    }

    @Test("Text stays as it was given, and near misses are other items") func awkwardText() throws {
        let accounts = [
            "", " ", "a", "A", "a\0b", "caf\u{E9}", "cafe\u{301}", "'; DROP TABLE records; --", "%", "🗝\r\n",
        ]
        for account in accounts { try keychain.add(GenericPassword(account: account, value: Secret(account))) }
        for account in accounts {
            #expect(try keychain.all(.genericPasswords.account(account)).map(\.value) == [Secret(account)])
        }
    }

    @Test("An internet password is built from a URL and found by one") func urls() throws {
        func query(_ url: String) throws -> Query<InternetPassword> {
            try .internetPasswords.url(#require(URL(string: url)))
        }
        for url in ["HTTPS://ann@Example.com:8443/a%20b?q=1", "https://example.com/", "ssh://[::1]:22"] {
            try keychain.add(InternetPassword(url: #require(URL(string: url)), value: "web"))
        }
        #expect(
            try keychain.attributes(of: .internetPasswords).map(\.url?.absoluteString)
                == ["https://example.com:8443/a%20b", "https://example.com", "ssh://[::1]:22"])
        #expect(try keychain.attributes(of: query("https://example.com")).map(\.account) == ["ann", ""])
        #expect(
            try keychain.count(query("https://example.com:8443")) == 1
                && keychain.count(query("http://example.com")) == 0)
        expectFailure(.duplicateItem) {
            try keychain.add(InternetPassword(server: "example.com", value: "x").with { $0.scheme = "https" })
        }
        expectFailure(.invalidInput, "no scheme") { try query("example.com") }
        expectFailure(.invalidInput, "holds a password") { try query("https://ann:hunter2@example.com") }
        expectFailure(.invalidInput, "port") { try keychain.updateAll(.internetPasswords) { $0.port = -1 } }
        for odd in ["a b", "[", "x:y z", "%", "\u{0}", "é:"] {
            let password = InternetPassword(server: odd, value: "").with { ($0.scheme, $0.path) = (odd, odd) }
            #expect(try keychain.add(password).attributes.url?.scheme != "https")
        }
    }

    @Test("A persistent reference outlasts updates, and names no other item") func persistentReferences() throws {
        let password = GenericPassword(account: "ann", value: "first")
        let saved = try #require(try keychain.add(password).attributes.persistentReference).dataRepresentation
        try keychain.update(.genericPasswords.account("ann")) { ($0.account, $0.isSynchronizable) = ("anne", true) }
        let query = Query.genericPasswords.persistentReference(try PersistentReference(dataRepresentation: saved))
        #expect(try test.reopen().first(query)?.account == "anne")
        try withTestKeychain { other in
            try other.add(password)
            #expect(try other.first(query) == nil)
        }
        try keychain.delete(query)
        try keychain.add(password)
        #expect(try keychain.first(query) == nil)
        expectFailure(.invalidInput) { try PersistentReference(dataRepresentation: saved.dropLast()) }
    }

    @Test("A value may have 16 MiB and an attribute 64 KiB") func limits() throws {
        let largest = GenericPassword(
            value: Secret(Data(count: 16 << 20)), label: String(repeating: "x", count: 64 << 10))
        try keychain.add(largest)
        let tooLong = String(repeating: "é", count: (32 << 10) + 1)
        expectFailure(.invalidInput, "16 MiB") {
            try keychain.upsert(GenericPassword(value: Secret(Data(count: (16 << 20) + 1))))
        }
        expectFailure(.invalidInput, "64 KiB") { try keychain.add(GenericPassword(account: tooLong, value: "")) }
        expectFailure(.invalidInput, "64 KiB") { try keychain.createKey(options: KeyOptions(tag: tooLong)) }
        #expect(try keychain.all(.genericPasswords).map(\.value) == [largest.value])
    }

    @Test("A service holds text, bytes and Codable values by account") func service() throws {
        let (app, other) = (keychain.service("app"), keychain.service("other"))
        try other.set("theirs", for: "text")
        try app.set("first", for: "text")
        try app.set("second", for: "text")
        try app.set(Data([0xFF, 0]), for: "bytes")
        try app.set(encoding: ["retries": 3], for: "settings")
        #expect(try app.string(for: "text") == "second" && app.data(for: "bytes") == Data([0xFF, 0]))
        #expect(try app.value([String: Int].self, for: "settings") == ["retries": 3])
        #expect(try app.accounts() == ["text", "bytes", "settings"])
        expectFailure(.invalidInput, "UTF-8") { try app.string(for: "bytes") }
        #expect(
            expectFailure(.invalidInput, "JSON") { try app.value(Int.self, for: "text") }?.description.contains(
                "second") == false)
        #expect(try app.remove("text") && !app.remove("text") && app.string(for: "text") == nil)
        #expect(try other.string(for: "text") == "theirs")
        keychain.lock()
        expectFailure(.keychainLocked) { try other.string(for: "text") }
    }

    @Test("A read-only keychain refuses writes") func aReadOnlyKeychainRefusesWrites() throws {
        try keychain.createKey(named: "release")
        var options = Keychain.Options()
        options.isReadOnly = true
        let reader = try test.reopen(options: options)
        expectFailure(.readOnly) { try reader.delete(.privateKeys.named("release")) }
        expectFailure(.readOnly) { try reader.createKey() }
        try #require(try reader.first(.privateKeys)).proveBySigning()
    }
}
