import Foundation
import Harness
import Keyhold
import TestSupport
import Testing

/// The formats that 1.1.0 added, as that release wrote them.
@Suite(.blocking) struct AdditionsTests {
    let sample: Sample

    init() throws { sample = try Additions.committed.sample() }

    @Test("The keychain opens whole by its stretched PIN, and finishes the deletion that it had begun")
    func opensWhole() throws {
        func objectCount() throws -> Int {
            try Program.run(["find", sample.home, "-name", "*.object"]).text.split(separator: "\n").count
        }
        let before = try objectCount()
        try expectWhole(sample.open())
        #expect(try objectCount() == before - 2)
        let diagnosis = try Keychain.diagnose(home: sample.home, pin: sample.pin)
        #expect(diagnosis.isHealthy, "\(diagnosis.findings)")
    }

    @Test("It opens whole through the daemon") func opensThroughDaemon() throws {
        try sample.withDaemon { socket in
            let keychain = try Keychain.connect(to: socket, options: sample.options)
            defer { keychain.close() }
            #expect(try keychain.entries() == sample.expected)
        }
    }

    @Test("Its backup brings back the token, and with it every key") func backupRestores() throws {
        try sample.run("rm -r home; keyhold restore with-token.backup --recovery-file recovery-code.txt")
        try expectWhole(sample.open())
    }

    @Test("Its authority, Secret Service item, grants, keys for SSH, log and age identity are in force")
    func staysInUse() throws {
        let output = try sample.run(
            #"""
            trap 'keyhold lock --stop' EXIT
            keyhold log show --file authority.pem --json | jq -r '.[] | "\(.operation) \(.item.name)"'
            keyhold unlock --secret-service
            unset KEYHOLD_PIN
            keyhold cert list --issued --json | jq -r '.[] | "\(.subject) \(.reason)"'
            keyhold cert crl --key authority --issuer authority.pem -o list.pem
            openssl crl -in list.pem -CAfile authority.pem -noout 2>&1
            openssl crl -in list.pem -noout -text | grep -o Superseded
            /usr/bin/python3 -c 'import secretstorage
            [item] = secretstorage.search_items(secretstorage.dbus_init(), {"server": "mail", "user": "ada"})
            print(item.get_secret().decode(), item.get_secret_content_type(), len(item.get_attributes()))'
            keyhold grant list --json | jq -r '.[] | "\(.group) \(.key) \(.allow | join(",")) \(.problem)"'
            eval "$(keyhold env --ssh)"
            ssh-add -L | cut -d ' ' -f 1 | sort
            ln -s "$(command -v keyhold)" age-plugin-keyhold
            PATH=$PWD:$PATH age --decrypt --identity inbox.identity inbox.age
            """#)
        #expect(
            output == """
                sign signer
                CN=kept null
                CN=revoked superseded
                verify OK
                Superseded
                {} application/json 3
                default signer use null
                team null read,write null
                ssh-ed25519
                ssh-ed25519
                ssh-ed25519-cert-v01@openssh.com
                for the inbox
                """)
    }

    @Test("The daemon gives the recorded answers to the recorded requests") func daemonAnswers() throws {
        let replay = try Conversation(in: sample).replayToDaemon()
        #expect(replay.status == 0, "\(replay.errors)")
    }

    @Test("That comparison can fail") func changedAnswerIsNoticed() throws {
        let (value, other) = (Bytes("plum orchard".utf8).hex, Bytes("pear orchard".utf8).hex)
        try sample.run("sed -i s/\(value)/\(other)/ \(Conversation.fileName)")
        #expect(try Conversation(in: sample).replayToDaemon().errors.contains("differs in value"))
    }

    @Test("The client reads the recorded answers") func clientReads() throws {
        try Conversation(in: sample).replayToClient()
    }

    @Test("A new sample of them names no path of its own") func newAdditionsCanBeAFixture() throws {
        let original = try Additions.generated.get()
        #expect(try Program(["grep", "-r", original.directory.path, original.directory.path]).status == 1)
        #expect(try original.expected.allSatisfy { $0.value != nil })
        try original.keepIfAsked()
    }

    private func expectWhole(_ keychain: Keychain) throws {
        defer { keychain.close() }
        #expect(try keychain.entries() == sample.expected)
        let key = try keychain.key(dataRepresentation: sample.contents(of: "enclave.key"))
        try key.publicKey.verify(key.sign(Data([1])), for: Data([1]))
    }
}

@Suite(.blocking) struct AdditionsReaderTests {
    private static let inStore: [String] = [
        "authority issued CN=kept", "authority issued CN=revoked", "authority revoked CN=revoked for reason 4",
        "authority made a list", "an item of application/json has server=mail user=ada état=",
        "the wrapped key slim signs", "the wrapped key slim-rsa signs", "the wrapped key slim-guarded signs",
        "the key block enclave signs",
    ]
    private static let besideStore: [String] = [
        "user 4242 may use signer@1, signer@2, signer@4", "Unix group 4243 may read and write the group team",
        "SSH has signer@4 with ssh-ed25519-cert-v01@openssh.com", "SSH has signer@1",
        "the log has enable-log, add-grant, add-grant, sign, read, change-pin, backup, add",
        "the age identity is the X25519 key inbox of the group default",
        """
        the client sent agree, answer, approve, attest, begin, changed, check-health, check-keys, check-pin, commit, \
        count, decline, decrypt, delete, export, find, hello, lock, make-key, rollback, sign, status, store, unlock, update
        """,
        "the daemon sent ask, change, done, failure, item, restart",
    ]
    private static let arguments: [String] = ["--home", "home", "--key-block", "enclave.key"]

    @Test("The pages are enough to read all that 1.1.0 added", arguments: Additions.allCases)
    func readsHome(of additions: Additions) throws {
        let sample = try additions.sample()
        let more = ["--age-identity", "inbox.identity", "--conversation", Conversation.fileName]
        let reading = try Reading(of: sample, by: .token, Self.arguments + more)
        reading.expect(try sample.expected, withDeviceValues: true)
        #expect(reading.findings == Self.inStore + Self.besideStore)
        #expect(reading.intents.map { $0["intentProof"] != nil } == [true])
        #expect(!reading.hasUnknownFields, "the page lacks a field")
        let names = Set(reading.records.flatMap(\.attributes.keys))
        #expect(names.isSuperset(of: ["isImported", "highestVersion", "firstVersionNonce"]))
    }

    @Test("The token that the reader takes out of the backup opens it, and uses its wrapped keys")
    func readsBackup() throws {
        let sample = try Additions.committed.sample()
        let records = try Reading("with-token.backup", of: sample, by: .recoveryCode, ["--home", "home"]).records
        try sample.run("rm -r home/softhsm/tokens home/*.log home/*.on home/grants.json home/ssh-keys.json")
        for file in records where file.attributes["class"] == "9" {
            let path = try sample.path("home/softhsm/tokens/" + #require(file.attributes["path"]))
            try Program.run(["mkdir", "-p", FileSystem.parent(of: path)])
            try FileSystem.replace(path, with: #require(file.value.flatMap { Bytes(hex: $0.utf8) }))
        }
        let reading = try Reading("with-token.backup", of: sample, by: .token, Self.arguments)
        reading.expect(try sample.expected, withDeviceValues: false)
        #expect(reading.findings == Self.inStore)
    }
}
