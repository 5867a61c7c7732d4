import Foundation
import KeyholdFormats
import TestSupport
import Testing

private func blocks(_ language: String) throws -> [String] {
    try String(contentsOfFile: "\(repositoryRoot)/docs/recipes.md", encoding: .utf8).components(
        separatedBy: "```\(language)\n"
    )
    .dropFirst().map { $0.components(separatedBy: "```")[0] }
}

@Suite(.blocking) struct RecipeTests {
    private struct Claims: Codable, Equatable {
        let sub: String
        let exp: Date
    }

    @Test func commandsRun() throws {
        let run = try Desk().run(blocks("sh").joined())
        for proof in [
            "web.pem: OK", #""sub":"ada""#, "login (ECDSA)", "user certificate", #"Good "file""#, #"Good "git""#,
        ] {
            #expect((run.text + run.errors).contains(proof))
        }
    }

    @Test func swiftExamplesRun() throws {
        let desk = try Desk()
        try desk.write("data", to: "file")
        let (keychain, paths) = (desk.keychain, ["\(desk.path)/file"])
        let key = try keychain.createKey(named: "signer")
        let root = try key.selfSignedCertificate(subject: "CN=Example Root", options: X509Options(isAuthority: true))
        let web = try keychain.createKey(named: "web")
        let request = try web.certificateRequest(subject: "CN=example.com", names: [X509AlternativeName("example.com")])
        try keychain.add(key.issueCertificate(for: request, issuer: root))
        #expect(try keychain.first(.identities)?.privateKey.name == "web")

        let token = try key.signWebToken(claims: ["aud": "shop", "sub": "ada"], lifetime: .seconds(900))
        let keys = try keychain.webKeySet(named: ["signer"])
        let claims = try keys.verify(token, audience: "shop").claims(as: Claims.self)
        #expect(claims.sub == "ada")

        let certificate = try key.issueSSHCertificate(
            for: web.publicKey, options: SSHCertificateOptions(principals: ["ada"]))
        #expect(try PublicKey(importing: Data(certificate.text.utf8)) == web.publicKey)

        let signatures = try paths.map { try key.sign(fileAt: $0) }
        let armored = try key.sshSignature(forFileAt: paths[0], namespace: "file")
        try key.publicKey.verify(signatures[0], forFileAt: paths[0])
        try desk.write(armored, to: "file.sig")
        #expect(
            try desk.run("ssh-keygen -Y check-novalidate -n file -s file.sig < file").text.contains(
                key.publicKey.sshFingerprint))

        try keychain.importSecrets(from: Data("API_TOKEN=t0ken".utf8), service: "shop")
        #expect(try keychain.first(.genericPasswords.account("API_TOKEN"))?.value == "t0ken")
    }

    @Test func asyncFormsWork() async throws {
        let desk = try Desk()
        let key = try await desk.keychain.createKey(named: "signer", type: .ed25519, in: .store)
        let root = try await key.selfSignedCertificate(subject: "CN=Root", options: X509Options(isAuthority: true))
        let request = try await key.certificateRequest(subject: "CN=a")
        #expect(try await key.issueCertificate(for: request, issuer: root).issuerName == "CN=Root")
        let claims = Claims(sub: "ada", exp: Date(timeIntervalSince1970: 4e9))
        let token = try await key.signWebToken(claims: claims)
        #expect(try await desk.keychain.webKeySet(named: ["signer"]).verify(token).claims(as: Claims.self) == claims)
        try desk.write("data", to: "file")
        let signature = try await key.sshSignature(for: Data("data".utf8), namespace: "file")
        #expect(try await key.sshSignature(forFileAt: "\(desk.path)/file", namespace: "file") == signature)
        let certificate = try await key.issueSSHCertificate(
            for: key.publicKey, options: SSHCertificateOptions(principals: ["a"]))
        #expect(certificate.text.hasPrefix("ssh-ed25519-cert-v01@openssh.com "))
        #expect(try await desk.keychain.importSecrets(from: Data("A=b".utf8)) == ["A"])

        let path = "\(desk.path)/agent.sock"
        let agent = try SSHAgent(keys: [key], socketPath: path)
        let serving = Task { try await agent.run() }
        let listing = try await WorkerPool.general.run(.abandon) {
            try desk.run("SSH_AUTH_SOCK=agent.sock ssh-add -l").text
        }
        #expect(try listing.contains(key.publicKey.sshFingerprint))
        serving.cancel()
        try await serving.value
        #expect(!FileSystem.exists(path))
    }
}
