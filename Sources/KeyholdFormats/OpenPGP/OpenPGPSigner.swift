import FoundationEssentials

/// Makes version 4 signatures (RFC 9580 §5.2.3).
package struct OpenPGPSigner {
    package typealias Feed = ((UnsafeRawBufferPointer) throws -> Void) throws -> Void

    private enum Kind: UInt8 {
        case binary = 0
        case text = 1
        case certification = 0x13
    }

    private enum Subpacket: UInt8 {
        case creationTime = 2
        case issuerKeyID = 16
        case keyFlags = 27
        case issuerFingerprint = 33

        func holding(_ body: Bytes) -> Bytes { [UInt8(body.count + 1), rawValue] + body }
    }

    private let privateKey: PrivateKey
    private let key: OpenPGPKey

    package init(_ privateKey: PrivateKey) throws {
        try privateKey.publicKey.requireCurrentStrength()
        (self.privateKey, key) = (privateKey, try OpenPGPKey(privateKey.publicKey))
    }

    package static func requireValid(userID: String) throws {
        guard userID.trimmed.isEmpty || userID.utf8.count > 1024 || userID.printable != userID else { return }
        throw KeychainError(
            .invalidInput, "a user ID has 1 to 1,024 bytes, and no control character",
            nextStep: "give one such as \"Example Releases <releases@example.com>\"")
    }

    package func publicKey(userID: String, encoding: OpenPGPEncoding) throws -> Data {
        try Self.requireValid(userID: userID)
        let name = Bytes(userID.utf8)
        let certified = key.packet + [0xB4] + Bytes(bigEndian: UInt32(name.count)) + name
        let mayCertifyAndSign = Subpacket.keyFlags.holding([0x03])
        // Sequoia refuses a signature that is older than the certification, and a key is often published last.
        let certification = try signature(.certification, at: OpenPGPKey.creationTime, stating: mayCertifyAndSign) {
            try certified.withUnsafeBytes($0)
        }
        return encoding.encode(
            key.packet + OpenPGPPacket.userID.holding(name) + certification, label: "PUBLIC KEY BLOCK")
    }

    package func detachedSignature(encoding: OpenPGPEncoding, reading feed: Feed) throws -> Data {
        encoding.encode(try signature(.binary, at: Self.now(), reading: feed), label: "SIGNATURE")
    }

    package func signed(_ text: OpenPGPCleartext) throws -> Data {
        let signature = try signature(.text, at: Self.now()) { try text.hashed.withUnsafeBytes($0) }
        return Data("-----BEGIN PGP SIGNED MESSAGE-----\nHash: \(key.hash.name)\n\n".utf8) + text.shown
            + OpenPGPEncoding.armored.encode(signature, label: "SIGNATURE")
    }

    private func signature(_ kind: Kind, at time: UInt32, stating further: Bytes = [], reading feed: Feed) throws
        -> Bytes
    {
        let statements =
            Subpacket.creationTime.holding(Bytes(bigEndian: time))
            + Subpacket.issuerFingerprint.holding([4] + key.fingerprint) + further
        let hashed = [4, kind.rawValue, key.algorithm.rawValue, key.hashNumber] + Self.counted(statements)
        let trailer = hashed + [4, 0xFF] + Bytes(bigEndian: UInt32(hashed.count))
        // Swift lets one function that does not escape be passed to another only in this way.
        let digest = try withoutActuallyEscaping(feed) { feed in
            try key.hash.digest { update in
                try feed(update)
                try trailer.withUnsafeBytes(update)
            }
        }
        // rpm finds a key by its ID alone.
        let hints = Self.counted(Subpacket.issuerKeyID.holding(key.fingerprint.suffix(8)))
        let numbers = try numbers(signing: digest).flatMap(OpenPGPPacket.integer)
        return OpenPGPPacket.signature.holding(hashed + hints + digest.prefix(2) + numbers)
    }

    private func numbers(signing digest: Bytes) throws -> [Data] {
        func halves(_ pair: Data) -> [Data] { [pair.prefix(pair.count / 2), pair.suffix(pair.count / 2)] }
        switch key.algorithm {
        case .rsa: return [try privateKey.sign(digest: digest, using: .rsaPKCS1Signature(key.hash))]
        case .ecdsa: return halves(try privateKey.sign(digest: digest, using: .ecdsa(key.hash, encoding: .raw)))
        case .legacyEdDSA: return halves(try privateKey.sign(digest, using: .ed25519))
        }
    }

    private static func counted(_ subpackets: Bytes) -> Bytes {
        Bytes(bigEndian: UInt16(subpackets.count)) + subpackets
    }

    /// No reader accepts a signature that is older than its key.
    private static func now() throws -> UInt32 {
        if let time = UInt32(exactly: Date().timeIntervalSince1970.rounded(.down)), time >= OpenPGPKey.creationTime {
            return time
        }
        throw KeychainError(
            .systemFailure, "the clock is before 2020 or after 2105, so no OpenPGP signature would be accepted",
            nextStep: "set the computer's clock")
    }
}
