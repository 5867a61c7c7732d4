import Keyhold

extension Option {
    fileprivate static let replacingAgent: Option = Option(
        "ssh", help: "Set SSH_AUTH_SOCK to the daemon's SSH agent even if it names another")
}

extension Command {
    static let env: Command = Command(
        name: "env", summary: "Print the variables that lead other programs to the daemon, for a shell to evaluate",
        options: [.replacingAgent], example: #"eval "$(keyhold env)""#
    ) { invocation in
        let daemon = try DaemonChoice(invocation).running()
        let named = try invocation.has(.home) ? nil : DaemonAddress.named()
        // A shell's profile runs before any daemon does, so it is told where one will be.
        let expected = try named ?? DaemonAddress(personalTo: Home(invocation[.home]))
        let socket = daemon?.socket ?? expected.path
        let sshSocket = try daemon.map { try $0.status().sshSocket } ?? expected.sshPath
        let module = InstalledModule.path
        guard !invocation.has(.json) else {
            return try invocation.report.details([
                "module": JSON(module), "socket": JSON(socket), "sshSocket": JSON(sshSocket),
            ])
        }
        if module == nil { Report.note("\(InstalledModule.fileName) is not installed with this program") }
        // A forwarded agent, or the desktop's, has keys that the user would lose the use of.
        let hasOtherAgent = ProcessEnvironment["SSH_AUTH_SOCK"].map { !$0.isEmpty && $0 != sshSocket } ?? false
        let variables = [
            ("KEYHOLD_PKCS11_MODULE", module),
            ("SSH_AUTH_SOCK", hasOtherAgent && !invocation.has(.replacingAgent) ? nil : sshSocket),
            // Only where it is needed, since `keyhold unlock` starts no daemon while it is set.
            ("KEYHOLD_DAEMON", named != nil || invocation.has(.home) ? socket : nil),
        ]
        try Report.print(variables.compactMap { name, value in value.map { "export \(name)=\(quote($0))\n" } }.joined())
    }

    /// For sh and for fish, in which a backslash is special even between single quotes.
    private static func quote(_ text: String) -> String {
        "'" + text.unicodeScalars.map { $0 == "'" || $0 == "\\" ? "'\\\($0)'" : String($0) }.joined() + "'"
    }
}
