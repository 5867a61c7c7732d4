import Foundation
import Harness
import Keyhold
import TestSupport
import Testing
import TokenSupport

/// The card's PIN tries and its login, beside other programs that use the card.
@Suite(.needsNamespaces, .blocking) struct CardLoginTests {
    @Test(
        "Each running process spends one try at most after a PIN change", arguments: [VirtualCard.Firmware.v43, .v54])
    func eachRunningProcessSpendsOneTryAtMostAfterAPINChange(firmware: VirtualCard.Firmware) throws {
        let card = try VirtualCard(firmware)
        let user = try Workspace.withKeychain(on: card)
        try user.run(keyhold: "key", "create", "login")
        let agents = try (0..<2).map { _ in try RunningAgent(of: user, serving: "login") }
        for agent in agents { #expect(try agent.signs(), "\(agent.server.log)") }

        try card.changePIN(to: "654321")
        for agent in agents {
            let log = try card.log {
                let outcomes = try (0..<3).map { _ in try agent.signs() }
                #expect(!outcomes.contains(true))
            }
            #expect(log.count(of: "WRONG-PIN") <= 1, "\(log)")
        }
        #expect(try #require(try card.memory.pinTries) >= 1)
        try card.pivTool("--action", "verify-pin", answers: ["654321"])
        for agent in agents { _ = agent.server.terminate() }
        try card.expectNoHarm()
    }

    @Test("A daemon lets go of an idle card, takes it up again, and spends one try at most on a changed PIN")
    func aDaemonLetsGoOfAnIdleCard() throws {
        let card = try VirtualCard()
        var user = try Workspace.withKeychain(on: card)
        (user.environment["XDG_RUNTIME_DIR"], user.environment["KEYHOLD_PINENTRY"]) = (user.path, "false")
        try user.run("keyhold key create login; keyhold unlock")
        user.environment["KEYHOLD_PIN"] = nil
        func waitForRelease() throws {
            for _ in 0..<600 where try card.login != .loggedOut { usleep(100_000) }
            try card.expectNoHarm()
        }
        for _ in 0..<2 {
            try user.run(keyhold: "sign", "--key", "login", input: "message")
            #expect(try card.login != .loggedOut)
            try waitForRelease()
        }
        try card.changePIN(to: "654321")
        for _ in 0..<3 { #expect(try user.attempt(keyhold: ["sign", "--key", "login"]).status == 6) }
        #expect(card.log.count(of: "WRONG-PIN") == 1)
        try user.run(keyhold: "lock", "--stop")
    }

    @Test("Another process's login with a new PIN is not taken for our own")
    func anotherLoginWithANewPINIsNotTakenForOurOwn() throws {
        let card = try VirtualCard()
        var user = try Workspace.withKeychain(on: card)
        try user.run(keyhold: "key", "create", "login")
        let stale = try RunningAgent(of: user, serving: "login")
        #expect(try stale.signs())
        try card.changePIN(to: "654321")
        user.environment["KEYHOLD_PIN"] = "654321"
        for _ in 0..<3 {
            let fresh = try RunningAgent(of: user, serving: "login")
            #expect(try fresh.signs() && !stale.signs())
            _ = fresh.server.terminate()
        }
        #expect(card.log.count(of: "WRONG-PIN") == 1)
    }

    @Test("A changed PIN is not sent uncounted for the management key")
    func aChangedPINIsNotSentUncountedForTheManagementKey() throws {
        let card = try VirtualCard(options: ["--protect-management-key"])
        let user = try Workspace(holding: card).withPassphrase()
        try user.run(keyhold: "init", "--token", "yubikey", "--use-passphrase")
        // The command waits for its passphrase once it has logged in.
        let pipe = "\(user.directory.path)/pipe"
        try Program.run(["mkfifo", pipe])
        try atOnce([
            { @Sendable in
                try user.isRefused(
                    "key", "create", "late", "--passphrase-file", pipe, with: .incorrectPIN, saying: "two tries")
            },
            { @Sendable in
                let writer = try #require(FileHandle(forWritingAtPath: pipe))
                try card.changePINQuietly(to: "654321")
                try writer.write(contentsOf: Data("correct horse\n".utf8))
                try writer.close()
            },
        ])
        #expect(card.log.count(of: "WRONG-PIN") == 1)
        #expect(try user.run(keyhold: "token", "clear-failures", "--json").contains("1"))
    }

    @Test("A card behind a proxy is left logged out")
    func aCardBehindAProxyIsLeftLoggedOut() throws {
        let card = try VirtualCard()
        try card.keepPowered()
        let user = try Workspace(holding: card)
        var proxied = user
        // The proxy is given one module, which does not reset the card by itself.
        let modules = "\(user.directory.path)/modules"
        try Program.run(["mkdir", modules])
        try user.write("module: opensc-pkcs11.so\n", to: "modules/opensc.module")
        let script = #"mount --bind "$0" /usr/share/p11-kit/modules && exec "$@""#
        proxied.launcher += ["unshare", "--map-root-user", "--mount", "sh", "-c", script, modules]
        let proxy = try SystemLibrary.path(of: "p11-kit-proxy.so", fromPackage: "p11-kit-modules")
        try proxied.run(keyhold: "token", "show", "pkcs11:manufacturer=piv_II?module-path=\(proxy)")
        #expect(card.log.count(of: "PIN") > 0)
        try card.expectNoHarm()
    }

    @Test("Every command leaves a powered card logged out", arguments: [VirtualCard.Firmware.v43, .v57])
    func everyCommandLeavesAPoweredCardLoggedOut(firmware: VirtualCard.Firmware) throws {
        let card = try VirtualCard(firmware)
        try card.keepPowered()
        let user = try Workspace(holding: card)
        let commands: [(String, succeeds: Bool)] = [
            ("init --token yubikey", true), ("key create release", true), ("key create release", false),
            ("key create other --piv-slot 82", false), ("sign --key release -o signature", true),
            ("secret set db", true), ("secret get db", true), ("secret get none", false), ("token show", true),
            ("doctor", true), ("exec --env DB=db -- true", true), ("key delete release --yes", true),
        ]
        for (command, succeeds) in commands {
            let program = try user.attempt(
                keyhold: command.split(separator: " ").map(String.init), input: "plum orchard")
            #expect((program.status == 0) == succeeds, "\(command): \(program.errors)")
            #expect(try card.login == .loggedOut, "\(command)")
        }
        try card.expectNoHarm()
    }

    @Test("OpenSC leaves a powered card logged out") func openSCLeavesAPoweredCardLoggedOut() throws {
        let card = try VirtualCard(keys: ["9a,rsa,certificate"])
        try card.keepPowered()
        let user = try Workspace(holding: card)
        try user.run(keyhold: "init", "--token", VirtualCard.openSCURI, "--unlock-key", keyURI(inSlot: 0x9A))
        #expect(try card.login == .loggedOut)
        try user.keepsAPassword()
        try card.expectNoHarm()
    }

    @Test("A signal leaves a powered card logged out", arguments: [SIGTERM, SIGINT])
    func aSignalLeavesAPoweredCardLoggedOut(signal: Int32) throws {
        let card = try VirtualCard(options: ["--slow"])
        try card.keepPowered()
        let user = try Workspace.withKeychain(on: card)
        try user.run(keyhold: "key", "create", "login")
        let agent = try RunningAgent(of: user, serving: "login")
        #expect(try agent.signs())
        _ = agent.server.terminate(with: signal)
        #expect(try card.login == .loggedOut, "ssh agent")

        for (command, note) in [(["sign", "--key", "login"], "PIN"), (["key", "create", "cut"], "GENERATE")] {
            let earlier = card.log.count(of: note)
            let running = try BackgroundServer([Program.keyhold] + command, environment: user.environment) {
                card.log.count(of: note) > earlier
            }
            _ = running.terminate(with: signal)
            #expect(try card.login == .loggedOut, "\(command)")
        }
        try card.expectNoHarm()
    }

    @Test("Work goes on after another applet or a replugging", arguments: [VirtualCard.Firmware.v43, .v54])
    func workGoesOnAfterAnotherAppletOrAReplugging(firmware: VirtualCard.Firmware) throws {
        let card = try VirtualCard(firmware)
        try card.keepPowered()
        let user = try Workspace.withKeychain(on: card)
        try user.run(keyhold: "key", "create", "login")
        let agent = try RunningAgent(of: user, serving: "login")
        #expect(try agent.signs())
        try card.switchApplet()
        #expect(try agent.signs(), "\(agent.server.log)")
        try card.switchApplet()
        try user.run(keyhold: "key", "create", "release")
        #expect(try agent.signs(), "\(agent.server.log)")
        try card.replug()
        #expect(try agent.signs(), "\(agent.server.log)")
        _ = agent.server.terminate()
        #expect(try card.filledSlots == ["84", "85", "86"])
        try card.expectNoHarm()
    }

    @Test("A blank serial number does not send the PIN to another card")
    func aBlankSerialNumberDoesNotSendThePINToAnotherCard() throws {
        let (card, other) = (try VirtualCard(), try VirtualCard())
        try other.changePIN(to: "654321")
        var user = try Workspace(holding: card).withPassphrase()
        try user.run(keyhold: "init", "--token", VirtualCard.openSCURI, "--use-passphrase")
        try user.run(keyhold: "key", "adopt", "login", keyURI(inSlot: 0x9A))
        try user.signsCorrectly(with: "login")

        user.environment.merge(other.environment) { $1 }
        #expect(try user.attempt(keyhold: ["sign", "--key", "login"]).status == 7)
        #expect(other.log.count(of: "WRONG-PIN") == 0)
        try card.expectNoHarm()
    }

    @Test("A PIN-protected management key needs only the PIN", arguments: [VirtualCard.Firmware.v43, .v54])
    func aPINProtectedManagementKeyNeedsOnlyThePIN(firmware: VirtualCard.Firmware) throws {
        let card = try VirtualCard(firmware, options: ["--protect-management-key"])
        var user = try Workspace(holding: card)
        user.environment["CREDENTIALS_DIRECTORY"] = nil
        try user.run(keyhold: "init", "--token", "yubikey")
        try user.run(keyhold: "key", "create", "release")
        try user.signsCorrectly(with: "release")
        try user.run(keyhold: "key", "delete", "release", "--yes")
        try card.expectNoHarm()
    }

    @Test("A wrong management key spends no try and makes no key") func aWrongManagementKeySpendsNoTryAndMakesNoKey()
        throws
    {
        let card = try VirtualCard()
        let user = try Workspace(holding: card)
        for wrong in [String(repeating: "ab", count: 24), "654321"] {
            try user.isRefused(
                "init", "--token", "yubikey", "--so-pin-file", user.write(wrong, to: "wrong.key"), with: .incorrectPIN,
                saying: "management key")
        }
        #expect(try card.filledSlots == [])
        #expect(card.log.count(of: "WRONG-PIN") == 0)
    }

    @Test("An AES management key works or the module is called too old")
    func anAESManagementKeyWorksOrTheModuleIsCalledTooOld() throws {
        let card = try VirtualCard(.v57, options: [])
        let user = try Workspace(holding: card)
        if VirtualCard.hasOldModule {
            try user.isRefused("init", "--token", "yubikey", with: .unsupported, saying: "too old")
        } else {
            try user.run(keyhold: "init", "--token", "yubikey")
            try user.keepsAPassword()
        }
        try card.expectNoHarm()
    }
}
