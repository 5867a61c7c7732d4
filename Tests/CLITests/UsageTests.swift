import Foundation
import Harness
import Testing

@testable import KeyholdCLI

@Suite(.blocking) struct UsageTests {
    @Test("Every command is in the whole list, and has help with an example of itself") func help() throws {
        let user = try Workspace(initialized: false)
        let overview = try user.run("keyhold help all")
        for command in Command.all {
            let help = try user.run("keyhold $1 --help", command.name)
            #expect(overview.contains("  \(command.name)  "))
            #expect(help.split(separator: "Example:").last?.contains("keyhold \(command.name)") == true)
            for option in command.options { #expect(help.contains("--\(option.name)")) }
        }
        #expect(try user.run("keyhold help verify").contains("(--key NAME | --public-key FILE)"))
        #expect(try user.run("keyhold --version").wholeMatch(of: /keyhold \d+\.\d+\.\d+\n/) != nil)
    }

    @Test("The first screen fits a small terminal, and leads to every command") func firstScreen() throws {
        let user = try Workspace(initialized: false)
        let (asked, unasked) = (try user.attempt("keyhold --help"), try user.attempt("keyhold"))
        #expect(asked.status == 0 && asked.errors.isEmpty && unasked.status == 2 && unasked.output.isEmpty)
        for screen in [asked.text, unasked.errors] {
            let lines = screen.split(separator: "\n", omittingEmptySubsequences: false)
            #expect(lines.count <= 24 && lines.allSatisfy { $0.count < 80 }, "\(screen)")
            #expect(screen.contains("keyhold key create NAME") && screen.contains("keyhold help all"))
        }
        let listed = Help.topics.flatMap { $0.value.components(separatedBy: ", ") }
        #expect(listed.sorted() == CommandGroup(words: []).nextWords.sorted())
        let group = try user.run("keyhold secret --help")
        #expect(group.contains("  secret rename  ") && !group.contains("key create"))
    }

    @Test(
        "A slip suggests what was meant, and runs nothing",
        arguments: [
            ("inti", "keyhold init"), ("setup", "keyhold init"), ("sing file", "keyhold sign"),
            ("create key k", "keyhold key create"), ("list secrets", "keyhold secret list"),
            ("create-key k", "keyhold key create"), ("key generate k", "keyhold key create"),
            ("key ls", "keyhold key list"), ("keys list", "keyhold key list"), ("secret rm s", "keyhold secret delete"),
            ("secret show s", "keyhold secret get"), ("Secret gen", "keyhold secret generate"),
            ("key sign", "keyhold sign"), ("certificate", "keyhold cert"), ("rotate k", "keyhold key rotate"),
            ("version", "keyhold --version"), ("--jsno init", "--json"), ("init --stretchpin", "--stretch-pin"),
            ("sign -key k", "--key"), ("sign -k k -out file", "--output"), ("key delete k --force", "--yes"),
            ("encrypt --armour", "--armor"), ("unlock --timeout=1h", "--for"),
        ])
    func slip(arguments: String, meant: String) throws {
        let user = try Workspace(initialized: false)
        try user.expectFailure("keyhold $1", arguments, status: 2, saying: "did you mean `\(meant)`?")
        try user.run("test ! -e home")
    }

    @Test(
        "A word that may be a secret is not shown again",
        arguments: [
            "hunter2", "secret hunter2", "secrets hunter2", "-hunter2 init", "secret set db -phunter2",
            "secret set db --hunter2", "secret set db --lable=hunter2", "secret set db hunter2", "key-create-hunter2",
        ])
    func misplacedSecret(arguments: String) throws {
        let run = try Workspace(initialized: false).attempt("keyhold $1", [arguments])
        #expect(run.status == 2 && !run.errors.contains("hunter"), "\(run.errors)")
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
            ("sign -k k --frobnicate", "argument 4 is an unknown option"),
            ("restore file --in-place --new-token", "for example: keyhold restore keyhold.backup --in-place"),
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
