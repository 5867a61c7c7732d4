internal import CPKCS11
import Glibc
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
        let found = registered.filter { name == nil || $0.answers(to: name) }
        guard !found.isEmpty else {
            throw KeychainError(
                .moduleUnavailable,
                "no PKCS#11 module\(name.map { " named \($0.quoted)" } ?? "") is registered with p11-kit",
                nextStep: "install the token's module, or name its file with module-path in the URI")
        }
        return found.map { ModuleSource(path: $0.path, initializationText: text ?? $0.initializationText) }
    }

    struct Registration {
        let name: String
        let path: String
        let initializationText: String?

        /// RFC 7512 means the library's base name, and p11-kit the name of its configuration file.
        func answers(to wanted: String?) -> Bool {
            let base = String(path.split(separator: "/").last?.split(separator: ".").first ?? "")
            return [name, base, String(base.trimmingPrefix("lib"))].contains(wanted)
        }
    }

    /// p11-kit only reads the configuration here. Its own wrappers would add a layer to every call.
    static let registered: [Registration] = {
        p11_kit_be_quiet()
        guard var cursor = p11_kit_modules_load(nil, Int32(P11_KIT_MODULE_UNMANAGED)) else { return [] }
        func take(_ text: UnsafeMutablePointer<CChar>?) -> String? {
            defer { free(text) }
            return text.map { String(cString: $0) }.flatMap { $0.isEmpty ? nil : $0 }
        }
        var found: [Registration] = []
        while let module = cursor.pointee {
            cursor += 1
            // The trust module holds the system's root certificates and no keys.
            guard take(p11_kit_config_option(module, "trust-policy")) != "yes",
                let name = take(p11_kit_module_get_name(module)), let path = take(p11_kit_module_get_filename(module))
            else { continue }
            let text = take(p11_kit_config_option(module, "x-init-reserved"))
            found.append(Registration(name: name, path: path, initializationText: text))
        }
        return found
    }()
}
