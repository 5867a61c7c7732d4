import Foundation
import Harness
import Testing

@Suite(.blocking) struct CertificateTests {
    /// The command that makes a key and its self-signed certificate for example.com.
    static func make(_ key: String, _ certificate: String) -> String {
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=example.com "
            + "-keyout \(key) -out \(certificate)"
    }

    @Test("A rotation says that the certificate stays behind") func rotationNamesTheCertificate() throws {
        let user = try Workspace()
        try user.run("keyhold key create k; keyhold cert self-sign --key k --subject CN=k | keyhold cert import")
        #expect(try user.run("keyhold key rotate k 2>&1").contains("its certificate stays with k@1"))
        #expect(try !user.run("keyhold key rotate k 2>&1").contains("certificate"))
    }

    @Test("Certificates are stored, joined to their keys, told apart and deleted") func lifeCycle() throws {
        let user = try Workspace()
        try user.run(
            """
            \(Self.make("a.key", "a.pem")); \(Self.make("b.key", "b.pem"))
            cat a.pem b.pem | keyhold cert import; keyhold key import web a.key
            keyhold cert export web | cmp - a.pem
            keyhold cert export web --format der | cmp - <(openssl x509 -in a.pem -outform der)
            """)
        #expect(try user.listed("label", by: "keyhold cert list") == ["example.com", "example.com"])
        #expect(try user.listed("key", by: "keyhold cert list --identities") == ["web"])
        try user.expectFailure("keyhold cert import a.pem", status: 4, saying: "already")
        try user.expectFailure("keyhold cert import a.key --label x", status: 2, saying: "no certificate")
        try user.expectFailure("keyhold cert delete example.com", status: 4, saying: "2 certificates match")
        try user.run(#"keyhold cert delete "$(openssl x509 -in b.pem -noout -fingerprint -sha256 | cut -d= -f2)""#)
        let serial = try #require(user.object("keyhold cert show example.com --json")["serial"] as? String)
        #expect(try user.run("openssl x509 -in a.pem -noout -serial") == "serial=\(serial.uppercased())\n")
        try user.expectFailure("keyhold cert delete web; keyhold cert show web", status: 3, saying: "no certificate")
        #expect(try user.listed("name", by: "keyhold key list") == ["web"])
    }
}
