import Foundation
import Harness
import Keyhold
import KeyholdSecurity
import KeyholdTesting
import Testing

@Suite(.alsoThroughDaemon) struct SecItemTests {
    let passwords: Entries = [kSecClass: kSecClassGenericPassword]

    @Test("Results take the shape that was asked for") func resultsTakeTheShapeThatWasAskedFor() throws {
        try withAppleTestKeychain { _ in
            for name in ["a", "b", "c"] { try store(password(name) + [kSecValueData: utf8(name)]) }
            var result: CFTypeRef? = NSNull()
            #expect(SecItemCopyMatching((passwords + [kSecReturnRef: true]) as CFDictionary, &result) == errSecSuccess)
            #expect(result == nil)
            #expect(try find(passwords + [kSecReturnData: 1, kSecMatchLimit: 2]) == [utf8("a"), utf8("b")])
            #expect(try find(password("c") + [kSecReturnData: true, kSecMatchLimit: kSecMatchLimitAll]) == [utf8("c")])
            let parts: [String: Data] = try find(password("b") + [kSecReturnData: true, kSecReturnPersistentRef: true])
            #expect(parts.keys.sorted() == ["v_Data", "v_PersistentRef"])

            let reference: Entries = [kSecValuePersistentRef: try #require(parts["v_PersistentRef"])]
            try check(update(reference, [kSecAttrAccount: "renamed"]))
            #expect(try data(of: reference + passwords) == utf8("b"))
            #expect(probe(reference + [kSecAttrAccount: "renamed"]) == errSecParam)
            #expect(
                [delete(reference), probe(reference), update(reference, [:])] == [
                    0, errSecItemNotFound, errSecItemNotFound,
                ])
        }
    }

    @Test("Attributes come back in the type that was stored") func attributesComeBackInTheTypeThatWasStored() throws {
        try withAppleTestKeychain { _ in
            let binary = Data([0xff, 0, 0xfe])
            try store(
                password("ada") + [
                    kSecAttrService: binary, kSecAttrGeneric: "text", kSecAttrType: "note", kSecAttrIsInvisible: true,
                ])
            #expect(probe(passwords + [kSecAttrService: Data([0xfe, 0, 0xff])]) == errSecItemNotFound)
            var found = try attributes(of: passwords + [kSecAttrGeneric: utf8("text"), kSecAttrService: binary])
            #expect(
                [kSecAttrAccount, kSecAttrGeneric, kSecAttrType].map { found[$0] as? String } == [
                    "ada", "text", "note",
                ])
            #expect(found[kSecAttrService] as? Data == binary)
            #expect(found[kSecAttrIsInvisible] as? Bool == true && found[kSecAttrSynchronizable] as? Int == 0)
            #expect(probe(found) == errSecSuccess)
            #expect(add(found) == errSecDuplicateItem)

            try check(update(passwords, [kSecAttrAccount: utf8("ada"), kSecAttrGeneric: binary]))
            found = try attributes(of: passwords)
            #expect([kSecAttrAccount, kSecAttrGeneric].map { found[$0] as? Data } == [utf8("ada"), binary])
            #expect(found[kSecAttrType] as? String == "note")
        }
    }

    @Test("An update changes all or nothing") func anUpdateChangesAllOrNothing() throws {
        try withAppleTestKeychain { _ in
            for name in ["a", "b"] { try store(password(name)) }
            #expect(update(passwords, [kSecAttrAccount: "same"]) == errSecDuplicateItem)
            #expect(probe(password("same")) == errSecItemNotFound)
            #expect(update(passwords, [kSecClass: kSecClassKey]) == errSecNoSuchAttr)
            #expect(update(passwords, [kSecReturnData: true]) == errSecParam)
            try check(update(passwords + [kSecReturnData: true], [kSecAttrLabel: "both"]))
            #expect(try count(passwords + [kSecAttrLabel: "both"]) == 2)
        }
    }

    @Test("Synchronizable items show only when they are asked for") func synchronizableItemsShowOnlyWhenAskedFor()
        throws
    {
        try withAppleTestKeychain { _ in
            try store(
                password("ada") + [
                    kSecAttrSynchronizable: true, kSecAttrAccessible: kSecAttrAccessibleWhenUnlockedThisDeviceOnly,
                ])
            #expect(delete(passwords) == errSecItemNotFound)
            try store(password("ada"))
            #expect(try count(passwords + [kSecAttrSynchronizable: kSecAttrSynchronizableAny]) == 2)
        }
    }

    @Test("A filter narrows a delete too") func aFilterNarrowsADeleteToo() throws {
        try withAppleTestKeychain { _ in
            let sites: Entries = [kSecClass: kSecClassInternetPassword]
            for host in ["notexample.com", "mail.example.com", "example.com"] {
                try store(sites + [kSecAttrServer: host, kSecValueData: utf8(host)])
            }
            let below = sites + [kSecMatchHostOrSubdomainOfHost: "example.com"]
            #expect(try data(of: below) == utf8("mail.example.com"))
            try check(delete(below))
            #expect(
                try find(sites + [kSecReturnData: true, kSecMatchLimit: kSecMatchLimitAll]) == [utf8("notexample.com")])
        }
    }

    @Test("Bad requests get a status and change nothing") func badRequestsGetAStatusAndChangeNothing() throws {
        try withAppleTestKeychain { _ in
            try store(password("kept"))
            let rows: [(Entries, OSStatus)] = [
                (["colour": "red"], errSecNoSuchAttr), ([kSecAttrServer: "x"], errSecNoSuchAttr),
                (["r_Everything": true], errSecParam), ([kSecClass: "note"], errSecNoSuchClass),
                ([kSecClass: 3], errSecParam), ([kSecValueData: "text"], errSecParam),
                ([kSecAttrAccount: 7], errSecParam), ([kSecAttrAccount: String?.none as Any], errSecParam),
                ([kSecAttrAccessible: "sometimes"], errSecParam), ([kSecAttrAccessControl: "ak"], errSecParam),
                ([kSecAttrCreator: 1.5], errSecParam), ([kSecMatchLimit: 0], errSecParam),
                ([kSecReturnData: "yes"], errSecParam), ([kSecValueRef: message], errSecParam),
                ([kSecValuePersistentRef: message], errSecParam), ([kSecUseAuthenticationContext: 1], errSecParam),
                ([kSecAttrAccessGroup: "default"], errSecMissingEntitlement),
            ]
            for (entries, status) in rows {
                let request = passwords + entries
                #expect(
                    [add(request), probe(request), update(request, [kSecAttrLabel: "x"]), delete(request)] == [
                        status, status, status, status,
                    ], "\(entries)")
            }
            #expect([add([:]), probe([:]), delete([:])] == [errSecParam, errSecParam, errSecParam])
            #expect(SecItemDelete([1: 2] as CFDictionary) == errSecParam)
            #expect(delete(passwords + [kSecMatchPolicy: 1]) == errSecUnimplemented)
            #expect(KeyholdCopyLastError()?.localizedDescription.contains("m_Policy") == true)
            #expect(add(password("long") + [kSecAttrLabel: Data(count: 1 << 17)]) == errSecParam)
            #expect(try count(passwords) == 1)
            #expect(SecCopyErrorMessageString(errSecItemNotFound, nil) as String? == "No item matches.")
        }
    }

    @Test("Any value under any key gets a status") func anyValueUnderAnyKeyGetsAStatus() throws {
        let names =
            "agrp pdmn accc sync labl cdat acct crtr invi port ptcl ctyp cenc subj kcls type bsiz esiz klbl atag tkid perm sign extr m_Limit m_Issuers m_ValidOnDate v_Data v_Ref v_PersistentRef u_AuthUI u_OpPrompt private"
        let values: [Any] = [
            NSNull(), "", "-1", Int.min, UInt64.max, Double.nan, Double.infinity, true, Data(), [1], ["a": 1],
            Date(timeIntervalSince1970: .infinity), NSObject(), 1..<2,
        ]
        try withAppleTestKeychain { _ in
            for name in names.split(separator: " ") {
                for value in values {
                    let entry: Entries = [NSString(string: String(name)): value]
                    for itemClass in ["inet", "keys", "idnt"] { #expect(probe([kSecClass: itemClass] + entry) < 0) }
                    #expect(add([kSecClass: kSecClassCertificate] + entry) < 0)
                    #expect(SecKeyCreateRandomKey((rsa(7) + entry) as CFDictionary, nil) == nil)
                }
            }
        }
    }

    @Test("A PKCS#12 file gives an identity and its certificate") func identitiesAndCertificates() throws {
        try withAppleTestKeychain { _ in
            let credentials = try Credentials()
            var items: CFArray?
            #expect(
                SecPKCS12Import(
                    credentials.pkcs12 as CFData, [kSecImportExportPassphrase: "pear"] as CFDictionary, &items)
                    == errSecAuthFailed)
            #expect(SecPKCS12Import(message as CFData, [:], &items) == errSecDecode)
            try check(
                SecPKCS12Import(
                    credentials.pkcs12 as CFData, [kSecImportExportPassphrase: "quince"] as CFDictionary, &items))
            let identity = try #require(
                (items as? [[String: Any]])?.first?[kSecImportItemIdentity as String] as? SecIdentity)
            #expect(identity == SecIdentityCreate(nil, credentials.certificate, credentials.key))
            #expect(try SecIdentityCreate(nil, credentials.certificate, generate(curve())) == nil)

            var result: CFTypeRef?
            let item: Entries = [kSecValueRef: identity, kSecAttrApplicationTag: "tls", kSecReturnPersistentRef: true]
            try check(SecItemAdd(item as CFDictionary, &result))
            #expect(add(item) == errSecDuplicateItem)
            let loaded: CFTypeRef = try find(
                [kSecValuePersistentRef: #require(result), kSecReturnRef: true], as: SecIdentity.self)
            #expect(CFGetTypeID(loaded) == SecIdentityGetTypeID() && CFEqual(loaded, identity))

            let identities: Entries = [kSecClass: kSecClassIdentity]
            try check(
                update(
                    identities + [kSecAttrApplicationTag: "tls"], [kSecAttrApplicationTag: "web", kSecAttrLabel: "Web"])
            )
            #expect(try key([kSecAttrApplicationTag: "web"]) == credentials.key)
            let issuer = try #require(SecCertificateCopyNormalizedIssuerSequence(credentials.certificate))
            let filters: [(Entries, Int)] = [
                ([kSecMatchIssuers: [issuer]], 1), ([kSecMatchIssuers: [message]], 0),
                ([kSecMatchValidOnDate: kCFNull], 1),
                ([kSecMatchValidOnDate: Date.distantFuture], 0), ([kSecMatchSubjectContains: "Orchard"], 1),
                ([kSecAttrLabel: "Web"], 1),
                (
                    [
                        kSecAttrSerialNumber: try #require(
                            SecCertificateCopySerialNumberData(credentials.certificate, nil))
                    ], 1
                ),
            ]
            for (filter, expected) in filters {
                #expect(
                    try [count(identities + filter), count([kSecClass: kSecClassCertificate] + filter)] == [
                        expected, expected,
                    ])
            }
            #expect(probe(identities + [kSecAttrApplicationTag: "tls"]) == errSecItemNotFound)
            try check(delete([kSecValueRef: identity]))
            #expect(try [count([kSecClass: kSecClassKey]), count([kSecClass: kSecClassCertificate])] == [0, 0])
        }
    }

    @Test(
        "A certificate gives its common name and a summary of its subject",
        arguments: [("/O=Orchard/CN=gate", "gate", "gate"), ("/O=a,CN=b", "a,CN=b", nil)])
    func namesOfACertificate(subject: String, summary: String, commonName: String?) throws {
        let certificate = try Credentials(subject: subject).certificate
        var name: CFString?
        #expect(SecCertificateCopyCommonName(certificate, &name) == errSecSuccess)
        #expect(name as String? == commonName)
        #expect(SecCertificateCopySubjectSummary(certificate) as String? == summary)
        #expect(SecCertificateCreateWithData(nil, message as CFData) == nil)
    }
}
