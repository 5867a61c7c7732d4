import Foundation
import Harness
import KeyholdFormats
import TestSupport
import Testing

@Suite(.blocking) struct RecipeTests {
    private struct Claims: Codable, Equatable {
        let sub: String
        let exp: Date
    }

    /// Makes `example` from `main.swift` and the library, whose objects are those of `keyhold` less its own.
    private func compileExample(in user: Workspace) throws {
        let script = #"""
            source "$repository/scripts/support/modules.sh"
            build_modules
            grep -v /KeyholdCLI.build/ "$built/keyhold.product/Objects.LinkFileList" > objects
            swiftc -swift-version 6 "${module_flags[@]}" main.swift @objects -o example
            """#
        // The compiler needs the developer's own PATH, which a workspace leaves out.
        try Program.run(
            ["bash", "-euc", script],
            environment: ["repository": repositoryRoot, "KEYHOLD_BIN": Program.buildDirectory],
            directory: user.path)
    }

    @Test("The commands on the recipes page run as they are written") func commandsRun() throws {
        let run = try Workspace.withTools().transcript(DocsPage("recipes.md").blocks("sh").joined())
        for proof in [
            #""sub":"ada""#, "login (ECDSA)", "user certificate", #"Good "file""#, #"Good "git""#,
        ] {
            #expect((run.text + run.errors).contains(proof))
        }
    }

    @Test("The commands on the certificates page run as they are written") func certificateCommandsRun() throws {
        let run = try Workspace.withTools().transcript(DocsPage("certificates.md").blocks("sh").joined())
        for proof in ["web.pem: OK", "web-new.pem: OK", "certificate revoked", #"signed with "root@2""#] {
            #expect((run.text + run.errors).contains(proof))
        }
    }

    @Test("The Swift examples on the recipes and certificates pages run as they are written") func swiftExamplesRun()
        throws
    {
        let user = try Workspace.withTools()
        try user.write("data", to: "file")
        // The agent's example never returns. The next test serves with an agent, and stops it.
        let examples = try DocsPage("recipes.md").blocks("swift").filter { !$0.contains("agent.run()") }
        let assumed = """
            import Foundation
            struct Claims: Decodable { let sub: String; let exp: Date }
            let paths = ["file"]

            """
        let results = """
            try Data(claims.sub.utf8).write(to: URL(fileURLWithPath: "subject"))
            try Data(certificate.text.utf8).write(to: URL(fileURLWithPath: "certificate"))
            try signatures[0].write(to: URL(fileURLWithPath: "signature"))
            try Data(armored.utf8).write(to: URL(fileURLWithPath: "file.sig"))
            """
        // In a scope of its own, so that one compilation serves both pages.
        let authority = try DocsPage("certificates.md").blocks("swift").joined().replacing(
            "import KeyholdFormats", with: "")
        let scoped = "\ndo {\n\(authority)\ntry Data(list.utf8).write(to: URL(fileURLWithPath: \"list\"))\n}\n"
        try user.write(assumed + examples.joined() + results + scoped, to: "main.swift")
        try compileExample(in: user)
        try user.run("./example")

        let keychain = try user.keychain
        let key = try #require(try keychain.first(.privateKeys.named("signer")))
        #expect(try keychain.first(.identities)?.privateKey.name == "server")
        #expect(try user.run("openssl crl -in list -noout -text").contains("Superseded"))
        #expect(try user.read("subject") == Data("ada".utf8))
        #expect(
            try PublicKey(importing: user.read("certificate")) == keychain.first(.privateKeys.named("web"))?.publicKey)
        try key.publicKey.verify(user.read("signature"), forFileAt: user.path("file"))
        #expect(
            try user.run("ssh-keygen -Y check-novalidate -n file -s file.sig < file").contains(
                key.publicKey.sshFingerprint))
    }

    @Test("The recipes' calls work when they are awaited, and an agent stops with its task") func asyncFormsWork()
        async throws
    {
        let user = try Workspace.withTools()
        let key = try await user.keychain.createKey(named: "signer", type: .ed25519, in: .store)
        let root = try await key.selfSignedCertificate(subject: "CN=Root", options: X509Options(isAuthority: true))
        let request = try await key.certificateRequest(subject: "CN=a")
        #expect(try await key.issueCertificate(for: request, issuer: root).issuerName == "CN=Root")
        let claims = Claims(sub: "ada", exp: Date(timeIntervalSince1970: 4e9))
        let token = try await key.signWebToken(claims: claims)
        #expect(try await user.keychain.webKeySet(named: ["signer"]).verify(token).claims(as: Claims.self) == claims)
        try user.write("data", to: "file")
        let signature = try await key.sshSignature(for: Data("data".utf8), namespace: "file")
        #expect(try await key.sshSignature(forFileAt: "\(user.path)/file", namespace: "file") == signature)
        let certificate = try await key.issueSSHCertificate(
            for: key.publicKey, options: SSHCertificateOptions(principals: ["a"]))
        #expect(certificate.text.hasPrefix("ssh-ed25519-cert-v01@openssh.com "))
        #expect(try await user.keychain.importSecrets(from: Data("A=b".utf8)) == ["A"])

        let path = "\(user.path)/agent.sock"
        let agent = try SSHAgent(keys: [key], socketPath: path)
        // Beside hundreds of other tests, a new task may wait for a thread longer than ssh-add is given.
        let start = AsyncStream<Void>.makeStream()
        let serving = Task {
            start.continuation.finish()
            try await agent.run()
        }
        for await _ in start.stream {}
        let listing = try await WorkerPool.general.run(.abandon) {
            try user.transcript("SSH_AUTH_SOCK=agent.sock ssh-add -l").text
        }
        #expect(try listing.contains(key.publicKey.sshFingerprint))
        serving.cancel()
        try await serving.value
        #expect(!FileSystem.exists(path))
    }
}
