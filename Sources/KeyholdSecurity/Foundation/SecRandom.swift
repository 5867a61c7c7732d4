// swift-format-ignore-file: AlwaysUseLowerCamelCase

import Keyhold

/// Names a source of random bytes.
public typealias SecRandomRef = OpaquePointer

/// The only source: OpenSSL's generator, which the kernel seeds.
public var kSecRandomDefault: SecRandomRef? { nil }

/// Fills `bytes` with `count` random bytes that are fit for keys. It needs no keychain.
public func SecRandomCopyBytes(_ source: SecRandomRef?, _ count: Int, _ bytes: UnsafeMutableRawPointer) -> Int32 {
    status {
        guard count >= 0 else { throw Failure.parameter("the count is negative", nextStep: "pass the buffer's size") }
        let chunkSize = 1 << 20
        for offset in stride(from: 0, to: count, by: chunkSize) {
            try Randomness.secret(count: min(chunkSize, count - offset)).withPointerAndCount {
                (bytes + offset).copyMemory(from: $0, byteCount: $1)
            }
        }
    }
}
