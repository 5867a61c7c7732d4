import Glibc

/// One connection to a daemon, which carries one request at a time.
final class DaemonConnection: Sendable {
    /// The connection broke before the answer came.
    struct Lost: Error {
        /// Whether the daemon may have acted on the request.
        let wasHeard: Bool
    }

    /// What the daemon said to the hello.
    let greeting: Message
    private let address: DaemonAddress
    private let listener: uid_t
    private let channel: Channel

    init(to address: DaemonAddress) throws {
        guard let (socket, listener) = try address.connect() else { throw Lost(wasHeard: false) }
        channel = Channel(socket, sizeLimit: 2 * Limits.valueSize)
        do {
            try? channel.send(Message(.hello) { $0[number: .version] = Message.version })
            greeting = try channel.receive(until: .sinceBoot + .seconds(10))
        } catch is SocketStream.Failure {
            throw Lost(wasHeard: false)
        }
        guard greeting.kind == .done else {
            throw greeting.kind == .failure ? KeychainError(greeting) : Lost(wasHeard: false)
        }
        guard greeting[number: .version] == Message.version else {
            throw KeychainError(
                .newerFormat, "the daemon speaks another version of the protocol",
                nextStep: "upgrade this program's Keyhold")
        }
        (self.address, self.listener) = (address, listener)
    }

    /// Whether the daemon is this user's own, and so may be told a PIN.
    var isOwn: Bool {
        guard listener == 0 else { return listener == geteuid() }
        // A socket that systemd made shows root, whoever answers. So a home of this user's must vouch for it.
        guard let home = greeting[text: .home].flatMap({ try? Home($0) }),
            FileSystem.status(of: home.path)?.st_uid == geteuid()
        else { return false }
        return (try? DaemonClaim.socket(ofDaemonIn: home)) == address.path
    }

    var isSound: Bool { channel.isSound }

    /// Sends `request`, and returns the message that ends its answer. `onMessage` gets each before that, and may reply.
    ///
    /// If the call is cancelled or late while the daemon works on a change, it still waits to learn what became of it.
    func exchange(_ request: Message, isChange: Bool = false, onMessage: (Message) throws -> Message?) throws -> Message
    {
        if let limit = greeting[number: .sizeLimit], request.size > limit {
            throw KeychainError.messageTooLarge(limit: limit)
        }
        let wasSent = try send(request)
        while true {
            let message: Message
            do {
                message = try receive(isChange: isChange && wasSent)
            } catch is SocketStream.Failure {
                throw Lost(wasHeard: wasSent)
            }
            switch message.kind {
            case .goodbye: throw Lost(wasHeard: false)
            case .done, .failure, .restart: return message
            default: if let reply = try onMessage(message) { _ = try send(reply) }
            }
        }
    }

    /// Ends whatever the daemon is doing on this connection, which is not used again.
    func abandon() { channel.giveUpWaiting() }

    /// A daemon that has hung up may have said why first, so that is no error yet.
    private func send(_ message: Message) throws -> Bool {
        do {
            try channel.send(message)
            return true
        } catch is SocketStream.Failure {
            channel.stream.stopWriting()
            return false
        }
    }

    private func receive(isChange: Bool) throws -> Message {
        do {
            return try channel.receive(until: nil)
        } catch let interruption as KeychainError where isChange && interruption == CallControl.current?.interruption {
            channel.giveUpWaiting()
            let message = try CallControl.uninterrupted { try channel.receive(until: .sinceBoot + .seconds(60)) }
            guard message.kind == .done || (message.kind == .failure && KeychainError(message).code != .cancelled)
            else {
                throw interruption
            }
            return message
        }
    }
}
