internal import CPKCS11
import Glibc
import KeyholdBase
import KeyholdCrypto
import Synchronization

/// A PIN, and whether a person has just typed it. With no PIN, the token's own pad is used.
package struct Credential: Sendable {
    package let pin: Secret?
    package let isAttended: Bool
    /// Whether the token accepted it earlier, and it is being sent again by itself.
    private(set) var isRemembered: Bool = false
    /// False if the person was asked while the token had tries to spare, which another program may have spent since.
    package var wasWarnedOfLastTry: Bool = true
    /// Set if the person can be asked again after a slip. It shows them why.
    package var announceRetry: (@Sendable (String) throws -> Void)?

    package init(pin: Secret?, isAttended: Bool) {
        self.pin = pin
        self.isAttended = isAttended
    }

    /// Later logins with a PIN are not the person's own.
    var remembered: Credential {
        var credential = Credential(pin: pin, isAttended: false)
        credential.isRemembered = true
        return credential
    }
}

/// Counts a token's rejections of a PIN across processes, because some tokens lock without ever saying that they will.
package struct RejectionCount: Sendable {
    package static let limit: Int = 2

    private let path: String

    /// The count is the length of a file in `directory`, so it holds nothing about any PIN.
    package init?(for token: TokenInfo, in directory: String?) {
        guard let directory, token.profile.canLockPIN,
            let name = try? HashAlgorithm.sha256.digest(of: Bytes(token.identity.description.utf8))
        else { return nil }
        path = "\(directory)/pin-rejections-\(name.prefix(8).hex)"
    }

    package var value: Int { Int(FileSystem.status(of: path)?.st_size ?? 0) }

    package func clear() throws {
        guard value > 0, truncate(path, 0) != 0 else { return }
        throw KeychainError.system("reset the count of rejected PINs")
    }

    /// Runs one login at a time across processes. Without a writable home there is no count to keep.
    fileprivate func holding<Result>(_ body: (_ countRejection: () -> Void) throws -> Result) throws -> Result {
        guard let file = try? OpenFile(path: path, flags: O_RDWR | O_CREAT) else { return try body {} }
        let lock = try FileLock(on: file, .exclusive)
        defer { lock.release() }
        return try body {
            // Growing a file this way needs no disk space.
            if ftruncate(file.descriptor, off_t(value + 1)) == 0 { try? file.sync() }
        }
    }
}

/// Decides whether a PIN may be sent to a token, so that no program locks one by trying again.
final class LoginGuard: Sendable {
    private let rejected: Mutex<[Secret]> = Mutex([])
    /// Whether the last PIN that this process sent was rejected, which accounts for a try that the token has lost.
    private let wasLastRejected: Atomic<Bool> = Atomic(false)
    private let turn: InterruptibleLock = InterruptibleLock()

    private static let lasting: Mutex<[TokenURI: LoginGuard]> = Mutex([:])

    /// A token that can lock keeps its guard for good, since its module may be closed between two tries.
    static func guarding(_ token: TokenInfo) -> LoginGuard {
        guard token.profile.canLockPIN else { return LoginGuard() }
        return lasting.withLock { guards in
            let loginGuard = guards[token.uri] ?? LoginGuard()
            guards[token.uri] = loginGuard
            return loginGuard
        }
    }

    /// Runs `send`, which presents the credential to the token once, if that is safe.
    func spendTry(
        of credential: Credential, on session: TokenSession, counting count: RejectionCount?, send: () throws -> Bool
    ) throws {
        try turn.holding {
            guard let count else {
                return try attempt(credential, on: session, rejections: 0, countRejection: {}, send: send)
            }
            try count.holding { countRejection in
                try attempt(credential, on: session, rejections: count.value, countRejection: countRejection) {
                    let wasChecked = try send()
                    if wasChecked { try? count.clear() }
                    return wasChecked
                }
            }
        }
    }

    func forgetRejections() { rejected.withLock { $0 = [] } }

    private func attempt(
        _ credential: Credential, on session: TokenSession, rejections: Int, countRejection: () -> Void,
        send: () throws -> Bool
    ) throws {
        try refuseIfUnsafe(credential, on: session, rejections: rejections)
        let profile = session.token.profile
        do {
            _ = try send()
            wasLastRejected.store(false, ordering: .relaxed)
        } catch let error as KeychainError
            where error.tokenStatus != nil && error.code != .tokenAbsent && error.code != .busy
        {
            let isPlainRejection = error.code == .incorrectPIN || error.code == .pinLocked
            // Some cards answer a wrong PIN with a general error, so on an unknown token every answer counts.
            if isPlainRejection || (profile.wrongPINReport == .unknown && profile.canLockPIN && !error.isAboutHost) {
                if error.code != .pinLocked, let pin = credential.pin {
                    rejected.withLock { $0 = $0.suffix(63) + [pin] }
                }
                wasLastRejected.store(true, ordering: .relaxed)
                countRejection()
            }
            var explained = Self.explain(error, of: credential, on: profile)
            if explained.code == .incorrectPIN, let oddity = credential.pin?.oddity {
                explained = explained.concerning("the PIN \(oddity)")
            }
            guard error.hasStatus(CKR_PIN_INCORRECT), let left = try? Self.refreshed(session).triesLeft else {
                throw explained
            }
            throw explained.recoded(as: explained.code, nextStep: "check the PIN: the token has \(left) left")
        }
    }

    /// Whether a person whose PIN has been rejected `slips` times is asked once more. Some tokens lock without warning
    /// at the third, so that try is left for a command of its own, as is any that the token calls its last.
    static func allowsRetry(on token: TokenInfo, after slips: Int, policy: TokenPolicy) -> Bool {
        guard token.profile.canLockPIN else { return slips < 3 }
        let rejections = max(slips, RejectionCount(for: token, in: policy.home)?.value ?? 0)
        return rejections < RejectionCount.limit && !token.isOnFinalTry && !token.isPINLocked
    }

    /// The flags change with every try, also those of other programs.
    private static func refreshed(_ session: TokenSession) throws -> TokenInfo {
        let known = session.token
        guard known.profile.canLockPIN else { return known }
        return try session.module.lock.whileReading {
            try session.module.info(ofSlot: known.slot, in: known.generation)
        }
    }

    private static func explain(_ error: KeychainError, of credential: Credential, on profile: DeviceProfile)
        -> KeychainError
    {
        let nextStep = profile.canLockPIN ? "check the PIN, since wrong tries can lock a token" : "check the PIN"
        switch profile.wrongPINReport {
        case .likeOutage where error.hasStatus(CKR_USER_TYPE_INVALID):
            // A PIN that worked a moment ago is more likely to have met a broken network than to have been changed.
            return error.concerning("the login failed, as it does for a wrong PIN and for a network fault alike")
                .recoded(
                    as: credential.isRemembered ? .tokenAbsent : .incorrectPIN,
                    nextStep: "check the PIN and the network, then try again")
        case .plain where error.hasStatus(CKR_ARGUMENTS_BAD):
            return error.concerning("the PIN is too short or too long for the token").recoded(
                as: .incorrectPIN, nextStep: nextStep)
        case .unknown
        where profile.canLockPIN && error.hasStatus(CKR_GENERAL_ERROR, CKR_USER_TYPE_INVALID, CKR_ARGUMENTS_BAD):
            return error.concerning("the login failed, as it does on some tokens for a wrong PIN").recoded(
                as: .incorrectPIN, nextStep: nextStep)
        default:
            return error.code == .incorrectPIN ? error.recoded(as: .incorrectPIN, nextStep: nextStep) : error
        }
    }

    private func refuseIfUnsafe(_ credential: Credential, on session: TokenSession, rejections: Int) throws {
        let known = session.token
        guard credential.pin.map({ !$0.isEmpty }) ?? known.hasPINPad else {
            throw KeychainError(
                .missingPIN, "the PIN is empty", nextStep: "check the file, variable or command that supplies it")
        }
        // Yubico's module takes this word as leave to use whatever login another program has left on the card.
        guard !known.profile.isPIVCard || credential.pin != "VERIFY_NONE" else {
            throw KeychainError(status: CKR_PIN_LEN_RANGE, from: "C_Login")
        }
        let token = try Self.refreshed(session)
        guard token.identity == known.identity else {
            throw KeychainError(status: CKR_DEVICE_REMOVED, from: "C_GetTokenInfo")
        }
        guard !token.isPINLocked else { throw KeychainError(status: CKR_PIN_LOCKED, from: "C_GetTokenInfo") }
        guard !credential.isAttended || (token.isOnFinalTry && !credential.wasWarnedOfLastTry) else { return }
        if let pin = credential.pin, rejected.withLock({ $0.contains(pin) }) {
            throw KeychainError(
                .incorrectPIN, "the token has rejected this PIN, so it is not sent again",
                nextStep: "supply the right PIN")
        }
        // A card has few tries, and several processes may remember a PIN that has since been changed.
        if credential.isRemembered, session.module.usesCards, token.hasSeenWrongPIN || token.isOnFinalTry,
            !wasLastRejected.load(ordering: .relaxed)
        {
            throw KeychainError(
                .incorrectPIN,
                "the token \(token.label.quoted) was given a wrong PIN since this process logged in, so its PIN may have changed",
                nextStep:
                    "run `keyhold token show` with the right PIN; if it has changed, start this program again with it")
        }
        guard !token.isOnFinalTry else {
            throw KeychainError(
                .pinLocked,
                "one more wrong PIN would lock the token \(token.label.quoted), and only a person may spend that try",
                nextStep: "run `keyhold token show '\(token.uri)'` on a terminal and type the PIN")
        }
        guard rejections < RejectionCount.limit else {
            throw KeychainError(
                .pinLocked,
                "the token \(token.label.quoted) rejected the last \(rejections) PINs, so unattended logins have stopped",
                nextStep: "type the PIN on a terminal, or correct it and run `keyhold token clear-failures`")
        }
    }
}

extension Secret {
    /// What a file may have added to a PIN, unseen by its owner.
    fileprivate var oddity: String? {
        withUnsafeBytes { bytes in
            let isMalformed = transcode(bytes.makeIterator(), from: UTF8.self, to: UTF8.self, stoppingOnError: true) {
                _ in
            }
            if isMalformed || bytes.contains(where: { $0 < 0x09 }) {
                return "is not plain text in UTF-8, so its file may be in another encoding"
            }
            if bytes.contains(0x0A) { return "has several lines" }
            let ends = Bytes(bytes.prefix(1)) + Bytes(bytes.suffix(1))
            return ends.contains(0x20) || ends.contains(0x09) ? "starts or ends with a blank" : nil
        }
    }
}

extension TokenInfo {
    /// As far as the flags tell. Yubico's module calls the count low when it is two.
    fileprivate var triesLeft: String? {
        if isPINLocked { return "no try" }
        return isOnFinalTry ? "one try" : (hasSeenWrongPIN && isThroughYKCS11 ? "two tries" : nil)
    }
}

extension KeychainError {
    /// These failures come before a PIN is looked at, on any token.
    fileprivate var isAboutHost: Bool {
        hasStatus(
            CKR_HOST_MEMORY, CKR_DEVICE_MEMORY, CKR_FUNCTION_CANCELED, CKR_OPERATION_ACTIVE,
            CKR_OPERATION_NOT_INITIALIZED)
    }
}
