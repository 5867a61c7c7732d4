import KeyholdBase

/// Finds installed modules, whatever the processor's architecture.
package enum SystemLibrary {
    package static func path(of name: String, fromPackage package: String) throws -> String {
        let architectures = try FileSystem.entries(of: "/usr/lib").filter { $0.hasSuffix("-linux-gnu") }
        let directories = architectures.map { "/usr/lib/\($0)" } + ["/usr/lib", "/usr/lib64"]
        guard let path = directories.map({ "\($0)/\(name)" }).first(where: FileSystem.exists) else {
            throw SetupFailure("\(name) is missing; install \(package)")
        }
        return path
    }

    static func softHSM() throws -> String { try path(of: "softhsm/libsofthsm2.so", fromPackage: "softhsm2") }
}
