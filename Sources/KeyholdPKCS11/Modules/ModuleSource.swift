import KeyholdBase

/// Which library to load, and how to start it.
package struct ModuleSource: Hashable, Sendable {
    /// The module through which other programs reach the daemon.
    package static let ownFileName: String = "libkeyhold-pkcs11.so"

    /// The path as it was named. A link outlives an upgrade of the module, and the file that it leads to does not.
    package let path: String
    /// The library itself, with links resolved.
    let file: String
    package let fileName: String
    let initializationText: String?
    /// Set for a SoftHSM token directory of our own, which gets a copy of the library to itself.
    let privateToken: PrivateSoftHSM?

    init(path: String, initializationText: String? = nil, privateToken: PrivateSoftHSM? = nil) {
        // A bare file name is left for the dynamic loader to find.
        let isPath = path.contains("/")
        self.path = isPath ? Self.surviving(path.hasPrefix("/") ? path : "\(FileSystem.absolute("."))/\(path)") : path
        file = isPath ? FileSystem.absolute(self.path) : path
        fileName =
            file.utf8.lastIndex(of: UInt8(ascii: "/")).map { [file] in String(file[file.utf8.index(after: $0)...]) }
            ?? file
        self.initializationText = initializationText
        self.privateToken = privateToken
    }

    /// Version 1.0.0 wrote names such as `libykcs11.so.2.2.0` into the settings. Once an upgrade has removed that file,
    /// the name is shortened to the link that leads to its successor.
    private static func surviving(_ path: String) -> String {
        var name = path
        while !FileSystem.exists(name), let dot = name.lastIndex(of: "."), UInt(name[dot...].dropFirst()) != nil {
            name = String(name[..<dot])
        }
        return FileSystem.exists(name) ? name : path
    }

    /// One library under two names is one module.
    package static func == (left: ModuleSource, right: ModuleSource) -> Bool {
        (left.file, left.initializationText, left.privateToken) == (
            right.file, right.initializationText, right.privateToken
        )
    }

    package func hash(into hasher: inout Hasher) { hasher.combine(file) }

    var isLocalSoftHSM: Bool { privateToken != nil || fileName.hasPrefix("libsofthsm") }

    /// Its tokens are at the far end of a socket, which may lead to another machine.
    var isRemote: Bool { fileName.hasPrefix("p11-kit-client") }

    /// The module that `uri` names, or else all that are registered with p11-kit. Keyhold's own is never one of them.
    static func candidates(for uri: TokenURI) throws -> [ModuleSource] {
        let named = try sources(namedBy: uri)
        let others = named.filter { !$0.fileName.hasPrefix(ownFileName) }
        guard !others.isEmpty else { throw KeychainError.ownModule }
        return others
    }

    private static func sources(namedBy uri: TokenURI) throws -> [ModuleSource] {
        let text = uri[text: .initializationText]
        if let path = uri[text: .modulePath] { return [ModuleSource(path: path, initializationText: text)] }
        let name = uri[text: .moduleName]
        let found = RegisteredModule.all.filter { name == nil || $0.answers(to: name) }
        guard !found.isEmpty else {
            throw KeychainError(
                .moduleUnavailable,
                "no PKCS#11 module\(name.map { " named \($0.quoted)" } ?? "") is registered with p11-kit",
                nextStep: "install the token's module, or name its file with module-path in the URI")
        }
        return found.map { ModuleSource(path: $0.path, initializationText: text ?? $0.initializationText) }
    }
}

extension KeychainError {
    fileprivate static var ownModule: KeychainError {
        KeychainError(
            .moduleUnavailable, "\(ModuleSource.ownFileName) shows a keychain to other programs, and cannot hold one",
            nextStep: "name a token's own module, or set KEYHOLD_DAEMON to use that keychain")
    }
}
