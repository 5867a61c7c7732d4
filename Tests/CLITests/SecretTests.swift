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
}
