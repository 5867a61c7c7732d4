import KeyholdBase

@testable import KeyholdPKCS11

extension FuzzTarget {
    static let tokenURI: FuzzTarget = FuzzTarget(name: "token-uri", seeds: uriSeeds) { input in
        guard let uri = try accepted({ try TokenURI(input.text) }) else { return false }
        try check(TokenURI(uri.description) == uri, "a printed URI reads back")
        try check(uri.description.utf8.allSatisfy { (0x21...0x7E).contains($0) }, "a printed URI is plain ASCII")
        return true
    }

    /// SoftHSM's token file and its configuration.
    static let softHSM: FuzzTarget = FuzzTarget(name: "softhsm", seeds: softHSMSeeds) { input in
        let file = SoftHSMTokenFile(input)
        if let file {
            let copy = file.contentsWithNewCounter
            try check(copy.dropFirst(8) == input.dropFirst(8), "a copy differs only in its counter")
            try check(SoftHSMTokenFile(copy)?.pinBlobs == file.pinBlobs, "a copy reads back")
        }
        let path = "/\(input.text)/tokens"
        if SoftHSMConfiguration.canName(path) {
            let written = SoftHSMConfiguration.text(tokenDirectory: path).bytes
            try check(SoftHSMConfiguration.tokenDirectory(in: written) == path, "a written configuration reads back")
        }
        return SoftHSMConfiguration.tokenDirectory(in: input) != nil || file != nil
    }

    private static func uriSeeds() -> [Bytes] {
        let everything = TokenURI.Attribute.allCases.map { "\($0.rawValue)=a%20b" }.joined(separator: ";")
        return [
            "pkcs11:", "pkcs11:\(everything)", " PKCS11:Token=é;id=%00%fF;type=private\n",
            "pkcs11:object=release?module-path=/lib/module.so&pin-source=file:pin",
        ].map(\.bytes)
    }

    private static func softHSMSeeds() -> [Bytes] {
        // The counter; a flag; a number; and the two PIN blobs, of eight bytes each.
        let words: [[UInt64]] = [
            [7], [0x8000_534B, 2, 0x42D], [0x8000_534C, 3, 8, 1], [0x8000_534D, 3, 8, 2], [1, 1],
        ]
        return [
            words.joined().flatMap { Bytes(bigEndian: $0) } + [0xFF],
            SoftHSMConfiguration.text(tokenDirectory: "/var/lib/tokens").bytes,
            "# comment\r\n directories.tokendir=/a # here\r\ndirectories.tokendir = /b c/\n".bytes,
        ]
    }
}
