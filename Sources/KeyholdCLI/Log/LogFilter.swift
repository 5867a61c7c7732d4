import FoundationEssentials
import Glibc
import Keyhold

extension Option {
    static let signedFile: Option = Option(
        "file", "FILE", help: "Only the signatures of this file, git object, JWT or certificate")
    fileprivate static let loggedKey: Option = Option(
        "key", "NAME", letter: "k", help: "Only this key: a name, NAME@VERSION, or a fingerprint")
    fileprivate static let caller: Option = Option("caller", "USER", help: "Only this Unix user, by name or number")
    fileprivate static let program: Option = Option(
        "program", "NAME", help: "Only callers that had this name, or were started by one that had")
    fileprivate static let since: Option = Option(
        "since", "TIME", help: "Only from then on: 2026-03-01, 2026-03-01T14:30 in UTC, or an age such as 2h")
    fileprivate static let until: Option = Option(
        "until", "TIME", help: "Only up to the end of that day, minute or second, or up to that age")
    fileprivate static let loggedNamespace: Option = Option(
        "namespace", "N", letter: "n", help: "With --file, the namespace of SSH signatures, besides file and git")
}

/// The entries that a command line asks for.
struct LogFilter {
    static let options: [Option] = [.loggedKey, .caller, .program, .since, .until, .signedFile, .loggedNamespace]

    private var conditions: [(JSON) -> Bool] = []
    private var file: SignedFile?

    init(_ invocation: Invocation) throws {
        if let key = invocation[.loggedKey] {
            conditions.append { [$0["item"], $0["formerly"]].contains { Self.names(ofKey: $0).contains(key) } }
        }
        if let group = invocation[.group] {
            conditions.append { [$0["item"], $0["formerly"]].contains { $0["group"].string == group } }
        }
        if let user = invocation[.caller] {
            conditions.append { $0["caller"]["user"].string == user || $0["caller"]["uid"].serialized == user }
        }
        // The kernel keeps only the first 15 bytes of a program's name.
        if let program = invocation[.program].map({ String(decoding: $0.utf8.prefix(15), as: UTF8.self) }) {
            conditions.append { $0["caller"]["program"].string == program || $0["caller"]["parent"].string == program }
        }
        if let start = try invocation.period(.since).map({ LogFormat.time(seconds: $0.lowerBound) }) {
            conditions.append { $0["time"].string ?? "" >= start }
        }
        if let end = try invocation.period(.until).map({ LogFormat.time(seconds: $0.upperBound, milliseconds: 999) }) {
            conditions.append { $0["time"].string ?? "" <= end }
        }
        guard invocation.has(.signedFile) || !invocation.has(.loggedNamespace) else {
            throw invocation.usageError("--namespace applies only with --file")
        }
        file = try invocation[.signedFile].map {
            try SignedFile(Input.open($0), namespaces: ["file", "git"] + invocation.all(.loggedNamespace))
        }
    }

    var messageIfEmpty: String {
        file != nil
            ? "the log has no such signature of this file; for an SSH signature, --namespace may be needed"
            : "the log has no \(conditions.isEmpty ? "" : "such ")entries"
    }

    /// The entry as it is to be shown, or `nil` if it is not.
    func passing(_ entry: JSON) -> JSON? {
        guard conditions.allSatisfy({ $0(entry) }) else { return nil }
        guard let file else { return entry }
        guard let form = entry["signed"].string.flatMap(file.form), case .object(let members) = entry else {
            return nil
        }
        return .object(members.filter { $0.name != "matches" } + [("matches", .text(form.rawValue))])
    }

    private static func names(ofKey item: JSON) -> [String?] {
        let name = item["name"].string
        return [name, name.map { "\($0)@\(item["version"].display)" }, item["fingerprint"].string]
    }
}

extension Invocation {
    /// The seconds since 1970 that a date, a time or an age covers.
    fileprivate func period(_ option: Option) throws -> ClosedRange<Int>? {
        guard let text = self[option] else { return nil }
        if text.last?.isLetter == true, let age = try? duration(option) {
            let then = max(time(nil) - Int(age.components.seconds), 0)
            return then...then
        }
        guard let period = Self.period(ofDate: text) else {
            throw usageError(
                "--\(option.name) takes a date such as 2026-03-01, a time such as 2026-03-01T14:30 (UTC) or "
                    + "2026-03-01T14:30:00+02:00, or an age such as 15m, 2h or 7d")
        }
        return period
    }

    private static func period(ofDate text: String) -> ClosedRange<Int>? {
        var rest = text.utf8[...]
        func number(after marks: String, digits: Int = 2) -> Int? {
            guard marks.isEmpty || marks.utf8.contains(rest.first ?? 0),
                case let field = rest.dropFirst(marks.isEmpty ? 0 : 1).prefix(digits), field.count == digits,
                field.allSatisfy({ $0 >= 0x30 && $0 <= 0x39 })
            else { return nil }
            rest = rest[field.endIndex...]
            return Int(String(decoding: field, as: UTF8.self))
        }
        guard let year = number(after: "", digits: 4), let month = number(after: "-"), let day = number(after: "-")
        else { return nil }
        var parts = DateComponents(
            calendar: Calendar(identifier: .gregorian), timeZone: .gmt, year: year, month: month, day: day)
        var (length, offset) = (86_400, 0)
        if let hour = number(after: "T ") {
            guard let minute = number(after: ":") else { return nil }
            let second = number(after: ":")
            (parts.hour, parts.minute, parts.second, length) = (hour, minute, second ?? 0, second == nil ? 60 : 1)
            // A time may be copied from the log, with its milliseconds.
            if second != nil { _ = number(after: ".", digits: 3) }
            let sign = rest.first == UInt8(ascii: "-") ? -1 : 1
            if let hours = number(after: "+-") {
                offset = sign * (hours * 60 + (number(after: ":") ?? number(after: "") ?? 0)) * 60
            } else if rest.first == UInt8(ascii: "Z") {
                rest = rest.dropFirst()
            }
        }
        guard rest.isEmpty, parts.isValidDate, let date = parts.date else { return nil }
        let start = Int(date.timeIntervalSince1970) - offset
        return start...start + length - 1
    }
}
