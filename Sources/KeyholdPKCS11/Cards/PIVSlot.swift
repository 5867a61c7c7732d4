import KeyholdBase
import KeyholdCrypto

/// A place for one key and its certificate on a PIV card (NIST SP 800-73-4, part 1, tables 3 and 4).
struct PIVSlot: Hashable, CustomStringConvertible {
    let number: UInt8

    /// In the order of the IDs that Yubico's module and OpenSC give them, from 1.
    private static let numbers: [UInt8] = [0x9A, 0x9C, 0x9D, 0x9E] + (0x82...0x95) + [0xF9]

    /// The slots for old decryption keys, which no other software claims.
    static let retired: [PIVSlot] = (0x82...0x95).map(PIVSlot.init(number:))
    /// It holds the factory's key, which Yubico's module would overwrite without a word.
    static let attestation: PIVSlot = PIVSlot(number: 0xF9)

    private init(number: UInt8) { self.number = number }

    init?(id: Bytes) {
        guard id.count == 1, (1...Self.numbers.count).contains(Int(id[0])) else { return nil }
        number = Self.numbers[Int(id[0]) - 1]
    }

    init(writable number: UInt8) throws {
        guard Self.numbers.contains(number), number != Self.attestation.number else {
            throw KeychainError(
                .notPermitted, "\([number].hex) is not a PIV slot that may be written",
                nextStep: "choose 9a, 9c, 9d, 9e, or 82 to 95")
        }
        self.number = number
    }

    var id: Bytes { [UInt8(Self.numbers.prefix { $0 != number }.count + 1)] }

    var description: String { [number].hex }

    /// The name of the data object that holds the slot's certificate.
    var certificateTag: Bytes {
        let standard: [UInt8: UInt8] = [0x9A: 0x05, 0x9C: 0x0A, 0x9D: 0x0B, 0x9E: 0x01]
        return [0x5F, 0xC1, standard[number] ?? number &- 0x82 &+ 0x0D]
    }

    /// What a key gets when no policy is stated for it.
    var defaultPolicy: PIVPolicy {
        PIVPolicy(pin: number == 0x9C ? .always : (number == 0x9E ? .never : .once), touch: .never)
    }
}
