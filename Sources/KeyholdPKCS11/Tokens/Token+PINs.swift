internal import CPKCS11
import KeyholdBase

// Everything that presents a PIN to the token, or compares one.
extension Token {
    /// Checks a PIN while logged in, when the token itself would accept any.
    package func compareWithAcceptedPIN(_ credential: Credential) throws {
        guard let accepted = try current().credential?.pin, accepted != credential.pin else { return }
        throw KeychainError(
            .incorrectPIN, "the PIN is not the one that the token \(info.label.quoted) accepted",
            nextStep: "check the PIN")
    }

    /// The PIN that the process logged in with, for trials that no person should have to answer.
    func acceptedCredential() throws -> Credential? { try current().credential }

    /// Presents the PIN for one use of a key, between the start of the operation and its one step.
    func authenticateUse(on session: TokenSession, with credential: Credential) throws {
        try spendTry(of: credential, on: session, policy: current().policy) {
            try session.logIn(as: CKU_CONTEXT_SPECIFIC, pin: credential.pin)
        }
    }

    package func changePIN(to newPIN: Secret) throws {
        let login = try current()
        let credential = login.credential ?? Credential(pin: nil, isAttended: false)
        try withSession(.once) { session, _ in
            try module.lock.whileWriting {
                try TokenSession.withPIN(credential.pin) { old, oldCount in
                    try TokenSession.withPIN(newPIN) { new, newCount in
                        try session.call("C_SetPIN") {
                            $0.pointee.C_SetPIN?(session.handle, old, oldCount, new, newCount)
                        }
                    }
                }
            }
        }
        self.login.withLock { $0?.credential = Credential(pin: newPIN, isAttended: false) }
        loginGuard.forgetRejections()
    }

    /// Runs `body` as the security officer, who cannot be logged in beside the user. Other calls wait meanwhile.
    func asSecurityOfficer<Result>(pin: Secret, _ body: (TokenSession) throws -> Result) throws -> Result {
        try connecting.holding {
            let policy = try current().policy
            login.withLock { $0?.connection.take() }?.close(patience: .seconds(30))
            let session = try openFirstSession(policy: policy)
            defer { session.close() }
            try session.logInAsSecurityOfficer(pin: pin)
            return try body(session)
        }
    }

    func logInAgain(on session: TokenSession) throws {
        let login = try current()
        guard let credential = login.credential else { return }
        try spendTry(of: credential, on: session, policy: login.policy) {
            try session.logIn(as: CKU_USER, pin: credential.pin)
        }
    }

    func spendTry(
        of credential: Credential, on session: TokenSession, policy: TokenPolicy, send: () throws -> Bool
    ) throws {
        try loginGuard.spendTry(
            of: credential, on: session, counting: RejectionCount(for: info, in: policy.home), send: send)
    }
}
