internal import CPKCS11
import KeyholdBase
import KeyholdCrypto

extension TokenSession {
    /// Room for the output of the largest key that Keyhold takes, which saves asking the token for the length.
    private static let outputCapacity: Int = 1024

    /// `authenticate` runs between the start of the operation and its one step, where a PIN for each use belongs.
    func sign(_ input: Bytes, with key: CK_OBJECT_HANDLE, _ mechanism: Mechanism, authenticate: () throws -> Void = {})
        throws -> Bytes
    {
        activeMechanism = mechanism
        try call("C_SignInit") { $0.pointee.C_SignInit?(handle, mechanism.pointer, key) }
        try authenticate()
        // On the stack, since an allocation this large takes malloc's slow path.
        return try withUnsafeTemporaryAllocation(of: UInt8.self, capacity: Self.outputCapacity) { output in
            var count = CK_ULONG(Self.outputCapacity)
            try input.withPointerAndCount { start, length in
                try call("C_Sign") {
                    $0.pointee.C_Sign?(
                        handle, UnsafeMutablePointer(mutating: start), CK_ULONG(length), output.baseAddress, &count)
                }
            }
            return Bytes(UnsafeBufferPointer(start: output.baseAddress, count: min(Int(clamping: count), output.count)))
        }
    }

    func startDecrypting(with key: CK_OBJECT_HANDLE, _ mechanism: Mechanism) throws {
        activeMechanism = mechanism
        try call("C_DecryptInit") { $0.pointee.C_DecryptInit?(handle, mechanism.pointer, key) }
    }

    func finishDecrypting(_ ciphertext: Bytes) throws -> Secret {
        var input = ciphertext
        return try Secret(capacity: Self.outputCapacity) { output in
            var count = CK_ULONG(Self.outputCapacity)
            try call("C_Decrypt") { $0.pointee.C_Decrypt?(handle, &input, CK_ULONG(ciphertext.count), output, &count) }
            return Int(clamping: count)
        }
    }

    /// Raw ECDH. The secret passes through an object, which some tokens would keep for ever if it were not destroyed.
    func sharedSecret(of key: CK_OBJECT_HANDLE, with peer: KeyMaterial) throws -> Secret {
        let width = peer.type.byteCount
        let template = Template().with(CKA_CLASS, number: CKO_SECRET_KEY).with(CKA_KEY_TYPE, number: CKK_GENERIC_SECRET)
            .with(CKA_TOKEN, false).with(CKA_SENSITIVE, false).with(CKA_EXTRACTABLE, true).with(
                CKA_VALUE_LEN, number: CK_ULONG(width))
        var derived = CK_OBJECT_HANDLE()
        try peer.publicBytes.withPointerAndCount { point, length in
            let parameters = CK_ECDH1_DERIVE_PARAMS(
                kdf: CKD_NULL, ulSharedDataLen: 0, pSharedData: nil, ulPublicDataLen: CK_ULONG(length),
                pPublicData: UnsafeMutablePointer(mutating: point))
            try withExtendedLifetime(Mechanism(CKM_ECDH1_DERIVE, parameters)) { mechanism in
                try template.withAttributes { attributes, count in
                    try call("C_DeriveKey") {
                        $0.pointee.C_DeriveKey?(handle, mechanism.pointer, key, attributes, count, &derived)
                    }
                }
            }
        }
        defer { discard(derived) }
        guard let secret = try secret(CKA_VALUE, of: derived), (1...width).contains(secret.count) else {
            throw KeychainError(
                .unsupported, "the token does not reveal ECDH secrets", nextStep: "use an RSA key or an exportable key",
                tokenStatus: CKR_ATTRIBUTE_SENSITIVE)
        }
        return secret.leftPadded(to: width)
    }
}
