import KeyholdBase

/// A temporary directory, removed when the last reference goes.
package final class ScratchDirectory: Sendable {
    package let path: String

    package init() throws { path = try FileSystem.makeTemporaryDirectory() }

    deinit { remove() }

    package func remove() { try? FileSystem.remove(path) }
}
