import Foundation
import Keyhold
import Testing

let message = Data("pay 40 crowns to the orchard".utf8)

extension KeychainItem {
    func with(_ change: (inout Self) -> Void) -> Self {
        var item = self
        change(&item)
        return item
    }
}

extension PrivateKey {
    /// Throws unless the key makes a signature that `publicKey`, by default its own, accepts.
    func proveBySigning(for publicKey: PublicKey? = nil) throws {
        try (publicKey ?? self.publicKey).verify(sign(message), for: message)
    }
}

extension Data {
    init(text: String) { self.init(text.utf8) }

    var text: String { String(decoding: self, as: UTF8.self) }

    func flippingBit(at offset: Int) -> Data {
        var copy = Data(self)
        copy[offset] ^= 1
        return copy
    }
}

func algorithm(named name: String) throws -> KeyAlgorithm { try #require(KeyAlgorithm(name: name), "\(name)") }
