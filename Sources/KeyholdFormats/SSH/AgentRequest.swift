/// A message to an SSH agent (RFC 9987), without its length.
package enum AgentRequest: Equatable, Sendable {
    case list
    case sign(key: Bytes, message: Bytes, flags: UInt32)
    /// Malformed, or one of those that add, remove or lock keys.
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
        } else {
            self = .refused
        }
    }
}

/// The keys that an agent serves, and its replies about them.
struct AgentKeys: Sendable {
    static let failure: Bytes = [5]

    let listing: Bytes
    private let keys: [Bytes: PrivateKey]

    init(_ served: [PrivateKey]) throws {
        var keys: [Bytes: PrivateKey] = [:]
        var entries = Bytes()
        for key in served {
            let blob = try OpenSSHKey.blob(of: key.publicKey.material)
            guard key.uses.contains(.sign) else {
                throw KeychainError(.unsupported, "\(key) cannot sign", nextStep: "leave it out")
            }
            guard keys.updateValue(key, forKey: blob) == nil else { continue }
            // Clients print the comment as it is.
            entries += Bytes.sshString(blob) + Bytes.sshString((key.name ?? key.label ?? "keyhold").printable)
        }
        self.keys = keys
        listing = [12] + Bytes(bigEndian: UInt32(clamping: keys.count)) + entries
    }

    /// The protocol's failure message carries no reason, so only the keychain's `onEvent` learns it.
    func reply(signing message: Bytes, with blob: Bytes, flags: UInt32) async -> Bytes {
        // Flags 2 and 4 ask an RSA key for SHA-256 and SHA-512. Neither means SHA-1, which is refused.
        guard let key = keys[blob], key.publicKey.material.type.family != .rsa || flags & 6 != 0,
            let signature = try? await key.lane.run({
                try key.sshSignatureBlob(for: message, rsaHash: flags & 2 == 0 ? .sha512 : .sha256)
            })
        else { return Self.failure }
        return [14] + Bytes.sshString(signature)
    }
}
