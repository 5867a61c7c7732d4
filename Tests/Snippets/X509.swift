// The shape of what the examples use from swift-certificates, on which Keyhold does not depend.
import Foundation
import SwiftASN1

public struct Certificate {
    public struct PublicKey: Hashable, Sendable {
        public init(derEncoded: [UInt8]) throws {}
    }

    public struct PrivateKey {
        public init(_ key: some CustomPrivateKey) {}
    }

    public enum SignatureAlgorithm {
        case ecdsaWithSHA256
    }

    public struct Signature {
        public init(signatureAlgorithm: SignatureAlgorithm, signatureBytes: ASN1BitString) throws {}
    }
}

public protocol CustomPrivateKey: Hashable, PEMSerializable, Sendable {
    var publicKey: Certificate.PublicKey { get }
    var defaultSignatureAlgorithm: Certificate.SignatureAlgorithm { get }
    var supportedSignatureAlgorithms: [Certificate.SignatureAlgorithm] { get }
    func signSynchronously(bytes: some DataProtocol, signatureAlgorithm: Certificate.SignatureAlgorithm) throws
        -> Certificate.Signature
}
