import Foundation
import Harness
import Keyhold
import KeyholdSecurity
import KeyholdTesting
import Testing

@Suite(.alsoThroughDaemon) struct AppleProtectionTests {
    @Test("What cannot be enforced is refused") func whatCannotBeEnforcedIsRefused() throws {
        try withAppleTestKeychain { test in
            for flags: SecAccessControlCreateFlags in [
                [.userPresence, .devicePasscode], [.biometryAny, .biometryCurrentSet], [.or, .and], .init(rawValue: 4),
            ] {
                #expect(osStatus { try control(flags) } == errSecParam)
            }
            for flags: SecAccessControlCreateFlags in [
                .biometryAny, .companion, [.biometryAny, .and, .devicePasscode], [.biometryAny, .or, .companion],
            ] {
                #expect(try add(password("ada") + [kSecAttrAccessControl: control(flags)]) == errSecUnimplemented)
                #expect(osStatus { try enclaveKey(tag: "device", flags: flags) } == errSecUnimplemented)
                #expect(throws: KeychainError.self) {
                    try SecureEnclave.P256.Signing.PrivateKey(accessControl: control(flags))
                }
            }
            let refused: [Entries] = [
                [kSecAttrIsExtractable: false, kSecAttrIsPermanent: true],
                [kSecAttrAccessControl: try control(.userPresence)],
                [kSecAttrTokenID: kSecAttrTokenIDSecureEnclave, kSecAttrIsExtractable: true],
            ]
            for entries in refused { #expect(osStatus { try generate(curve() + entries) } == errSecUnimplemented) }
            #expect(
                try add([kSecValueRef: generate(curve()), kSecAttrTokenID: kSecAttrTokenIDSecureEnclave]) == errSecParam
            )
            #expect(
                try add(
                    password("ada") + [kSecAttrSynchronizable: true, kSecAttrAccessControl: control(.userPresence)])
                    == errSecParam)
            let badHalf: Entries = [kSecAttrIsPermanent: true, kSecAttrAccessGroup: "elsewhere"]
            for place: Entries in [[kSecAttrIsPermanent: true], [kSecAttrTokenID: kSecAttrTokenIDSecureEnclave]] {
                #expect(
                    osStatus { try generate(curve() + place + [kSecPublicKeyAttrs: badHalf]) }
                        == errSecMissingEntitlement)
            }
            #expect(try test.keychain.count(.privateKeys) + test.keychain.count(.genericPasswords) == 0)
        }
    }

    @Test("A guarded password stays guarded") func aGuardedPasswordStaysGuarded() throws {
        try withAppleTestKeychain { test in
            let guarded = password("guarded")
            try store(
                guarded + [
                    kSecValueData: message, kSecAttrAccessControl: control([.biometryAny, .or, .devicePasscode]),
                ])
            try store(password("plain"))
            let silent = LAContext()
            silent.interactionNotAllowed = true
            for option: Entries in [
                [kSecUseAuthenticationUI: kSecUseAuthenticationUIFail], [kSecUseAuthenticationContext: silent],
            ] {
                #expect(probe(guarded + option) == errSecInteractionNotAllowed)
                #expect(probe(guarded + option + [kSecReturnData: true]) == errSecInteractionNotAllowed)
            }
            let skipping: Entries = [
                kSecClass: kSecClassGenericPassword, kSecUseAuthenticationUI: kSecUseAuthenticationUISkip,
            ]
            #expect(try count(skipping) == 1)
            #expect(delete(skipping) == errSecParam)
            #expect(try count(guarded) == 1)
            #expect(test.presence.requests.isEmpty)

            try check(update(guarded, [kSecAttrAccessible: kSecAttrAccessibleAfterFirstUnlock]))
            test.presence.answer = .cancel
            #expect(probe(guarded + [kSecReturnData: true]) == errSecUserCanceled)
            #expect(try update(guarded, [kSecAttrAccessControl: control([])]) == errSecUserCanceled)
            #expect(delete(guarded) == errSecSuccess)
        }
    }

    @Test("An item with an application password is read only with that password") func applicationPasswords() throws {
        try withAppleTestKeychain { _ in
            let right: Entries = [kSecUseAuthenticationContext: context(password: "plum")]
            let item =
                try password("ada") + [kSecValueData: message, kSecAttrAccessControl: control(.applicationPassword)]
            #expect(add(item) == errSecAuthFailed)
            try store(item + right)
            #expect(try data(of: item + right) == message)
            #expect(
                probe(item + [kSecReturnData: true, kSecUseAuthenticationContext: context(password: "pear")])
                    == errSecAuthFailed)

            _ = try enclaveKey(tag: "device", flags: .applicationPassword, right)
            let late = LAContext()
            let found = try key([kSecUseAuthenticationContext: late])
            #expect(osStatus { try found.signed() } == errSecAuthFailed)
            late.setCredential(utf8("plum"), type: .applicationPassword)
            #expect(try found.half.accepts(found.signed()))
            late.invalidate()
            #expect(osStatus { try found.signed() } == errSecAuthFailed)
        }
    }

    @Test("A locked item is not reported as absent") func lockedIsNotAbsent() throws {
        try withAppleTestKeychain { test in
            try store(password("locked"))
            try store(password("open") + [kSecAttrAccessible: kSecAttrAccessibleAfterFirstUnlock])
            test.keychain.lock()
            #expect(
                [probe(password("locked")), probe(password("open"))] == [errSecInteractionNotAllowed, errSecSuccess])
        }
    }

    @Test("A denied use is enforced", arguments: [false, true]) func aDeniedUseIsEnforced(onToken: Bool) throws {
        try withAppleTestKeychain { _ in
            let denied: Entries = [kSecAttrCanSign: false, kSecAttrCanWrap: true, kSecAttrIsPermanent: true]
            let made = try onToken ? enclaveKey(tag: "k", denied) : generate(curve() + [kSecPrivateKeyAttrs: denied])
            for key in try [made, key([kSecAttrCanSign: false, kSecAttrCanWrap: true])] {
                #expect(osStatus { try key.signed() } == errSecParam)
                #expect(SecKeyIsAlgorithmSupported(key, .keyExchange, .ecdhKeyExchangeStandard))
            }
            #expect(update([kSecClass: kSecClassKey], [kSecAttrCanSign: true]) == errSecParam)
            #expect(delete([kSecClass: kSecClassKey, kSecAttrCanSign: true]) == errSecItemNotFound)
        }
    }
}
