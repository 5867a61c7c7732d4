internal import CLinux
import Glibc

package enum ProcessEnvironment {
    /// The last part of the path that the program was started by.
    package static var programName: String {
        keyhold_arguments()?.pointee.flatMap { String(cString: $0).split(separator: "/").last }.map(String.init) ?? ""
    }

    /// The arguments after the program's name, each of them `nil` if it is not UTF-8.
    package static var arguments: [String?] {
        guard let table = keyhold_arguments() else { return [] }
        return sequence(first: table) { $0 + 1 }.prefix { $0.pointee != nil }.dropFirst()
            .map { $0.pointee.flatMap { String(validatingCString: $0) } }
    }

    /// A variable that names a file or a directory. Swift replaces bytes that are not UTF-8, which would name another.
    package static func path(_ name: String) throws -> String? {
        guard let value = getenv(name), String(validatingCString: value) == nil else { return self[name] }
        throw KeychainError(
            .invalidInput, "the variable \(name) is not UTF-8",
            nextStep: "rename what it names, or unset it if this command does not need it")
    }

    /// A variable's value. An empty one counts as unset, as it does for most programs.
    package static subscript(name: String) -> String? {
        getenv(name).map { String(cString: $0) }.flatMap { $0.isEmpty ? nil : $0 }
    }

    package static func secret(_ name: String) -> Secret? {
        guard let value = getenv(name), value.pointee != 0 else { return nil }
        return Secret(UnsafeRawBufferPointer(start: value, count: strlen(value)))
    }

    /// The `NAME=value` entries of the process, apart from those named, as C strings that the process owns.
    package static func entries(omitting names: [String]) -> [UnsafeMutablePointer<CChar>?] {
        var entries: [UnsafeMutablePointer<CChar>?] = []
        var cursor = keyhold_environment()
        while let position = cursor, let entry = position.pointee {
            if !names.contains(where: { strncmp(entry, "\($0)=", $0.utf8.count + 1) == 0 }) { entries.append(entry) }
            cursor = position + 1
        }
        return entries
    }
}
