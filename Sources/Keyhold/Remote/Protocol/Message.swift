/// One frame of the daemon's protocol, which `docs/protocol.md` fixes: numbered parts, encoded as a record's fields are.
package struct Message: Sendable {
    package enum Kind: String, CaseIterable, Sendable {
        // What a client asks for
        case hello, status, lock, unlock, find, count, begin, store, update, delete, commit, rollback
        case sign, decrypt, agree, export, attest
        case makeKey = "make-key"
        case checkKeys = "check-keys"
        case checkPIN = "check-pin"
        case checkHealth = "check-health"
        // What ends the daemon's answer
        case done, failure, restart, goodbye
        // What the daemon sends before that
        case item, damage, change, ask
        // What a client says to `change` and to `ask`
        case changed, answer, decline, pass
    }

    package enum Part: UInt16, Sendable {
        case kind = 1
        case version, sizeLimit, isOwner, home, process, isUnlocked, isShared, seconds

        case accessGroups = 10
        case interaction, reason, isLocked, treatsBiometryAsPresence, skipsDamage

        case recordClass = 20
        case conditions, recordID, keyConditions, keyRecordID, takesNoPortAsDefault, limit, withValues

        case isStep = 30
        case mayRestart, isBroad, replaces, count, endsTransaction, destroys, stops

        case attributes = 40
        case isOwned, keyAttributes, keyIsOwned, keyURI, key, keyFamily, keyUses

        case algorithm = 50
        case peerKey, source, uses, requiresTouch, list

        case code = 60
        case cause, nextStep, tokenStatus

        case subject = 70
        case summary, question, complaint, tokenLabel, needsPIN, needsTouch, wasTyped

        case sshSocket = 80

        case value = 200
        case applicationPassword, privateKey, keyPassword
    }

    package static let version: Int = 1
    /// By their numbers in the part `interaction`.
    static let interactions: [Authentication.Interaction] = [.allow, .fail, .skip]
    /// Parts from this number on may be secret, so they are kept in memory that is wiped.
    private static let firstSecret: UInt16 = 200
    /// Fields are searched one by one, so a stranger may not send thousands.
    private static let fieldLimit: Int = 128

    private var fields: Fields = Fields()
    private var secrets: [UInt16: Secret] = [:]

    package init(_ kind: Kind) { self[text: .kind] = kind.rawValue }

    package init(_ kind: Kind, _ fill: (inout Message) throws -> Void) rethrows {
        self.init(kind)
        try fill(&self)
    }

    /// Reads a frame without its length.
    package init(encoded: Secret) throws {
        let parts = try encoded.withUnsafeBytes(Self.split)
        let plainSize = parts.last { $0.number < Self.firstSecret }?.value.upperBound ?? 0
        fields = encoded.withUnsafeBytes { Fields(encoded: Bytes($0[..<plainSize])) } ?? Fields()
        for part in parts where part.number >= Self.firstSecret { secrets[part.number] = encoded.slice(part.value) }
    }

    /// The whole frame, with its length.
    package var frame: Secret {
        let secretParts = secrets.sorted { $0.key < $1.key }.flatMap { number, value in
            [Secret(Bytes(bigEndian: number) + Bytes(bigEndian: UInt32(clamping: value.count))), value]
        }
        return Secret(joining: [Secret(Bytes(bigEndian: UInt32(clamping: size)) + fields.encoded)] + secretParts)
    }

    var size: Int { secrets.values.reduce(fields.encoded.count) { $0 + Field.headSize + $1.count } }

    /// `nil` for a kind from a later release.
    package var kind: Kind? { self[text: .kind].flatMap(Kind.init) }

    package subscript(part: Part) -> Bytes? {
        get { fields[Field(part.rawValue)] }
        set { fields[Field(part.rawValue)] = newValue }
    }

    package subscript(text part: Part) -> String? {
        get { fields[text: Field(part.rawValue)] }
        set { fields[text: Field(part.rawValue)] = newValue }
    }

    package subscript(number part: Part) -> Int? {
        get { fields[integer: Field(part.rawValue)] }
        set { fields[integer: Field(part.rawValue)] = newValue }
    }

    package subscript(flag part: Part) -> Bool {
        get { fields[flag: Field(part.rawValue)] }
        set { self[part] = newValue ? [1] : nil }
    }

    package subscript(secret part: Part) -> Secret? {
        get { secrets[part.rawValue] }
        set { secrets[part.rawValue] = newValue }
    }

    /// The fields of a record that a part holds.
    func fields(in part: Part) throws -> Fields? {
        try self[part].map { encoded in
            _ = try encoded.withUnsafeBytes(Self.split)
            return Fields(encoded: encoded) ?? Fields()
        }
    }

    /// The runs of bytes that a part holds, each after its length.
    func list(in part: Part) throws -> [Bytes]? {
        try self[part].map { encoded in
            var (reader, entries) = (ByteReader(encoded), [Bytes]())
            while !reader.isAtEnd {
                guard let entry = reader.integer(UInt32.self).flatMap({ reader.bytes($0) }), entries.count < 1 << 16
                else {
                    throw KeychainError.malformedMessage("a list is cut short or too long")
                }
                entries.append(entry)
            }
            return entries
        }
    }

    mutating func put(list: [Bytes]?, in part: Part) {
        self[part] = list?.flatMap { Bytes(bigEndian: UInt32(clamping: $0.count)) + $0 }
    }

    package mutating func put(_ error: KeychainError) {
        (self[text: .code], self[text: .cause], self[text: .nextStep]) = (error.code.name, error.reason, error.nextStep)
        self[number: .tokenStatus] = error.tokenStatus.map(Int.init(bitPattern:))
    }

    private static func split(_ bytes: UnsafeRawBufferPointer) throws -> [(number: UInt16, value: Range<Int>)] {
        var parts: [(number: UInt16, value: Range<Int>)] = []
        while case let offset = parts.last?.value.upperBound ?? 0, offset < bytes.count {
            let start = offset + Field.headSize
            guard start <= bytes.count else { throw KeychainError.malformedMessage("a field is cut short") }
            let number = UInt16(bigEndian: bytes.loadUnaligned(fromByteOffset: offset, as: UInt16.self))
            let length = Int(
                clamping: UInt32(bigEndian: bytes.loadUnaligned(fromByteOffset: offset + 2, as: UInt32.self)))
            guard length <= bytes.count - start, number > parts.last?.number ?? 0, parts.count < fieldLimit else {
                throw KeychainError.malformedMessage("its fields are cut short, out of order or too many")
            }
            parts.append((number, start..<start + length))
        }
        return parts
    }
}

extension KeychainError {
    package static func malformedMessage(_ fault: String) -> KeychainError {
        KeychainError(
            .invalidInput, "a message breaks the daemon's protocol: \(fault)",
            nextStep: "check that the socket is Keyhold's, and that the client follows docs/protocol.md")
    }

    init(_ message: Message) {
        self.init(
            Code(name: message[text: .code]?.printable ?? ""), message[text: .cause]?.printable ?? "",
            nextStep: message[text: .nextStep]?.printable ?? "",
            tokenStatus: message[number: .tokenStatus].map(UInt.init(bitPattern:)))
    }

    package func message(_ kind: Message.Kind = .failure) -> Message {
        Message(kind) { $0.put(self) }
    }
}
