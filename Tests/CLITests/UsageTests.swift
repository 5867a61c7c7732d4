import Foundation
import Harness
import Testing

@testable import KeyholdCLI

@Suite(.blocking) struct UsageTests {
    @Test("Every command is in the overview, and has help with an example of itself") func help() throws {
        let user = try Workspace(initialized: false)
        let overview = try user.run("keyhold --help")
        for command in Command.all {
            let help = try user.run("keyhold $1 --help", command.name)
            #expect(overview.contains("  \(command.name)  "))
            #expect(help.split(separator: "Example:").last?.contains("keyhold \(command.name)") == true)
            for option in command.options { #expect(help.contains("--\(option.name)")) }
        }
        #expect(try user.run("keyhold help verify").contains("(--key NAME | --public-key FILE)"))
        #expect(try user.run("keyhold --version").wholeMatch(of: /keyhold \d+\.\d+\.\d+\n/) != nil)
    }

    @Test(
        "A mistaken command line is explained before anything is opened",
        arguments: [
            ("", "no command"), ("key", "key create"), ("key lst", #""key lst" is not a command"#),
            ("sign file", "--key is missing"), ("sign file --key", "needs a value"), ("sign --ky k", "unknown"),
            ("--key k sign", "after the command"), ("sign -k a -k b", "twice"), ("key create", "NAME is missing"),
            ("key create k --type p255", "p256"), ("key list --json=no", "takes no value"),
            ("verify -s file", "--key or --public-key"), ("encrypt -k k --public-key file", "together"),
            ("verify -k k -s -", "only one input"), ("sign -k k file file -o out", "FILE.sig"),
            ("key public k --format sec1-pem", "choose one of"), ("token show pkcs11: --token pkcs11:", "twice"),
        ])
    func mistake(arguments: String, words: String) throws {
        try Workspace(initialized: false).expectFailure("keyhold $1", arguments, status: 2, saying: words)
    }

    @Test("With --json, a command prints one JSON value") func reports() throws {
        let user = try Workspace(initialized: false)
        try user.run("\(CertificateTests.make("web.key", "web.pem")); echo \"$KEYHOLD_PIN\" > pin")
        for (command, member) in [
            ("init", "home"), ("key create k", "uri"), ("key show k", "fingerprint"), ("key list", "name"),
            ("key public k", "value"), ("key import web web.key", "name"), ("key export web", "value"),
            ("sign -k k file -o file.sig", "signatures"), ("verify -k k -s file.sig file", "valid"),
            ("encrypt -k k file -o sealed", "output"), ("decrypt -k k sealed", "base64"),
            ("secret set s < file", "name"), ("secret get s", "value"), ("secret list", "service"),
            ("secret delete s", "deleted"), ("cert import web.pem", "subject"), ("cert list", "id"),
            ("cert show web", "issuer"), ("cert export web", "value"), ("cert delete web", "deleted"),
            ("token list", "uri"), ("token show", "keys"), ("token change-pin --new-pin-file pin", "label"),
            ("token clear-failures", "cleared"), ("key delete k --yes", "deleted"),
        ] {
            let value = try json(user.run("keyhold --json \(command)"))
            let object = value as? [String: Any] ?? (value as? [[String: Any]])?.first
            #expect(object?[member] != nil, "\(command)")
        }
        let binary = try user.object(#"printf '\xFF' | keyhold secret set s; keyhold secret get s --json"#)
        #expect(binary["value"] is NSNull && binary["base64"] as? String == "/w==")
        let failure = try json(user.attempt("keyhold key show k --json").errors) as? [String: [String: String]]
        #expect(failure?["error"]?["code"] == "item-not-found")
    }

    @Test("-o writes through links and into pipes, and keeps a file's mode") func destinations() throws {
        try Workspace.withKey().run(
            """
            touch real; chmod 640 real; ln -s real link; keyhold key public release -o link
            test -L link; cmp real public.pem; test "$(stat -c %a real)" = 640
            mkfifo pipe; keyhold key public release -o pipe & cmp pipe public.pem; wait $!; test -p pipe
            """)
    }
}
