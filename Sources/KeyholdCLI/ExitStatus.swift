import Keyhold

/// Ends the program with another program's status.
struct ChildStatus: Error {
    let status: Int32
}

enum ExitStatus {
    static func of(running arguments: [String]) -> Int32 {
        let report = Report(isJSON: arguments.prefix { $0 != "--" }.contains("--json"))
        do {
            switch try Invocation.parse(arguments) {
            case .print(let text): try Report.print(text)
            case .run(let invocation): try invocation.command.run(invocation)
            }
            return 0
        } catch let child as ChildStatus {
            return child.status
        } catch {
            let failure =
                error as? KeychainError
                ?? KeychainError(
                    .systemFailure, "\(type(of: error)) was thrown", nextStep: "report this as a fault in Keyhold")
            report.failure(failure)
            return of(failure.code)
        }
    }

    private static func of(_ code: KeychainError.Code) -> Int32 {
        switch code {
        case .verificationFailed, .decryptionFailed: 1
        case .invalidInput: 2
        case .itemNotFound, .keychainNotFound: 3
        case .duplicateItem, .keychainExists, .ambiguous: 4
        case .incorrectPIN, .missingPIN, .authenticationFailed, .interactionNotAllowed: 5
        case .pinLocked, .keychainLocked: 6
        case .moduleUnavailable, .tokenAbsent, .wrongToken, .tokenFailed, .storeUnavailable, .busy, .timedOut: 7
        case .storeDamaged: 8
        case .unsupported, .notExportable, .notPermitted, .readOnly, .newerFormat: 9
        default: 10
        }
    }
}
