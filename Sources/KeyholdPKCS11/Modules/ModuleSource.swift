import KeyholdBase

/// Which library to load, and how to start it.
package struct ModuleSource: Hashable, Sendable {
    package let path: String
    let initializationText: String?
    /// Set for a SoftHSM token directory of our own, which gets a copy of the library to itself.
    let privateToken: PrivateSoftHSM?

    init(path: String, initializationText: String? = nil, privateToken: PrivateSoftHSM? = nil) {
        // A bare file name is left for the dynamic loader to find.
        self.path = path.contains("/") ? FileSystem.absolute(path) : path
        self.initializationText = initializationText
        self.privateToken = privateToken
    }

    var fileName: String { String(path.split(separator: "/").last ?? "") }

    var isLocalSoftHSM: Bool { privateToken != nil || fileName.hasPrefix("libsofthsm") }

    /// The module that `uri` names, or else all that are registered with p11-kit.
    static func candidates(for uri: TokenURI) throws -> [ModuleSource] {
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
