import Foundation
import Harness
import KeyholdFormats
import KeyholdTesting
import TestSupport
import Testing

@Suite(.blocking) struct OpenPGPTests {
    var user: Workspace

    init() throws {
        user = try Workspace.withTools()
        user.environment["GNUPGHOME"] = user.path("gnupg")
        user.prelude += #"""
            mkdir -p -m 700 gnupg
            gpg() { command gpg --batch --no-autostart "$@"; }
            publish() { keyhold pgp public --key "$1" --user-id 'Zoë <zoe@example.com>' --binary -o "$2"; }
            fingerprint() { keyhold pgp public --user-id u --json "$@" | jq -er .fingerprint; }
            accepts() { gpgv --keyring "./$1" "$2" "$3" && sqv --keyring "$1" "$2" "$3"; }
            echo data > file

            """#
    }

    @Test("gpg, gpgv and sqv accept each type's key and signatures, and not for other data", arguments: keyTypes)
    func judges(type: String) throws {
        try user.run(
            """
            create k "$1"; head -c 300000 /dev/urandom > large; : > empty
            keyhold pgp sign --key k large empty
            keyhold pgp sign --key k --binary < large > large.sig
            keyhold pgp sign --key k --clear file -o file.asc
            publish k k.gpg; keyhold pgp public --key k --user-id 'Zoë <zoe@example.com>' -o k.asc
            accepts k.gpg large.asc large; accepts k.gpg empty.asc empty
            accepts k.gpg large.sig large; sqv --keyring k.asc large.sig large
            fails 1 'BAD signature' gpgv --keyring ./k.gpg large.sig file
            fails 1 '' sqv --keyring k.gpg large.sig file
            gpg --import k.asc
            gpg --with-colons --list-keys > listing
            grep -q "^fpr:*$(fingerprint --key k):" listing; grep -q '^uid:.*:Zoë <zoe@example.com>:' listing
            gpg --decrypt file.asc | cmp - file
            """, type)
    }

    @Test("gpgv gives back a signed text, and sqv agrees on what was signed") func cleartext() throws {
        let long = String(repeating: "-", count: 16 << 10)
        let texts = [
            ("", "\n"), ("\n\n", "\n\n"), ("no end", "no end\n"), ("a \t\r\n\r\nb\r\n", "a\n\nb\n"),
            ("\u{FEFF}é\u{C}\n", "\u{FEFF}é\u{C}\n"), (long, long + "\n"),
            ("-----BEGIN PGP SIGNATURE-----\nFrom a\n- b\n\n", "-----BEGIN PGP SIGNATURE-----\nFrom a\n- b\n\n"),
        ]
        for (number, (text, read)) in texts.enumerated() {
            try user.write(Data(text.utf8), to: "text\(number)")
            try user.write(Data(read.utf8), to: "read\(number)")
        }
        try user.run(
            """
            create k p256; publish k k.gpg; keyhold pgp sign --key k --clear text?
            for text in text?; do
                gpgv --keyring ./k.gpg --output - "$text.asc" | cmp - "${text/text/read}"
                sed -n '/^-----BEGIN PGP SIGNATURE/,$p' "$text.asc" > signature
                head -c -1 "${text/text/read}" > signed; sqv --keyring k.gpg signature signed
            done
            """)
    }

    @Test("What cannot be signed well is refused, and nothing is written") func refusals() throws {
        try user.run(
            #"""
            create k p256; keyhold key create x --type x25519 --exportable
            printf 'a\nb\rc' > return; printf 'a\0' > nul; head -c 16385 /dev/zero | tr '\0' a > long; truncate -s 17M huge
            fails 2 'line 2 holds a carriage return' keyhold pgp sign --key k --clear file return; test ! -e file.asc
            fails 2 'NUL' keyhold pgp sign --key k --clear nul
            fails 2 '16 KiB' keyhold pgp sign --key k --clear long
            fails 2 '16 MiB' keyhold pgp sign --key k --clear huge
            fails 2 'together' keyhold pgp sign --key k --clear --binary file
            fails 2 'FILE.sig' keyhold pgp sign --key k --binary file nul -o out
            fails 2 '40 hex digits' keyhold pgp sign --key k --fingerprint 12ab file
            fails 2 'user ID' keyhold pgp public --key k --user-id "$1"
            fails 2 'user ID' keyhold pgp public --key k --user-id ' '
            fails 9 'x25519' keyhold pgp sign --key x file
            openssl genrsa 1024 | keyhold key import weak
            fails 9 'too weak' keyhold pgp sign --key weak file
            fails 10 'clock' faketime 2019-06-01 keyhold pgp sign --key k file
            """#, awkwardName)
    }

    @Test("A published key matches wherever and whenever its private key is used") func fingerprintIsStable() throws {
        try user.run(
            """
            openssl genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256 -out key.pem
            keyhold key import k key.pem; publish k k.gpg
            signs() { "$@" file -o file.asc; accepts k.gpg file.asc file; }
            keyhold key delete k --yes; faketime '-400 days' keyhold key import renamed key.pem --to-token
            signs keyhold pgp sign --key renamed
            signs faketime '-400 days' keyhold pgp sign --key "$(keyhold key show renamed --json | jq -r .uri)"
            keyhold init --home other --recovery-file code; keyhold key import k key.pem --home other
            keyhold backup copy --home other; keyhold restore copy --home restored --recovery-file code
            keyhold rekey --yes --home restored --recovery-file second
            signs keyhold pgp sign --key k --home restored
            """)
    }

    /// Every release must give this key this fingerprint, or published keys would stop matching.
    @Test("The fingerprint of a known key is fixed, and is the one that gpg works out") func knownFingerprint() throws {
        let key = try PrivateKey(rawRepresentation: Data(repeating: 7, count: 32), family: .ed25519)
        try user.write(key.openPGPPublicKey(userID: "u"), to: "k.asc")
        let known = "BAD43AD47A048CFE7CF577CE65EF7F6B84959C46"
        #expect(try key.publicKey.openPGPFingerprint == known)
        #expect(try user.run("gpg --with-colons --show-keys k.asc").contains(":\(known):"))
    }

    @Test("A rotation is announced, and refused where the published fingerprint is given") func rotation() throws {
        try user.run(
            """
            create k p256; publish k old.gpg; old=$(fingerprint --key k)
            keyhold pgp sign --key k file -o first.asc 2> said; test ! -s said
            keyhold key rotate k; publish k new.gpg
            fails 3 'NAME@VERSION' keyhold pgp sign --key k --fingerprint "$old" file
            keyhold pgp sign --key k@1 --fingerprint "0x$(sed 's/..../& /g' <<< "${old,,}")" file -o old.asc
            keyhold pgp sign --key k file -o new.asc 2> said; grep -q "version 2.*$(fingerprint --key k)" said
            accepts old.gpg old.asc file; accepts new.gpg new.asc file
            cat old.gpg new.gpg > both.gpg; accepts both.gpg first.asc file; accepts both.gpg new.asc file
            """)
    }

    @Test(
        "apt takes a repository with either kind of signature, until it is changed",
        arguments: ["p256", "rsa2048", "ed25519"])
    func apt(type: String) throws {
        try user.run(
            #"""
            create k "$1"; publish k k.gpg; keyhold pgp public --key k --user-id u -o k.asc
            mkdir -p repository root/etc/apt/{apt.conf.d,preferences.d} root/var/lib/apt/lists/partial
            printf 'Package: hello\nVersion: 1\nArchitecture: all\n' > repository/Packages
            apt-ftparchive release repository > Release; mv Release repository
            printf '%s\n' "Dir \"$PWD/root\";" "APT::Sandbox::User \"$(id -un)\";" > apt.conf
            update() {
                echo "deb [signed-by=$PWD/$1] file:$PWD/repository ./" > root/etc/apt/sources.list
                rm -f root/var/lib/apt/lists/_*
                APT_CONFIG=$PWD/apt.conf apt-get update --error-on=any >&2
            }
            keyhold pgp sign --key k repository/Release -o repository/Release.gpg; update k.asc
            rm repository/Release.gpg
            keyhold pgp sign --key k --clear repository/Release -o repository/InRelease; update k.gpg
            sed -i 's/^Date:/Origin: other\n&/' repository/InRelease
            fails 100 BADSIG update k.gpg
            """#, type)
    }

    @Test("rpmsign signs through the program, and rpm accepts the package once it has the key") func rpm() throws {
        try user.run(
            #"""
            create k rsa2048; keyhold pgp public --key k --user-id 'a <a@example.com>' -o k.asc
            printf '%s\n' 'Name: a' 'Version: 1' 'Release: 1' 'Summary: a' 'License: MIT' 'BuildArch: noarch' %description %files > a.spec
            rpmbuild --dbpath "$PWD/db" --define "_topdir $PWD" --define "_tmppath $PWD" -bb a.spec; mv RPMS/noarch/*.rpm a.rpm
            rpmsign --dbpath "$PWD/db" --addsign a.rpm --define '_gpg_name k' --define \
                '__gpg_sign_cmd /usr/bin/env env keyhold pgp sign --key k --binary -o %{shescape:%{__signature_filename}}'
            check() { rpm --dbpath "$PWD/db" -Kv a.rpm >&2; }
            fails 1 NOKEY check
            rpm --dbpath "$PWD/db" --import k.asc; check 2> verdict; grep -q 'RSA/SHA256 Signature.*: OK' verdict
            """#)
    }

    /// One number in 256 starts with a zero byte, and half of them with a zero bit.
    @Test("2,000 signatures in a row all verify", arguments: [KeyType.p256, .rsa2048, .ed25519])
    func manyInARow(type: KeyType) throws {
        let key = try user.keychain.createKey(named: "k", type: type, in: type == .p256 ? .token : .store)
        var sizes: [Int] = []
        while sizes.count < 2000 || (Set(sizes).count == 1 && sizes.count < 10_000) {
            let data = Data("\(sizes.count)".utf8)
            let signature = try key.openPGPSignature(for: data, armored: false)
            // With its data in a literal packet, a signature is a message, and one gpg checks any number of those.
            let literal = Data([0xCB, UInt8(6 + data.count), UInt8(ascii: "b"), 0, 0, 0, 0, 0]) + data
            try user.write(signature + literal, to: "\(sizes.count).gpg")
            sizes.append(signature.count)
        }
        try user.write(key.openPGPPublicKey(userID: "u"), to: "k.asc")
        let status = try user.run(
            "gpg --import k.asc; gpg --trust-model always --status-fd 1 --verify-files *.gpg 2> /dev/null")
        #expect(status.components(separatedBy: "[GNUPG:] VALIDSIG ").count - 1 == sizes.count)

        // gpg forgives a wrong count of bits, so sqv has the first few and all that have lost a byte.
        let longest = sizes.max()
        let short = sizes.indices.filter { sizes[$0] != longest }
        #expect(!short.isEmpty)
        try user.run(
            """
            for pair in $1; do
                printf "${pair%:*}" > data; head -c "${pair#*:}" "${pair%:*}.gpg" > signature
                sqv --keyring k.asc signature data
            done
            """, (short + (0..<16)).map { "\($0):\(sizes[$0])" }.joined(separator: " "))
    }

    @Test("The calls work when they are awaited, through a daemon") func awaited() async throws {
        let test = try TestKeychain.withDaemon()
        let key = try await test.keychain.createKey(named: "k", type: .p256)
        let data = Data("data\n".utf8)
        try user.write(data, to: "file")
        try user.write(await key.openPGPPublicKey(userID: "u", armored: false), to: "k.gpg")
        try user.write(await key.openPGPSignature(for: data), to: "a.asc")
        try user.write(await key.openPGPSignature(forFileAt: user.path("file"), armored: false), to: "b.sig")
        try user.write(await key.openPGPCleartext(signing: data), to: "c.asc")
        _ = try await WorkerPool.general.run(.abandon) { [user] in
            try user.run("accepts k.gpg a.asc file; accepts k.gpg b.sig file; gpgv --keyring ./k.gpg c.asc")
        }
        withExtendedLifetime(test) {}
    }
}
