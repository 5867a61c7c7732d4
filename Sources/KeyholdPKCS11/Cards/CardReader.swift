import KeyholdBase

/// A line to a smart card beside the module's own, through pcsc-lite, for what no module will tell or do.
final class CardReader: Sendable {
    /// A card's answer to one command.
    struct Reply {
        let data: Bytes
        let status: UInt16

        var isSuccess: Bool { status == 0x9000 }
    }

    /// pcsc-lite's functions. Its `LONG` and `DWORD` are as wide as a pointer on Linux.
    private struct Library {
        let establishContext:
            @convention(c) (UInt, UnsafeRawPointer?, UnsafeRawPointer?, UnsafeMutablePointer<Int>) -> Int
        let releaseContext: @convention(c) (Int) -> Int
        let listReaders:
            @convention(c) (Int, UnsafeRawPointer?, UnsafeMutablePointer<UInt8>, UnsafeMutablePointer<UInt>) -> Int
        let connect:
            @convention(c) (
                Int, UnsafePointer<UInt8>, UInt, UInt, UnsafeMutablePointer<Int>, UnsafeMutablePointer<UInt>
            )
                -> Int
        let disconnect: @convention(c) (Int, UInt) -> Int
        let beginTransaction: @convention(c) (Int) -> Int
        let endTransaction: @convention(c) (Int, UInt) -> Int
        let transmit:
            @convention(c) (
                Int, UnsafePointer<UInt>, UnsafePointer<UInt8>, UInt, UnsafeRawPointer?, UnsafeMutablePointer<UInt8>,
                UnsafeMutablePointer<UInt>
            ) -> Int

        init(_ library: SharedLibrary) throws {
            establishContext = try library.function("SCardEstablishContext")
            releaseContext = try library.function("SCardReleaseContext")
            listReaders = try library.function("SCardListReaders")
            connect = try library.function("SCardConnect")
            disconnect = try library.function("SCardDisconnect")
            beginTransaction = try library.function("SCardBeginTransaction")
            endTransaction = try library.function("SCardEndTransaction")
            transmit = try library.function("SCardTransmit")
        }
    }

    private static let library: Library? = SharedLibrary("libpcsclite.so.1").flatMap { try? Library($0) }
    private static let systemScope: UInt = 2
    private static let sharedAccess: UInt = 2
    private static let eitherProtocol: UInt = 3
    private static let leaveCard: UInt = 0
    private static let resetCard: UInt = 1

    private let library: Library
    private let context: Int
    private let card: Int
    private let activeProtocol: UInt

    /// The directory of pcscd's socket, which every program that uses its cards can open.
    static var serviceDirectory: String {
        FileSystem.parent(of: ProcessEnvironment["PCSCLITE_CSOCK_NAME"] ?? "/run/pcscd/pcscd.comm")
    }

    /// `nil` if this machine has no such reader. A remote card's reader may have the same name as one that is here.
    init?(of token: TokenInfo) throws {
        var (context, card, activeProtocol) = (0, 0, UInt(0))
        guard !token.source.isRemote, let library = Self.library,
            library.establishContext(Self.systemScope, nil, nil, &context) == 0
        else { return nil }
        var isConnected = false
        defer { if !isConnected { _ = library.releaseContext(context) } }
        var names = Bytes(repeating: 0, count: 4096)
        var length = UInt(names.count)
        guard library.listReaders(context, nil, &names, &length) == 0 else { return nil }
        // A slot's description is its reader's name, cut to 64 bytes. OpenSC ends one that it cut with dots.
        let matches = names.prefix(Int(clamping: length)).split(separator: 0).filter {
            $0.count > 64 ? $0.starts(with: token.slotDescription.prefix(61)) : $0.elementsEqual(token.slotDescription)
        }
        guard matches.count == 1 else { return nil }
        try Self.require(
            library.connect(context, matches[0] + [0], Self.sharedAccess, Self.eitherProtocol, &card, &activeProtocol))
        isConnected = true
        self.library = library
        self.context = context
        self.card = card
        self.activeProtocol = activeProtocol
    }

    deinit {
        _ = library.disconnect(card, Self.leaveCard)
        _ = library.releaseContext(context)
    }

    /// Runs `body` while no other program can talk to the card. It throws if the card was reset since the line opened.
    func holding<Result>(_ body: () throws -> Result) throws -> Result {
        try Self.require(library.beginTransaction(card))
        defer { _ = library.endTransaction(card, Self.leaveCard) }
        return try body()
    }

    func reset() throws {
        try Self.require(library.beginTransaction(card))
        try Self.require(library.endTransaction(card, Self.resetCard))
    }

    /// Sends one command, in pieces if it is long, and collects its whole answer (ISO 7816-4 §5.3.3 and §5.3.4).
    func send(_ instruction: UInt8, _ first: UInt8, _ second: UInt8, _ data: Bytes = []) throws -> Reply {
        var rest = data[...]
        while rest.count > 255 {
            let reply = try transmit([0x10, instruction, first, second, 255] + rest.prefix(255))
            guard reply.isSuccess else { return reply }
            rest = rest.dropFirst(255)
        }
        var reply = try transmit([0, instruction, first, second, UInt8(rest.count)] + rest)
        var collected = reply.data
        while reply.status >> 8 == 0x61, !reply.data.isEmpty || collected.isEmpty, collected.count < 1 << 16 {
            reply = try transmit([0, 0xC0, 0, 0, UInt8(truncatingIfNeeded: reply.status)])
            collected += reply.data
            if collected.isEmpty { break }
        }
        return Reply(data: collected, status: reply.status)
    }

    private func transmit(_ command: Bytes) throws -> Reply {
        var answer = Bytes(repeating: 0, count: 4096)
        var length = UInt(answer.count)
        // This is an SCARD_IO_REQUEST: the protocol, and the size of the request itself.
        let request = [activeProtocol, UInt(2 * MemoryLayout<UInt>.size)]
        try Self.require(library.transmit(card, request, command, UInt(command.count), nil, &answer, &length))
        let whole = answer.prefix(Int(clamping: length))
        return Reply(data: Bytes(whole.dropLast(2)), status: whole.suffix(2).reduce(0) { $0 << 8 | UInt16($1) })
    }

    private static func require(_ status: Int) throws {
        guard status != 0 else { return }
        throw KeychainError(
            .tokenAbsent,
            "the card does not answer (PC/SC error 0x\(String(UInt32(truncatingIfNeeded: status), radix: 16)))",
            nextStep:
                "check that it is plugged in, and that no other program, such as gpg's scdaemon, keeps it to itself")
    }
}
