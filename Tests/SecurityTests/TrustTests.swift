import Foundation
import Harness
import Keyhold
import KeyholdSecurity
import TestSupport
import Testing

/// Authorities and certificates that OpenSSL has made, by name, as PEM.
private let pems: Result<[String: String], any Error> = Result {
    let script = """
        make() {
            name=$1 subject=$2 issuer=$3 days=$4; shift 4
            [ "$issuer" = - ] || set -- "$@" -CA "$issuer" -CAkey "$issuer.key"
            openssl req -config /dev/null -x509 -newkey ${key:-ec -pkeyopt ec_paramgen_curve:P-256} -nodes \
                -keyout "$name.key" -out "$name" -subj "/CN=$subject" -days "$days" "$@"
            printf '@%s@' "$name"; cat "$name"
        }
        ca='-addext basicConstraints=critical,CA:true'
        names='-addext subjectAltName=DNS:api.example,DNS:*.cdn.api.example,IP:192.0.2.1,IP:2001:db8::1'
        make root root - 100 $ca
        make stranger stranger - 100 $ca
        make impostor root - 100 $ca -addext subjectKeyIdentifier=none
        make middle middle root 20 $ca -addext keyUsage=keyCertSign
        make signer signer root 20 $ca -addext keyUsage=digitalSignature
        make server server middle 10 $names -addext extendedKeyUsage=serverAuth
        make lasting lasting middle 50 $names
        make client client middle 10 $names -addext extendedKeyUsage=clientAuth
        make lists lists middle 10 $names -addext keyUsage=cRLSign
        make nameless api.example middle 10
        make underLeaf underLeaf server 10 $names
        make underSigner underSigner signer 10 $names
        make forged forged impostor 10 $names -addext authorityKeyIdentifier=none
        make alone alone - 10 $names
        key=rsa:1024; make weak weak middle 10 $names
        openssl pkcs12 -export -inkey client.key -in client -certfile middle -passout pass:quince -out archive
        printf '@archive@'; base64 -w0 archive
        """
    let parts = try Program.run(["sh", "-efc", script]).text.split(separator: "@").map(String.init)
    return Dictionary(uniqueKeysWithValues: stride(from: 0, to: parts.count, by: 2).map { (parts[$0], parts[$0 + 1]) })
}

private func pem(_ name: String) throws -> String { try #require(pems.get()[name]) }

private func certificates(_ names: String...) throws -> [SecCertificate] { try certificates(names) }

private func certificates(_ names: [String]) throws -> [SecCertificate] {
    try names.map {
        let der = try X509Certificate(importing: utf8(pem($0))).derRepresentation
        return try #require(SecCertificateCreateWithData(nil, der as CFData))
    }
}

private func makeTrust(_ chain: [String], anchors: [String], host: String? = "api.example") throws -> SecTrust {
    var made: SecTrust?
    let policy = SecPolicyCreateSSL(true, host.map { $0 as CFString })
    try check(SecTrustCreateWithCertificates(certificates(chain) as CFArray, policy, &made))
    let trust = try #require(made)
    try check(SecTrustSetAnchorCertificates(trust, certificates(anchors) as CFArray))
    return trust
}

private func verdict(_ trust: SecTrust) -> OSStatus {
    var error: CFError?
    let isTrusted = SecTrustEvaluateWithError(trust, &error)
    #expect(isTrusted == (error == nil))
    return error.map { OSStatus(CFErrorGetCode($0)) } ?? errSecSuccess
}

@Suite(.blocking) struct TrustTests {
    struct Row: Sendable {
        var chain: [String] = ["server", "middle"]
        var anchors: [String] = ["root"]
        var host: String = "api.example"
        var days: Double = 0
        var expected: OSStatus = errSecSuccess
    }

    static let rows: [Row] = [
        Row(), Row(host: "API.Example"), Row(host: "a.cdn.api.example"), Row(host: "192.0.2.1"),
        Row(host: "2001:db8::1"), Row(days: 9), Row(anchors: ["middle"]), Row(anchors: ["stranger", "root"]),
        Row(chain: ["server"], anchors: ["server"]), Row(chain: ["alone"], anchors: ["alone"]),
        Row(chain: ["server", "stranger", "root", "middle"]),
        Row(host: "other.example", expected: errSecHostNameMismatch),
        Row(host: "a.b.cdn.api.example", expected: errSecHostNameMismatch),
        Row(host: "192.0.2.2", expected: errSecHostNameMismatch),
        Row(chain: ["alone"], anchors: ["alone"], host: "other.example", expected: errSecHostNameMismatch),
        Row(days: 11, expected: errSecCertificateExpired), Row(days: -1, expected: errSecCertificateExpired),
        Row(chain: ["lasting", "middle"], days: 30, expected: errSecCertificateExpired),
        Row(chain: ["server"], anchors: ["server"], days: 11, expected: errSecCertificateExpired),
        Row(chain: ["server"], expected: errSecNotTrusted), Row(chain: ["alone"], expected: errSecNotTrusted),
        Row(chain: ["server", "middle", "root"], anchors: ["stranger"], expected: errSecNotTrusted),
        Row(chain: ["forged"], expected: errSecNotTrusted), Row(chain: ["weak", "middle"], expected: errSecNotTrusted),
        Row(chain: ["underLeaf", "server", "middle"], expected: errSecNotTrusted),
        Row(chain: ["underSigner", "signer"], expected: errSecNotTrusted),
        Row(chain: ["client", "middle"], expected: errSecInvalidExtendedKeyUsage),
        Row(chain: ["lists", "middle"], expected: errSecInvalidExtendedKeyUsage),
    ]

    @Test("A server is trusted where `openssl verify` trusts it", arguments: rows) func agreesWithOpenSSL(row: Row)
        throws
    {
        let trust = try makeTrust(row.chain, anchors: row.anchors, host: row.host)
        let date = Date(timeIntervalSinceNow: row.days * 86400)
        if row.days != 0 { try check(SecTrustSetVerifyDate(trust, date as CFDate)) }
        #expect(verdict(trust) == row.expected)

        let script = """
            printf %s "$1" > anchors; printf %s "$2" > chain; shift 2
            openssl verify -trusted anchors -untrusted chain -partial_chain -purpose sslserver -auth_level 2 "$@" chain
            """
        let judge = try Program([
            "sh", "-ec", script, "sh", row.anchors.map(pem).joined(), row.chain.map(pem).joined(),
            row.host.first?.isNumber == true ? "-verify_ip" : "-verify_hostname", row.host,
            "-attime", "\(Int(date.timeIntervalSince1970))",
        ])
        #expect(judge.status == (row.expected == errSecSuccess ? 0 : 2), "\(judge.errors)")
    }

    @Test("A host that is no name matches nothing, and a common name is no host") func oddHosts() throws {
        for host in ["", ".", ".example", "api.example\0", "api.example\0.evil", "*.cdn.api.example", "192.0.2.1 x"] {
            #expect(
                try verdict(makeTrust(["server", "middle"], anchors: ["root"], host: host)) == errSecHostNameMismatch)
        }
        #expect(try verdict(makeTrust(["nameless", "middle"], anchors: ["root"])) == errSecHostNameMismatch)
        for host in ["api.example.", nil] {
            #expect(try verdict(makeTrust(["server", "middle"], anchors: ["root"], host: host)) == errSecSuccess)
        }
    }

    @Test("Pinning sees only the certificates that signed") func pinning() throws {
        func pins(_ trust: SecTrust) throws -> [SecKey] {
            try #require(SecTrustCopyCertificateChain(trust) as? [SecCertificate]).compactMap(SecCertificateCopyKey)
        }
        let trust = try makeTrust(["server", "stranger", "middle"], anchors: ["root"])
        let expected = try certificates("server", "middle", "root")
        #expect(try pins(trust) == expected.compactMap(SecCertificateCopyKey))
        #expect((0..<SecTrustGetCertificateCount(trust)).map { SecTrustGetCertificateAtIndex(trust, $0) } == expected)
        #expect([-1, 3].allSatisfy { SecTrustGetCertificateAtIndex(trust, $0) == nil })
        #expect(SecTrustCopyKey(trust) == SecCertificateCopyKey(expected[0]))

        let forged = try makeTrust(["forged", "root"], anchors: ["root"])
        #expect(try pins(forged) == certificates("forged").compactMap(SecCertificateCopyKey))
        var result = SecTrustResultType.invalid
        #expect(SecTrustEvaluate(forged, &result) == errSecSuccess && result == .fatalTrustFailure)
    }

    @Test("Each change is judged anew, and one that fails leaves nothing trusted") func changes() throws {
        let trust = try makeTrust(["server", "middle"], anchors: ["root"])
        var result = SecTrustResultType.invalid
        #expect(SecTrustGetTrustResult(trust, &result) == errSecSuccess && result == .unspecified)
        try check(SecTrustSetPolicies(trust, [SecPolicyCreateBasicX509(), SecPolicyCreateSSL(false, nil)] as CFArray))
        #expect(SecTrustGetTrustResult(trust, &result) == errSecSuccess && result == .recoverableTrustFailure)
        #expect(SecTrustSetPolicies(trust, NSArray()) == errSecParam)
        #expect(verdict(trust) == errSecParam)
        try check(SecTrustSetPolicies(trust, SecPolicyCreateBasicX509()))
        #expect(verdict(trust) == errSecSuccess)
        for seconds in [Double.nan, .infinity, -1e30] {
            SecTrustSetVerifyDate(trust, NSDate(timeIntervalSince1970: seconds))
            #expect(verdict(trust) == errSecCertificateExpired)
        }
        SecTrustSetVerifyDate(trust, Date() as CFDate)
        #expect(SecTrustSetAnchorCertificates(trust, [message] as CFArray) == errSecParam)
        #expect(verdict(trust) == errSecNotTrusted)
        var none: SecTrust?
        #expect(SecTrustCreateWithCertificates(NSArray(), nil, &none) == errSecParam && none == nil)
    }

    @Test("The system's anchors count until others are set, and again on request") func systemAnchors() throws {
        let directory = try TemporaryDirectory()
        defer { directory.remove() }
        try pem("root").write(toFile: "\(directory.path)/roots", atomically: false, encoding: .utf8)
        let encoded = try certificates("stranger", "server", "middle").map {
            (SecCertificateCopyData($0) as Data).base64EncodedString()
        }
        let client = try Program.run(
            ["\(Program.buildDirectory)/SecurityClient", "trust"] + encoded,
            environment: ["SSL_CERT_FILE": "\(directory.path)/roots", "SSL_CERT_DIR": directory.path])
        #expect(client.text == "[true, false, true, false, true]\n")
    }

    @Test("An imported identity comes with a trust of its chain") func importedTrust() async throws {
        var items: CFArray?
        let archive = try #require(Data(base64Encoded: pem("archive")))
        try check(SecPKCS12Import(archive as CFData, [kSecImportExportPassphrase: "quince"] as CFDictionary, &items))
        let trust = try #require((items as? [[String: Any]])?.first?[kSecImportItemTrust as String] as? SecTrust)
        #expect(verdict(trust) == errSecNotTrusted)
        try check(SecTrustSetAnchorCertificates(trust, certificates("root") as CFArray))
        let isTrusted = await withCheckedContinuation { continuation in
            SecTrustEvaluateAsyncWithError(trust, .global()) { _, isTrusted, _ in
                continuation.resume(returning: isTrusted)
            }
        }
        #expect(isTrusted && SecTrustGetCertificateCount(trust) == 3)
    }
}
