import Glibc
import Keyhold

/// Which command's signature a file holds. All of them can go by the name FILE.sig, and none can stand for another.
enum SignatureKind: String {
    case bare = "a plain signature"
    case ssh = "an SSH signature"
    case openPGP = "an OpenPGP signature"

    /// `nil` if there is nothing at `path` to lose. A plain signature can be any bytes, so it is whatever else is there.
    init?(ofFile path: String) {
        guard let status = FileSystem.status(of: path), status.isRegularFile, status.st_size > 0 else { return nil }
        var start = Bytes(repeating: 0, count: 64)
        guard (try? OpenFile(path: path).read(into: &start, count: 64)) != nil else { return nil }
        if start.starts(with: "-----BEGIN SSH SIGNATURE".utf8) {
            self = .ssh
        } else if start.starts(with: "-----BEGIN PGP SIGN".utf8) || Self.isPacket(start, size: Int(status.st_size)) {
            self = .openPGP
        } else {
            self = .bare
        }
    }

    /// Whether a file starts with a whole signature packet, with the older header or the newer (RFC 9580 §4.2, §5.2).
    private static func isPacket(_ start: Bytes, size: Int) -> Bool {
        let (first, second) = (Int(start[1]), Int(start[2]))
        let (header, body): (Int, Int)
        switch start[0] {
        case 0x88: (header, body) = (2, first)
        case 0x89: (header, body) = (3, first << 8 + second)
        case 0xC2: (header, body) = first < 192 ? (2, first) : (3, (first - 192) << 8 + second + 192)
        default: return false
        }
        // Its version, and that it signs a file, keep the random bytes of a plain signature from passing for one.
        return header + body <= size && [4, 6].contains(start[header]) && start[header + 1] <= 1
            && start[header + 2] < 32 && start[header + 3] < 16
    }
}
