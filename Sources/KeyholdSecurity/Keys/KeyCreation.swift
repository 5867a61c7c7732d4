// swift-format-ignore-file: AlwaysUseLowerCamelCase

import Keyhold

/// Makes a key pair and returns its private half. Each half is stored if it is permanent, as a token key is by default.
public func SecKeyCreateRandomKey(_ parameters: CFDictionary, _ error: UnsafeMutablePointer<Unmanaged<CFError>?>?)
    -> SecKey?
{
    reporting(to: error) { try PairRequest(parameters).generate().privateKey }
}

/// The older form of `SecKeyCreateRandomKey`, which gives both halves.
@discardableResult public func SecKeyGeneratePair(
    _ parameters: CFDictionary, _ publicKey: UnsafeMutablePointer<SecKey?>?,
    _ privateKey: UnsafeMutablePointer<SecKey?>?
) -> OSStatus {
    status {
        let pair = try PairRequest(parameters).generate()
        publicKey?.pointee = pair.publicKey
        privateKey?.pointee = pair.privateKey
    }
}

/// Reads what `SecKeyCopyExternalRepresentation` gives, into memory. `attributes` must name the type and the class.
public func SecKeyCreateWithData(
    _ keyData: CFData, _ attributes: CFDictionary, _ error: UnsafeMutablePointer<Unmanaged<CFError>?>?
) -> SecKey? {
    reporting(to: error) {
        var arguments = try Arguments(attributes)
        let options = try CallOptions(taking: &arguments)
        try arguments.dropKeychainEntries()
        // The size comes from the data, and programs often state a wrong one.
        _ = try arguments.take(kSecAttrKeySizeInBits)?.integer()
        arguments.discard(kSecValueData)
        let given = try GivenAttributes(arguments, of: .key)
        guard given.keyClass != .symmetric, !given.fields.isOnToken else {
            throw Failure(
                errSecUnimplemented, "a symmetric key or a token key cannot be made from data",
                nextStep: "store a symmetric key with SecItemAdd, and generate a token key")
        }
        guard given.keyClass != nil, given.keyFamily != nil else {
            throw Failure.parameter(
                "the key's type or class is missing", nextStep: "add kSecAttrKeyType and kSecAttrKeyClass")
        }
        switch try given.key(from: keyData as Data).described(by: given) {
        case let key as PrivateKey: return SecKey(try key.requiringNoGuards(), options: options)
        case let key as PublicKey: return SecKey(key)
        default: throw Failure.parameter("the type is not that of a key pair", nextStep: "name the RSA or the EC type")
        }
    }
}

private struct PairRequest {
    private let type: KeyType
    private let options: CallOptions
    private let privateHalf: GivenAttributes
    private let publicHalf: GivenAttributes

    init(_ parameters: CFDictionary) throws {
        var shared = try Arguments(parameters)
        let privateOnly = try shared.take(kSecPrivateKeyAttrs)?.arguments()
        let publicOnly = try shared.take(kSecPublicKeyAttrs)?.arguments()
        // A pair has both classes, whichever the dictionary names.
        shared.discard(kSecAttrKeyClass)
        var arguments = shared.overlaid(with: privateOnly)
        options = try CallOptions(taking: &arguments)
        try arguments.dropKeychainEntries()
        privateHalf = try GivenAttributes(arguments, of: .key)

        arguments = shared.overlaid(with: publicOnly)
        _ = try CallOptions(taking: &arguments)
        try arguments.dropKeychainEntries()
        arguments.discard(kSecAttrTokenID)
        let given = try GivenAttributes(arguments, of: .key)
        publicHalf = try publicOnly?.contains(kSecAttrAccessControl) == true ? given : given.withoutConstraints()

        let type = privateHalf.fields.keyType
        guard privateHalf.keyFamily != nil, type.bits != 0 else {
            throw Failure.parameter(
                "the key's type or size is missing", nextStep: "add kSecAttrKeyType and kSecAttrKeySizeInBits")
        }
        try blamingInput(type.requireGenerable)
        self.type = type
    }

    func generate() throws -> (privateKey: SecKey, publicKey: SecKey) {
        let (privateKey, publicKey) = try privateHalf.fields.isOnToken ? generateOnToken() : generateInMemory()
        return (SecKey(privateKey, options: options), SecKey(publicKey))
    }

    private var storesPublicHalf: Bool { publicHalf.traits[.isPermanent] == 1 }

    private func generateInMemory() throws -> (PrivateKey, PublicKey) {
        let storesPrivateHalf = privateHalf.traits[.isPermanent] == 1
        let privateKey = try PrivateKey(type: type).described(by: privateHalf)
        let publicKey = try privateKey.publicKey.described(by: publicHalf)
        if !storesPrivateHalf { _ = try privateKey.requiringNoGuards() }
        guard storesPrivateHalf || storesPublicHalf else { return (privateKey, publicKey) }
        return try options.keychain().restartableTransaction {
            (
                storesPrivateHalf ? try $0.add(privateKey) : privateKey,
                storesPublicHalf ? try $0.add(publicKey) : publicKey
            )
        }
    }

    private func generateOnToken() throws -> (PrivateKey, PublicKey) {
        var fields = Fields()
        fields.recordClass = .privateKey
        fields.keyType = type
        fields.isOnToken = true
        fields.keyUses = KeyUses(of: type).subtracting(privateHalf.deniedUses)
        try privateHalf.apply(to: &fields)
        var keyOptions = KeyOptions(accessControl: fields.accessControl)
        keyOptions.uses = privateHalf.traits.keys.contains { $0.use != nil } ? fields.keyUses : nil
        keyOptions.fields = fields.removing(Attribute.facts + [.keyUses])
        let keychain = try options.keychain()
        let key =
            try privateHalf.traits[.isPermanent] == 0
            ? temporaryKey(in: keychain, options: keyOptions) : keychain.createKey(type: type, options: keyOptions)
        do {
            let publicKey = try key.publicKey.described(by: publicHalf)
            return (key, storesPublicHalf ? try keychain.add(publicKey) : publicKey)
        } catch {
            // The call fails, so it leaves no key behind.
            _ = try? keychain.delete(.privateKeys.publicKey(key.publicKey))
            throw error
        }
    }

    private func temporaryKey(in keychain: Keychain, options: KeyOptions) throws -> PrivateKey {
        do {
            return try keychain.createUnstoredKey(type: type, options: options)
        } catch let error as KeychainError where error.code == .unsupported {
            throw Failure(
                errSecUnimplemented, "this token key cannot be temporary: \(error.reason)",
                nextStep: "make it permanent, and delete it when you are done")
        }
    }
}

extension GivenAttributes {
    /// The key that `data` holds. Without a class, data of an asymmetric type is tried as either half.
    func key(from data: Data) throws -> any SecurityItem {
        if keyClass == .symmetric || keyFamily == .symmetric || (keyClass == nil && keyFamily == nil) {
            var key = try SecretKey(rawRepresentation: data)
            // Apple's default, under which a second key with the same tag is a duplicate.
            key.attributes.applicationLabel = Data()
            return key
        }
        // DER starts with a sequence's tag, and no point on a curve does.
        let family = keyFamily ?? (data.first == 0x30 ? .rsa : .ellipticCurve)
        if keyClass == nil, let key = try? PublicKey(rawRepresentation: data, family: family) { return key }
        return try blamingInput { () throws -> any SecurityItem in
            if keyClass == .public { return try PublicKey(rawRepresentation: data, family: family) }
            return try PrivateKey(rawRepresentation: data, family: family)
        }
    }
}

extension Arguments {
    /// Programs often make a key from the dictionary that they also search with.
    fileprivate mutating func dropKeychainEntries() throws {
        _ = try SecurityClass(taking: &self, implied: .key)
        _ = try ResultShape(taking: &self)
    }
}

extension PrivateKey {
    fileprivate func requiringNoGuards() throws -> PrivateKey {
        guard !attributes.accessControl.constraints.isEmpty else { return self }
        throw Failure(
            errSecUnimplemented, "a key that is only in memory cannot be guarded",
            nextStep: "give the access control when the key is stored")
    }
}
