import Foundation
import Harness
import Keyhold
import KeyholdTesting
import TestSupport
import Testing
import TokenSupport

/// Git and Skopeo, which reach the keychain through a daemon and have no PIN.
@Suite(.blocking) struct CredentialHelperTests {
    static let token = #"t0ken = "with" $pace"#

    let test: TestKeychain
    var user: Workspace

    init() throws {
        test = try TestKeychain.withDaemon()
        user = try Workspace(sharing: test)
        let path = user.path
        user.environment.merge([
            "HOME": path, "XDG_RUNTIME_DIR": path, "PATH": "\(path)/bin:\(user.environment["PATH"] ?? "")",
            "GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_NOSYSTEM": "1", "TOKEN": Self.token,
        ]) { $1 }
        user.environment["KEYHOLD_PIN"] = nil
        try user.run(
            #"mkdir bin; for name in git docker; do ln -s "$1" bin/$name-credential-keyhold; done"#, Program.keyhold)
    }

    mutating func startServer() throws -> BackgroundServer {
        try user.run(
            """
            mkdir served; printf %s "$TOKEN" > served/password
            openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \\
                -keyout key.pem -out cert.pem
            cat key.pem cert.pem > both.pem
            git init -q --bare -b main served/project.git; git init -q -b main source
            git -C source -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m first
            git -C source push -q ../served/project.git main; git -C served/project.git update-server-info
            """)
        let port = user.path("port")
        let server = try BackgroundServer(
            [
                "python3", "\(repositoryRoot)/Tests/InteropTests/password_server.py", user.path("served"),
                user.path("both.pem"), port,
            ],
            environment: user.environment
        ) { FileSystem.exists(port) }
        let address = "127.0.0.1:\(try user.run("cat port"))"
        user.environment.merge([
            "REGISTRY": address, "REPOSITORY": "https://\(address)/project.git",
            "GIT_SSL_CAINFO": user.path("cert.pem"),
            "SSL_CERT_FILE": user.path("cert.pem"),
        ]) { $1 }
        return server
    }

    func git(_ verb: String, _ lines: String...) throws -> Program {
        try user.attempt(
            #"git -c credential.helper=keyhold credential "$1""#, [verb], input: lines.joined(separator: "\n") + "\n")
    }

    @Test("Git clones with a password that it asked for once, and forgets one that is rejected") mutating func cloning()
        throws
    {
        let server = try startServer()
        defer { _ = server.terminate() }
        try user.write("#!/bin/sh\ncase $1 in Username*) echo ci ;; *) printf '%s\\n' \"$TOKEN\" ;; esac\n", to: "ask")
        let recipe = try DocsPage("programs.md", section: "Git over HTTPS").blocks("sh").joined()
        #expect(try user.run("chmod +x ask; export GIT_ASKPASS=$PWD/ask\n" + recipe).contains("127.0.0.1"))
        #expect(try user.run(#"git clone -q "$REPOSITORY" again; git -C again log --format=%s"#) == "first\n")
        #expect(try user.run(#"keyhold secret get --group git-credential --url "https://ci@$REGISTRY""#) == Self.token)

        try user.run(#"printf web | keyhold secret set --url "https://ci@$REGISTRY"; echo changed > served/password"#)
        #expect(try user.attempt(#"git clone "$REPOSITORY" refused"#).status != 0)
        #expect(try test.keychain.all(.internetPasswords).map(\.value) == ["web"])
    }

    @Test("A password goes only to its own scheme, port, path and user") func matching() throws {
        for (url, password) in [
            ("https://ann@Example.com:443", "one"), ("https://bob@example.com", "two"),
            ("https://ann@[::1]:8443", "three"),
        ] {
            #expect(try git("approve", "url=\(url)", "password=\(password)").errors == "")
        }
        for (url, password) in [
            ("https://ann@example.com", "one"), ("https://example.com/a.git", "two"), ("https://[::1]:8443", "three"),
        ] {
            #expect(try git("fill", "url=\(url)").text.hasSuffix("password=\(password)\n"))
        }
        for url in [
            "http://ann@example.com", "https://example.com:8443", "https://eve@example.com", "https://example.com.evil",
            "https://[::1]",
        ] {
            #expect(try git("fill", "url=\(url)").status != 0, "\(url)")
        }
        _ = try git("reject", "url=https://ann@example.com", "password=an older one")
        #expect(try test.keychain.count(.internetPasswords) == 3)
        _ = try git("reject", "url=https://ann@example.com")
        #expect(try test.keychain.all(.internetPasswords).map(\.value) == ["two", "three"])
    }

    @Test("An expiry and a refresh token come back, and a value cannot add lines of its own") func otherValues() throws
    {
        let site = "protocol=https\nhost=example.com\npath=a.git\n"
        let login = "username=ann\npassword=one\npassword_expiry_utc=2000000000\noauth_refresh_token=fresh\n"
        try user.run(
            "git-credential-keyhold store", input: (site + "wwwauth[]=Basic\n" + login).replacing("\n", with: "\r\n"))
        #expect(try user.run("git-credential-keyhold get", input: site) == login)
        #expect(try user.run("git-credential-keyhold get", input: "protocol=https\nhost=example.com\n") == "")
        let modified = try test.keychain.attributes(of: .internetPasswords).map(\.modificationDate)
        try user.run("git-credential-keyhold store", input: site + login)
        #expect(try test.keychain.attributes(of: .internetPasswords).map(\.modificationDate) == modified)
        try user.run("printf own | keyhold secret set --group git-credential --url https://ann@example.com/a.git")
        #expect(try user.run("git-credential-keyhold get", input: site) == "username=ann\npassword=own\n")
        try user.run("git-credential-keyhold store", input: site + "username=ann\npassword=one\n")
        #expect(try user.run("git-credential-keyhold get", input: site) == "username=ann\npassword=one\n")
        try user.run("git-credential-keyhold store", input: site + login)
        try user.run(
            #"printf 'x\nquit=1' | keyhold secret set --group git-credential --url https://ann@example.com/a.git"#)
        let refused = try user.attempt("git-credential-keyhold get", input: site)
        #expect(refused.status == 2 && refused.output.isEmpty)
        try user.run("git-credential-keyhold erase; git-credential-keyhold capability", input: site)
        #expect(try test.keychain.count(.internetPasswords) + test.keychain.count(.genericPasswords) == 0)
    }

    @Test("Skopeo logs in and out, and its file never holds the password") mutating func registry() throws {
        let server = try startServer()
        defer { _ = server.terminate() }
        let recipe = try DocsPage("programs.md", section: "Docker, Podman and Skopeo").blocks("sh").joined()
        #expect(try user.run(recipe).contains("Login Succeeded"))
        #expect(
            try test.keychain.all(.internetPasswords.accessGroup("docker-credential")).map(\.value) == [
                Secret(Self.token)
            ])
        #expect(try !user.run("cat .docker/config.json").contains(#""auth":"#))
        user.environment["REGISTRY_AUTH_FILE"] = user.path(".docker/config.json")
        #expect(try user.run(#"skopeo login "$REGISTRY""#).contains("Already logged in"))
        try user.run(#"skopeo logout "$REGISTRY""#)
        #expect(try test.keychain.count(.internetPasswords) == 0)
    }

    @Test("A registry has one login, and a keychain that cannot be opened is no miss") func dockersProtocol() throws {
        let hub = "https://index.docker.io/v1/"
        for name in ["ann", "<token>"] {
            try user.run(
                "docker-credential-keyhold store",
                input: #"{"ServerURL":"\#(hub)","Username":"\#(name)","Secret":"s\"é"}"#)
        }
        #expect(try user.run("docker-credential-keyhold list") == #"{"\#(hub)":"<token>"}"# + "\n")
        let read =
            "docker-credential-keyhold get | python3 -c 'import json, sys; print(*json.load(sys.stdin).values())'"
        #expect(try user.run(read, input: hub + "\n") == "\(hub) <token> s\"é\n")
        let miss = try user.attempt("docker-credential-keyhold get", input: "other.example")
        #expect(miss.status == 1 && miss.text == "credentials not found in native keychain\n")
        let failure = try user.attempt("KEYHOLD_DAEMON=absent docker-credential-keyhold get", input: hub)
        #expect(failure.status == 1 && failure.text.contains("daemon-unavailable"))
    }
}
