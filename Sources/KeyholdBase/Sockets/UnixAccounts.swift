import Glibc

/// The machine's users and groups. One that has no name goes by its number.
package enum UnixAccounts {
    package static func name(ofUser id: uid_t) -> String {
        entry(passwd(), by: { getpwuid_r(id, $0, $1, $2, $3) }) { String(cString: $0.pw_name) } ?? "\(id)"
    }

    package static func homeDirectory(ofUser id: uid_t) -> String? {
        entry(passwd(), by: { getpwuid_r(id, $0, $1, $2, $3) }) { String(cString: $0.pw_dir) }
    }

    package static func name(ofGroup id: gid_t) -> String {
        entry(Glibc.group(), by: { getgrgid_r(id, $0, $1, $2, $3) }) { String(cString: $0.gr_name) } ?? "\(id)"
    }

    package static func user(named name: String) -> uid_t? {
        entry(passwd(), by: { getpwnam_r(name, $0, $1, $2, $3) }) { $0.pw_uid } ?? uid_t(name)
    }

    package static func group(named name: String) -> gid_t? {
        entry(Glibc.group(), by: { getgrnam_r(name, $0, $1, $2, $3) }) { $0.gr_gid } ?? gid_t(name)
    }

    private static func entry<Entry, Value>(
        _ blank: Entry,
        by lookUp: (
            UnsafeMutablePointer<Entry>, UnsafeMutablePointer<CChar>, Int,
            UnsafeMutablePointer<UnsafeMutablePointer<Entry>?>
        ) -> Int32,
        read: (Entry) -> Value
    ) -> Value? {
        // A group's entry lists all its members, who may be thousands.
        let size = 1 << 20
        let texts = UnsafeMutablePointer<CChar>.allocate(capacity: size)
        defer { texts.deallocate() }
        var entry = blank
        var found: UnsafeMutablePointer<Entry>?
        return lookUp(&entry, texts, size, &found) == 0 && found != nil ? read(entry) : nil
    }
}
