internal import CPKCS11
import KeyholdBase

/// SoftHSM's `token.object`: a change counter, then attributes. Without its PIN blobs no key on the token is usable.
package struct SoftHSMTokenFile {
    private static let flags: UInt64 = 0x8000_534B
    private static let securityOfficerBlob: UInt64 = 0x8000_534C
    private static let userBlob: UInt64 = 0x8000_534D

    private let attributes: Bytes
    let pinBlobs: [Bytes]

    /// `nil` unless the file parses to its end and has every PIN blob that its flags promise.
    package init?(_ file: Bytes) {
        var reader = ByteReader(file)
        guard reader.integer(UInt64.self) != nil else { return nil }
        attributes = Bytes(reader.remaining)
        var values: [UInt64: Bytes] = [:]
        while !reader.isAtEnd {
            guard let type = reader.integer(UInt64.self), let kind = reader.integer(UInt64.self) else { return nil }
            let length: UInt64? =
                switch kind {
                case 1: 1
                case 2: 8
                case 3: reader.integer(UInt64.self)
                default: nil
                }
            guard let length, let value = reader.bytes(length) else { return nil }
            values[type] = value
        }
        pinBlobs = [Self.securityOfficerBlob, Self.userBlob].compactMap { values[$0] }.filter { !$0.isEmpty }
        // A token that has just been initialized, or initialized again, is whole without a user's PIN.
        var flagReader = ByteReader(values[Self.flags] ?? [])
        let lacksUserPIN = flagReader.integer(UInt64.self).map { $0 & UInt64(CKF_USER_PIN_INITIALIZED) == 0 } ?? false
        guard pinBlobs.count >= (lacksUserPIN ? 1 : 2) else { return nil }
    }

    init?(path: String) {
        guard let file = try? FileSystem.read(path, limit: 1 << 16) else { return nil }
        self.init(file)
    }

    /// The file under a counter that no running process has seen, so that each of them reads it again.
    var contentsWithNewCounter: Bytes { Bytes(bigEndian: UInt64.random(in: 1 << 32..<1 << 62)) + attributes }
}
