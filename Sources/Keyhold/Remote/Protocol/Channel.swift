import Synchronization

/// Carries messages between a client and the daemon. One thread uses it at a time.
///
/// It throws a `SocketStream.Failure` when the other side has gone or is too slow.
package final class Channel: Sendable {
    /// How long one frame may take, once it has begun.
    private static let framePatience: Duration = .seconds(30)

    package let stream: SocketStream
    private let sizeLimit: Int
    // After a frame that broke off, nothing more can be told apart in that direction.
    private let canSend: Atomic<Bool> = Atomic(true)
    private let canReceive: Atomic<Bool> = Atomic(true)

    /// `sizeLimit` is that of a frame that comes in.
    package init(_ socket: OpenFile, sizeLimit: Int) {
        stream = SocketStream(socket)
        self.sizeLimit = sizeLimit
    }

    package var isSound: Bool { canSend.load(ordering: .relaxed) && canReceive.load(ordering: .relaxed) }

    package func send(_ message: Message, until deadline: Duration? = nil) throws {
        guard canSend.exchange(false, ordering: .relaxed) else { throw SocketStream.Failure.ended }
        try stream.write(message.frame, until: deadline ?? .sinceBoot + Self.framePatience)
        canSend.store(true, ordering: .relaxed)
    }

    /// The whole frame must have come by `deadline`.
    package func receive(until deadline: Duration?) throws -> Message {
        try receive(size: awaitFrame(until: deadline), until: deadline)
    }

    /// The size of the next frame, so that the caller can decide whether there is room for it.
    package func awaitFrame(until deadline: Duration?) throws -> Int {
        guard canReceive.exchange(false, ordering: .relaxed) else { throw SocketStream.Failure.ended }
        try stream.awaitInput(until: deadline)
        let size = try stream.read(4, until: Self.end(ofFrameDue: deadline)).withUnsafeBytes {
            Int(clamping: UInt32(bigEndian: $0.loadUnaligned(as: UInt32.self)))
        }
        guard size <= sizeLimit else { throw KeychainError.messageTooLarge(limit: sizeLimit) }
        return size
    }

    package func receive(size: Int, until due: Duration? = nil) throws -> Message {
        let deadline = Self.end(ofFrameDue: due)
        // Piece by piece, so that memory follows what has arrived and not what was announced.
        let pieceSize = 1 << 16
        let pieces = try stride(from: 0, to: size, by: pieceSize).map {
            try stream.read(min(pieceSize, size - $0), until: deadline)
        }
        let message = try Message(encoded: pieces.count == 1 ? pieces[0] : Secret(joining: pieces))
        canReceive.store(true, ordering: .relaxed)
        return message
    }

    private static func end(ofFrameDue due: Duration?) -> Duration {
        let latest = Duration.sinceBoot + framePatience
        return min(due ?? latest, latest)
    }

    /// Tells the daemon that its answer is no longer wanted, and still listens for how far it got.
    func giveUpWaiting() {
        stream.stopWriting()
        canSend.store(false, ordering: .relaxed)
        canReceive.store(true, ordering: .relaxed)
    }
}

extension KeychainError {
    static func messageTooLarge(limit: Int) -> KeychainError {
        KeychainError(
            .invalidInput, "the message is larger than the daemon's limit of \(describeSize(limit))",
            nextStep: "send less at once, or sign with a key that takes a hash")
    }
}
