import Glibc
import Keyhold
import KeyholdPKCS11

// A URI that names no module starts every registered one, and those without a device complain at length on standard
// error. So that search is made once, with their messages discarded. A module that is named may say what it likes.
extension Invocation {
    func address(of uri: TokenURI) -> TokenAddress { TokenAddress(uri, near: try? Home(self[.home])) }

    /// The URI that `text` is or names, with the module of the one token that it matches added if it has none.
    func namingModule(in text: String) throws -> String {
        var uri = try DeviceName.token(text)
        guard address(of: uri).searchesEveryModule else { return uri.description }
        let search = try TokenSearch.quiet(.uri(uri))
        do {
            let found = try TokenSearch.only(uri, among: search.tokens).uri
            uri.values[.modulePath] = found.values[.modulePath]
            uri.values[.initializationText] = found.values[.initializationText]
            return uri.description
        } catch let error as KeychainError where error.code == .tokenAbsent {
            throw error.recoded(as: error.code, nextStep: search.remarkOnFailures.map { "\(error.nextStep); \($0)" })
        }
    }
}

extension TokenAddress {
    fileprivate var searchesEveryModule: Bool {
        guard case .uri(let uri) = self else { return false }
        return uri.values[.modulePath] == nil && uri.values[.moduleName] == nil
    }
}

extension TokenSearch {
    static func quiet(_ address: TokenAddress) throws -> TokenSearch {
        guard address.searchesEveryModule, let sink = try? OpenFile(path: "/dev/null", flags: O_WRONLY),
            case let saved = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0), saved >= 0
        else { return try TokenSearch(address) }
        dup2(sink.descriptor, STDERR_FILENO)
        defer {
            dup2(saved, STDERR_FILENO)
            close(saved)
        }
        return try TokenSearch(address)
    }

    /// One line on the modules that were passed over, or `nil` if none was.
    var remarkOnFailures: String? {
        guard !failures.isEmpty else { return nil }
        // Such a reason starts by naming the module's file, and goes on to say why.
        let subjects = failures.map { $0.reason.split(separator: ": ").first ?? "" }
        return "\(subjects.joined(separator: "; ")); name a module with module-path in a URI to see why"
    }
}
