// The shape of what the examples use from swift-nio-ssl, on which Keyhold does not depend.
import NIOCore

public enum SignatureAlgorithm: Sendable {
    case ecdsaSecp256R1Sha256
}

public protocol NIOSSLCustomPrivateKey: Sendable {
    var signatureAlgorithms: [SignatureAlgorithm] { get }
    func sign(channel: any Channel, algorithm: SignatureAlgorithm, data: ByteBuffer) -> EventLoopFuture<ByteBuffer>
    func decrypt(channel: any Channel, data: ByteBuffer) -> EventLoopFuture<ByteBuffer>
}

public struct NIOSSLPrivateKey {
    public init(customPrivateKey: some NIOSSLCustomPrivateKey & Hashable) {}
}

public enum NIOSSLPrivateKeySource {
    case privateKey(NIOSSLPrivateKey)
}

public struct NIOSSLCertificateSource {}

public struct TLSConfiguration {
    public static func makeServerConfiguration(
        certificateChain: [NIOSSLCertificateSource], privateKey: NIOSSLPrivateKeySource
    ) -> Self { Self() }
}
