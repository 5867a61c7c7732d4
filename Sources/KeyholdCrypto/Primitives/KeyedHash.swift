internal import COpenSSL
import FoundationEssentials
import KeyholdBase

/// HMAC-SHA-256 under one key.
package final class KeyedHash: @unchecked Sendable {
    /// Keyed once and never changed: each use works on a copy, which is why threads can share it.
    private let template: OpaquePointer

    package init(key: Secret) throws {
        _ = OpenSSL.isStarted
        let algorithm = try OpenSSL.require(EVP_MAC_fetch(nil, "HMAC", nil), to: "start HMAC")
        defer { EVP_MAC_free(algorithm) }
        template = try OpenSSL.require(EVP_MAC_CTX_new(algorithm), to: "start HMAC")
        let status = try Parameters(texts: [OSSL_MAC_PARAM_DIGEST: "SHA256"]).withList { list in
            key.withPointer { EVP_MAC_init(template, $0, key.count, list) }
        }
        try OpenSSL.require(status, to: "start HMAC")
    }

    deinit { EVP_MAC_CTX_free(template) }

    package func key(from message: Bytes) throws -> Secret {
        let context = try OpenSSL.require(EVP_MAC_CTX_dup(template), to: "compute HMAC")
        defer { EVP_MAC_CTX_free(context) }
        try OpenSSL.require(EVP_MAC_update(context, message, message.count), to: "compute HMAC")
        var count = 0
        return try OpenSSL.secret(count: 32, to: "compute HMAC") { EVP_MAC_final(context, $0, &count, 32) }
    }

    package func hash(of message: Bytes) throws -> Bytes { Bytes(copying: try key(from: message)) }
}
