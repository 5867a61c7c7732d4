internal import COpenSSL
import FoundationEssentials
import KeyholdBase

/// An asymmetric key in OpenSSL: a public key, or a whole pair.
package final class KeyMaterial: @unchecked Sendable {
    /// Never changed after creation, and OpenSSL allows concurrent use of such a key.
    let handle: OpaquePointer
    let family: any KeyFamily
    package let type: KeyType
    /// The public key as Apple exports it: X9.63, PKCS#1, or the 32 bytes of a Curve25519 key.
    package let publicBytes: Bytes
    /// Worked out once, since each signature on a token looks its key's handle up by it.
    private let publicHash: Int

    /// Takes over `handle`, and frees it if the key is of a kind that Keyhold does not hold.
    init(owning handle: OpaquePointer) throws {
        do {
            guard let found = keyFamilies.first(where: { EVP_PKEY_is_a(handle, $0.name.description) == 1 }) else {
                throw Self.unsupported(EVP_PKEY_get0_type_name(handle).map { String(cString: $0) } ?? "unknown")
            }
            family = found
            type = try found.type(of: handle)
            publicBytes = try found.publicBytes(of: handle, type: type)
        } catch {
            EVP_PKEY_free(handle)
            ERR_clear_error()
            throw error
        }
        self.handle = handle
        var hasher = Hasher()
        publicBytes.withUnsafeBytes { hasher.combine(bytes: $0) }
        publicHash = hasher.finalize()
    }

    deinit { EVP_PKEY_free(handle) }

    package static func generate(_ type: KeyType) throws -> KeyMaterial {
        try type.requireGenerable()
        let family = try type.family.implementation
        return try withContext(for: type.family) { context in
            var handle: OpaquePointer?
            let isReady = EVP_PKEY_keygen_init(context) > 0 && family.configure(generator: context, for: type)
            if isReady { EVP_PKEY_generate(context, &handle) }
            return try KeyMaterial(owning: OpenSSL.require(handle, to: "generate a key"))
        }
    }

    package static func publicKey(_ bytes: Bytes, family: KeyType.Family) throws -> KeyMaterial {
        try family.implementation.publicKey(bytes)
    }

    /// A caller that does not trust the bytes follows this with ``checkPair()``.
    package static func privateKey(_ bytes: Secret, family: KeyType.Family) throws -> KeyMaterial {
        try family.implementation.privateKey(bytes)
    }

    /// Runs a `d2i_…` function. `nil` if `der` is not what that function reads.
    static func decoded(_ der: some ContiguousBytes, by decode: OpenSSL.Decoder<OpaquePointer>) throws -> KeyMaterial? {
        try OpenSSL.decoded(der, free: EVP_PKEY_free, by: decode).map(KeyMaterial.init(owning:))
    }

    static func assemble(_ family: KeyType.Family, from parameters: Parameters) throws -> OpaquePointer? {
        try withContext(for: family) { context in
            try OpenSSL.require(EVP_PKEY_fromdata_init(context), to: "make a key")
            var handle: OpaquePointer?
            _ = try parameters.withList { EVP_PKEY_fromdata(context, &handle, OSSL_KEYMGMT_SELECT_ALL, $0) }
            return handle
        }
    }

    package func privateBytes() throws -> Secret { try family.privateBytes(of: self) }

    /// The public half alone, so that holding it does not keep the private half in memory.
    package func publicHalf() throws -> KeyMaterial { try family.publicKey(publicBytes) }

    /// The private key of this public key on a curve, whose bare form is `prefix` and then the scalar or seed.
    func completed(scalar: Secret, after prefix: Bytes = []) throws -> KeyMaterial {
        let bytes = Secret(joining: [Secret(prefix), scalar])
        if scalar.count <= type.byteCount, case let key = try family.privateKey(bytes), key == self { return key }
        throw Self.damaged("the private key does not match its public key")
    }

    /// Proves that the private half belongs to the public half.
    package func checkPair() throws {
        guard try withContext({ EVP_PKEY_check($0) }) != 1 else { return }
        throw KeychainError(
            .invalidInput, "the private key is out of range or does not match its public key",
            nextStep: "export the key again from where it came from")
    }

    func withContext<Result>(_ body: (OpaquePointer) throws -> Result) throws -> Result {
        try OpenSSL.using(EVP_PKEY_CTX_new_from_pkey(nil, handle, nil), free: EVP_PKEY_CTX_free, to: "use a key", body)
    }

    private static func withContext<Result>(for family: KeyType.Family, _ body: (OpaquePointer) throws -> Result) throws
        -> Result
    {
        _ = OpenSSL.isStarted
        let context = EVP_PKEY_CTX_new_from_name(nil, family.description, nil)
        return try OpenSSL.using(context, free: EVP_PKEY_CTX_free, to: "make a key", body)
    }

    func number(_ name: String) throws -> Secret { try Self.number(name, of: handle, width: type.byteCount) }

    static func number(_ name: String, of handle: OpaquePointer, width: Int) throws -> Secret {
        var number: OpaquePointer?
        EVP_PKEY_get_bn_param(handle, name, &number)
        defer { BN_clear_free(number) }
        guard number != nil, let bytes = BigNumber.bytes(of: number, width: width) else {
            ERR_clear_error()
            throw damaged("a number in the key is missing or out of range")
        }
        return bytes
    }

    static func damaged(_ reason: String) -> KeychainError {
        KeychainError(.invalidInput, reason, nextStep: "export the key again")
    }

    static func unsupported(_ kind: String) -> KeychainError {
        KeychainError(
            .unsupported, "\(kind) keys are not supported",
            nextStep: kind == "RSA-PSS"
                ? "if it need not be kept to PSS, convert it with `openssl rsa -in FILE -traditional -outform der -out NEW`"
                : "no command converts a key to another type, so keep this one, and use P-256, P-384, P-521, RSA of 1024 to 8192 bits, Ed25519 or X25519"
        )
    }
}

extension KeyMaterial: Hashable {
    /// Whether both have the same public half.
    package static func == (left: KeyMaterial, right: KeyMaterial) -> Bool {
        left === right || (left.type == right.type && left.publicBytes == right.publicBytes)
    }

    package func hash(into hasher: inout Hasher) { hasher.combine(publicHash) }
}
