import Foundation
import Harness
import KeyholdFormats
import Testing

@Suite(.blocking) struct X509Tests {
    @Test("OpenSSL accepts a chain of three strictly, and shakes hands with its leaf", arguments: keyTypes)
    func chain(type: String) throws {
        let run = try Workspace.withTools().transcript(
            #"""
            create root "$1"; keyhold key create middle; keyhold key create leaf --type "$1" --exportable
            keyhold cert self-sign --key root --subject 'CN=Root,O=Example\, Inc.' --ca -o root.pem
            keyhold cert request --key middle --subject /O=Example/CN=Middle --ca -o middle.csr
            keyhold cert issue --key root --issuer root.pem middle.csr --ca --path-length 0 -o middle.pem
            keyhold cert request --key leaf --subject CN=leaf --san localhost --san 127.0.0.1 -o leaf.csr
            openssl req -verify -noout -in leaf.csr 2>&1 | grep -c 'verify OK'
            keyhold key rotate middle; cat root.pem middle.pem > chain.pem
            keyhold cert issue --key middle --issuer chain.pem leaf.csr --days 30 -o leaf.pem
            openssl verify -x509_strict -check_ss_sig -purpose sslserver -CAfile root.pem -untrusted middle.pem leaf.pem
            keyhold key export leaf -o leaf.key
            openssl s_server -accept 127.0.0.1:0 -www -cert leaf.pem -key leaf.key -cert_chain middle.pem >server.log 2>&1 &
            awaits ACCEPT server.log
            openssl s_client -connect "$(sed -n 's/^ACCEPT //p' server.log)" -CAfile root.pem -x509_strict -verify_return_error \
                -verify_hostname localhost -verify_ip 127.0.0.1 -brief 2>&1 | grep Verification
            keyhold cert import leaf.pem; keyhold cert list --identities --json | grep -o '"key":"leaf"'
            """#, type)
        #expect(run.text == "1\nleaf.pem: OK\nVerification: OK\n\"key\":\"leaf\"\n")
    }

    @Test("A request gets its names and nothing else that it asks for") func grantsOnlyNames() throws {
        let run = try Workspace.withTools().transcript(
            #"""
            keyhold key create root; keyhold cert self-sign --key root --subject CN=Root --ca --days 10 | keyhold cert import
            ask() { openssl req -new -newkey "${KEY:-ed25519}" -nodes -keyout /dev/null -subj /CN=asker "$@" 2>/dev/null; }
            issue() { keyhold cert issue --key root --issuer Root "$@"; }
            ask -addext basicConstraints=critical,CA:TRUE -addext extendedKeyUsage=codeSigning -addext nsComment=mine \
                -addext 'subjectAltName=DNS:*.example.com,IP:2001:db8::1,email:a@example.com,URI:spiffe://example/a' -out a.csr
            issue a.csr -o a.pem; openssl x509 -in a.pem -noout -text
            [[ $(openssl x509 -in a.pem -noout -enddate) == $(keyhold cert export Root | openssl x509 -noout -enddate) ]]
            [[ $(openssl x509 -in a.pem -noout -serial) != $(issue a.csr | openssl x509 -noout -serial) ]]
            openssl req -in a.csr -outform DER | LC_ALL=C sed s/asker/other/ > forged.csr
            fails 1 'signature does not match' issue forged.csr
            fails 2 'not a certificate request' issue a.pem
            fails 2 'own inputs' issue a.csr -o a.csr
            fails 2 '--days takes' issue a.csr --days 0
            KEY=rsa:1024 ask -out weak.csr; fails 9 'too weak' issue weak.csr
            ask -addext 'subjectAltName=otherName:1.2.3;UTF8:x' -out odd.csr; fails 9 --san issue odd.csr
            issue odd.csr --san b.example --json | grep -qF '"names":["DNS:b.example"]'
            """#)
        for granted in [
            "CA:FALSE", "Digital Signature", "TLS Web Server", "E-mail Protection", "Authority Key Identifier",
        ] {
            #expect(run.text.contains(granted))
        }
        for refused in ["CA:TRUE", "Code Signing", "mine", "Certificate Sign"] { #expect(!run.text.contains(refused)) }
        #expect(run.errors.contains("DNS:*.example.com, IP:2001:db8::1, email:a@example.com, URI:spiffe://example/a"))
    }

    @Test("An issuer that may not issue a certificate is refused") func refusesIssuersThatMayNotIssue() throws {
        let (key, other) = (try PrivateKey(type: .p256), try PrivateKey(type: .p256))
        let request = try other.certificateRequest(subject: "CN=a")
        let leaf = try key.selfSignedCertificate(subject: "CN=leaf")
        let last = try key.selfSignedCertificate(
            subject: "CN=last", options: X509Options(isAuthority: true, pathLength: 0))
        expectFailure(.notPermitted, "not a certificate authority") {
            try key.issueCertificate(for: request, issuer: leaf)
        }
        expectFailure(.notPermitted, "other authorities") {
            try key.issueCertificate(for: request, issuer: last, options: X509Options(isAuthority: true))
        }
        expectFailure(.invalidInput, "signing key") { try other.issueCertificate(for: request, issuer: last) }
        expectFailure(.unsupported) { try PrivateKey(type: .x25519).certificateRequest(subject: "CN=a") }
        expectFailure(.invalidInput) {
            try key.selfSignedCertificate(subject: "CN=a", options: X509Options(lifetime: .seconds(Int.max)))
        }
    }

    @Test(
        "An alternative name is recognized by its form, or refused",
        arguments: [
            ("Example.com.", "DNS:Example.com"), (" *.a.example ", "DNS:*.a.example"), ("192.0.2.7", "IP:192.0.2.7"),
            ("[2001:DB8:0::1]", "IP:2001:db8::1"), ("ip:::1", "IP:::1"), ("a@example.com", "email:a@example.com"),
            ("https://u@a.example/x,DNS:b", "URI:https://u@a.example/x,DNS:b"), ("urn:uuid:1", "URI:urn:uuid:1"),
            ("", nil), ("a.example,DNS:b", nil), ("192.0.2.256", nil), ("a.example:443", nil), ("bücher.example", nil),
            ("a\n.example", nil), ("IP:192.0.2.7\0x", nil), ("a.*.example", nil), ("@example.com", nil),
        ] as [(String, String?)])
    func recognizesNames(text: String, expected: String?) throws {
        guard let expected else {
            expectFailure(.invalidInput) { try X509AlternativeName(text) }
            return
        }
        let certificate = try PrivateKey(type: .p256).selfSignedCertificate(
            subject: "", names: [X509AlternativeName(text)])
        #expect(certificate.alternativeNames.map(\.description) == [expected])
    }

    @Test(
        "A subject is read in either spelling, or refused",
        arguments: [
            ("cn = a , o = b ", "CN=a,O=b"), ("/C=DE/O=a, b/CN=c\\/d/", "CN=c/d,O=a\\, b,C=DE"),
            ("O=\"a, b\",C=DE", "O=a\\, b,C=DE"),
            ("O=C++ Co", "O=C\\+\\+ Co"), ("CN=Zo\\C3\\AB\\ ", "CN=Zoë\\ "), ("UID=b+CN=a,O=c", "UID=b+CN=a,O=c"),
            ("CN=#0c03616461", "CN=ada"), ("2.5.4.3=#1E0400E90061 ,OID.2.5.4.6=#13024445", "CN=éa,C=DE"),
            ("commonName=\\#1+userId=#0c0162", "UID=b+CN=\\#1"), ("/CN=#0c03616461", "CN=\\#0c03616461"),
            ("1.2.3.4=#0C0161", "1.2.3.4=a"), ("1.2.3.4=#30030C0161", "1.2.3.4=#30030C0161"),
            ("CN=a=b\\;\\<\\\"\\2C#", "CN=a=b\\;\\<\\\"\\,#"), ("CN=#0c036164", nil), ("CN=#0c0161ff", nil),
            ("CN=#1 fan", nil),
            ("CN=#", nil), ("CN=#0c01ff", nil), ("CN=#0c026100", nil), ("C=#0c03616461", nil), ("CN=#3000", nil),
            ("CN=a+unknown=b", nil), ("CN=a;O=b", nil), ("CN=\\ff", nil),
            ("example.com", nil), ("O=Acme, Inc.", nil), ("C=Germany", nil), ("CN=", nil), ("CN=a\\00b", nil),
            ("CN=a\\", nil), ("", nil),
        ] as [(String, String?)])
    func readsSubjects(text: String, expected: String?) throws {
        let key = try PrivateKey(type: .p256)
        guard let expected else {
            expectFailure(.invalidInput) { try key.certificateRequest(subject: text) }
            return
        }
        #expect(try key.certificateRequest(subject: text).subjectName == expected)
        #expect(try key.certificateRequest(subject: expected).subjectName == expected)
    }

    @Test("A value in hex keeps its string type") func keepsEncodedValues() throws {
        let output = try Workspace.withTools().run(
            #"""
            keyhold key create k; keyhold cert request --key k --subject 'CN=#0c03616461,OU=#130162+O=#1e020063' |
                openssl req -noout -subject -nameopt RFC2253,show_type
            """#)
        #expect(output == "subject=CN=UTF8STRING:ada,O=BMPSTRING:c+OU=PRINTABLESTRING:b\n")
    }

    @Test("What OpenSSL would reject is not issued") func heedsTheChain() throws {
        let output = try Workspace.withTools().run(
            #"""
            keyhold key create ca --exportable; keyhold key export ca -o ca.key; keyhold key create middle; keyhold key create web
            root() { openssl req -x509 -new -key ca.key -subj /CN=Root -out root.pem "${@/#/-addext=}"; }
            keyhold cert request --key web --subject CN=web -o web.csr; keyhold cert request --key middle --subject CN=Middle -o middle.csr
            issue() { keyhold cert issue --key ca --issuer root.pem web.csr "$@"; }
            root 'nameConstraints=critical,permitted;DNS:example.com,permitted;IP:192.0.2.0/255.255.255.0,permitted;email:example.com,excluded;DNS:no.example.com'
            issue --san a.example.com --san 192.0.2.7 --san a@example.com | openssl verify -CAfile root.pem
            for name in example.org a.no.example.com 198.51.100.1 a@example.org; do fails 9 "$name" issue --san $name; done
            keyhold cert request --key web --subject CN=example.org | fails 9 'name constraints' keyhold cert issue --key ca --issuer root.pem

            keyhold cert issue --key ca --issuer root.pem middle.csr --ca -o middle.pem; cat middle.pem root.pem > chain.pem
            below() { keyhold cert issue --key middle web.csr --issuer "$@"; }
            below chain.pem --san example.com | openssl verify -CAfile root.pem -untrusted middle.pem
            fails 9 'name constraints' below chain.pem --san example.org
            keyhold cert import root.pem; fails 9 'name constraints' below middle.pem --san example.org; keyhold cert delete Root
            openssl req -x509 -new -key ca.key -subj /CN=Root -config /dev/null -addext basicConstraints=CA:TRUE,pathlen:0 | cat middle.pem - > chain.pem
            fails 9 'path length' below chain.pem; fails 9 'other authorities' below chain.pem --ca

            root 1.2.3.4=critical,ASN1:NULL; fails 9 'critical extension' issue
            root keyUsage=digitalSignature; fails 9 'not a certificate authority' issue
            root extendedKeyUsage=serverAuth; fails 9 'purpose code' issue --purpose code
            issue --san example.com | openssl verify -purpose sslserver -CAfile root.pem
            issue --purpose server --san a@example.com 2>&1 | grep -c warning
            keyhold cert self-sign --key web --subject CN=web --purpose server 2>&1 | grep -c warning
            """#)
        #expect(output == "stdin: OK\nstdin: OK\nstdin: OK\n1\n1\n")
    }

    @Test("An awkward subject cannot steer a terminal") func awkwardSubjectsStayText() throws {
        let user = try Workspace.withTools()
        let run = try user.transcript(
            #"""
            keyhold key create root; keyhold cert self-sign --key root --subject "CN=$1" --ca -o root.pem
            keyhold cert request --key root --subject "CN=$1" -o a.csr --json
            keyhold cert issue --key root --issuer root.pem a.csr; keyhold cert issue --key root --issuer root.pem a.csr --json
            keyhold cert import root.pem; keyhold cert list; keyhold cert show root
            fails 2 'DNS name' keyhold cert request --key root --subject CN=a --san "$1"; cat fails.err
            """#, awkwardName)
        #expect(run.isPlainText)
        #expect(try user.keychain.first(.certificates)?.label == awkwardName)
    }
}
