import Foundation
import Harness
import Testing

@Suite(.blocking) struct CrowdTests {
    @Test("Sixteen processes sign and write at once, and nothing fails or is lost") func sixteenProcesses() throws {
        let user = try Workspace.withKey()
        try user.run(
            """
            for worker in {1..16}; do
                for round in {1..10}; do
                    keyhold sign --key release file -o $worker-$round.sig
                    printf %s $worker-$round | keyhold secret set $worker-$round
                done &
                workers+=($!)
            done
            failures=0; for worker in "${workers[@]}"; do wait $worker || ((++failures)); done; test $failures = 0
            for name in *.sig; do openssl dgst -sha256 -verify public.pem -signature $name file; done
            """)
        let names = (1...16).flatMap { worker in (1...10).map { "\(worker)-\($0)" } }.sorted()
        #expect(try user.listed("name", by: "keyhold secret list").sorted() == names)
        #expect(
            try user.run("for worker in {1..16}; do keyhold secret get $worker-10; done")
                == (1...16).map { "\($0)-10" }.joined())
    }

    @Test("Of eight processes that make one keychain or one key at once, one succeeds") func oneWinner() throws {
        let user = try Workspace(initialized: false)
        for command in ["init", "key create k"] {
            let statuses = try user.run(
                "for _ in {1..8}; do { keyhold $1 >&2 && echo 0 || echo $?; } & done | sort", command)
            #expect(statuses == "0\n" + String(repeating: "4\n", count: 7), "\(command)")
        }
        #expect(try user.run("\(pkcs11Tool) --list-objects --type privkey").ranges(of: "Private Key").count == 1)
    }

    @Test("Signing runs that are killed at random moments lose no key", arguments: ["KILL", "INT"])
    func kills(signal: String) throws {
        let user = try Workspace.withKey()
        // The window follows the machine's speed: it widens after a hit and narrows after a miss.
        try user.run(
            """
            RANDOM=7; window=30000; hits=0; keyhold sign --key release file -o file.sig
            for _ in {1..400}; do
                status=0
                timeout --foreground --preserve-status -s $1 $((1 + window * RANDOM / 32768))e-6 \
                    keyhold sign --key release file -o file.sig || status=$?
                if ((status == 0)); then ((window -= window / 4)); continue; fi
                test $status = $((128 + $(kill -l $1)))
                ((window += window / 16)); ((++hits < 40)) || break
            done
            test $hits = 40; openssl dgst -sha256 -verify public.pem -signature file.sig file
            """, signal)
        try user.expectSigns("release")
    }
}
