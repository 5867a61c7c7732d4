import Glibc
import KeyholdBase

/// A module in p11-kit's configuration.
struct RegisteredModule {
    private typealias Handle = UnsafeMutableRawPointer
    private typealias Text = UnsafeMutablePointer<CChar>?

    /// `P11_KIT_MODULE_UNMANAGED`.
    private static let unmanaged: Int32 = 1

    let name: String
    let path: String
    let initializationText: String?

    /// RFC 7512 means the library's base name, and p11-kit the name of its configuration file.
    func answers(to wanted: String?) -> Bool {
        let base = String(path.split(separator: "/").last?.split(separator: ".").first ?? "")
        return [name, base, String(base.trimmingPrefix("lib"))].contains(wanted)
    }

    /// p11-kit only reads the configuration here. Its own wrappers would add a layer to every call.
    ///
    /// It is loaded at first use, since opening a keychain never needs it, and loading it takes longer than signing.
    static let all: [RegisteredModule] = {
        func take(_ text: Text) -> String? {
            defer { free(text) }
            return text.map { String(cString: $0) }.flatMap { $0.isEmpty ? nil : $0 }
        }
        guard let library = SharedLibrary("libp11-kit.so.0"),
            let beQuiet: @convention(c) () -> Void = try? library.function("p11_kit_be_quiet"),
            let load: @convention(c) (Text, Int32) -> UnsafePointer<Handle?>? = try? library.function(
                "p11_kit_modules_load"),
            let option: @convention(c) (Handle, UnsafePointer<CChar>) -> Text = try? library.function(
                "p11_kit_config_option"),
            let nameOf: @convention(c) (Handle) -> Text = try? library.function("p11_kit_module_get_name"),
            let pathOf: @convention(c) (Handle) -> Text = try? library.function("p11_kit_module_get_filename")
        else { return [] }
        beQuiet()
        guard var cursor = load(nil, unmanaged) else { return [] }
        var found: [RegisteredModule] = []
        while let module = cursor.pointee {
            cursor += 1
            // The trust module holds the system's root certificates and no keys.
            guard take(option(module, "trust-policy")) != "yes", let name = take(nameOf(module)),
                let path = take(pathOf(module))
            else { continue }
            let text = take(option(module, "x-init-reserved"))
            found.append(RegisteredModule(name: name, path: path, initializationText: text))
        }
        return found
    }()
}
