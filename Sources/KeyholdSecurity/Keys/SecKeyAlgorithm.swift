import Keyhold

/// A way to sign, encrypt or agree on a secret.
public struct SecKeyAlgorithm: RawRepresentable, Hashable, Sendable {
    private static let known: [String: KeyAlgorithm] = (signatures + encryptions + keyExchanges).reduce(into: [:]) {
        $0[$1.identifier] = $1.algorithm
    }

    private let identifier: String
    /// `nil` if Keyhold has no such algorithm.
    let algorithm: KeyAlgorithm?

    /// The algorithm that Apple identifies by this string. No key supports one that is unknown.
    public init(rawValue: CFString) {
        identifier = rawValue as String
        algorithm = Self.known[identifier]
    }

    init(_ identifier: String, _ scheme: KeyAlgorithm.Scheme) {
        self.identifier = "algid:\(identifier)"
        algorithm = KeyAlgorithm(scheme)
    }

    /// Apple's string for the algorithm.
    public var rawValue: CFString { NSString(string: identifier) }
}

/// Something that a key can be asked to do.
public enum SecKeyOperationType: CFIndex, Sendable {
    /// Making a signature.
    case sign = 0
    /// Checking a signature.
    case verify = 1
    /// Encrypting.
    case encrypt = 2
    /// Decrypting.
    case decrypt = 3
    /// Agreeing on a secret.
    case keyExchange = 4

    var operation: KeyOperation {
        switch self {
        case .sign: .sign
        case .verify: .verify
        case .encrypt: .encrypt
        case .decrypt: .decrypt
        case .keyExchange: .keyAgreement
        }
    }
}

/// A key of the dictionary that `SecKeyCopyKeyExchangeResult` takes.
public struct SecKeyKeyExchangeParameter: RawRepresentable, Hashable, Sendable {
    let name: String

    /// The parameter with this name.
    public init(rawValue: CFString) { name = rawValue as String }

    /// Apple's string for the parameter.
    public var rawValue: CFString { NSString(string: name) }

    /// How many bytes the X9.63 forms derive, which they require.
    public static let requestedSize: Self = Self(rawValue: "requestedSize")
    /// Further input to the X9.63 forms, as data.
    public static let sharedInfo: Self = Self(rawValue: "sharedInfo")
}
