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
