import Foundation
import Keyhold

// The types of swift-crypto, reduced to the members that storage needs. Its releases differ in how they spell `throws`.
typealias CryptoKitMetaError = any Error

enum NIST<Curve> {
    enum Signing {
        struct PrivateKey: Equatable {
            let x963Representation: Data

            init<Bytes: ContiguousBytes>(x963Representation: Bytes) throws(CryptoKitMetaError) {
                self.x963Representation = x963Representation.withUnsafeBytes { Data($0) }
            }
        }

        struct PublicKey: Equatable {
            let x963Representation: Data

            init<Encoded: ContiguousBytes>(x963Representation bytes: Encoded) throws {
                x963Representation = bytes.withUnsafeBytes { Data($0) }
            }
        }
    }

    enum KeyAgreement {
        struct PrivateKey: Equatable {
            private let inner: Signing.PrivateKey

            init<Bytes: ContiguousBytes>(x963Representation: Bytes) throws {
                inner = try Signing.PrivateKey(x963Representation: x963Representation)
            }

            var x963Representation: Data { inner.x963Representation }
        }
    }
}

enum Curve256 {}
enum Curve384 {}
enum Curve521 {}
typealias P256 = NIST<Curve256>
typealias P384 = NIST<Curve384>
typealias P521 = NIST<Curve521>

enum Curve25519 {
    enum Signing {
        struct PrivateKey: Equatable {
            let rawRepresentation: Data

            init<D: ContiguousBytes>(rawRepresentation data: D) throws {
                rawRepresentation = data.withUnsafeBytes { Data($0) }
                guard rawRepresentation.count == 32 else { throw CocoaError(.coderInvalidValue) }
            }
        }
    }

    enum KeyAgreement {
        struct PrivateKey: Equatable {
            let rawRepresentation: Data

            init<D: ContiguousBytes>(rawRepresentation: D) throws(CryptoKitMetaError) {
                self.rawRepresentation = rawRepresentation.withUnsafeBytes { Data($0) }
            }
        }
    }
}

struct SymmetricKey: ContiguousBytes, Equatable {
    private let contents: Data

    init<D: ContiguousBytes>(data: D) { contents = data.withUnsafeBytes { Data($0) } }

    func withUnsafeBytes<R>(_ body: (UnsafeRawBufferPointer) throws -> R) rethrows -> R {
        try contents.withUnsafeBytes(body)
    }
}

extension NIST.Signing.PrivateKey: X963StorableKey {}
extension NIST.Signing.PublicKey: X963StorableKey {}
extension NIST.KeyAgreement.PrivateKey: X963StorableKey {}
extension Curve25519.Signing.PrivateKey: RawStorableKey {}
extension Curve25519.KeyAgreement.PrivateKey: RawStorableKey {}
extension SymmetricKey: SymmetricStorableKey {}

enum MLDSA65 {
    struct PrivateKey: Equatable {
        let integrityCheckedRepresentation: Data

        init<D: DataProtocol>(integrityCheckedRepresentation: D) throws {
            self.integrityCheckedRepresentation = Data(integrityCheckedRepresentation)
        }
    }

    struct PublicKey: Equatable {
        let rawRepresentation: Data

        init<D: DataProtocol>(rawRepresentation: D) throws { self.rawRepresentation = Data(rawRepresentation) }
    }
}

extension MLDSA65.PrivateKey: IntegrityCheckedStorableKey {}
extension MLDSA65.PublicKey: DataStorableKey {}
