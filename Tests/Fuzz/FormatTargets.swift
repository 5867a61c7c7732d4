import FoundationEssentials
import KeyholdFormats

extension FuzzTarget {
    static let json: FuzzTarget = FuzzTarget(name: "json", seeds: jsonSeeds) { input in
        guard let written = try accepted({ try JSONReader.object(in: input) })?.serialized else { return false }
        try check(JSONReader.object(in: written.bytes).serialized == written, "JSON reads back")
        return true
    }

    static let secretsFile: FuzzTarget = FuzzTarget(name: "secrets-file", seeds: secretsSeeds) { input in
        try accepted { try SecretsFile(Secret(input)) } != nil
    }

    /// The header keeps the input on its way to the CSV reader.
    static let passwordTable: FuzzTarget = FuzzTarget(name: "password-table", seeds: tableSeeds) { input in
        let header = "name,login_uri,username,password,folder,notes\n".bytes
        guard let file = try accepted({ try SecretsFile(Secret(header + input)) }) else { return false }
        let isNamedAlike = file.entries.allSatisfy { entry in
            entry.records.allSatisfy { $0.name.utf8.starts(with: entry.records[0].name.utf8) }
        }
        try check(isNamedAlike, "the secrets of a row start with one name")
        return true
    }

    static let x509: FuzzTarget = FuzzTarget(name: "x509", seeds: x509Seeds) { input in
        let request = try accepted { try X509Request(importing: input) }
        let subject = try accepted { try SubjectName.der(from: input.text) }
        let name = try accepted { try X509AlternativeName(input.text) }
        let names = CertificateContents(der: input)?.names
        return request != nil || subject != nil || name != nil || names != nil
    }

    static let revocationList: FuzzTarget = FuzzTarget(name: "revocation-list", seeds: listSeeds) { input in
        let serial = SerialNumber.parse(input.text)
        try check(serial.map { SerialNumber.parse($0.hex) == $0 } ?? true, "a serial number reads back")
        guard let list = try accepted({ try X509RevocationList(importing: input) }) else { return serial != nil }
        let again = try X509RevocationList(importing: list.derRepresentation)
        try check(again.revocations == list.revocations, "a list reads back")
        return true
    }

    static let jose: FuzzTarget = FuzzTarget(name: "jose", seeds: joseSeeds) { input in
        let keys = try accepted { try WebKeySet(importing: input) }
        let token = try accepted { try WebKeySet([fixedKey().publicKey]).verify(input.text, audience: "a") }
        return keys != nil || token != nil
    }

    static let ssh: FuzzTarget = FuzzTarget(name: "ssh", seeds: sshSeeds) { input in
        let lines = try accepted { try OpenSSHKey.publicKeys(inLines: input) } ?? []
        let key = try accepted { try OpenSSHKey.privateKey(inFile: Secret(input)) { "fuzz" } }
        let certificate = try accepted { try SSHCertificateBlob(file: input) }
        return !lines.isEmpty || key != nil || certificate != nil || AgentRequest(input) != .refused
    }

    /// The same in every process, so that saved tokens stay valid.
    private static func fixedKey() throws -> PrivateKey {
        try PrivateKey(rawRepresentation: Bytes(repeating: 7, count: 32), family: .ed25519)
    }

    private static func jsonSeeds() -> [Bytes] {
        [#"{"a":[1,-2.5e3,true,null,{"b":"\ud83d\ude00\n"}]}"#.bytes]
    }

    private static func secretsSeeds() -> [Bytes] {
        [
            "export A=\"b\\n\" # c\r\nB='d\ne'\nC=f g".bytes, #"{"A":"b","C":1}"#.wideBytes,
            "sep=;\nname;url;value;base64;requires;attributes\na;https://b:1/c;;/w==;user-presence;ABcAAAABeA==".bytes,
            #"{"version":1,"secrets":[{"name":"a","service":"b","value":"c","accessible":"always"}]}"#.bytes,
        ]
    }

    private static func tableSeeds() -> [Bytes] {
        ["a,\"https://u:p@[::1]:1/%41?q#f,b.example\",c,\"d\"\"\r\ne\",f,g\r\n,android://aA==@b.c/,,h,\n".bytes]
    }

    private static func x509Seeds() throws -> [Bytes] {
        let (key, subject) = (try fixedKey(), #"CN=a+UID=\C3\AB,O="b, c""#)
        let texts = ["*.a.example", "2001:db8::1", "a@b.example", "URI:spiffe://a/b"]
        let names = try texts.map { try X509AlternativeName($0) }
        let request = try key.certificateRequest(subject: subject, names: names)
        let certificate = try key.selfSignedCertificate(subject: subject, names: names)
        let documents = [Bytes(request.derRepresentation), Bytes(certificate.derRepresentation)]
        return documents + (texts + [subject, "/C=DE/CN=a", request.pemRepresentation]).map(\.bytes)
    }

    private static func listSeeds() throws -> [Bytes] {
        let key = try fixedKey()
        let root = try key.selfSignedCertificate(subject: "CN=a", options: X509Options(isAuthority: true))
        let entries = [0, 1].map { RevocationListContents.Entry(serialNumber: [$0 + 1], date: Date(), reason: $0) }
        let list = try RevocationListContents(
            entries, number: 128, validity: Date()...Date.distantFuture, issuer: root.contents,
            signedBy: (.ed25519, { Bytes(try key.sign($0)) }))
        return [list.der, try X509RevocationList(importing: list.der).pemRepresentation.bytes, "serial=80:0A".bytes]
    }

    private static func joseSeeds() throws -> [Bytes] {
        let keys = try [KeyType.ed25519, .p256, .rsa2048].map { try PrivateKey(type: $0).publicKey }
        let token = try fixedKey().signWebToken(json: #"{"aud":["a"],"nbf":1,"exp":9e9}"#.bytes)
        return [try WebKeySet(keys).jsonRepresentation.bytes, token.bytes]
    }

    private static func sshSeeds() throws -> [Bytes] {
        var seeds: [Bytes] = [[11], [13] + Bytes(repeating: 0, count: 12), [22] + Bytes.sshString("password")]
        let directory = try TemporaryDirectory()
        defer { directory.remove() }
        for type in ["ed25519", "ecdsa", "rsa -b 1024"] {
            let script =
                "cd '\(directory.path)' && ssh-keygen -q -C seed -N '' -f id -t \(type) && ssh-keygen -q -s id -I id -n a,b id.pub && cat id.pub id-cert.pub id && rm id*"
            let files = try ChildProcess.output(ofShellCommand: script, limit: 1 << 16)
            let lines: [ArraySlice<UInt8>] = Bytes(copying: files).split(separator: 0x0A, maxSplits: 2)
            for line in lines.dropLast() { seeds.append(Bytes(line)) }
            seeds += try PEMBlock.all(in: files).map { Bytes(copying: $0.der) }
        }
        return seeds
    }
}
