internal import COpenSSL
import KeyholdBase

// Keys as separate numbers, which is how SSH and JOSE write them.
extension KeyMaterial {
    /// Both without leading zeros.
    package func rsaPublicNumbers() throws -> (modulus: Bytes, exponent: Bytes) {
        func read(_ name: String) throws -> Bytes {
            Bytes(Bytes(copying: try Self.number(name, of: handle, width: type.byteCount)).drop { $0 == 0 })
        }
        return (try read(OSSL_PKEY_PARAM_RSA_N), try read(OSSL_PKEY_PARAM_RSA_E))
    }

    /// The private exponent, the two primes, their exponents and the coefficient, without leading zeros.
    package func rsaPrivateNumbers() throws -> [Secret] {
        try [OSSL_PKEY_PARAM_RSA_D, "rsa-factor1", "rsa-factor2", "rsa-exponent1", "rsa-exponent2", "rsa-coefficient1"]
            .map { name in
                let padded = try Self.number(name, of: handle, width: type.byteCount)
                return padded.slice(padded.withUnsafeBytes { $0.prefix { $0 == 0 }.count }..<padded.count)
            }
    }

    /// The private key of this public key. The caller follows this with ``checkPair()``.
    func completed(privateExponent: Secret, primes: (Secret, Secret)) throws -> KeyMaterial {
        let damaged = KeychainError(
            .invalidInput, "the numbers of the RSA key do not fit together", nextStep: "export the key again")
        let width = type.byteCount
        guard [privateExponent, primes.0, primes.1].allSatisfy({ $0.count <= width + 1 }) else { throw damaged }
        let context = try OpenSSL.require(BN_CTX_secure_new(), to: "read an RSA key")
        defer {
            BN_CTX_free(context)
            ERR_clear_error()
        }
        func computed(
            _ left: Secret, _ right: Secret, by compute: (OpaquePointer, OpaquePointer, OpaquePointer) -> Bool
        ) throws -> Secret {
            let numbers = try [Secret(""), left, right].map { try BigNumber($0) }
            defer { withExtendedLifetime(numbers) {} }
            guard compute(numbers[0].handle, numbers[1].handle, numbers[2].handle),
                let bytes = BigNumber.bytes(of: numbers[0].handle, width: width)
            else { throw damaged }
            return bytes
        }
        let exponents = try [primes.0, primes.1].map {
            try computed(privateExponent, $0) { BN_sub_word($2, 1) == 1 && BN_nnmod($0, $1, $2, context) == 1 }
        }
        let coefficient = try computed(primes.1, primes.0) { BN_mod_inverse($0, $1, $2, context) != nil }
        let (modulus, exponent) = try rsaPublicNumbers()
        // Swift cannot import the macros for the numbered names.
        let parameters = Parameters(numbers: [
            OSSL_PKEY_PARAM_RSA_N: Secret(modulus), OSSL_PKEY_PARAM_RSA_E: Secret(exponent),
            OSSL_PKEY_PARAM_RSA_D: privateExponent, "rsa-factor1": primes.0,
            "rsa-factor2": primes.1, "rsa-exponent1": exponents[0],
            "rsa-exponent2": exponents[1], "rsa-coefficient1": coefficient,
        ])
        guard let handle = try Self.assemble(.rsa, from: parameters) else { throw damaged }
        return try KeyMaterial(owning: handle)
    }

    /// The private key of this public key on a curve, from its scalar or seed.
    func completed(scalar: Secret) throws -> KeyMaterial {
        let padded = scalar.leftPadded(to: type.byteCount)
        let bytes = type.family == .ellipticCurve ? Secret(joining: [Secret(publicBytes), padded]) : scalar
        guard padded.count == type.byteCount, case let key = try Self.privateKey(bytes, family: type.family),
            key.publicBytes == publicBytes
        else {
            throw KeychainError(
                .invalidInput, "the private key does not match its public key", nextStep: "export the key again")
        }
        return key
    }
}
