internal import COpenSSL
import FoundationEssentials
import KeyholdBase

/// A hash function, as a parameter of a ``KeyAlgorithm``.
public struct HashAlgorithm: Hashable, Sendable, CustomStringConvertible {
    /// The name as Apple's algorithm names spell it, such as `SHA256`.
    public let name: String
    /// The length of a digest in bytes.
    public let digestSize: Int

    /// SHA-1, for old data only: collisions can be made.
    public static let sha1: HashAlgorithm = HashAlgorithm(name: "SHA1", digestSize: 20)
    /// SHA-224.
    public static let sha224: HashAlgorithm = HashAlgorithm(name: "SHA224", digestSize: 28)
    /// SHA-256.
    public static let sha256: HashAlgorithm = HashAlgorithm(name: "SHA256", digestSize: 32)
    /// SHA-384.
    public static let sha384: HashAlgorithm = HashAlgorithm(name: "SHA384", digestSize: 48)
    /// SHA-512.
    public static let sha512: HashAlgorithm = HashAlgorithm(name: "SHA512", digestSize: 64)

    package static let all: [HashAlgorithm] = [.sha1, .sha224, .sha256, .sha384, .sha512]

    /// The same text as ``name``.
    public var description: String { name }

    package func digest(of bytes: some ContiguousBytes) throws -> Bytes {
        try digest { update in try bytes.withUnsafeBytes(update) }
    }

    /// Hashes input of any size: `feed` passes it on piece by piece.
    package func digest(streaming feed: ((UnsafeRawBufferPointer) throws -> Void) throws -> Void) throws -> Bytes {
        let context = try OpenSSL.require(EVP_MD_CTX_new(), to: "hash")
        defer { EVP_MD_CTX_free(context) }
        try OpenSSL.require(EVP_DigestInit_ex2(context, implementation, nil), to: "hash")
        try feed { try OpenSSL.require(EVP_DigestUpdate(context, $0.baseAddress, $0.count), to: "hash") }
        return try finish(context)
    }

    /// The digests by several hashes of a file that can be read only once.
    package static func digests(_ hashes: Set<HashAlgorithm>, of file: OpenFile) throws -> [HashAlgorithm: Bytes] {
        try digests(hashes, streaming: file.forEachChunk)
    }

    package static func digests(
        _ hashes: Set<HashAlgorithm>, streaming feed: ((UnsafeRawBufferPointer) throws -> Void) throws -> Void
    ) throws -> [HashAlgorithm: Bytes] {
        let contexts = hashes.map { (hash: $0, handle: EVP_MD_CTX_new()) }
        defer { for context in contexts { EVP_MD_CTX_free(context.handle) } }
        for (hash, handle) in contexts {
            try OpenSSL.require(
                EVP_DigestInit_ex2(OpenSSL.require(handle, to: "hash"), hash.implementation, nil), to: "hash")
        }
        try feed { chunk in
            for (_, handle) in contexts {
                try OpenSSL.require(EVP_DigestUpdate(handle, chunk.baseAddress, chunk.count), to: "hash")
            }
        }
        return try contexts.reduce(into: [:]) { $0[$1.hash] = try $1.hash.finish($1.handle) }
    }

    private func finish(_ context: OpaquePointer?) throws -> Bytes {
        try withUnsafeTemporaryAllocation(of: UInt8.self, capacity: Int(EVP_MAX_MD_SIZE)) { digest in
            try OpenSSL.require(EVP_DigestFinal_ex(context, digest.baseAddress, nil), to: "hash")
            return Bytes(UnsafeBufferPointer(start: digest.baseAddress, count: digestSize))
        }
    }

    /// The DER that precedes a digest in a PKCS#1 v1.5 signature (RFC 8017 §9.2).
    package var digestInfoPrefix: Bytes {
        let arcs: [Int: UInt8] = [28: 4, 32: 1, 48: 2, 64: 3]
        let oid: Bytes = arcs[digestSize].map { [0x60, 0x86, 0x48, 1, 0x65, 3, 4, 2, $0] } ?? [0x2B, 0x0E, 3, 2, 0x1A]
        let identifier: Bytes = [0x30, UInt8(oid.count + 4), 0x06, UInt8(oid.count)] + oid + [0x05, 0x00]
        return [0x30, UInt8(identifier.count + 2 + digestSize)] + identifier + [0x04, UInt8(digestSize)]
    }

    var implementation: OpaquePointer? { digestSize == 32 ? Self.usual : Self.others[digestSize] }

    // Looking an algorithm up costs more than hashing a short message. Fetched algorithms are immutable.
    nonisolated(unsafe) private static let usual: OpaquePointer? = sha256.fetch()
    nonisolated(unsafe) private static let others: [Int: OpaquePointer] = all.reduce(into: [:]) {
        $0[$1.digestSize] = $1.fetch()
    }

    private func fetch() -> OpaquePointer? {
        _ = OpenSSL.isStarted
        return EVP_MD_fetch(nil, name, nil)
    }
}
