import KeyholdTesting
import Testing

/// Runs each test twice from one source: on a keychain that it opens, and then on one that a daemon holds.
package struct DaemonTrait: SuiteTrait, TestTrait, TestScoping {
    package var isRecursive: Bool { true }

    package func provideScope(for test: Test, testCase: Test.Case?, performing body: @Sendable () async throws -> Void)
        async throws
    {
        try await body()
        guard !test.traits.contains(where: { $0 is DirectOnlyTrait }) else { return }
        try await TestKeychain.$alwaysUsesDaemon.withValue(true, operation: body)
    }
}

/// Marks a test of something that no daemon does.
package struct DirectOnlyTrait: TestTrait {
    package let comments: [Comment]
}

extension Trait where Self == DaemonTrait {
    package static var alsoThroughDaemon: DaemonTrait { DaemonTrait() }
}

extension Trait where Self == DirectOnlyTrait {
    package static func directOnly(because reason: Comment) -> DirectOnlyTrait { DirectOnlyTrait(comments: [reason]) }
}
