import Glibc
import KeyholdPKCS11

/// Examines a keychain in the order in which it opens, so that the first thing at fault is the one reported.
enum Doctor {
    static func examine(
        home: String?, pin: PINSource, options: Keychain.Options, treatment: Diagnosis.Treatment,
        progress: Keychain.ProgressHandler?
    ) throws -> Diagnosis {
        var diagnosis = Diagnosis()
        var stage = Diagnosis.Check.settings
        do {
            let home = try Home(home)
            stage = .permissions
            try home.requireTrustworthy()
            for path in home.ownPaths() { try UnreadableFile.refuse(under: path) }
            stage = .settings
            let settings = try Settings(in: home)
            diagnosis.ran(.settings, .permissions)
            checkPermissions(of: home, into: &diagnosis, repairing: treatment != .reportOnly)
            do {
                try ActivityLog(home).requireWritable()
            } catch let error as KeychainError {
                diagnosis.report(.permissions, error)
            }
            stage = .token
            let token = try settings.explainingAbsence(in: home) {
                try TokenSearch.only(settings.tokenAddress(in: home))
            }
            diagnosis.ran(.module, .token)
            checkPINState(of: token, home: home, into: &diagnosis)
            stage = .slots
            let core = try OpenKeychain.open(home.path, pin: pin, options: options)
            defer { core.close() }
            diagnosis.ran(.pin)
            try checkStretching(of: core.token, into: &diagnosis)
            stage = .records
            var examination = StoreExamination(core: core, diagnosis: diagnosis)
            defer { diagnosis = examination.diagnosis }
            let run = { try examination.run(treatment: treatment, progress: progress ?? { _, _ in }) }
            try treatment == .reportOnly ? run() : core.takingTurn(run)
        } catch let error as KeychainError where error.code != .cancelled {
            let checks: [KeychainError.Code: Diagnosis.Check] = [
                .moduleUnavailable: .module, .tokenAbsent: .token, .wrongToken: .token, .incorrectPIN: .pin,
                .missingPIN: .pin, .pinLocked: .pin,
            ]
            diagnosis.report(
                error.mark == .pinNotTried ? .pin : checks[error.code] ?? stage, error.withAdviceBeyondDoctor)
        }
        return diagnosis
    }

    private static func checkPermissions(of home: Home, into diagnosis: inout Diagnosis, repairing: Bool) {
        // A home that is closed to others shields everything in it.
        guard let status = FileSystem.status(of: home.path), status.st_mode & 0o077 != 0 else { return }
        if repairing, status.st_mode & 0o022 == 0, chmod(home.path, 0o700) == 0 {
            return diagnosis.repairs.append("closed \(home.path.quoted) to other users")
        }
        diagnosis.note(
            .permissions, "other users can look into \(home.path.quoted)",
            nextStep: "run `chmod 700` on it, or `keyhold doctor --repair`")
    }

    private static func checkStretching(of token: Token, into diagnosis: inout Diagnosis) throws {
        diagnosis.isPINStretched = token.isPINStretched
        guard token.isPINStretched == false, try PINSaltFile(of: token.info)?.read() != nil else { return }
        diagnosis.note(
            .pin, "the token has a salt but takes the PIN unstretched, as it does if a conversion was cut short",
            nextStep: "run `keyhold token change-pin --stretch-pin`")
    }

    private static func checkPINState(of token: TokenInfo, home: Home, into diagnosis: inout Diagnosis) {
        let rejections = RejectionCount(for: token, in: home.path)?.value ?? 0
        if !token.needsLogin {
            diagnosis.note(.pin, "the token checks no PIN", nextStep: "guard whatever gives access to its module")
        } else if token.profile.canLockPIN, !token.isPINLocked,
            token.isOnFinalTry || token.hasSeenWrongPIN || rejections > 0
        {
            diagnosis.note(
                .pin, "the token was given a wrong PIN since the last right one",
                nextStep: "find the program that has the wrong PIN, before it locks the token")
        }
    }
}

extension KeychainError {
    /// The usual advice for damage is to run the doctor, which has just given up.
    fileprivate var withAdviceBeyondDoctor: KeychainError {
        if code == .tokenAbsent || code == .wrongToken {
            return advising("if it is lost for good, `keyhold recover` saves all but its keys")
        }
        guard mark == .refersToDoctor else { return self }
        return recoded(
            as: code, nextStep: "run `keyhold restore BACKUP --in-place`, which keeps this file and the token's keys")
    }
}
