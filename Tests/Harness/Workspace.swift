import Foundation
import Keyhold
import KeyholdTesting
import TestSupport
import Testing

/// A user's directory, with `keyhold` on the PATH and a home and a PIN in the environment.
///
/// A bash script or the program alone can be run in it, in three ways. `attempt` accepts any exit status. `transcript`
/// requires success. `run` requires success, and gives only the output. A copy shares the directory, and has settings
/// of its own.
package struct Workspace: Sendable {
    package static let pin: String = "plum orchard forty-one"

    package let directory: TemporaryDirectory
    package var environment: [String: String]
    /// A command that each program is run through.
    package var launcher: [String] = []
    /// What every script starts with.
    package var prelude: String = ""
    private var test: TestKeychain?

    /// A workspace whose home has no keychain yet.
    package init(environment: [String: String], pin: String) throws {
        directory = try TemporaryDirectory()
        let own = [
            "PATH": "\(Program.buildDirectory):/usr/bin:/bin:/usr/sbin:/sbin",
            "KEYHOLD_HOME": "\(directory.path)/home", "KEYHOLD_PIN": pin,
        ]
        self.environment = environment.merging(own) { $1 }
    }

    /// A workspace on a keychain that the test has open too.
    package init(sharing test: TestKeychain) throws {
        try self.init(environment: [:], pin: "")
        environment.merge(test.environment) { $1 }
        self.test = test
    }

    package var path: String { directory.path }
    package var home: String { test?.home ?? path("home") }

    /// The keychain that was given to ``init(sharing:)``.
    package var keychain: Keychain { get throws { try #require(test).keychain } }

    package func path(_ name: String) -> String { "\(directory.path)/\(name)" }

    // MARK: Scripts

    /// Runs a bash script, with `arguments` as `$1` and so on, until its first failure.
    package func attempt(_ script: String, _ arguments: [String] = [], input: String = "") throws -> Program {
        try launch(["bash", "-euo", "pipefail", "-c", prelude + script, "bash"] + arguments, input: input)
    }

    package func transcript(_ script: String, _ arguments: String..., at place: SourceLocation = #_sourceLocation)
        throws -> Program
    {
        try succeeded(attempt(script, arguments), "\(script) \(arguments)", at: place)
    }

    @discardableResult package func run(
        _ script: String, _ arguments: String..., input: String = "", at place: SourceLocation = #_sourceLocation
    ) throws -> String {
        try succeeded(attempt(script, arguments, input: input), "\(script) \(arguments)", at: place).text
    }

    // MARK: The program alone

    /// Runs `keyhold` with no shell, and with further variables for this run alone.
    package func attempt(keyhold arguments: [String], input: String = "", environment added: [String: String] = [:])
        throws -> Program
    {
        try launch([Program.keyhold] + arguments, input: input, adding: added)
    }

    @discardableResult package func run(
        keyhold arguments: [String], input: String = "", at place: SourceLocation = #_sourceLocation
    ) throws -> String {
        try succeeded(attempt(keyhold: arguments, input: input), "\(arguments)", at: place).text
    }

    @discardableResult package func run(
        keyhold arguments: String..., input: String = "", at place: SourceLocation = #_sourceLocation
    ) throws -> String {
        try run(keyhold: arguments, input: input, at: place)
    }

    // MARK: Files

    package func read(_ name: String) throws -> Data { try Data(contentsOf: URL(fileURLWithPath: path(name))) }

    /// Writes into the file, so that a program that has it open sees the change.
    package func write(_ data: Data, to name: String) throws { try data.write(to: URL(fileURLWithPath: path(name))) }

    /// Makes a file that only its owner can read, and returns its name.
    @discardableResult package func write(_ text: String, to name: String) throws -> String {
        try FileSystem.replace(path(name), with: Secret(text))
        return name
    }

    private func launch(_ command: [String], input: String, adding added: [String: String] = [:]) throws -> Program {
        try Program(
            launcher + command, input: Data(input.utf8), environment: environment.merging(added) { $1 }, directory: path
        )
    }

    private func succeeded(_ program: Program, _ command: String, at place: SourceLocation) throws -> Program {
        try #require(program.status == 0, "\(command): \(program.errors)", sourceLocation: place)
        return program
    }
}
