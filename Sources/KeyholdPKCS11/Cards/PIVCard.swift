import KeyholdBase
import KeyholdCrypto

/// Questions put to a PIV card itself. None of them changes it, or carries a PIN.
///
/// The commands are those of NIST SP 800-73-4, part 2, and Yubico's extensions to it.
struct PIVCard {
    /// What the card says of the key in a slot.
    struct Key {
        var publicKey: KeyMaterial?
        var policy: PIVPolicy?
    }

    private enum Instruction {
        static let verify: UInt8 = 0x20
        static let authenticate: UInt8 = 0x87
        static let select: UInt8 = 0xA4
        static let getData: UInt8 = 0xCB
        static let getMetadata: UInt8 = 0xF7
        static let attest: UInt8 = 0xF9
    }

    private enum Status {
        static let needsPINOrTouch: UInt16 = 0x6982
        static let pinLocked: UInt16 = 0x6983
        static let unknownInstruction: UInt16 = 0x6D00
        static let notFound: [UInt16] = [0x6A82, 0x6A88]
        /// The slot has no key of the algorithm that was named.
        static let noSuchKey: [UInt16] = notFound + [0x6A80, 0x6B00]
    }

    private static let algorithms: [UInt8: KeyType] = [
        0x06: .rsa(bits: 1024), 0x07: .rsa2048, 0x05: .rsa3072, 0x16: .rsa4096, 0x11: .p256, 0x14: .p384,
        0xE0: .ed25519, 0xE1: .x25519,
    ]
    private static let typesBeforeMetadata: [KeyType] = [.p256, .p384, .rsa2048, .rsa(bits: 1024)]

    private let reader: CardReader

    /// `nil` if the token is no card in one of this machine's readers.
    init?(_ token: TokenInfo) throws {
        guard token.profile.isPIVCard, let reader = try CardReader(of: token) else { return nil }
        self.reader = reader
    }

    /// `nil` if the token is no card in one of this machine's readers.
    static func ask<Answer>(_ token: TokenInfo, _ question: (PIVCard) throws -> Answer) throws -> Answer? {
        try PIVCard(token).map { card in try card.reader.holding { try question(card) } }
    }

    /// Whether another program has turned the card away from PIV, so that whatever the module read of it is wrong.
    static func isDisturbed(_ token: TokenInfo) -> Bool { (try? ask(token) { try $0.isSelected() } ?? true) != true }

    /// False after a reset, a wrong PIN, or a switch to another applet, none of which a module notices in time. A login
    /// that follows a reset is somebody else's, perhaps with a new PIN.
    var keepsLogin: Bool { (try? reader.holding(isLoggedIn)) == true }

    private func isLoggedIn() throws -> Bool { try reader.send(Instruction.verify, 0, 0x80).isSuccess }

    /// Whether the card answers as PIV does: with success, or with the count of tries that its PIN has left.
    private func isSelected() throws -> Bool {
        let reply = try reader.send(Instruction.verify, 0, 0x80)
        return reply.isSuccess || reply.status >> 4 == 0x63C || reply.status == Status.pinLocked
    }

    /// `nil` before firmware 5.3, and for an empty slot.
    func describeKey(in slot: PIVSlot) throws -> Key? {
        let reply = try reader.send(Instruction.getMetadata, 0, slot.number)
        return reply.isSuccess ? Self.key(inMetadata: reply.data) : nil
    }

    /// The key in a slot, or `nil` if the card says that there is none. Any other answer throws.
    func key(in slot: PIVSlot) throws -> Key? {
        // Another applet would know none of these commands, which must not pass for old firmware.
        guard try isLoggedIn() else { throw KeychainError.cardDisturbed }
        let metadata = try reader.send(Instruction.getMetadata, 0, slot.number)
        if metadata.isSuccess { return Self.key(inMetadata: metadata.data) }
        if Status.notFound.contains(metadata.status) { return nil }
        guard metadata.status == Status.unknownInstruction else { throw unclear(metadata, about: slot) }
        let attestation = try reader.send(Instruction.attest, slot.number, 0)
        if attestation.isSuccess {
            let certificate = CertificateContents(der: attestation.data)
            return Key(
                publicKey: try? certificate?.publicKey(), policy: certificate.flatMap(PIVAttestation.init)?.policy)
        }
        // Old firmware shows an imported key in one way only: it agrees to use it.
        for type in Self.typesBeforeMetadata {
            let reply = try sign(in: slot, as: type)
            if reply.isSuccess || reply.status == Status.needsPINOrTouch { return Key() }
            guard Status.noSuchKey.contains(reply.status) else { throw unclear(reply, about: slot) }
        }
        return nil
    }

    func hasCertificate(in slot: PIVSlot) throws -> Bool {
        let reply = try readObject(slot.certificateTag)
        if reply.isSuccess { return Self.fields(in: reply.data)[0x53]?.isEmpty != true }
        guard Status.notFound.contains(reply.status) else { throw unclear(reply, about: slot) }
        return false
    }

    /// Whether the key signs on a card that has just been reset, and so has been given no PIN.
    func signsWithoutPIN(in slot: PIVSlot, as type: KeyType) throws -> Bool {
        guard try reader.send(Instruction.select, 4, 0, [0xA0, 0, 0, 3, 8]).isSuccess, try !isLoggedIn() else {
            throw KeychainError.cardDisturbed
        }
        return try sign(in: slot, as: type).isSuccess
    }

    /// Whether the management key is kept on the card behind the PIN, as a flag in Yubico's own data object says.
    func keepsManagementKey() throws -> Bool {
        let object = Self.fields(in: try readObject([0x5F, 0xFF, 0]).data)[0x53] ?? []
        return (Self.fields(in: Self.fields(in: object)[0x80] ?? [])[0x81]?.first ?? 0) & 2 != 0
    }

    func hasAESManagementKey() throws -> Bool {
        let tripleDES: UInt8 = 3
        return (Self.fields(in: try reader.send(Instruction.getMetadata, 0, 0x9B).data)[1]?.first ?? tripleDES)
            != tripleDES
    }

    private func readObject(_ tag: Bytes) throws -> CardReader.Reply {
        try reader.send(Instruction.getData, 0x3F, 0xFF, Self.field(0x5C, tag))
    }

    /// Has the key sign the number one, which is of no use to anybody.
    private func sign(in slot: PIVSlot, as type: KeyType) throws -> CardReader.Reply {
        let algorithm = Self.algorithms.first { $0.value == type }?.key ?? 0
        let one = Bytes(repeating: 0, count: type.byteCount - 1) + [1]
        return try reader.send(
            Instruction.authenticate, algorithm, slot.number,
            Self.field(0x7C, Self.field(0x82, []) + Self.field(0x81, one)))
    }

    private func unclear(_ reply: CardReader.Reply, about slot: PIVSlot) -> KeychainError {
        KeychainError(
            .tokenFailed,
            "the card does not say what PIV slot \(slot) holds (status \(Bytes(bigEndian: reply.status).hex))",
            nextStep: "try again, or choose another slot")
    }

    private static func key(inMetadata data: Bytes) -> Key {
        let metadata = fields(in: data)
        let numbers = fields(in: metadata[4] ?? [])
        let publicKey = metadata[1]?.first.flatMap { algorithms[$0] }.flatMap { type in
            try? numbers[0x86].map { try KeyMaterial.publicKey($0, family: type.family) }
                ?? KeyMaterial.rsaPublicKey(modulus: numbers[0x81] ?? [], exponent: numbers[0x82] ?? [])
        }
        return Key(publicKey: publicKey, policy: metadata[2].flatMap(PIVPolicy.init))
    }

    // A card's tags, lengths and values only look like DER, so OpenSSL cannot read or write them.
    private static func field(_ tag: UInt8, _ value: Bytes) -> Bytes {
        let length = Bytes(Bytes(bigEndian: UInt16(value.count)).drop { $0 == 0 })
        return [tag] + (value.count < 0x80 ? [UInt8(value.count)] : [0x80 + UInt8(length.count)] + length) + value
    }

    private static func fields(in data: Bytes) -> [UInt8: Bytes] {
        var reader = ByteReader(data)
        var fields: [UInt8: Bytes] = [:]
        while let tag = reader.integer(UInt8.self), let first = reader.integer(UInt8.self), first <= 0x82 {
            let length = first < 0x80 ? Int(first) : reader.bytes(first - 0x80)?.reduce(0) { $0 << 8 | Int($1) }
            guard let value = length.flatMap({ reader.bytes($0) }) else { break }
            fields[tag] = value
        }
        return fields
    }
}

extension KeychainError {
    /// It counts as a lost connection, so that the work starts again on a new one.
    static var cardDisturbed: KeychainError {
        KeychainError(
            .tokenAbsent, "another program has reset the card, or turned it to another applet",
            nextStep: "try again when that program has finished")
    }
}
