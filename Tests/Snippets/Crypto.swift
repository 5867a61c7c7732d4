// The shape of what the examples use from swift-crypto, on which Keyhold does not depend.
import Foundation

public struct SHA256 {}

public struct SymmetricKey {
    public init<D: ContiguousBytes>(data: D) {}
}

public enum P256 {
    public enum KeyAgreement {
        public struct PublicKey {
            public var x963Representation: Data { fatalError() }
        }
    }

    public enum Signing {
        public struct PrivateKey: Sendable {
            public init() {}
            public init(x963Representation: some ContiguousBytes) throws {}
            public var x963Representation: Data { fatalError() }
        }
    }
}
