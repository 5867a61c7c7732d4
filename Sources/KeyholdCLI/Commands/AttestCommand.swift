import FoundationEssentials
import Keyhold

extension Option {
    fileprivate static let root: Option = Option(
        "root", "FILE", help: "Check the chain against the maker's root and intermediate certificates in this file")
}

extension Command {
    static let keyAttest: Command = Command(
        name: "key attest", summary: "Print the certificates that show that a YubiKey made a key", operands: ["NAME"],
        options: [.root, .output], example: "keyhold key attest release --root yubico-ca.pem -o release-chain.pem"
    ) { invocation in
        let authorities = try invocation[.root].map { path in try Input.parse(path) { try X509Certificate.all(in: $0) }
        }
        let destination = try Destination(invocation[.output], for: invocation)
        let attestation = try invocation.privateKey(invocation.operands[0]).attestation()
        if let authorities { try attestation.verify(against: authorities) }
        let chain = attestation.certificates.map(\.pemRepresentation)
        if invocation.has(.output) || !invocation.has(.json) { try destination.write(Bytes(chain.joined().utf8)) }
        let device = "the YubiKey\(attestation.serialNumber.map { " \($0)" } ?? "")"
        try invocation.report.done(
            "\(device) \(authorities == nil ? "says, unchecked without --root, that it made" : "made") the key; "
                + "its PIN policy is \(attestation.pinPolicy), and its touch policy \(attestation.touchPolicy)",
            [
                "verified": .bool(authorities != nil), "serial": JSON(attestation.serialNumber),
                "firmware": JSON(attestation.firmware), "pinPolicy": JSON(attestation.pinPolicy),
                "touchPolicy": JSON(attestation.touchPolicy), "certificates": JSON(chain),
            ])
    }
}
