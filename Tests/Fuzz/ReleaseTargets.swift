import KeyholdFormats

@testable import KeyholdCLI

extension FuzzTarget {
    static let cosignRequest: FuzzTarget = FuzzTarget(name: "cosign", seeds: cosignSeeds) { input in
        guard let request = try accepted({ try CosignRequest(input) }) else { return false }
        try check(!request.keyName.isEmpty, "a request names a key")
        try check(request.digest.map { $0.count == request.hash?.digestSize } ?? true, "a digest fits its hash")
        return true
    }

    static let cleartext: FuzzTarget = FuzzTarget(name: "pgp-cleartext", seeds: cleartextSeeds) { input in
        guard let text = try accepted({ try OpenPGPCleartext(input) }) else { return false }
        let lines = text.shown.dropLast().split(separator: 0x0A, omittingEmptySubsequences: false)
        try check(lines.allSatisfy { $0.first != 0x2D || $0.starts(with: "- ".utf8) }, "no line can pass for armor")
        let read = lines.map { $0.dropFirst($0.first == 0x2D ? 2 : 0) }.joined(separator: [0x0D, 0x0A])
        try check(read.elementsEqual(text.hashed), "what is shown is what is signed")
        return true
    }

    private static func cosignSeeds() -> [Bytes] {
        let start = #"{"initOptions":{"keyResourceID":"a","hashFunc":5,"rpcOptions":{"keyVersion":"2"}},"methodName":"#
        let digest = String(repeating: "A", count: 64)
        return [
            #""publicKey","publicKey":{"publicKeyOptions":{"rpcOptions":{"keyVersion":""}}}}"#,
            #""signMessage","signMessage":{"signOptions":{"messageOptions":{"digest":"\#(digest)"}}}}"#,
            #""verifySignature","verifySignature":{"signature":"MAA=","verifyOptions":{"messageOptions":{"hashFunc":7}}}}"#,
        ].map { (start + $0).bytes }
    }

    private static func cleartextSeeds() -> [Bytes] { ["a \t\r\n\n-----BEGIN PGP SIGNATURE-----\nFrom b\n- c".bytes] }
}
