import Keyhold

/// Ends the program with another program's status.
struct ChildStatus: Error {
    let status: Int32
}

enum ExitStatus {
    static func ofCommandLine() -> Int32 {
        let helper = Command.byProgramName[ProcessEnvironment.programName]
        let arguments = (helper?.words ?? []) + ProcessEnvironment.arguments.compactMap { $0 }
        let report = Report(isJSON: arguments.prefix { $0 != "--" }.contains("--json"))
        guard arguments.first != StoredNames.flag else {
            StoredNames.answer(arguments.dropFirst())
            return 0
        }
        do {
            try requireUTF8Arguments()
            guard arguments.first != "-Y" else {
                try GitSigning.run(arguments)
                return 0
            }
            switch try Invocation.parse(arguments) {
            case .print(let text): try Report.print(text)
            case .run(let invocation): try run(invocation)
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

    /// A variable that was set for another keychain is easily forgotten, and then nothing shows why the PIN is wrong.
    private static func run(_ invocation: Invocation) throws {
        do {
            try invocation.command.run(invocation)
        } catch let error as KeychainError where error.code == .incorrectPIN {
            let hints = [
                invocation.pinVariable.map { "\($0) is set, and supplies the PIN" },
                invocation.has(.home) ? nil : ProcessEnvironment["KEYHOLD_HOME"].map { "KEYHOLD_HOME is \($0.quoted)" },
            ]
            throw hints.compactMap { $0 }.reduce(error) { $0.advising($1) }
        }
    }

    /// Swift replaces bytes that are not UTF-8, which would turn two names into one, and a path into another.
    private static func requireUTF8Arguments() throws {
        if let position = ProcessEnvironment.arguments.firstIndex(of: nil) {
            throw KeychainError(
                .invalidInput, "argument \(position + 1) is not UTF-8",
                nextStep: "convert the text with iconv; for a file with such a name, use < or > in the shell")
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
        case .moduleUnavailable, .tokenAbsent, .wrongToken, .tokenFailed, .storeUnavailable, .outcomeUnknown, .busy,
            .timedOut, .daemonUnavailable:
            7
        case .storeDamaged: 8
        case .unsupported, .notExportable, .notPermitted, .readOnly, .newerFormat: 9
        default: 10
        }
    }
}
