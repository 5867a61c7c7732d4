import Glibc
import Synchronization

/// Carries messages between a client and the daemon. One thread uses it at a time.
///
/// It throws a `SocketStream.Failure` when the other side has gone or is too slow.
package final class Channel: Sendable {
    /// How long one frame may take, once it has begun.
    private static let framePatience: Duration = .seconds(30)
    /// Small frames are read and written together up to this size, since each system call may wake the other side.
    private static let batchSize: Int = 4096

    package let stream: SocketStream
    private let socket: OpenFile
    /// What has been read ahead, and where its unused part starts.
    private let unread: Mutex<(bytes: Secret, start: Int)?> = Mutex(nil)
    private let unsent: Mutex<[Secret]> = Mutex([])
    private let sizeLimit: Int
    // After a frame that broke off, nothing more can be told apart in that direction.
    private let canSend: Atomic<Bool> = Atomic(true)
    private let canReceive: Atomic<Bool> = Atomic(true)

    /// `sizeLimit` is that of a frame that comes in.
    package init(_ socket: OpenFile, sizeLimit: Int) {
        (self.socket, stream) = (socket, SocketStream(socket))
        self.sizeLimit = sizeLimit
    }

    package var isSound: Bool { canSend.load(ordering: .relaxed) && canReceive.load(ordering: .relaxed) }

    package func send(_ message: Message, until deadline: Duration? = nil) throws {
        try write(message.frame, until: deadline ?? .sinceBoot + Self.framePatience)
    }

    /// For a message in the middle of an answer. If it is small, it may wait to go with the next one that is sent.
    func queue(_ message: Message, until deadline: Duration) throws {
        let frame = message.frame
        let fits = unsent.withLock { unsent in
            guard unsent.reduce(frame.count, { $0 + $1.count }) <= Self.batchSize else { return false }
            unsent.append(frame)
            return true
        }
        if !fits { try write(frame, until: deadline) }
    }

    private func write(_ frame: Secret, until deadline: Duration) throws {
        guard canSend.exchange(false, ordering: .relaxed) else { throw SocketStream.Failure.ended }
        let queued = unsent.withLock { exchange(&$0, with: []) }
        if !queued.isEmpty, frame.count <= Self.batchSize {
            try stream.write(Secret(joining: queued + [frame]), until: deadline)
        } else {
            for frame in queued { try stream.write(frame, until: deadline) }
            try stream.write(frame, until: deadline)
        }
        canSend.store(true, ordering: .relaxed)
    }

    /// The whole frame must have come by `deadline`.
    package func receive(until deadline: Duration?) throws -> Message {
        try receive(size: awaitFrame(until: deadline), until: deadline)
    }

    /// The size of the next frame, so that the caller can decide whether there is room for it.
    package func awaitFrame(until deadline: Duration?) throws -> Int {
        guard canReceive.exchange(false, ordering: .relaxed) else { throw SocketStream.Failure.ended }
        if unread.withLock({ $0 == nil }) {
            try stream.awaitInput(until: deadline)
            readAhead()
        }
        let size = try read(4, until: Self.end(ofFrameDue: deadline)).withUnsafeBytes {
            Int(clamping: UInt32(bigEndian: $0.loadUnaligned(as: UInt32.self)))
        }
        guard size <= sizeLimit else { throw KeychainError.messageTooLarge(limit: sizeLimit) }
        return size
    }

    package func receive(size: Int, until due: Duration? = nil) throws -> Message {
        let message = try Message(encoded: read(size, until: Self.end(ofFrameDue: due)))
        canReceive.store(true, ordering: .relaxed)
        return message
    }

    /// Takes whatever has come. If that fails, the read that follows finds out why.
    private func readAhead() {
        let bytes = Secret(capacity: Self.batchSize) {
            recv(socket.descriptor, $0, Self.batchSize, Int32(MSG_DONTWAIT))
        }
        unread.withLock { $0 = (bytes, 0) }
    }

    private func read(_ count: Int, until deadline: Duration) throws -> Secret {
        var pieces: [Secret] = unread.withLock { unread in
            guard let (bytes, start) = unread else { return [] }
            let end = min(start + count, bytes.count)
            unread = end < bytes.count ? (bytes, end) : nil
            return [bytes.slice(start..<end)]
        }
        // Piece by piece, so that memory follows what has arrived and not what was announced.
        let pieceSize = 1 << 16
        for start in stride(from: pieces.first?.count ?? 0, to: count, by: pieceSize) {
            pieces.append(try stream.read(min(pieceSize, count - start), until: deadline))
        }
        return pieces.count == 1 ? pieces[0] : Secret(joining: pieces)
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
