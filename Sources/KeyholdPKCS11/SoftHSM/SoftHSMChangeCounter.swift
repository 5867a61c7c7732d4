import Glibc
import KeyholdBase

/// A token's `generation` file. SoftHSM lists the token's objects again when it differs from what it last saw there.
///
/// When SoftHSM makes or destroys an object, it takes the new count as seen, without listing. So it would never find
/// the keys that other processes had made since its last search, until one of them changed something again.
struct SoftHSMChangeCounter {
    private let path: String
    private let before: UInt64?

    init(inTokenDirectory directory: String) {
        path = "\(directory)/generation"
        before = Self.count(at: path)
    }

    /// If SoftHSM has counted a change since this was made, counts one more, which it then takes for another's.
    func advanceIfChanged() {
        guard let count = Self.count(at: path), count != before else { return }
        // The change itself has been made, and must not be reported as failed for the sake of this.
        try? OpenFile(path: path, flags: O_WRONLY).write(withUnsafeBytes(of: (count &+ 1).bigEndian) { Bytes($0) })
    }

    private static func count(at path: String) -> UInt64? {
        guard let bytes = try? FileSystem.read(path, limit: 8), bytes.count == 8 else { return nil }
        return bytes.reduce(0) { $0 << 8 | UInt64($1) }
    }
}
