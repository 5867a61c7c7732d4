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
        case approve
        // What ends the daemon's answer
        case done, failure, restart, goodbye
        // What the daemon sends before that
        case item, damage, change, ask
        // What a client says to `change` and to `ask`
        case changed, answer, decline, pass
    }

    package enum Part: UInt16, Sendable {
        case kind = 1
        case version, sizeLimit, home, process, isUnlocked, isShared, seconds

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
        case secretService

        case value = 200
        case applicationPassword, privateKey, keyPassword, approval

        fileprivate var isNumber: Bool {
            switch self {
            case .version, .sizeLimit, .process, .seconds, .interaction, .recordClass, .recordID, .keyRecordID, .limit,
                .count, .keyUses, .uses, .tokenStatus:
                true
            default: false
            }
        }
    }

    package static let version: Int = 1
    /// By their numbers in the part `interaction`.
    static let interactions: [Authentication.Interaction] = [.allow, .fail, .skip]
    /// Parts from this number on may be secret, so they are kept in memory that is wiped.
    private static let firstSecret: UInt16 = 200
    /// Fields are searched one by one, so a stranger may not send thousands.
    private static let fieldLimit: Int = 128

    /// `nil` for a kind from a later release.
    package private(set) var kind: Kind?
    private var plain: [(number: UInt16, value: Bytes)] = []
    private var secrets: [(number: UInt16, value: Secret)] = []

    package init(_ kind: Kind) {
        self.kind = kind
        plain.reserveCapacity(8)
        self[text: .kind] = kind.rawValue
    }

    package init(_ kind: Kind, _ fill: (inout Message) throws -> Void) rethrows {
        self.init(kind)
        try fill(&self)
    }

    /// Reads a frame without its length.
    package init(encoded: Secret) throws {
        plain.reserveCapacity(8)
        try encoded.withUnsafeBytes { bytes in
            try Self.split(bytes) { number, value in
                if number < Self.firstSecret {
                    plain.append((number, Bytes(value)))
                } else {
                    secrets.append((number, Secret(value)))
                }
            }
        }
        kind = self[text: .kind].flatMap(Kind.init)
    }

    /// A part that the daemon passed over might have narrowed a deletion or guarded a key. So it takes only what it
    /// understands whole, whereas a client ignores what a later daemon adds to an answer.
    package func requireUnderstood() throws {
        guard kind != nil else { throw KeychainError.notTaken(self) }
        for (number, value) in plain where try Self.part(number).isNumber && value.count > 8 {
            throw KeychainError.malformedMessage("its part \(number) is too long for a number")
        }
        for (number, _) in secrets { _ = try Self.part(number) }
    }

    private static func part(_ number: UInt16) throws -> Part {
        if let part = Part(rawValue: number) { return part }
        throw KeychainError(
            .unsupported, "the daemon knows no part \(number) of a request",
            nextStep: "if the client is newer, upgrade and restart the daemon")
    }

    /// The whole frame, with its length.
    package var frame: Secret {
        let size = size
        return Secret(capacity: 4 + size) { start in
            var end = UnsafeMutableRawPointer(start)
            func put(_ number: UInt16, _ value: UnsafeRawBufferPointer) {
                end.storeBytes(of: number.bigEndian, as: UInt16.self)
                end.storeBytes(of: UInt32(clamping: value.count).bigEndian, toByteOffset: 2, as: UInt32.self)
                UnsafeMutableRawBufferPointer(start: end + Field.headSize, count: value.count).copyMemory(from: value)
                end += Field.headSize + value.count
            }
            end.storeBytes(of: UInt32(clamping: size).bigEndian, as: UInt32.self)
            end += 4
            for (number, value) in plain { value.withUnsafeBytes { put(number, $0) } }
            for (number, value) in secrets { value.withUnsafeBytes { put(number, $0) } }
            return 4 + size
        }
    }

    var size: Int {
        plain.reduce(0) { $0 + Field.headSize + $1.value.count }
            + secrets.reduce(0) { $0 + Field.headSize + $1.value.count }
    }

    package subscript(part: Part) -> Bytes? {
        get { plain.first { $0.number == part.rawValue }?.value }
        set { Self.set(part, to: newValue, in: &plain) }
    }

    package subscript(text part: Part) -> String? {
        get { self[part].map { String(decoding: $0, as: UTF8.self) } }
        set { self[part] = newValue.map { Bytes($0.utf8) } }
    }

    package subscript(number part: Part) -> Int? {
        get { self[part]?.reduce(0) { $0 << 8 | Int($1) } }
        set { self[part] = newValue.map { $0 == 0 ? [] : Bytes(Bytes(bigEndian: $0).drop { $0 == 0 }) } }
    }

    package subscript(flag part: Part) -> Bool {
        get { self[part]?.isEmpty == false }
        set { self[part] = newValue ? [1] : nil }
    }

    package subscript(secret part: Part) -> Secret? {
        get { secrets.first { $0.number == part.rawValue }?.value }
        set { Self.set(part, to: newValue, in: &secrets) }
    }

    /// The fields of a record that a part holds.
    func fields(in part: Part) throws -> Fields? {
        try self[part].map { encoded in
            try encoded.withUnsafeBytes { try Self.split($0) { _, _ in } }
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

    /// Keeps the parts in rising order.
    private static func set<Value>(_ part: Part, to value: Value?, in parts: inout [(number: UInt16, value: Value)]) {
        let number = part.rawValue
        let index = parts.firstIndex { $0.number >= number } ?? parts.count
        if index < parts.count, parts[index].number == number { parts.remove(at: index) }
        if let value { parts.insert((number, value), at: index) }
    }

    private static func split(_ bytes: UnsafeRawBufferPointer, visit: (UInt16, UnsafeRawBufferPointer) -> Void) throws {
        var (offset, previous, count) = (0, UInt16(0), 0)
        while offset < bytes.count {
            let start = offset + Field.headSize
            guard start <= bytes.count else { throw KeychainError.malformedMessage("a field is cut short") }
            let number = UInt16(bigEndian: bytes.loadUnaligned(fromByteOffset: offset, as: UInt16.self))
            let length = Int(
                clamping: UInt32(bigEndian: bytes.loadUnaligned(fromByteOffset: offset + 2, as: UInt32.self)))
            guard length <= bytes.count - start, number > previous, count < fieldLimit else {
                throw KeychainError.malformedMessage("its fields are cut short, out of order or too many")
            }
            visit(number, UnsafeRawBufferPointer(rebasing: bytes[start..<start + length]))
            (offset, previous, count) = (start + length, number, count + 1)
        }
    }
}

extension KeychainError {
    package static func malformedMessage(_ fault: String) -> KeychainError {
        KeychainError(
            .invalidInput, "a message breaks the daemon's protocol: \(fault)",
            nextStep: "check that the socket is Keyhold's, and that the client follows docs/protocol.md")
    }

    static func notTaken(_ request: Message) -> KeychainError {
        KeychainError(
            .unsupported, "the daemon takes no request \((request[text: .kind] ?? "").quoted) here",
            nextStep: "if the client is newer, upgrade and restart the daemon")
    }

    init(_ message: Message) {
        func text(_ part: Message.Part) -> String? { message[flag: part] ? message[text: part]?.printable : nil }
        guard let code = text(.code), let cause = text(.cause) else {
            self = .malformedMessage("it is neither a success nor a whole failure")
            return
        }
        self.init(
            Code(name: code), cause, nextStep: text(.nextStep) ?? "look at the daemon's messages",
            tokenStatus: message[number: .tokenStatus].map(UInt.init(bitPattern:)))
    }

    package func message(_ kind: Message.Kind = .failure) -> Message {
        Message(kind) { $0.put(self) }
    }
}
