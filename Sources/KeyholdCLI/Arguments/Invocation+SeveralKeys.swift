import Keyhold
import KeyholdPKCS11

extension Invocation {
    /// The keys of several names or URIs, with one login to the keychain.
    ///
    /// - Parameters:
    ///   - names: Names, `NAME@VERSION` or URIs.
    ///   - everyVersion: Whether retired versions follow the current one.
    ///   - isLongRunning: Whether the keys will serve other programs. Then the PIN of the login does not answer a
    ///     demand for presence, and failures are logged, since those programs learn no reason.
    func privateKeys(_ names: [String], everyVersion: Bool, isLongRunning: Bool = false) throws -> [PrivateKey] {
        var (options, pin) = try access()
        if isLongRunning {
            options.presencePrompt = Self.presencePrompt(answeredBy: .prompt)
            options.onEvent = { event in
                if event.operation == .sign, let failure = event.failure { Report.note("cannot sign: \(failure)") }
            }
        }
        let keychain =
            names.allSatisfy(TokenURI.isURI)
            ? nil : try Keychain.open(home: self[.home], pin: pin, options: options).confined(to: [accessGroup])
        return try names.flatMap { name -> [PrivateKey] in
            guard let keychain, !TokenURI.isURI(name) else {
                return [try PrivateKey(uri: namingModule(in: name), pin: pin, home: self[.home], options: options)]
            }
            if everyVersion { return try versions(of: name, in: keychain) }
            guard let key = try keychain.first(.privateKeys.named(name)) else { throw KeychainError.noKey(named: name) }
            return [key]
        }
    }
}
