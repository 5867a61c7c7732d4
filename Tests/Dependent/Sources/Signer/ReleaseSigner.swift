import Foundation
import Keyhold

public struct ReleaseSigner {
    public let key: PrivateKey

    public init(keychain: Keychain) throws {
        key = try keychain.first(.privateKeys.named("release")) ?? keychain.createKey(named: "release")
    }

    public func signature(for release: Data) throws -> Data { try key.sign(release) }
}
