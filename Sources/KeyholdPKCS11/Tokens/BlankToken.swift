internal import CPKCS11
import KeyholdBase

/// Sets up a token that has never been used. An initialized token is never touched: that would erase it.
package enum BlankToken {
    /// Initializes the one blank token that `uri` leads to, under the label that `uri` gives.
    package static func initialize(_ uri: TokenURI, officerPIN: Secret, pin: Secret) throws {
        guard let label = uri[text: .token], (1...32).contains(label.utf8.count) else {
            throw KeychainError(
                .invalidInput, "a new token needs a label of 1 to 32 bytes", nextStep: "put token=LABEL in the URI")
        }
        try initialize(
            in: ModuleSource.candidates(for: uri), matching: uri.filtered { $0 != .token }, label: label,
            officerPIN: officerPIN, pin: pin)
    }

    static func initialize(
        in sources: [ModuleSource], matching uri: TokenURI, label: String, officerPIN: Secret, pin: Secret,
        stretchingPIN: Bool = false
    ) throws {
        guard !pin.isEmpty, !officerPIN.isEmpty else {
            throw KeychainError(
                .missingPIN, "the PIN is empty", nextStep: "check the file, variable or command that supplies it")
        }
        let search = try TokenSearch(in: sources, matching: uri)
        defer { withExtendedLifetime(search) {} }
        let blank = try onlyBlankToken(in: search.tokens, label: label)
        let module = try search.module(of: blank)
        if blank.source.isLocalSoftHSM { try PINStretcher.requireUsualLength(of: pin) }
        var paddedLabel = Bytes(label.utf8) + Bytes(repeating: 0x20, count: 32 - label.utf8.count)
        try module.lock.whileChangingObjects {
            guard try !module.info(ofSlot: blank.slot, in: blank.generation).isInitialized else { throw inUse(label) }
            try TokenSession.withPIN(officerPIN) { text, count in
                try module.call("C_InitToken", in: blank.generation) {
                    $0.pointee.C_InitToken?(blank.slot, text, count, &paddedLabel)
                }
            }
        }
        // A blank token reports its security officer's PIN as locked, so the flags are read again.
        let initialized = try module.lock.whileReading { try module.info(ofSlot: blank.slot, in: blank.generation) }
        let session = try TokenSession(module: module, token: initialized)
        defer { session.close() }
        try session.logInAsSecurityOfficer(pin: officerPIN)
        let stretcher = PINStretcher(for: initialized)
        if stretchingPIN { try stretcher.addSalt(for: pin) }
        try stretcher.install(pin) { pin in
            try module.lock.whileWriting {
                try TokenSession.withPIN(pin) { text, count in
                    try session.call("C_InitPIN") { $0.pointee.C_InitPIN?(session.handle, text, count) }
                }
            }
        }
        try session.logOut()
    }

    private static func onlyBlankToken(in tokens: [TokenInfo], label: String) throws -> TokenInfo {
        guard !tokens.contains(where: { $0.isInitialized && $0.label == label }) else { throw inUse(label) }
        let blank = tokens.filter { !$0.isInitialized }
        guard let token = blank.first else {
            throw KeychainError(
                .tokenAbsent, "no blank token is present",
                nextStep: "connect one, or use a token that is initialized already")
        }
        guard blank.count == 1 else {
            throw KeychainError(
                .ambiguous, "\(blank.count) blank tokens are present",
                nextStep: "pick one with module-path, serial or slot-id in the URI")
        }
        return token
    }

    private static func inUse(_ label: String) -> KeychainError {
        KeychainError(
            .keychainExists, "the token \(label.quoted) is initialized already",
            nextStep: "use it as it is, or choose another label")
    }
}

extension TokenSession {
    /// Wrong tries here can erase a whole HSM, so the last one is never spent.
    func logInAsSecurityOfficer(pin: Secret) throws {
        guard !token.isOfficerOnFinalTry else {
            throw KeychainError(
                .pinLocked, "the security officer's PIN is locked or on its last try",
                nextStep: "log in with the vendor's tool first")
        }
        do {
            try logIn(as: CKU_SO, pin: pin)
        } catch let error as KeychainError where error.code == .incorrectPIN {
            throw error.concerning("the management key or security officer's PIN is wrong")
                .recoded(as: error.code, nextStep: "check that one, which is not the user's PIN")
        }
    }
}
