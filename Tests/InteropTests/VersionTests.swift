import Foundation
import Harness
import KeyholdFormats
import KeyholdTesting
import Testing

/// Names whose keys are rotated, deleted and made again.
@Suite(.blocking) struct VersionTests {
    @Test("Processes that rotate one name at once each make a version", arguments: ["", "--exportable"])
    func rotationsTakeTurns(location: String) throws {
        let output = try Workspace.withTools().run(
            #"""
            keyhold key create s $1; rotations=()
            for n in 1 2 3 4 5; do keyhold key rotate s --json > $n.json & rotations+=($!); done
            for rotation in "${rotations[@]}"; do wait $rotation; done
            cat ?.json | grep -o '"version":[0-9]*' | cut -d: -f2 | sort | xargs
            keyhold key list --json | grep -o '"retired":false' | wc -l; keyhold doctor >&2
            """#, location)
        #expect(output == "2 3 4 5 6\n1\n")
    }

    @Test("While a name has any version, no number is given twice") func numbersAreNotReused() throws {
        let output = try Workspace.withTools().run(
            #"""
            version() { keyhold "$@" --json | grep -o '"version":[0-9]*' | cut -d: -f2; }
            drop() { keyhold key delete "$1" --yes; }
            keyhold key create s; keyhold key rotate s; drop s@2
            version key create s; version key rotate s; drop s@4; drop s@3
            openssl genpkey -algorithm ed25519 -out key.pem; keyhold key import s key.pem; version key show s
            drop s@1; version key rotate s; drop s@6
            keyhold key create other; version key adopt s "$(keyhold key show other --json | grep -o '"uri":"[^"]*' | cut -d'"' -f4)"
            keyhold doctor >&2; drop s; version key create s
            """#)
        #expect(output == "3\n4\n5\n6\n7\n1\n")
    }

    @Test("A number stays taken when its key is renamed, and when the version that remembers it goes")
    func numbersOutlastTheirKeys() throws {
        let test = try TestKeychain()
        let keychain = test.keychain
        try keychain.createKey(named: "s", in: .store)
        for _ in 0..<3 { try keychain.rotateKey(named: "s") }
        try keychain.update(.privateKeys.named("s")) { $0.name = "t" }
        for version in [1, 3] { try keychain.delete(.privateKeys.named("s@\(version)")) }
        #expect(try keychain.createKey(named: "s", in: .store).version == 5)
        try keychain.update(.privateKeys.named("s").includingRetired()) { $0.name = "u" }
        #expect(try keychain.attributes(of: .privateKeys.named("u").includingRetired()).map(\.version) == [2, 5])
    }

    @Test("Every version is tried, whatever its type") func triesEveryType() throws {
        let output = try Workspace.withTools().run(
            #"""
            echo data > file; types='p256 ed25519 rsa2048 x25519 p521 p384'; n=0
            for type in $types; do
                keyhold key create s --type $type $([[ $type != *25519 ]] || echo --exportable)
                if [[ $type != x25519 ]]; then
                    keyhold sign --key s file -o $type.sig; keyhold ssh sign --key s -n file file -o $type.ssh.sig
                    echo '{}' | keyhold jwt sign --key s -o $type.jwt
                fi
                [[ $type == *25519 ]] || keyhold encrypt --key s file -o $type.enc
                [[ $type != p256 ]] || keyhold sign --key s --format raw file -o raw.sig
                keyhold key rotate s; keyhold key delete s@$((n += 2)) --yes
            done
            keyhold key create s --type ed25519 --exportable
            for signature in *.sig; do cat file | keyhold verify --key s -s $signature; done
            for token in *.jwt; do keyhold jwt verify --key s $token; done | wc -l
            for sealed in *.enc; do keyhold decrypt --key s $sealed; done | xargs
            keyhold jwt jwks s | grep -o '"kid"' | wc -l
            echo more >> file; for name in p256 raw ed25519.ssh; do fails 1 signature keyhold verify --key s -s $name.sig file; done
            fails 1 'cannot be decrypted' keyhold decrypt --key s file
            """#)
        #expect(output == "5\ndata data data data\n6\n")
    }

    @Test("Many token versions decrypt, and are all destroyed") func manyVersions() throws {
        let user = try Workspace.withTools()
        let oldest = try user.keychain.createKey(named: "s")
        try user.write(oldest.publicKey.encrypt(Data("data".utf8)), to: "sealed")
        for _ in 0..<15 { try user.keychain.rotateKey(named: "s") }
        let output = try user.run(
            #"""
            keyhold key create kept; keyhold decrypt --key s sealed; keyhold key delete s --yes
            keyhold sign --key kept sealed -o sealed.sig; keyhold doctor >&2
            """#)
        #expect(output == "data")
        expectFailure(.itemNotFound, "no longer holds") { try oldest.sign(Data()) }
    }

    @Test("A certificate says which version signed it, and the issuer is found by its key's name")
    func issuesAfterRotation() throws {
        let run = try Workspace.withTools().transcript(
            #"""
            keyhold key create ca; keyhold key create web; keyhold cert request --key web --subject CN=web -o web.csr
            keyhold cert self-sign --key ca --subject CN=Root --ca -o 1.pem; keyhold cert import 1.pem; keyhold key rotate ca
            issue() { keyhold cert issue web.csr -o web.pem "${@:2}"; openssl verify -CAfile $1 web.pem >&2; }
            for issuer in 1.pem ca ca@1 Root; do issue 1.pem --key ca --issuer $issuer 2>&1 | grep -c '"ca@1", a retired version'; done
            keyhold cert self-sign --key ca --subject CN=Root --ca -o 2.pem; keyhold cert import 2.pem
            issue 2.pem --key ca --issuer ca --json | grep -o '"key":.*'; issue 1.pem --key ca@1 --issuer ca
            """#)
        #expect(run.text == "1\n1\n1\n1\n\"key\":\"ca\",\"version\":2}\n")
    }

    @Test("The agent follows rotations and deletions", arguments: ["", "--exportable"])
    func agentFollows(location: String) throws {
        let output = try Workspace.withTools().run(
            #"""
            served() { keyhold key public id --format ssh > $1.pub; ssh-add -T $1.pub; ssh-add -L | wc -l; }
            keyhold key create id $1; agent id; served 1
            keyhold key rotate id; served 2; fails 1 refused ssh-add -T 1.pub
            keyhold key delete id --yes; fails 1 refused ssh-add -T 2.pub; ssh-add -L || :
            keyhold key create id --type x25519 --exportable; ssh-add -L || :
            keyhold key delete id --yes; keyhold key create id $1; served 3
            """#, location)
        #expect(output == "1\n1\nThe agent has no identities.\nThe agent has no identities.\n1\n")
    }

    @Test("The library's agent follows a keychain too") func libraryAgentFollows() throws {
        let user = try Workspace.withTools()
        try user.keychain.createKey(named: "id", in: .store)
        let agent = try SSHAgent(keysNamed: ["id"], in: user.keychain, socketPath: user.path("agent.sock"))
        Thread.detachNewThread { try? agent.run() }
        defer { agent.stop() }
        let listing = "SSH_AUTH_SOCK=agent.sock ssh-add -l || :"
        #expect(try user.run(listing).contains(user.keychain.first(.privateKeys)?.publicKey.sshFingerprint ?? "none"))
        let next = try user.keychain.rotateKey(named: "id")
        #expect(try user.run(listing).contains(next.publicKey.sshFingerprint))
    }
}
