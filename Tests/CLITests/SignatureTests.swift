import Foundation
import Harness
import Keyhold
import Testing

@Suite(.blocking) struct SignatureTests {
    @Test(
        "Every type of key signs by default as OpenSSL expects, on the token and in the store",
        arguments: [
            ("p256", "sha256"), ("p384", "sha384"), ("p521", "sha512"), ("rsa2048", "sha256"), ("rsa3072", "sha256"),
            ("rsa4096", "sha256"),
        ], ["", "--exportable"])
    func everyType(key: (type: String, hash: String), place: String) throws {
        let output = try Workspace().run(
            """
            keyhold key create k --type $1 $3; keyhold key public k -o public.pem
            openssl pkey -pubin -in public.pem -noout -text | sed -n 1p
            keyhold sign --key k < file > file.sig
            openssl dgst -$2 -verify public.pem -signature file.sig file
            keyhold verify --key k --signature file.sig file
            """, key.type, key.hash, place)
        #expect(output == "Public-Key: (\(key.type.drop { !$0.isNumber }) bit)\nVerified OK\n")
    }

    @Test("Short algorithm names sign as OpenSSL expects, and leave the encoding to --format") func shortNames() throws
    {
        let user = try Workspace()
        try user.run(
            """
            keyhold key create e; keyhold key public e -o e.pem
            keyhold key create r --type rsa2048; keyhold key public r -o r.pem
            keyhold sign --key e --algorithm ES256 file -o file.sig
            openssl dgst -sha256 -verify e.pem -signature file.sig file
            keyhold sign --key e --algorithm es256 --format raw file -o file.sig; [[ $(wc -c < file.sig) == 64 ]]
            keyhold verify --key e --algorithm ES256 file
            keyhold sign --key r --algorithm PS384 file -o file.sig
            openssl dgst -sha384 -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest -verify r.pem -signature file.sig file
            keyhold verify --key r --algorithm PS384 file
            """)
        try user.expectFailure(
            "keyhold verify --key r --algorithm RS384 file", status: 1, saying: "verification-failed")
    }

    @Test("Several files are signed and checked at once", arguments: ["sign", "ssh sign --namespace file"])
    func severalFiles(command: String) throws {
        let user = try Workspace()
        try user.run(
            """
            keyhold key create k; mkdir dist; for name in a b c; do echo $name > dist/$name; done
            keyhold $1 --key k dist/*
            keyhold verify --key k dist/a
            keyhold $1 --key k --beside file; keyhold verify --key k file
            """, command)
        #expect(try user.run("keyhold verify --key k dist/* 2>&1") == "keyhold: all 3 signatures are valid\n")
        try user.expectFailure("keyhold verify --key k dist/a.sig", status: 2, saying: "the file that was signed")
        try user.expectFailure("keyhold verify --key k -s dist/a.sig dist/a dist/b", status: 2, saying: "FILE.sig")
        try user.run("rm dist/a.sig")
        try user.expectFailure("keyhold verify --key k dist/*", status: 2, saying: "1 of 3 files failed")
        try user.run("echo changed > dist/c")
        try user.expectFailure("keyhold verify --key k dist/*", status: 1, saying: "2 of 3 files failed")
    }

    @Test("A key shows the fingerprint that OpenSSH gives it") func sshFingerprint() throws {
        let user = try Workspace()
        let theirs = try user.run(
            "keyhold key create k; keyhold key public k --format ssh | ssh-keygen -lf - | cut -d ' ' -f 2")
        #expect(try user.run("keyhold key show k | awk '/^ssh fingerprint:/ { print $3 }'") == theirs)
        let none = "keyhold key create x --type x25519 --exportable; keyhold key show x --json | jq .sshFingerprint"
        #expect(try user.run(none) == "null\n")
    }

    @Test("An exportable Ed25519 key signs as OpenSSL does") func ed25519() throws {
        let user = try Workspace()
        try user.run(
            """
            keyhold key create k --type ed25519 --exportable; keyhold key export k -o k.pem
            openssl pkeyutl -sign -rawin -inkey k.pem -in file -out file.sig
            keyhold sign --key k --algorithm ed25519 file | cmp - file.sig
            keyhold verify --key k --signature file.sig file
            keyhold key create x --type x25519 --exportable
            keyhold key public x | openssl pkey -pubin -noout -text | grep X25519
            """)
        try user.expectFailure("keyhold sign --key x file", status: 9, saying: "x25519 keys cannot sign")
    }

    @Test(
        "Every algorithm of a token key gives a signature that OpenSSL accepts",
        arguments: [("p256", "ecdsaSignature"), ("rsa2048", "rsaSignature")])
    func everyAlgorithm(type: String, family: String) throws {
        let user = try Workspace()
        try user.run("keyhold key create k --type $1; keyhold key public k -o public.pem", type)
        let names = try user.listed("algorithm", by: "keyhold key show k --algorithms").filter { $0.hasPrefix(family) }
        #expect(names == KeyAlgorithm.allCases.map(\.name).filter { $0.hasPrefix(family) })
        for name in names {
            let hash = name.firstMatch(of: /SHA\d+/).map { $0.0.lowercased() }
            var options = hash.map { "-pkeyopt digest:\($0)" } ?? ""
            var digest = "openssl dgst -\(hash ?? "sha256") -binary file"
            if name.contains("PSS") { options += " -pkeyopt rsa_padding_mode:pss -pkeyopt rsa_pss_saltlen:digest" }
            if name == "rsaSignatureRaw" {
                (options, digest) = ("-pkeyopt rsa_padding_mode:none", "{ head -c 224 /dev/zero; \(digest); }")
            }
            let check =
                name == "rsaSignatureRaw"
                ? "-verifyrecover -in file.sig | cmp - digest" : "-verify -in digest -sigfile file.sig"
            try user.run(
                """
                \(digest) > digest
                keyhold sign --key k --algorithm $1 $2 -o file.sig
                keyhold verify --public-key public.pem --algorithm $1 --signature file.sig $2
                \(name.contains("RFC4754") ? Self.rawToDER : "")
                openssl pkeyutl -pubin -inkey public.pem \(options) \(check)
                """, name, name.contains("Message") ? "file" : "digest")
        }
    }

    @Test(
        "Each signature format is what it says, and verify recognizes it",
        arguments: [("der", ""), ("raw", rawToDER), ("base64", "base64 -d file.sig > der; mv der file.sig")])
    func formats(format: String, toDER: String) throws {
        try Workspace.withKey().run(
            """
            keyhold sign --key release --format $1 file -o file.sig
            keyhold verify --public-key public.pem --signature file.sig file
            keyhold verify --key release --format $1 --signature - file < file.sig
            \(toDER)
            openssl dgst -sha256 -verify public.pem -signature file.sig file
            """, format)
    }

    @Test("verify needs no keychain, and reads files as other systems save them") func savedFiles() throws {
        var user = try Workspace(initialized: false)
        user.environment["KEYHOLD_PIN"] = nil
        try user.run(
            #"""
            openssl req -x509 -newkey rsa:2048 -nodes -keyout k.pem -subj /CN=signer -text -out cert.pem
            openssl dgst -sha256 -sign k.pem file | base64 > file.sig
            for name in cert.pem file.sig; do
                { printf '\xEF\xBB\xBF'; sed 's/$/\r/' $name; } > windows-$name
                iconv -t UTF-16 $name > wide-$name
            done
            for form in '' windows- wide-; do keyhold verify --public-key ${form}cert.pem -s ${form}file.sig file; done
            """#)
    }

    @Test("Several files are each signed beside themselves, or none is") func severalFiles() throws {
        let user = try Workspace.withKey()
        try user.expectFailure("keyhold sign --key release file absent", status: 2, saying: #""absent""#)
        try user.run(
            """
            test ! -e file.sig; : > ./-empty
            keyhold sign --key release -- file -empty
            for name in file ./-empty; do openssl dgst -sha256 -verify public.pem -signature $name.sig $name; done
            """)
        try user.expectFailure("keyhold sign --key release file*", status: 2, saying: "own inputs")
    }

    @Test("No kind of signature takes another's place beside a file unnoticed") func otherKinds() throws {
        let user = try Workspace.withKey()
        let commands = ["sign", "ssh sign --namespace file", "pgp sign --binary"]
        for first in commands {
            try user.run(
                "rm -f file.sig; for _ in 1 2; do keyhold $1 -k release --beside file; done; cp file.sig kept", first)
            for second in commands where second != first {
                try user.expectFailure("keyhold $1 -k release --beside file", second, status: 4, saying: "file.sig")
            }
            try user.run("cmp file.sig kept")
        }
        // This form replaced any file in version 1.0.0, and so still does.
        let warning = try user.run("keyhold sign -k release file kept 2>&1; keyhold verify -k release file")
        #expect(warning.contains(#""file.sig" was an OpenPGP signature"#))
    }

    private static let rawToDER = #"""
        test "$(wc -c < file.sig)" = 64; hex=$(od -An -v -tx1 file.sig | tr -d ' \n')
        printf 'asn1=SEQUENCE:pair\n[pair]\nr=INTEGER:0x%s\ns=INTEGER:0x%s\n' ${hex:0:64} ${hex:64} > pair
        openssl asn1parse -genconf pair -noout -out file.sig
        """#
}
