import Foundation
import Harness
import KeyholdFormats
import KeyholdTesting
import TestSupport
import Testing

@Suite(.blocking) struct AuthorityTests {
    /// Defines `ca COMMAND`, which is `keyhold cert` as the root, and helpers that have OpenSSL judge.
    private static let tools = #"""
        ca() { keyhold cert "$1" --key "${KEY:-root}" --issuer "${ISSUER:-root.pem}" "${@:2}"; }
        ask() { openssl req -new -newkey ed25519 -nodes -keyout /dev/null -subj "/CN=$1" -addext "subjectAltName=DNS:$1.example" 2>/dev/null; }
        leaf() { ask "$1" | ca issue -o "$1.pem" "${@:2}"; }
        root() { keyhold cert self-sign --key root --subject CN=Root --ca "$@"; }
        serial() { openssl x509 -in "$1" -noout -serial; }
        check() { openssl verify -x509_strict -crl_check -CAfile "${ISSUER:-root.pem}" -CRLfile "${LIST:-root.crl}" "$@"; }
        good() { check "$@" >&2; }
        revoked() { for one; do { check "$one" 2>&1 || :; } | grep 'certificate revoked' >&2; done; }
        field() { /usr/bin/python3 -c 'import json, sys; j = json.load(sys.stdin); print(*[i[sys.argv[1]] for i in (j if type(j) is list else [j])])' "$1"; }

        """#

    private func authority(type: String = "p256", in workspace: Workspace? = nil) throws -> Workspace {
        var user = try workspace ?? Workspace.withTools()
        user.prelude = ShellTools.prelude + Self.tools
        try user.run("create root $1; root -o root.pem", type)
        return user
    }

    @Test("OpenSSL rejects a revoked certificate and accepts its neighbour", arguments: ["p384", "rsa2048", "ed25519"])
    func revokes(type: String) throws {
        let output = try authority(type: type).run(
            #"""
            leaf a --crl-url http://pki.example/a,b.crl --crl-url ldap://pki.example/cn=root; leaf b
            ca crl -o root.crl; good a.pem b.pem
            ca revoke a.pem --reason key-compromise; ca crl --valid-for 5200w -o root.crl; revoked a.pem; good b.pem
            ca crl --format der --valid-for 2h -o root.der
            openssl crl -inform der -in root.der -out again.crl; LIST=again.crl revoked a.pem
            /usr/bin/python3 - <<'END'
            from cryptography import x509
            root, a = (x509.load_pem_x509_certificate(open(name, "rb").read()) for name in ["root.pem", "a.pem"])
            far = x509.load_pem_x509_crl(open("root.crl", "rb").read())
            near = x509.load_der_x509_crl(open("root.der", "rb").read())
            def value(of, kind): return of.extensions.get_extension_for_class(kind).value
            assert near.issuer == root.subject
            assert value(near, x509.AuthorityKeyIdentifier).key_identifier == value(root, x509.SubjectKeyIdentifier).digest
            assert value(near, x509.CRLNumber).crl_number > value(far, x509.CRLNumber).crl_number
            assert 7200 <= (near.next_update - near.last_update).total_seconds() <= 7500 and far.next_update.year > 2100
            [entry] = near
            assert entry.serial_number == a.serial_number and entry.revocation_date <= near.last_update
            print(value(entry, x509.CRLReason).reason.name, *[n.value for n in value(a, x509.CRLDistributionPoints)[0].full_name])
            END
            """#)
        #expect(output == "key_compromise http://pki.example/a,b.crl ldap://pki.example/cn=root\n")
    }

    @Test("A certificate is revoked by its name, serial number or file, and never by mistake") func findsWhatToRevoke()
        throws
    {
        let output = try authority().run(
            #"""
            for name in a b c d; do leaf $name; done; ca renew c -o c2.pem
            keyhold log enable; ca revoke A.example --reason superseded; keyhold log show | grep -w revocation >&2
            ca revoke --serial "$(serial b.pem)"
            fails 4 --all ca revoke c; ca revoke c --all
            fails 3 'names no recorded' ca revoke nobody; fails 2 'in hex' ca revoke --serial xyz; fails 2 either ca revoke
            fails 2 'is recorded' setsid -w keyhold cert revoke --key root --issuer root.pem --serial 80; ca revoke --serial 0x80 --yes
            fails 2 'own root' ca revoke root.pem
            keyhold key create other; keyhold cert self-sign --key other --subject CN=Root --ca -o other.pem
            KEY=other ISSUER=other.pem fails 2 'not signed by' ca revoke d.pem
            ca revoke a.pem --json | field reason; ca revoke a.pem --reason key-compromise --json | field reason
            fails 9 'was revoked' ca renew a
            ca crl -o root.crl; revoked a.pem b.pem c.pem c2.pem; good d.pem
            openssl crl -in root.crl -noout -text | grep -c 'Serial Number: 80$'
            keyhold cert list --issued --json | field reason
            """#)
        #expect(output == "superseded\nkey-compromise\n1\nkey-compromise unspecified unspecified None unspecified\n")
    }

    @Test("Records change nothing that commands and queries gave before") func recordsAreNoItems() throws {
        let user = try authority()
        try user.run(
            #"""
            keyhold key create web; keyhold cert request --key web --subject CN=web | ca issue --days 5 -o web.pem
            [[ $(keyhold cert list --json) == '[]' ]]; fails 3 'no certificate' keyhold cert export web
            keyhold cert import web.pem; ca renew web -o new.pem; keyhold cert export web | cmp - web.pem
            ca revoke web.pem; keyhold cert show web | grep -q revoked; keyhold cert delete web
            keyhold cert import new.pem; ca crl
            """#)
        let keychain = try user.keychain
        #expect(try keychain.count(.certificates.isSynchronizable(nil)) == 1)
        #expect(try keychain.count(.certificates.certificateVersion(1001)) == 0)
        // Version 1.0.0 knows nothing of the records, and passes them over only because they are retired.
        #expect(try keychain.attributes(of: .entries(.issuance)).map { $0.fields[flag: .isRetired] } == [true, true])
        #expect(try keychain.delete(.identities.label("web")) == 1)
        #expect(try keychain.first(.privateKeys.named("web")) == nil)
        #expect(try keychain.deleteAll(.certificates) == 0)
        try user.run("ca crl -o root.crl; revoked web.pem; good new.pem; keyhold doctor")
    }

    @Test("A renewal keeps the key, the extensions and the lifetime") func renews() throws {
        let output = try authority().run(
            #"""
            text() { openssl x509 -in $1 -noout -subject -pubkey -ext subjectAltName,extendedKeyUsage,crlDistributionPoints,nameConstraints,basicConstraints,subjectKeyIdentifier; }
            span() { echo $(($(date +%s -d "$(openssl x509 -in $1 -noout -enddate | cut -d= -f2)") - $(date +%s -d "$(openssl x509 -in $1 -noout -startdate | cut -d= -f2)"))); }
            leaf a --valid-for 2h --purpose code --crl-url http://pki.example/1.crl; cp a.pem first.pem; ca renew a.pem -o a.pem
            diff <(text first.pem) <(text a.pem); [[ $(serial first.pem) != $(serial a.pem) ]]; span first.pem; span a.pem
            cat a.pem root.pem > chain.pem; fails 2 'own inputs' ca renew chain.pem -o chain.pem
            ca renew chain.pem --valid-for 90d --crl-url http://pki.example/2.crl -o a.pem; text a.pem | grep -o 'URI.*'
            fails 2 together leaf b --days 1 --valid-for 1d; fails 2 'not the URL' leaf b --crl-url root.crl
            leaf soon --valid-for 3d; keyhold cert list --expiring 30d --json | field label
            keyhold cert import first.pem; keyhold cert export a --latest | cmp - a.pem
            fails 4 --latest keyhold cert export a --issued
            keyhold cert export a --chain 2>&1 | grep -c 'chain ends'; keyhold cert import root.pem
            keyhold cert export a.example --latest --chain | cmp - <(cat a.pem root.pem)
            ca revoke a.pem --reason key-compromise 2>&1 | grep -c 'same key'; fails 9 'of its key' ca renew first.pem

            keyhold key create old --exportable; keyhold key export old -o old.key
            openssl req -x509 -new -key old.key -subj /CN=Old -addext 'nameConstraints=critical,permitted;DNS:example' -out old.pem
            KEY=old ISSUER=old.pem ca renew old.pem -o new.pem; diff <(text old.pem) <(text new.pem)
            """#)
        #expect(output == "7500\n7500\nURI:http://pki.example/2.crl\nsoon\n1\n2\n")
    }

    @Test("A file is shown with no keychain, and a stored certificate of that name goes first") func showsFiles() throws
    {
        let output = try authority().run(
            #"""
            leaf a; keyhold cert import root.pem; cp a.pem Root; sed 's/$/\r/' a.pem > crlf.pem
            env -u KEYHOLD_PIN keyhold cert show crlf.pem --home none --json | field subject
            openssl x509 -in a.pem -outform der | keyhold cert show - --json | field subject
            for name in a.pem ./Root Root; do keyhold cert show $name --json | field subject; done
            """#)
        #expect(output == "CN=a\nCN=a\nCN=a\nCN=a\nCN=Root\n")
    }

    @Test("Revocations outlast a renewal of the root and a rotation of its key") func followsTheAuthority() throws {
        try authority().run(
            #"""
            leaf a; leaf b; leaf c; ca revoke a; ca renew root.pem --valid-for 1000w -o root.pem
            ca crl -o root.crl; revoked a.pem; good b.pem
            cp root.pem 1.pem; keyhold key rotate root; root -o root.pem; leaf d; ca revoke b; ca renew c -o c2.pem
            fails 2 '--key "root@1" makes that one' ca crl -o root.crl
            export LIST=2.crl; ca crl -o 2.crl 2>&1 | grep -F '"root@1"' >&2; good c2.pem d.pem
            [[ $(ca crl --json | field revokedCount) == 2 && $(ca crl --json | field otherVersions) == '[1]' ]]
            export KEY=root@1 ISSUER=1.pem LIST=root.crl; ca crl -o root.crl; revoked a.pem b.pem; good c.pem
            fails 1 'previous list' ca crl --previous 2.crl
            """#)
    }

    @Test("A revoked intermediate fails the whole chain, and issues no more") func revokesIntermediates() throws {
        try authority().run(
            #"""
            keyhold key create middle; keyhold cert request --key middle --subject CN=Middle | ca issue --ca -o middle.pem
            below() { KEY=middle ISSUER=middle.pem "$@"; }
            lists() { { ca crl; below ca crl; } > root.crl; }
            verdict() { check -crl_check_all -untrusted middle.pem $1 2>&1 || :; }
            below leaf a; below leaf b; below ca revoke a; lists
            [[ $(verdict a.pem) == *'at 0 depth lookup: certificate revoked'* && $(verdict b.pem) == 'b.pem: OK' ]]
            fails 3 'names no recorded' ca revoke b
            ca revoke Middle --reason superseded; lists
            [[ $(verdict b.pem) == *'at 1 depth lookup: certificate revoked'* ]]
            ask c > c.csr; below fails 9 'has been revoked' ca issue c.csr
            keyhold cert request --key middle --subject CN=Middle | ca issue --ca --days 30 | cat middle.pem - > both.pem
            KEY=middle ISSUER=both.pem ca issue c.csr
            """#)
    }

    @Test("A list replaces only one of its own key, and takes in both that and the previous one") func keepsOtherLists()
        throws
    {
        try authority(type: "ed25519").run(
            #"""
            leaf a; leaf b; leaf c; keyhold key export root -o root.key
            for name in a b; do (
                export KEYHOLD_HOME=$PWD/home-$name; keyhold init --recovery-file code-$name; keyhold key import root root.key
                ca revoke $name.pem; ca crl -o $name.crl
            ); done
            keyhold key create other; keyhold cert self-sign --key other --subject CN=Root --ca -o other.pem
            KEY=other ISSUER=other.pem ca crl -o other.crl; head -c 200 a.crl > cut.crl; cat a.crl b.crl > both.crl
            for file in other.crl cut.crl both.crl c.pem; do
                cp $file before; fails 2 'name another file' ca crl -o $file; cmp before $file
            done
            fails 2 'is not replaced' ca crl --previous a.crl -o cut.crl
            : > empty.crl; ca crl -o empty.crl; LIST=empty.crl good a.pem b.pem
            ca crl --previous a.crl -o b.crl; export LIST=b.crl; revoked a.pem b.pem; good c.pem
            """#)
    }

    @Test("No version of an authority certifies a compromised key again") func refusesCompromisedKeys() throws {
        try authority(type: "ed25519").run(
            #"""
            ask a > a.csr; ca issue a.csr -o a.pem; ask b > b.csr; ca issue b.csr -o b.pem; ca revoke b.pem --reason superseded
            cp root.pem 1.pem; keyhold key rotate root; keyhold cert self-sign --key root --subject CN=Second --ca -o root.pem
            ca renew a.pem -o a2.pem; ca revoke a.pem --reason key-compromise
            for ISSUER in 1.pem root.pem; do
                fails 9 'new key' ca issue a.csr; fails 9 'new key' ca renew a.pem; fails 9 'new key' ca renew a2.pem
            done
            fails 9 'from a request' ca renew b.pem; ca issue b.csr; leaf a

            ask c > c.csr; keyhold key export root -o root.key
            openssl x509 -req -in c.csr -CA root.pem -CAkey root.key -set_serial 7 -out c.pem
            ca revoke --serial 7 --reason key-compromise --yes; fails 9 'new key' ca renew c.pem
            ca revoke c.pem --reason key-compromise; fails 9 'new key' ca issue c.csr
            """#)
    }

    @Test("A compromised intermediate issues under none of its certificates, and an export says so")
    func stopsCompromisedIntermediates() throws {
        try authority().run(
            #"""
            keyhold key create int; keyhold cert request --key int --subject CN=Int | ca issue --ca --days 50 -o first.pem
            ca renew first.pem --valid-for 40d -o second.pem; for file in root first second; do keyhold cert import $file.pem; done
            KEY=int ISSUER=int leaf a; ask b > b.csr
            [[ -z $(keyhold cert export a --latest --chain 2>&1 >/dev/null) ]]
            ca revoke first.pem --reason ca-compromise
            export KEY=int
            for ISSUER in int second.pem; do fails 9 'new key' ca issue b.csr; fails 9 'new key' ca renew a.pem; done
            keyhold cert export a --latest --chain 2>&1 >chain.pem | grep '"CN=Int" is revoked.*ca-compromise'
            cat a.pem first.pem root.pem | cmp - chain.pem
            ca revoke a.pem; keyhold cert export a --issued 2>&1 >/dev/null | grep '"CN=a" is revoked'
            keyhold cert import a.pem; keyhold cert export a 2>&1 >/dev/null | grep '"CN=a" is revoked'
            """#)
    }

    @Test("Following the advice after an intermediate's renewal gives a leaf its whole life") func advisesImporting()
        throws
    {
        try authority().run(
            #"""
            keyhold key create int; keyhold cert request --key int --subject CN=Int | ca issue --ca --days 5 -o int.pem
            below() { KEY=int ISSUER=int "$@"; }
            ask a > a.csr; below fails 3 'keyhold cert import' ca issue a.csr; [[ $(< fails.err) != *'add --issued'* ]]
            fails 3 'cert list --issued' keyhold cert delete int
            keyhold cert export int --latest | keyhold cert import
            ca renew int.pem --valid-for 100d -o int.pem 2>&1 | grep 'keyhold cert import'
            below ca issue a.csr --days 30 -o a.pem 2>&1 | grep shortened
            below ca renew a.pem --valid-for 30d 2>&1 | grep shortened
            keyhold cert import int.pem; below ca issue a.csr --days 30 -o a.pem 2>notes; [[ $(< notes) != *shortened* ]]
            openssl x509 -in a.pem -noout -checkend $((29 * 86400))
            """#)
    }

    @Test("Certifying a key that has been rotated out gives a warning") func warnsOfRetiredKeys() throws {
        try authority().run(
            #"""
            request() { keyhold cert request --key web --subject CN=web --san web.example; }
            keyhold key create web; request > old.csr; ca issue old.csr 2>notes; ca renew web 2>>notes; keyhold key rotate web
            ca renew web 2>&1 | grep '"web@1", a retired version.*cert request'; ca issue old.csr 2>&1 | grep -F '"web@1"'
            request | ca issue 2>>notes; ca renew web -o web.pem 2>>notes; [[ $(< notes) != *retired* ]]
            openssl x509 -in web.pem -noout -pubkey | cmp - <(keyhold key public web)
            [[ $(keyhold cert show web --latest --json | field record) == True ]]
            """#)
    }

    @Test("Revocations and the list's number survive a rekey and an older backup") func survivesMaintenance() throws {
        var user = try Workspace(environment: [:], pin: Workspace.pin)
        user.environment["KEYHOLD_DAEMON"] = "none"
        try user.run("keyhold init --recovery-file code")
        let numbers = try authority(type: "ed25519", in: user).run(
            #"""
            leaf a; leaf b; leaf c; ca revoke a; ca crl; keyhold backup old.backup
            ca revoke b; ca crl -o published.crl --json | field number
            keyhold restore old.backup --in-place; keyhold rekey --yes --recovery-file second; keyhold doctor >&2
            ca crl -o root.crl --json | field number; revoked a.pem b.pem; good c.pem
            export KEYHOLD_HOME=$PWD/elsewhere; keyhold restore old.backup --recovery-file code >&2
            ca crl --json | field number; ca crl -o published.crl --json | field number
            rm root.crl; ca crl -o root.crl; revoked a.pem b.pem; good c.pem
            """#
        ).split(separator: "\n").compactMap { Int($0) }
        #expect(numbers.count == 4 && numbers == Set(numbers).sorted())
    }

    @Test("Lists that are made at once differ in number, and the file keeps the last") func listsAtOnce() throws {
        let numbers = try authority().run(
            #"""
            for n in 1 2 3 4; do { ca revoke --serial $n --yes; ca crl -o root.crl --json | field number; } & done; wait
            [[ $(openssl crl -in root.crl -noout -text | grep -c 'Serial Number') == 4 ]]
            echo $(($(openssl crl -in root.crl -noout -crlnumber | cut -d= -f2)))
            """#
        ).split(separator: "\n").compactMap { Int($0) }
        #expect(numbers.count == 5 && Set(numbers).count == 4 && numbers.last == numbers.max())
    }

    @Test("A list that OpenSSL made is carried on, with a number that is ahead of the clock") func takesOverLists()
        throws
    {
        let output = try authority(type: "ed25519").run(
            #"""
            keyhold key export root -o root.key; echo 1000000000000000 > number; : > index
            printf '%s\n' '[ca]' default_ca=a '[a]' database=index crlnumber=number default_md=default default_crl_days=1 > config
            for n in 200 2; do ask $n | openssl x509 -req -CA root.pem -CAkey root.key -set_serial $n -copy_extensions copy -out $n.pem; done
            theirs() { openssl ca -config config -keyfile root.key -cert root.pem "$@"; }
            theirs -revoke 200.pem -crl_reason superseded; theirs -gencrl -out theirs.crl
            ca crl --previous theirs.crl --json | field number
            ca revoke 2.pem; ca crl -o root.crl --json | field number
            openssl crl -in root.crl -noout -text | grep -Eo 'Serial Number.*|Superseded'
            head -c 200 theirs.crl > cut.crl; fails 2 truncated ca crl --previous cut.crl; fails 2 'not a certificate rev' ca crl --previous root.pem
            """#)
        #expect(output == "\(1 << 60 + 1)\n\(1 << 60 + 2)\nSerial Number: C8\nSuperseded\nSerial Number: 02\n")
    }

    @Test("A bare URI issues and renews, says that nothing was recorded, and the file can be revoked") func bareURI()
        throws
    {
        try authority().run(
            #"""
            uri=$(keyhold key show root --json | field uri)
            export SOFTHSM2_CONF=$KEYHOLD_HOME/softhsm/softhsm2.conf
            KEY=$uri leaf a 2>&1 | grep 'nothing was recorded'; KEY=$uri ca renew a.pem -o b.pem --json | field recorded | grep False
            KEY=$uri fails 3 adopt ca revoke a.pem; KEY=$uri fails 3 adopt ca crl
            [[ $(keyhold cert list --issued --json) == '[]' ]]
            ca revoke a.pem; ca crl -o root.crl; revoked a.pem; good b.pem
            """#)
    }

    private func makeAuthority(in keychain: Keychain) throws -> (CertificateAuthority, X509Request) {
        let key = try keychain.createKey(named: "root", in: .store)
        let root = try key.selfSignedCertificate(subject: "CN=Root", options: X509Options(isAuthority: true))
        return try (
            CertificateAuthority(key: key, certificate: root, in: keychain),
            PrivateKey(type: .p256).certificateRequest(subject: "CN=a")
        )
    }

    private func authority(like other: CertificateAuthority, in keychain: Keychain) throws -> CertificateAuthority {
        let key = try #require(try keychain.first(.privateKeys.publicKey(other.key.publicKey)))
        return try CertificateAuthority(key: key, certificate: other.certificate, in: keychain)
    }

    @Test("Whoever cannot write still issues, but makes no list and renews nothing revoked") func withoutWriting()
        throws
    {
        let test = try TestKeychain()
        let (owner, request) = try makeAuthority(in: test.keychain)
        let revoked = try owner.issue(for: request).certificate
        try owner.revoke(revoked)
        func visit(_ grants: [(group: String, key: Grant.Key?, rights: Grant.Rights)]) -> Keychain {
            let grants = grants.map {
                Grant(holder: .user(54321), accessGroup: $0.group, key: $0.key, rights: $0.rights)
            }
            let peer = Peer(user: 54321, groups: [], process: 1)
            return test.keychain.visited(by: Visitor(peer, grants: grants, options: Keychain.Options()))
        }
        var options = Keychain.Options()
        options.isReadOnly = true
        let root = Grant.Key(name: "root", lineages: [owner.key.attributes.fields.lineage])
        let callers: [(Keychain, KeychainError.Code)] = [
            (try test.reopen(options: options), .readOnly), (visit([("default", nil, .use)]), .notPermitted),
            (visit([("default", root, .use), ("own", nil, .write)]), .notPermitted),
        ]
        for (keychain, code) in callers {
            let limited = try authority(like: owner, in: keychain)
            let issuance = try limited.issue(for: request)
            #expect(issuance.recordingFailure?.code == code)
            expectFailure(code) { try limited.revoke(issuance.certificate) }
            expectFailure(code) { try limited.revocationList() }
            expectFailure(.notPermitted, "was revoked") { try limited.renew(revoked) }
        }

        let web = try test.keychain.createKey(named: "web", in: .store)
        let webKey = Grant.Key(name: "web", lineages: [web.attributes.fields.lineage])
        let outsider = visit([("default", webKey, .use), ("own", nil, .write)])
        #expect(try outsider.issuedCertificates().isEmpty)
        let planted = AuthorityEntry(
            .revocation, issuer: owner.certificate.contents.subject, keyHash: owner.certificate.contents.publicKeyHash,
            serial: [1], group: "own", details: Fields())
        expectFailure(.notPermitted, "group of its key") { try outsider.add(planted) }
        #expect(try owner.revocationList().revocations.map(\.serialNumber) == [revoked.serialNumber])
    }

    @Test("Revocations follow a key into another access group", .alsoThroughDaemon) func followsTheKey() throws {
        let keychain = try TestKeychain().keychain
        let (first, request) = try makeAuthority(in: keychain)
        let revocation = try first.revoke(first.issue(for: request).certificate, reason: .superseded)
        try keychain.update(.privateKeys.named("root")) { $0.accessGroup = "pki" }
        let moved = try authority(like: first, in: keychain.confined(to: ["pki"]))
        let list = try moved.revocationList()
        #expect(list.revocations == [revocation])
        #expect(try X509RevocationList(importing: Data(list.pemRepresentation.utf8)).revocations == [revocation])
        #expect(try keychain.confined(to: ["other"]).issuedCertificates().isEmpty)
    }

    @Test("No record is deleted, and a revocation only ever becomes a compromise", .alsoThroughDaemon)
    func recordsStand() throws {
        let keychain = try TestKeychain().keychain
        let (authority, request) = try makeAuthority(in: keychain)
        let issued = try authority.issue(for: request).certificate
        let first = try authority.revoke(issued, reason: .superseded)
        _ = try authority.revocationList()
        for kind in [AuthorityEntry.Kind.issuance, .revocation, .listNumber] {
            expectFailure(.notPermitted, "never deleted") { try keychain.deleteAll(.entries(kind)) }
        }
        let old = try #require(try keychain.first(.entries(.revocation)))
        func entry(_ kind: AuthorityEntry.Kind = .revocation, issuer: Bytes? = nil, serial: Bytes? = nil, reason: Int)
            -> AuthorityEntry
        {
            var details = old.details
            details[integer: .revocationReason] = reason
            return AuthorityEntry(
                kind, issuer: issuer ?? old.issuer, keyHash: old.keyHash, serial: serial ?? old.serial,
                group: old.attributes.accessGroup, details: details)
        }
        func expectRefusal(of new: AuthorityEntry) {
            expectFailure(.notPermitted, "never changed") { try keychain.upsert(new) }
            expectFailure(.notPermitted, "never changed") { try keychain.updateAll(.entries(new.kind)) { $0 = new } }
        }
        expectRefusal(of: entry(reason: 0))
        expectRefusal(of: entry(.issuance, reason: 1))
        expectFailure(.notPermitted, "never changed") {
            try keychain.updateAll(.entries(.revocation)) { $0 = entry(serial: [1], reason: 1) }
        }
        let second = try authority.revoke(issued, reason: .keyCompromise)
        #expect(second.date == first.date && second.reason == .keyCompromise)
        expectRefusal(of: entry(reason: 4))
        expectRefusal(
            of: AuthorityEntry(
                .revocation, issuer: old.issuer, keyHash: old.keyHash, serial: old.serial,
                group: old.attributes.accessGroup, details: entry(reason: 1).details.removing([.publicKeyHash])))
        try keychain.add(entry(issuer: [0x30, 0], reason: 4))
        #expect(try authority.revocationList().revocations == [second])
        #expect(try authority.issuedCertificates().map(\.revocation) == [second])
    }

    @Test("An authority of the same name in another access group revokes nothing of ours") func ignoresNamesakes()
        throws
    {
        let keychain = try TestKeychain().keychain
        let (root, request) = try makeAuthority(in: keychain)
        let key = try keychain.createKey(named: "int", in: .store)
        let asked = try key.certificateRequest(subject: "CN=Int")
        let certificate = try root.issue(for: asked, options: X509Options(isAuthority: true)).certificate
        let middle = try CertificateAuthority(key: key, certificate: certificate, in: keychain)

        let (namesake, _) = try makeAuthority(in: keychain.confined(to: ["other"]))
        try namesake.revoke(serialNumber: certificate.serialNumber, reason: .authorityCompromise)
        try namesake.revoke(namesake.issue(for: asked).certificate, reason: .keyCompromise)
        #expect(try root.issuedCertificates().map(\.revocation) == [nil])
        #expect(try keychain.revocation(of: certificate.contents) == nil)
        #expect(try middle.issue(for: request).recordingFailure == nil)
        #expect(try root.renew(certificate).recordingFailure == nil)

        let revocation = try root.revoke(certificate, reason: .superseded)
        try keychain.delete(.privateKeys.publicKey(root.key.publicKey))
        #expect(try keychain.revocation(of: certificate.contents) == revocation)
        expectFailure(.notPermitted, "has been revoked") { try middle.issue(for: request) }
    }

    @Test("The calls work when they are awaited", .alsoThroughDaemon) func asyncFormsWork() async throws {
        let (authority, request) = try makeAuthority(in: TestKeychain().keychain)
        let first = try await authority.issue(for: request).certificate
        let second = try await authority.renew(first).certificate
        try await authority.revoke(first, reason: .superseded)
        try await authority.revoke(serialNumber: second.serialNumber)
        #expect(try await authority.issuedCertificates().map(\.revocation?.reason) == [.superseded, .unspecified])
        #expect(try await authority.revocationList().revocations.count == 2)
    }
}
