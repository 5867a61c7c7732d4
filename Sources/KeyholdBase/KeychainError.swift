import FoundationEssentials
import Glibc

/// Every failure that Keyhold reports: a code for programs, and a reason and a next step for people.
///
/// An error never holds a PIN or a secret, so it is safe to log.
public struct KeychainError: Error, Hashable, CustomStringConvertible, LocalizedError {
    /// The kind of failure. Match on this, not on the text.
    public let code: Code
    /// What went wrong.
    public let reason: String
    /// What to do about it.
    public let nextStep: String
    /// The PKCS#11 return value (`CKR_…`) behind the failure, if a token reported one.
    public let tokenStatus: UInt?
    package private(set) var mark: Mark?

    /// What our own code needs to know of a failure beyond its code.
    package enum Mark: Hashable, Sendable {
        /// The next step is to run the doctor, who must then give other advice.
        case refersToDoctor
        /// A signature failed only because it is padded in another way than was asked for.
        case otherPadding
        /// The PIN could not be stretched, so nothing is known of whether it is right.
        case pinNotTried
        /// An input is past its limit, or does not fit in memory.
        case inputTooLarge
        /// A web token was rejected, for the reason of this name.
        case rejectedWebToken(String)
    }

    /// Makes an error, for example to throw from a presence prompt or a PIN callback.
    public init(_ code: Code, _ reason: String, nextStep: String) {
        self.init(code, reason, nextStep: nextStep, tokenStatus: nil)
    }

    package init(_ code: Code, _ reason: String, nextStep: String, tokenStatus: UInt?) {
        self.code = code
        self.reason = reason
        self.nextStep = nextStep
        self.tokenStatus = tokenStatus
    }

    /// The reason and the next step, on one line.
    public var description: String { "\(reason); \(nextStep)" }

    /// The same text as ``description``.
    public var errorDescription: String? { description }
}

extension KeychainError {
    package static var closed: KeychainError {
        KeychainError(.keychainClosed, "the keychain has been closed", nextStep: "open it again")
    }

    package static func damagedStore(_ fault: String) -> KeychainError {
        KeychainError(
            .storeDamaged, "the store is damaged: \(fault)",
            nextStep: "keep the file, and run `keyhold doctor` to see what can be saved"
        ).marked(.refersToDoctor)
    }

    /// Explains a failed system call. `action` completes "cannot …".
    package static func system(_ action: String, errno number: Int32 = errno) -> KeychainError {
        let reason = "cannot \(action): \(String(cString: strerror(number)))"
        switch number {
        case ENOSPC, EDQUOT, EFBIG:
            return Self(.diskFull, reason, nextStep: "free some disk space or raise the limit, then try again")
        case EACCES, EPERM:
            return Self(.notPermitted, reason, nextStep: "check the owner and mode of the file and its directory")
        case EROFS:
            return Self(.readOnly, reason, nextStep: "use a file system that can be written")
        case ENOENT, ENOTDIR, EISDIR, ENAMETOOLONG, ELOOP:
            return Self(.invalidInput, reason, nextStep: "check the path")
        default:
            return Self(.systemFailure, reason, nextStep: "check the device and the system log, then try again")
        }
    }

    /// The same reason under another code, for a caller that knows better what the failure means.
    package func recoded(as code: Code, nextStep: String? = nil) -> KeychainError {
        Self(code, reason, nextStep: nextStep ?? self.nextStep, tokenStatus: tokenStatus)
    }

    /// The same error, with more to its next step.
    package func advising(_ remark: String) -> KeychainError { recoded(as: code, nextStep: "\(nextStep); \(remark)") }

    package func marked(_ mark: Mark?) -> KeychainError {
        var error = self
        error.mark = mark
        return error
    }

    /// The same error, with the thing that it concerns named first.
    package func concerning(_ subject: String) -> KeychainError {
        Self(code, "\(subject): \(reason)", nextStep: nextStep, tokenStatus: tokenStatus)
    }
}
