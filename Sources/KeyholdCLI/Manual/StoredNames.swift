import FoundationEssentials
import Glibc
import KeyholdFormats

/// The names in a keychain that a shell can offer.
///
/// The completion scripts run `keyhold --complete KIND WORD... CURRENT`. Only they do, and they come from the same
/// program, so it is not a command that must be kept.
enum StoredNames: String {
    case keys
    case secrets
    case services
    case urls
    /// The secrets, after the `VAR=` of `exec --env`.
    case variables

    static let flag: String = "--complete"

    /// How many seconds Tab waits for a daemon that is stopped or busy.
    private static let patience: UInt32 = 2

    /// Prints the names, a line each. Whatever goes wrong, it prints nothing else.
    static func answer(_ arguments: some Collection<String>) {
        signal(SIGALRM) { _ in _exit(0) }
        alarm(patience)
        let line = TypedLine(words: Array(arguments.dropFirst()))
        guard let kind = arguments.first.flatMap(StoredNames.init), let keychain = try? unlockedKeychain(for: line),
            let names = try? kind.names(in: keychain, for: line)
        else { return }
        alarm(0)
        // A control character could steer the terminal or start another line, and a dash would make an option.
        let fit = Set(names).filter {
            !$0.isEmpty && $0.utf8.first != UInt8(ascii: "-") && !$0.unicodeScalars.contains(where: \.isUnsafeToShow)
        }
        try? Report.print(fit.sorted().map { $0 + "\n" }.joined())
    }

    private func names(in keychain: Keychain, for line: TypedLine) throws -> [String] {
        switch self {
        case .keys: return try keychain.attributes(of: .privateKeys).compactMap(\.name)
        case .services: return try keychain.attributes(of: .genericPasswords).map(\.service)
        case .urls: return try keychain.attributes(of: .internetPasswords).compactMap(\.url?.absoluteString)
        case .variables:
            let start = line.variablePrefix
            return try StoredNames.secrets.names(in: keychain, for: line).map { start + $0 }
        case .secrets:
            let place = line.last(of: [.service, .url])
            if let place, place.option == .url {
                guard let url = URL(string: place.value) else { return [] }
                return try SecretAddress.sites(under: url, narrowedBy: { $0 }) { try keychain.attributes(of: $0) }
                    .map(\.account)
            }
            if let place { return try keychain.attributes(of: .genericPasswords.service(place.value)).map(\.account) }
            // The service or the URL may yet follow the name.
            return try keychain.attributes(of: .genericPasswords).map(\.account)
                + keychain.attributes(of: .internetPasswords).map(\.account)
        }
    }

    private static func unlockedKeychain(for line: TypedLine) throws -> Keychain? {
        guard let daemon = try runningDaemon(for: line), try DaemonControl(at: daemon).status().isUnlocked else {
            return nil
        }
        // Should it lock in between, the request fails, and nobody is asked for the PIN.
        return try Keychain(at: daemon, options: Keychain.Options())
            .authenticated(with: Authentication(interaction: .fail))
            .confined(to: [line.last(of: [.group])?.value ?? Keychain.defaultAccessGroup])
    }

    /// Connecting to a socket that systemd keeps would start a daemon, so those are used only if one has claimed them.
    private static func runningDaemon(for line: TypedLine) throws -> DaemonAddress? {
        guard !DaemonAddress.areForbidden else { return nil }
        let home = try Home(line.home)
        let claimed = try DaemonClaim.socket(ofDaemonIn: home).map(DaemonAddress.init(path:))
        guard let named = try DaemonAddress.named(), named.path != claimed?.path else { return claimed }
        let mayBeSystemds =
            try named.path == DaemonAddress(personalTo: home).path
            || (FileSystem.status(of: named.path)?.st_uid == 0 && FileSystem.exists("/run/systemd/system"))
        return mayBeSystemds ? nil : named
    }
}

/// A command line that is still being typed, and so would not parse. Its last word is the one to complete.
private struct TypedLine {
    let words: [String]

    /// The shell has expanded nothing.
    var home: String? {
        guard let path = last(of: [.home])?.value else { return nil }
        return path.hasPrefix("~/") ? ProcessEnvironment["HOME"].map { $0 + path.dropFirst() } : path
    }

    /// The `VAR=` that the last word starts with, if any.
    var variablePrefix: String {
        let word = (words.last ?? "").trimmingPrefix("--env=")
        return word.firstIndex(of: "=").map { String(word[...$0]) } ?? ""
    }

    /// Whichever of `options` was given last.
    func last(of options: [Option]) -> (option: Option, value: String)? {
        for index in words.indices.dropLast().reversed() {
            let (spelling, attached) = Invocation.split(option: words[index])
            guard let option = options.first(where: { $0.spellings.contains(spelling) }) else { continue }
            return (option, attached ?? words[index + 1])
        }
        return nil
    }
}
