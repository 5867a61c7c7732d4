import Foundation
import Harness
import KeyholdFormats
import Testing

private func read(_ file: Data) throws -> [String] {
    try SecretsFile(Secret(file)).entries.flatMap(\.records).map { "\($0.name)=\($0.value.revealString() ?? "")" }
}

@Suite(.blocking) struct SecretsTests {
    @Test(
        "Files of secrets are read as people save them",
        arguments: [
            (
                "# note\n\n  export A = b  \nB=c d # note\nC=e#f\nD=\nE= # note\nF=#g\nexport=h",
                ["A=b", "B=c d", "C=e#f", "D=", "E=", "F=#g", "export=h"]
            ),
            (#"A='$b \n "c" #d' # note"#, [#"A=$b \n "c" #d"#]),
            (#"A="b\n\"c\" \$d \\ 'e'""#, ["A=b\n\"c\" $d \\ 'e'"]),
            ("A=\"b\n\nc\"\nB='d\ne'\n", ["A=b\n\nc", "B=d\ne"]), (#"A="\d+""#, [#"A=\d+"#]),
            ("A=`x y` # note\nB=`'c' \"d\"\n$e \\n`", ["A=x y", "B='c' \"d\"\n$e \\n"]),
            (#"A=C:\new=5$"#, [#"A=C:\new=5$"#]),
            ("a.b-c=Zoë 日本\nA=1\nA='1'", ["a.b-c=Zoë 日本", "A=1"]), ("A=\u{301}b", ["A=\u{301}b"]),
            ("\n{\"A\": \"\\ud83d\\ude00\\n\",\n\"B\": 1.10, \"C\": true}\n", ["A=😀\n", "B=1.10", "C=true"]),
        ] as [(String, [String])])
    func readsFilesAsPeopleSaveThem(text: String, expected: [String]) throws {
        let windows = text.replacingOccurrences(of: "\n", with: "\r\n")
        let files = [
            Data(text.utf8), Data(("\u{FEFF}" + windows).utf8),
            Data(text.replacingOccurrences(of: "\n", with: "\r").utf8),
            Data([0xFF, 0xFE]) + windows.data(using: .utf16LittleEndian)!,
            Data([0xFE, 0xFF]) + text.data(using: .utf16BigEndian)!,
        ]
        for file in files { #expect(try read(file) == expected) }
    }

    @Test(
        "An ambiguous line is named by its number, and is not repeated",
        arguments: [
            "B=$hunter2", "B=\"${hunter2}\"", "export B=`hunter2`", "B=`hunter2", "B=“hunter2”", "B='hunter2",
            "B='hunter2'x", "hunter2",
            "B: hunter2", "=hunter2",
            "B=hunter2\\\nC=d", "export B=hunter2 C=d", #"B="C:\new\hunter2""#, "A=hunter2", "B=hunter2\0",
        ])
    func namesTheAmbiguousLine(line: String) {
        let error = #expect(throws: KeychainError.self) { try read(Data("A='a\r\nb'\r\n\(line)\r\n".utf8)) }
        #expect(error?.reason.hasPrefix("line 3: ") == true)
        #expect(error?.description.contains("hunter2") == false)
    }

    @Test("What is no value in a file of secrets is refused with its cause") func refusesWhatIsNotAValue() throws {
        for value in ["null", "[]", "{}", "'a'"] {
            expectFailure(.invalidInput, "line 2") { try read(Data("{\n\"A\":\(value)}".utf8)) }
        }
        expectFailure(.invalidInput, "line 2") { try read(Data("A=b\nB=caf".utf8) + [0xE9]) }
        #expect(try read(Data("A=b # caf".utf8) + [0xE9]) == ["A=b"])
        expectFailure(.invalidInput, "no variable") { try read(Data("# nothing".utf8)) }
        expectFailure(.invalidInput, "128 MiB") { try read(Data(count: 129 << 20)) }
    }

    @Test("An import stores every secret or none") func importsAllOrNothing() throws {
        let run = try Workspace.withTools().transcript(
            #"""
            for _ in 1 2; do echo B=old | keyhold secret import --service s; done
            printf 'A=a\nB=new\n' > .env; fails 4 'line 2' keyhold secret import .env --service s
            fails 3 'no secret' keyhold secret get A --service s; keyhold secret get B --service s
            keyhold secret import .env --service s --replace --json; keyhold exec --service s --all printenv A B
            """#)
        #expect(run.text.hasPrefix(#"old{"service":"s","imported":["A","B"],"#) && run.text.hasSuffix("}\na\nnew\n"))
    }

    @Test("exec hands over exact bytes, no PIN, the signals and the status") func runsCommands() throws {
        let run = try Workspace.withTools().transcript(
            #"""
            printf '%s\xff' "$1" | tee value | keyhold secret set odd; printf 'a\0b' | keyhold secret set binary
            A=old KEYHOLD_PIN_FILE=pin keyhold exec --env A=odd --env odd -- env -0 > environment
            [[ $(grep -zc -e ^KEYHOLD_PIN -e "$KEYHOLD_PIN" -e ^A=old environment) == 0 ]]
            keyhold exec --env A=odd -- sh -c 'printf %s "$A"' | cmp - value
            echo input | keyhold exec --env A=odd cat
            fails 42 mine keyhold exec --env A=odd -- sh -c 'echo mine >&2; exit 42'
            fails 42 mine env --ignore-signal=CHLD keyhold exec --env A=odd -- sh -c 'echo mine >&2; exit 42'
            fails 137 mine keyhold exec --env A=odd -- sh -c 'echo mine >&2; kill -KILL $$'
            fails 3 '"A" does not exist' keyhold exec --env A=absent -- echo ran
            fails 2 NUL keyhold exec --env A=binary -- echo ran; fails 2 twice keyhold exec --env A=odd --env A=odd -- echo ran
            fails 2 'cannot run' keyhold exec --env A=odd -- ./absent
            keyhold exec --env A=odd -- sh -c 'trap "exit 7" TERM; echo ready; while :; do sleep 0.02; done' > log &
            awaits ready log; kill -TERM $!; wait $! || echo $?
            """#, awkwardName)
        #expect(run.text == "input\n7\n")
    }

    @Test("A program under exec hears that its terminal has closed") func hangUp() throws {
        let run = try Workspace.withTools().transcript(
            #"""
            printf value | keyhold secret set name
            python3 - << 'END'
            import os, pty
            child, terminal = pty.fork()
            if child == 0:
                script = 'trap "exit 7" HUP; echo ready; for n in $(seq 1000); do sleep 0.02; done'
                os.execvp("keyhold", ["keyhold", "exec", "--env", "A=name", "--", "sh", "-c", script])
            os.read(terminal, 5)
            os.close(terminal)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            END
            """#)
        #expect(run.text == "7\n")
    }

    @Test("Many files are signed with one login") func signsManyFilesWithOneLogin() throws {
        let run = try Workspace.withTools().transcript(
            #"""
            keyhold key create release; keyhold key public release > key.pem
            mkdir files; for n in {1..20} "$1"; do echo "$n" > "files/$n"; done; names=(files/*)
            keyhold sign --key release --pin-command 'echo >> logins; printenv KEYHOLD_PIN' "${names[@]}"
            for name in "${names[@]}"; do openssl dgst -sha256 -verify key.pem -signature "$name.sig" < "$name"; done | grep -c OK
            wc -l < logins
            """#, awkwardName)
        #expect(run.text == "21\n1\n")
    }
}
