import Foundation
import Harness
import KeyholdFormats
import KeyholdTesting
import Testing

/// Each secret as `place name=value`.
private func read(_ text: String) throws -> [String] {
    try SecretsFile(Secret(text)).entries.flatMap(\.records).map {
        "\($0.url ?? "[\($0.service ?? "")]") \($0.name)=\($0.value.revealString() ?? "")"
    }
}

@Suite(.blocking) struct SecretImportTests {
    static let exports: [(String, [String])] = [
        (
            #"""
            name,url,username,password,note
            a.example,https://A.example:443/login,ada," p,""1 ",
            a.example,https://A.example:443/login,ada," p,""1 ",
            App,android://aGFzaA-_==@com.example.app/,ada,2,seed
            b.example,https://b.example/?token=t,,3
            Odd,http://[oops,bob,4,
            """#,
            [
                #"https://a.example/login ada= p,"1 "#, "android://com.example.app ada=2",
                "[android://com.example.app] ada/url=android://aGFzaA-_==@com.example.app/",
                "[android://com.example.app] ada/notes=seed", "https://b.example =3",
                "[https://b.example] /url=https://b.example/?token=t", "[Odd] bob=4", "[Odd] bob/url=http://[oops",
            ]
        ),
        (
            #"""
            "url","username","password","httpRealm","formActionOrigin","guid","timeCreated","timeLastUsed","timePasswordChanged"
            "https://a.example","ada","1",,"https://a.example","{5e}","1","2","3"
            "chrome://FirefoxAccounts","id","{""a"":1}","Firefox Accounts credentials",,"{5f}","1","2","3"
            """#, ["https://a.example ada=1", #"chrome://firefoxaccounts id={"a":1}"#]
        ),
        (
            "Title,URL,Username,Password,Notes,OTPAuth\nShop (ada),https://a.example/,ada,1,,otpauth://totp/a?secret=S",
            ["https://a.example ada=1", "[https://a.example] ada/totp=otpauth://totp/a?secret=S"]
        ),
        (
            #"""
            folder,favorite,type,name,notes,fields,reprompt,login_uri,login_username,login_password,login_totp
            Work,1,login,Forum,,PIN: 12,0,"https://a.example,m.a.example",ada,1,SEED
            ,,note,Shopping,"milk, bread",,0,,,,
            """#,
            [
                "https://a.example ada=1", "https://m.a.example ada=1", "[https://a.example] ada/fields=PIN: 12",
                "[https://a.example] ada/totp=SEED", "[] Shopping=milk, bread",
            ]
        ),
        (
            #"""
            "Group","Title","Username","Password","URL","Notes","TOTP","Icon","Last Modified","Created"
            "Root/Home","Router","admin","1","192.0.2.1:8080","","","0","2024-01-02T03:04:05Z","2024-01-02T03:04:05Z"
            "Root","Safe","","2","","left, right","","0","2024-01-02T03:04:05Z","2024-01-02T03:04:05Z"
            """#, ["https://192.0.2.1:8080 admin=1", "[] Safe=2", "[] Safe/notes=left, right"]
        ),
        (
            "Title,Url,Username,Password,OTPAuth,Favorite,Archived,Tags,Notes,Answer\nBank,,ada,1,,false,false,a;b,,Rex",
            ["[Bank] ada=1", "[Bank] ada/answer=Rex"]
        ),
        ("sep=;\nPassword;Username;URL\n\n1,5;ada;https://a.example\n;;", ["https://a.example ada=1,5"]),
        ("A='1\nname,username,password\n'", ["[] A=1\nname,username,password\n"]),
    ]

    @Test("Every cell of an export arrives", arguments: exports) func readsExports(text: String, expected: [String])
        throws
    {
        #expect(try read(text) == expected)
        #expect(try read("\u{FEFF}" + text.replacing("\n", with: "\r\n") + "\r\n") == expected)
    }

    @Test(
        "A table that cannot be read names the line and the cause, and no cell",
        arguments: [
            ("url,username,password\na,b,\"hunter2", "line 2: a quote is never closed"),
            ("url,username,password\na,\"b\nc\",\"x\"hunter2", "line 3: there is more after"),
            ("url,username,password\na,b,c,hunter2", "line 2: the row has 4 cells"),
            ("url,username,password\na,hunter2", "line 2: the row has 2 cells"),
            ("My passwords\nurl,username,password\na,b,hunter2", "line 1: there is text above"),
            ("url, username, password\na, b, hunter2", "padded"), ("a,b,hunter2", "header"),
            ("name,value,other\na,b,hunter2", "line 2: it has a field other"),
            (#"{"version":1,"secrets":[{"name":"hunter2"}]}"#, "secret 1"),
            (#"{"version":2,"secrets":[]}"#, "version 1"),
            (#"{"encrypted":false,"items":[]}"#, "Bitwarden"), ("PK\u{3}\u{4}hunter2", "zip archive"),
            ("```json\n{}", "fence"),
        ])
    func refusesTables(text: String, cause: String) {
        let error = #expect(throws: KeychainError.self) { try read(text) }
        #expect(error?.reason.contains(cause) == true && error?.description.contains("hunter2") == false)
    }

    @Test("A browser's 500 rows go in whole or not at all, and no row overwrites another") func importsABrowser() throws
    {
        let run = try Workspace.withTools().transcript(
            #"""
            { echo name,url,username,password,note
              for n in {1..500}; do echo "site,https://s$((n % 200)).example/,ada,hidden$n,hidden note $n"; done; } > all.csv
            fails 4 'line 202: the secret "ada" for "https://s1.example" is also that of line 2' keyhold secret import all.csv
            fails 4 --keep-both keyhold secret import all.csv --replace --dry-run
            keyhold secret import all.csv --keep-both --dry-run > plan; grep -c ^add plan; keyhold secret list --json
            for _ in 1 2; do keyhold secret import all.csv --keep-both 2>> plan; done
            keyhold secret export | grep -o 'hidden[^"]*' | sort | tee values | wc -l; uniq values | wc -l
            keyhold secret list --json >> plan; grep -c hidden plan || :
            keyhold secret get 'ada (3)/notes' --service https://s1.example
            """#)
        #expect(run.text == "1000\n[]\n1000\n1000\n0\nhidden note 401")
    }

    @Test("What is stored is replaced only when asked, by name, and under its protections") func meetsStoredSecrets()
        throws
    {
        let run = try Workspace.withTools().transcript(
            #"""
            printf old | keyhold secret set ada --url https://a.example:443 --presence --accessible always-this-device-only
            printf 'url,username,password,folder\nhttps://a.example,ada,new,Work\n' > new.csv
            fails 4 'exists with another value' keyhold secret import new.csv
            keyhold secret import new.csv --replace --dry-run | grep -c ^replace; keyhold secret get --url https://a.example
            keyhold secret import new.csv --replace; keyhold secret import new.csv; keyhold secret get --url https://a.example
            keyhold secret list --json
            """#)
        #expect(run.text.hasPrefix("1\noldnew") && run.errors.contains(#"replaced the secret "ada""#))
        #expect(run.text.ranges(of: #""accessible":"always-this-device-only","requires":["user-presence"]"#).count == 1)
        #expect(run.text.ranges(of: #""name""#).count == 1 && run.text.contains(#""comment":"folder: Work""#))
    }

    @Test("A dry run makes no key on the token") func dryRunLeavesTheToken() throws {
        try Workspace.withTools().run(
            #"""
            keyhold token show --json > before; printf 'name,value,requires\na,b,user-presence\n' > a.csv
            keyhold secret import a.csv --dry-run; keyhold token show --json | cmp - before
            """#)
    }

    @Test("A pass store arrives whole, or names what it would leave") func importsPass() throws {
        let run = try Workspace.withTools().transcript(
            #"""
            export GNUPGHOME=$PWD/gpg PASSWORD_STORE_DIR=$PWD/store; mkdir -m 700 gpg; trap 'gpgconf --kill all' EXIT
            git config --global user.name test; git config --global user.email test@example.com
            gpg --batch --passphrase '' --quick-generate-key test@example.com future-default default never
            { pass init test@example.com; pass git init
              echo 'one line' | pass insert --echo 'web/Zoë mail'; echo hidden | pass insert --echo .hidden
              printf 'first\nuser: ada\n\n' | pass insert --multiline web/deep/notes
              printf '\xff\0\n' | pass insert --multiline -- -binary; } >&2
            ln -s web/deep/notes.gpg store/link.gpg; ln -s .. store/web/loop; cp store/link.gpg store/.git/stray.gpg
            keyhold secret import store --dry-run | grep -c ^add

            echo text > store/README; fails 2 '"README", which is not a .gpg file' keyhold secret import store; rm store/README
            echo text > store/other.gpg; fails 2 '"other.gpg", which gpg did not decrypt' keyhold secret import store
            keyhold secret list --json; keyhold secret import store --service pass --partial
            for name in web/deep/notes link -binary; do
                keyhold secret get --service pass -- "$name" | cmp - <(pass show -- "$name")
            done
            keyhold secret get --service pass 'web/Zoë mail'; keyhold secret get --service pass .hidden
            mkdir empty; fails 2 'no .gpg file' keyhold secret import empty
            """#)
        #expect(run.text == "5\n[]\none linehidden" && run.errors.contains(#"left out "other.gpg""#))
    }

    @Test("The commands on the secrets page run as they are written") func pageRuns() throws {
        let run = try Workspace.withTools().transcript(DocsPage("secrets.md").blocks("sh").joined())
        #expect(run.text.hasSuffix("secondotpauth://totp/Forum?secret=JBSWY3DP"))
        #expect(run.errors.contains(#"left out "database""#))
    }
}
