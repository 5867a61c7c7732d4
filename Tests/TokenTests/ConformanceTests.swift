import Keyhold
import KeyholdPKCS11
import TestSupport
import Testing
import TokenSupport

/// What a user of the program can count on, on each of the four real modules.
@Suite(.serialized) struct ConformanceTests {
    typealias Kind = RealToken.Kind

    private func withKeychain(on kind: Kind, _ body: (KeyholdUser, RealToken) throws -> Void) throws {
        let token = try RealToken(kind)
        let user = try KeyholdUser(environment: token.environment, pin: token.pin)
        try user.run("init", "--token", token.uri)
        try withExtendedLifetime(token) { try body(user, token) }
    }

    @Test(arguments: Kind.allCases) func aKeyAndAPasswordLiveTheirLives(kind: Kind) throws {
        try withKeychain(on: kind) { user, _ in
            #expect(try user.unlockKind() == (kind == .tpm ? "rsa" : "hmac"))
            let before = try user.tokenKeys()
            try user.run("key", "create", "release")
            let made = try #require(try user.tokenKeys().first { $0.label == "release" })
            #expect(made.sensitive && !made.extractable)
            try user.signsCorrectly(with: "release")
            try user.keepsAPassword()
            try user.isRefused("key", "export", "release", with: .notExportable, saying: "never leave")

            try user.run("key", "delete", "release", "--yes")
            try user.run("secret", "delete", "db")
            try user.isRefused("sign", "--key", "release", with: .itemNotFound, saying: "release")
            try user.isRefused("secret", "get", "db", with: .itemNotFound, saying: "db")
            #expect(try user.tokenKeys() == before)
        }
    }

    @Test(arguments: Kind.allCases) func whatAModuleCannotDoIsRefusedAndLeavesNoKey(kind: Kind) throws {
        try withKeychain(on: kind) { user, _ in
            var labels = try user.tokenKeys().map(\.label)
            if kind == .softHSM || kind == .nss {
                try user.run("key", "create", "agreeing", "--usage", "decrypt")
                try user.run("encrypt", "--key", "agreeing", "-o", "sealed", input: "at dawn")
                #expect(try user.run("decrypt", "--key", "agreeing", "sealed") == "at dawn")
                labels.append("agreeing")
            } else {
                try user.isRefused("key", "create", "agreeing", "--usage", "agree", with: .unsupported, saying: "agree")
            }
            if kind == .nss {
                try user.isRefused(
                    "key", "create", "guarded", "--presence", with: .unsupported, saying: "does not enforce")
            } else {
                try user.run("key", "create", "guarded", "--presence")
                try user.signsCorrectly(with: "guarded")
                labels.append("guarded")
            }
            if kind == .tpm {
                try user.isRefused("key", "create", "large", "--type", "p521", with: .unsupported, saying: "p521")
            } else {
                try user.run("key", "create", "large", "--type", "p521")
                try user.signsCorrectly(with: "large", ["--algorithm", "ecdsaSignatureMessageX962SHA256"])
                labels.append("large")
            }
            try user.isRefused(
                "key", "create", "edwards", "--type", "ed25519", with: .unsupported, saying: "--exportable")
            #expect(try user.tokenKeys().map(\.label).sorted() == labels.sorted())
        }
    }

    @Test(arguments: Kind.allCases) func anRSAKeySignsAndCanUnlockAnotherKeychain(kind: Kind) throws {
        try withKeychain(on: kind) { user, token in
            try user.run("key", "create", "tls", "--type", "rsa2048")
            try user.signsCorrectly(
                with: "tls", ["--algorithm", "rsaSignatureMessagePSSSHA256"],
                openSSL: ["-sigopt", "rsa_padding_mode:pss", "-sigopt", "rsa_pss_saltlen:digest"])

            let second = try KeyholdUser(environment: token.environment, pin: token.pin)
            try second.run("init", "--token", token.uri, "--unlock-key", "pkcs11:object=tls")
            #expect(try second.unlockKind() == "rsa")
            try second.keepsAPassword()
            try second.isRefused("key", "adopt", "mine", "pkcs11:object=tls", with: .notPermitted, saying: "reserved")
        }
    }

    @Test(arguments: Kind.allCases) func aPassphraseStandsInForAnUnlockKey(kind: Kind) throws {
        let token = try RealToken(kind)
        defer { withExtendedLifetime(token) {} }
        var user = try KeyholdUser(environment: token.environment, pin: token.pin)
        user.environment["CREDENTIALS_DIRECTORY"] = user.directory.path
        _ = try user.write("correct horse\n", to: "keyhold-passphrase")
        try user.run("init", "--token", token.uri, "--use-passphrase")
        #expect(try user.unlockKind() == "passphrase")
        #expect(try user.tokenKeys().isEmpty)
        try user.keepsAPassword()
        _ = try user.write("wrong horse\n", to: "keyhold-passphrase")
        try user.isRefused("secret", "get", "db", with: .authenticationFailed, saying: "passphrase")
    }

    @Test(arguments: Kind.allCases) func aBlankTokenIsSetUpWhereThereIsOne(kind: Kind) throws {
        let token = try RealToken(kind)
        defer { withExtendedLifetime(token) {} }
        let user = try KeyholdUser(environment: token.environment, pin: token.pin)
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
        try user.run("init", "--new-token", "--token", uri.description, "--so-pin-file", officer)
        try user.keepsAPassword()
    }

    @Test(arguments: Kind.allCases) func anotherTokenUnderTheSameLabelIsRefused(kind: Kind) throws {
        try withKeychain(on: kind) { user, token in
            try withKeychain(on: kind) { _, impostor in
                var user = user
                user.environment.merge(impostor.environment) { $1 }
                // NSS is found by its directory, not through the environment.
                for name in ["key4.db", "cert9.db"] where kind == .nss {
                    try FileSystem.move("\(impostor.directory.path)/\(name)", to: "\(token.directory.path)/\(name)")
                }
                let store = try FileSystem.read("\(user.home)/store.db", limit: 1 << 24)
                let hasSerial = kind == .softHSM || kind == .p11Kit
                try user.isRefused(
                    "key", "create", "release", with: hasSerial ? .tokenAbsent : .wrongToken,
                    saying: hasSerial ? "serial=" : "unlock key")
                #expect(try FileSystem.read("\(user.home)/store.db", limit: 1 << 24) == store)
            }
        }
    }

    @Test(arguments: Kind.allCases) func aKeyServesFromAReadOnlyHomeAndThroughAnAbruptExit(kind: Kind) throws {
        try withKeychain(on: kind) { user, _ in
            try user.run("key", "create", "release")
            try user.keepsAPassword()
            for _ in 0..<3 {
                try Program.run([KeyholdUser.program("TokenLoad"), "exit", "release"], environment: user.environment)
            }
            let reader = user.withReadOnlyHome
            try reader.signsCorrectly(with: "release")
            #expect(try reader.run("secret", "get", "db") == "plum orchard")
            try reader.isRefused("key", "create", "another", with: .readOnly, saying: "read-only")
            #expect(try !user.tokenKeys().contains { $0.label == "another" })
        }
    }

    @Test func aPrivateSoftHSMTokenOnAReadOnlyHomeIsRefusedWithItsCause() throws {
        let user = try KeyholdUser(environment: [:], pin: "plum-orchard-41")
        try user.run("init")
        try user.withReadOnlyHome.isRefused("key", "list", with: .readOnly, saying: "every login")
    }
}
