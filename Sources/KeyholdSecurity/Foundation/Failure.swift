// swift-format-ignore-file: AlwaysUseLowerCamelCase

import Keyhold

/// Why the calling thread's latest failed call failed, in more detail than its status. Apple has no such function.
public func KeyholdCopyLastError() -> CFError? { Thread.current.threadDictionary[Failure.threadKey] as? NSError }

/// A status with its explanation. It names attributes, and never repeats their values.
struct Failure: Error {
    fileprivate static let threadKey: String = "KeyholdSecurity.lastError"

    let status: OSStatus
    private let message: String
    private var cause: KeychainError?

    init(_ status: OSStatus, _ reason: String, nextStep: String) {
        self.status = status
        message = "\(reason); \(nextStep)"
    }

    /// `status` replaces the one that the error's code would give.
    init(_ error: any Error, as status: OSStatus? = nil) {
        if let failure = error as? Failure {
            self = failure
            return
        }
        cause = error as? KeychainError
        // Any other error comes from the program's own prompt, which declines by throwing.
        self.status = status ?? cause.map { Self.statuses[$0.code] ?? errSecNotAvailable } ?? errSecUserCanceled
        message = cause?.description ?? "the prompt threw \(type(of: error))"
    }

    static var notFound: Failure {
        Failure(errSecItemNotFound, "no item matches", nextStep: "check the query's attributes and access group")
    }

    static func parameter(_ reason: String, nextStep: String) -> Failure {
        Failure(errSecParam, reason, nextStep: nextStep)
    }

    func recorded() -> NSError {
        var details: [String: Any] = [NSLocalizedDescriptionKey: message]
        details[NSUnderlyingErrorKey] = cause
        let error = NSError(domain: NSOSStatusErrorDomain, code: Int(status), userInfo: details)
        Thread.current.threadDictionary[Self.threadKey] = error
        return error
    }

    /// Every other code means that the keychain or its token cannot be used just now.
    private static let statuses: [KeychainError.Code: OSStatus] = [
        .verificationFailed: errSecVerifyFailed, .decryptionFailed: errSecParam, .invalidInput: errSecParam,
        .ambiguous: errSecParam, .itemNotFound: errSecItemNotFound, .duplicateItem: errSecDuplicateItem,
        .incorrectPIN: errSecAuthFailed, .authenticationFailed: errSecAuthFailed, .pinLocked: errSecAuthFailed,
        .missingPIN: errSecInteractionNotAllowed, .interactionNotAllowed: errSecInteractionNotAllowed,
        .keychainLocked: errSecInteractionNotAllowed, .promptCancelled: errSecUserCanceled,
        .cancelled: errSecUserCanceled, .storeDamaged: errSecDecode, .unsupported: errSecUnimplemented,
        .notExportable: errSecUnimplemented, .notPermitted: errSecMissingEntitlement, .readOnly: errSecReadOnly,
        .tokenFailed: errSecIO, .systemFailure: errSecIO,
    ]
}

/// Runs a call that answers with a status.
func status(of body: () throws -> Void) -> OSStatus {
    do {
        try body()
        return errSecSuccess
    } catch {
        let failure = Failure(error)
        _ = failure.recorded()
        return failure.status
    }
}

/// Runs a call that answers with `nil` and an error, which the caller then owns.
func reporting<Result>(to output: UnsafeMutablePointer<Unmanaged<CFError>?>?, _ body: () throws -> Result) -> Result? {
    do {
        return try body()
    } catch {
        let recorded = Failure(error).recorded()
        output?.pointee = Unmanaged.passRetained(recorded)
        return nil
    }
}

/// Runs `body`, any failure of which is the fault of the caller's input.
func blamingInput<Result>(_ body: () throws -> Result) throws -> Result {
    do {
        return try body()
    } catch {
        throw Failure(error, as: errSecParam)
    }
}
