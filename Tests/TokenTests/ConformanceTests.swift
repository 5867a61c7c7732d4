import Foundation
import Harness
import Keyhold
import KeyholdPKCS11
import TestSupport
import Testing
import TokenSupport

/// What a user of the program can count on, on each real module.
@Suite(.serialized, .blocking) struct ConformanceTests {
    typealias Kind = RealToken.Kind

    private func withKeychain(on module: RealModule, _ body: (Workspace, Device) throws -> Void) throws {
        let device = try Device(module)
        let user = try device.newUser()
        try user.run(keyhold: "init", "--token", device.uri)
        try body(user, device)
        try device.expectNoHarm()
    }

    /// A test cannot skip one of its arguments, so this one shows when the others leave some modules out.
    @Test("The modules that need namespaces are among those tried", .needsNamespaces)
    func theModulesThatNeedNamespacesAreAmongThoseTried() {
        #expect(RealModule.thatMakeKeys(on: .v54).contains(.openCryptoki))
    }

    @Test("A key and a password live their lives", arguments: RealModule.thatMakeKeys(on: .v43, .v52, .v54, .v57))
    func aKeyAndAPasswordLiveTheirLives(module: RealModule) throws {
        try withKeychain(on: module) { user, _ in
            #expect(try user.unlockKind() == (module == .plain(.tpm) || module.isCard ? "rsa" : "hmac"))
            let before = try user.tokenKeys()
            try user.run(keyhold: "key", "create", "release", "--type", module.usualKeyType)
            let made = try user.tokenKeys().filter { !before.contains($0) }
            #expect(made.count == 1 && made.allSatisfy { $0.sensitive && !$0.extractable })
            #expect(module.isCard || made.first?.label == "release")
            try user.signsCorrectly(with: "release", module.usualSigning)
            try user.keepsAPassword()
            try user.isRefused("key", "export", "release", with: .notExportable, saying: "never leave")

            try user.run(keyhold: "key", "delete", "release", "--yes")
            try user.run(keyhold: "secret", "delete", "db")
            try user.isRefused("sign", "--key", "release", with: .itemNotFound, saying: "release")
            try user.isRefused("secret", "get", "db", with: .itemNotFound, saying: "db")
            let after = try user.tokenKeys()
            // A card keeps a filler in the slot.
            #expect(module.isCard ? !after.contains(where: made.contains) : after == before)
        }
    }

    @Test("The unlock key is replaced, and a lost store comes back", arguments: RealModule.thatMakeKeys(on: .v54))
    func theUnlockKeyIsReplacedAndALostStoreComesBack(module: RealModule) throws {
        try withKeychain(on: module) { user, _ in
            try user.run(keyhold: "key", "create", "release", "--type", module.usualKeyType)
            try user.keepsAPassword()
            let keyID = { try user.run("grep keyID \"$KEYHOLD_HOME/settings.json\"") }
            let (former, findings) = try (keyID(), user.run(keyhold: "doctor"))
            try user.run(keyhold: "rekey", "--new-unlock-key", "--yes")
            #expect(try keyID() != former)
            try user.run(keyhold: "backup", "backup")
            try FileSystem.remove("\(user.home)/store.db")
            try user.run(keyhold: "restore", "backup", "--in-place")
            #expect(try user.run(keyhold: "secret", "get", "db") == "plum orchard")
            try user.signsCorrectly(with: "release", module.usualSigning)
            // The former unlock key must not be offered for adoption.
            #expect(try user.run(keyhold: "doctor") == findings)
        }
    }

    @Test("What a module cannot do is refused and leaves no key", arguments: RealModule.thatMakeKeys(on: .v43))
    func whatAModuleCannotDoIsRefusedAndLeavesNoKey(module: RealModule) throws {
        try withKeychain(on: module) { user, _ in
            var count = try user.tokenKeys().count
            if module == .plain(.softHSM) || module == .plain(.nss) || module.isCard {
                try user.run(keyhold: "key", "create", "agreeing", "--usage", "decrypt")
                try user.decryptsCorrectly(with: "agreeing")
                count += 1
            } else {
                try user.isRefused(
                    "key", "create", "agreeing", "--usage", "agree", with: .unsupported,
                    saying: module == .openCryptoki ? "p256" : "agree")
            }
            if module == .plain(.nss) || module == .openCryptoki {
                try user.isRefused(
                    "key", "create", "guarded", "--presence", "--type", module.usualKeyType, with: .unsupported,
                    saying: "does not enforce")
            } else if module.isCard && VirtualCard.hasOldModule {
                try user.isRefused("key", "create", "guarded", "--presence", with: .unsupported, saying: "too old")
            } else {
                try user.run(keyhold: "key", "create", "guarded", "--presence")
                try user.signsCorrectly(with: "guarded")
                count += 1
            }
            if module == .plain(.tpm) || module == .openCryptoki || module.isCard {
                try user.isRefused("key", "create", "large", "--type", "p521", with: .unsupported, saying: "p521")
            } else {
                try user.run(keyhold: "key", "create", "large", "--type", "p521")
                try user.signsCorrectly(with: "large", ["--algorithm", "ecdsaSignatureMessageX962SHA256"])
                count += 1
            }
            if module != .plain(.softHSM) && module != .plain(.p11Kit) {
                try user.isRefused(
                    "key", "create", "edwards", "--type", "ed25519", with: .unsupported, saying: "--exportable")
            }
            #expect(try user.tokenKeys().count == count)
        }
    }

    @Test("An RSA key signs and can unlock another keychain", arguments: RealModule.thatMakeKeys(on: .v52))
    func anRSAKeySignsAndCanUnlockAnotherKeychain(module: RealModule) throws {
        try withKeychain(on: module) { user, device in
            try user.run(keyhold: "key", "create", "tls", "--type", "rsa2048")
            try user.signsCorrectly(
                with: "tls", ["--algorithm", "rsaSignatureMessagePSSSHA256"],
                openSSL: ["-sigopt", "rsa_padding_mode:pss", "-sigopt", "rsa_pss_saltlen:digest"])

            // A card drops labels.
            let key = module.isCard ? keyURI(inSlot: 0x85) : "pkcs11:object=tls"
            let second = try device.newUser()
            try second.run(keyhold: "init", "--token", device.uri, "--unlock-key", key)
            #expect(try second.unlockKind() == "rsa")
            try second.keepsAPassword()
            try second.isRefused("key", "adopt", "mine", key, with: .notPermitted, saying: "reserved")
        }
    }

    @Test(
        "A passphrase stands in for an unlock key",
        arguments: RealModule.thatMakeKeys(on: .v57) + RealModule.thatOnlyUseKeys)
    func aPassphraseStandsInForAnUnlockKey(module: RealModule) throws {
        let device = try Device(module)
        let user = try device.newUser().withPassphrase()
        try user.run(keyhold: "init", "--token", device.uri, "--use-passphrase")
        #expect(try user.unlockKind() == "passphrase")
        if let card = device.card {
            #expect(try card.memory.keys == card.original.keys)
        } else {
            #expect(try user.tokenKeys().isEmpty)
        }
        try user.keepsAPassword()
        try user.write("wrong horse\n", to: "keyhold-passphrase")
        try user.isRefused("secret", "get", "db", with: .authenticationFailed, saying: "passphrase")
        try device.expectNoHarm()
    }

    @Test("OpenSC uses a card's keys and makes none", .needsNamespaces, arguments: [VirtualCard.Firmware.v43, .v57])
    func openSCUsesACardsKeysAndMakesNone(firmware: VirtualCard.Firmware) throws {
        let card = try VirtualCard(firmware, keys: ["9a,rsa,certificate", "9c,certificate", "9d,certificate"])
        let user = try Workspace(holding: card)
        try user.run(keyhold: "init", "--token", VirtualCard.openSCURI, "--unlock-key", keyURI(inSlot: 0x9A))
        try user.keepsAPassword()
        try user.run(keyhold: "key", "adopt", "release", keyURI(inSlot: 0x9C))
        try user.signsCorrectly(with: "release")
        try user.withReadOnlyHome.signsCorrectly(with: "release")
        try user.run(keyhold: "key", "adopt", "mail", keyURI(inSlot: 0x9D), "--usage", "decrypt")
        try user.decryptsCorrectly(with: "mail")
        try user.isRefused("key", "export", "release", with: .notExportable, saying: "never leave")
        try user.isRefused("key", "create", "new", with: .unsupported, saying: "adopt")
        try user.run(keyhold: "key", "delete", "release", "--yes")
        try card.expectNoHarm()
    }

    @Test("The token of opencryptoki is listed as software", .needsNamespaces)
    func openCryptokisTokenIsListedAsSoftware() throws {
        struct Token: Decodable { let protection: String }
        let device = try Device(.openCryptoki)
        let listing = try withExtendedLifetime(device) {
            try device.newUser().run(keyhold: "token", "list", device.uri, "--json")
        }
        #expect(try JSONDecoder().decode([Token].self, from: Data(listing.utf8)).map(\.protection) == ["software"])
    }

    @Test("A blank token is set up where there is one", arguments: Kind.allCases)
    func aBlankTokenIsSetUpWhereThereIsOne(kind: Kind) throws {
        let token = try RealToken(kind)
        defer { withExtendedLifetime(token) {} }
        let user = try Workspace(environment: token.environment, pin: token.pin)
        let officer = try user.write("officer-pin-1\n", to: "so.pin")
        try user.isRefused(
            "init", "--new-token", "--token", token.uri, "--so-pin-file", officer, with: .keychainExists,
            saying: "initialized already")
        var uri = try TokenURI(token.uri)
        uri[text: .token] = "second"
        guard kind == .softHSM || kind == .tpm else {
            return try user.isRefused(
                "init", "--new-token", "--token", uri.description, "--so-pin-file", officer, with: .tokenAbsent,
                saying: "no blank token")
        }
        try user.run(keyhold: "init", "--new-token", "--token", uri.description, "--so-pin-file", officer)
        try user.keepsAPassword()
    }

    @Test("Another token under the same label is refused", arguments: RealModule.thatMakeKeys(on: .v54))
    func anotherTokenUnderTheSameLabelIsRefused(module: RealModule) throws {
        try withKeychain(on: module) { user, device in
            try withKeychain(on: module) { _, impostor in
                var user = user
                user.environment.merge(impostor.environment) { $1 }
                user.launcher = impostor.launcher
                // NSS is found by its directory, not through the environment.
                if module == .plain(.nss), let old = device.token?.directory, let new = impostor.token?.directory {
                    for name in ["key4.db", "cert9.db"] {
                        try FileSystem.move("\(new.path)/\(name)", to: "\(old.path)/\(name)")
                    }
                }
                let store = try FileSystem.read("\(user.home)/store.db", limit: 1 << 24)
                let pinsSeen = impostor.card?.log.count(of: "PIN")
                let hasSerial = module == .plain(.softHSM) || module == .plain(.p11Kit)
                try user.isRefused(
                    "key", "create", "release", with: hasSerial ? .tokenAbsent : .wrongToken,
                    saying: hasSerial ? "serial=" : "unlock key")
                #expect(try FileSystem.read("\(user.home)/store.db", limit: 1 << 24) == store)
                #expect(impostor.card?.log.count(of: "PIN") == pinsSeen)
            }
        }
    }

    @Test("A key serves from a read-only home and through an abrupt exit", arguments: RealModule.thatMakeKeys(on: .v57))
    func aKeyServesFromAReadOnlyHomeAndThroughAnAbruptExit(module: RealModule) throws {
        try withKeychain(on: module) { user, _ in
            try user.run(keyhold: "key", "create", "release", "--type", module.usualKeyType)
            try user.keepsAPassword()
            for _ in 0..<3 {
                try Program.run(
                    user.launcher + ["\(Program.buildDirectory)/TokenLoad", "exit", "release"],
                    environment: user.environment
                )
            }
            let keys = try user.tokenKeys()
            let reader = user.withReadOnlyHome
            try reader.signsCorrectly(with: "release", module.usualSigning)
            #expect(try reader.run(keyhold: "secret", "get", "db") == "plum orchard")
            try reader.isRefused("key", "create", "another", with: .readOnly, saying: "read-only")
            #expect(try user.tokenKeys().count == keys.count)
        }
    }

    @Test("A private SoftHSM token on a read-only home is refused with its cause")
    func aPrivateSoftHSMTokenOnAReadOnlyHomeIsRefusedWithItsCause() throws {
        let user = try Workspace(environment: [:], pin: "plum-orchard-41")
        try user.run(keyhold: "init")
        try user.withReadOnlyHome.isRefused("key", "list", with: .readOnly, saying: "every login")
    }
}
