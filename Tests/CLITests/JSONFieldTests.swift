import Foundation
import Harness
import KeyholdBase
import TestSupport
import Testing

@testable import KeyholdCLI

/// Scripts depend on the fields of `--json`, so they are held to a listing.
@Suite(.blocking) struct JSONFieldTests {
    /// Each runs after those above it, and so finds something to report.
    static let runs = [
        "init --generate-pin pin --recovery-file code", "log enable", "key create a --label l --tag t",
        "key create b --exportable",
        "key rotate a", "key list", "key show a", "key show a --algorithms", "key public a -o a.pem",
        "key export b -o b.pem", "key delete b --yes", "key import b b.pem", "key adopt c 'pkcs11:object=foreign'",
        "sign --key a file -o file.sig", "verify --key a --signature file.sig file", "encrypt --key a file -o sealed",
        "decrypt --key a sealed", "age identity a", "secret set s --service x --label l < file",
        "secret set --url https://me@example.com/ < file", "secret get s --service x", "secret list",
        "secret import env", "secret generate g", "secret rename g h", "secret export", "secret delete s --service x",
        "cert self-sign --key a --subject CN=ca --ca -o ca.pem",
        "cert request --key b --subject CN=b --san b.example -o b.csr",
        "cert issue --key a --issuer ca.pem b.csr -o b.crt", "cert import b.crt --label leaf", "cert list",
        "cert show leaf", "cert export leaf", "cert delete leaf",
        "cert renew --key a --issuer ca.pem b.crt", "cert revoke --key a --issuer ca.pem b.crt",
        "cert crl --key a --issuer ca.pem", "jwt sign --key a claims -o token",
        "jwt verify --key a token", "jwt jwks a", "ssh sign --key a --namespace n file",
        "ssh certify --key a --principal p a.pem", "ssh certify --key a --principal p a.pem -o a-cert.pub",
        "ssh add a --certificate a-cert.pub", "ssh list", "ssh remove a", "ssh git-setup --key a --global",
        "pgp public --key a --user-id u", "pgp sign --key a file",
        "token list \"$HERE\"",
        "token show", "token test --yes", "token clear-failures", "token change-pin --new-pin-file pin",
        "slot add passphrase --new-passphrase-file pin", "slot add recovery-code --recovery-file second", "slot list",
        "slot remove \"$(keyhold slot list | awk '/passphrase/ { print $1 }')\" --yes", "doctor", "backup copy",
        "restore copy --home restored --recovery-file code", "key create later", "restore copy --in-place --yes",
        "rekey --yes --recovery-file third",
        "recover --recovery-file third", "store move \"$DATABASE\"", "log show", "log show --file file", "log disable",
        "unlock --for 1h", "status", "env", "grant add --user 4242 --key a --allow use", "grant list",
        "grant remove --user 4242 --key a", "lock --stop",
        "manual", "completions bash",
    ]

    @Test("Every field of --json is listed, and no listed field is gone") func everyFieldIsListedAndNoneIsGone() throws
    {
        var user = try Workspace(initialized: false)
        let server = try PostgreSQLServer.shared
        user.environment["DATABASE"] = try server.url(database: server.makeDatabase())
        user.environment["KEYHOLD_PIN"] = nil
        user.environment["HERE"] = "pkcs11:?module-path=\(Workspace.softHSM)"
        try user.run(
            "echo A=b > env; echo '{}' > claims; git config --global user.name test; git config --global user.email test@example.com"
        )
        var found = Set<String>()
        for run in Self.runs {
            let command = try #require(Command.all.first { "\(run) ".hasPrefix("\($0.name) ") })
            let report = try json(user.run("keyhold \(run) --json"))
            found.formUnion(fields(in: report).map { "\(command.name): \($0)" })
            guard run.hasPrefix("init") else { continue }
            user.environment["KEYHOLD_PIN"] = try user.run("printf %s \"$(< pin)\"")
            try user.run("\(pkcs11Tool) --keypairgen --key-type EC:prime256v1 --label foreign --id 77")
            // This gives `doctor` something to find.
            try user.run("chmod 755 home")
        }
        let failure = try json(user.attempt("keyhold key show absent --json").errors)
        found.formUnion(fields(in: failure).map { "any failure: \($0)" })
        let rejection = try json(user.attempt("keyhold jwt verify --key a claims --json").errors)
        found.formUnion(Set(fields(in: rejection)).subtracting(fields(in: failure)).map { "jwt verify failure: \($0)" })

        let listing = try String(contentsOfFile: "\(repositoryRoot)/docs/api/json.list", encoding: .utf8)
        let listed = Set(listing.split(separator: "\n").map(String.init))
        #expect(listed.subtracting(found).sorted() == [], "these are gone, which breaks scripts")
        #expect(
            found.subtracting(listed).isEmpty,
            "list these:\n\(found.subtracting(listed).sorted().joined(separator: "\n"))")
    }

    /// The path of each value, as jq writes it.
    private func fields(in value: Any, at path: String = "") -> [String] {
        if let members = value as? [String: Any], !members.isEmpty {
            return members.flatMap { fields(in: $1, at: "\(path).\($0)") }
        }
        guard let items = value as? [Any] else { return [path] }
        return items.isEmpty ? ["\(path)[]"] : items.flatMap { fields(in: $0, at: "\(path.isEmpty ? "." : path)[]") }
    }
}
