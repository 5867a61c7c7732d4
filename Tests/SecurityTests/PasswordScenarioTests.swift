import Foundation
import Harness
import Keyhold
import KeyholdSecurity
import KeyholdTesting
import Testing

@Suite(.alsoThroughDaemon) struct ApplePasswordScenarioTests {
    let named: Entries = password("ada") + [kSecAttrLabel: "Mail"]
    var saved: Entries {
        named + [
            kSecAttrService: "imap", kSecAttrAccessible: kSecAttrAccessibleWhenUnlocked, kSecValueData: utf8("first"),
            kSecUseDataProtectionKeychain: true,
        ]
    }

    func entry(_ name: String) -> Entries {
        [
            kSecClass: kSecClassGenericPassword, kSecAttrService: "wrapper", kSecAttrAccount: utf8(name),
            kSecAttrGeneric: utf8(name), kSecAttrAccessible: kSecAttrAccessibleAlwaysThisDeviceOnly,
        ]
    }

    @Test("A saved password is read back") func saveAndRead() throws {
        try withAppleTestKeychain { _ in
            var query: [String: Any] = [
                kSecClass as String: kSecClassGenericPassword, kSecAttrLabel as String: "Mail",
                kSecAttrAccount as String: "ada", kSecAttrService as String: "imap",
                kSecAttrAccessible as String: kSecAttrAccessibleWhenUnlocked, kSecValueData as String: utf8("first"),
            ]
            query[kSecReturnAttributes as String] = kCFBooleanTrue
            var item: CFTypeRef?
            #expect(SecItemAdd(query as CFDictionary, &item) == errSecSuccess)
            let stored = try #require(item as? [String: Any])
            #expect(
                ["labl", "acct", "svce", "pdmn", "agrp"].map { stored[$0] as? String } == [
                    "Mail", "ada", "imap", "ak", "apple",
                ])
            #expect(stored[kSecValueData as String] == nil)
            #expect(stored[kSecAttrCreationDate as String] is Date)

            #expect(try data(of: named + [kSecAttrService: "imap"]) == utf8("first"))
            #expect(probe(named + [kSecAttrAccount: "bo"]) == errSecItemNotFound)
        }
    }

    @Test("Changing a password's value keeps its other attributes", arguments: [false, true]) func change(isWordy: Bool)
        throws
    {
        try withAppleTestKeychain { _ in
            try store(saved)
            let changes: Entries = [kSecAttrLabel: "Mail", kSecAttrAccount: "ada", kSecValueData: utf8("second")]
            let query = isWordy ? named + [kSecValueData: utf8("first")] : named
            #expect(update(query, isWordy ? changes + named : changes) == errSecSuccess)
            #expect(try data(of: named) == utf8("second"))
            #expect(try attributes(of: named)[kSecAttrService] as? String == "imap")
        }
    }

    @Test("Passwords are removed with and without search options") func removeWithAndWithoutSearchOptions() throws {
        try withAppleTestKeychain { _ in
            try store(saved + [kSecAttrAccount: "bo"])
            for options: Entries in [[:], [kSecMatchCaseInsensitive: true], [kSecMatchLimit: kSecMatchLimitAll]] {
                try store(saved)
                try store(saved + [kSecAttrService: "smtp"])
                #expect(delete(named + options) == errSecSuccess)
                #expect(delete(named + options) == errSecItemNotFound)
                #expect(probe(password("bo")) == errSecSuccess)
            }
        }
    }

    @Test("A key-value wrapper sets, reads, changes and removes an entry", arguments: [nil, "team.shared"])
    func keyValueWrapper(group: String?) throws {
        try withAppleTestKeychain(accessGroups: ["app", "team.shared"]) { _ in
            var query = entry("token")
            query[kSecAttrAccessGroup] = group
            try store(query + [kSecValueData: utf8("one")])
            #expect(add(query + [kSecValueData: utf8("two")]) == errSecDuplicateItem)
            #expect(try data(of: query + [kSecMatchLimit: kSecMatchLimitOne]) == utf8("one"))
            #expect(update(query, [kSecValueData: utf8("two"), kSecAttrService: "wrapper"]) == errSecSuccess)
            #expect(try data(of: query) == utf8("two"))
            #expect(try count(query) == 1)
            #expect(delete(query) == errSecSuccess)
            #expect(probe(query) == errSecItemNotFound)
        }
    }

    @Test("Programs share an item through an access group, and see no other") func sharing() throws {
        try withAppleTestKeychain(accessGroups: ["app", "shared"]) { test in
            let shared = entry("token") + [kSecAttrAccessGroup: "shared"]
            try store(shared + [kSecValueData: utf8("ours")])
            try store(entry("own"))
            try AppleKeychain.using(test.reopen(), accessGroups: ["widget", "shared"]) { () throws in
                #expect(try data(of: shared) == utf8("ours"))
                #expect(probe(entry("own")) == errSecItemNotFound)
            }
            try AppleKeychain.using(test.keychain, accessGroups: ["stranger"]) {
                #expect(probe(entry("token")) == errSecItemNotFound)
                #expect([probe(shared), add(shared), delete(shared)].allSatisfy { $0 == errSecMissingEntitlement })
            }
        }
    }

    @Test("Each of the five classes of item is stored and found by itself") func fiveClasses() throws {
        try withAppleTestKeychain { _ in
            let credentials = try Credentials()
            try store(password("ada"))
            try store([kSecClass: kSecClassInternetPassword, kSecAttrServer: "example.com", kSecAttrAccount: "ada"])
            try store([kSecClass: kSecClassCertificate, kSecValueRef: credentials.certificate])
            #expect(probe([kSecClass: kSecClassIdentity]) == errSecItemNotFound)
            try store([kSecClass: kSecClassKey, kSecValueRef: credentials.key])
            for name in ["genp", "inet", "cert", "keys", "idnt"] { #expect(try count([kSecClass: name]) == 1) }

            let identity: SecIdentity = try find([kSecClass: kSecClassIdentity, kSecReturnRef: true])
            var certificate: SecCertificate?
            var key: SecKey?
            #expect(SecIdentityCopyCertificate(identity, &certificate) == errSecSuccess)
            #expect(SecIdentityCopyPrivateKey(identity, &key) == errSecSuccess)
            #expect(certificate == credentials.certificate)
            let signature = try #require(key).signed()
            #expect(SecCertificateCopyKey(credentials.certificate)?.accepts(signature) == true)
        }
    }

    @Test("A guarded password is read only with the user's consent") func guardedByTheUser() throws {
        try withAppleTestKeychain { test in
            let access = try control(.userPresence, kSecAttrAccessibleWhenPasscodeSetThisDeviceOnly)
            let item = named + [kSecValueData: utf8("guarded"), kSecAttrAccessControl: access]
            #expect(add(item + [kSecAttrAccessible: kSecAttrAccessibleWhenPasscodeSetThisDeviceOnly]) == errSecParam)
            try store(item)
            #expect(test.presence.requests.isEmpty)

            #expect(try data(of: named + [kSecUseOperationPrompt: "Open the mail"]) == utf8("guarded"))
            #expect(try data(of: named) == utf8("guarded"))
            #expect(test.presence.requests.map(\.reason) == ["Open the mail", nil])

            for (answer, status) in [(ScriptedPresence.Answer.cancel, errSecUserCanceled), (.fail, errSecAuthFailed)] {
                test.presence.answer = answer
                var result: CFTypeRef?
                #expect(SecItemCopyMatching((named + [kSecReturnData: true]) as CFDictionary, &result) == status)
                #expect(result == nil)
            }
            test.presence.answer = .approve
            #expect(try data(of: named) == utf8("guarded"))
        }
    }
}
