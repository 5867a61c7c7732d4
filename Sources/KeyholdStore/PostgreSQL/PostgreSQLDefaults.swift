import KeyholdBase

/// The connection parameters that Keyhold sets where neither the URL, a service file nor the environment does.
package enum PostgreSQLDefaults {
    /// A server that has vanished without a word is given up after 25 seconds, in place of the system's hours.
    private static let fixed: [(keyword: String, value: String)] = [
        ("fallback_application_name", "keyhold"), ("connect_timeout", "5"), ("keepalives_idle", "10"),
        ("keepalives_interval", "5"), ("keepalives_count", "3"), ("tcp_user_timeout", "25000"),
    ]

    /// What to give libpq, the URL last.
    package static func parameters(for url: String, isReadOnly: Bool) throws -> [(keyword: String, value: String)] {
        let given = try resolved(url)
        var parameters = fixed.filter { given[$0.keyword] == nil }
        // Whoever times the keepalives means them to decide, and this timeout would cut them short.
        if given.keys.contains(where: { $0.hasPrefix("keepalives_") }) {
            parameters.removeAll { $0.keyword == "tcp_user_timeout" }
        }
        if ProcessEnvironment["PGTARGETSESSIONATTRS"] == nil {
            let wanted = isReadOnly ? "primary" : "read-write"
            // This one has a default of libpq's own, and only the environment ranks between that and a service file.
            let chosen =
                try given["service"] == nil && ProcessEnvironment["PGSERVICE"] == nil
                ? nil
                : ModuleEnvironment.setting(["PGTARGETSESSIONATTRS": wanted]) {
                    try resolved(url)["target_session_attrs"] ?? nil
                }
            parameters.append(("target_session_attrs", chosen ?? wanted))
        }
        return parameters + [("dbname", url)]
    }

    /// libpq reads service files only on its way to a connection, which a mode that does not exist stops in time.
    private static func resolved(_ url: String) throws -> [String: String?] {
        let libpq = try LibPQ.shared
        let handle = libpq.connect([("dbname", url), ("sslmode", "do not connect")])
        defer { libpq.finish(handle) }
        var values = libpq.values(in: libpq.options(handle))
        // Before version 18, a connection does not keep the name of its service.
        values["service"] = libpq.values(in: libpq.parseOptions(url, nil))["service"]
        return values
    }
}
