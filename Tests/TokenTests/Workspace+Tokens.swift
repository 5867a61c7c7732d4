import Foundation
import Harness
import Keyhold
import TestSupport
import Testing

/// What a user does with any token, and how the results are checked.
extension Workspace {
    /// Checks that the command fails with this code, and names its cause.
    func isRefused(
        _ arguments: String..., with code: KeychainError.Code, saying cause: String,
        at: SourceLocation = #_sourceLocation
    ) throws {
        let program = try attempt(keyhold: arguments)
        // The code follows the token's own error, where there is one.
        let hasCode = program.errors.contains("(\(code))") || program.errors.contains("; \(code))")
        #expect(
            program.status != 0 && hasCode && program.errors.contains(cause),
            "\(arguments): \(program.errors)", sourceLocation: at)
    }

    /// Signs a file, and has the `openssl` program check the signature.
    func signsCorrectly(with key: String, _ options: [String] = [], openSSL: [String] = []) throws {
        let message = try write("ship it\n", to: "message")
        let signing = try attempt(keyhold: ["sign", "--key", key, message, "-o", "signature"] + options)
        try #require(signing.status == 0, "\(signing.errors)")
        let publicKey = try write(run(keyhold: "key", "public", key), to: "public.pem")
        try Program.run(
            ["openssl", "dgst", "-sha256", "-verify", publicKey, "-signature", "signature"] + openSSL + [message],
            directory: directory.path)
    }

    func signsCorrectly(withEd25519 key: String) throws {
        let message = try write("ship it\n", to: "message")
        try run(keyhold: "sign", "--key", key, message, "-o", "signature")
        let publicKey = try write(run(keyhold: "key", "public", key), to: "public.pem")
        try openSSL(
            "pkeyutl", "-verify", "-rawin", "-pubin", "-inkey", publicKey, "-sigfile", "signature", "-in", message)
    }

    /// Encrypts to the key, and decrypts with it.
    func decryptsCorrectly(with key: String) throws {
        try run(keyhold: "encrypt", "--key", key, "-o", "sealed", input: "at dawn")
        #expect(try run(keyhold: "decrypt", "--key", key, "sealed") == "at dawn")
    }

    @discardableResult func openSSL(_ arguments: String...) throws -> String {
        try Program.run(["openssl"] + arguments, directory: directory.path).text
    }

    /// What `key show` says.
    func report(on key: String) throws -> KeyReport {
        try JSONDecoder().decode(KeyReport.self, from: Data(run(keyhold: "key", "show", key, "--json").utf8))
    }

    /// Stores a password in one run, and reads it in the next.
    func keepsAPassword() throws {
        try run(keyhold: "secret", "set", "db", input: "plum orchard")
        #expect(try run(keyhold: "secret", "get", "db") == "plum orchard")
    }

    /// The private keys that the token itself lists.
    func tokenKeys() throws -> [TokenKeyReport] {
        struct Token: Decodable { let keys: [TokenKeyReport] }
        return try JSONDecoder().decode(Token.self, from: Data(run(keyhold: "token", "show", "--json").utf8)).keys
    }

    func unlockKind() throws -> String {
        struct Unlock: Decodable { let kind: String }
        struct Settings: Decodable { let unlock: Unlock }
        let file = try FileSystem.read("\(home)/settings.json", limit: 1 << 20)
        return try JSONDecoder().decode(Settings.self, from: Data(file)).unlock.kind
    }

    /// The same user, to whose programs the home is a read-only mount. File modes would not stop root.
    var withReadOnlyHome: Workspace {
        var user = self
        let script = #"mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@""#
        user.launcher += ["unshare", "--map-root-user", "--mount", "sh", "-c", script, home]
        return user
    }
}

struct TokenKeyReport: Decodable, Equatable {
    let label: String
    let id: String
    let fingerprint: String?
    let sensitive: Bool
    let extractable: Bool
}

struct KeyReport: Decodable {
    let location: String
    let origin: String?
    let requires: [String]
}
