internal import COpenSSL
import FoundationEssentials
import KeyholdBase

/// Conventions of OpenSSL's C interface.
package enum OpenSSL {
    typealias Decoder<Object> = (UnsafeMutablePointer<UnsafePointer<UInt8>?>, Int) -> Object?

    /// Read this before loading a module that shares OpenSSL.
    ///
    /// OpenSSL's own exit handler frees tables that our threads, and SoftHSM's, may still be using.
    package static let outlivesExit: Bool = OPENSSL_init_crypto(UInt64(OPENSSL_INIT_NO_ATEXIT), nil) == 1

    /// Read this before the first use of OpenSSL, and before starting a module that shares it.
    package static let isStarted: Bool = {
        // OpenSSL picks its generator on first use. Asking now keeps SoftHSM from making bare RDRAND the choice.
        guard outlivesExit, RAND_get_rand_method() != nil else { return false }
        // The first look-up fills OpenSSL's table of names, which another thread must not meet half filled.
        EVP_MD_free(EVP_MD_fetch(nil, "SHA256", nil))
        return true
    }()

    /// The failure of a call that fails only when OpenSSL itself is broken or restricted.
    static func failure(_ action: String) -> KeychainError {
        let detail = ERR_reason_error_string(ERR_peek_last_error()).map { ": \(String(cString: $0))" } ?? ""
        ERR_clear_error()
        return KeychainError(
            .systemFailure, "OpenSSL cannot \(action)\(detail)", nextStep: "check OpenSSL's configuration and providers"
        )
    }

    static func require(_ status: Int32, to action: String) throws {
        guard status > 0 else { throw failure(action) }
    }

    static func require<Value>(_ value: Value?, to action: String) throws -> Value {
        guard let value else { throw failure(action) }
        return value
    }

    /// Lends a new object to `body`, and then frees it and empties OpenSSL's queue of errors.
    static func using<Result>(
        _ object: OpaquePointer?, free: (OpaquePointer?) -> Void, to action: String,
        _ body: (OpaquePointer) throws -> Result
    ) throws -> Result {
        defer {
            free(object)
            ERR_clear_error()
        }
        return try body(require(object, to: action))
    }

    /// Runs a function that writes exactly `count` secret bytes, and returns a status.
    static func secret(count: Int, to action: String, fill: (UnsafeMutablePointer<UInt8>) -> Int32) throws -> Secret {
        _ = isStarted
        return try Secret(capacity: count) { output in
            try require(fill(output), to: action)
            return count
        }
    }

    /// Runs an `i2d_…` function.
    static func encoded(by encode: (UnsafeMutablePointer<UnsafeMutablePointer<UInt8>?>) -> Int32) throws -> Secret {
        var output: UnsafeMutablePointer<UInt8>?
        let count = Int(encode(&output))
        guard count > 0, let output else { throw failure("encode DER") }
        defer { keyhold_clear_free(output, count) }
        return Secret(UnsafeRawBufferPointer(start: output, count: count))
    }

    /// Runs a `d2i_…` function. Line ends after the DER are allowed, since `echo` and editors add them.
    static func decoded<Object>(_ der: some ContiguousBytes, free: (Object?) -> Void, by decode: Decoder<Object>)
        -> Object?
    {
        _ = isStarted
        defer { ERR_clear_error() }
        return der.withPointerAndCount { start, count in
            var cursor: UnsafePointer<UInt8>? = start
            guard let object = decode(&cursor, count), let end = cursor else { return nil }
            let rest = UnsafeBufferPointer(start: end, count: count - (end - start))
            guard rest.allSatisfy({ $0 == 0x0A || $0 == 0x0D }) else {
                free(object)
                return nil
            }
            return object
        }
    }

    /// Collects what `write` puts in a memory BIO.
    static func written(to action: String, by write: (OpaquePointer) -> Bool) throws -> Secret {
        let bio = try require(BIO_new(BIO_s_secmem()), to: action)
        defer { BIO_free(bio) }
        guard write(bio) else { throw failure(action) }
        var start: UnsafeMutablePointer<CChar>?
        let count = keyhold_bio_contents(bio, &start)
        return Secret(UnsafeRawBufferPointer(start: start, count: count))
    }
}

/// Named parameters for a key or a key derivation.
struct Parameters {
    var texts: [String: String] = [:]
    var octets: [String: Secret] = [:]
    var numbers: [String: Secret] = [:]

    func withList<Result>(_ body: (UnsafeMutablePointer<OSSL_PARAM>) throws -> Result) throws -> Result {
        _ = OpenSSL.isStarted
        let action = "build parameters"
        let builder = try OpenSSL.require(OSSL_PARAM_BLD_new(), to: action)
        // The builder keeps pointers to the names and values until the list is made.
        var kept: [Secret] = []
        var bigNumbers: [BigNumber] = []
        defer {
            OSSL_PARAM_BLD_free(builder)
            withExtendedLifetime((kept, bigNumbers)) {}
        }
        func keep(_ bytes: Secret) -> UnsafePointer<CChar> {
            kept.append(bytes)
            return bytes.withPointer { UnsafeRawPointer($0).assumingMemoryBound(to: CChar.self) }
        }
        for (name, text) in texts {
            try OpenSSL.require(
                OSSL_PARAM_BLD_push_utf8_string(builder, keep(Secret(name)), keep(Secret(text)), 0), to: action)
        }
        for (name, bytes) in octets {
            try OpenSSL.require(
                OSSL_PARAM_BLD_push_octet_string(builder, keep(Secret(name)), keep(bytes), bytes.count), to: action)
        }
        for (name, bytes) in numbers {
            let number = try BigNumber(bytes)
            bigNumbers.append(number)
            try OpenSSL.require(OSSL_PARAM_BLD_push_BN(builder, keep(Secret(name)), number.handle), to: action)
        }
        let list = try OpenSSL.require(OSSL_PARAM_BLD_to_param(builder), to: action)
        defer {
            // Freeing does not wipe the list's copies of the values.
            var entry = list
            while entry.pointee.key != nil {
                OPENSSL_cleanse(entry.pointee.data, entry.pointee.data_size)
                entry += 1
            }
            OSSL_PARAM_free(list)
        }
        return try body(list)
    }
}

/// An unsigned number, wiped when it goes.
final class BigNumber {
    let handle: OpaquePointer

    init(_ bigEndian: some ContiguousBytes) throws {
        let handle = bigEndian.withPointerAndCount { BN_bin2bn($0, Int32(clamping: $1), nil) }
        self.handle = try OpenSSL.require(handle, to: "read a number")
    }

    deinit { BN_clear_free(handle) }

    /// The number at a fixed width, or `nil` if it is negative or does not fit.
    static func bytes(of handle: OpaquePointer?, width: Int) -> Secret? {
        guard BN_is_negative(handle) == 0 else { return nil }
        let bytes = Secret(capacity: width) { Int(BN_bn2binpad(handle, $0, Int32(width))) }
        return bytes.count == width ? bytes : nil
    }
}

package enum Randomness {
    package static func secret(count: Int) throws -> Secret {
        try OpenSSL.secret(count: count, to: "make random bytes") { RAND_bytes($0, Int32(clamping: count)) }
    }

    package static func bytes(count: Int) throws -> Bytes { Bytes(copying: try secret(count: count)) }
}
