import KeyholdPKCS11

/// The PKCS#11 module that was installed with this program.
package enum InstalledModule {
    package static let fileName: String = ModuleSource.ownFileName

    /// Beside the program in a build, in `lib` for the tarball, and under the architecture's name for Debian.
    package static var path: String? {
        let programs = FileSystem.parent(of: FileSystem.absolute("/proc/self/exe"))
        let libraries = FileSystem.absolute("\(programs)/../lib")
        let architectures = ((try? FileSystem.entries(of: libraries)) ?? []).filter { $0.hasSuffix("-linux-gnu") }
        let directories =
            [programs, "\(libraries)/pkcs11"] + architectures.sorted().map { "\(libraries)/\($0)/pkcs11" }
        return directories.map { "\($0)/\(fileName)" }.first { FileSystem.exists($0) }
    }
}
