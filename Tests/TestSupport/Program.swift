import Foundation
import KeyholdBase

/// Another program, run to its end with no terminal and none of the user's `KEYHOLD_` variables.
package struct Program: Sendable {
    package let status: Int32
    package let output: Data
    package let errors: String

    package struct Failure: Error, CustomStringConvertible {
        package let description: String
    }

    /// Where the tests are, and the programs and modules that were built with them.
    package static let buildDirectory: String = FileSystem.parent(of: FileSystem.absolute("/proc/self/exe"))
    package static let keyhold: String = "\(buildDirectory)/keyhold"

    package var text: String { String(decoding: output, as: UTF8.self) }

    /// Runs it and keeps whatever status it gives.
    package init(
        _ arguments: [String], input: Data = Data(), environment: [String: String] = [:], directory: String? = nil
    ) throws {
        // Files, unlike pipes, need no reader while the program runs.
        let streams = try TemporaryDirectory()
        defer { streams.remove() }
        try input.write(to: URL(fileURLWithPath: "\(streams.path)/in"))
        var variables: [String: String?] = ["KEYHOLD_HOME": "\(streams.path)/no-home"]
        for name in ["KEYHOLD_PIN", "KEYHOLD_PIN_FILE", "KEYHOLD_TRUST_HOME", "CREDENTIALS_DIRECTORY"] {
            variables.updateValue(nil, forKey: name)
        }
        variables.merge(environment) { $1 }
        let script = #"s=$1; cd "$2" || exit 126; shift 2; exec setsid -w "$@" <"$s/in" >"$s/out" 2>"$s/err""#
        status = try ChildProcess(
            ["/bin/sh", "-c", script, "sh", streams.path, directory ?? streams.path] + arguments, environment: variables
        ).wait()
        output = try Data(contentsOf: URL(fileURLWithPath: "\(streams.path)/out"))
        errors = String(decoding: try Data(contentsOf: URL(fileURLWithPath: "\(streams.path)/err")), as: UTF8.self)
    }

    /// Runs it, and throws with its messages unless it succeeds. A missing program is a failure too.
    @discardableResult package static func run(
        _ arguments: [String], input: Data = Data(), environment: [String: String] = [:], directory: String? = nil
    ) throws -> Program {
        let program = try Program(arguments, input: input, environment: environment, directory: directory)
        guard program.status == 0 else {
            throw Failure(description: "\(arguments) exited with \(program.status): \(program.errors)")
        }
        return program
    }
}

/// The root of the checkout.
package let repositoryRoot: String = (0..<3).reduce(#filePath) { path, _ in FileSystem.parent(of: path) }
