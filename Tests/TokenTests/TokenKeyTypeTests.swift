import Foundation
import Harness
import Keyhold
import TestSupport
import Testing
import TokenSupport

/// Keys on curve 25519 and imported keys, on a token that has them.
@Suite(.blocking) final class TokenKeyTypeTests {
    private let token: RealToken
    private let user: Workspace

    init() throws {
        token = try RealToken(.softHSM)
        user = try Workspace(environment: token.environment, pin: token.pin)
        try user.run(keyhold: "init", "--token", token.uri)
    }

    @Test("An Ed25519 key is made on the token") func anEd25519KeyIsMadeOnTheToken() throws {
        try user.run(keyhold: "key", "create", "release", "--type", "ed25519")
        #expect(try user.tokenKeys().contains { $0.label == "release" && $0.sensitive && !$0.extractable })
        #expect(try user.report(on: "release").origin == "generated")
        try user.signsCorrectly(withEd25519: "release")
    }

    @Test(
        "An imported key is shown as imported and never leaves",
        arguments: [["EC", "-pkeyopt", "ec_paramgen_curve:P-256"], ["RSA"], ["ED25519"]])
    func anImportedKeyIsShownAsImportedAndNeverLeaves(algorithm: [String]) throws {
        try Program.run(
            ["openssl", "genpkey", "-out", "key.pem", "-algorithm"] + algorithm, directory: user.directory.path)
        try user.run(keyhold: "key", "import", "release", "key.pem", "--to-token")
        let report = try user.report(on: "release")
        #expect(report.location == "token" && report.origin == "imported")
        #expect(try user.tokenKeys().contains { $0.label == "release" && $0.sensitive && !$0.extractable })
        #expect(try user.run(keyhold: "key", "public", "release") == user.openSSL("pkey", "-in", "key.pem", "-pubout"))
        switch algorithm[0] {
        case "ED25519": try user.signsCorrectly(withEd25519: "release")
        case "RSA": try user.signsCorrectly(with: "release", ["--algorithm", "rsaSignatureMessagePKCS1v15SHA256"])
        default: try user.signsCorrectly(with: "release")
        }
        try user.isRefused("key", "export", "release", with: .notExportable, saying: "never leave")
    }
}

// Here, because no command agrees on a secret, and the library shares the process's one installed SoftHSM.
extension RealModuleTests {
    @Test("An X25519 key on the token agrees with OpenSSL") func anX25519KeyOnTheTokenAgreesWithOpenSSL() throws {
        let token = try RealToken.shared(.softHSM)
        let user = try Workspace(environment: token.environment, pin: token.pin)
        let keychain = try Keychain.create(
            home: user.home, setup: Keychain.Setup(token: token.uri), pin: .value(Secret(token.pin)))
        defer { keychain.close() }
        try user.run(keyhold: "key", "create", "mail", "--type", "x25519")
        #expect(try user.tokenKeys().contains { $0.label == "mail" && $0.sensitive && !$0.extractable })
        try user.run(keyhold: "key", "public", "mail", "-o", "public.pem")

        try user.openSSL("genpkey", "-algorithm", "X25519", "-out", "peer.pem")
        try user.openSSL("pkeyutl", "-derive", "-inkey", "peer.pem", "-peerkey", "public.pem", "-out", "secret")
        let peer = try PublicKey(importing: Data(user.openSSL("pkey", "-in", "peer.pem", "-pubout").utf8))
        let key = try #require(try keychain.first(.privateKeys.named("mail")))
        #expect(try key.sharedSecret(with: peer) == Secret(FileSystem.read("\(user.directory.path)/secret", limit: 32)))
    }
}
