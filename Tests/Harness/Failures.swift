import KeyholdBase
import Testing

/// The error that `body` throws, or `nil` if it succeeds.
package func failure<Value>(of body: () throws -> Value) -> KeychainError? {
    do {
        _ = try body()
        return nil
    } catch {
        return error as? KeychainError ?? KeychainError(.systemFailure, "\(error)", nextStep: "")
    }
}

/// The same for a body that is awaited.
package func asyncFailure<Value>(of body: () async throws -> Value) async -> KeychainError? {
    do {
        _ = try await body()
        return nil
    } catch {
        return error as? KeychainError ?? KeychainError(.systemFailure, "\(error)", nextStep: "")
    }
}

/// Expects `body` to throw an error with this code, whose reason holds `cause`.
@discardableResult package func expectFailure<Result>(
    _ code: KeychainError.Code, _ cause: String = "", sourceLocation: SourceLocation = #_sourceLocation,
    _ body: () throws -> Result
) -> KeychainError? {
    let error = #expect(throws: KeychainError.self, sourceLocation: sourceLocation) { _ = try body() }
    check(error, code, cause, sourceLocation)
    return error
}

package func expectAsyncFailure<Result>(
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
