import Foundation
import Harness
import KeyholdFormats
import KeyholdTesting
import TestSupport
import Testing

extension Workspace {
    /// Has the plug-in on the PATH, and a file `plain` of more than one chunk.
    fileprivate static func withAge() throws -> Workspace {
        var user = try Workspace.withTools()
        user.environment["PATH"] = "\(user.path("bin")):\(user.environment["PATH"] ?? "")"
        user.prelude += #"""
            seal() { keyhold encrypt --format age "$@"; }
            recipient() { keyhold key public "$1" --format age; }
            opens() { keyhold decrypt --key "$@" | cmp - plain; }

            """#
        try user.run(
            #"mkdir bin; ln -s "$1" bin/age-plugin-keyhold; head -c 70000 /dev/urandom > plain"#, Program.keyhold)
        return user
    }
}

/// Debian's age, which is 1.1, is the judge. `scripts/check/age` tries 1.3.
@Suite(.blocking) struct AgeTests {
    @Test("age and Keyhold open each other's files, with keys that were made for age and for SSH", .alsoThroughDaemon)
    func bothWays() throws {
        try Workspace.withAge().run(
            #"""
            age-keygen -o x; age-keygen -y x > x.pub
            ssh-keygen -q -N '' -t ed25519 -f ed; ssh-keygen -q -N '' -t rsa -b 2048 -f rsa
            for key in x ed rsa; do keyhold key import $key $key; done
            recipient x | cmp - x.pub; keyhold key export x --format age | cmp - <(tail -n 1 x)
            age -R x.pub -R ed.pub -R rsa.pub plain > theirs
            seal --key x -r "$(< ed.pub)" -R rsa.pub plain > ours
            for key in x ed rsa; do opens $key theirs; age -d -i $key ours | cmp - plain; done
            """#)
    }

    @Test("Every size round the edge of a chunk or a line goes both ways, armored or not") func sizes() throws {
        let user = try Workspace.withAge()
        let key = try PrivateKey(type: .x25519)
        let recipient = try AgeRecipient(key.publicKey)
        try user.write(key.export(as: .age).revealData(), to: "identity")
        // With one such recipient, 40 bytes fill the armor's last line.
        for size in [0, 1, 39, 40, 41, 65_535, 65_536, 65_537, 131_072] {
            let plain = Data(try Randomness.bytes(count: size + 1).dropLast())
            for armored in [false, true] {
                try user.write(Age.encrypt(plain, to: [recipient], armored: armored), to: "ours")
                try user.run(
                    "age -d -i identity ours > back; age -r $1 $2 back > theirs", "\(recipient)", armored ? "-a" : "")
                #expect(try user.read("back") == plain)
                #expect(try Age.decrypt(user.read("theirs"), with: [key]) == Secret(plain))
            }
        }
    }

    @Test("age uses a token key through the plug-in, before and after a rotation", .alsoThroughDaemon)
    func plugin() throws {
        try Workspace.withAge().run(
            #"""
            keyhold key create inbox --usage decrypt --group team
            older=$(keyhold age identity inbox --group team -o identity --json | jq -r .pluginRecipient)
            age -r "$older" plain > first; keyhold key rotate inbox --group team
            age -e -i identity -a plain > second; seal --key inbox --group team plain > third
            for file in first second third; do age -d -i identity $file | cmp - plain; opens inbox --group team $file; done
            opens inbox@2 --group team second
            fails 1 'not encrypted to this key; its recipients are 1 p256tag' keyhold decrypt --key inbox@1 --group team second
            """#)
    }

    @Test("A bare URI opens a file, with a token's P-256, X25519 or RSA key", arguments: ["p256", "x25519", "rsa2048"])
    func bareURI(type: String) throws {
        try Workspace.withAge().run(
            #"""
            uri=$(keyhold key create k --type $1 --json | jq -r .uri); export KEYHOLD_HOME=$PWD/none
            keyhold age identity "$uri" -o identity --json | jq -r '.pluginRecipient // .recipient' > list
            age -R list plain > sealed; opens "$uri" sealed; age -d -i identity sealed | cmp - plain
            """#, type)
    }

    @Test("The plug-in leaves other identities their turn, and says why it fails") func amongOthers() throws {
        try Workspace.withAge().run(
            #"""
            keyhold key create inbox; keyhold key create gone; age-keygen -o other
            for key in inbox gone; do keyhold age identity $key -o $key; done; keyhold key delete gone --yes
            age -e -i other plain > theirs; KEYHOLD_PIN=wrong age -d -i inbox -i other theirs | cmp - plain
            seal --key inbox plain > ours; age -d -i gone -i inbox ours 2> said | cmp - plain; grep -q 'no key named' said
            age -d -j keyhold ours | cmp - plain
            fails 1 KEYHOLD_PIN env -u KEYHOLD_PIN age -d -i inbox ours
            fails 1 'no key is named' age -e -j keyhold plain
            """#)
    }

    @Test("A damaged file leaves no output, and the old one as it was") func damage() throws {
        try Workspace.withAge().run(
            #"""
            keyhold key create inbox; seal --key inbox plain -o sealed; echo old > old; mkdir out
            head -c -1 sealed > short; head -c -$((70000 - 65536 + 16)) sealed > cut; cat sealed old > long
            for file in short cut long; do fails 1 'damaged or cut short' keyhold decrypt -k inbox $file -o out/new; done
            fails 1 'after 65536 bytes' keyhold decrypt -k inbox short -o old; [[ $(< old) == old && -z $(ls -A out) ]]
            sed '1a -> added\n' sealed > changed; fails 1 'has been changed' keyhold decrypt -k inbox changed
            keyhold decrypt -k inbox sealed -o old; cmp old plain; [[ $(stat -c %a old) == 600 ]]
            keyhold decrypt -k inbox sealed --json | jq -r .base64 | base64 -d | cmp - plain
            """#)
    }

    @Test("Mistakes are named, with what to do instead") func mistakes() throws {
        try Workspace.withAge().run(
            #"""
            keyhold key create signer --usage sign; keyhold key create wide --type p384; keyhold key create ed --type ed25519
            age-keygen -o x; r=$(age-keygen -y x); truncate -s 2G huge
            fails 2 'use --format age' keyhold encrypt --key wide huge
            fails 2 'needs --format age' keyhold encrypt -r $r plain
            fails 9 'use --format age' keyhold encrypt --public-key x plain
            fails 9 'could not decrypt' seal --key signer plain; fails 9 'could not decrypt' recipient signer
            fails 9 'no recipients for p384' seal --key wide plain; fails 9 'one in the store' seal --key ed plain
            fails 2 mistyped seal -r ${r%?} plain; fails 2 'goes after --key' seal -r signer plain
            fails 2 'line 3: this is an identity' seal -R x plain; grep -q SECRET-KEY fails.err && exit 1
            ssh-keygen -q -N '' -t ecdsa -f ec; (cat ec.pub; echo $r) > list
            seal -R list plain 2> said | age -d -i x | cmp - plain; grep -q 'leaving out.*line 1.*ECDSA' said
            """#)
    }

    @Test("An input far beyond the memory allowed goes through") func constantMemory() throws {
        try Workspace.withAge().run(
            #"""
            keyhold key create inbox; truncate -s 700M huge; ulimit -v 600000
            seal --key inbox huge | keyhold decrypt --key inbox | cmp - huge
            """#)
    }
}

private let vectorsPath = "\(repositoryRoot)/../shared/vectors/age"

@Suite(.blocking) struct AgeLibraryTests {
    let key: PrivateKey
    let recipient: AgeRecipient

    init() throws {
        key = try PrivateKey(type: .x25519)
        recipient = try AgeRecipient(key.publicKey)
    }

    @Test("The published cases decrypt", .enabled(if: FileSystem.exists(vectorsPath), "needs the published vectors"))
    func vectors() throws {
        let names = try FileSystem.entries(of: vectorsPath)
        #expect(!names.isEmpty)
        for name in names {
            let contents = try FileSystem.read("\(vectorsPath)/\(name)", limit: 1 << 24)
            let gap = try #require(contents.firstRange(of: [0x0A, 0x0A]))
            let facts = String(decoding: contents[..<gap.lowerBound], as: UTF8.self)
            var file = Data(contents[gap.upperBound...])
            if facts.contains("compressed: zlib") {
                let script = "import sys, zlib; sys.stdout.buffer.write(zlib.decompress(sys.stdin.buffer.read()))"
                file = try Program.run(["python3", "-c", script], input: file).output
            }
            let keys = try facts.matches(of: /identity: (\S+)/).map { try PrivateKey(importing: Data($0.1.utf8)) }
            let digest = try HashAlgorithm.sha256.digest(of: Age.decrypt(file, with: keys))
            #expect(facts.contains("payload: \(digest.hex)"), "\(name)")
        }
    }

    @Test("Files and data are awaited, with every version of a key", .alsoThroughDaemon) func awaited() async throws {
        let user = try Workspace(sharing: TestKeychain())
        let first = try await user.keychain.createKey(named: "inbox")
        try await Age.encrypt(
            fileAt: user.path(user.write("notes", to: "plain")), to: [AgeRecipient(first.publicKey)], armored: true,
            output: user.path("sealed"))
        await expectAsyncFailure(.invalidInput) {
            try await Age.encrypt(
                fileAt: user.path("plain"), to: [AgeRecipient(first.publicKey)], output: user.path("plain"))
        }
        _ = try await user.keychain.rotateKey(named: "inbox")
        let keys = try await user.keychain.all(Query.privateKeys.named("inbox").includingRetired())
        try await Age.decrypt(fileAt: user.path("sealed"), with: keys, output: user.path("opened"))
        #expect(try user.read("opened") == Data("notes".utf8))
        #expect(try await Age.decrypt(user.read("sealed"), with: keys) == "notes")
    }

    @Test("A stream may come a byte at a time", arguments: [false, true]) func trickle(armored: Bool) throws {
        func trickling(_ data: Data) -> (UnsafeMutableRawBufferPointer) -> Int {
            var rest = data[...]
            return { buffer in
                guard let byte = rest.popFirst() else { return 0 }
                buffer[0] = byte
                return 1
            }
        }
        var (sealed, opened) = (Data(), Data())
        try Age.encrypt(to: [recipient], armored: armored, reading: trickling(Data("notes".utf8))) { sealed += $0 }
        try Age.decrypt(with: [key], reading: trickling(sealed)) { opened += $0 }
        #expect(opened == Data("notes".utf8))
    }

    @Test("A key's uses and guards hold, and a file asks once", .alsoThroughDaemon) func usesAndGuards() throws {
        let test = try TestKeychain()
        let signer = try test.keychain.createKey(named: "signer", options: KeyOptions(uses: [.sign, .keyAgreement]))
        expectFailure(.unsupported, "not decrypt") {
            try Age.decrypt(Age.encrypt(Data(), to: [AgeRecipient(signer.publicKey)]), with: [signer])
        }
        for type in [KeyType.p256, .x25519, .ed25519] {
            let guarded = try test.keychain.createKey(
                named: type.name, type: type, in: type == .p256 ? .token : .store,
                options: KeyOptions(accessControl: AccessControl(requiring: .userPresence)))
            let others = try (0..<2).map { _ in try AgeRecipient(PrivateKey(type: type).publicKey) }
            let file = try Age.encrypt(Data("notes".utf8), to: others + [AgeRecipient(guarded.publicKey)])
            expectFailure(.interactionNotAllowed) {
                try Age.decrypt(file, with: [guarded.authenticated(with: Authentication(interaction: .fail))])
            }
            let before = test.presence.requests.count
            #expect(try Age.decrypt(file, with: [guarded]) == "notes")
            #expect(test.presence.requests.count == before + 1)
        }
    }

    @Test("Text reads the same however it was saved") func savedText() throws {
        let ssh = try AgeRecipient(PrivateKey(type: .ed25519).publicKey)
        let armor = String(decoding: try Age.encrypt(Data("notes".utf8), to: [recipient], armored: true), as: UTF8.self)
        let list = "# the team\n\nPublic key: \(recipient) # laptop\nno-pty \(ssh) me@example.com\n"
        let identity = try "# created: today\n" + #require(key.export(as: .age).revealString())
        let savings: [(String) -> Data] = [
            { Data($0.dropLast().utf8) }, { Data(("\u{FEFF}" + $0.replacing("\n", with: "\r\n")).utf8) },
            { Data(("\n  " + $0.replacing("\n", with: " \n\n\t")).utf8) }, { Data(("# see below\n" + $0).utf8) },
            { Data([0xFF, 0xFE] + $0.utf8.flatMap { [$0, 0] }) },
        ]
        for save in savings {
            #expect(try Age.decrypt(save(armor), with: [key]) == "notes")
            #expect(try AgeRecipient.all(in: save(list)) == [recipient, ssh])
            #expect(try PrivateKey(importing: save(identity)).publicKey == key.publicKey)
        }
        expectFailure(.invalidInput, "after its END") { try Age.decrypt(Data((armor + armor).utf8), with: [key]) }
        expectFailure(.invalidInput, "cut short") { try Age.decrypt(Data(armor.dropLast(40).utf8), with: [key]) }
    }

    @Test(
        "A malformed header is refused, and an endless one within its limit",
        arguments: [
            ("v2\n", "", "only v1"), ("v1\r\n", "", "line ends"), ("v1\n-> a  b\n\n", "", "start a stanza"),
            ("v1\n-> a\nAB\n", "", "not base64"), ("v1\n-> a\nAA==\n", "", "not base64"),
            ("v1\n--- MAC\n", "", "no recipient"), ("v1\n-> scrypt a 18\n\n--- MAC\n", "", "passphrase"),
            ("v1\n-> X25519 MAC\nMAC\n--- MAC\n", "", "malformed"), ("v1\n-> X25519\nMAC\n--- MAC\n", "", "malformed"),
            ("v1\n-> ", "a", "16 KiB"), ("v1\n", "-> a\n\n", "1024 recipients"),
            ("v1\n-> a\n", String(repeating: "A", count: 64) + "\n", "2 MiB"),
        ])
    func refusal(start: String, repeated: String, cause: String) throws {
        // This stands for 32 zeros, which as a share are a point of low order.
        let head = "age-encryption.org/" + start.replacing("MAC", with: String(repeating: "A", count: 43))
        var (rest, given) = (Bytes(head.utf8)[...], 0)
        let error = failure {
            try Age.decrypt(with: [key]) { buffer in
                if rest.isEmpty { rest = Bytes(String(repeating: repeated, count: 64).utf8)[...] }
                let piece = rest.prefix(buffer.count)
                piece.withUnsafeBytes(buffer.copyMemory)
                (rest, given) = (rest.dropFirst(piece.count), given + piece.count)
                return piece.count
            } writing: { _ in
                Issue.record("there is no plain text")
            }
        }
        #expect(error?.reason.contains(cause) == true, "\(String(describing: error))")
        #expect(given < 2 << 20 + 32 << 10)
    }

    @Test("Recipients that nobody could decrypt for, or too many, are refused") func badRecipients() throws {
        let two: Bytes = [2] + Bytes(repeating: 0, count: 31)
        expectFailure(.invalidInput, "curve") { try AgeRecipient(PublicKey(rawRepresentation: two, family: .ed25519)) }
        expectFailure(.invalidInput, "low order") {
            try AgeRecipient(PublicKey(rawRepresentation: Bytes(repeating: 0, count: 32), family: .x25519))
        }
        expectFailure(.invalidInput, "no recipient") { try Age.encrypt(Data(), to: []) }
        expectFailure(.invalidInput, "limit of 1024") {
            try AgeRecipient.all(in: Data(String(repeating: "\(recipient),", count: 1025).utf8))
        }
    }
}
