internal import CLinux
import Glibc
import Synchronization

/// The one place that changes the environment, through which modules and libpq are configured.
///
/// `setenv` may free the table under another thread's `getenv`, so this swaps in a whole new table, and keeps each for
/// reuse instead of freeing it.
package enum ModuleEnvironment {
    private static let tables: Mutex<EnvironmentTables> = Mutex(EnvironmentTables())

    /// Sets variables for the rest of the process's life.
    package static func set(_ variables: [String: String]) { tables.withLock { $0.install(variables) } }

    /// Sets variables for the length of one call.
    package static func setting<Result>(_ variables: [String: String], _ body: () throws -> Result) rethrows -> Result {
        try tables.withLock { tables in
            let previous = keyhold_environment()
            tables.install(variables)
            defer { keyhold_replace_environment(previous) }
            return try body()
        }
    }

    /// Runs `body` while the environment is the process's own.
    package static func unchanged<Result>(_ body: () throws -> Result) rethrows -> Result {
        try tables.withLock { _ in try body() }
    }
}

private struct EnvironmentTables: @unchecked Sendable {
    private typealias Entry = UnsafeMutablePointer<CChar>?

    private var assignments: [String: UnsafeMutablePointer<CChar>] = [:]
    private var tables: [[Entry]: UnsafeMutablePointer<Entry>] = [:]

    mutating func install(_ variables: [String: String]) {
        var entries = ProcessEnvironment.entries(omitting: Array(variables.keys))
        for (name, value) in variables {
            let assignment = "\(name)=\(value)"
            if assignments[assignment] == nil { assignments[assignment] = strdup(assignment) }
            entries.append(assignments[assignment])
        }
        entries.append(nil)
        if tables[entries] == nil {
            tables[entries] = .allocate(capacity: entries.count)
            tables[entries]?.initialize(from: entries, count: entries.count)
        }
        keyhold_replace_environment(tables[entries])
    }
}
