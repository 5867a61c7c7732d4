import Foundation
import Harness
import Keyhold
import TestSupport
import Testing
import TokenSupport

/// Which slots of a YubiKey are written, and which keys are trusted to unlock a keychain.
@Suite(.needsNamespaces, .blocking) struct CardSlotTests {
    @Test("Only slots that are proved empty are written", arguments: VirtualCard.Firmware.allCases)
    func onlySlotsThatAreProvedEmptyAreWritten(firmware: VirtualCard.Firmware) throws {
        let card = try VirtualCard(firmware, keys: VirtualCard.usualKeys + ["85,rsa,imported", "9d,imported"])
        let user = try Workspace(holding: card)
        try user.isRefused("init", "--token", "yubikey", "--piv-slot", "82", with: .duplicateItem, saying: "82")
        try user.run(keyhold: "init", "--token", "yubikey")
        try user.run(keyhold: "key", "create", "release")
        for slot in ["9a", "9d", "83", "84", "85", "86"] {
            try user.isRefused("key", "create", "other", "--piv-slot", slot, with: .duplicateItem, saying: slot)
        }
        try user.isRefused("key", "create", "other", "--piv-slot", "f9", with: .notPermitted, saying: "f9")
        #expect(try card.filledSlots == ["84", "86"])
        #expect(card.log.count(of: "OVERWROTE") == 0)
        try card.expectNoHarm()
    }

    @Test("An error is not taken for an empty slot", arguments: [VirtualCard.Firmware.v52, .v54])
    func anErrorIsNotTakenForAnEmptySlot(firmware: VirtualCard.Firmware) throws {
        let card = try VirtualCard(firmware, keys: ["82,certificate"])
        try card.failQuestions(about: "82")
        let user = try Workspace.withKeychain(on: card)
        #expect(try user.attempt(keyhold: ["key", "create", "release", "--piv-slot", "82"]).status != 0)
        #expect(try card.filledSlots == ["83"])
        try card.expectNoHarm()
    }

    @Test("A deleted key is overwritten and its slot is used again")
    func aDeletedKeyIsOverwrittenAndItsSlotIsUsedAgain() throws {
        let card = try VirtualCard(.v52)
        let user = try Workspace.withKeychain(on: card)
        try user.run(keyhold: "key", "create", "first")
        let first = try #require(try card.memory.keys["85"])
        try user.run(keyhold: "key", "delete", "first", "--yes")
        #expect(try !card.memory.keys.values.contains(first))
        try user.run(keyhold: "key", "create", "second")
        try user.signsCorrectly(with: "second")
        #expect(try card.filledSlots == ["84", "85"])
        try card.expectNoHarm()
    }

    @Test("Keys that are made at once get slots of their own") func keysThatAreMadeAtOnceGetSlotsOfTheirOwn() throws {
        let card = try VirtualCard()
        // Two keychains share no lock but the card's.
        let users = [try Workspace.withKeychain(on: card), try Workspace.withKeychain(on: card)]
        let rounds = [[users[0], users[0]], users, [users[1], users[1]], users]
        for (round, makers) in rounds.enumerated() {
            try atOnce(
                makers.enumerated().map { side, user in
                    { @Sendable in
                        try Program.run(
                            user.launcher + [Program.keyhold, "key", "create", "key-\(round)-\(side)"],
                            environment: user.environment)
                    }
                })
            for (side, user) in makers.enumerated() { try user.signsCorrectly(with: "key-\(round)-\(side)") }
        }
        #expect(try card.filledSlots.count == 10)
        #expect(card.log.count(of: "OVERWROTE") == 0)
        try card.expectNoHarm()
    }

    @Test("Another keychain cannot adopt or destroy an unlock key", arguments: [VirtualCard.Firmware.v43, .v54])
    func anotherKeychainCannotAdoptOrDestroyAnUnlockKey(firmware: VirtualCard.Firmware) throws {
        let card = try VirtualCard(firmware, keys: ["9a,rsa,certificate"])
        let first = try Workspace.withKeychain(on: card)
        try first.keepsAPassword()
        #expect(try card.pivTool("--action", "read-certificate", "--slot", "82").contains("BEGIN CERTIFICATE"))
        let second = try Workspace.withKeychain(on: card)
        try second.isRefused("key", "adopt", "theirs", keyURI(inSlot: 0x82), with: .notPermitted, saying: "reserved")
        let advice = try second.attempt(keyhold: ["doctor"])
        #expect(!(advice.text + advice.errors).contains("id=%05"))

        // An RSA key with no mark may be the unlock key of a keychain that an earlier release made.
        try second.run(keyhold: "key", "adopt", "owners", keyURI(inSlot: 0x9A))
        try second.isRefused("key", "delete", "owners", "--destroy", "--yes", with: .notPermitted, saying: "unlock")
        #expect(try first.run(keyhold: "secret", "get", "db") == "plum orchard")
        try card.expectNoHarm()
    }

    @Test("A card that cannot be asked is never written")
    func aCardThatCannotBeAskedIsNeverWritten() throws {
        let (card, local) = (try VirtualCard(.v52), try VirtualCard(.v52, keys: []))
        var user = try Workspace.withKeychain(on: card)
        try user.run(keyhold: "key", "create", "release")
        try user.openSSL("genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256", "-out", "own.pem")
        try card.pivTool("--action", "import-key", "--slot", "85", "--input", "\(user.directory.path)/own.pem")
        let before = try card.memory

        // The card in the local reader, which has the same name, must not answer for the forwarded one.
        let client = try SystemLibrary.path(of: "pkcs11/p11-kit-client.so", fromPackage: "p11-kit-modules")
        try Program.run(["sed", "-i", "s|module-path=[^\"&]*|module-path=\(client)|", "\(user.home)/settings.json"])
        user.environment.merge(local.environment) { $1 }
        user.environment["P11_KIT_SERVER_ADDRESS"] = try card.forward()
        try user.isRefused("key", "delete", "release", "--yes", with: .notPermitted, saying: "readers")
        try user.isRefused("key", "create", "other", with: .notPermitted, saying: "readers")
        #expect(try user.run(keyhold: "key", "list").contains("release"))
        #expect(try card.memory.losses(since: before) == [])
    }

    @Test("A key that the module cannot see is not called destroyed")
    func aKeyThatTheModuleCannotSeeIsNotCalledDestroyed() throws {
        let card = try VirtualCard(.v52)
        let user = try Workspace.withKeychain(on: card)
        try user.openSSL(
            "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-keyout", "key.pem", "-subj", "/CN=a", "-out", "a.pem")
        try user.run(keyhold: "key", "import", "release", "key.pem", "--to-token")
        let key = try #require(try card.memory.keys["85"])
        try card.pivTool("--action", "delete-certificate", "--slot", "85")
        try user.isRefused("key", "delete", "release", "--yes", with: .notPermitted, saying: "no certificate")
        try card.pivTool("--action", "import-certificate", "--slot", "85", "--input", "\(user.directory.path)/a.pem")
        try user.run(keyhold: "key", "delete", "release", "--yes")
        #expect(try !card.memory.keys.values.contains(key))
        try card.expectNoHarm()
    }

    @Test("A key of one keychain unlocks another only once it is marked", arguments: [false, true])
    func aKeyOfOneKeychainUnlocksAnotherOnlyOnceMarked(keepsManagementKey: Bool) throws {
        let card = try VirtualCard(options: keepsManagementKey ? ["--protect-management-key"] : [])
        let (owner, uri) = (try Workspace.withKeychain(on: card), keyURI(inSlot: 0x85))
        try owner.run(keyhold: "key", "create", "shared", "--type", "rsa2048")
        var borrower = try Workspace(holding: card)
        borrower.environment["CREDENTIALS_DIRECTORY"] = nil
        if !keepsManagementKey {
            for token in ["yubikey", VirtualCard.openSCURI] {
                #expect(try borrower.attempt(keyhold: ["init", "--token", token, "--unlock-key", uri]).status != 0)
            }
            try borrower.isRefused(
                "init", "--token", "yubikey", "--unlock-key", uri, with: .missingPIN, saying: "management key")
            borrower = try Workspace(holding: card)
        }
        try borrower.run(keyhold: "init", "--token", "yubikey", "--unlock-key", uri)
        try owner.isRefused("key", "delete", "shared", "--yes", with: .notPermitted, saying: "reserved")
        try borrower.keepsAPassword()
        try card.expectNoHarm()
    }

    @Test("An owner's unlock key keeps a certificate that cannot be read", arguments: [false, true])
    func anOwnersUnlockKeyKeepsACertificateThatCannotBeRead(givesManagementKey: Bool)
        throws
    {
        let card = try VirtualCard(keys: ["82,rsa"])
        var user = try Workspace(holding: card)
        if !givesManagementKey { user.environment["CREDENTIALS_DIRECTORY"] = nil }
        let object = "\(user.directory.path)/\(try user.write("700401020304710101fe00", to: "object"))"
        try card.pivTool("--action", "write-object", "--id", "0x5fc10d", "--input", object)
        let before = try card.memory
        try user.run(keyhold: "init", "--token", "yubikey", "--unlock-key", keyURI(inSlot: 0x82))
        try user.keepsAPassword()
        #expect(try card.memory.losses(since: before) == [])
    }

    @Test(
        "An unlock key must need the PIN and no touch", arguments: [VirtualCard.Firmware.v52, .v54],
        ["pin-never", "touch"])
    func anUnlockKeyMustNeedThePINAndNoTouch(firmware: VirtualCard.Firmware, policy: String) throws {
        let card = try VirtualCard(firmware, keys: ["82,rsa,certificate,\(policy)"])
        let user = try Workspace(holding: card)
        let attempt = try user.attempt(keyhold: ["init", "--token", "yubikey", "--unlock-key", keyURI(inSlot: 0x82)])
        #expect(
            attempt.status == 9 && attempt.errors.contains(policy == "touch" ? "touch" : "PIN"), "\(attempt.errors)")
        #expect(!FileSystem.exists("\(user.home)/settings.json"))
        try card.expectNoHarm()
    }

    @Test("OpenSC unlocks with the key management slot or says which slots work")
    func openSCUnlocksWithTheKeyManagementSlotOrSaysWhichSlotsWork() throws {
        let card = try VirtualCard(keys: ["9a,certificate", "9d,rsa,certificate"])
        let user = try Workspace(holding: card)
        let attempt = try user.attempt(keyhold: [
            "init", "--token", VirtualCard.openSCURI, "--unlock-key", keyURI(inSlot: 0x9D),
        ])
        if attempt.status == 0 {
            try user.keepsAPassword()
        } else {
            #expect(attempt.errors.contains("9a"), "\(attempt.errors)")
        }
        try card.expectNoHarm()
    }

    @Test("A keychain opens after the module is upgraded", arguments: [false, true])
    func aKeychainOpensAfterTheModuleIsUpgraded(madeByFirstRelease: Bool) throws {
        let card = try VirtualCard()
        var user = try Workspace(holding: card)
        let module = "\(user.directory.path)/libykcs11.so"
        func install(_ version: String) throws {
            let script = #"rm -f "$1"*; cp "$0" "$1.$2"; ln -s "libykcs11.so.$2" "$1.2"; ln -s libykcs11.so.2 "$1""#
            try Program.run(["sh", "-ec", script, VirtualCard.ykcs11(), module, version])
        }
        try install("2.2.0")
        user.environment["KEYHOLD_YUBIKEY_MODULE"] = nil
        try user.run(keyhold: "init", "--token", "pkcs11:?module-path=\(module)")
        try user.keepsAPassword()
        if madeByFirstRelease {
            // 1.0.0 followed the links.
            try Program.run(["sed", "-i", "s/libykcs11.so[.0-9]*/libykcs11.so.2.2.0/", "\(user.home)/settings.json"])
        }
        try install("2.3.1")
        #expect(try user.run(keyhold: "secret", "get", "db") == "plum orchard")
        try card.expectNoHarm()
    }
}
