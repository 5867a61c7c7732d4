// swift-format-ignore-file: AlwaysUseLowerCamelCase

import Foundation
import Keyhold

/// A public or a private key: on the token, in the store or only in memory.
public final class SecKey: NSObject, @unchecked Sendable {
    let publicKey: PublicKey
    private let found: PrivateKey?
    let options: CallOptions

    init(_ key: PublicKey) {
        publicKey = key
        found = nil
        options = CallOptions()
    }

    init(_ key: PrivateKey, options: CallOptions) {
        publicKey = key.publicKey
        found = key
        self.options = options
    }

    /// The key's type and name, and nothing secret.
    public override var description: String { "SecKey(\(found?.description ?? publicKey.description))" }

    /// A hash of the public half.
    public override var hash: Int { publicKey.hashValue }

    /// Whether `object` is the same half of the same pair.
    public override func isEqual(_ object: Any?) -> Bool {
        (object as? SecKey).map { $0.publicKey == publicKey && ($0.found == nil) == (found == nil) } ?? false
    }

    /// `nil` for a public key.
    var privateKey: PrivateKey? { found.map(options.refreshing) }

    var item: any SecurityItem {
        if let privateKey { return privateKey }
        return publicKey
    }

    var type: KeyType { publicKey.attributes.type }

    func supports(_ operation: KeyOperation, _ algorithm: KeyAlgorithm) -> Bool {
        found?.supports(operation, algorithm) ?? publicKey.supports(operation, algorithm)
    }
}

/// What `CFGetTypeID` gives for a key.
public func SecKeyGetTypeID() -> CFTypeID { CFTypeID(SecKey.self) }

/// The public half of a key, which needs neither the token nor the user.
public func SecKeyCopyPublicKey(_ key: SecKey) -> SecKey? { SecKey(key.publicKey) }

/// The size in bytes of an RSA key's modulus, or of one coordinate on a curve.
public func SecKeyGetBlockSize(_ key: SecKey) -> Int { key.type.byteCount }

/// The key as X9.63 on the NIST curves, or as PKCS#1 DER for RSA. It fails for a private key on the token.
public func SecKeyCopyExternalRepresentation(_ key: SecKey, _ error: UnsafeMutablePointer<Unmanaged<CFError>?>?)
    -> CFData?
{
    reporting(to: error) { NSData(data: try key.item.data()) }
}

/// The key's attributes, with its data if that can be read without passing a guard. It never prompts.
public func SecKeyCopyAttributes(_ key: SecKey) -> CFDictionary? {
    let found = FoundItem(key.item)
    var attributes = found.attributes
    // A search gives these two as numbers, but here they are the constants themselves.
    for name in [kSecAttrKeyType as String, kSecAttrKeyClass as String] {
        attributes[name] = (attributes[name] as? NSNumber)?.stringValue
    }
    if !found.fields.isOnToken, found.fields.accessControl.constraints.isEmpty, let data = try? key.item.data() {
        attributes[kSecValueData as String] = data
    }
    return attributes as NSDictionary
}
