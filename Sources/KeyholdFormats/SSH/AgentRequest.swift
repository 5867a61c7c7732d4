/// A message to an SSH agent (RFC 9987), without its length.
package enum AgentRequest: Equatable, Sendable {
    case list
    case sign(key: Bytes, message: Bytes, flags: UInt32)
    case lock(password: Secret)
    case unlock(password: Secret)
    /// Malformed, or one of those that add or remove keys.
    case refused

    /// OpenSSH's own limit.
    package static let sizeLimit: Int = 256 << 10

    package init(_ message: Bytes) {
        var reader = ByteReader(message)
        let type = reader.integer(UInt8.self)
        if type == 11, reader.isAtEnd {
            self = .list
        } else if type == 13, let key = try? reader.sshString(), let message = try? reader.sshString(),
            let flags = reader.integer(UInt32.self), reader.isAtEnd
        {
            self = .sign(key: key, message: message, flags: flags)
        } else if type == 22 || type == 23, reader.integer(UInt32.self).map(Int.init) == message.count - 5 {
            let password = Secret(message.dropFirst(5))
            self = type == 22 ? .lock(password: password) : .unlock(password: password)
        } else {
            self = .refused
        }
    }
}
