import Foundation
import Harness
import Testing

extension Workspace {
    /// Adds a passphrase in the file `phrase`, and short ways to make keys, certificates and Java keystores.
    static func withKeyTools() throws -> Workspace {
        var user = try Workspace.withTools()
        user.prelude += #"""
            echo 'open sesame' > phrase
            newkey() { openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$1.key"; }
            certify() { local n=$1; shift; newkey $n; openssl req -x509 -key $n.key -subj /CN=$n -out $n.crt "$@"; }
            java() { keytool -J-Xshare:auto -J-XX:TieredStopAtLevel=1 "$@" -storepass:file phrase; }
            pair() { java -genkeypair -keystore "$1" -alias "$2" -dname "CN=$2" -keyalg "${@:3}"; }
            stored() { echo $(keyhold key list --json | grep -o '"version"' | wc -l) $(keyhold cert list --json | grep -o '"id"' | wc -l); }
            same() { keyhold key export "$1" | cmp - <(openssl pkey -in "$2"); }

            """#
        return user
    }
}

@Suite(.blocking) struct KeyImportTests {
    @Test("A keystore with several entries is refused whole, and each of its keys can be chosen") func keystore() throws
    {
        let output = try Workspace.withKeyTools().run(
            #"""
            pair two.p12 alpha EC; pair two.p12 beta Ed25519
            import() { keyhold key import "$1" two.p12 --passphrase-file phrase "${@:2}"; }
            fails 2 '2 different private keys, so nothing was stored' import a
            grep -q -- '--entry 2 for the ed25519 key "beta"' fails.err
            pair two.p12 old DSA; java -genseckey -keystore two.p12 -alias wrap -keyalg AES -keysize 128
            fails 2 'a secret key "wrap"' import a; grep -q 'DSA keys' fails.err
            fails 2 'from 1 to 2' import a --entry 3
            fails 2 --only-certificates keyhold cert import two.p12 --passphrase-file phrase
            stored; import alpha --entry 1; import beta --entry 2; stored
            for name in alpha beta; do
                keyhold cert export $name --format der | cmp - <(java -exportcert -keystore two.p12 -alias $name)
            done
            """#)
        #expect(output == "0 0\n2 3\n")
    }

    @Test(
        "What a key import would leave is named, and nothing is stored until the key is chosen",
        arguments: [
            ("cat b.key", "2 different private keys"), ("openssl pkey -in b.key -pubout", "a public key"),
            ("openssl req -new -key a.key -subj /CN=a", "certificate request"),
            ("openssl ca -gencrl -config ca.cnf -name ca -keyfile a.key -cert a.crt -crldays 1 -md sha256", "(CRL)"),
            ("openssl genpkey -algorithm ED448", "ED448"), ("printf 'AGE-SECRET-KEY-1%058d' 0", "an age identity"),
            (#"echo '{"kty":"oct","k":"AAAA"}'"#, "JSON web key"),
        ])
    func leftovers(extra: String, named: String) throws {
        let output = try Workspace.withKeyTools().run(
            #"""
            certify a; newkey b; printf '[ca]\ndatabase=/dev/null\n' > ca.cnf
            eval "$1" > extra; cat a.key a.crt extra > file; cat a.crt extra > other
            fails 2 "$2" keyhold key import a file; fails 2 'nothing was stored' keyhold cert import other; stored
            keyhold cert import --only-certificates other; stored
            keyhold key import a file --entry 1; same a a.key; stored
            """#, extra, named)
        #expect(output == "0 0\n0 1\n1 1\n")
    }

    @Test("A file is whole with its key twice, its public half, parameters and unrelated certificates") func whole()
        throws
    {
        let output = try Workspace.withKeyTools().run(
            #"""
            certify a; certify b; certify c
            { openssl ecparam -name prime256v1; openssl genpkey -genparam -algorithm DH -pkeyopt group:ffdhe2048
              cat b.crt a.key a.key a.crt a.crt; openssl pkey -in a.key -pubout; } > file
            keyhold key import a file; stored; openssl x509 -in c.crt -pubkey | keyhold cert import; stored
            """#)
        #expect(output == "1 2\n1 3\n")
    }

    @Test("Each key of a JWK set can be chosen, whatever its alg") func webKeys() throws {
        try Workspace.withKeyTools().run(
            #"""
            for name in a b; do openssl genpkey -algorithm ED25519 | tee $name.key | keyhold key import old-$name; done
            jwk() { keyhold key export old-$1 --format jwk | sed "s/}/,\"alg\":$2}/"; }
            echo "{\"keys\":[$(jwk a null),{\"kty\":\"oct\",\"k\":\"AAAA\"},$(jwk b '"Ed25519"')]}" > set
            fails 2 '2 different private keys and a secret key' keyhold key import a set
            keyhold key import a set --entry 1; keyhold key import b set --entry 2; same a a.key; same b b.key
            openssl req -x509 -key a.key -subj /CN=a -outform DER -out a.der
            jwk a "null,\"x5c\":[\"$(base64 -w0 a.der | sed 's,/,\\/,g')\"]" | keyhold key import certified
            keyhold cert export certified --format der | cmp - a.der
            { echo '// mine'; jwk a null; } | fails 9 'amid other text' keyhold key import c
            """#)
    }

    @Test(
        "A certificate with another's issuer and serial number stops the whole import", arguments: ["", "--to-token"])
    func clash(option: String) throws {
        let output = try Workspace.withKeyTools().run(
            #"""
            certify a -set_serial 0x80; mv a.crt first.crt; certify a -set_serial 0x80; certify b
            cat first.crt b.crt a.crt | fails 4 'another in the file' keyhold cert import; stored
            keyhold cert import first.crt; cat a.key b.crt a.crt > file
            cat b.crt a.crt | fails 4 'same issuer and serial number (80)' keyhold cert import
            fails 4 'same issuer and serial number (80)' keyhold key import a file $1; stored
            keyhold token show --json | { ! grep -F '"label":"a"'; }
            eval "$(grep -o '`[^`]*`' fails.err | tr -d '`')"; cmp first.crt ????????????.pem
            keyhold key import a file $1; keyhold cert export a | cmp - a.crt; stored
            """#, option)
        #expect(output == "0 0\n0 1\n1 2\n")
    }

    @Test(
        "A serial number is shown as OpenSSL shows it, and JSON keeps its bytes",
        arguments: [("0x80", "80", "0080"), ("0x7f", "7f", "7f"), ("0", "00", "00"), ("-128", "-80", "80")])
    func serial(number: String, shown: String, bytes: String) throws {
        try Workspace.withKeyTools().run(
            #"""
            certify a -set_serial $1; keyhold cert import a.crt; keyhold cert show a > shown
            grep -x "serial: *$2" shown; keyhold cert show a --json | grep -F "\"serial\":\"$3\""
            """#, number, shown, bytes)
    }

    @Test("Hundreds of certificates of one key are stored once each") func many() throws {
        let output = try Workspace.withKeyTools().run(
            #"""
            certify a -set_serial 0x1000; keyhold key import a a.key
            /usr/bin/python3 - > many <<'END'
            import ssl
            der = ssl.PEM_cert_to_DER_cert(open("a.crt").read())
            for n in range(300):
                print(ssl.DER_cert_to_PEM_cert(der.replace(b"\2\2\x10\0", b"\2\2" + (0x1000 + n).to_bytes(2, "big"), 1)))
            END
            keyhold cert import a.crt; cat many many | keyhold cert import; fails 4 already keyhold cert import many; stored
            """#)
        #expect(output == "1 300\n")
    }

    @Test("An encrypted key is read as BER, and with padding after it") func looseEncodings() throws {
        try Workspace.withKeyTools().run(
            #"""
            openssl genpkey -algorithm ED25519 -out a.key; openssl pkey -in a.key -outform DER -out plain
            openssl pkcs8 -topk8 -in a.key -passout file:phrase -iter 2048 -outform DER -out model
            hex=($(openssl asn1parse -inform DER -in model | sed -n 's/.*HEX DUMP]://p'))
            key=$(openssl kdf -keylen 32 -kdfopt digest:SHA256 -kdfopt 'pass:open sesame' -kdfopt hexsalt:${hex[0]} -kdfopt iter:2048 PBKDF2)
            seal() { head -c -64 model; openssl enc -aes-256-cbc -K ${key//:/} -iv ${hex[1]}; }
            { cat plain; printf '\0\0\0\0'; } | seal > padded
            { printf '\x30\x80'; tail -c +3 plain; printf '\0\0'; } | seal > ber
            for file in padded ber; do keyhold key import $file $file --passphrase-file phrase; same $file a.key; done
            """#)
    }

    @Test("A PKCS#7 chain is read", arguments: ["PEM", "DER"]) func chain(form: String) throws {
        try Workspace.withKeyTools().run(
            #"""
            certify a; certify b; openssl crl2pkcs7 -nocrl -certfile a.crt -certfile b.crt -outform $1 -out chain
            keyhold cert import chain; for name in a b; do keyhold cert export $name | cmp - $name.crt; done
            """#, form)
    }

    @Test("The second version of PKCS#8 is read, and its public half is checked", arguments: ["ED25519", "X25519"])
    func secondVersion(type: String) throws {
        try Workspace.withKeyTools().run(
            #"""
            for name in a b; do openssl genpkey -algorithm $1 -out $name.key; done
            private() { openssl pkey -in a.key -outform DER | tail -c 43; }
            public() { openssl pkey -in $1.key -pubout -outform DER | tail -c 33; }
            { printf '\x30\x51\x02\x01\x01'; private; printf '\x81\x21'; public a; } > plain; [[ $(wc -c < plain) == 83 ]]
            { printf '\x30\x53\x02\x01\x01'; private; printf '\xa1\x23\x03\x21'; public a; } > wrapped
            for file in plain wrapped; do keyhold key import $file $file; same $file a.key; done
            { head -c 50 plain; public b; } | fails 2 'does not match' keyhold key import b
            """#, type)
    }

    @Test(
        "OpenSSH keys are read with a passphrase, and in the form of RFC 4716", arguments: ["ed25519", "ecdsa", "rsa"])
    func openSSH(type: String) throws {
        try Workspace.withKeyTools().run(
            #"""
            ssh-keygen -q -t $1 -a 1 -N 'open sesame' -C '' -f id; echo wrong > wrong
            fails 5 'does not open' keyhold key import id id --passphrase-file wrong
            fails 5 'no passphrase' keyhold key import id id
            fails 9 'takes ssh-keygen' env PATH=/nowhere "$(which keyhold)" key import id id --passphrase-file phrase
            DISPLAY=:none SSH_ASKPASS=false SSH_ASKPASS_REQUIRE=force keyhold key import id --passphrase-file phrase < id
            [[ "$(keyhold key public id --format ssh) " == "$(< id.pub)" ]]
            ssh-keygen -e -f id.pub | sed '1a x-note: one \\\ntwo' > id.rfc; keyhold sign --key id phrase -o sig
            keyhold verify --public-key id.rfc --signature sig phrase
            head -n -1 id.rfc > cut; fails 2 truncated keyhold verify --public-key cut --signature sig phrase
            """#, type)
    }

    @Test(
        "The command that is named converts a foreign key file",
        arguments: [
            ("puttygen -q -t ed25519 --new-passphrase /dev/null -o FILE", "PuTTY", ""),
            ("puttygen -q -t rsa -b 2048 --new-passphrase /dev/null -O private-sshcom -o FILE", "ssh.com", ""),
            (
                "pair FILE a EC -storetype JKS -keypass:file phrase", "(JKS)",
                "-srcstorepass:file phrase -deststorepass:file phrase"
            ),
            (
                "pair FILE a EC -storetype JCEKS -keypass:file phrase", "(JCEKS)",
                "-srcstorepass:file phrase -deststorepass:file phrase"
            ),
            ("openssl genpkey -algorithm RSA-PSS -out FILE", "RSA-PSS", ""),
            ("openssl genrsa | openssl rsa -outform PVK -pvk-none -out FILE", "PVK", "-passout file:phrase"),
            ("openssl genrsa | openssl rsa -outform MSBLOB -out FILE", "key blob", "-passout file:phrase"),
        ])
    func converting(make: String, format: String, answers: String) throws {
        try Workspace.withKeyTools().run(
            #"""
            eval "$1"; fails 9 "$2" keyhold key import a FILE
            $(grep -o '`[^`]*`' fails.err | tr -d '`') $3; keyhold key import a NEW --passphrase-file phrase
            """#, make, format, answers)
    }

    @Test("Sound files that hold no key for us are named, and never called damaged") func naming() throws {
        try Workspace.withKeyTools().run(
            #"""
            named() { cat > file; fails "$1" "$2" keyhold key import a file; ! grep -i 'damaged\|truncated' fails.err; }
            certify a; printf '[ca]\ndatabase=/dev/null\n' > ca.cnf
            openssl ca -gencrl -config ca.cnf -name ca -keyfile a.key -cert a.crt -crldays 1 -md sha256 -out crl
            openssl genpkey -genparam -algorithm DSA -pkeyopt dsa_paramgen_bits:1024 -out dsa
            for form in PEM DER; do
                openssl req -new -key a.key -subj /CN=a -outform $form | named 2 '(CSR)'
                openssl crl -in crl -outform $form | named 2 '(CRL)'
                openssl genpkey -paramfile dsa -outform $form | named 9 DSA
                openssl genpkey -algorithm ED448 -outform $form | named 9 ED448
                openssl ecparam -name secp256k1 -genkey -noout -outform $form | named 9 secp256k1
                openssl cms -encrypt -in phrase -outform $form a.crt | named 2 message
            done
            printf '\x30\x0e\x02\x01\x00\x30\x05\x06\x03\x2a\x03\x04\x04\x02\x00\x00' | named 9 1.2.3.4
            export GNUPGHOME=$PWD/gnupg; mkdir -m 700 gnupg; trap 'gpgconf --kill all' EXIT
            gpg -q --batch --passphrase '' --quick-generate-key test ed25519
            for how in --export --export-secret-keys '-a --export' '-a --export-secret-keys'; do gpg $how | named 9 OpenPGP; done
            cat gnupg/private-keys-v1.d/* | named 9 GnuPG
            printf '# created: today\nAGE-SECRET-KEY-1%058d\n' 0 | named 2 'age identity is mistyped'
            printf 'AGE-PLUGIN-OTHER-1%058d\n' 0 | named 9 'age identity'
            openssl rand -base64 32 | named 2 WireGuard; base64 a.key | named 9 'base64 -d'
            {
                echo '-----BEGIN OPENSSH PRIVATE KEY-----'
                printf 'openssh-key-v1\0\0\0\0\4none\0\0\0\4none\0\0\0\0\0\0\0\1\0\0\0\x4a\0\0\0\x1a%s\0\0\0\x20%032d\0\0\0\4ssh:' \
                    sk-ssh-ed25519@openssh.com 0 | base64
                echo '-----END OPENSSH PRIVATE KEY-----'
            } | named 9 FIDO
            """#)
    }
}
