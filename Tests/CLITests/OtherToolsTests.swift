import Foundation
import Harness
import Testing

@Suite(.blocking) struct OtherToolsTests {
    /// A keychain on a shared token where `pkcs11-tool` has made two keys labelled `twin`, and has put a third,
    /// `carded`, whose public half is only a certificate. Their public keys are in `01.pem` to `03.pem`.
    private func foreignKeys() throws -> Workspace {
        var user = try Workspace.withSharedSoftHSM()
        user.environment["LABEL"] = "shared"
        try user.run(
            """
            softhsm2-util --init-token --free --label shared --so-pin 87654321 --pin "$KEYHOLD_PIN"
            \(pkcs11Tool) --keypairgen --key-type EC:prime256v1 --label twin --id 01
            \(pkcs11Tool) --keypairgen --key-type rsa:2048 --label twin --id 02
            for id in 01 02; do
                \(pkcs11Tool) --read-object --type pubkey --id $id | openssl pkey -pubin -inform der -out $id.pem
            done
            \(CertificateTests.make("k.pem", "cert.pem")); openssl pkey -in k.pem -pubout -out 03.pem
            \(pkcs11Tool) --write-object k.pem --type privkey --label carded --id 03 --usage-sign
            \(pkcs11Tool) --write-object cert.pem --type cert --id 03
            """)
        return user
    }

    @Test("Keys that pkcs11-tool made are listed, and sign by URI with no keychain") func byURI() throws {
        let user = try foreignKeys()
        let keys = try #require(
            user.object("keyhold token show pkcs11:token=shared --json")["keys"] as? [[String: Any]])
        #expect(keys.compactMap { $0["id"] as? String }.sorted() == ["01", "02", "03"])
        for key in keys {
            try user.expectSigns(#require(key["uri"] as? String), publicKey: "\(key["id"] ?? "").pem")
        }
        try user.expectSigns("pkcs11:object=carded", publicKey: "03.pem")
        try user.run("keyhold key public 'pkcs11:id=%02?module-name=softhsm2' | cmp - 02.pem; test ! -e home")
        for match in ["id=%01", "id=%02"] {
            try user.expectFailure("keyhold sign --key pkcs11:object=twin file", status: 4, saying: match)
        }
        try user.expectFailure("keyhold sign --key pkcs11:object=none file", status: 3, saying: "item-not-found")
    }

    @Test("A URI reaches another token that has the label of the home's own") func namesakeToken() throws {
        var user = try Workspace()
        try user.run("keyhold init --home other; keyhold key create k --home other")
        try user.run("keyhold key public k --home other -o public.pem")
        user.environment["SOFTHSM2_CONF"] = "\(user.path)/other/softhsm/softhsm2.conf"
        try user.expectSigns(#require(user.object("keyhold key show k --home other --json")["uri"] as? String))
    }

    @Test("An adopted key signs by name, and is destroyed only on demand") func adopting() throws {
        let user = try foreignKeys()
        try user.run("keyhold init --token 'pkcs11:token=shared?module-name=softhsm2'")
        try user.expectFailure("keyhold key adopt k pkcs11:object=twin", status: 4, saying: "id=%02")
        for (id, uri) in [("01", "pkcs11:object=twin;id=%01"), ("02", "pkcs11:id=%02"), ("03", "pkcs11:object=carded")]
        {
            #expect(try user.object("keyhold key adopt k\(id) '\(uri)' --json")["adopted"] as? Bool == true)
            try user.expectSigns("k\(id)", publicKey: "\(id).pem")
        }
        try user.run("keyhold key delete k01 --yes; keyhold key delete k02 --yes --destroy")
        let left = try user.run("\(pkcs11Tool) --list-objects --type privkey").matches(of: /ID: +(\w+)/)
        #expect(left.map(\.1).sorted() == ["01", "03"])
    }

    @Test("Our keys work from pkcs11-tool, OpenSSL's engine and ssh-keygen", arguments: ["p256", "rsa2048"])
    func fromOtherTools(type: String) throws {
        let user = try Workspace()
        let uri = try #require(user.object("keyhold key create k --type \(type) --json")["engineUri"] as? String)
        let id = try #require(
            (user.object("keyhold token show --json")["keys"] as? [[String: Any]])?.first?["id"] as? String)
        let signing = type == "p256" ? "-m ECDSA --signature-format openssl -i digest" : "-m SHA256-RSA-PKCS -i file"
        try user.run(
            """
            keyhold key public k -o public.pem; openssl dgst -sha256 -binary file > digest
            \(pkcs11Tool) --sign --id $2 \(signing) -o tool.sig
            PKCS11_MODULE_PATH=$MODULE openssl dgst -sha256 -engine pkcs11 -keyform engine -sign "$1" \
                -passin env:KEYHOLD_PIN -out engine.sig file
            for made in tool.sig engine.sig; do keyhold verify --key k --signature $made file; done
            ssh-keygen -D "$MODULE" | grep -F "$(ssh-keygen -i -m PKCS8 -f public.pem)"
            """, uri, id)
    }

    @Test("A module without its device costs one line, and the keychain's own token is found by URI") func listing()
        throws
    {
        var user = try Workspace()
        user.environment["SOFTHSM2_CONF"] = "\(user.path)/absent.conf"
        let listing = try user.attempt("keyhold token list")
        #expect(listing.status == 0 && listing.text.contains("token=keyhold"))
        #expect(listing.errors.wholeMatch(of: /keyhold: .*libtpm2_pkcs11.*\n/) != nil, "\(listing.errors)")
        #expect(try user.listed("label", by: "keyhold token list pkcs11:token=keyhold") == ["keyhold"])
        let search = try user.attempt("keyhold sign --key pkcs11:token=absent file")
        #expect(search.status == 7)
        #expect(search.errors.wholeMatch(of: /(keyhold: .*\n){2}/) != nil, "\(search.errors)")
    }

    @Test("token temp lends any program a token, passes its status on, and leaves nothing") func temporaryToken() throws
    {
        let user = try Workspace(initialized: false)
        let script = """
            echo "$KEYHOLD_HOME" > where; MODULE=$PKCS11_MODULE_PATH LABEL=$KEYHOLD_TOKEN_LABEL
            \(pkcs11Tool) --keypairgen --key-type EC:prime256v1 --label mine --id 01
            keyhold key adopt k pkcs11:object=mine; keyhold sign --key k file -o file.sig; exit 42
            """
        #expect(try user.attempt(#"keyhold token temp -- sh -ec "$1""#, [script]).status == 42)
        try user.run(#"test -s file.sig; test ! -e "$(cat where)"; test ! -e home"#)
        #expect(try user.run("keyhold token temp printf '%s ' -h --json") == "-h --json ")
        let stopped = #"keyhold token temp -- sh -c 'echo $KEYHOLD_HOME > where; kill $PPID; exec sleep 60'"#
        #expect(try user.attempt(stopped).status == 143)
        try user.run(#"test ! -e "$(cat where)""#)
    }
}
