import Foundation
import Harness
import KeyholdBase
import TestSupport
import Testing

extension Workspace {
    static let softHSM = "/usr/lib/softhsm/libsofthsm2.so"

    /// A user with no settings and no devices, and a file named `file` to work on.
    init(initialized: Bool = true) throws {
        try self.init(environment: [:], pin: Self.pin)
        let settings = [
            "HOME": path, "XDG_RUNTIME_DIR": path, "MODULE": Self.softHSM,
            "SOFTHSM2_CONF": "\(path)/home/softhsm/softhsm2.conf",
            // A search of the registered modules must not reach this computer's own TPM or cards.
            "TPM2_PKCS11_TCTI": "swtpm:path=\(path)/no-tpm", "TPM2_PKCS11_STORE": path,
            "TSS2_FAPICONF": "\(path)/no-fapi", "PCSCLITE_CSOCK_NAME": "\(path)/no-pcscd",
        ]
        environment.merge(settings) { $1 }
        try write("a release\n", to: "file")
        if initialized { try run("keyhold init") }
    }

    /// Runs a script that must fail with this status and message, and print no data.
    func expectFailure(
        _ script: String, _ arguments: String..., status: Int32, saying words: String,
        at place: SourceLocation = #_sourceLocation
    ) throws {
        let program = try attempt(script, arguments)
        let comment: Comment = "\(script) \(arguments): \(program.errors)"
        #expect(program.status == status, comment, sourceLocation: place)
        #expect(program.errors.contains(words), comment, sourceLocation: place)
        #expect(program.output.isEmpty, comment, sourceLocation: place)
    }

    func object(_ script: String, at place: SourceLocation = #_sourceLocation) throws -> [String: Any] {
        try #require(json(run(script, at: place)) as? [String: Any], sourceLocation: place)
    }

    /// One member of each object in the JSON list that a command prints.
    func listed(_ member: String, by command: String, at place: SourceLocation = #_sourceLocation) throws -> [String] {
        let items = try #require(json(run(command + " --json", at: place)) as? [[String: Any]], sourceLocation: place)
        return items.compactMap { $0[member] as? String }
    }

    /// Signs `file` with a key, and has OpenSSL check the signature against `publicKey`.
    func expectSigns(
        _ key: String, publicKey: String = "public.pem", options: String = "",
        at place: SourceLocation = #_sourceLocation
    ) throws {
        let script = """
            keyhold sign --key "$1" \(options) file -o file.sig
            openssl dgst -sha256 -verify "$2" -signature file.sig file
            """
        #expect(try run(script, key, publicKey, at: place) == "Verified OK\n", sourceLocation: place)
    }

    /// A keychain with a token key named `release`, whose public half is in `public.pem`.
    static func withKey() throws -> Workspace {
        let workspace = try Workspace()
        try workspace.run("keyhold key create release; keyhold key public release -o public.pem")
        return workspace
    }

    /// No keychain, but an empty SoftHSM configured from the file that users start from.
    static func withSharedSoftHSM() throws -> Workspace {
        var workspace = try Workspace(initialized: false)
        workspace.environment["SOFTHSM2_CONF"] = "\(workspace.path)/softhsm2.conf"
        try workspace.run(
            #"mkdir tokens; sed "s|@TOKENS@|$PWD/tokens|" "$1" > "$SOFTHSM2_CONF"; echo 87654321 > so.pin"#,
            "\(repositoryRoot)/softhsm-config/softhsm2.conf")
        return workspace
    }
}

func json(_ text: String) throws -> Any { try JSONSerialization.jsonObject(with: Data(text.utf8)) }

/// The start of a `pkcs11-tool` command that is logged in to a workspace's first token.
let pkcs11Tool = #"pkcs11-tool --module "$MODULE" --token-label "${LABEL:-keyhold}" --login --pin env:KEYHOLD_PIN"#
