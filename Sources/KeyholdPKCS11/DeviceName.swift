import Glibc
import KeyholdBase

/// A word that stands for a device's URI, such as `yubikey`.
package enum DeviceName: String, CaseIterable, Sendable {
    case yubikey
    case tpm

    /// The label of a token that is made under a name, where no URI gives one.
    private static let newTokenLabel: String = "keyhold"

    /// The URI that `text` is, or that of the one device that it names.
    ///
    /// - Parameters:
    ///   - text: A name or a `pkcs11:` URI.
    ///   - isNew: Whether the token is yet to be initialized, and so cannot be looked for.
    package static func token(_ text: String, isNew: Bool = false) throws -> TokenURI {
        guard let device = try named(by: text) else { return try TokenURI(text) }
        return try isNew ? device.newToken() : device.onlyToken()
    }

    /// The URI that `text` is, or one that matches every device of the kind that it names.
    package static func everyToken(_ text: String) throws -> TokenURI {
        try named(by: text)?.module() ?? TokenURI(text)
    }

    /// `nil` for a URI.
    private static func named(by text: String) throws -> DeviceName? {
        guard !TokenURI.isURI(text.trimmed) else { return nil }
        if let device = DeviceName(rawValue: text.trimmed.lowercased()) { return device }
        // The text is not repeated, since it may be a PIN in the wrong place.
        throw KeychainError(
            .invalidInput, "the token is not a device's name, and does not start with \"pkcs11:\"",
            nextStep: "give \(allCases.map(\.rawValue).joined(separator: ", ")), or a URI from `keyhold token list`")
    }

    private func newToken() throws -> TokenURI {
        guard self == .tpm else {
            throw KeychainError(.invalidInput, "a YubiKey comes initialized", nextStep: "leave --new-token out")
        }
        var uri = try module()
        uri[text: .token] = Self.newTokenLabel
        return uri
    }

    private func onlyToken() throws -> TokenURI {
        let module = try module()
        let tokens: [TokenInfo]
        do {
            tokens = try TokenSearch(.uri(module)).tokens
        } catch let error as KeychainError where error.tokenStatus != nil {
            // Both modules fail outright when they cannot reach the service between them and the device.
            throw error.concerning(facts.absence).recoded(as: .tokenAbsent, nextStep: facts.adviceOnAbsence)
        }
        let choices = tokens.filter(\.isInitialized).map { token in
            var uri = token.identity
            uri.values.merge(module.values) { $1 }
            return uri
        }
        guard choices.count <= 1 else {
            throw KeychainError(
                .ambiguous,
                "\(choices.count) tokens answer to \(rawValue.quoted): "
                    + choices.map { "'\($0)'" }.joined(separator: " and "),
                nextStep: "give the URI of the one that you mean in place of the name")
        }
        if let choice = choices.first { return choice }
        guard self == .tpm, !tokens.isEmpty else {
            throw KeychainError(.tokenAbsent, facts.absence, nextStep: facts.adviceOnAbsence)
        }
        throw KeychainError(
            .tokenAbsent, "the TPM has no token yet",
            nextStep: "make one with `--token tpm --new-token --so-pin-file FILE`, "
                + "or set TPM2_PKCS11_STORE to the directory of one that exists")
    }

    /// A URI that names the installed module and nothing else.
    private func module() throws -> TokenURI {
        var uri = TokenURI()
        if let path = ProcessEnvironment[facts.variable] {
            guard !path.contains("/") || FileSystem.status(of: path) != nil else {
                throw KeychainError(
                    .moduleUnavailable, "\(facts.variable) names \(path.quoted), which does not exist",
                    nextStep: "correct the variable, or unset it")
            }
            uri[text: .modulePath] = path
        } else if let path = usualPaths.first(where: { FileSystem.status(of: $0) != nil }) {
            uri[text: .modulePath] = path
        } else if let registered = RegisteredModule.all.first(where: { $0.answers(to: facts.library) }) {
            uri[text: .modulePath] = registered.path
            uri[text: .initializationText] = registered.initializationText
        } else {
            throw KeychainError(
                .moduleUnavailable, "the PKCS#11 module \(facts.library).so is not installed",
                nextStep: "install it (`apt-get install \(facts.packages)`), or set \(facts.variable) to its path")
        }
        return uri
    }

    /// Only links that outlast an upgrade, since a keychain's settings keep the path. A local build comes first.
    private var usualPaths: [String] {
        var system = utsname()
        uname(&system)
        let processor = withUnsafeBytes(of: system.machine) { String(decoding: $0.prefix { $0 != 0 }, as: UTF8.self) }
        let names = ["\(facts.library).so", "pkcs11/\(facts.library).so", "\(facts.library).so.\(facts.majorVersion)"]
        return ["/usr/local", "/usr"].flatMap { prefix in
            ["lib/\(processor)-linux-gnu", "lib64", "lib"].flatMap { directory in
                names.map { "\(prefix)/\(directory)/\($0)" }
            }
        }
    }

    private struct Facts {
        let library: String
        let majorVersion: Int
        let variable: String
        /// Debian's names.
        let packages: String
        let absence: String
        let adviceOnAbsence: String
    }

    private var facts: Facts {
        switch self {
        case .yubikey:
            Facts(
                library: "libykcs11", majorVersion: 2, variable: "KEYHOLD_YUBIKEY_MODULE", packages: "ykcs11 pcscd",
                absence: "no YubiKey is found",
                adviceOnAbsence: "plug it in, and check that pcscd runs (`apt-get install pcscd`)")
        case .tpm:
            Facts(
                library: "libtpm2_pkcs11", majorVersion: 1, variable: "KEYHOLD_TPM_MODULE",
                packages: "libtpm2-pkcs11-1", absence: "no TPM is found",
                adviceOnAbsence: "check that you may write to /dev/tpmrm0, as the group tss may, "
                    + "and to the directory in TPM2_PKCS11_STORE")
        }
    }
}
