import Keyhold
import KeyholdPKCS11

extension Option {
    fileprivate static let newPINFile: Option = Option("new-pin-file", "FILE", help: "Read the new PIN from a file")
}

extension Command {
    static let tokenList: Command = Command(
        name: "token list",
        summary: "List the keychain's token and those of p11-kit's modules, or those that a URI matches",
        operands: ["[URI]"],
        options: [.token], example: "keyhold token list 'pkcs11:?module-name=opensc-pkcs11'"
    ) { invocation in
        let uri = try invocation.tokenText().map(DeviceName.everyToken)
        let addresses =
            uri.map { [invocation.address(of: $0)] }
            ?? [try? invocation.tokenAddress(), TokenAddress.uri(TokenURI())].compactMap { $0 }
        var tokens: [TokenInfo] = []
        for address in addresses {
            do {
                let search = try TokenSearch.quiet(address)
                if let remark = search.remarkOnFailures { Report.note(remark) }
                tokens += search.tokens.filter { token in
                    token.isInitialized && !tokens.contains { $0.uri == token.uri }
                }
            } catch let error as KeychainError where uri == nil {
                Report.note(error.reason)
            }
        }
        try invocation.report.list(
            tokens.map(JSON.init), columns: ["label", "model", "protection", "uri"],
            ifEmpty: "no initialized token is present")
    }

    static let tokenShow: Command = Command(
        name: "token show", summary: "Describe the keychain's token, or another, and list its private keys",
        operands: ["[URI]"], options: [.token],
        example: "keyhold token show"
    ) { invocation in
        let address = try invocation.tokenAddress()
        let login = try invocation.logIn(at: address)
        let info = login.token.info
        let keys: [JSON] = try login.token.keys().map { key in
            [
                "label": JSON(String(decoding: key.label, as: UTF8.self)), "id": JSON(key.id.hex),
                "type": JSON(key.publicKey?.type.name),
                "sensitive": .bool(key.isSensitive), "extractable": .bool(key.isExtractable),
                "reserved": .bool(key.isReserved),
                "fingerprint": JSON(try key.publicKey.map { try PublicKey($0).fingerprint }),
                "uri": JSON(key.uri(on: info).description),
            ]
        }
        login.close()
        guard case .object(var members) = JSON(info) else { return }
        if case .privateSoftHSM(let token) = address {
            members.append(("configuration", JSON(token.configurationPath)))
        }
        try invocation.report.details(.object(members + [("keys", .list(keys))]), omitting: ["keys"])
        guard !invocation.has(.json) else { return }
        try Report.print("\n")
        try invocation.report.list(
            keys, columns: ["label", "id", "type", "extractable", "reserved", "uri"],
            ifEmpty: "the token holds no private keys")
    }

    static let tokenChangePIN: Command = Command(
        name: "token change-pin", summary: "Change the token's PIN", operands: ["[URI]"],
        options: [.token, .newPINFile],
        example: "keyhold token change-pin --pin-file old.pin --new-pin-file new.pin"
    ) { invocation in
        let login = try invocation.logIn(at: invocation.tokenAddress())
        defer { login.close() }
        try login.token.changePIN(
            to: (invocation[.newPINFile].map(PINSource.file) ?? .prompt).secret(for: .replacementPIN))
        try invocation.report.done(
            "changed the PIN of the token \(login.token.info.label.quoted)", JSON(login.token.info))
    }

    static let tokenClearFailures: Command = Command(
        name: "token clear-failures", summary: "Allow unattended logins again after rejected PINs", operands: ["[URI]"],
        options: [.token],
        example: "keyhold token clear-failures"
    ) { invocation in
        let token = try TokenSearch.only(invocation.tokenAddress())
        let count = try RejectionCount(for: token, in: Home(invocation[.home]).path)
        let cleared = count?.value ?? 0
        try count?.clear()
        try invocation.report.done(
            "forgot \(cleared) rejected PIN\(cleared == 1 ? "" : "s"); the token's own count is reset only by the right PIN",
            ["cleared": .number(cleared)])
    }
}

extension Invocation {
    fileprivate func tokenText() throws -> String? {
        guard operand(0) == nil || !has(.token) else { throw usageError("the token is named twice") }
        return operand(0) ?? self[.token]
    }

    /// The token that the command line names, or else the keychain's.
    func tokenAddress() throws -> TokenAddress {
        if let text = try tokenText() { return address(of: try TokenURI(namingModule(in: text))) }
        let home = try Home(self[.home])
        return try Settings(in: home).tokenAddress(in: home)
    }

    func logIn(at address: TokenAddress) throws -> TokenLogin {
        let (options, pin) = try access()
        let home = try? Home(self[.home])
        var policy = options.tokenPolicy(home: home)
        if try tokenText() == nil, let home { policy.knownKeys = try Settings(in: home).knownKeys }
        return try TokenLogin(address, policy: policy) { try pin.credential(for: $0, uri: address.uri) }
    }
}

extension JSON {
    init(_ token: TokenInfo) {
        let pinState =
            !token.needsLogin
            ? "not-checked"
            : token.isPINLocked
                ? "locked" : token.isOnFinalTry ? "final-try" : token.hasSeenWrongPIN ? "recent-failure" : "ok"
        self = [
            "label": JSON(token.label), "manufacturer": JSON(token.manufacturer), "model": JSON(token.model),
            "serial": JSON(token.serial),
            "protection": JSON(token.profile.isSoftware ? "software" : "device"), "profile": JSON(token.profile.name),
            "pin": JSON(pinState),
            "module": JSON(token.source.path), "uri": JSON(token.uri.description),
        ]
    }
}
