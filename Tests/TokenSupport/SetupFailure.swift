/// A program or a module that a test needs is missing or did not work.
package struct SetupFailure: Error, CustomStringConvertible {
    package let description: String

    init(_ description: String) { self.description = description }
}
