import Keyhold

/// Where a session bus listens.
package struct BusAddress: Sendable {
    package let text: String

    /// The bus at a Unix socket.
    package init(path: String) {
        let escaped = path.utf8.map {
            let letter = Character(Unicode.Scalar($0))
            return letter.isASCII && (letter.isLetter || letter.isNumber || "-_/.".contains(letter))
                ? String(letter) : "%\([$0].hex)"
        }
        text = "unix:path=\(escaped.joined())"
    }

    private init(text: String) { self.text = text }

    /// The bus of this process's session, without the `guid`, which only some spellings of an address have.
    package static func ofSession() throws -> BusAddress {
        guard let named = ProcessEnvironment["DBUS_SESSION_BUS_ADDRESS"] else {
            if let runtime = try ProcessEnvironment.path("XDG_RUNTIME_DIR"), FileSystem.exists("\(runtime)/bus") {
                return BusAddress(path: "\(runtime)/bus")
            }
            throw KeychainError(
                .daemonUnavailable, "there is no session bus, since DBUS_SESSION_BUS_ADDRESS is not set",
                nextStep: "start one with `dbus-run-session -- $SHELL`, and run this there")
        }
        // Secrets cross the bus unencrypted, so it must not be one on the network.
        let local = named.split(separator: ";").filter { $0.hasPrefix("unix:") }.map { address in
            "unix:"
                + address.dropFirst(5).split(separator: ",").filter { !$0.hasPrefix("guid=") }.joined(separator: ",")
        }
        guard !local.isEmpty else {
            throw KeychainError(
                .unsupported, "DBUS_SESSION_BUS_ADDRESS is \(named.quoted), which is not a Unix socket",
                nextStep: "start a bus with `dbus-run-session -- $SHELL`, and run this there")
        }
        return BusAddress(text: local.joined(separator: ";"))
    }
}
