import Foundation
import Harness
import Keyhold
import TestSupport
import Testing
import TokenSupport

/// What the owner of a YubiKey does with keys.
@Suite(.needsNamespaces, .blocking) struct CardKeyTests {
    @Test("A new user follows the YubiKey section of the docs, and can then sign")
    func aNewUserFollowsTheDocumentation() throws {
        let commands = try DocsPage("devices.md", section: "YubiKey").blocks("sh")[0]
        let card = try VirtualCard()
        var user = try Workspace(environment: card.environment, pin: VirtualCard.pin)
        user.launcher = Workspace.timeLimit
        try user.write(VirtualCard.managementKey + "\n", to: "management.key")
        try user.run(commands)
        try user.signsCorrectly(with: "release")
        try user.keepsAPassword()
        try card.expectNoHarm()
    }

    @Test("A key in the signature slot signs", arguments: [VirtualCard.Firmware.v43, .v54])
    func aKeyInTheSignatureSlotSigns(firmware: VirtualCard.Firmware) throws {
        let card = try VirtualCard(firmware, options: ["--strict"])
        let user = try Workspace.withKeychain(on: card)
        try user.run(keyhold: "key", "create", "release", "--piv-slot", "9c")
        try user.signsCorrectly(with: "release")
        try user.run(keyhold: "key", "delete", "release", "--yes")
        try user.run(keyhold: "key", "create", "guarded", "--piv-slot", "9c", "--presence")
        #expect(try card.memory.keys["9c"]?.needsPINAtEachUse == true)
        try user.signsCorrectly(with: "guarded")
        try card.expectNoHarm()
    }

    @Test("A policy reaches the card or the module is called too old")
    func aPolicyReachesTheCardOrTheModuleIsCalledTooOld() throws {
        let card = try VirtualCard()
        let user = try Workspace.withKeychain(on: card)
        if VirtualCard.hasOldModule {
            for policy in ["--touch", "--presence"] {
                try user.isRefused("key", "create", "guarded", policy, with: .unsupported, saying: "too old")
            }
            #expect(try card.filledSlots == ["84"])
        } else {
            try user.run(keyhold: "key", "create", "touched", "--touch")
            try user.run(keyhold: "key", "create", "guarded", "--presence")
            #expect(try card.memory.keys["85"]?.needsTouch == true)
            #expect(try card.memory.keys["86"]?.needsPINAtEachUse == true)
            for key in ["touched", "guarded"] { try user.signsCorrectly(with: key) }
        }
        try card.expectNoHarm()
    }

    @Test("An adopted key keeps its policies", arguments: [VirtualCard.Firmware.v52, .v54])
    func anAdoptedKeyKeepsItsPolicies(firmware: VirtualCard.Firmware) throws {
        let card = try VirtualCard(firmware, keys: ["82,certificate,touch", "83,certificate,pin-always"])
        let user = try Workspace.withKeychain(on: card)
        try user.run(keyhold: "key", "adopt", "touched", keyURI(inSlot: 0x82))
        try user.run(keyhold: "key", "adopt", "guarded", keyURI(inSlot: 0x83))
        #expect(try !user.report(on: "touched").requires.isEmpty)
        #expect(try !user.report(on: "guarded").requires.isEmpty)
        for key in ["touched", "guarded"] { try user.signsCorrectly(with: key) }
        try card.expectNoHarm()
    }

    @Test("A slow card is not asked more than is needed") func aSlowCardIsNotAskedMoreThanIsNeeded() throws {
        let card = try VirtualCard()
        let user = try Workspace.withKeychain(on: card)
        let creating = try card.log { try user.run(keyhold: "key", "create", "release", "--usage", "sign,decrypt") }
        #expect((1...2).contains(creating.scans))
        let signing = try card.log {
            try user.run(keyhold: "sign", "--key", "release", "-o", "signature", input: "ship it")
        }
        #expect(signing.scans == 1)
        #expect(signing.count(of: "ECDSA") == 1)
        try user.run(keyhold: "encrypt", "--key", "release", "-o", "sealed", input: "at dawn")
        let decrypting = try card.log { try user.run(keyhold: "decrypt", "--key", "release", "sealed") }
        #expect(decrypting.count(of: "ECDH") == 1)
    }

    @Test("A key made offline goes on two cards and is shown as imported")
    func aKeyMadeOfflineGoesOnTwoCardsAndIsShownAsImported() throws {
        let offline = try Workspace(environment: [:], pin: "")
        try offline.openSSL("genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256", "-out", "key.pem")
        let file = "\(offline.directory.path)/key.pem"
        for firmware in [VirtualCard.Firmware.v52, .v57] {
            let card = try VirtualCard(firmware)
            let user = try Workspace.withKeychain(on: card)
            try user.isRefused(
                "key", "import", "release", file, "--to-token", "--piv-slot", "82", with: .duplicateItem, saying: "82")
            try user.run(keyhold: "key", "import", "release", file, "--to-token", "--piv-slot", "9d")
            #expect(try card.memory.keys["9d"]?.wasImported == true)
            #expect(try user.report(on: "release").origin == "imported")
            #expect(
                try user.run(keyhold: "key", "public", "release") == offline.openSSL("pkey", "-in", file, "-pubout"))
            try user.signsCorrectly(with: "release")
            let attestation = try user.attempt(keyhold: ["key", "attest", "release"])
            #expect(attestation.status != 0 && attestation.output.isEmpty && attestation.errors.contains("imported"))
            try card.expectNoHarm()
        }
    }

    @Test("An attestation leads to the card's root and no other", arguments: [VirtualCard.Firmware.v43, .v57])
    func anAttestationLeadsToTheCardsRootAndNoOther(firmware: VirtualCard.Firmware) throws {
        let card = try VirtualCard(firmware)
        let user = try Workspace.withKeychain(on: card)
        try user.run(keyhold: "key", "create", "release")
        #expect(try user.report(on: "release").origin == "generated")
        try user.run(keyhold: "key", "attest", "release", "--root", card.attestationRoot, "-o", "chain.pem")
        try user.openSSL("verify", "-CAfile", card.attestationRoot, "-untrusted", "chain.pem", "chain.pem")
        #expect(
            try user.openSSL("x509", "-in", "chain.pem", "-noout", "-pubkey")
                == user.run(keyhold: "key", "public", "release"))
        let cardCertificate = try card.pivTool("--action", "read-certificate", "--slot", "f9")
        #expect(try user.run(keyhold: "key", "attest", "release").contains(cardCertificate))

        try user.openSSL(
            "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", "other.key",
            "-subj", "/CN=Virtual PIV Root", "-out", "other.pem")
        #expect(try user.attempt(keyhold: ["key", "attest", "release", "--root", "other.pem"]).status == 1)
        try card.expectNoHarm()
    }

    @Test("Curve25519 needs new firmware and a new module") func curve25519NeedsNewFirmwareAndANewModule() throws {
        let card = try VirtualCard(.v57)
        let user = try Workspace.withKeychain(on: card)
        if VirtualCard.hasOldModule {
            for type in ["ed25519", "x25519"] {
                try user.isRefused("key", "create", "key", "--type", type, with: .unsupported, saying: type)
            }
            #expect(try card.filledSlots == ["84"])
        } else {
            try user.run(keyhold: "key", "create", "edwards", "--type", "ed25519")
            try user.signsCorrectly(withEd25519: "edwards")
            // The module makes an X25519 key, but derives only on P-256 and P-384. A filler takes the key's place.
            try user.isRefused("key", "create", "montgomery", "--type", "x25519", with: .unsupported, saying: "agree")
            #expect(try card.filledSlots == ["84", "85", "86"])
        }
        try card.expectNoHarm()
    }
}
