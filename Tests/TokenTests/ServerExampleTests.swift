import Foundation
import Harness
import Keyhold
import TestSupport
import Testing
import TokenSupport

struct ServerExampleTests {
    private static let client = """
        import socket, sys
        for line in sys.stdin:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect(sys.argv[1])
                connection.sendall(line.encode())
                print(connection.makefile().readline(), end="")
        """

    @Test("The example server signs from a read-only home, outlives its token, and stops when asked")
    func itSignsFromAReadOnlyHomeOutlivesItsTokenAndStopsWhenAsked() throws {
        let token = try RealToken(.p11Kit)
        defer { withExtendedLifetime(token) {} }
        var user = try Workspace(environment: token.environment, pin: token.pin)
        try user.run(keyhold: "init", "--token", token.uri)
        try user.run(keyhold: "key", "create", "release")
        let publicKey = try PublicKey(importing: Data(user.run(keyhold: "key", "public", "release").utf8))
        try user.write(token.pin + "\n", to: "keyhold-pin")
        user.environment.merge(["KEYHOLD_PIN": "", "CREDENTIALS_DIRECTORY": user.directory.path]) { $1 }

        let socket = "\(user.directory.path)/socket"
        let server = try BackgroundServer(
            user.withReadOnlyHome.launcher + ["\(Program.buildDirectory)/ServerExample", socket, "release"],
            environment: user.environment
        ) { BackgroundServer.isListening(at: socket) }
        func ask(_ requests: String...) throws -> [String] {
            let input = Data(requests.map { $0 + "\n" }.joined().utf8)
            return try Program.run(["python3", "-c", Self.client, socket], input: input).text.split(separator: "\n")
                .map(String.init)
        }
        let message = Data("ship it".utf8)
        let signing = "sign \(message.base64EncodedString())"
        func signsCorrectly() throws {
            let reply = try #require(try ask(signing).first)
            try publicKey.verify(#require(Data(base64Encoded: String(reply.dropFirst("ok 1 ".count)))), for: message)
        }

        #expect(try ask("health", "public-key") == ["ok", "ok 1 " + publicKey.export(as: .der).base64EncodedString()])
        #expect(try ask("", "sign !", "export") == Array(repeating: "error invalid-input", count: 3))
        try signsCorrectly()
        token.killServer()
        #expect(try ask("health", signing) == ["error token-absent", "error token-absent"])
        try token.restartServer()
        try signsCorrectly()

        #expect(server.terminate() == 0)
        #expect(!FileSystem.exists(socket))
        #expect(server.log.contains("request=6 sign key=release outcome=ok") && !server.log.contains(token.pin))
        #expect(server.log.contains("reconnect-token"))
    }
}
