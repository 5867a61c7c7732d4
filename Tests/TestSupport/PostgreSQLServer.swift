import Foundation
import KeyholdBase

/// A temporary PostgreSQL cluster that listens only on a Unix socket in its own directory.
package final class PostgreSQLServer: Sendable {
    private let directory: TemporaryDirectory
    private let programs: String

    private static let sharedServer: Result<PostgreSQLServer, any Error> = Result {
        let server = try PostgreSQLServer()
        atexit { try? PostgreSQLServer.shared.stop() }
        return server
    }

    /// One server for all the tests that leave it running.
    package static var shared: PostgreSQLServer {
        get throws { try sharedServer.get() }
    }

    package init() throws {
        let versions = (try? FileSystem.entries(of: "/usr/lib/postgresql"))?.compactMap { Int($0) } ?? []
        programs =
            try versions.max().map { "/usr/lib/postgresql/\($0)/bin" }
            ?? Program.run(["pg_config", "--bindir"]).text.trimmed
        directory = try TemporaryDirectory()
        if geteuid() == 0 { try Program.run(["chown", "nobody", directory.path]) }
        try run("initdb", "--no-sync", "--username=keyhold", "--locale=C", "--encoding=UTF8", "-D", data)
        try "local all keyhold trust\nlocal all all scram-sha-256\n".write(
            toFile: "\(data)/pg_hba.conf", atomically: false, encoding: .utf8)
        try start()
    }

    deinit { try? stop() }

    package var socketDirectory: String { directory.path }

    package func start() throws {
        try run(
            "pg_ctl", "start", "--wait", "-D", data, "-l", "\(directory.path)/log", "-o",
            "-c listen_addresses= -c port=5432 -k \(directory.path)")
    }

    /// Stops it without a checkpoint, so that it starts again as after a crash.
    package func stop() throws { try run("pg_ctl", "stop", "--mode=immediate", "-D", data) }

    package func url(database: String, user: String = "keyhold", host: String? = nil) -> String {
        "postgresql://\(user)@/\(database)?port=5432&host=\(host ?? socketDirectory)"
    }

    /// Makes an empty database, and returns its name.
    package func makeDatabase() throws -> String {
        let name = "test_\(UInt64.random(in: 0 ... .max))"
        try query("CREATE DATABASE \(name)", at: url(database: "postgres"))
        return name
    }

    @discardableResult package func query(_ sql: String, at url: String) throws -> String {
        try Program.run(["\(programs)/psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-c", sql, url]).text.trimmed
    }

    package func dump(_ url: String) throws -> String { try Program.run(["\(programs)/pg_dump", url]).text }

    private var data: String { "\(directory.path)/data" }

    /// PostgreSQL refuses to run as root.
    private func run(_ program: String, _ arguments: String...) throws {
        let asOther = geteuid() == 0 ? ["setpriv", "--reuid=nobody", "--regid=65534", "--clear-groups"] : []
        try Program.run(asOther + ["\(programs)/\(program)"] + arguments, directory: directory.path)
    }
}

/// The back ends, for tests that must pass on each.
package enum StoreKind: CaseIterable, Sendable {
    case sqlite
    case postgreSQL

    /// What `Keychain.Setup.store` takes for a new, empty store.
    package func newStore() throws -> String {
        guard self == .postgreSQL else { return "sqlite" }
        let server = try PostgreSQLServer.shared
        return server.url(database: try server.makeDatabase())
    }
}
