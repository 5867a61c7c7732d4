import Keyhold

extension Option {
    static let newRecoveryFile: Option = Option(
        "recovery-file", "FILE", help: "Write the new recovery code to this new file instead of showing it")
}

/// Hands a new recovery code to the user, before the store depends on it.
final class RecoveryCodeDelivery: Sendable {
    private let path: String?
    private let isJSON: Bool
    private let replacesOtherCodes: Bool
    private let isDelivered: Monitor<Bool> = Monitor(false)

    init(_ invocation: Invocation, to option: Option = .newRecoveryFile, replacesOtherCodes: Bool = false) throws {
        path = invocation[option].flatMap { $0 == "-" ? nil : $0 }
        isJSON = invocation.has(.json)
        self.replacesOtherCodes = replacesOtherCodes
        guard let path else { return }
        try FileSystem.requireUnused(path)
        try Home(invocation[.home]).requireForeign(path)
    }

    /// Runs the work that delivers the code. If that fails afterwards, the user must not rely on the code. Nor can it
    /// be withdrawn: a commit that reports an I/O error may still have taken effect.
    func during<Result>(_ work: () throws -> Result) throws -> Result {
        do {
            return try work()
        } catch let error as KeychainError where isDelivered.withLock({ $0 }) {
            throw error.advising("the new recovery code may open nothing, so keep any older one too")
        }
    }

    func deliver(_ code: RecoveryCode) throws {
        let line = Secret(joining: [code.text, "\n"])
        if let path {
            try FileSystem.create(path, with: line)
        } else if isJSON {
            // A script that is killed loses its pipe, and this would be the only code that works. Otherwise the code
            // stays off standard error, which often goes to a log.
            if replacesOtherCodes {
                try OpenFile.standardError.write(Secret(joining: ["keyhold: recovery code: ", line]))
            }
            try Report(isJSON: true).begin(with: "recoveryCode", code.text)
        } else {
            Report.note(
                "this is the recovery code, shown only once; it opens the store without the token, so keep it somewhere safe:"
            )
            try OpenFile.standardOutput.write(line)
        }
        if path == nil, FileSystem.status(of: OpenFile.standardOutput.pathInProcess)?.isRegularFile == true {
            try OpenFile.standardOutput.sync()
        }
        isDelivered.withLock { $0 = true }
    }

    /// The members that tell a script where the code is, unless the report has begun with it.
    var json: [(name: String, value: JSON)] {
        let wasDelivered = isDelivered.withLock { $0 }
        return [("recoveryFile", JSON(wasDelivered ? path : nil))]
            + (wasDelivered && path == nil ? [] : [("recoveryCode", .null)])
    }

    func remind() {
        if let path, !isJSON, isDelivered.withLock({ $0 }) {
            Report.note(
                "the recovery code is in \(path.quoted); it opens the store without the token, so move it off this machine"
            )
        }
    }
}
