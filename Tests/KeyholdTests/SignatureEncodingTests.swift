import Foundation
import Harness
import Keyhold
import TestSupport
import Testing

struct SignatureEncodingTests {
    @Test("Python's cryptography encodes r and s as we do, whatever their first bytes") func encodesAsOthersDo() throws
    {
        var dice = Dice(state: 1)
        let pairs = [32, 48, 66].flatMap { width in
            (0..<300).map { _ in
                (0..<2).flatMap { _ in
                    let zeros = dice.pick(0, 0, 1, 2, dice.roll(width), width)
                    let digits = [dice.pick(1, 0x7F, 0x80, 0xFF)] + (1..<width).map { _ in UInt8(dice.roll(256)) }
                    return Bytes(repeating: 0, count: zeros) + digits.prefix(width - zeros)
                }
            }
        }
        let workspace = try Workspace(environment: [:], pin: "")
        try workspace.write(pairs.map(\.hex).joined(separator: "\n"), to: "pairs")
        let theirs = try workspace.run(
            """
            python3 -c 'from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature as encode
            for pair in open("pairs").read().split():
                half = len(pair) // 2
                print(encode(int(pair[:half], 16), int(pair[half:], 16)).hex())'
            """)
        #expect(theirs.split(separator: "\n").map(String.init) == pairs.map { ECDSASignature.der(fromRaw: $0).hex })
    }
}
