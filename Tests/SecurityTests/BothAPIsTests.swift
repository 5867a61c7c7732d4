import Foundation
import Harness
import Keyhold
import KeyholdSecurity
import KeyholdTesting
import TestSupport
import Testing

@Suite(.alsoThroughDaemon) struct BothAPIsTests {
    @Test("A password that either API stores is read by the other") func passwordsCrossBothWays() throws {
        try withAppleTestKeychain { _ in
            let typed = try AppleKeychain.current
            try typed.add(
                InternetPassword(url: #require(URL(string: "https://ada@example.com:8443/mail")), value: "typed"))
            let site: Entries = [
                kSecClass: kSecClassInternetPassword, kSecAttrProtocol: kSecAttrProtocolHTTPS, kSecAttrPort: "8443",
            ]
            #expect(try data(of: site + [kSecAttrPath: "/mail", kSecAttrAccount: utf8("ada")]) == utf8("typed"))
            try check(
                update(
                    site,
                    [
                        kSecAttrAuthenticationType: kSecAttrAuthenticationTypeHTTPBasic,
                        kSecAttrProtocol: kSecAttrProtocolSSH,
                    ]))
            #expect(try typed.first(.internetPasswords.scheme("ssh").authenticationType("basic"))?.value == "typed")
            #expect(try attributes(of: [kSecClass: kSecClassInternetPassword])[kSecAttrProtocol] as? String == "ssh ")

            try store(password("") + [kSecAttrAccount: utf8("bo"), kSecValueData: utf8("apple"), kSecAttrCreator: 7])
            #expect(try typed.first(.genericPasswords.account("bo").creator(7))?.value == "apple")
            try typed.update(.genericPasswords.account("bo")) { $0.comment = "seen" }
            #expect(
                try attributes(of: password("bo") + [kSecAttrComment: "seen"])[kSecAttrAccount] as? Data == utf8("bo"))
        }
    }

    @Test("Keys and certificates that either API stores are used by the other") func keysAndCertificatesCrossBothWays()
        throws
    {
        try withAppleTestKeychain { _ in
            let typed = try AppleKeychain.current
            let made = try typed.createKey(named: "release", options: KeyOptions(tag: "typed"))
            try made.publicKey.verify(key([kSecAttrApplicationTag: "typed"]).signed(), for: message)

            let apple = try enclaveKey(tag: "apple", [kSecAttrApplicationLabel: "mine", kSecAttrLabel: "Device"])
            let found = try #require(
                try typed.first(.privateKeys.tag("apple").applicationLabel("mine").label("Device")))
            #expect(found.location == .token)
            #expect(try apple.half.accepts(found.sign(message)))

            try store([kSecClass: kSecClassKey, kSecAttrApplicationTag: "aes", kSecValueData: message])
            #expect(
                add([kSecClass: kSecClassKey, kSecAttrApplicationTag: "aes", kSecValueData: message])
                    == errSecDuplicateItem)
            try check(update([kSecClass: kSecClassKey, kSecAttrApplicationTag: "aes"], [kSecValueData: utf8("new")]))
            #expect(try typed.first(.secretKeys.tag("aes"))?.value == "new")
            let symmetric = try typed.add(SecretKey())
            #expect(
                try data(of: [kSecClass: kSecClassKey, kSecAttrKeyType: kSecAttrKeyTypeAES, kSecAttrKeySizeInBits: 256])
                    == symmetric.value.revealData())

            let credentials = try Credentials()
            try typed.add(Identity(importing: credentials.pkcs12, passphrase: .value("quince")))
            #expect(
                try data(of: [kSecClass: kSecClassIdentity]) == SecCertificateCopyData(credentials.certificate) as Data)
            try store([kSecValueRef: Credentials(subject: "/CN=second").certificate])
            #expect(try typed.first(.certificates.label("second"))?.subjectName == "CN=second")
        }
    }

    @Test(
        "Deleting whole classes spares adopted keys and other groups", .directOnly(because: "adopting is maintenance"))
    func deletingWholeClassesSparesAdoptedKeysAndOtherGroups() throws {
        try withAppleTestKeychain { test in
            let module =
                ProcessInfo.processInfo.environment["KEYHOLD_SOFTHSM_MODULE"] ?? "/usr/lib/softhsm/libsofthsm2.so"
            let arguments =
                "--login --pin env:KEYHOLD_PIN --keypairgen --key-type EC:prime256v1 --label foreign --id 0f"
            try Program.run(
                ["pkcs11-tool", "--module", module] + arguments.components(separatedBy: " "),
                environment: test.environment)
            let adopted = try AppleKeychain.current.adoptKey(at: "pkcs11:object=foreign")
            let own = try enclaveKey(tag: "own")
            try Program.run([Program.keyhold, "key", "create", "release"], environment: test.environment)
            try test.keychain.add(GenericPassword(account: "outside", value: "kept"))
            try store(password("inside"))
            #expect(try count([kSecClass: kSecClassKey]) == 2)

            let statuses = ["idnt", "cert", "keys", "inet", "genp"].map {
                delete([kSecClass: $0, kSecAttrSynchronizable: kSecAttrSynchronizableAny])
            }
            #expect(statuses.map { $0 == errSecSuccess } == [false, false, true, false, true])
            #expect(try count([kSecClass: kSecClassKey]) == 0)
            #expect(osStatus { try own.signed() } == errSecItemNotFound)
            try adopted.publicKey.verify(
                test.keychain.adoptKey(at: "pkcs11:object=foreign").sign(message), for: message)
            let release = try #require(try test.keychain.first(.privateKeys.named("release")))
            try release.publicKey.verify(release.sign(message), for: message)
            let outside = try #require(try test.keychain.first(.genericPasswords)?.persistentReference)
            #expect(delete([kSecValuePersistentRef: outside.dataRepresentation]) == errSecItemNotFound)
        }
    }

    @Test("A program uses the default keychain") func aProgramUsesTheDefaultKeychain() throws {
        try withAppleTestKeychain { test in
            try store(password("ada") + [kSecValueData: utf8("plum")])
            try test.keychain.add(GenericPassword(account: "outside", value: "kept"))
            #expect(try test.launch("password", "ada") == "plum")
            #expect(try test.launch("password", "outside") == "\(errSecItemNotFound)")
            for choice in ["--name-group", "--install"] {
                #expect(try test.launch("password", choice, "outside") == "kept")
                #expect(try test.launch("password", choice, "ada") == "\(errSecItemNotFound)")
            }
            test.remove()
            #expect(try test.launch("password", "ada") == "\(errSecNotAvailable)")
        }
    }

    @Test("Each task has its own keychain") func eachTaskHasItsOwnKeychain() async throws {
        try await withThrowingTaskGroup(of: Void.self) { group in
            for name in ["one", "two"] {
                group.addTask {
                    try await withAppleTestKeychain { _ in
                        try store(password("same") + [kSecValueData: utf8(name)])
                        #expect(try await Task { try data(of: password("same")) }.value == utf8(name))
                        #expect(await Task.detached { probe(password("same")) }.value == errSecNotAvailable)
                    }
                }
            }
            try await group.waitForAll()
        }
    }
}
