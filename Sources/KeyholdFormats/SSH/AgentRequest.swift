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

    /// Asked at each request. It may block.
    let current: @Sendable () throws -> [PrivateKey]

    /// The protocol's failure message carries no reason, so only the keychain's `onEvent` learns it.
    func reply(to request: AgentRequest) async -> Bytes {
        guard let served = try? await Lane.slowReading.run({ try self.served() }) else { return Self.failure }
        guard case .sign(let blob, let message, let flags) = request else {
            // Clients print the comment as it is.
            return [12] + Bytes(bigEndian: UInt32(clamping: served.count))
                + served.flatMap {
                    Bytes.sshString($0.blob) + Bytes.sshString(($0.key.name ?? $0.key.label ?? "keyhold").printable)
                }
        }
        // Flags 2 and 4 ask an RSA key for SHA-256 and SHA-512. Neither means SHA-1, which is refused.
        guard let key = served.first(where: { $0.blob == blob })?.key,
            key.publicKey.material.type.family != .rsa || flags & 6 != 0,
            let signature = try? await key.lane.run({
                try key.sshSignatureBlob(for: message, rsaHash: flags & 2 == 0 ? .sha512 : .sha256)
            })
        else { return Self.failure }
        return [14] + Bytes.sshString(signature)
    }

    private func served() throws -> [(blob: Bytes, key: PrivateKey)] {
        var seen: Set<PublicKey> = []
        return try current().filter { $0.uses.contains(.sign) && seen.insert($0.publicKey).inserted }.map {
            (try OpenSSHKey.blob(of: $0.publicKey.material), $0)
        }
    }
}

extension PrivateKey {
    package func requireFitForSSHAgent() throws {
        guard !self.uses.contains(.sign) else { return }
        throw KeychainError(.unsupported, "\(self) cannot sign", nextStep: "leave it out")
    }
}
