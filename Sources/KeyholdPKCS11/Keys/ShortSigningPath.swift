internal import CPKCS11
import FoundationEssentials
import KeyholdBase
import KeyholdCrypto
import Synchronization

/// Makes a curve key's usual signature on a software token, with a handle that ``TokenKey`` has proved already.
///
/// Such a token pushes our code out of the processor's caches with each signature, so every layer that is passed costs
/// time that shows. This handles nothing: whenever it has no answer, the caller takes the ordinary path.
package final class ShortSigningPath: Sendable {
    private struct Proven {
        let connection: TokenConnection
        let handle: CK_OBJECT_HANDLE
        let forgottenHandles: Int
    }

    private let key: TokenKey
    private let hash: HashAlgorithm
    private let width: Int
    private let proven: Mutex<Proven?> = Mutex(nil)

    package init?(_ key: TokenKey, hash: HashAlgorithm) {
        guard key.publicKey.type.family == .ellipticCurve, !key.presence.needsPerson, key.token.info.profile.isSoftware
        else { return nil }
        self.key = key
        self.hash = hash
        width = key.publicKey.type.byteCount
    }

    /// The DER signature of a message, or of its digest.
    package func signature(of input: UnsafeRawBufferPointer, isDigest: Bool) -> Data? {
        guard !isDigest else { return input.count == hash.digestSize ? signature(ofDigest: input) : nil }
        return withUnsafeTemporaryAllocation(of: UInt8.self, capacity: 64) { digest in
            guard (try? hash.write(digestOf: input, to: digest.baseAddress)) != nil else { return nil }
            return signature(ofDigest: UnsafeRawBufferPointer(start: digest.baseAddress, count: hash.digestSize))
        }
    }

    private func signature(ofDigest digest: UnsafeRawBufferPointer) -> Data? {
        guard let current = proven.withLock({ $0 }) ?? lookUp() else { return nil }
        if current.forgottenHandles == current.connection.forgottenHandles.load(ordering: .acquiring),
            let signature = try? current.connection.withSession({ try sign(digest, with: current.handle, on: $0) })
        {
            return signature
        }
        proven.withLock { $0 = nil }
        return nil
    }

    private func sign(_ digest: UnsafeRawBufferPointer, with handle: CK_OBJECT_HANDLE, on session: TokenSession) throws
        -> Data?
    {
        try withUnsafeTemporaryAllocation(of: UInt8.self, capacity: 512) { space in
            var mechanism = CK_MECHANISM(mechanism: CKM_ECDSA, pParameter: nil, ulParameterLen: 0)
            var count: CK_ULONG = 256
            let input = UnsafeMutablePointer(mutating: digest.baseAddress?.assumingMemoryBound(to: UInt8.self))
            try session.call("C_Sign") { functions in
                let status = functions.pointee.C_SignInit?(session.handle, &mechanism, handle)
                guard status == CKR_OK else { return status }
                return functions.pointee.C_Sign?(
                    session.handle, input, CK_ULONG(digest.count), space.baseAddress, &count)
            }
            guard count == 2 * width else { return nil }
            let der = UnsafeMutableBufferPointer(rebasing: space[256...])
            let length = ECDSASignature.write(UnsafeBufferPointer(rebasing: space[..<(2 * width)]), asDERInto: der)
            return der.baseAddress.map { Data(bytes: $0, count: length) }
        }
    }

    private func lookUp() -> Proven? {
        guard let connection = key.token.presentConnection else { return nil }
        let forgotten = connection.forgottenHandles.load(ordering: .acquiring)
        let found = connection.handles.withLock { $0[key.publicKey] }.map {
            Proven(connection: connection, handle: $0, forgottenHandles: forgotten)
        }
        proven.withLock { $0 = found }
        return found
    }
}
