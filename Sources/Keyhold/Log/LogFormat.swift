import Glibc
import Synchronization

/// Writes entries as lines. It remembers how it wrote callers and keys, since a user's name and a fingerprint each
/// cost more to find than a signature does.
package final class LogFormat: Sendable {
    /// Longer texts are cut, so that a caller cannot make a line of any size.
    private static let longestText: Int = 256
    private static let mostRemembered: Int = 1024
    private static let classNames: [RecordClass: String] = [
        .genericPassword: "password", .internetPassword: "internet-password", .certificate: "certificate",
        .privateKey: "key", .publicKey: "public-key", .secretKey: "secret-key",
    ]
    private static let entryNames: [AuthorityEntry.Kind: String] = [
        .issuance: "issued-certificate", .revocation: "revocation", .listNumber: "crl-number",
    ]
    /// Comments, descriptions and other free attributes are left out, since people keep secrets there.
    private static let names: [(String, Field)] = [
        ("group", .accessGroup), ("name", .name), ("service", .service), ("server", .server), ("path", .path),
        ("account", .account), ("label", .label), ("tag", .tag),
    ]

    private let callers: Mutex<[Peer: String]> = Mutex([:])
    private let keys: Mutex<[[Bytes]: String]> = Mutex([:])

    /// UTC in a fixed width, so that the order of the texts is that of the times.
    package static func time(seconds: Int, milliseconds: Int = 0) -> String {
        var (seconds, parts) = (seconds, tm())
        gmtime_r(&seconds, &parts)
        func padded(_ number: some BinaryInteger, _ width: Int = 2) -> String {
            let digits = String(number)
            return String(repeating: "0", count: max(width - digits.utf8.count, 0)) + digits
        }
        return "\(padded(parts.tm_year + 1900, 4))-\(padded(parts.tm_mon + 1))-\(padded(parts.tm_mday))"
            + "T\(padded(parts.tm_hour)):\(padded(parts.tm_min)):\(padded(parts.tm_sec)).\(padded(milliseconds, 3))Z"
    }

    func lines(_ entries: [LogEntry], outcome: String, by peer: Peer) -> Bytes {
        var now = timespec()
        clock_gettime(CLOCK_REALTIME, &now)
        let time = Self.time(seconds: now.tv_sec, milliseconds: now.tv_nsec / 1_000_000)
        let start = #"{"time":"\#(time)","caller":\#(Self.remembered(peer, in: callers, Self.describe))"#
        let end = Self.member("outcome", .text(outcome)) + "}\n"
        var lines = Bytes()
        for entry in entries {
            var line = start + Self.member("operation", .text(entry.operation))
            let item = entry.key.map(text) ?? entry.item.map { Self.describe($0).serialized }
            if let item { line += #","item":"# + item }
            if let former = entry.former.map(Self.describe)?.serialized, former != item {
                line += #","formerly":"# + former
            }
            for (name, value) in entry.details { line += Self.member(name, value) }
            lines += (line + end).utf8
        }
        return lines
    }

    private func text(of key: KeyRecord) -> String {
        Self.remembered([key.attributes.encoded, key.publicBytes ?? []], in: keys) { _ in Self.describe(key.fields) }
    }

    private static func member(_ name: String, _ value: JSON) -> String { ",\"\(name)\":\(value.serialized)" }

    private static func describe(_ peer: Peer) -> JSON {
        [
            "user": JSON(UnixAccounts.name(ofUser: peer.user)), "uid": .number(Int(peer.user)),
            "pid": .number(Int(peer.process)), "program": JSON(peer.program), "parent": JSON(peer.parentProgram),
        ]
    }

    private static func describe(_ fields: Fields) -> JSON {
        let entry = fields.entryKind.flatMap { Self.entryNames[$0] }
        var members: [(name: String, value: JSON)] = [
            ("class", JSON(entry ?? fields.recordClass.flatMap { Self.classNames[$0] }))
        ]
        for (name, field) in Self.names {
            guard let bytes = fields[field], !bytes.isEmpty else { continue }
            let text = String(decoding: bytes.prefix(Self.longestText), as: UTF8.self)
            members.append((name, .text(bytes.count > Self.longestText ? text + "…" : text)))
        }
        if let version = fields[integer: .version] { members.append(("version", .number(version))) }
        if let port = fields[integer: .port], port != 0 { members.append(("port", .number(port))) }
        if let serial = fields[.serialNumber], !serial.isEmpty {
            members.append(("serial", .text(serial.prefix(64).hex)))
        }
        if fields[flag: .publicKey], let fingerprint = try? PublicKey(KeyRecord(fields).publicKey()).fingerprint {
            members.append(("fingerprint", .text(fingerprint)))
        }
        return .object(members)
    }

    private static func remembered<Key: Sendable>(
        _ key: Key, in memory: borrowing Mutex<[Key: String]>, _ describe: (Key) -> JSON
    ) -> String {
        if let known = memory.withLock({ $0[key] }) { return known }
        let found = describe(key).serialized
        memory.withLock {
            if $0.count >= mostRemembered { $0.removeAll() }
            $0[key] = found
        }
        return found
    }
}
