import Foundation
import Keyhold
import Testing

let message = Data("pay 40 crowns to the orchard".utf8)

/// Expects `body` to throw an error with this code, whose reason holds `cause`.
@discardableResult func expectFailure<Result>(
    _ code: KeychainError.Code, _ cause: String = "", sourceLocation: SourceLocation = #_sourceLocation,
    _ body: () throws -> Result
) -> KeychainError? {
    let error = #expect(throws: KeychainError.self, sourceLocation: sourceLocation) { _ = try body() }
    check(error, code, cause, sourceLocation)
    return error
}

func expectAsyncFailure<Result>(
    _ code: KeychainError.Code, sourceLocation: SourceLocation = #_sourceLocation, _ body: () async throws -> Result
) async {
    let error = await #expect(throws: KeychainError.self, sourceLocation: sourceLocation) { _ = try await body() }
    check(error, code, "", sourceLocation)
}

private func check(_ error: KeychainError?, _ code: KeychainError.Code, _ cause: String, _ location: SourceLocation) {
    guard let error else { return }
    #expect(error.code == code, "\(error)", sourceLocation: location)
    #expect(cause.isEmpty || error.reason.contains(cause), "\(error)", sourceLocation: location)
    #expect(!error.nextStep.isEmpty, sourceLocation: location)
}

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
