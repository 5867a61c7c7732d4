// The codes again, under the names with which Swift's own errors are caught.
extension KeychainError {
    /// Catches the errors whose code is ``Code/verificationFailed``.
    public static let verificationFailed: Code = .verificationFailed
    /// Catches the errors whose code is ``Code/decryptionFailed``.
    public static let decryptionFailed: Code = .decryptionFailed
    /// Catches the errors whose code is ``Code/invalidInput``.
    public static let invalidInput: Code = .invalidInput
    /// Catches the errors whose code is ``Code/itemNotFound``.
    public static let itemNotFound: Code = .itemNotFound
    /// Catches the errors whose code is ``Code/keychainNotFound``.
    public static let keychainNotFound: Code = .keychainNotFound
    /// Catches the errors whose code is ``Code/duplicateItem``.
    public static let duplicateItem: Code = .duplicateItem
    /// Catches the errors whose code is ``Code/keychainExists``.
    public static let keychainExists: Code = .keychainExists
    /// Catches the errors whose code is ``Code/ambiguous``.
    public static let ambiguous: Code = .ambiguous
    /// Catches the errors whose code is ``Code/incorrectPIN``.
    public static let incorrectPIN: Code = .incorrectPIN
    /// Catches the errors whose code is ``Code/missingPIN``.
    public static let missingPIN: Code = .missingPIN
    /// Catches the errors whose code is ``Code/authenticationFailed``.
    public static let authenticationFailed: Code = .authenticationFailed
    /// Catches the errors whose code is ``Code/interactionNotAllowed``.
    public static let interactionNotAllowed: Code = .interactionNotAllowed
    /// Catches the errors whose code is ``Code/promptCancelled``.
    public static let promptCancelled: Code = .promptCancelled
    /// Catches the errors whose code is ``Code/pinLocked``.
    public static let pinLocked: Code = .pinLocked
    /// Catches the errors whose code is ``Code/keychainLocked``.
    public static let keychainLocked: Code = .keychainLocked
    /// Catches the errors whose code is ``Code/keychainClosed``.
    public static let keychainClosed: Code = .keychainClosed
    /// Catches the errors whose code is ``Code/moduleUnavailable``.
    public static let moduleUnavailable: Code = .moduleUnavailable
    /// Catches the errors whose code is ``Code/tokenAbsent``.
    public static let tokenAbsent: Code = .tokenAbsent
    /// Catches the errors whose code is ``Code/wrongToken``.
    public static let wrongToken: Code = .wrongToken
    /// Catches the errors whose code is ``Code/tokenFailed``.
    public static let tokenFailed: Code = .tokenFailed
    /// Catches the errors whose code is ``Code/storeUnavailable``.
    public static let storeUnavailable: Code = .storeUnavailable
    /// Catches the errors whose code is ``Code/daemonUnavailable``.
    public static let daemonUnavailable: Code = .daemonUnavailable
    /// Catches the errors whose code is ``Code/outcomeUnknown``.
    public static let outcomeUnknown: Code = .outcomeUnknown
    /// Catches the errors whose code is ``Code/storeDamaged``.
    public static let storeDamaged: Code = .storeDamaged
    /// Catches the errors whose code is ``Code/newerFormat``.
    public static let newerFormat: Code = .newerFormat
    /// Catches the errors whose code is ``Code/unsupported``.
    public static let unsupported: Code = .unsupported
    /// Catches the errors whose code is ``Code/notExportable``.
    public static let notExportable: Code = .notExportable
    /// Catches the errors whose code is ``Code/notPermitted``.
    public static let notPermitted: Code = .notPermitted
    /// Catches the errors whose code is ``Code/readOnly``.
    public static let readOnly: Code = .readOnly
    /// Catches the errors whose code is ``Code/diskFull``.
    public static let diskFull: Code = .diskFull
    /// Catches the errors whose code is ``Code/busy``.
    public static let busy: Code = .busy
    /// Catches the errors whose code is ``Code/timedOut``.
    public static let timedOut: Code = .timedOut
    /// Catches the errors whose code is ``Code/cancelled``.
    public static let cancelled: Code = .cancelled
    /// Catches the errors whose code is ``Code/systemFailure``.
    public static let systemFailure: Code = .systemFailure
}

extension KeychainError.Code {
    /// Whether `error` is a ``KeychainError`` with this code, so that `catch KeychainError.duplicateItem` works.
    public static func ~= (code: KeychainError.Code, error: any Error) -> Bool {
        (error as? KeychainError)?.code == code
    }
}
