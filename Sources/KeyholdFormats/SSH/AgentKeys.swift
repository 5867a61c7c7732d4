/// A key that an agent serves, and the certificates that it offers with it.
package struct AgentKey: Sendable {
    package let key: PrivateKey
    package let certificates: [SSHCertificateBlob]

    package init(_ key: PrivateKey, certificates: [SSHCertificateBlob] = []) {
        (self.key, self.certificates) = (key, certificates)
    }
}

/// The keys that an agent serves, and its replies about them.
struct AgentKeys: Sendable {
    static let failure: Bytes = [5]
    private static let success: Bytes = [6]

    /// Asked at each request. It may block.
    let current: @Sendable (Peer) throws -> [AgentKey]
    /// `nil` where clients cannot lock the agent.
    var locks: AgentLocks?
    /// The protocol's failure message carries no reason, so only this and the keychain's `onEvent` learn it.
    var onFailure: @Sendable (any Error, Peer) -> Void = { _, _ in }

    func reply(to request: AgentRequest, on socket: OpenFile) async -> Bytes {
        // Reading about another process can wait for that process.
        guard let client = try? await Lane.slowReading.run({ try Peer(of: socket) }) else { return Self.failure }
        do {
            switch request {
            case .list: return try await listing(for: client)
            case .sign(let blob, let message, let flags):
                return try await signature(of: message, by: blob, flags: flags, for: client)
            case .lock(let password):
                return try locks?.lock(for: client.user, with: password) == true ? Self.success : Self.failure
            case .unlock(let password):
                return try await locks?.unlock(for: client.user, with: password) == true ? Self.success : Self.failure
            case .refused: return Self.failure
            }
        } catch {
            onFailure(error, client)
            return Self.failure
        }
    }

    private func listing(for client: Peer) async throws -> Bytes {
        let served = try await served(to: client)
        // Clients print the comment as it is.
        return [12] + Bytes(bigEndian: UInt32(clamping: served.count))
            + served.flatMap {
                Bytes.sshString($0.blob) + Bytes.sshString(($0.key.name ?? $0.key.label ?? "keyhold").printable)
            }
    }

    private func signature(of message: Bytes, by blob: Bytes, flags: UInt32, for client: Peer) async throws -> Bytes {
        // Flags 2 and 4 ask an RSA key for SHA-256 and SHA-512. Neither means SHA-1, which is refused.
        guard let key = try await served(to: client).first(where: { $0.blob == blob })?.key,
            key.publicKey.material.type.family != .rsa || flags & 6 != 0
        else { return Self.failure }
        let signature = try await key.lane.run {
            try key.givingReason(Self.purpose(of: message))
                .sshSignatureBlob(for: message, rsaHash: flags & 2 == 0 ? .sha512 : .sha256)
        }
        // The agent may have been locked while a prompt was showing.
        return isLocked(for: client) ? Self.failure : [14] + Bytes.sshString(signature)
    }

    private func served(to client: Peer) async throws -> [(blob: Bytes, key: PrivateKey)] {
        guard !isLocked(for: client) else { return [] }
        return try await Lane.slowReading.run {
            var seen: Set<PublicKey> = []
            let keys = try current(client).filter {
                $0.key.uses.contains(.sign) && seen.insert($0.key.publicKey).inserted
            }
            return try keys.flatMap { served in
                try ([OpenSSHKey.blob(of: served.key.publicKey.material)] + served.certificates.map(\.bytes))
                    .map { (blob: $0, key: served.key) }
            }
        }
    }

    private func isLocked(for client: Peer) -> Bool { locks?.isLocked(for: client.user) == true }

    /// What a signature of `message` would be good for: a login (RFC 4252 §7), or a file (OpenSSH's `PROTOCOL.sshsig`).
    private static func purpose(of message: Bytes) -> String? {
        func shown(_ name: Bytes) -> String { String(decoding: name.prefix(64), as: UTF8.self).quoted }
        var reader = ByteReader(message)
        if message.starts(with: SSHSignature.magic) {
            _ = reader.bytes(SSHSignature.magic.count)
            return (try? reader.sshString()).map { "an SSH signature for \(shown($0))" }
        }
        guard (try? reader.sshString()) != nil, reader.integer(UInt8.self) == 50 else { return nil }
        return (try? reader.sshString()).map { "an SSH login as \(shown($0))" }
    }
}

extension PrivateKey {
    package func requireFitForSSHAgent() throws {
        guard !self.uses.contains(.sign) else { return }
        throw KeychainError(.unsupported, "\(self) cannot sign", nextStep: "leave it out")
    }
}
