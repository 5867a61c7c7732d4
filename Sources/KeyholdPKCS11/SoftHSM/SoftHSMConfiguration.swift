import Glibc
import KeyholdBase

/// Where SoftHSM is, and its configuration file.
enum SoftHSMConfiguration {
    static func text(tokenDirectory: String) -> String {
        """
        directories.tokendir = \(tokenDirectory)
        objectstore.backend = file
        log.level = ERROR
        slots.removable = false

        """
    }

    /// SoftHSM's parser has no quoting and a short line buffer, so it can name only plain paths.
    static func canName(_ path: String) -> Bool {
        path.utf8.count < 900 && !path.utf8.contains { $0 < 0x20 || "#=".utf8.contains($0) }
    }

    static func libraryPath() throws -> String {
        if let path = try ProcessEnvironment.path("KEYHOLD_SOFTHSM_MODULE") { return path }
        let usual = [
            "/usr/lib/softhsm", "/usr/lib64/pkcs11", "/usr/lib/pkcs11", "/usr/lib64/softhsm", "/usr/local/lib/softhsm",
        ]
        if let path = usual.lazy.map({ "\($0)/libsofthsm2.so" }).first(where: FileSystem.exists) { return path }
        if let module = RegisteredModule.all.first(where: { $0.answers(to: "softhsm2") }) { return module.path }
        throw KeychainError(
            .moduleUnavailable, "SoftHSM is not installed",
            nextStep:
                "install it (`apt-get install softhsm2`), or set KEYHOLD_SOFTHSM_MODULE to the path of libsofthsm2.so")
    }

    /// The token directory that the installed SoftHSM will use in this process, found as SoftHSM finds it.
    static func sharedTokenDirectory() -> String? {
        let personal = ProcessEnvironment["HOME"].map { "\($0)/.config/softhsm2/softhsm2.conf" }
        let files = [ProcessEnvironment["SOFTHSM2_CONF"], personal, "/etc/softhsm/softhsm2.conf", "/etc/softhsm2.conf"]
        guard let path = files.compactMap({ $0 }).first(where: { access($0, R_OK) == 0 }),
            let file = try? FileSystem.read(path, limit: 1 << 20)
        else { return nil }
        return tokenDirectory(in: file)
    }

    /// It goes byte by byte, as SoftHSM does, to which Unicode's other spaces and line ends are part of a path.
    static func tokenDirectory(in file: Bytes) -> String? {
        func isSpace(_ byte: UInt8) -> Bool { byte == 0x20 || (0x09...0x0D).contains(byte) }
        let settings = file.split { $0 == 0x0A || $0 == 0x0D }.map { line in
            line.prefix { $0 != UInt8(ascii: "#") }.split(separator: UInt8(ascii: "=")).map { part in
                String(decoding: part.drop(while: isSpace).reversed().drop(while: isSpace).reversed(), as: UTF8.self)
            }
        }
        return settings.last { $0.count >= 2 && $0[0] == "directories.tokendir" }?[1]
    }
}
