internal import CLinux
import Glibc

package enum ProcessEnvironment {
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
