import FoundationEssentials

/// An OpenSSH certificate that has just been issued.
public struct SSHCertificate: Hashable, Sendable {
    /// The line for a `-cert.pub` file, with its line end.
    public let text: String
    /// The number by which it can be revoked.
    public let serial: UInt64
    /// When it expires.
    public let notValidAfter: Date
}

extension PrivateKey {
    /// Certifies a user's or a host's key, with this key as the authority.
    public func issueSSHCertificate(for key: PublicKey, options: SSHCertificateOptions) throws -> SSHCertificate {
        try issueSSHCertificate(subject: SSHSubject(key), options: options)
    }

    package func issueSSHCertificate(subject: SSHSubject, options: SSHCertificateOptions) throws -> SSHCertificate {
        try options.validate()
        try publicKey.requireCurrentStrength()
        let lifetime = try Lifetime(options.lifetime ?? .seconds((options.isHost ? 365 : 1) * 86_400))
        let name = subject.certificateName
        // Up to 2^53, so that programs that read it from JSON keep every digit.
        let serial = options.serial ?? UInt64.random(in: 1..<1 << 53)
        var signed = try Bytes.sshString(name) + Bytes.sshString(Randomness.bytes(count: 32))
        signed += subject.fields
        signed += Bytes(bigEndian: serial)
        signed += Bytes(bigEndian: UInt32(options.isHost ? 2 : 1))
        signed += Bytes.sshString(options.identity ?? options.principals[0])
        signed += Bytes.sshString(options.principals.flatMap { Bytes.sshString($0) })
        for date in [lifetime.lenientStart, lifetime.end] {
            signed += Bytes(bigEndian: UInt64(max(date.timeIntervalSince1970, 0)))
        }
        // The empty field is reserved.
        for field in [options.criticalOptions, options.extensions, [], try OpenSSHKey.blob(of: publicKey.material)] {
            signed += Bytes.sshString(field)
        }
        let blob = try signed + Bytes.sshString(sshSignatureBlob(for: signed))
        return SSHCertificate(
            text: "\(name) \(Data(blob).base64EncodedString())\n", serial: serial, notValidAfter: lifetime.end)
    }

    /// Certifies a user's or a host's key, with this key as the authority.
    public func issueSSHCertificate(for key: PublicKey, options: SSHCertificateOptions) async throws -> SSHCertificate {
        try await lane.run { try issueSSHCertificate(for: key, options: options) }
    }
}

// Both lists must be sorted by name.
extension SSHCertificateOptions {
    fileprivate var criticalOptions: Bytes {
        let values: [(name: String, value: String)] = [
            ("force-command", forcedCommand ?? ""), ("source-address", sourceAddresses.joined(separator: ",")),
        ]
        return values.filter { !$0.value.isEmpty }.flatMap {
            Bytes.sshString($0.name) + Bytes.sshString(Bytes.sshString($0.value))
        }
    }

    fileprivate var extensions: Bytes {
        Permission.all.filter { permissions?.contains($0) ?? !isHost }.flatMap {
            Bytes.sshString("permit-\($0)") + Bytes.sshString("")
        }
    }
}
