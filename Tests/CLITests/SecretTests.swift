import Foundation
import Harness
import Testing

@Suite(.blocking) struct SecretTests {
    @Test("Values go in and out byte for byte, up to the limit") func values() throws {
        let user = try Workspace()
        try user.run(
            #"""
            : > empty; printf '\xEF\xBB\xBFline \r\n\n' > text; printf '\0\xFF\0' > binary; head -c 16M /dev/urandom > most
            for name in empty text binary most; do cat $name | keyhold secret set s; keyhold secret get s | cmp - $name; done
            """#)
        try user.expectFailure("keyhold secret set s < /dev/zero", status: 2, saying: "16 MiB")
        try user.run(#"keyhold secret get s -o out; cmp out most; test "$(stat -c %a out)" = 600"#)
    }

    @Test("Services, URLs and groups keep secrets of one name apart") func addresses() throws {
        let user = try Workspace()
        let places = ["--service ci", "--service db", "--url https://example.com/a", "--service ci --group staff"]
        for place in places { try user.run(#"printf %s "$1" | keyhold secret set app $1"#, place) }
        for place in places { #expect(try user.run("keyhold secret get app $1", place) == place) }
        #expect(try user.run("keyhold secret get --url https://app@example.com") == places[2])
        #expect(try user.listed("name", by: "keyhold secret list --name app").count == 4)
        #expect(try user.listed("group", by: "keyhold secret list --service ci") == ["default", "staff"])
        try user.expectFailure("keyhold secret get app", status: 3, saying: #"--service "ci""#)
        for place in places { try user.run("keyhold secret delete app $1", place) }
        try user.expectFailure("keyhold secret delete app --service ci", status: 3, saying: "no secret")
        #expect(try user.listed("name", by: "keyhold secret list") == [])
    }

    @Test("Whatever a name holds, it stays text in listings, messages and JSON") func awkwardNames() throws {
        let user = try Workspace()
        let names = [
            "\u{1B}[2J\u{1B}]0;title\u{7}", "two\nlines\r", #"'); DROP TABLE records; -- "\"#,
            "$(touch x) `touch x` %s",
            "\u{202E}txt.exe\u{9B}\u{2028}", "--json", "\u{301}é 鍵 🔑",
        ]
        for name in names {
            try user.run(#"printf %s "$1" | keyhold secret set --service="$1" --label "$1" -- "$1""#, name)
            #expect(try user.run(#"keyhold secret get --service "$1" -- "$1""#, name) == name)
        }
        for member in ["name", "service", "label"] {
            #expect(try user.listed(member, by: "keyhold secret list") == names)
        }
        #expect(try user.run("keyhold secret list").split(separator: "\n").count == names.count + 1)
        let shown = try user.run(
            """
            exec 2>&1; keyhold key create k --label "$1" --tag "$1"; keyhold secret get "$1" || keyhold "$1" || true
            for form in '' --json; do keyhold secret list $form; keyhold key list $form; keyhold key show k $form; done
            test ! -e x
            """, names.joined())
        #expect(!shown.unicodeScalars.contains { "\u{1B}\u{7}\r\u{202E}\u{9B}\u{2028}".unicodeScalars.contains($0) })
    }

    @Test("A name that is not UTF-8 is refused, not turned into another") func undecodableName() throws {
        try Workspace().expectFailure(#"keyhold secret set $'caf\xE9' < file"#, status: 2, saying: "not UTF-8")
    }

    @Test(
        "A variable that names a path and is not UTF-8 is refused",
        arguments: ["KEYHOLD_HOME", "HOME", "XDG_DATA_HOME", "KEYHOLD_PIN_FILE"])
    func undecodableVariable(name: String) throws {
        let user = try Workspace(initialized: false)
        let variable = #""$1=$PWD/"$'caf\xE9'"#
        try user.expectFailure(
            "env -u KEYHOLD_HOME -u KEYHOLD_PIN \(variable) keyhold init", name, status: 2,
            saying: "\(name) is not UTF-8")
        #expect(try user.run("ls") == "file\n")
        // One that is not used stops nothing.
        try user.run("env \(variable) keyhold init --home home", name)
    }

    @Test("Arguments survive a preloaded library that sets a variable") func preloadedLibrary() throws {
        let script =
            "library=(/usr/lib/*/faketime/libfaketime.so.1); test -f $library; LD_PRELOAD=$library keyhold --version"
        #expect(try Workspace(initialized: false).run(script).hasPrefix("keyhold "))
    }

    @Test("A protection stays until it is named", arguments: ["--service s", "--url https://a.example"])
    func protections(place: String) throws {
        let user = try Workspace()
        let (here, presence) = ("when-unlocked-this-device-only", ["user-presence"])
        for (command, accessible, requires) in [
            ("set x --accessible \(here) --label l", here, []), ("set x --presence", here, presence),
            ("set x", here, presence),
            ("generate x --replace", here, presence), ("rename x y", here, presence),
            ("set y --accessible always", "always", presence), ("set y --no-presence", "always", []),
        ] {
            let secret = try user.object("keyhold secret \(command) \(place) --json < file")
            #expect(
                secret["accessible"] as? String == accessible && secret["requires"] as? [String] == requires,
                "\(command)")
            #expect(secret["label"] as? String == "l")
        }
    }

    @Test(
        "A default port and the case of a host make no other secret",
        arguments: [("https", 443), ("ssh", 22), ("imaps", 993)])
    func defaultPorts(scheme: String, port: Int) throws {
        let user = try Workspace()
        for (name, stored, asked) in [("a", "", ":\(port)"), ("b", ":\(port)", "")] {
            let script = """
                printf other | keyhold secret set $1 --url \(scheme)://host:1; printf old | keyhold secret set $1 --url $2
                keyhold secret get $1 --url $3; printf new | keyhold secret set $1 --url $3; keyhold secret get $1 --url $2
                keyhold secret delete $1 --url $3
                """
            #expect(try user.run(script, name, "\(scheme)://host\(stored)", "\(scheme)://HOST\(asked)") == "oldnew")
        }
        #expect(try user.listed("url", by: "keyhold secret list") == ["\(scheme)://host:1", "\(scheme)://host:1"])
    }

    @Test("A generated secret is even over its alphabet, and replaces none unasked") func generating() throws {
        let user = try Workspace()
        let first = try user.run("keyhold secret generate a; keyhold secret get a")
        #expect(first.wholeMatch(of: /[A-Za-z0-9]{32}/) != nil)
        try user.expectFailure("keyhold secret generate a", status: 4, saying: "--replace")
        try user.expectFailure("keyhold secret generate b --characters xx", status: 2, saying: "different")
        #expect(try user.run("keyhold secret get a") == first)
        let own = try user.run("keyhold secret generate a --replace --characters é鍵é --length 99; keyhold secret get a")
        #expect(own.count == 99 && Set(own) == ["é", "鍵"])
        // With 93 degrees of freedom, chance passes 220 less than once in 10¹¹ runs. A plain remainder gives about 1,800.
        let long = try user.run("keyhold secret generate c --alphabet printable --length 65536; keyhold secret get c")
        let (counts, mean) = (Dictionary(grouping: long.utf8) { $0 }.values.map { Double($0.count) }, 65536.0 / 94)
        #expect(counts.count == 94 && counts.map { ($0 - mean) * ($0 - mean) / mean }.reduce(0, +) < 220)
    }

    @Test("A renamed secret keeps its value, and overwrites none") func renaming() throws {
        let user = try Workspace()
        try user.run(
            "for name in a b; do for place in --service=s --url=https://one; do printf $name | keyhold secret set $name $place; done; done"
        )
        for move in ["a b --service s", "a b --url https://one", "a b --url https://one --to-url https://ONE:443"] {
            try user.expectFailure("keyhold secret rename \(move)", status: 4, saying: "nothing was changed")
        }
        try user.expectFailure("keyhold secret rename c b --service s", status: 3, saying: "no secret")
        let script = """
            keyhold secret rename a c --service s --to-service t; keyhold secret get c --service t
            keyhold secret rename b --url https://one --to-url https://two/in; keyhold secret get b --url https://two/in
            """
        #expect(try user.run(script) == "ab")
        #expect(try user.listed("name", by: "keyhold secret list") == ["c", "b", "a", "b"])
    }
}
