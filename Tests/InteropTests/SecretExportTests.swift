import Foundation
import Harness
import KeyholdFormats
import KeyholdTesting
import TestSupport
import Testing

extension Dice {
    fileprivate mutating func text() -> String {
        (0..<roll(6)).map { _ in
            pick(
                "a", "B", " ", ",", ";", "\"", "'", "`", "\\", "$x", "#", "=", "\n", "\r", "\t", "é", "e\u{301}", "🔑",
                "\u{FEFF}")
        }.joined()
    }

    fileprivate mutating func value() -> Secret {
        roll(4) == 0 ? Secret((0..<roll(20)).map { _ in UInt8(roll(256)) }) : Secret(text())
    }

    fileprivate mutating func decorating<Item: PasswordItem>(_ item: Item) -> Item {
        var item = item
        if roll(2) == 0 { item.label = text() }
        if roll(4) == 0 { item.comment = text() }
        if roll(4) == 0 { (item.itemDescription, item.creator) = (text(), UInt32(roll(3))) }
        if roll(8) == 0 { item.attributes.fields[.account] = [0xFF, UInt8(roll(256))] }
        item.isSynchronizable = roll(8) == 0
        item.accessControl.accessibility = pick(.whenUnlocked, .afterFirstUnlock, .always)
        return item
    }
}

@Suite(.blocking) struct SecretExportTests {
    /// Every field that a caller can set, and the value.
    private func contents(of keychain: Keychain) throws -> [Fields: Secret] {
        let generic = try keychain.all(.genericPasswords.isSynchronizable(nil)).map { ($0.attributes.fields, $0.value) }
        let internet = try keychain.all(.internetPasswords.isSynchronizable(nil)).map {
            ($0.attributes.fields, $0.value)
        }
        let own: [Field] = [.accessGroup, .created, .modified, .nonce, .valueHash]
        return Dictionary(uniqueKeysWithValues: (generic + internet).map { ($0.removing(own).removingEmptyValues, $1) })
    }

    @Test("An export imports again unchanged", arguments: SecretExport.Format.allCases)
    func roundTrip(format: SecretExport.Format) throws {
        let test = try TestKeychain()
        let (source, target) = (try test.keychain.confined(to: ["a"]), try test.keychain.confined(to: ["b"]))
        var dice = Dice(state: 14)
        try source.transaction { transaction in
            for number in 0..<150 {
                guard format != .env else {
                    let value = Secret(dice.text().utf8.filter { $0 != 0x0D })
                    try transaction.add(GenericPassword(account: "V\(number)", value: value))
                    continue
                }
                var generic = GenericPassword(service: dice.text(), account: dice.text(), value: dice.value())
                if dice.roll(4) == 0 { generic.generic = dice.value().revealData() }
                try transaction.upsert(dice.decorating(generic))
                var site = InternetPassword(
                    server: dice.pick("a.example", "A.Example", "::1", "bü cher", ""), account: dice.pick("", "ada"),
                    value: dice.value())
                (site.scheme, site.port) = (dice.pick("https", "https", "", "1 2"), dice.pick(0, 443, 8443))
                (site.path, site.securityDomain) = (dice.pick("", "/", "a", "/a b/%2F?"), dice.pick("", "", "realm"))
                _ = try? transaction.add(dice.decorating(site))
            }
        }
        let file = try SecretExport(of: source, service: nil, as: format, isPartial: false).contents()
        for _ in 1...2 { try target.importSecrets(from: file) }
        #expect(try contents(of: source).count >= 150 && contents(of: target) == contents(of: source))
        #expect(try SecretExport(of: target, service: nil, as: format, isPartial: false).contents() == file)
    }

    @Test("Python and a shell read an export, which is for its owner alone") func otherReaders() throws {
        let run = try Workspace.withTools().transcript(
            #"""
            printf %s "$1" | keyhold secret set A --service s --label "$1"; printf '\xff\0' | keyhold secret set B
            printf 'a,"b"\nc' | keyhold secret set C --presence
            touch out.json; chmod 644 out.json
            for format in json csv; do keyhold secret export --format $format -o out.$format; done
            keyhold secret export --format env --service s -o out.env; stat -c %a out.*
            (source out.env; [[ $A == "$1" ]])
            python3 - "$1" << 'END'
            import base64, csv, json, sys
            for rows in json.load(open("out.json"))["secrets"], list(csv.DictReader(open("out.csv", newline=""))):
                values = {row["name"]: base64.b64decode(row.get("base64", "")) or row["value"].encode() for row in rows}
                assert values == {"A": sys.argv[1].encode(), "B": b"\xff\0", "C": b'a,"b"\nc'}
                assert [row["label"] for row in rows if row.get("label")] == [sys.argv[1]]
            END
            keyhold secret import out.csv --group copy; keyhold secret list --group copy --name C | grep -c user-presence
            """#, awkwardName)
        #expect(run.text == "600\n600\n600\n1\n" && run.errors.contains(#"other attributes of "A""#))
    }

    @Test("What may not leave, or does not fit, stops an export or is named") func guards() throws {
        let user = try Workspace.withTools()
        try user.keychain.authenticated(with: Authentication(applicationPassword: "word")).add(
            GenericPassword(
                account: "own", value: "hidden", accessControl: AccessControl(requiring: .applicationPassword)))
        let run = try user.transcript(
            #"""
            printf hidden | keyhold secret set here --accessible when-unlocked-this-device-only
            printf hidden | keyhold secret set A --group other; printf b | keyhold secret set B; printf '\xff' | keyhold secret set C
            fails 9 '"here", which is for this device only' keyhold secret export -o out; test ! -e out
            fails 9 '"C", whose value is not text' keyhold secret export --format env
            printf 'a\rb' | keyhold secret set R --service cr; fails 9 'carriage return' keyhold secret export --format env --service cr
            keyhold secret delete R --service cr; keyhold secret export --format env --partial
            """#)
        #expect(run.text == "B='b'\n")
        for omission in [#""here""#, #""own""#, #""C""#, #"the access group "other""#] {
            #expect(run.errors.contains("left out \(omission)"))
        }
    }

    @Test("An export asks for presence once, and ends if it is refused") func presence() throws {
        let test = try TestKeychain()
        for name in ["a", "b"] {
            try test.keychain.add(
                GenericPassword(account: name, value: "v", accessControl: AccessControl(requiring: .userPresence)))
        }
        let before = test.presence.requests.count
        #expect(try SecretExport(of: test.keychain, service: nil, as: .json, isPartial: false).records.count == 2)
        #expect(test.presence.requests.count == before + 1)
        test.presence.answer = .cancel
        #expect(throws: KeychainError.self) {
            try SecretExport(of: test.keychain, service: nil, as: .json, isPartial: true)
        }
    }

    @Test("In the library too, a default port is the same as none") func defaultPorts() throws {
        let test = try TestKeychain()
        let urls = try ["https://a.example", "https://a.example:443", "https://a.example:8443"].map {
            try #require(URL(string: $0))
        }
        try test.keychain.add(InternetPassword(url: urls[2], value: "other"))
        for (stored, asked, value) in [(0, 1, "first"), (1, 1, "second"), (0, 1, "third")] {
            try test.keychain.upsert(InternetPassword(url: urls[stored], value: Secret(value)))
            #expect(try test.keychain.all(.internetPasswords.url(urls[asked])).map(\.value) == [Secret(value)])
        }
    }

    @Test("A URL finds a password that was stored with capitals, or under both spellings of its port")
    func storedSpellings() throws {
        let user = try Workspace.withTools()
        for (server, port) in [("Mixed.Example", 443), ("both.example", 0), ("both.example", 443)] {
            var site = InternetPassword(server: server, account: "ada", value: Secret("\(port) "))
            (site.scheme, site.port) = ("https", port)
            try user.keychain.add(site)
        }
        let run = try user.transcript(
            #"""
            for host in mixed.example Mixed.Example:443 both.example both.example:443; do keyhold secret get --url https://$host; done
            printf new | keyhold secret set ada --url https://mixed.example; keyhold secret get --url https://ada@mixed.example
            """#)
        #expect(run.text == "443 443 0 443 new")
        #expect(try user.keychain.count(.internetPasswords) == 3)
        #expect(
            try user.keychain.delete(.internetPasswords.url(#require(URL(string: "https://both.example:443")))) == 1)
        #expect(try user.transcript("keyhold secret delete --url https://both.example").errors.contains(#""ada" for"#))
    }
}
