import Foundation
import Harness
import TestSupport
import Testing

@Suite(.blocking) struct LogTests {
    private func logging() throws -> Workspace {
        let user = try Workspace.withKey()
        try user.run("keyhold log enable; test -s home/activity.log")
        return user
    }

    @Test("Python reads a day's work from the log, which holds no secret and outlasts a restore") func format() throws {
        let user = try logging()
        let lines = try user.run(
            #"""
            printf hunter2 | keyhold secret set db --service app
            keyhold secret list; keyhold key list; keyhold key public release; keyhold secret get db --service app
            keyhold sign --key release file -o file.sig
            keyhold encrypt --key release file | keyhold decrypt --key release
            keyhold key create soft --exportable; keyhold key export soft -o soft.pem
            keyhold key rotate release; keyhold key delete release@2 --yes
            keyhold backup copy; keyhold secret delete db --service app; keyhold restore copy --in-place --yes
            printf %s "$KEYHOLD_PIN" > pin; keyhold token change-pin --new-pin-file pin
            keyhold rekey --yes --recovery-file code; keyhold recover --recovery-file code
            keyhold log disable; keyhold secret get db --service app
            echo; echo ----
            python3 - "$(sha256sum < file)" "$(openssl pkey -pubin -in public.pem -outform der | sha256sum)" $$ <<'END'
            import datetime, json, os, sys
            text = open("home/activity.log").read()
            assert "hunter2" not in text and os.environ["KEYHOLD_PIN"] not in text and "a release" not in text
            assert os.stat("home/activity.log").st_mode & 0o777 == 0o600
            begun = set()
            for entry in map(json.loads, text.splitlines()):
                age = datetime.datetime.now(datetime.timezone.utc) - datetime.datetime.strptime(entry["time"], "%Y-%m-%dT%H:%M:%S.%f%z")
                assert 0 <= age.total_seconds() < 600
                caller, item = entry["caller"], entry.get("item", {})
                assert (caller["uid"], caller["program"], caller["parent"]) == (os.geteuid(), "keyhold", "bash"), caller
                if entry["operation"] == "sign":
                    assert entry["signed"] == "sha256:" + sys.argv[1][:64]
                    assert item["fingerprint"] == "SHA256:" + sys.argv[2][:64]
                if entry["outcome"] == "begun":
                    begun.add(entry["change"])
                    continue
                if "change" in entry: begun.remove(entry["change"])
                print(entry["operation"], entry["outcome"], *[item[name] for name in ("name", "version", "account") if name in item])
            assert not begun
            END
            """#)
        let expected = """
            enable-log done
            add done db
            read done db
            sign done release 1
            decrypt done release 1
            add done soft 1
            export-key done soft 1
            add done release 2
            destroy-key done release 2
            backup done
            delete done db
            restore done
            change-pin done
            rekey done
            recover done
            disable-log done

            """
        #expect(lines.components(separatedBy: "----\n").last == expected)
        #expect(try user.listed("outcome", by: "keyhold log show") == Array(repeating: "done", count: 16))
    }

    @Test("--file finds the signatures of a file with every kind of algorithm, and no others") func signedFiles() throws
    {
        let user = try logging()
        try user.run(
            """
            keyhold key create rsa --type rsa2048 --exportable; keyhold key create ed --type ed25519 --exportable
            openssl dgst -sha384 -binary file > digest; head -c 2000000 /dev/zero > large
            keyhold sign --key release file large
            keyhold sign --key ed file large
            keyhold sign --key rsa --algorithm rsaSignatureMessagePSSSHA512 file -o sig
            keyhold sign --key rsa --algorithm rsaSignatureMessagePKCS1v15SHA1 file -o sig
            keyhold sign --key rsa --algorithm rsaSignatureRaw file -o sig
            keyhold sign --key release --algorithm ecdsaSignatureDigestX962SHA384 digest -o sig
            keyhold sign --key release --algorithm ecdsaSignatureDigestX962 digest -o sig
            """)
        func matches(_ file: String) throws -> [String] {
            try user.listed("matches", by: "keyhold log show --file \(file)")
        }
        #expect(try matches("file") == Array(repeating: "file", count: 7))
        #expect(try matches("digest") == ["digest", "file"])
        #expect(try matches("- < large") == ["file", "file"])
        #expect(try matches("file --key ed") == ["file"])
        #expect(try matches("public.pem") == [])
    }

    @Test("--file recognizes SSH signatures, commits, tags, JWTs and certificates") func signedDocuments() throws {
        let user = try logging()
        try user.run(
            """
            keyhold ssh sign --key release --namespace file file -o one
            keyhold ssh sign --key release --namespace mail file -o two
            echo '{}' | keyhold jwt sign --key release -o token
            keyhold cert self-sign --key release --subject CN=ca -o ca.pem; openssl x509 -in ca.pem -outform der -out ca.der
            keyhold ssh certify --key release --principal p public.pem -o id-cert.pub
            git init -q; git config user.name test; git config user.email test@example.com
            keyhold ssh git-setup --key release; git commit -q -S --allow-empty -m first; git tag -s v1 -m first
            git cat-file commit HEAD > commit; git cat-file tag v1 > tag
            """)
        let cases = [
            "file": ["ssh-signature"], "file --namespace mail": ["ssh-signature", "ssh-signature"], "token": ["jwt"],
            "ca.pem": ["x509"], "ca.der": ["x509"], "id-cert.pub": ["ssh-certificate"], "commit": ["git-object"],
            "tag": ["git-object"],
        ]
        for (file, forms) in cases {
            #expect(try user.listed("matches", by: "keyhold log show --file \(file)") == forms, "\(file)")
        }
    }

    @Test("A log from elsewhere is filtered by key, caller and time, with no keychain") func filters() throws {
        let user = try Workspace(initialized: false)
        let rows = [
            ("a", "2026-03-01T00:00:00.000Z", "alice", 1000, "git", "release", 1),
            ("b", "2026-03-01T23:59:59.999Z", "bob", 1001, "alice", "release", 2),
            ("c", "2026-03-02T00:00:00.000Z", "bob", 1001, "curl", "web", 1),
        ]
        let lines = rows.map {
            #"{"time":"\#($1)","caller":{"user":"\#($2)","uid":\#($3),"program":"\#($4)"},"operation":"\#($0)","#
                + #""item":{"group":"\#($5)s","name":"\#($5)","version":\#($6),"fingerprint":"SHA256:\#($0)"},"outcome":"done"}"#
        }
        try user.write("\u{FEFF}" + lines.joined(separator: "\r\n"), to: "saved")
        let cases = [
            "--key release": "ab", "--key release@2": "b", "--key SHA256:c": "c", "--caller alice": "a",
            "--caller 1001": "bc", "--program git": "a", "--group webs": "c", "--until 2026-03-01": "ab",
            "--since 2026-03-02": "c", "--since 2026-03-02T01:59+02:00 --until 2026-03-01T23:59:59Z": "b",
            "--since 5000w": "abc", "--until 5000w": "",
        ]
        for (options, expected) in cases {
            #expect(
                try user.listed("operation", by: "keyhold log show saved \(options)").joined() == expected, "\(options)"
            )
        }
        for time in ["2026-02-30", "2026", "yesterday", "2026-03-01T25:00"] {
            try user.expectFailure("keyhold log show saved --since \(time)", status: 2, saying: "takes a date")
        }
        try user.expectFailure("keyhold log show", status: 3, saying: "no keychain and no log")
        try user.expectFailure("keyhold log enable", status: 3, saying: "keyhold init")
    }

    @Test("Hostile names stay text") func hostileNames() throws {
        let user = try logging()
        let service = "a\n{\"time\":\"x\"}\u{1B}[2J\u{202E}  done"
        try user.run("keyhold secret set s --service \"$1\" < file", service)
        let (table, log) = (try user.run("keyhold log show"), try user.run("cat home/activity.log"))
        #expect(table.split(separator: "\n").count == 3)
        #expect(log.split(separator: "\n").count == 4)
        #expect(!(table + log).unicodeScalars.contains { $0 == "\u{1B}" || $0 == "\u{202E}" })
        let entries = try #require(json(user.run("keyhold log show --json")) as? [[String: Any]])
        #expect((entries.last?["item"] as? [String: Any])?["service"] as? String == service)
    }

    @Test("With a full log nothing is released or changed, and the advice works") func fullLog() throws {
        var user = try logging()
        try user.run("keyhold secret set s < file; head -c 2000000 /dev/zero >> home/activity.log")
        user.prelude = "ulimit -f 1000\n"
        for command in [
            "sign --key release file --format base64", "secret get s", "secret delete s", "key create new",
            "key delete release --yes", "token change-pin --new-pin-file file", "backup copy",
        ] {
            try user.expectFailure("keyhold \(command)", status: 10, saying: "keyhold log disable")
        }
        #expect(try user.transcript("keyhold log disable").errors.contains("does not say so"))
        #expect(try user.run("test ! -e copy; keyhold secret get s") == "a release\n")
        #expect(try user.listed("name", by: "keyhold key list") == ["release"])
        try user.expectSigns("release")
        try user.expectFailure("keyhold log enable", status: 10, saying: "the log cannot be written")
        try user.expectSigns("release")
    }

    @Test("No line is lost among many writers, a torn line and rotation") func crowd() throws {
        let user = try logging()
        let shown = try user.transcript(
            """
            printf '{"time":"20' >> home/activity.log
            for writer in 1 2 3 4; do mkdir $writer; (cd $writer; touch $(seq 50); keyhold sign --key release *) & done
            until grep -q sign home/activity.log; do sleep 0.01; done
            mv home/activity.log home/activity.log.2; wait
            keyhold sign --key release file -o sig
            cp home/activity.log home/activity.log.1; truncate -s 0 home/activity.log
            keyhold sign --key release file -o sig
            keyhold log show | grep -c ' sign '
            gzip home/activity.log.2; keyhold log show > /dev/null
            zcat home/activity.log.2.gz | keyhold log show - home/activity.log.1 home/activity.log | grep -c ' sign '
            """)
        #expect(shown.text == "202\n202\n")
        #expect(shown.errors.contains("activity.log.2\" is not a whole entry, and was left out\n"))
        #expect(shown.errors.contains("is compressed"))
    }
}
