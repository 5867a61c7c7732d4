import Glibc
import KeyholdPKCS11

extension Keychain {
    /// Checks a keychain from its files to its every record, and mends what `treatment` allows.
    ///
    /// A keychain that will not open is a finding, not an error. The call throws only if it is cancelled.
    public static func diagnose(
        home: String? = nil, pin: PINSource = .automatic, options: Options = Options(),
        treatment: Diagnosis.Treatment = .reportOnly, progress: ProgressHandler? = nil
    ) throws -> Diagnosis {
        var diagnosis = Diagnosis()
        var stage = Diagnosis.Check.settings
        do {
            let home = try Home(home)
            stage = .permissions
            try home.requireTrustworthy()
            stage = .settings
            let settings = try Settings(in: home)
            diagnosis.ran(.settings, .permissions)
            diagnosis.checkPermissions(of: home, repairing: treatment != .reportOnly)
            stage = .token
            let token = try TokenSearch.only(settings.tokenAddress(in: home))
            diagnosis.ran(.module, .token)
            diagnosis.checkPINState(of: token, home: home)
            stage = .slots
            let keychain = try open(home: home.path, pin: pin, options: options)
            defer { keychain.close() }
            diagnosis.ran(.pin)
            stage = .records
            try diagnosis.checkStore(of: keychain.core, treatment: treatment, progress: progress ?? { _, _ in })
        } catch let error as KeychainError where error.code != .cancelled {
            let checks: [KeychainError.Code: Diagnosis.Check] = [
                .moduleUnavailable: .module, .tokenAbsent: .token, .wrongToken: .token, .incorrectPIN: .pin,
                .missingPIN: .pin, .pinLocked: .pin,
            ]
            diagnosis.report(checks[error.code] ?? stage, error.withAdviceBeyondDoctor)
        }
        return diagnosis
    }
}

extension KeychainError {
    /// The usual advice for damage is to run the doctor, which has just given up.
    fileprivate var withAdviceBeyondDoctor: KeychainError {
        if code == .tokenAbsent || code == .wrongToken {
            return recoded(as: code, nextStep: "\(nextStep); if it is lost for good, run `keyhold recover`")
        }
        guard nextStep == KeychainError.damagedStore("").nextStep else { return self }
        return recoded(
            as: code, nextStep: "keep the file, and put a backup in its place or restore one into a new home")
    }
}

extension Diagnosis {
    fileprivate mutating func checkPermissions(of home: Home, repairing: Bool) {
        // A home that is closed to others shields everything in it.
        guard let status = FileSystem.status(of: home.path), status.st_mode & 0o077 != 0 else { return }
        if repairing, status.st_mode & 0o022 == 0, chmod(home.path, 0o700) == 0 {
            return repairs.append("closed \(home.path.quoted) to other users")
        }
        note(
            .permissions, "other users can look into \(home.path.quoted)",
            nextStep: "run `chmod 700` on it, or `keyhold doctor --repair`")
    }

    fileprivate mutating func checkPINState(of token: TokenInfo, home: Home) {
        let rejections = RejectionCount(for: token, in: home.path)?.value ?? 0
        if !token.needsLogin {
            note(.pin, "the token checks no PIN", nextStep: "guard whatever gives access to its module")
        } else if token.profile.canLockPIN, !token.isPINLocked,
            token.isOnFinalTry || token.hasSeenWrongPIN || rejections > 0
        {
            note(
                .pin, "the token was given a wrong PIN since the last right one",
                nextStep: "find the program that has the wrong PIN, before it locks the token")
        }
    }
}
